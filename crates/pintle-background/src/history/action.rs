//! One entry of the history.

use std::fmt;

use jiff::Timestamp;
use pintle_value::Str;
use serde::{Deserialize, Serialize};

use crate::{Actor, Id};

/// Stands for a namespace or a name in which the objects of a fan-out differ.
pub const SEVERAL: &str = "*";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Action {
    pub time: Timestamp,
    #[serde(rename = "action")]
    pub verb: Verb,
    pub object: Id,
    /// Empty for a fan-out.
    #[serde(default, skip_serializing_if = "Str::is_empty")]
    pub uid: Str,
    /// How many objects were written.
    pub count: usize,
    #[serde(flatten)]
    pub attribution: Attribution,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Verb {
    /// Its Pod template was changed.
    Restarted,
    Deleted,
    /// An object that the actor did not own was overwritten, and is its own from now on.
    TookOver,
    /// Somebody's edit or deletion of a copy was undone.
    Repaired,
    /// A copy was left as it is, and is no longer managed.
    Released,
    Created,
    /// A copy followed its source, its trigger or its rule.
    Updated,
    /// A user's object was changed, without a restart.
    Mutated,
}

/// Who did something, and why. What is not known is empty.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attribution {
    #[serde(rename = "by")]
    pub actor: Actor,
    #[serde(default, skip_serializing_if = "Str::is_empty")]
    pub rule: Str,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trigger: Option<Id>,
    /// What the object is a copy of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<Id>,
    /// The fields that changed. For a restart or a mutation they are the trigger's, and otherwise the object's.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub keys: Vec<Str>,
    /// Who made the change that called for the action.
    #[serde(default, skip_serializing_if = "Str::is_empty")]
    pub user: Str,
    #[serde(default, skip_serializing_if = "Str::is_empty")]
    pub reason: Str,
}

impl Attribution {
    pub fn new(actor: impl Into<Actor>) -> Self {
        Self {
            actor: actor.into(),
            rule: Str::default(),
            trigger: None,
            source: None,
            keys: Vec::new(),
            user: Str::default(),
            reason: Str::default(),
        }
    }
}

impl Verb {
    pub const ALL: [Self; 8] = [
        Self::Restarted,
        Self::Deleted,
        Self::TookOver,
        Self::Repaired,
        Self::Released,
        Self::Created,
        Self::Updated,
        Self::Mutated,
    ];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Restarted => "restarted",
            Self::Deleted => "deleted",
            Self::TookOver => "took over",
            Self::Repaired => "repaired",
            Self::Released => "released",
            Self::Created => "created",
            Self::Updated => "updated",
            Self::Mutated => "mutated",
        }
    }

    /// Whether equal actions on many objects are recorded as one.
    pub(crate) fn is_routine(self) -> bool {
        matches!(self, Self::Released | Self::Created | Self::Updated | Self::Mutated)
    }
}

impl Action {
    pub(super) fn log(&self) {
        let Attribution {
            actor,
            rule,
            trigger,
            source,
            keys,
            user,
            reason,
        } = &self.attribution;
        fn non_empty(text: &str) -> Option<&str> {
            (!text.is_empty()).then_some(text)
        }
        tracing::info!(
            object = %self.object,
            uid = non_empty(&self.uid),
            count = (self.count > 1).then_some(self.count),
            policy = %actor,
            rule = non_empty(rule),
            trigger = trigger.as_ref().map(tracing::field::display),
            source = source.as_ref().map(tracing::field::display),
            keys = non_empty(&keys.join(",")),
            user = non_empty(user),
            reason = non_empty(reason),
            "{}",
            self.verb.as_str()
        );
    }

    /// The object, or for a fan-out `204 of Secret */registry`.
    pub fn subject(&self) -> String {
        if self.count == 1 {
            self.object.to_string()
        } else {
            format!("{} of {}", self.count, self.object)
        }
    }
}

/// `by ClusterPolicy restart, rule roll; trigger Secret shop/db; user alice; changed data.password`
impl fmt::Display for Attribution {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let id = |id: &Option<Id>| id.as_ref().map(Id::to_string).unwrap_or_default();
        let parts = [
            (", rule ", self.rule.to_string()),
            (": ", self.reason.to_string()),
            ("; trigger ", id(&self.trigger)),
            ("; source ", id(&self.source)),
            ("; user ", self.user.to_string()),
            // The keys come last, because an event's message is cut off at a limit.
            ("; changed ", self.keys.join(", ")),
        ];
        write!(f, "by {}", self.actor)?;
        for (label, text) in parts {
            if !text.is_empty() {
                write!(f, "{label}{text}")?;
            }
        }
        Ok(())
    }
}
