//! The client-side rate limit.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// Spaces calls out to a steady rate, after an initial burst.
#[derive(Debug)]
pub(crate) struct Throttle {
    interval: Duration,
    /// How far ahead of the steady rate the calls may run.
    burst: Duration,
    /// When the next call would be due at the steady rate.
    due: Mutex<Instant>,
}

impl Throttle {
    /// `None` if the rate is not positive, which means no limit.
    pub(crate) fn new(per_second: f64, burst: u32) -> Option<Self> {
        let interval = Duration::try_from_secs_f64(per_second.recip()).ok()?;
        Some(Self {
            interval,
            burst: interval.saturating_mul(burst.saturating_sub(1)),
            due: Mutex::new(Instant::now()),
        })
    }

    /// Takes a turn if one is free now.
    pub(crate) fn allows(&self) -> bool {
        let now = Instant::now();
        let mut due = self.due.lock();
        let ahead = due.saturating_duration_since(now);
        if ahead <= self.burst {
            *due = now + ahead + self.interval;
        }
        ahead <= self.burst
    }

    pub(crate) async fn wait(&self) {
        let now = Instant::now();
        let ahead = {
            let mut due = self.due.lock();
            let ahead = due.saturating_duration_since(now);
            *due = now + ahead + self.interval;
            ahead
        };
        if ahead > self.burst {
            tokio::time::sleep(ahead - self.burst).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn lets_a_burst_through_and_then_keeps_the_rate() {
        let throttle = Throttle::new(10.0, 3).unwrap();
        let start = Instant::now();
        let mut times = Vec::new();
        for _ in 0..5 {
            throttle.wait().await;
            times.push(start.elapsed().as_millis());
        }
        assert_eq!(times, [0, 0, 0, 100, 200]);
        assert!(Throttle::new(0.0, 3).is_none());
    }
}
