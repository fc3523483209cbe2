//! The API server's clock, as its `Date` headers show it.

use std::sync::atomic::{AtomicI64, Ordering};

use jiff::fmt::rfc2822::DateTimeParser;
use jiff::{SignedDuration, Timestamp};

/// A `Date` is rounded down to the second.
const RESOLUTION_MILLIS: i64 = 1000;

/// Our own clock, plus the least correction that agrees with the server's answers.
#[derive(Debug, Default)]
pub(super) struct Clock {
    offset_millis: AtomicI64,
}

impl Clock {
    pub(super) fn now(&self) -> Timestamp {
        let now = Timestamp::now();
        now.checked_add(SignedDuration::from_millis(self.offset_millis.load(Ordering::Relaxed)))
            .unwrap_or(now)
    }

    /// The server wrote `date` at some time between `sent` and `received`, which are by our own clock.
    pub(super) fn observe(&self, date: &[u8], sent: Timestamp, received: Timestamp) {
        let Ok(date) = DateTimeParser::new().parse_timestamp(date) else {
            return;
        };
        let least = date.as_millisecond() - received.as_millisecond();
        let most = date.as_millisecond() + RESOLUTION_MILLIS - sent.as_millisecond();
        self.offset_millis.fetch_max(least, Ordering::Relaxed);
        self.offset_millis.fetch_min(most, Ordering::Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn is_corrected_only_as_far_as_an_answer_contradicts_it() {
        let clock = Clock::default();
        let offset_after = |date: &str, sent: &str, received: &str| {
            let at = |time: &str| format!("2026-01-01T{time}Z").parse().unwrap();
            clock.observe(
                format!("Thu, 01 Jan 2026 {date} GMT").as_bytes(),
                at(sent),
                at(received),
            );
            clock.offset_millis.load(Ordering::Relaxed)
        };
        assert_eq!(offset_after("12:00:00", "12:00:00.9", "12:00:00.95"), 0);
        assert_eq!(
            offset_after("12:00:00", "12:00:00", "12:00:40"),
            0,
            "a slow answer proves nothing"
        );
        assert_eq!(offset_after("12:05:00", "12:00:00", "12:00:00.5"), 299_500);
        assert_eq!(offset_after("nonsense", "12:00:00", "12:00:00"), 299_500);
        assert_eq!(offset_after("11:59:00", "12:00:00", "12:00:00.5"), -59_000);
    }
}
