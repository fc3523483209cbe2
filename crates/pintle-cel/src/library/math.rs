//! Functions on numbers.

use std::cmp::Ordering;

use super::lists::extreme;
use super::operators::int;
use crate::val::Val::{self, Bool, Double, Int, Uint};
use crate::{Activation, Error, Libraries};

library! {
    /// Kyverno adds a `math.round` with a precision: see [Data](#data).
    MATH("Math", needs Libraries::KUBERNETES) |cx|;

    /// The greatest of any number of arguments, or of a list. The types may differ.
    #[example = "math.greatest(1, 2.5, 2u) == 2.5"]
    "math.greatest(int|uint|double) -> dyn", "math.greatest(list(T)) -> T" {
        [numbers] => furthest(cx, numbers, Ordering::Greater)?,
    }

    /// The least of any number of arguments, or of a list.
    #[example = "math.least([3, 1, 2]) == 1"]
    "math.least(int|uint|double) -> dyn", "math.least(list(T)) -> T" {
        [numbers] => furthest(cx, numbers, Ordering::Less)?,
    }

    /// Rounds up.
    #[example = "math.ceil(1.2) == 2.0"]
    "math.ceil(double) -> double" {
        [Double(number)] => Double(number.ceil()),
    }

    /// Rounds down.
    #[example = "math.floor(-1.2) == -2.0"]
    "math.floor(double) -> double" {
        [Double(number)] => Double(number.floor()),
    }

    /// Rounds to the nearest whole number, halves away from zero.
    #[example = "math.round(2.5) == 3.0"]
    "math.round(double) -> double" {
        [Double(number)] => Double(number.round()),
    }

    /// Rounds toward zero.
    #[example = "math.trunc(-1.9) == -1.0"]
    "math.trunc(double) -> double" {
        [Double(number)] => Double(number.trunc()),
    }

    /// The number without its sign.
    #[example = "math.abs(-3) == 3"]
    "math.abs(int) -> int", "math.abs(uint) -> uint", "math.abs(double) -> double" {
        [Int(number)] => int(number.checked_abs())?,
        [Uint(number)] => Uint(number),
        [Double(number)] => Double(number.abs()),
    }

    /// -1, 0 or 1.
    #[example = "math.sign(-42) == -1"]
    "math.sign(int) -> int", "math.sign(uint) -> uint", "math.sign(double) -> double" {
        [Int(number)] => Int(number.signum()),
        [Uint(number)] => Uint(number.min(1)),
        [Double(number)] => Double(if number == 0.0 { 0.0 } else { number.signum() }),
    }

    /// The square root.
    #[example = "math.sqrt(81) == 9.0"]
    "math.sqrt(int|uint|double) -> double" {
        [number] => Double(number.as_double().ok_or(Error::NoSuchOverload)?.sqrt()),
    }

    /// Whether the double is not a number.
    #[example = "math.isNaN(0.0 / 0.0)"]
    "math.isNaN(double) -> bool" {
        [Double(number)] => Bool(number.is_nan()),
    }

    /// Whether the double is infinite.
    #[example = "math.isInf(1.0 / 0.0)"]
    "math.isInf(double) -> bool" {
        [Double(number)] => Bool(number.is_infinite()),
    }

    /// Whether the double is a number, and not infinite.
    #[example = "math.isFinite(1.5)"]
    "math.isFinite(double) -> bool" {
        [Double(number)] => Bool(number.is_finite()),
    }

    /// The bits that are set in both.
    #[example = "math.bitAnd(6, 3) == 2"]
    "math.bitAnd(int, int) -> int", "math.bitAnd(uint, uint) -> uint" {
        [Int(a), Int(b)] => Int(a & b),
        [Uint(a), Uint(b)] => Uint(a & b),
    }

    /// The bits that are set in either.
    #[example = "math.bitOr(6, 3) == 7"]
    "math.bitOr(int, int) -> int", "math.bitOr(uint, uint) -> uint" {
        [Int(a), Int(b)] => Int(a | b),
        [Uint(a), Uint(b)] => Uint(a | b),
    }

    /// The bits that are set in just one.
    #[example = "math.bitXor(6, 3) == 5"]
    "math.bitXor(int, int) -> int", "math.bitXor(uint, uint) -> uint" {
        [Int(a), Int(b)] => Int(a ^ b),
        [Uint(a), Uint(b)] => Uint(a ^ b),
    }

    /// Every bit flipped.
    #[example = "math.bitNot(0) == -1"]
    "math.bitNot(int) -> int", "math.bitNot(uint) -> uint" {
        [Int(bits)] => Int(!bits),
        [Uint(bits)] => Uint(!bits),
    }

    /// Shifts left.
    #[example = "math.bitShiftLeft(1, 4) == 16"]
    "math.bitShiftLeft(int, int) -> int", "math.bitShiftLeft(uint, int) -> uint" {
        [bits, Int(offset)] => shift("math.bitShiftLeft", bits, offset, u64::unbounded_shl)?,
    }

    /// Shifts right, filling with zeros.
    #[example = "math.bitShiftRight(16, 4) == 1"]
    "math.bitShiftRight(int, int) -> int", "math.bitShiftRight(uint, int) -> uint" {
        [bits, Int(offset)] => shift("math.bitShiftRight", bits, offset, u64::unbounded_shr)?,
    }
}

fn furthest<'a>(cx: &Activation<'a>, numbers: Val<'a>, wanted: Ordering) -> Result<Val<'a>, Error> {
    let found = if numbers.as_list().is_some() {
        extreme(cx, numbers, wanted)?
    } else {
        Some(numbers)
    };
    let found = found.ok_or_else(|| Error::invalid("the list of numbers must not be empty"))?;
    found.as_double().map(|_| found).ok_or(Error::NoSuchOverload)
}

fn shift<'a>(name: &str, bits: Val<'a>, offset: i64, shift: fn(u64, u32) -> u64) -> Result<Val<'a>, Error> {
    let places = u32::try_from(offset).unwrap_or(u32::MAX);
    match bits {
        Int(_) | Uint(_) if offset < 0 => Err(Error::Invalid(format!("{name}() negative offset: {offset}"))),
        Int(bits) => Ok(Int(shift(bits.cast_unsigned(), places).cast_signed())),
        Uint(bits) => Ok(Uint(shift(bits, places))),
        _ => Err(Error::NoSuchOverload),
    }
}
