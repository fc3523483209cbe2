//! How long to wait before trying again.

use std::time::Duration;

/// A delay that doubles with each use, up to a limit.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Backoff {
    next: Duration,
    most: Duration,
}

impl Backoff {
    /// For a call that failed.
    pub(crate) const RETRY: Self = Self::new(Duration::from_millis(100), Duration::from_secs(60));

    pub(crate) const fn new(first: Duration, most: Duration) -> Self {
        Self { next: first, most }
    }

    pub(crate) fn delay(&mut self) -> Duration {
        let delay = self.next;
        self.next = (delay * 2).min(self.most);
        delay
    }
}
