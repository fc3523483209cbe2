//! Points in time that remember their UTC offset, as Go's do.

mod layout;

use std::fmt;
use std::str::FromStr;

use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};
use pintle_value::duration::Duration;

/// Go's layout for RFC 3339.
pub const RFC_3339: &str = "2006-01-02T15:04:05Z07:00";
/// From Go's zero time, the start of year 1, to the Unix epoch.
const NANOS_BEFORE_EPOCH: i128 = 62_135_596_800 * 1_000_000_000;

/// An instant and the offset to show it in. `Display` gives RFC 3339, in whole seconds.
#[derive(Clone, Copy, Debug)]
pub struct Time {
    instant: Timestamp,
    offset: Offset,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("parsing time {text:?} as {layout:?}: cannot parse {rest:?} as {element:?}")]
    Mismatch {
        text: String,
        layout: String,
        rest: String,
        element: String,
    },
    #[error("parsing time {text:?}: extra text: {rest:?}")]
    ExtraText { text: String, rest: String },
    #[error("parsing time {text:?}: {cause}")]
    Range { text: String, cause: String },
}

impl Time {
    pub fn utc(instant: Timestamp) -> Self {
        Self {
            instant,
            offset: Offset::UTC,
        }
    }

    /// Reads `text` by a Go layout: the way in which `Mon Jan 2 15:04:05 MST 2006` would be written.
    /// A zone abbreviation has no offset, as in a Go program whose local zone is UTC.
    pub fn parse(layout: &str, text: &str) -> Result<Self, Error> {
        layout::parse(layout, text)
    }

    pub fn timestamp(self) -> Timestamp {
        self.instant
    }

    /// `None` past the year 9999.
    pub fn checked_add(self, duration: Duration) -> Option<Self> {
        let instant = self
            .instant
            .checked_add(SignedDuration::from_nanos(duration.nanos()))
            .ok()?;
        Some(Self { instant, ..self })
    }

    /// The time since `earlier`, capped at the longest duration.
    pub fn since(self, earlier: Self) -> Duration {
        let nanos = self.instant.as_nanosecond() - earlier.instant.as_nanosecond();
        Duration::from_nanos(nanos.clamp(i64::MIN.into(), i64::MAX.into()) as i64)
    }

    /// Rounds down to a multiple of `step` since Go's zero time. A step that is not positive changes nothing.
    pub fn truncate(self, step: Duration) -> Self {
        let excess = (self.instant.as_nanosecond() + NANOS_BEFORE_EPOCH).rem_euclid(step.nanos().max(1).into());
        self.checked_add(Duration::from_nanos(-(excess as i64))).unwrap_or(self)
    }

    /// The cron schedule of this minute, day and weekday, read at the time's own offset.
    pub fn to_cron(self) -> String {
        let local = self.offset.to_datetime(self.instant);
        let weekday = local.weekday().to_sunday_zero_offset();
        format!(
            "{} {} {} {} {weekday}",
            local.minute(),
            local.hour(),
            local.day(),
            local.month()
        )
    }
}

impl FromStr for Time {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::parse(RFC_3339, text)
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.0}", self.offset.to_datetime(self.instant))?;
        match self.offset.seconds() / 60 {
            0 => f.write_str("Z"),
            minutes => {
                write!(
                    f,
                    "{}{:02}:{:02}",
                    if minutes < 0 { '-' } else { '+' },
                    minutes.abs() / 60,
                    minutes.abs() % 60
                )
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_go_layouts() {
        for (layout, text, expected) in [
            (RFC_3339, "2024-02-29T01:02:03.75-03:30", "2024-02-29T01:02:03-03:30"),
            (
                "Mon Jan 02 2006 15:04:05 -0700",
                "Sun Mar 05 2023 17:45:00 +0100",
                "2023-03-05T17:45:00+01:00",
            ),
            (
                "Mon Jan _2 15:04:05 MST 2006",
                "Tue Jun  6 08:00:00 CEST 2023",
                "2023-06-06T08:00:00Z",
            ),
            (
                "Monday, January 2, 06 3:04PM",
                "friday, MAY 7, 99 12:30AM",
                "1999-05-07T00:30:00Z",
            ),
            (
                "20060102150405.000Z07",
                "20200102030405.678+02",
                "2020-01-02T03:04:05+02:00",
            ),
            ("2006.002 15:04:05.999", "2020.060 13:00:00", "2020-02-29T13:00:00Z"),
            ("x_2006-1", "x_2021-7", "2021-07-01T00:00:00Z"),
        ] {
            assert_eq!(Time::parse(layout, text).unwrap().to_string(), expected);
        }
    }

    #[test]
    fn errors_name_the_place() {
        let message = |text| Time::parse("2006-01-02", text).unwrap_err().to_string();
        assert_eq!(
            message("2020-1-2"),
            r#"parsing time "2020-1-2" as "2006-01-02": cannot parse "1-2" as "01""#
        );
        assert_eq!(message("2020-01-02!"), r#"parsing time "2020-01-02!": extra text: "!""#);
        assert!(matches!(
            Time::parse("2006-01-02", "2023-02-29"),
            Err(Error::Range { .. })
        ));
    }

    #[test]
    fn weeks_are_truncated_to_monday() {
        let time: Time = "2024-05-16T10:00:00Z".parse().unwrap();
        assert_eq!(time.truncate("168h".parse().unwrap()).to_cron(), "0 0 13 5 1");
    }
}
