//! Kubernetes quantities (`500m`, `1.5Gi`, `12e6`), held exactly.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

/// Decimal suffixes, from 10^-9 up in steps of 10^3.
const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
/// Binary suffixes, from 2^0 up in steps of 2^10.
const BINARY: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
/// The exponent of the finest unit. Anything finer is rounded away from zero.
const NANO: i32 = -9;
const MAX_EXPONENT: i32 = 1000;

/// An amount of `digits` times 10^`exponent`. Comparison ignores how it was written; printing keeps the notation.
#[derive(Clone, Copy, Debug)]
pub struct Quantity {
    digits: i128,
    exponent: i32,
    notation: Notation,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Notation {
    Decimal,
    Binary,
    Exponent,
}

/// Why a text is not a quantity. It holds no text, so that trying to parse costs no allocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("quantities must match the regular expression '^([+-]?[0-9.]+)([eEinumkKMGTP]*[-+]?[0-9]*)$'")]
    Number,
    #[error("unable to parse quantity's suffix")]
    Suffix,
    #[error("the quantity has too many digits (the limit is 38, with an exponent up to {MAX_EXPONENT})")]
    Range,
}

impl Quantity {
    fn new(digits: i128, exponent: i32, notation: Notation) -> Option<Self> {
        if exponent >= NANO {
            return (exponent <= MAX_EXPONENT).then_some(Self {
                digits,
                exponent,
                notation,
            });
        }
        let unit = 10_u128.checked_pow(exponent.abs_diff(NANO)).unwrap_or(u128::MAX);
        let nanos = i128::try_from(digits.unsigned_abs().div_ceil(unit)).ok()?;
        Some(Self {
            digits: nanos * digits.signum(),
            exponent: NANO,
            notation,
        })
    }

    /// The quantity that the shortest decimal form of `number` spells, if it is finite and in range.
    pub fn from_f64(number: f64) -> Option<Self> {
        number.to_string().parse().ok()
    }

    /// The nearest float.
    pub fn to_f64(self) -> f64 {
        let scale = 10_f64.powi(self.exponent.abs());
        if self.exponent < 0 {
            self.digits as f64 / scale
        } else {
            self.digits as f64 * scale
        }
    }

    /// The amount, if it is a whole number that fits.
    pub fn to_i64(self) -> Option<i64> {
        self.whole()?.try_into().ok()
    }

    pub fn signum(self) -> i64 {
        self.digits.signum() as i64
    }

    /// The sum, in the notation of the first operand that is not zero.
    pub fn checked_add(self, other: Self) -> Option<Self> {
        let (left, right, exponent) = self.align(other)?;
        Self::new(
            left.checked_add(right)?,
            exponent,
            if left == 0 { other.notation } else { self.notation },
        )
    }

    pub fn checked_sub(self, other: Self) -> Option<Self> {
        self.checked_add(Self {
            digits: other.digits.checked_neg()?,
            ..other
        })
    }

    pub fn checked_mul(self, other: Self) -> Option<Self> {
        Self::new(
            self.digits.checked_mul(other.digits)?,
            self.exponent + other.exponent,
            self.notation,
        )
    }

    /// The quotient, cut toward zero at the finer precision of the operands: `1000m / 3` is `333m`, and `1 / 3` is `0`.
    pub fn checked_div(self, other: Self) -> Option<Self> {
        let (left, right, exponent) = self.align(other)?;
        let exponent = exponent.min(0);
        Self::new(
            shift(left, exponent.unsigned_abs())?.checked_div(right)?,
            exponent,
            self.notation,
        )
    }

    pub fn checked_rem(self, other: Self) -> Option<Self> {
        let (left, right, exponent) = self.align(other)?;
        Self::new(left.checked_rem(right)?, exponent, self.notation)
    }

    /// Both amounts in units of the smaller exponent, and that exponent.
    fn align(self, other: Self) -> Option<(i128, i128, i32)> {
        let exponent = self.exponent.min(other.exponent);
        let units = |quantity: Self| shift(quantity.digits, quantity.exponent.abs_diff(exponent));
        Some((units(self)?, units(other)?, exponent))
    }

    fn whole(self) -> Option<i128> {
        if self.exponent >= 0 {
            return shift(self.digits, self.exponent.unsigned_abs());
        }
        let unit = shift(1, self.exponent.unsigned_abs())?;
        (self.digits % unit == 0).then_some(self.digits / unit)
    }

    /// Multiplies by 1024^`power`. Kubernetes caps binary amounts at the largest 64-bit integer.
    fn binary(digits: i128, exponent: i32, power: usize) -> Option<Self> {
        let cap = Self {
            digits: i64::MAX.into(),
            exponent: 0,
            notation: Notation::Binary,
        };
        let mut amount = Self::new(digits.checked_mul(1 << (10 * power))?, exponent, Notation::Binary)?;
        if exponent < 0 {
            // Kubernetes holds a binary fraction in nanos, which decides how precisely it divides.
            amount = amount.checked_add(Self {
                digits: 0,
                exponent: NANO,
                ..amount
            })?;
        }
        Some(amount.clamp(
            Self {
                digits: -cap.digits,
                ..cap
            },
            cap,
        ))
    }
}

fn shift(digits: i128, places: u32) -> Option<i128> {
    if digits == 0 {
        Some(0)
    } else {
        digits.checked_mul(10_i128.checked_pow(places)?)
    }
}

impl From<i64> for Quantity {
    fn from(amount: i64) -> Self {
        Self {
            digits: amount.into(),
            exponent: 0,
            notation: Notation::Decimal,
        }
    }
}

