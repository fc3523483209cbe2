//! Records, before a request is answered, the background work that it calls for.

mod document;
mod select;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use document::{Occasion, Record, is_withheld, query, sequence};
use futures::future::join_all;
use jiff::{SignedDuration, Timestamp};
use pintle_engine::{Request, World};
use pintle_policy::PolicySet;
use select::Draft;
use tokio::sync::{OnceCell, Semaphore};
use tokio::time::timeout;

use crate::api::{Api, log, persist};
use crate::keys::Keys;
use crate::store::{Call, Error, Reason, Store};
use crate::{Handover, Id, Notice, Options};

/// How long a request is held up for its record.
const PATIENCE: Duration = Duration::from_secs(2);
/// How many records may wait to be tried again, and for how long.
const RETRIES: usize = 1_000;
const RETRY_FOR: Duration = Duration::from_secs(900);
/// The age at which a stored request of the same name may be given up before this write can confirm it.
const STALE: SignedDuration = SignedDuration::from_secs(20);

/// Clones share their key and their queue of retries.
#[derive(Clone)]
pub struct Recorder(Arc<Shared>);

struct Shared {
    api: Api,
    options: Options,
    keys: OnceCell<Keys>,
    retries: Arc<Semaphore>,
    handover: Handover,
}

/// The work that one request calls for.
#[derive(Debug)]
pub struct Work {
    request: Request,
    drafts: Vec<Draft>,
}

impl Recorder {
    /// `store` acts with the admission role's rights.
    pub fn new(store: Arc<dyn Store>, options: Options, handover: Handover) -> Self {
        let retries = Arc::new(Semaphore::new(RETRIES));
        Self(Arc::new(Shared { api: Api(store), options, keys: OnceCell::new(), retries, handover }))
    }

    /// To be called in the validating phase, for a request that is allowed. Reads only what `world` has in memory.
    pub fn select(&self, policies: &PolicySet, request: &Request, world: &dyn World) -> Option<Work> {
        if request.is_dry_run() {
            return None;
        }
        let own = request.username() == self.0.options.username;
        if !own {
            self.0.handover.expect(|| Id::subject(request));
        }
        let drafts = select::drafts(policies, request, own, world);
        (!drafts.is_empty()).then(|| Work { request: request.clone(), drafts })
    }

    /// Returns within two seconds, with a warning for the client if some of the work is not stored yet.
    pub async fn record(&self, Work { request, drafts }: Work) -> Option<String> {
        let attempts = join_all(drafts.iter().map(|draft| timeout(PATIENCE, self.store(draft, &request)))).await;
        let mut warning = None;
        for (draft, attempt) in drafts.into_iter().zip(attempts) {
            let cause = match attempt {
                Ok(Ok(())) => continue,
                Ok(Err(error)) => error.message,
                Err(_) => "the API server is slow to answer".into(),
            };
            let fate = if self.retry(draft, request.clone()) { "is delayed" } else { "was dropped" };
            tracing::warn!(object = %Id::subject(&request), cause, "background work {fate}");
            warning = Some(format!("background work for this request {fate}: {cause}"));
        }
        warning
    }

    /// Says whether there was room in the queue.
    fn retry(&self, draft: Draft, request: Request) -> bool {
        let place = Arc::clone(&self.0.retries).try_acquire_owned();
        self.0.api.tell(Notice::Unrecorded { lost: place.is_err() });
        let (Ok(place), recorder) = (place, self.clone()) else { return false };
        tokio::spawn(async move {
            if timeout(RETRY_FOR, persist(|| recorder.store(&draft, &request), log)).await.is_err() {
                recorder.0.api.tell(Notice::Unrecorded { lost: true });
            }
            drop(place);
        });
        true
    }

    async fn store(&self, draft: &Draft, request: &Request) -> Result<(), Error> {
        let Shared { api, options, keys, handover, .. } = &*self.0;
        let keys = keys.get_or_try_init(|| Keys::load(api, &options.namespace)).await?;
        let record = draft.finish(request, keys);
        if !draft.must_last(request) && handover.hint(&record) {
            return Ok(());
        }
        let mut document = record.document(&options.namespace);
        let mut created = api.call(Call::Create(&document)).await;
        if created.as_ref().is_err_and(|error| error.reason == Reason::AlreadyExists) {
            let stored = api.get(&Id::of(&document)).await?.unwrap_or_default();
            let since = stored["metadata"]["creationTimestamp"].text().parse::<Timestamp>();
            if since.is_ok_and(|since| api.now().duration_since(since) < STALE) {
                return Ok(());
            }
            document.set(&["metadata", "name"], format!("ur-{}", keys.sign(&["again", &record.name, request.uid()])));
            created = api.call(Call::Create(&document)).await;
        }
        match created {
            Ok(stored) => handover.stored(&stored),
            Err(error) if error.reason == Reason::AlreadyExists => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }
}
