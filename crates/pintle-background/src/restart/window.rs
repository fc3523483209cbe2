//! The times at which restarts may begin.

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use pintle_policy::Schedule;

/// How many openings are tried in search of a time that lies in several windows.
const OPENINGS: usize = 1000;

/// A window opens whenever its schedule is due in the local time of its zone.
#[derive(Clone, Debug)]
pub(super) struct Window {
    pub(super) schedule: Schedule,
    pub(super) duration: SignedDuration,
    pub(super) zone: TimeZone,
}

impl Window {
    /// The first time from `now` on at which it is open.
    fn next_open(&self, now: Timestamp) -> Option<Timestamp> {
        Some(self.opening_after(now.checked_sub(self.duration).ok()?)?.max(now))
    }

    /// A time that a change of the clocks skips is moved forward, and one that it repeats counts once.
    fn opening_after(&self, time: Timestamp) -> Option<Timestamp> {
        // A schedule counts in UTC, so it is given the local time as if that were UTC.
        let mut local = TimeZone::UTC.to_timestamp(self.zone.to_datetime(time)).ok()?;
        loop {
            local = self.schedule.after(local)?;
            let opening = self.zone.to_timestamp(TimeZone::UTC.to_datetime(local)).ok()?;
            if opening > time {
                return Some(opening);
            }
        }
    }
}

/// The first time from `now` on at which all windows are open, if there is one.
pub(super) fn next_open(windows: &[Window], now: Timestamp) -> Option<Timestamp> {
    let mut time = now;
    for _ in 0..OPENINGS {
        let later = windows.iter().try_fold(time, |time, window| window.next_open(time))?;
        if later == time {
            return Some(time);
        }
        time = later;
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    fn window(schedule: &str, hours: i64) -> Window {
        let zone = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        Window {
            schedule: schedule.parse().unwrap(),
            duration: SignedDuration::from_hours(hours),
            zone,
        }
    }

    fn next(windows: &[Window], now: &str) -> Option<String> {
        next_open(windows, now.parse().unwrap()).map(|time| time.to_string())
    }

    #[test]
    fn is_open_from_the_scheduled_local_time_for_its_duration() {
        let nightly = [window("0 22 * * *", 3)];
        assert_eq!(next(&nightly, "2026-01-10T12:00:00Z").unwrap(), "2026-01-10T21:00:00Z");
        assert_eq!(next(&nightly, "2026-01-10T23:59:59Z").unwrap(), "2026-01-10T23:59:59Z");
        assert_eq!(next(&nightly, "2026-01-11T00:00:00Z").unwrap(), "2026-01-11T21:00:00Z");
        assert_eq!(next(&nightly, "2026-07-10T12:00:00Z").unwrap(), "2026-07-10T20:00:00Z");
    }

    #[test]
    fn opens_once_on_the_nights_when_the_clocks_change() {
        let nightly = [window("30 2 * * *", 1)];
        assert_eq!(next(&nightly, "2026-03-28T12:00:00Z").unwrap(), "2026-03-29T01:30:00Z");
        assert_eq!(next(&nightly, "2026-10-24T12:00:00Z").unwrap(), "2026-10-25T00:30:00Z");
        assert_eq!(next(&nightly, "2026-10-25T01:30:00Z").unwrap(), "2026-10-26T01:30:00Z");
    }

    #[test]
    fn several_windows_must_all_be_open() {
        let now = "2026-01-05T12:00:00Z";
        assert_eq!(
            next(&[window("0 2 * * *", 2), window("0 3 * * SAT", 4)], now).unwrap(),
            "2026-01-10T02:00:00Z"
        );
        assert_eq!(next(&[window("0 2 * * *", 1), window("0 4 * * *", 1)], now), None);
    }
}
