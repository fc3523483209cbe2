//! All that background work needs from a cluster, small enough to simulate.

use std::time::Duration;

use futures::future::BoxFuture;
use jiff::Timestamp;
pub use pintle_cluster::client::{Change, Page};
use pintle_engine::World;
use pintle_policy::matcher::{ApiType, TypePattern};
use pintle_value::{Gvk, Str, Value};

use crate::{Id, Notice};

/// A cluster, as one role sees it.
pub trait Store: Send + Sync + 'static {
    fn now(&self) -> Timestamp;

    /// The served types that match, the preferred version of each alone.
    fn types<'a>(&'a self, pattern: &'a TypePattern) -> BoxFuture<'a, Result<Vec<ApiType>, Error>>;

    /// Gives the body of the server's answer.
    fn call<'a>(&'a self, call: Call<'a>) -> BoxFuture<'a, Result<Value, Error>>;

    /// One page, from where the `continue` token `after` left off.
    fn list<'a>(&'a self, query: &'a Query, after: &'a str) -> BoxFuture<'a, Result<Page, Error>>;

    /// The changes that follow a resource version. The stream may end at any time.
    fn watch<'a>(&'a self, query: &'a Query, version: &'a str) -> BoxFuture<'a, Result<Changes, Error>>;

    /// An object that the process happens to hold in memory, which may be out of date.
    fn cached(&self, id: &Id) -> Option<Value>;

    /// Runs an evaluation where it may block.
    fn evaluate(&self, evaluation: Evaluation) -> BoxFuture<'_, ()>;

    /// Whether the installation's `resourceFilters` leave an object out.
    fn is_filtered(&self, api: &ApiType, object: &Value) -> bool;

    /// Must not block.
    fn tell(&self, notice: Notice<'_>);
}

pub type Changes = futures::stream::BoxStream<'static, Result<Change, Error>>;
pub type Evaluation = Box<dyn FnOnce(&dyn World) + Send>;

/// One request about one object.
#[derive(Clone, Copy, Debug)]
pub enum Call<'a> {
    Get(&'a Id),
    Create(&'a Value),
    /// A PUT, of the object itself if `subresource` is empty.
    Replace {
        id: &'a Id,
        subresource: &'a str,
        object: &'a Value,
        dry_run: bool,
    },
    /// A forced server-side apply.
    Apply {
        object: &'a Value,
        dry_run: bool,
    },
    /// A merge patch of the status subresource.
    PatchStatus {
        id: &'a Id,
        patch: &'a Value,
    },
    /// On condition that the object has this UID and resource version, where they are given.
    Delete {
        id: &'a Id,
        uid: Option<&'a str>,
        version: Option<&'a str>,
        propagation: Option<&'a str>,
    },
}

impl<'a> Call<'a> {
    pub fn id(self) -> Id {
        match self {
            Self::Create(object) | Self::Apply { object, .. } => Id::of(object),
            Self::Get(id) | Self::Replace { id, .. } | Self::PatchStatus { id, .. } | Self::Delete { id, .. } => {
                id.clone()
            }
        }
    }

    /// The verb and the subresource for which it needs a right.
    pub fn right(self) -> (&'static str, &'a str) {
        match self {
            Self::Get(_) => ("get", ""),
            Self::Create(_) => ("create", ""),
            Self::Replace { subresource, .. } => ("update", subresource),
            Self::Apply { .. } => ("patch", ""),
            Self::PatchStatus { .. } => ("patch", "status"),
            Self::Delete { .. } => ("delete", ""),
        }
    }
}

/// A set of objects of one kind. An empty field does not narrow it.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Query {
    pub kind: Gvk,
    pub namespace: Str,
    pub name: Str,
    /// A `labelSelector` parameter.
    pub labels: Str,
    pub metadata_only: bool,
}

impl Query {
    pub(crate) fn new(kind: Gvk, namespace: &str) -> Self {
        Self { kind, namespace: namespace.into(), ..Self::default() }
    }

    /// The one object that the query asks for, if it has a name.
    pub(crate) fn id(&self) -> Option<Id> {
        (!self.name.is_empty()).then(|| Id::new(&self.kind.api_version(), &self.kind.kind, &self.namespace, &self.name))
    }

    /// Whether the object may be among those asked for, whatever its labels.
    pub(crate) fn covers(&self, id: &Id) -> bool {
        self.kind.kind == id.kind
            && (self.namespace.is_empty() || self.namespace == id.namespace)
            && (self.name.is_empty() || self.name == id.name)
    }
}

/// What a user must do to give a role a right that it lacks.
pub(crate) fn remedy(role: &str, verb: &str, api: &ApiType) -> String {
    let separator = if api.subresource.is_empty() { "" } else { "/" };
    format!(
        "add a ClusterRole with the label rbac.kyverno.io/aggregate-to-{role}-controller: \"true\" and the rule \
         {{apiGroups: [\"{}\"], resources: [{}{separator}{}], verbs: [{verb}]}}",
        api.group, api.plural, api.subresource
    )
}

/// Why a step failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub reason: Reason,
    /// Names the object, and for a missing right the role to add.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    NotFound,
    AlreadyExists,
    Conflict,
    /// A resource version or a `continue` token is too old.
    Expired,
    Forbidden,
    /// Nothing can be created in a namespace that is being deleted.
    Terminating,
    /// The cluster does not serve the kind, or not yet.
    UnknownType,
    /// The server asks for this much patience.
    Throttled(Duration),
    /// The object or the policy is at fault, so that the same attempt would fail again.
    Invalid,
    Unavailable,
}

impl Error {
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into() }
    }

    pub fn unserved(pattern: &TypePattern) -> Self {
        Self::new(Reason::UnknownType, format!("the cluster does not serve {pattern}"))
    }

    /// Says which step failed.
    pub(crate) fn about(self, verb: &str, object: &Id) -> Self {
        Self { message: format!("cannot {verb} {object}: {}", self.message), ..self }
    }

    /// The longer of `delay` and what the server asked for.
    pub(crate) fn patience(&self, delay: Duration) -> Duration {
        if let Reason::Throttled(asked) = self.reason { asked.max(delay) } else { delay }
    }

    /// Of the results of two steps that do not depend on each other, the one that calls for more retries.
    pub(crate) fn worse(so_far: Result<(), Self>, next: Result<(), Self>) -> Result<(), Self> {
        match so_far {
            Err(error) if error.reason != Reason::Invalid || next.is_ok() => Err(error),
            _ => next,
        }
    }
}
