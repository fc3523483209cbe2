//! What every Kubernetes object has: a type and metadata.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Str, format_str};

/// The annotation in which `kubectl apply` keeps a copy of the manifest.
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

pub(crate) const SERVER_METADATA: [&str; 8] = [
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
