//! A controller's queue, with its retries and its status.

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

pub(crate) struct Work {
    cx: Context,
    pub(crate) actor: Actor,
    queue: Queue,
    tracker: Arc<Tracker>,
    /// The objects whose last turn failed or was held.
    retries: Mutex<BTreeMap<Key, Retry>>,
}

/// What came of a turn that did not fail.
#[derive(Default)]
pub(crate) struct Outcome {
    /// Whether the object counts in the controller's status.
    pub(crate) is_managed: bool,
    /// What is wrong that no retry would mend.
    pub(crate) problem: Option<Problem>,
    pub(crate) again: Option<Duration>,
}

impl Outcome {
    pub(crate) fn managed() -> Self {
        Self {
            is_managed: true,
            ..Self::default()
        }
    }
}

impl Work {
    pub(crate) fn new(
        cx: &Context,
        controller: Controller,
        is_listing: impl Fn() -> bool + Send + Sync + 'static,
    ) -> Self {
        let actor = Actor::Controller(controller);
        let tracker = cx.track(actor.clone());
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

    /// As [`Work::add`], for an object that is likely to need a write.
    pub(crate) fn expect(&self, key: &Key, priority: Priority) {
        self.tracker.expect(key);
        self.queue.add(key, priority);
    }

    /// Gives a turn now to all that have work.
    pub(crate) fn hasten(&self) {
        self.queue.wake_all();
    }

    /// `all` names a kind, and perhaps a namespace.
    pub(super) fn show_watch(&self, all: &Id, error: Option<&Error>) {
        let key = Arc::new(all.clone());
        if let Some(error) = error {
            tracing::warn!(controller = %self.actor, %error, "cannot watch; trying again");
        }
        let problems: Vec<_> = error.iter().map(|error| Problem::of(Arc::clone(&key), error)).collect();
        self.tracker
            .set(&key, problems.iter().map(|_| Arc::clone(&key)).collect(), problems);
    }

    /// Failed work is never given up. Never returns.
    pub(crate) async fn run<'a>(&'a self, turn: impl Fn(Key) -> BoxFuture<'a, Result<Outcome, Error>> + Sync) {
        let workers = self.cx.options.workers;
        let permits = Semaphore::new(2 * workers);
        let turns = self.queue.run(workers, &permits, |key| {
            turn(Arc::clone(&key))
                .map(move |result| self.finish(&key, result))
                .boxed()
        });
        let resumes = async {
            loop {
                self.cx.reopened(&self.actor).await;
                self.hasten();
            }
        };
        futures::join!(turns, resumes);
    }

    fn finish(&self, key: &Key, result: Result<Outcome, Error>) -> Option<Duration> {
        let error = match result {
            Ok(Outcome {
                is_managed,
                problem,
                again,
            }) => {
                self.retries.lock().remove(key);
                let objects = Vec::from_iter(is_managed.then(|| Arc::clone(key)));
                self.tracker.set(key, objects, Vec::from_iter(problem));
                return again;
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
