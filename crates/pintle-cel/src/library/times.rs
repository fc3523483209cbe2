//! The parts of timestamps and durations, and Kyverno's clock.

use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use crate::val::Timestamp;
use crate::val::Val::{self, Duration, Int, Str, Time};
use crate::{Error, Libraries};

const SECOND: i64 = 1_000_000_000;

library! {
    /// A timestamp is read in UTC, or in the zone that is given by name (`Europe/Paris`) or offset (`-05:00`).
    TIMES("Timestamps and durations", needs Libraries::KUBERNETES) |cx|;

    /// The year.
    #[example = "timestamp('2024-12-31T23:00:00Z').getFullYear('+02:00') == 2025"]
    "<timestamp>.getFullYear([string]) -> int" {
        [Time(time), ref zone @ ..] => Int(clock(time, zone)?.year().into()),
    }

    /// The month, from 0.
    #[example = "timestamp('2025-01-02T03:04:05Z').getMonth() == 0"]
    "<timestamp>.getMonth([string]) -> int" {
        [Time(time), ref zone @ ..] => Int(i64::from(clock(time, zone)?.month()) - 1),
    }

    /// The day of the month, from 1.
    #[example = "timestamp('2025-01-02T03:04:05Z').getDate() == 2"]
    "<timestamp>.getDate([string]) -> int" {
        [Time(time), ref zone @ ..] => Int(clock(time, zone)?.day().into()),
    }

    /// The day of the month, from 0.
    #[example = "timestamp('2025-01-02T03:04:05Z').getDayOfMonth() == 1"]
    "<timestamp>.getDayOfMonth([string]) -> int" {
        [Time(time), ref zone @ ..] => Int(i64::from(clock(time, zone)?.day()) - 1),
    }

    /// The day of the year, from 0.
    #[example = "timestamp('2025-02-01T00:00:00Z').getDayOfYear() == 31"]
    "<timestamp>.getDayOfYear([string]) -> int" {
        [Time(time), ref zone @ ..] => Int(i64::from(clock(time, zone)?.day_of_year()) - 1),
    }

    /// The day of the week, from 0 for Sunday.
    #[example = "timestamp('2025-01-02T03:04:05Z').getDayOfWeek() == 4"]
    "<timestamp>.getDayOfWeek([string]) -> int" {
        [Time(time), ref zone @ ..] => Int(clock(time, zone)?.weekday().to_sunday_zero_offset().into()),
    }

    /// The hour of the day, or a duration in whole hours.
    #[example = "timestamp('2025-01-02T03:04:05Z').getHours() == 3 && duration('150m').getHours() == 2"]
    "<timestamp>.getHours([string]) -> int", "<duration>.getHours() -> int" {
        [Time(time), ref zone @ ..] => Int(clock(time, zone)?.hour().into()),
        [Duration(nanos)] => Int(nanos / (3600 * SECOND)),
    }

    /// The minute of the hour, or a duration in whole minutes.
    #[example = "duration('1h').getMinutes() == 60"]
    "<timestamp>.getMinutes([string]) -> int", "<duration>.getMinutes() -> int" {
        [Time(time), ref zone @ ..] => Int(clock(time, zone)?.minute().into()),
        [Duration(nanos)] => Int(nanos / (60 * SECOND)),
    }

    /// The second of the minute, or a duration in whole seconds.
    #[example = "duration('2m').getSeconds() == 120"]
    "<timestamp>.getSeconds([string]) -> int", "<duration>.getSeconds() -> int" {
        [Time(time), ref zone @ ..] => Int(clock(time, zone)?.second().into()),
        [Duration(nanos)] => Int(nanos / SECOND),
    }

    /// The millisecond of the second, or a duration in whole milliseconds.
    #[example = "duration('1.5s').getMilliseconds() == 1500"]
    "<timestamp>.getMilliseconds([string]) -> int", "<duration>.getMilliseconds() -> int" {
        [Time(time), ref zone @ ..] => Int(clock(time, zone)?.millisecond().into()),
        [Duration(nanos)] => Int(nanos / (SECOND / 1000)),
    }
}

library! {
    /// In all of Kyverno's policy kinds.
    CLOCK("The clock", needs Libraries::KYVERNO) |cx|;

    /// The current time.
    #[reads = CLOCK]
    "time.now() -> timestamp" {
        [] => Time(Timestamp::new(cx.host.now().as_nanosecond(), 0)?),
    }

    /// Rounds down to a multiple of the duration.
    #[example = "time.truncate(timestamp('2025-01-02T03:45:27Z'), duration('1h')) == timestamp('2025-01-02T03:00:00Z')"]
    "time.truncate(timestamp, duration) -> timestamp" {
        [Time(time), Duration(step)] => {
            let step = pintle_value::duration::Duration::from_nanos(step);
            let truncated = pintle_builtins::time::Time::utc(time.instant()).truncate(step);
            Time(Timestamp::new(truncated.timestamp().as_nanosecond(), time.offset)?)
        },
    }

    /// The cron schedule of that minute, hour, day, month and weekday.
    #[example = "time.toCron(timestamp('2025-01-02T15:30:00Z')) == '30 15 2 1 4'"]
    "time.toCron(timestamp) -> string" {
        [Time(time)] => {
            let local = time.add(i128::from(time.offset) * i128::from(SECOND))?;
            cx.string(pintle_builtins::time::Time::utc(local.instant()).to_cron())?
        },
    }
}

fn clock(time: Timestamp, zone: &[Val<'_>]) -> Result<DateTime, Error> {
    match *zone {
        [] => Ok(time.clock(0)),
        [Str(zone)] => {
            let offset = offset(time, zone).ok_or_else(|| Error::Invalid(format!("unknown time zone {zone}")))?;
            Ok(time.clock(offset))
        }
        _ => Err(Error::NoSuchOverload),
    }
}

fn offset(time: Timestamp, zone: &str) -> Option<i32> {
    let Some((hours, minutes)) = zone.split_once(':') else {
        let zone = if zone.is_empty() {
            TimeZone::UTC
        } else {
            TimeZone::get(zone).ok()?
        };
        return Some(zone.to_offset(time.instant()).seconds());
    };
    let minutes = i32::from(hours.parse::<i8>().ok()?).abs() * 60 + i32::from(minutes.parse::<u8>().ok()?);
    Some(minutes * if zone.starts_with('-') { -60 } else { 60 })
}
