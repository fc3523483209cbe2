//! What every Kubernetes object has: a type and metadata.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Str, Value, format_str};

/// The annotation in which `kubectl apply` keeps a copy of the manifest.
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

const SERVER_METADATA: [&str; 8] = [
    "uid",
    "resourceVersion",
    "generation",
    "selfLink",
    "managedFields",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
];

/// The group, version and kind of an object. The core group is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct Gvk {
    pub group: Str,
    pub version: Str,
    pub kind: Str,
}

impl Gvk {
    pub fn new(api_version: &str, kind: &str) -> Self {
        let (group, version) = split(api_version);
        Self {
            group,
            version,
            kind: kind.into(),
        }
    }

    pub fn api_version(&self) -> Str {
        join(&self.group, &self.version)
    }
}

impl fmt::Display for Gvk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.api_version(), self.kind)
    }
}

/// The group, version and plural name under which the API serves a kind.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct Gvr {
    pub group: Str,
    pub version: Str,
    pub resource: Str,
}

impl Gvr {
    pub fn new(api_version: &str, resource: &str) -> Self {
        let (group, version) = split(api_version);
        Self {
            group,
            version,
            resource: resource.into(),
        }
    }

    pub fn api_version(&self) -> Str {
        join(&self.group, &self.version)
    }
}

impl fmt::Display for Gvr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.api_version(), self.resource)
    }
}

fn split(api_version: &str) -> (Str, Str) {
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    (group.into(), version.into())
}

fn join(group: &str, version: &Str) -> Str {
    if group.is_empty() {
        version.clone()
    } else {
        format_str!("{group}/{version}")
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
