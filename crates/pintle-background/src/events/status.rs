//! What the policy's status says about its events.

use std::sync::Arc;

use super::TriggerEvents;
use super::run::EventProgress;
use crate::queue::Key;
use crate::status::{Problem, Tracker};
use crate::{Context, Error};

pub(crate) struct EventStatus {
    /// The work that waits or is being retried.
    unfinished: Arc<Tracker>,
    given_up: Arc<Tracker>,
}

impl EventStatus {
    pub(super) fn new(cx: &Context, policy: &pintle_policy::Id) -> Self {
        Self {
            unfinished: cx.trackers.track(policy.into()),
            given_up: cx.trackers.track(policy.into()),
        }
    }

    /// Forgets the work that was given up under earlier generations of the policy.
    pub(crate) fn begin_generation(&self, generation: i64) {
        self.given_up.begin(generation, || false);
    }

    pub(super) fn mark_pending(&self, trigger: &Key) {
        self.unfinished.mark_pending(trigger);
    }

    /// Shows the work that has failed and is to be tried again.
    pub(super) fn show_retries(&self, trigger: &Key, events: &TriggerEvents) {
        let requests = events
            .requests
            .iter()
            .filter(|it| it.has_work())
            .map(|it| (&it.retry, &it.progress));
        let listed = events.listed.iter().map(|it| (&it.retry, &it.progress));
        let mut all = Vec::new();
        for (retry, progress) in requests.chain(listed) {
            if let Some(error) = retry.last() {
                all.extend(problems(trigger, progress, error));
            }
        }
        self.unfinished.set(trigger, Vec::new(), all);
    }

    /// Shows work that has been given up, until the trigger's work succeeds again.
    pub(super) fn show_given_up(&self, trigger: &Key, progress: &EventProgress, error: &Error) {
        self.given_up.set_final(trigger, problems(trigger, progress, error));
    }

    pub(super) fn show_success(&self, trigger: &Key, progress: &EventProgress) {
        if progress.has_written() {
            self.given_up.set_final(trigger, Vec::new());
        }
    }
}

/// A failure that names no object is shown on the trigger. Sync shows its own failures.
fn problems(trigger: &Key, progress: &EventProgress, error: &Error) -> Vec<Problem> {
    let mut objects: Vec<_> = progress.reportable_failures().cloned().map(Arc::new).collect();
    if objects.is_empty() && !progress.is_reported_by_sync(error) {
        objects.push(Arc::clone(trigger));
    }
    objects.into_iter().map(|object| Problem::of(object, error)).collect()
}
