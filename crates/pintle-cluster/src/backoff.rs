//! How long to wait before trying again.

use std::time::Duration;

use crate::Error;

/// A delay that doubles with each use, up to a limit.
#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    next: Duration,
    most: Duration,
}

impl Backoff {
    /// For a call that failed.
    pub const RETRY: Self = Self::new(Duration::from_millis(100), Duration::from_secs(60));

    pub const fn new(first: Duration, most: Duration) -> Self {
        Self { next: first, most }
    }

    /// The next delay, less up to a quarter at random, so that those who failed together do not retry together. The
    /// jitter comes from the thread's `fastrand`, which a test may seed.
    pub fn delay(&mut self) -> Duration {
        let delay = self.next.min(self.most);
        self.next = delay.saturating_mul(2);
        delay.mul_f64(1.0 - fastrand::f64() / 4.0)
    }

    /// As [`Backoff::delay`], but at least as long as the server asked for.
    pub fn delay_after(&mut self, error: &Error) -> Duration {
        self.delay().max(error.retry_after().unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use pintle_value::Value;

    use super::*;

    #[test]
    fn doubles_up_to_the_limit_and_honours_retry_after() {
        let mut backoff = Backoff::new(Duration::from_secs(4), Duration::from_secs(20));
        for longest in [4, 8, 16, 20, 20].map(Duration::from_secs) {
            assert!((longest * 3 / 4..=longest).contains(&backoff.delay()));
        }
        let asked = Duration::from_secs(90);
        assert_eq!(
            backoff.delay_after(&Error::from_status(429, Value::NULL, Some(asked))),
            asked
        );
    }
}
