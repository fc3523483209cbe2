//! Durations as Go writes them: `1h30m`, `-1.5s`, `300ms`.

use std::fmt;
use std::str::FromStr;

use crate::quantity::split_digits;

const MICROSECOND: u64 = 1_000;
const MILLISECOND: u64 = 1_000_000;
const SECOND: u64 = 1_000_000_000;
const MINUTE: u64 = 60 * SECOND;
const HOUR: u64 = 60 * MINUTE;

/// A signed number of nanoseconds: up to about 292 years either way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Duration(i64);

/// Why a text is not a duration. It holds no text, so that trying to parse costs no allocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("invalid duration: expected numbers with units, such as 1h30m")]
    Number,
    #[error("invalid duration: each number needs one of the units h, m, s, ms, us and ns")]
    Unit,
    #[error("invalid duration: longer than 292 years")]
    Range,
}

impl Duration {
    pub const fn from_nanos(nanos: i64) -> Self {
        Self(nanos)
    }

    pub const fn nanos(self) -> i64 {
        self.0
    }

    /// `None` if `seconds` is out of range or not a number.
    pub fn from_secs_f64(seconds: f64) -> Option<Self> {
        let nanos = seconds * SECOND as f64;
        (nanos.abs() < i64::MAX as f64).then_some(Self(nanos as i64))
    }

    pub fn as_secs_f64(self) -> f64 {
        self.0 as f64 / SECOND as f64
    }

    /// `None` if negative.
    pub fn to_std(self) -> Option<std::time::Duration> {
        self.0.try_into().ok().map(std::time::Duration::from_nanos)
    }
}

impl FromStr for Duration {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let mut rest = text.strip_prefix(['+', '-']).unwrap_or(text);
        if rest == "0" {
            return Ok(Self(0));
        }
        let mut total = 0_i128;
        loop {
            let (whole, after) = split_digits(rest);
            let (fraction, after) = after.strip_prefix('.').map_or(("", after), split_digits);
            if whole.is_empty() && fraction.is_empty() {
                return Err(Error::Number);
            }
            let (unit, after) = after.split_at(
                after
                    .find(|c: char| c == '.' || c.is_ascii_digit())
                    .unwrap_or(after.len()),
            );
            let unit = match unit {
                "ns" => 1,
                "us" | "µs" | "μs" => MICROSECOND,
                "ms" => MILLISECOND,
                "s" => SECOND,
                "m" => MINUTE,
                "h" => HOUR,
                _ => return Err(Error::Unit),
            };
            let whole: u64 = if whole.is_empty() {
                0
            } else {
                whole.parse().map_err(|_| Error::Range)?
            };
            let part = fraction
                .bytes()
                .rev()
                .fold(0, |sum, digit| (sum + u64::from(digit - b'0') * unit) / 10);
            total = total.saturating_add(i128::from(whole) * i128::from(unit) + i128::from(part));
            rest = after;
            if rest.is_empty() {
                let signed = if text.starts_with('-') { -total } else { total };
                return signed.try_into().map(Self).map_err(|_| Error::Range);
            }
        }
    }
}

impl fmt::Display for Duration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let nanos = self.0.unsigned_abs();
        if self.0 < 0 {
            f.write_str("-")?;
        }
        if nanos >= HOUR {
            write!(f, "{}h", nanos / HOUR)?;
        }
        if nanos >= MINUTE {
            write!(f, "{}m", nanos % HOUR / MINUTE)?;
        }
        let (unit, name) = match nanos {
            1..MICROSECOND => (1, "ns"),
            MICROSECOND..MILLISECOND => (MICROSECOND, "µs"),
            MILLISECOND..SECOND => (MILLISECOND, "ms"),
            _ => (SECOND, "s"),
        };
        write!(f, "{}", nanos % MINUTE / unit)?;
        if !nanos.is_multiple_of(unit) {
            let fraction = format!(".{:0width$}", nanos % unit, width = unit.ilog10() as usize);
            f.write_str(fraction.trim_end_matches('0'))?;
        }
        f.write_str(name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_and_prints_as_go_does() {
        let written = "0 1h5s 90m -1.5h .5s 1500us 1.s 12ns 1µs 1m0.001s";
        let printed: Vec<_> = written
            .split(' ')
            .map(|text| text.parse::<Duration>().unwrap().to_string())
            .collect();
        assert_eq!(
            printed.join(" "),
            "0s 1h0m5s 1h30m0s -1h30m0s 500ms 1.5ms 1s 12ns 1µs 1m0.001s"
        );
    }

    #[test]
    fn refuses_other_text() {
        for (text, error) in [
            ("", Error::Number),
            ("h", Error::Number),
            ("1d", Error::Unit),
            ("5", Error::Unit),
        ] {
            assert_eq!(text.parse::<Duration>(), Err(error), "{text}");
        }
        assert_eq!("2562048h".parse::<Duration>(), Err(Error::Range));
    }

    proptest::proptest! {
        #[test]
        fn round_trips(nanos: i64, shift in 0..63) {
            let duration = Duration(nanos >> shift);
            assert_eq!(duration.to_string().parse(), Ok(duration));
        }
    }
}
