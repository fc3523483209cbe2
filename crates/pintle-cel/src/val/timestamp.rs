//! Instants from the year 1 to the year 9999, which reach a day further than `jiff::Timestamp` does.

use std::fmt;
use std::ops::RangeInclusive;

use jiff::SignedDuration;
use jiff::civil::{self, DateTime};
use jiff::fmt::temporal::Pieces;

use crate::Error;

const EPOCH: DateTime = civil::datetime(1970, 1, 1, 0, 0, 0, 0);
const SECONDS: RangeInclusive<i64> = -62_135_596_800..=253_402_300_799;
const NANOS_PER_SECOND: i128 = 1_000_000_000;

#[derive(Clone, Copy)]
pub(crate) struct Timestamp {
    pub seconds: i64,
    subsecond: i32,
    /// Seconds east of UTC, as written. It affects only how the instant is printed.
    pub offset: i32,
}

impl Timestamp {
    pub(crate) fn new(nanos: i128, offset: i32) -> Result<Self, Error> {
        let seconds = i64::try_from(nanos.div_euclid(NANOS_PER_SECOND))
            .ok()
            .filter(|seconds| SECONDS.contains(seconds));
        let subsecond = nanos.rem_euclid(NANOS_PER_SECOND) as i32;
        Ok(Self {
            seconds: seconds.ok_or(Error::Overflow("timestamp"))?,
            subsecond,
            offset,
        })
    }

    pub(crate) fn from_seconds(seconds: i64) -> Result<Self, Error> {
        Self::new(i128::from(seconds) * NANOS_PER_SECOND, 0)
    }

    /// Reads RFC 3339.
    pub(crate) fn parse(text: &str) -> Result<Self, Error> {
        let read = || {
            let shaped = matches!(
                text.as_bytes().get(4..18)?,
                [b'-', _, _, b'-', _, _, b'T', _, _, b':', _, _, b':', ..b'6']
            ) && matches!(text.as_bytes(), [.., b'Z'] | [.., b'+' | b'-', _, _, b':', _, _]);
            if !shaped {
                return None;
            }
            let pieces = Pieces::parse(text).ok()?;
            let local = pieces.date().to_datetime(pieces.time()?).duration_since(EPOCH);
            Some((local.as_nanos(), pieces.to_numeric_offset()?.seconds()))
        };
        let (local, offset) = read().ok_or(Error::Conversion {
            from: "string",
            to: "google.protobuf.Timestamp",
        })?;
        Self::new(local - i128::from(offset) * NANOS_PER_SECOND, offset)
    }

    /// Since the Unix epoch.
    pub(crate) fn nanos(self) -> i128 {
        i128::from(self.seconds) * NANOS_PER_SECOND + i128::from(self.subsecond)
    }

    pub(crate) fn add(self, nanos: i128) -> Result<Self, Error> {
        Self::new(self.nanos() + nanos, self.offset)
    }

    /// The nearest instant that time zone rules can be asked about.
    pub(crate) fn instant(self) -> jiff::Timestamp {
        jiff::Timestamp::new(self.seconds, self.subsecond).unwrap_or(jiff::Timestamp::MAX)
    }

    /// The date and time on a clock that is `offset` seconds ahead of UTC.
    pub(crate) fn clock(self, offset: i32) -> DateTime {
        EPOCH.saturating_add(SignedDuration::new(self.seconds + i64::from(offset), self.subsecond))
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let clock = self.clock(self.offset);
        let minutes = self.offset.abs() / 60;
        match self.offset {
            0 => write!(f, "{clock}Z"),
            offset => write!(
                f,
                "{clock}{}{:02}:{:02}",
                if offset < 0 { '-' } else { '+' },
                minutes / 60,
                minutes % 60
            ),
        }
    }
}
