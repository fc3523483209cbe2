//! When failed work is tried again.

use std::time::Duration;

use pintle_cluster::backoff::Backoff;
use tokio::time::Instant;

use crate::{Attempt, Context, Error, Notice};

/// How often work is tried whose failure is not expected to pass.
const PERMANENT_ATTEMPTS: u32 = 5;
/// How long an event is retried while its failure may pass. A pause or a held restart begins this time again.
const EVENTS_RETRIED_FOR: Duration = Duration::from_secs(6 * 3600);
/// Paused work is woken when the pause ends. It also looks now and then whether it is still called for.
const WHILE_PAUSED: Duration = Duration::from_secs(600);
/// Held restarts are woken by the scheduler. They also look now and then whether their annotations have changed.
const WHILE_HELD: Duration = Duration::from_secs(60);

/// The failures of one piece of work since it last succeeded.
pub(crate) struct Retry {
    backoff: Backoff,
    permanent_failures: u32,
    last: Option<Error>,
    /// When the work is given up, if ever.
    deadline: Option<Instant>,
}

impl Default for Retry {
    fn default() -> Self {
        Self {
            backoff: Backoff::RETRY,
            permanent_failures: 0,
            last: None,
            deadline: None,
        }
    }
}

impl Retry {
    /// For an event, which unlike a reconciliation is not retried for ever.
    pub(crate) fn for_event() -> Self {
        Self {
            deadline: Some(Instant::now() + EVENTS_RETRIED_FOR),
            ..Self::default()
        }
    }

    pub(crate) fn last(&self) -> Option<&Error> {
        self.last.as_ref()
    }

    pub(crate) fn is_waiting(&self) -> bool {
        self.last.as_ref().is_some_and(Error::is_waiting)
    }

    /// Whether the failure differs from the one before, and so is worth reporting.
    pub(crate) fn is_new(&self, error: &Error) -> bool {
        self.last.as_ref() != Some(error)
    }

    /// Counts a failed attempt, and calls `report` if the failure is new. Gives the time until the next attempt, or
    /// `None` if the work is to be given up.
    pub(crate) fn fail(&mut self, cx: &Context, error: &Error, report: impl FnOnce()) -> Option<Duration> {
        if self.is_new(error) {
            report();
        }
        if self.deadline.is_some() && (error.is_waiting() || self.is_waiting()) {
            self.deadline = Some(Instant::now() + EVENTS_RETRIED_FOR);
        }
        self.permanent_failures += u32::from(error.is_permanent());
        let delay = self.delay(error);
        let is_out_of_attempts = error.is_permanent() && self.permanent_failures >= PERMANENT_ATTEMPTS;
        let is_out_of_time = self.deadline.is_some_and(|deadline| deadline <= Instant::now());
        if is_out_of_attempts || is_out_of_time {
            cx.notify(Notice::Processed(Attempt::Dropped));
            return None;
        }
        cx.notify(Notice::Processed(Attempt::Requeued));
        Some(delay)
    }

    /// The time until the next attempt, for work that is never given up.
    pub(crate) fn delay(&mut self, error: &Error) -> Duration {
        self.last = Some(error.clone());
        match error {
            Error::Paused => WHILE_PAUSED,
            Error::Held(_) => WHILE_HELD,
            _ => self.backoff.delay().max(error.retry_after()),
        }
    }
}

/// Repeats a step until it succeeds, showing each new failure to `failed`.
pub(crate) async fn persist<T, F>(mut step: impl FnMut() -> F, failed: impl Fn(&Error)) -> T
where
    F: Future<Output = Result<T, Error>>,
{
    let mut retry = Retry::default();
    loop {
        let error = match step().await {
            Ok(done) => return done,
            Err(error) => error,
        };
        if retry.is_new(&error) {
            failed(&error);
        }
        tokio::time::sleep(retry.delay(&error)).await;
    }
}

/// Logs a failure that no user can act on.
pub(crate) fn log(error: &Error) {
    tracing::warn!(%error, "background work will be tried again");
}
