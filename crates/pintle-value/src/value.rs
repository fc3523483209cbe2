//! The value type that every parser and evaluator shares.

use std::ops::Index;

use crate::footprint::{ALLOCATION, of_text};
use crate::resource::{Gvk, SERVER_METADATA};
use crate::{Array, Object, Str};

/// A JSON value. Cloning takes constant time: containers are shared, and copied only when written to.
///
/// Equality is JSON's: the order of keys does not matter, and `1` equals `1.0`. Indexing never panics: what is not
/// there reads as `Null`. `Display` gives compact JSON.
#[derive(Clone, Default)]
pub enum Value {
    #[default]
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    String(Str),
    Array(Array),
    Object(Object),
}

impl Value {
    /// A null that can be borrowed for any lifetime.
    pub const NULL: &'static Value = &Value::Null;

    /// An object with these entries.
    pub fn object<K: Into<Str>, V: Into<Value>>(entries: impl IntoIterator<Item = (K, V)>) -> Self {
        Self::Object(
            entries
                .into_iter()
                .map(|(key, value)| (key.into(), value.into()))
                .collect(),
        )
    }

    /// An array with these items.
    pub fn array<V: Into<Value>>(items: impl IntoIterator<Item = V>) -> Self {
        Self::Array(items.into_iter().map(Into::into).collect())
    }

    #[inline]
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    #[inline]
    pub fn as_bool(&self) -> Option<bool> {
        if let Self::Bool(value) = self {
            Some(*value)
        } else {
            None
        }
    }

    #[inline]
    pub fn as_i64(&self) -> Option<i64> {
        if let Self::Int(value) = self {
            Some(*value)
        } else {
            None
        }
    }

    /// Any number, as a float.
    #[inline]
    pub fn as_f64(&self) -> Option<f64> {
        match self {
            Self::Int(value) => Some(*value as f64),
            Self::Float(value) => Some(*value),
            _ => None,
        }
    }

    #[inline]
    pub fn as_str(&self) -> Option<&str> {
        if let Self::String(value) = self {
            Some(value)
        } else {
            None
        }
    }

    #[inline]
    pub fn as_array(&self) -> Option<&Array> {
        if let Self::Array(value) = self {
            Some(value)
        } else {
            None
        }
    }

    #[inline]
    pub fn as_object(&self) -> Option<&Object> {
        if let Self::Object(value) = self {
            Some(value)
        } else {
            None
        }
    }

    /// The string, or an empty one for any other value.
    #[inline]
    pub fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    /// The items of an array; none for any other value.
    #[inline]
    pub fn items(&self) -> &[Value] {
        self.as_array().map_or(&[], |array| array)
    }

    /// The entries of an object, in order; none for any other value.
    pub fn entries(&self) -> impl DoubleEndedIterator<Item = (&Str, &Value)> + ExactSizeIterator + Clone {
        self.as_object().unwrap_or(Object::EMPTY).iter()
    }

    /// The member of an object. Unlike indexing, this tells a missing key from null.
    // The result is `Option<&Value>`. Spelt plainly, Clippy takes this for the safe twin of an index that can panic.
    #[inline]
    pub fn get(&self, key: &str) -> <Option<&Value> as ToOwned>::Owned {
        self.as_object()?.get(key)
    }

    /// The member of an object, for writing. Copies the object if it is shared and has the key.
    pub fn get_mut(&mut self, key: &str) -> Option<&mut Value> {
        if let Self::Object(object) = self {
            object.get_mut(key)
        } else {
            None
        }
    }

    /// The value that these keys lead to.
    pub fn at(&self, keys: &[&str]) -> Option<&Value> {
        keys.iter().try_fold(self, |value, key| value.get(key))
    }

    /// Writes a value under these keys. Whatever on the way is not an object is replaced by one.
    pub fn set(&mut self, keys: &[&str], value: impl Into<Value>) {
        let Some((key, rest)) = keys.split_first() else {
            *self = value.into();
            return;
        };
        let mut object = if let Self::Object(object) = std::mem::take(self) {
            object
        } else {
            Object::new()
        };
        let mut member = object.get_mut(key).map(std::mem::take).unwrap_or_default();
        member.set(rest, value);
        object.insert(*key, member);
        *self = Self::Object(object);
    }

