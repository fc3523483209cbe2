//! Conversions from Rust's own types.

use crate::{Array, Object, Str, Value};

macro_rules! from {
    ($($source:ty => $variant:ident),* $(,)?) => {$(
        impl From<$source> for Value {
            #[inline]
            fn from(value: $source) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

from!(bool => Bool, i32 => Int, u32 => Int, i64 => Int, f64 => Float);
from!(Str => String, &str => String, String => String, &String => String);
from!(Array => Array, Vec<Value> => Array, Object => Object);

impl From<&Str> for Value {
    fn from(value: &Str) -> Self {
        Self::String(value.clone())
    }
}

impl From<&Value> for Value {
    fn from(value: &Value) -> Self {
        value.clone()
    }
}

/// A number past the range of `i64` becomes a float, as it does in Kubernetes.
impl From<u64> for Value {
    fn from(value: u64) -> Self {
        i64::try_from(value).map_or(Self::Float(value as f64), Self::Int)
    }
}

impl From<usize> for Value {
    fn from(value: usize) -> Self {
        (value as u64).into()
    }
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

impl From<serde_json::Value> for Value {
    fn from(value: serde_json::Value) -> Self {
        match value {
            serde_json::Value::Null => Self::Null,
            serde_json::Value::Bool(value) => Self::Bool(value),
            serde_json::Value::Number(number) => number.as_i64().map_or_else(|| number.as_f64().into(), Self::Int),
            serde_json::Value::String(value) => value.into(),
            serde_json::Value::Array(items) => Self::array(items),
            serde_json::Value::Object(entries) => Self::object(entries),
        }
    }
}
