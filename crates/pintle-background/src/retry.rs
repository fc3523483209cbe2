//! When failed work is tried again.

use std::time::Duration;

use pintle_cluster::backoff::Backoff;

use crate::Error;

/// How often work is tried whose failure is not expected to pass.
const PERMANENT_ATTEMPTS: u32 = 5;
/// Paused work is woken when the pause ends. It also looks now and then whether it is still called for.
const WHILE_PAUSED: Duration = Duration::from_secs(600);
/// Held restarts are woken by the scheduler. They also look now and then whether their annotations have changed.
const WHILE_HELD: Duration = Duration::from_secs(60);

/// The failures of one piece of work since it last succeeded.
pub(crate) struct Retry {
    backoff: Backoff,
    permanent_failures: u32,
    last: Option<Error>,
}

impl Default for Retry {
    fn default() -> Self {
        Self {
            backoff: Backoff::RETRY,
            permanent_failures: 0,
            last: None,
        }
    }
}

impl Retry {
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

    /// The time until the next attempt; `None` if there is to be none.
    pub(crate) fn after(&mut self, error: &Error) -> Option<Duration> {
        self.permanent_failures += u32::from(error.is_permanent());
        let delay = self.delay(error);
        (!error.is_permanent() || self.permanent_failures < PERMANENT_ATTEMPTS).then_some(delay)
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

/// For a failure that no user can act on.
pub(crate) fn log(error: &Error) {
    tracing::warn!(%error, "background work will be tried again");
}