    /// Removes the member that these keys lead to. Copies nothing if it is not there.
    pub fn unset(&mut self, keys: &[&str]) -> Option<Value> {
        self.at(keys)?;
        let (last, parents) = keys.split_last()?;
        match parents.iter().try_fold(self, |value, key| value.get_mut(key))? {
            Self::Object(object) => object.remove(last),
            _ => None,
        }
    }

    /// JSON's name for the type, for messages.
    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool(_) => "boolean",
            Self::Int(_) | Self::Float(_) => "number",
            Self::String(_) => "string",
            Self::Array(_) => "array",
            Self::Object(_) => "object",
        }
    }

    /// An estimate of the bytes that this value holds, as if it shared nothing. It walks the value, but parses nothing
    /// that was left for later.
    pub fn footprint(&self) -> usize {
        match self {
            Self::String(text) => of_text(text),
            Self::Array(items) if !items.is_empty() => {
                ALLOCATION
                    + items
                        .iter()
                        .map(|item| size_of::<Self>() + item.footprint())
                        .sum::<usize>()
            }
            Self::Object(object) => object.footprint(),
            _ => 0,
        }
    }
}

/// Reads a value as a Kubernetes object. A text field that is absent reads as empty.
impl Value {
    pub fn api_version(&self) -> &str {
        self["apiVersion"].text()
    }

    pub fn kind(&self) -> &str {
        self["kind"].text()
    }

    pub fn gvk(&self) -> Gvk {
        Gvk::new(self.api_version(), self.kind())
    }

    pub fn name(&self) -> &str {
        self["metadata"]["name"].text()
    }

    pub fn namespace(&self) -> &str {
        self["metadata"]["namespace"].text()
    }

    pub fn uid(&self) -> &str {
        self["metadata"]["uid"].text()
    }

    pub fn resource_version(&self) -> &str {
        self["metadata"]["resourceVersion"].text()
    }

    /// The `resourceVersion` as a number, which orders the states of one resource. Zero if it is not one.
    pub fn revision(&self) -> u64 {
        self.resource_version().parse().unwrap_or_default()
    }

    pub fn generation(&self) -> i64 {
        self["metadata"]["generation"].as_i64().unwrap_or_default()
    }

    pub fn labels(&self) -> &Value {
        &self["metadata"]["labels"]
    }

    pub fn annotations(&self) -> &Value {
        &self["metadata"]["annotations"]
    }

    /// Whether the object has been deleted and only waits for its finalizers or grace period.
    pub fn is_terminating(&self) -> bool {
        !self["metadata"]["deletionTimestamp"].is_null()
    }

    /// Removes the metadata that the API server assigns to a stored object, which a copy must not inherit.
    pub fn unset_server_metadata(&mut self) {
        for key in SERVER_METADATA {
            self.unset(&["metadata", key]);
        }
    }
}

impl Index<&str> for Value {
    type Output = Value;

    #[inline]
    fn index(&self, key: &str) -> &Value {
        self.get(key).unwrap_or(Self::NULL)
    }
}

impl Index<usize> for Value {
    type Output = Value;

    fn index(&self, index: usize) -> &Value {
        self.items().get(index).unwrap_or(Self::NULL)
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Null, Self::Null) => true,
            (Self::Bool(left), Self::Bool(right)) => left == right,
            (Self::Int(left), Self::Int(right)) => left == right,
            (Self::Float(left), Self::Float(right)) => left == right,
            (Self::Int(int), Self::Float(float)) | (Self::Float(float), Self::Int(int)) => *int as f64 == *float,
            (Self::String(left), Self::String(right)) => left == right,
            (Self::Array(left), Self::Array(right)) => left == right,
            (Self::Object(left), Self::Object(right)) => left == right,
            _ => false,
        }
    }
}

impl PartialEq<&str> for Value {
    fn eq(&self, other: &&str) -> bool {
        self.as_str() == Some(other)
    }
}
