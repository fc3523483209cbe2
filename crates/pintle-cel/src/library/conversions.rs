//! Conversions between types, and the functions on optionals that are not macros.

use super::operators::{int, uint};
use crate::val::Timestamp;
use crate::val::Val::{self, Bool, Bytes, Double, Duration, Int, Optional, Str, Time, Uint};
use crate::{Activation, Error, Libraries};

/// The first doubles past the ranges of `int` and `uint`.
const INT_END: f64 = i64::MAX as f64;
const UINT_END: f64 = u64::MAX as f64;

library! {
    /// A value that is out of range, or text that does not spell one, is an error.
    CONVERSIONS("Conversions", needs Libraries::KUBERNETES) |cx|;

    /// An integer. A double is cut toward zero, a timestamp gives Unix seconds and a duration nanoseconds.
    #[example = "int('42') == 42 && int(-1.9) == -1"]
    "int(int|uint|double|string|timestamp|duration) -> int" {
        [Int(number) | Duration(number)] => Int(number),
        [Uint(number)] => int(number.try_into().ok())?,
        [Double(number)] => int((number.abs() < INT_END).then_some(number as i64))?,
        [Str(text)] => Int(text.parse().map_err(|_| unreadable("int"))?),
        [Time(time)] => Int(time.seconds),
    }

    /// An unsigned integer.
    #[example = "uint('42') == 42u"]
    "uint(int|uint|double|string) -> uint" {
        [Uint(number)] => Uint(number),
        [Int(number)] => uint(number.try_into().ok())?,
        [Double(number)] => uint((0.0..UINT_END).contains(&number).then_some(number as u64))?,
        [Str(text)] => match text.parse() {
            Ok(number) if !text.starts_with('+') => Uint(number),
            _ => Err(unreadable("uint"))?,
        },
    }

    /// A double.
    #[example = "double('1.5') == 1.5"]
    "double(int|uint|double|string) -> double" {
        [Str(text)] => Double(text.parse().map_err(|_| unreadable("double"))?),
        [number] => Double(number.as_double().ok_or(Error::NoSuchOverload)?),
    }

    /// A boolean, from `true`, `True`, `TRUE`, `t`, `T` or `1`, or their opposites.
    #[example = "bool('True')"]
    "bool(bool|string) -> bool" {
        [Bool(true) | Str("1" | "t" | "T" | "true" | "True" | "TRUE")] => Bool(true),
        [Bool(false) | Str("0" | "f" | "F" | "false" | "False" | "FALSE")] => Bool(false),
        [Str(_)] => Err(unreadable("bool"))?,
    }

    /// Text. Bytes must be UTF-8.
    #[example = "string(1.5) == '1.5' && string(duration('1m')) == '60s'"]
    "string(string|bool|int|uint|double|bytes|timestamp|duration) -> string" {
        [Str(text)] => Str(text),
        [Bytes(bytes)] => Str(utf8(bytes)?),
        [value @ (Bool(_) | Int(_) | Uint(_) | Double(_) | Time(_) | Duration(_))] => cx.string(value)?,
    }

    /// The bytes of a string, in UTF-8.
    #[example = "bytes('é') == b'\\xc3\\xa9'"]
    "bytes(string|bytes) -> bytes" {
        [Str(text)] => Bytes(text.as_bytes()),
        [Bytes(bytes)] => Bytes(bytes),
    }

    /// An instant, from RFC 3339 or Unix seconds.
    #[example = "timestamp('1970-01-01T01:00:00+01:00') == timestamp(0)"]
    "timestamp(string|int|timestamp) -> timestamp" {
        [Time(time)] => Time(time),
        [Str(text)] => Time(Timestamp::parse(text)?),
        [Int(seconds)] => Time(Timestamp::from_seconds(seconds)?),
    }

    /// A duration, from numbers with the units `h`, `m`, `s`, `ms`, `us` and `ns`. There is no unit for days.
    #[example = "duration('1h30m') == duration('5400s')"]
    "duration(string|int|duration) -> duration" {
        [Duration(nanos) | Int(nanos)] => Duration(nanos),
        [Str(text)] => {
            let duration = text.parse::<pintle_value::duration::Duration>();
            Duration(duration.map_err(|_| unreadable("google.protobuf.Duration"))?.nanos())
        },
    }

    /// The same value, with its type left to run time.
    #[example = "[dyn(1), dyn('a')].size() == 2"]
    "dyn(T) -> dyn" {
        [value] => value,
    }

    /// The type of a value.
    #[example = "type('a') == string && type([]) == list"]
    "type(T) -> type" {
        [value] => Val::Type(value.type_name()),
    }
}

library! {
    /// See also [Fields and optionals](#fields-and-optionals).
    OPTIONALS("Optionals", needs Libraries::KUBERNETES) |cx|;

    /// An optional with a value.
    #[example = "optional.of(1).hasValue()"]
    "optional.of(T) -> optional(T)" {
        [value] => cx.optional(Some(value)),
    }

    /// An optional that is empty if the value is null, false, zero or empty.
    #[example = "optional.ofNonZeroValue('').orValue('default') == 'default'"]
    "optional.ofNonZeroValue(T) -> optional(T)" {
        [value] => cx.optional((!is_zero(value)).then_some(value)),
    }

    /// The empty optional.
    #[example = "!optional.none().hasValue()"]
    "optional.none() -> optional(T)" {
        [] => Optional(None),
    }

    /// The value. It is an error if there is none.
    #[example = "{'a': 1}.?a.value() == 1"]
    "<optional(T)>.value() -> T" {
        [Optional(value)] => *value.ok_or_else(|| Error::invalid("optional.none() dereference"))?,
    }

    /// The values of those optionals that have one.
    #[example = "[optional.of(1), optional.none()].unwrapOpt() == [1]"]
    "optional.unwrap(list(optional(T))) -> list(T)", "<list(optional(T))>.unwrapOpt() -> list(T)" {
        [list] => present(cx, list)?,
    }
}

fn unreadable(to: &'static str) -> Error {
    Error::Conversion { from: "string", to }
}

pub(super) fn utf8(bytes: &[u8]) -> Result<&str, Error> {
    str::from_utf8(bytes).map_err(|_| Error::invalid("invalid UTF-8 in bytes, cannot convert to string"))
}

fn is_zero(value: Val<'_>) -> bool {
    match value {
        Val::Null | Bool(false) | Int(0) | Uint(0) | Double(0.0) | Str("") | Bytes([]) | Duration(0) => true,
        _ => value.as_list().is_some_and(|list| list.len() == 0) || value.as_map().is_some_and(|map| map.len() == 0),
    }
}

fn present<'a>(cx: &Activation<'a>, list: Val<'a>) -> Result<Val<'a>, Error> {
    let items = cx.items(list)?;
    let mut values = cx.vec(items.len())?;
    for item in items.iter() {
        let Optional(value) = item else {
            return Err(Error::NoSuchOverload);
        };
        values.extend(value.copied());
    }
    Ok(Val::Items(values.into_bump_slice()))
}