impl FromStr for Quantity {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let (whole, rest) = split_digits(unsigned);
        let (fraction, suffix) = rest.strip_prefix('.').map_or(("", rest), split_digits);
        if whole.is_empty() && fraction.is_empty() {
            return Err(Error::Number);
        }
        let sign = if text.starts_with('-') { -1 } else { 1 };
        let digits = (whole.bytes().chain(fraction.bytes()))
            .try_fold(0_i128, |sum, digit| {
                sum.checked_mul(10)?.checked_add(sign * i128::from(digit - b'0'))
            })
            .ok_or(Error::Range)?;
        let exponent = -i32::try_from(fraction.len()).map_err(|_| Error::Range)?;
        let quantity = if let Some(step) = DECIMAL.iter().position(|known| *known == suffix) {
            Self::new(
                digits,
                exponent.saturating_add(NANO + 3 * step as i32),
                Notation::Decimal,
            )
        } else if let Some(power) = BINARY.iter().position(|known| *known == suffix) {
            Self::binary(digits, exponent, power)
        } else if let Some(power) = suffix.strip_prefix(['e', 'E']).and_then(|power| power.parse().ok()) {
            Self::new(digits, exponent.saturating_add(power), Notation::Exponent)
        } else {
            let plausible = suffix
                .chars()
                .all(|c| "eEinumkKMGTP+-".contains(c) || c.is_ascii_digit());
            return Err(if plausible { Error::Suffix } else { Error::Number });
        };
        quantity.ok_or(Error::Range)
    }
}

/// Splits after the leading ASCII digits.
pub(crate) fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

/// Kubernetes' canonical form: no fraction, and the largest suffix that loses nothing.
impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.digits == 0 {
            return f.write_str("0");
        }
        if self.notation == Notation::Binary
            && let Some(whole) = self.whole().filter(|whole| whole.unsigned_abs() >= 1024)
        {
            let power = (whole.trailing_zeros() as usize / 10).min(BINARY.len() - 1);
            return write!(f, "{}{}", whole >> (10 * power), BINARY.get(power).unwrap_or(&""));
        }
        let Self {
            mut digits,
            mut exponent,
            ..
        } = *self;
        while digits % 10 == 0 {
            digits /= 10;
            exponent += 1;
        }
        let zeros = exponent.rem_euclid(3);
        exponent -= zeros;
        write!(f, "{digits}{:0<width$}", "", width = zeros as usize)?;
        match DECIMAL.get(exponent.abs_diff(NANO) as usize / 3) {
            Some(suffix) if self.notation != Notation::Exponent || exponent == 0 => f.write_str(suffix),
            _ => write!(f, "e{exponent}"),
        }
    }
}

impl Ord for Quantity {
    fn cmp(&self, other: &Self) -> Ordering {
        match self.align(*other) {
            Some((left, right, _)) => left.cmp(&right),
            // The side that overflowed is the further from zero.
            None if self.exponent > other.exponent => self.digits.cmp(&0),
            None => 0.cmp(&other.digits),
        }
    }
}

impl PartialOrd for Quantity {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Quantity {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Quantity {}

#[cfg(test)]
mod tests {
    use super::*;

    fn q(text: &str) -> Quantity {
        text.parse().unwrap()
    }

    #[test]
    fn prints_the_canonical_form() {
        let written = "0.0 1.5 1000m 1500M 1.5Gi 1024Ki 0.5Ki 0.1Ki 12e6 1.2E4 1E 1e-12 -.25 +5. 2000 16Ei";
        let canonical = "0 1500m 1 1500M 1536Mi 1Mi 512 102400m 12e6 12e3 1E 1e-9 -250m 5 2k 9223372036854775807";
        assert_eq!(
            written
                .split(' ')
                .map(|text| q(text).to_string())
                .collect::<Vec<_>>()
                .join(" "),
            canonical
        );
    }

    #[test]
    fn refuses_other_text() {
        for text in ["", "m", ".", "1 Gi", "1K", "1ki", "1.2.3", "1e", "1h", "--1", "1e99999"] {
            assert!(text.parse::<Quantity>().is_err(), "{text}");
        }
    }

    #[test]
    fn compares_amounts() {
        assert_eq!(q("1Ki"), q("1024000m"));
        assert!(q("1G") < q("1Gi") && q("1n") < q("1e100") && q("-1e100") < q("-1n") && q("0e100") < q("1n"));
    }

    #[test]
    fn arithmetic_is_exact() {
        let shown = |result: Option<Quantity>| result.unwrap().to_string();
        assert_eq!(shown(q("0.1").checked_add(q("0.2"))), "300m");
        assert_eq!(shown(q("0").checked_add(q("1Gi"))), "1Gi");
        assert_eq!(shown(q("10Mi").checked_sub(q("5Ki"))), "10235Ki");
        assert_eq!(shown(q("1Gi").checked_mul(q("1.5"))), "1536Mi");
        assert_eq!(shown(q("1000m").checked_div(q("3"))), "333m");
        assert_eq!(shown(q("12Ki").checked_rem(q("5Ki"))), "2Ki");
        assert_eq!(q("1").checked_div(q("0")), None);
    }

    proptest::proptest! {
        #[test]
        fn printing_keeps_the_amount(text in "-?[0-9]{1,12}(\\.[0-9]{1,6})?([numkMGTPE]|[KMG]i|e-?[0-9]{1,2})?") {
            assert_eq!(q(&q(&text).to_string()), q(&text));
        }
    }
}
