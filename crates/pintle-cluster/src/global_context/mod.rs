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

use crate::budget::exceeded;
use crate::{Client, Discovery, Mirror, Options, Query, types};

const RETRY_DELAY: Duration = Duration::from_secs(1);
/// The longest that an entry stays without data before its source is tried again.
const FAILED_INTERVAL: Duration = Duration::from_secs(15);
/// Watched objects are gathered and projected at most this often.
const LEAST_GAP: Duration = Duration::from_millis(100);

/// An entry's data under the empty name, and its projections.
type Views = BTreeMap<Str, Result<Value, String>>;

/// What the last attempt to fill an entry came to, and when; `None` before the first.
type Content = Option<(Result<Views, String>, Timestamp)>;

struct Entry {
    document: Value,
    content: watch::Receiver<Content>,
    _task: AbortOnDropHandle<()>,
}

pub struct GlobalContext {
    entries: Mirror<Arc<Entry>>,
    refreshed: watch::Sender<()>,
}

impl GlobalContext {
    pub(crate) fn start(client: &Client, discovery: &Discovery, options: &Options) -> Self {
        let refreshed = watch::Sender::new(());
        let places = Semaphore::new(options.max_context_entries.unwrap_or(Semaphore::MAX_PERMITS));
        let (discovery, options) = (discovery.clone(), options.clone());
        let filler = Arc::new(Filler {
            client: client.clone(),
            discovery,
            options,
            places,
            refreshed: refreshed.clone(),
        });
        let convert = move |document: Value, before: Option<Arc<Entry>>| {
            let version = |it: &Value| (Str::new(it.uid()), it.generation());
            before
                .filter(|before| version(&before.document) == version(&document))
                .unwrap_or_else(|| {
                    let (sender, content) = watch::channel(None);
                    let task = tokio::spawn(filler.clone().keep(document.clone(), sender));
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

struct Filler {
    client: Client,
    discovery: Discovery,
    options: Options,
    places: Semaphore,
    refreshed: watch::Sender<()>,
}

impl Filler {
    async fn keep(self: Arc<Self>, document: Value, content: watch::Sender<Content>) {
        let announce = |views| {
            content.send_replace(Some((views, Timestamp::now())));
            self.refreshed.send_replace(());
        };
        let mut problems = Problems::default();
        let Some(Definition { origin, projections }) = Definition::compile(&document, &mut problems) else {
            return announce(Err(problems.summary()));
        };
        projections
            .iter()
            .for_each(|(_, projection)| self.options.metrics.projection_loaded(projection));
        if self.places.available_permits() == 0 {
            announce(Err("there are more entries than --maxGlobalContextEntries".into()));
        }
        let _place = self.places.acquire().await;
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
            announce(data.map(views).map_err(|error| error.to_string()));
        };
        loop {
            let (data, pause) = match &origin {
                Origin::Objects { types, namespace } => {
                    (Err(self.follow(types, namespace, publish).await), FAILED_INTERVAL)
                }
                Origin::Call {
                    target,
                    interval,
                    attempts,
                } => (self.fetch(target, *attempts).await, *interval),
            };
            let failure = data.as_ref().err();
            failure
                .inspect(|error| tracing::warn!(entry = document.name(), %error, "cannot fill a global context entry"));
            let pause = if failure.is_some() {
                pause.min(FAILED_INTERVAL)
            } else {
                pause
            };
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
            let all: Option<Vec<_>> = objects.all().into_iter().map(|kept| Some(kept?.object)).collect();
            let Some(all) = all else {
                return Error::Failed(exceeded("global context", pool));
            };
            publish(Ok(all.into()));
            _ = tokio::join!(sleep(LEAST_GAP), changes.changed());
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
