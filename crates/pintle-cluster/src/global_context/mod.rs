//! The data of GlobalContextEntries, kept in memory on every replica.

mod definition;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

pub use definition::Definition;
use definition::{Origin, Target};
use jiff::Timestamp;
use pintle_api::Problems;
use pintle_engine::world::Error;
use pintle_jmespath::FixedEnvironment;
use pintle_policy::Projection;
use pintle_policy::matcher::TypePattern;
use pintle_value::{Str, Value};
use tokio::sync::{Semaphore, watch};
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::budget::{Pool, Reservation, exceeded};
use crate::metrics::policies::record_projection;
use crate::{Client, Discovery, Mirror, Options, Query, types};

const RETRY_DELAY: Duration = Duration::from_secs(1);
/// The longest that an entry stays without data before its source is tried again.
const FAILED_INTERVAL: Duration = Duration::from_secs(15);
/// Watched objects are gathered and projected at most this often.
const MIN_INTERVAL: Duration = Duration::from_millis(100);

/// An entry's data under the empty name, and its projections.
type Projections = BTreeMap<Str, Result<Value, String>>;

/// The result and the time of the last attempt to fill an entry; `None` before the first.
type LastRefresh = Option<(Result<Projections, String>, Timestamp)>;

struct Entry {
    document: Value,
    content: watch::Receiver<LastRefresh>,
    _task: AbortOnDropHandle<()>,
}

pub struct GlobalContext {
    entries: Mirror<Arc<Entry>>,
    refreshed: watch::Sender<()>,
}

impl GlobalContext {
    pub(crate) fn start(client: &Client, discovery: &Discovery, options: &Options) -> Self {
        let refreshed = watch::Sender::new(());
        let slots = Semaphore::new(options.max_context_entries.unwrap_or(Semaphore::MAX_PERMITS));
        let discovery = discovery.clone();
        let options = options.clone();
        let refresher = Arc::new(Refresher {
            client: client.clone(),
            discovery,
            options,
            slots,
            refreshed: refreshed.clone(),
        });
        let convert = move |document: Value, before: Option<Arc<Entry>>| {
            let version = |it: &Value| (Str::new(it.uid()), it.generation());
            before
                .filter(|before| version(&before.document) == version(&document))
                .unwrap_or_else(|| {
                    let (sender, content) = watch::channel(None);
                    let task = tokio::spawn(refresher.clone().refresh(document.clone(), sender));
                    Arc::new(Entry {
                        document,
                        content,
                        _task: AbortOnDropHandle::new(task),
                    })
                })
        };
        Self {
            entries: Mirror::converting(client, &types::context_entries(), "", Query::default(), convert),
            refreshed,
        }
    }

    /// The data of an entry, or of one of its projections if that is not empty. It is ready at once, unless the entry
    /// is being filled for the first time.
    pub(crate) async fn get(&self, name: &str, projection: &str) -> Result<Value, Error> {
        self.entries.synced().await;
        let unknown = || Error::NotFound(format!("there is no global context entry named {name}"));
        let mut content = self.entries.get("", name).ok_or_else(unknown)?.content.clone();
        let content = content.wait_for(Option::is_some).await.map_err(|_| unknown())?;
        let failed = |cause: &String| Error::Failed(format!("the global context entry {name} has no data: {cause}"));
        let views = content.as_ref().ok_or_else(unknown)?.0.as_ref().map_err(failed)?;
        let missing = || {
            Error::NotFound(format!(
                "the global context entry {name} has no projection {projection}"
            ))
        };
        views
            .get(projection)
            .ok_or_else(missing)?
            .as_ref()
            .map_err(failed)
            .cloned()
    }

    /// Each entry's document, with the time at which it was last filled or the reason why it has no data.
    pub fn states(&self) -> Vec<(Value, Result<Timestamp, String>)> {
        let state = |entry: Arc<Entry>| {
            let content = entry.content.borrow();
            let (views, at) = content.as_ref()?;
            Some((
                entry.document.clone(),
                views.as_ref().map(|_| *at).map_err(String::clone),
            ))
        };
        self.entries.all().into_iter().filter_map(state).collect()
    }

    /// Tells when [`GlobalContext::states`] has changed.
    pub fn subscribe(&self) -> watch::Receiver<()> {
        self.refreshed.subscribe()
    }
}

struct Refresher {
    client: Client,
    discovery: Discovery,
    options: Options,
    /// One for each entry that `--maxGlobalContextEntries` allows.
    slots: Semaphore,
    refreshed: watch::Sender<()>,
}

