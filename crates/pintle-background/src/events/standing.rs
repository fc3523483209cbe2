//! What the status says about one trigger's events.

use std::sync::Arc;

use super::pending::State;
use super::run::Done;
use super::{Events, Trigger};
use crate::Error;
use crate::queue::Key;
use crate::status::Problem;

impl Events {
    /// Shows the work that is to be tried again.
    pub(super) fn track(&self, key: &Key, trigger: &Trigger) {
        let unfinished = trigger
            .requests
            .iter()
            .filter(|it| matches!(it.state, State::Unconfirmed | State::Confirmed));
        let attempts = unfinished
            .map(|it| (&it.retry, &it.done))
            .chain(trigger.visits.iter().map(|it| (&it.retry, &it.done)));
        let failures = attempts.filter_map(|(retry, done)| Some(problems(key, done, retry.last()?)));
        self.tracker.set(key, Vec::new(), failures.flatten().collect());
    }

    /// Shows work that has been given up, until the trigger's work succeeds again.
    pub(super) fn track_end(&self, key: &Key, done: &Done, failure: Option<&Error>) {
        match failure {
            Some(error) => self.given_up.set_final(key, problems(key, done, error)),
            None if done.has_written() => self.given_up.set_final(key, Vec::new()),
            None => {}
        }
    }
}

/// The trigger stands for objects that are not known. Sync shows its own failures.
fn problems(trigger: &Key, done: &Done, error: &Error) -> Vec<Problem> {
    let mut objects: Vec<_> = done.failed().cloned().map(Arc::new).collect();
    if objects.is_empty() && !done.is_reported(error) {
        objects.push(Arc::clone(trigger));
    }
    objects.into_iter().map(|object| Problem::of(object, error)).collect()
}
