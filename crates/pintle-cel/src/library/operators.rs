//! Arithmetic, order and membership.

use crate::val::Val::{self, Bool, Bytes, Double, Duration, Int, Str, Time, Uint};
use crate::{Activation, Error, Libraries};

library! {
    /// In these signatures `_` stands for an operand. Integer arithmetic that overflows is an error.
    OPERATORS("Operators", needs Libraries::KUBERNETES) |cx|;

    /// Adds numbers and times, and joins strings, bytes and lists.
    #[example = "[1] + [2] == [1, 2] && 'a' + 'b' == 'ab'"]
    "_+_(int, int) -> int", "_+_(uint, uint) -> uint", "_+_(double, double) -> double", "_+_(string, string) -> string",
    "_+_(bytes, bytes) -> bytes", "_+_(list(T), list(T)) -> list(T)", "_+_(duration, duration) -> duration",
    "_+_(timestamp, duration) -> timestamp", "_+_(duration, timestamp) -> timestamp" {
        [Str(a), Str(b)] => cx.concat(&[a, b])?,
        [Bytes(a), Bytes(b)] => cx.bytes(&[a, b].concat())?,
        [Time(time), Duration(nanos)] | [Duration(nanos), Time(time)] => Time(time.add(nanos.into())?),
        [a @ (Val::Array(_) | Val::Items(_)), b] => concatenate(cx, a, b)?,
        [a, b] => sum(a, b)?,
    }

    /// Subtracts numbers and times.
    #[example = "timestamp('2025-01-02T00:00:00Z') - timestamp('2025-01-01T00:00:00Z') == duration('24h')"]
    "_-_(int, int) -> int", "_-_(uint, uint) -> uint", "_-_(double, double) -> double",
    "_-_(duration, duration) -> duration", "_-_(timestamp, duration) -> timestamp", "_-_(timestamp, timestamp) -> duration" {
        [Int(a), Int(b)] => int(a.checked_sub(b))?,
        [Uint(a), Uint(b)] => uint(a.checked_sub(b))?,
        [Double(a), Double(b)] => Double(a - b),
        [Duration(a), Duration(b)] => duration(a.checked_sub(b))?,
        [Time(time), Duration(nanos)] => Time(time.add(-i128::from(nanos))?),
        [Time(a), Time(b)] => duration((a.nanos() - b.nanos()).try_into().ok())?,
    }

    /// Multiplies.
    #[example = "6 * 7 == 42"]
    "_*_(int, int) -> int", "_*_(uint, uint) -> uint", "_*_(double, double) -> double" {
        [Int(a), Int(b)] => int(a.checked_mul(b))?,
        [Uint(a), Uint(b)] => uint(a.checked_mul(b))?,
        [Double(a), Double(b)] => Double(a * b),
    }

    /// Divides. Integers are cut toward zero.
    #[example = "-7 / 2 == -3"]
    "_/_(int, int) -> int", "_/_(uint, uint) -> uint", "_/_(double, double) -> double" {
        [Int(_), Int(0)] | [Uint(_), Uint(0)] => Err(Error::DivisionByZero)?,
        [Int(a), Int(b)] => int(a.checked_div(b))?,
        [Uint(a), Uint(b)] => Uint(a / b),
        [Double(a), Double(b)] => Double(a / b),
    }

    /// The remainder, with the sign of the dividend.
    #[example = "-7 % 2 == -1"]
    "_%_(int, int) -> int", "_%_(uint, uint) -> uint" {
        [Int(_), Int(0)] | [Uint(_), Uint(0)] => Err(Error::ModulusByZero)?,
        [Int(a), Int(b)] => int(a.checked_rem(b))?,
        [Uint(a), Uint(b)] => Uint(a % b),
    }

    /// Negates.
    #[example = "-(1 + 1) == -2"]
    "-_(int) -> int", "-_(double) -> double" {
        [Int(number)] => int(number.checked_neg())?,
        [Double(number)] => Double(-number),
        // Kubernetes' type checker refuses this too, so only a `dyn` value gets here.
        [Duration(nanos)] => duration(nanos.checked_neg())?,
    }

    /// Less than. Numbers of different types may be compared.
    #[example = "1 < 1.5 && 'a' < 'b'"]
    "_<_(int|uint|double, int|uint|double) -> bool", "_<_(string, string) -> bool", "_<_(bytes, bytes) -> bool",
    "_<_(bool, bool) -> bool", "_<_(timestamp, timestamp) -> bool", "_<_(duration, duration) -> bool" {
        [a, b] => Bool(a.order(b)?.is_lt()),
    }

    /// Less than or equal.
    #[example = "1 <= 1u"]
    "_<=_(int|uint|double, int|uint|double) -> bool", "_<=_(string, string) -> bool", "_<=_(bytes, bytes) -> bool",
    "_<=_(bool, bool) -> bool", "_<=_(timestamp, timestamp) -> bool", "_<=_(duration, duration) -> bool" {
        [a, b] => Bool(a.order(b)?.is_le()),
    }

    /// Greater than.
    #[example = "duration('1h') > duration('59m')"]
    "_>_(int|uint|double, int|uint|double) -> bool", "_>_(string, string) -> bool", "_>_(bytes, bytes) -> bool",
    "_>_(bool, bool) -> bool", "_>_(timestamp, timestamp) -> bool", "_>_(duration, duration) -> bool" {
        [a, b] => Bool(a.order(b)?.is_gt()),
    }

    /// Greater than or equal.
    #[example = "2.0 >= 2"]
    "_>=_(int|uint|double, int|uint|double) -> bool", "_>=_(string, string) -> bool", "_>=_(bytes, bytes) -> bool",
    "_>=_(bool, bool) -> bool", "_>=_(timestamp, timestamp) -> bool", "_>=_(duration, duration) -> bool" {
        [a, b] => Bool(a.order(b)?.is_ge()),
    }

    /// `a in b`: whether a list has the item, or a map the key.
    #[example = "2 in [1, 2] && 'app' in {'app': 'web'}"]
    "@in(T, list(T)) -> bool", "@in(K, map(K, V)) -> bool" {
        [needle, collection] => Bool(match collection.as_map() {
            Some(map) => cx.look_up(map, needle)?.is_some(),
            None => super::lists::position(cx, cx.items(collection)?.iter(), needle)?.is_some(),
        }),
    }

    /// The number of characters, bytes, items or entries.
    #[example = "size('naïve') == 5 && [1, 2].size() == 2"]
    "size(string|bytes|list(T)|map(K, V)) -> int", "<string|bytes|list(T)|map(K, V)>.size() -> int" {
        [Str(text)] => Val::count(text.chars().count()),
        [Bytes(bytes)] => Val::count(bytes.len()),
        [collection] => {
            let length = collection.as_list().map(|list| list.len()).or_else(|| Some(collection.as_map()?.len()));
            Val::count(length.ok_or(Error::NoSuchOverload)?)
        },
    }
}

