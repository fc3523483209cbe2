//! A controller's work queue, with its retries and its status.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::queue::{Key, Priority, Queue};
use crate::retry::Retry;
use crate::status::{Problem, Tracker};
use crate::{Actor, Context, Controller, Error, Id};

pub(crate) struct ControllerQueue {
    cx: Context,
    pub(crate) actor: Actor,
    queue: Queue,
    tracker: Arc<Tracker>,
    /// The objects whose last reconcile failed or was held.
    retries: Mutex<BTreeMap<Key, Retry>>,
}

/// The result of a reconcile that did not fail. The default is for an object that is none of the controller's.
#[derive(Default)]
pub(crate) struct Reconciled {
    /// Whether the object counts in the controller's status.
    pub(crate) is_managed: bool,
    /// Why the object is not as it should be, if a retry would not help.
    pub(crate) problem: Option<Problem>,
    pub(crate) requeue_after: Option<Duration>,
}

impl Reconciled {
    pub(crate) fn managed() -> Self {
        Self {
            is_managed: true,
            ..Self::default()
        }
    }

    pub(crate) fn with_problem(problem: Problem) -> Self {
        Self {
            problem: Some(problem),
            ..Self::managed()
        }
    }
}

impl ControllerQueue {
    pub(crate) fn new(
        cx: &Context,
        controller: Controller,
        is_listing: impl Fn() -> bool + Send + Sync + 'static,
    ) -> Self {
        let actor = Actor::Controller(controller);
        let tracker = cx.trackers.track(actor.clone());
        tracker.begin(0, is_listing);
        Self {
            cx: cx.clone(),
            actor,
            queue: Queue::default(),
            tracker,
            retries: Mutex::default(),
        }
    }

    pub(crate) fn add(&self, key: &Key, priority: Priority) {
        self.queue.add(key, priority);
    }

    pub(crate) fn add_after(&self, key: &Key, delay: Duration) {
        self.queue.add_after(key, delay);
    }

    /// Adds an object that is likely to need a write. The status counts it as pending until it has been reconciled.
    pub(crate) fn add_pending(&self, key: &Key, priority: Priority) {
        self.tracker.mark_pending(key);
        self.queue.add(key, priority);
    }

    /// Reconciles every queued object now, whatever delay it waits for.
    pub(crate) fn wake_all(&self) {
        self.queue.wake_all();
    }

    /// Shows a failed watch in the status, or clears it. `collection` names a kind, and perhaps a namespace.
    pub(super) fn report_watch(&self, collection: &Id, error: Option<&Error>) {
        let key = Arc::new(collection.clone());
        let mut problems = Vec::new();
        if let Some(error) = error {
            tracing::warn!(controller = %self.actor, %error, "cannot watch; trying again");
            problems.push(Problem::of(Arc::clone(&key), error));
        }
        self.tracker.set(&key, Vec::new(), problems);
    }

    /// A reconcile that fails is retried for as long as it takes. Never returns.
    pub(crate) async fn run<'a>(&'a self, reconcile: impl Fn(Key) -> BoxFuture<'a, Result<Reconciled, Error>> + Sync) {
        let workers = self.cx.options.workers;
        let permits = Semaphore::new(2 * workers);
        let work = self.queue.run(workers, &permits, |key| {
            reconcile(Arc::clone(&key))
                .map(move |result| self.finish(&key, result))
                .boxed()
        });
        let wake_after_pauses = async {
            loop {
                self.cx.pauses().next_resume(&self.actor).await;
                self.wake_all();
            }
        };
        futures::join!(work, wake_after_pauses);
    }

    /// Updates the status, and gives the delay before the next reconcile.
    fn finish(&self, key: &Key, result: Result<Reconciled, Error>) -> Option<Duration> {
        let error = match result {
            Ok(reconciled) => {
                self.retries.lock().remove(key);
                let objects = if reconciled.is_managed {
                    vec![Arc::clone(key)]
                } else {
                    Vec::new()
                };
                self.tracker.set(key, objects, Vec::from_iter(reconciled.problem));
                return reconciled.requeue_after;
            }
            Err(error) => error,
        };
        self.tracker
            .set(key, vec![Arc::clone(key)], vec![Problem::of(Arc::clone(key), &error)]);
        let mut retries = self.retries.lock();
        let retry = retries.entry(Arc::clone(key)).or_default();
        if retry.is_new(&error) && !error.is_race() && !error.is_waiting() {
            tracing::warn!(controller = %self.actor, object = %key, %error, "background work failed");
        }
        Some(retry.delay(&error))
    }
}
