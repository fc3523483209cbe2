//! Watches the stored UpdateRequests, and hands each one to the workers once.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures::StreamExt;
use parking_lot::Mutex;
use pintle_cluster::watch::Event;
use pintle_value::{Str, Value};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, watch};
use tokio::time::timeout;

use crate::api::{Selection, polling_every};
use crate::delete::discard;
use crate::id::stub;
use crate::record::{self, Record};
use crate::retry::{log, persist};
use crate::{Context, Error};

/// The most requests that wait with their objects in memory. The others are read again when their turn comes.
const LOADED: usize = 32;
const POLL: Duration = Duration::from_secs(1);
const CATCH_UP_WITHIN: Duration = Duration::from_secs(5);

pub(crate) struct RequestWatch {
    cx: Context,
    /// The UIDs of the requests that have been received and are still stored.
    known: Mutex<BTreeSet<Str>>,
    /// Every request stored up to this resourceVersion has been received. `None` before the first list has ended.
    position: watch::Sender<Option<u64>>,
    loaded: Arc<Semaphore>,
}

/// A stored UpdateRequest, which Kyverno may have filled with many triggers.
pub(crate) struct StoredRequest {
    /// Its name, UID and resourceVersion.
    pub(super) object: Value,
    unfinished: AtomicUsize,
}

impl StoredRequest {
    /// Says whether this was the last of its triggers.
    pub(super) fn finish_one(&self) -> bool {
        self.unfinished.fetch_sub(1, Ordering::AcqRel) == 1
    }
}

impl RequestWatch {
    pub(crate) fn new(cx: &Context) -> Self {
        Self {
            cx: cx.clone(),
            known: Mutex::default(),
            position: watch::Sender::new(None),
            loaded: Semaphore::new(LOADED).into(),
        }
    }

    /// Passes each record to `submit`. Never returns.
    pub(crate) async fn run(&self, submit: impl Fn(Record, Arc<StoredRequest>)) {
        let (finished, mut queue) = mpsc::unbounded_channel();
        let discarding = async {
            while let Some(request) = queue.recv().await {
                persist(|| discard(&self.cx, &request), log).await;
            }
        };
        futures::join!(self.follow(submit, finished), discarding);
    }

    /// A request that has no work left goes to `finished`.
    async fn follow(&self, submit: impl Fn(Record, Arc<StoredRequest>), finished: mpsc::UnboundedSender<Value>) {
        let cx = &self.cx;
        let polling = polling_every(POLL);
        let selection = record::selection(&cx.options.namespace);
        let mut events = persist(|| cx.api.watch(&selection, polling.clone()), log).await;
        // A list comes in the order of names, so nothing counts as received until it ends.
        let mut is_listing = true;
        let mut latest = 0;
        while let Some(event) = events.next().await {
            match event {
                Event::Applied(document) => {
                    latest = latest.max(document.revision());
                    if !self.receive(&document, &submit) {
                        let _ = finished.send(stub(&document));
                    }
                }
                Event::Deleted(document) => drop(self.known.lock().remove(document.uid())),
                Event::Synced => is_listing = false,
                Event::Current(revision) => {
                    latest = latest.max(revision);
                    is_listing = false;
                }
                Event::Lagging | Event::Failed(_) => is_listing = true,
            }
            if !is_listing {
                self.position.send_replace(Some(latest));
            }
        }
    }

    /// False for a request that is new and has no work left.
    fn receive(&self, document: &Value, submit: impl Fn(Record, Arc<StoredRequest>)) -> bool {
        if !self.known.lock().insert(document.uid().into()) {
            return true;
        }
        let records = Record::read(document);
        let has_work = !records.is_empty();
        let stored = Arc::new(StoredRequest {
            object: stub(document),
            unfinished: records.len().into(),
        });
        for record in records {
            submit(record, Arc::clone(&stored));
        }
        has_work
    }

    pub(crate) fn len(&self) -> usize {
        self.known.lock().len()
    }

    /// Allows a request to keep its objects in memory, if not too many do.
    pub(super) fn memory_permit(&self) -> Option<OwnedSemaphorePermit> {
        Arc::clone(&self.loaded).try_acquire_owned().ok()
    }

    /// Waits for the first list.
    pub(crate) async fn listed(&self) {
        let _ = self.position.subscribe().wait_for(Option::is_some).await;
    }

    /// Returns when all of these requests that the server has now have been received.
    pub(crate) async fn catch_up(&self, requests: &Selection) -> Result<(), Error> {
        let stored = self.cx.api.list(requests).await?;
        let unknown = stored
            .iter()
            .filter(|request| !self.known.lock().contains(request.uid()));
        let needed = unknown.map(Value::revision).max().unwrap_or_default();
        let mut position = self.position.subscribe();
        let reached = timeout(CATCH_UP_WITHIN, position.wait_for(|position| *position >= Some(needed))).await;
        reached
            .map(drop)
            .map_err(|_| Error::Stale("the list of UpdateRequests".into()))
    }
}
