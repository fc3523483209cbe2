//! What a scalar means in YAML 1.1 once it has passed through JSON, as everything that `kubectl` reads does.

use base64::Engine;
use granit_parser::{ScalarStyle, Tag};

use super::ErrorKind;
use crate::{Str, Value};

pub(super) fn resolve(text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Result<Value, ErrorKind> {
    let string = || Value::String(Str::new(text));
    let Some(tag) = tag else {
        return if style.is_plain() {
            resolve_plain(text)
        } else {
            Ok(string())
        };
    };
    let name = tag.suffix_in_namespace("tag:yaml.org,2002:").unwrap_or_default();
    let value = match &*name {
        "null" => typed(text).filter(|value| matches!(value, Value::Null)),
        "bool" => typed(text).filter(|value| matches!(value, Value::Bool(_))),
        "int" => typed(text).filter(|value| matches!(value, Value::Int(_))),
        "float" => typed(text).filter(|value| match value {
            Value::Float(number) => number.is_finite(),
            other => matches!(other, Value::Int(_)),
        }),
        "binary" => {
            let digits: String = text.split_ascii_whitespace().collect();
            let bytes = base64::engine::general_purpose::STANDARD.decode(digits).ok();
            bytes.map(|bytes| Value::String(Str::new(String::from_utf8_lossy(&bytes))))
        }
        _ => Some(string()),
    };
    value.ok_or_else(|| ErrorKind::Tag {
        tag: name.into_owned(),
        text: text.to_owned(),
    })
}

/// The value of a scalar that has neither quotes nor a tag.
pub(super) fn resolve_plain(text: &str) -> Result<Value, ErrorKind> {
    match typed(text) {
        Some(Value::Float(number)) if !number.is_finite() => Err(ErrorKind::NotFinite(text.to_owned())),
        Some(value) => Ok(value),
        None => Ok(Value::String(Str::new(text))),
    }
}

/// The text of a key: JSON has only string keys, so `80` is `"80"` and `on` is `"true"`.
pub(super) fn key(value: Value) -> Option<Str> {
    match value {
        Value::String(text) => Some(text),
        Value::Bool(flag) => Some(Str::new(flag.to_string())),
        Value::Int(number) => Some(Str::new(number.to_string())),
        Value::Float(number) => Some(Str::new(number.to_string())),
        Value::Null | Value::Array(_) | Value::Object(_) => None,
    }
}

/// The value of an unquoted scalar, unless it is a string.
pub(super) fn typed(text: &str) -> Option<Value> {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Some(Value::Null),
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => Some(Value::Bool(true)),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => {
            Some(Value::Bool(false))
        }
        ".nan" | ".NaN" | ".NAN" => Some(Value::Float(f64::NAN)),
        ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" => Some(Value::Float(f64::INFINITY)),
        "-.inf" | "-.Inf" | "-.INF" => Some(Value::Float(f64::NEG_INFINITY)),
        _ => match text.as_bytes().first()? {
            b'0'..=b'9' | b'+' | b'-' if text.contains('_') => number(&text.replace('_', "")),
            b'0'..=b'9' | b'+' | b'-' => number(text),
            b'.' => float(text),
            _ => None,
        },
    }
}

fn number(text: &str) -> Option<Value> {
    integer(text).or_else(|| float(text))
}

fn integer(text: &str) -> Option<Value> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.split_at_checked(2) {
        Some(("0x" | "0X", digits)) => (16, digits),
        Some(("0o" | "0O", digits)) => (8, digits),
        Some(("0b" | "0B", digits)) => (2, digits),
        _ if unsigned.starts_with('0') => (8, unsigned),
        _ => (10, unsigned),
    };
    if digits.starts_with('+') {
        return None;
    }
    let magnitude = i128::from(u64::from_str_radix(digits, radix).ok()?);
    let number = if text.starts_with('-') { -magnitude } else { magnitude };
    Some(i64::try_from(number).map_or(Value::Float(number as f64), Value::Int))
}

/// A whole number becomes an integer, since JSON writes `1.0` as `1`.
fn float(text: &str) -> Option<Value> {
    let number = text.parse::<f64>().ok().filter(|number| number.is_finite())?;
    let whole = number.fract() == 0.0 && number.abs() < i64::MAX as f64;
    Some(if whole {
        Value::Int(number as i64)
    } else {
        Value::Float(number)
    })
}