pub(super) fn int<'a>(result: Option<i64>) -> Result<Val<'a>, Error> {
    result.map(Int).ok_or(Error::Overflow("integer"))
}

pub(super) fn uint<'a>(result: Option<u64>) -> Result<Val<'a>, Error> {
    result.map(Uint).ok_or(Error::Overflow("unsigned integer"))
}

fn duration<'a>(nanos: Option<i64>) -> Result<Val<'a>, Error> {
    nanos.map(Duration).ok_or(Error::Overflow("integer"))
}

/// Copies nothing if either list is empty, and otherwise only the views of the items.
fn concatenate<'a>(cx: &Activation<'a>, a: Val<'a>, b: Val<'a>) -> Result<Val<'a>, Error> {
    let (first, second) = a.as_list().zip(b.as_list()).ok_or(Error::NoSuchOverload)?;
    match (first.len(), second.len()) {
        (_, 0) => Ok(a),
        (0, _) => Ok(b),
        _ => cx.list(first.iter().chain(second.iter())),
    }
}

/// Adds two numbers or durations of one type.
pub(super) fn sum<'a>(total: Val<'a>, next: Val<'a>) -> Result<Val<'a>, Error> {
    match (total, next) {
        (Int(a), Int(b)) => int(a.checked_add(b)),
        (Uint(a), Uint(b)) => uint(a.checked_add(b)),
        (Double(a), Double(b)) => Ok(Double(a + b)),
        (Duration(a), Duration(b)) => duration(a.checked_add(b)),
        _ => Err(Error::NoSuchOverload),
    }
}
