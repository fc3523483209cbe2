//! Whose work something is.

use std::fmt;
use std::str::FromStr;

use pintle_policy::Kind;
use serde::{Deserialize, Serialize};

/// A source of background work. It is what can be paused, has a status, and is named in the history.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum Actor {
    Policy(pintle_policy::Id),
    Controller(Controller),
}

/// Work that labels or annotations ask for, with no policy behind it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Controller {
    Ttl,
    Reload,
    Reflect,
}

impl Controller {
    pub const ALL: [Self; 3] = [Self::Ttl, Self::Reload, Self::Reflect];

    pub fn name(self) -> &'static str {
        match self {
            Self::Ttl => "ttl",
            Self::Reload => "reload",
            Self::Reflect => "reflect",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|controller| controller.name() == name)
    }
}

impl Actor {
    /// Whether its work is the cleanup role's, and not the background role's.
    pub fn is_cleanup(&self) -> bool {
        match self {
            Self::Policy(id) => id.kind.deletes(),
            Self::Controller(controller) => *controller == Controller::Ttl,
        }
    }

    pub(crate) fn metric_labels(&self) -> [(&'static str, &str); 3] {
        let (kind, namespace, name) = match self {
            Self::Policy(id) => (id.kind.name, id.namespace.as_str(), id.name.as_str()),
            Self::Controller(controller) => ("Controller", "", controller.name()),
        };
        [
            ("policy_kind", kind),
            ("policy_namespace", namespace),
            ("policy_name", name),
        ]
    }
}

impl From<&pintle_policy::Id> for Actor {
    fn from(id: &pintle_policy::Id) -> Self {
        Self::Policy(id.clone())
    }
}

/// `ClusterPolicy name`, `Policy namespace/name`, or the name of a controller.
impl fmt::Display for Actor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Policy(id) => id.fmt(f),
            Self::Controller(controller) => f.write_str(controller.name()),
        }
    }
}

impl FromStr for Actor {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let policy = || {
            let (kind, key) = text.split_once(' ')?;
            let (namespace, name) = key.split_once('/').unwrap_or(("", key));
            let id = pintle_policy::Id {
                kind: Kind::named(kind)?,
                namespace: namespace.into(),
                name: name.into(),
            };
            Some(Self::Policy(id))
        };
        let controller = Controller::named(text).map(Self::Controller);
        controller
            .or_else(policy)
            .ok_or_else(|| format!("{text:?} is neither a policy nor a controller"))
    }
}

impl From<Actor> for String {
    fn from(actor: Actor) -> Self {
        actor.to_string()
    }
}

impl TryFrom<String> for Actor {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}