impl Refresher {
    async fn refresh(self: Arc<Self>, document: Value, content: watch::Sender<LastRefresh>) {
        let store = |views| {
            content.send_replace(Some((views, Timestamp::now())));
            self.refreshed.send_replace(());
        };
        let mut problems = Problems::default();
        let Some(Definition { origin, projections }) = Definition::compile(&document, &mut problems) else {
            return store(Err(problems.summary()));
        };
        for (_, projection) in &projections {
            record_projection(&self.options.metrics, projection);
        }
        if self.slots.available_permits() == 0 {
            store(Err("there are more entries than --maxGlobalContextEntries".into()));
        }
        let _slot = self.slots.acquire().await;
        let publish = |data: Result<Value, Error>| {
            let environment = FixedEnvironment {
                now: Timestamp::now(),
                seed: fastrand::u64(..),
            };
            let views = |data: Value| {
                let project =
                    |(name, projection): &(Str, Projection)| (name.clone(), projection.apply(&data, &environment));
                projections
                    .iter()
                    .map(project)
                    .chain([(Str::default(), Ok(data.clone()))])
                    .collect()
            };
            store(data.map(views).map_err(|error| error.to_string()));
        };
        let mut memory = self.options.budget.global_context.empty();
        loop {
            let (data, mut pause) = match &origin {
                Origin::Objects { types, namespace } => {
                    (Err(self.follow(types, namespace, publish).await), FAILED_INTERVAL)
                }
                Origin::Call {
                    target,
                    interval,
                    attempts,
                } => (self.fetch(target, *attempts).await, *interval),
            };
            let data = charge(data, &mut memory, &self.options.budget.global_context);
            if let Err(error) = &data {
                tracing::warn!(entry = document.name(), %error, "cannot fill a global context entry");
                pause = pause.min(FAILED_INTERVAL);
            }
            publish(data);
            sleep(pause).await;
        }
    }

    /// Publishes the objects whenever they change. Returns only if they cannot be read to begin with, or do not fit.
    async fn follow(&self, types: &TypePattern, namespace: &str, publish: impl Fn(Result<Value, Error>)) -> Error {
        let readable = async {
            let api = self
                .discovery
                .resolve(types)
                .await?
                .pop()
                .ok_or_else(|| Error::UnknownType(types.to_string()))?;
            self.client
                .page(&api, namespace, &Query::default().metadata(), "")
                .await?;
            Ok(api)
        };
        let pool = &self.options.budget.global_context;
        let objects = match readable.await {
            Ok(api) => Mirror::within(pool, &self.client, &api, namespace, Query::default()),
            Err(error) => return error,
        };
        let mut changes = objects.subscribe();
        objects.synced().await;
        loop {
            changes.mark_unchanged();
            let all: Option<Vec<_>> = objects.all().into_iter().map(|charged| Some(charged?.object)).collect();
            let Some(all) = all else {
                return Error::Failed(exceeded("global context", pool));
            };
            publish(Ok(all.into()));
            _ = tokio::join!(sleep(MIN_INTERVAL), changes.changed());
        }
    }

    async fn fetch(&self, target: &Target, attempts: u32) -> Result<Value, Error> {
        let attempt = async || {
            timeout(self.options.call_timeout, self.call(target))
                .await
                .unwrap_or(Err(Error::Deadline))
        };
        for _ in 1..attempts {
            match attempt().await {
                Ok(data) => return Ok(data),
                Err(_) => sleep(RETRY_DELAY).await,
            }
        }
        attempt().await
    }

    async fn call(&self, target: &Target) -> Result<Value, Error> {
        match target {
            Target::Api(path, body) => Ok(self.client.call(path, body.as_ref(), self.options.max_response).await?),
            Target::Service(call) => match self.options.outbound.call(call).await? {
                answer if (200..300).contains(&answer.status) => Ok(answer.body),
                answer => Err(Error::Failed(format!(
                    "the service answered with HTTP {}",
                    answer.status
                ))),
            },
        }
    }
}

/// Resizes an entry's reservation to its new data. Data that does not fit becomes an error.
fn charge(data: Result<Value, Error>, memory: &mut Reservation, pool: &Pool) -> Result<Value, Error> {
    if memory.resize(data.as_ref().map_or(0, Value::footprint)) {
        return data;
    }
    memory.resize(0);
    Err(Error::Failed(exceeded("global context", pool)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_answers_of_calls_share_the_pool() {
        let pool = Pool::new(1500);
        let answer = || Ok(Value::from("x".repeat(1000)));
        let [mut first, mut second] = [pool.empty(), pool.empty()];
        assert!(charge(answer(), &mut first, &pool).is_ok());
        assert!(charge(answer(), &mut first, &pool).is_ok());
        let refusal = charge(answer(), &mut second, &pool).unwrap_err();
        assert!(refusal.to_string().contains("raise the container's memory limit"));
        assert!(charge(Err(Error::Deadline), &mut first, &pool).is_err());
        assert!(charge(answer(), &mut second, &pool).is_ok());
    }
}
