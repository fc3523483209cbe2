//! The name of an object.

use std::cmp::Ordering;
use std::fmt;

use jiff::Timestamp;
use pintle_engine::{Request, Secrecy};
use pintle_value::{Gvk, Str, Value};
use serde::{Deserialize, Serialize};

/// An object's type, namespace and name. The namespace of a cluster-scoped one is empty. Ids that differ only in the
/// version of their API name the same object, and are equal.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Id {
    pub api_version: Str,
    pub kind: Str,
    #[serde(skip_serializing_if = "Str::is_empty")]
    pub namespace: Str,
    pub name: Str,
}

impl Id {
    pub fn new(api_version: &str, kind: &str, namespace: &str, name: &str) -> Self {
        Self {
            api_version: api_version.into(),
            kind: kind.into(),
            namespace: namespace.into(),
            name: name.into(),
        }
    }

    pub fn of(object: &Value) -> Self {
        Self::new(object.api_version(), object.kind(), object.namespace(), object.name())
    }

    /// What a request is about; for a subresource, its parent.
    pub(crate) fn of_request(request: &Request) -> Self {
        Self::new(
            &request.api().api_version(),
            &request.api().kind,
            request.namespace(),
            request.name(),
        )
    }

    pub fn gvk(&self) -> Gvk {
        Gvk::new(&self.api_version, &self.kind)
    }

    /// For output: a rule may have computed the name or the namespace from a Secret.
    #[must_use]
    pub fn masked(self, secrecy: &Secrecy) -> Self {
        Self {
            namespace: secrecy.mask(&self.namespace).into(),
            name: secrecy.mask(&self.name).into(),
            ..self
        }
    }

    /// An object that has this name and nothing else.
    pub(crate) fn object(&self) -> Value {
        let mut object = Value::object([("apiVersion", &self.api_version), ("kind", &self.kind)]);
        object.set(&["metadata", "name"], &self.name);
        if !self.namespace.is_empty() {
            object.set(&["metadata", "namespace"], &self.namespace);
        }
        object
    }

    fn group(&self) -> &str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }
}

impl Ord for Id {
    fn cmp(&self, other: &Self) -> Ordering {
        let by_name = (&self.namespace, &self.name, &self.kind).cmp(&(&other.namespace, &other.name, &other.kind));
        by_name.then_with(|| self.group().cmp(other.group()))
    }
}

impl PartialOrd for Id {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Id {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Id {}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace.as_str() {
            "" => write!(f, "{} {}", self.kind, self.name),
            namespace => write!(f, "{} {namespace}/{}", self.kind, self.name),
        }
    }
}

/// When the API server created an object, to the second.
pub(crate) fn creation_time(object: &Value) -> Option<Timestamp> {
    object["metadata"]["creationTimestamp"].text().parse().ok()
}

/// When a client last changed an object, to the second, if its `managedFields` say.
pub(crate) fn last_write_time(object: &Value) -> Option<Timestamp> {
    object["metadata"]["managedFields"]
        .items()
        .iter()
        .filter_map(|entry| entry["time"].text().parse().ok())
        .max()
}

/// The object's name, UID and resourceVersion, without any of its content.
pub(crate) fn stub(object: &Value) -> Value {
    let mut stub = Id::of(object).object();
    for key in ["uid", "resourceVersion"] {
        if let Some(value) = object["metadata"].get(key) {
            stub.set(&["metadata", key], value);
        }
    }
    stub
}

/// The object without its `managedFields`, which are large, and which a write that leaves them out keeps as they are.
pub(crate) fn slim(mut object: Value) -> Value {
    object.unset(&["metadata", "managedFields"]);
    object
}
