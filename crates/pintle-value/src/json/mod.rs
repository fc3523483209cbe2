//! Reading and writing JSON, and moving between values and serde types.

mod parse;
mod scanner;
mod visitor;

use std::fmt;

pub(crate) use parse::Unread;
pub use parse::parse;
use serde::{Deserialize, Serialize, Serializer};
pub use serde_json::Error;
#[doc(hidden)]
pub use serde_json::json as literal;

use crate::Value;

/// Builds a [`Value`] from JSON syntax. Whatever it interpolates is serialized, and so copied in full: prefer
/// [`Value::object`] around a large value or on a hot path.
#[macro_export]
macro_rules! json {
    ($($json:tt)+) => {
        $crate::Value::from($crate::json::literal!($($json)+))
    };
}

/// Reads a serde type from a value.
pub fn from_value<'a, T: Deserialize<'a>>(value: &'a Value) -> Result<T, Error> {
    T::deserialize(value)
}

/// Writes a serde type as a value.
pub fn to_value(source: &impl Serialize) -> Result<Value, Error> {
    serde_json::to_value(source).map(Value::from)
}

/// The value with the keys of every object in order.
pub fn sorted(value: &Value) -> Value {
    match value {
        Value::Array(items) => Value::array(items.iter().map(sorted)),
        Value::Object(object) => {
            let mut entries: Vec<_> = object.iter().map(|(key, value)| (key.clone(), sorted(value))).collect();
            entries.sort_by(|(left, _), (right, _)| left.cmp(right));
            Value::object(entries)
        }
        scalar => scalar.clone(),
    }
}

/// JSON as Go writes it: with sorted keys, and with `<`, `>` and `&` escaped. Text that ends up in an object must be
/// Kyverno's byte for byte, or a switch rewrites the object.
pub fn marshal(value: &Value) -> String {
    let escape = |json: String, c: char| json.replace(c, &format!("\\u{:04x}", u32::from(c)));
    ['<', '>', '&', '\u{2028}', '\u{2029}']
        .into_iter()
        .fold(sorted(value).to_string(), escape)
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => serializer.serialize_unit(),
            Self::Bool(value) => serializer.serialize_bool(*value),
            Self::Int(value) => serializer.serialize_i64(*value),
            // Go writes 2.0 as 2, and the API server refuses "2.0" for an integer field.
            Self::Float(value) if value.fract() == 0.0 && value.abs() < 9e18 => serializer.serialize_i64(*value as i64),
            Self::Float(value) => serializer.serialize_f64(*value),
            Self::String(value) => serializer.serialize_str(value),
            Self::Array(items) => serializer.collect_seq(items),
            Self::Object(entries) => serializer.collect_map(entries),
        }
    }
}

/// Compact JSON, or indented with `{:#}`.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = if f.alternate() {
            serde_json::to_string_pretty(self)
        } else {
            serde_json::to_string(self)
        };
        f.write_str(&text.map_err(|_| fmt::Error)?)
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
