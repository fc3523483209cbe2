//! What the roles did in a rehearsal.

use std::collections::{BTreeMap, BTreeSet};

use pintle_admission::preview::ResourceAttributes;
use pintle_background::{Hold, Id};
use pintle_policy::Policy;
use pintle_value::Value;
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Admission,
    Background,
    Cleanup,
}

impl Role {
    /// The role that calls the overlay under this name.
    pub(crate) fn named(name: &str) -> Option<Self> {
        [Self::Admission, Self::Background, Self::Cleanup]
            .into_iter()
            .find(|role| role.name() == name)
    }

    /// As in the label that aggregates its permissions.
    pub fn name(self) -> &'static str {
        match self {
            Self::Admission => "admission",
            Self::Background => "background",
            Self::Cleanup => "cleanup",
        }
    }
}

#[derive(Default)]
pub struct Journal {
    writes: BTreeMap<Id, Write>,
    pub failures: BTreeSet<Failure>,
    /// The workloads whose restart waits.
    pub held: BTreeMap<Id, Hold>,
    /// The permissions that the work used and cannot do without. The rehearsal granted all of them.
    pub permissions: BTreeSet<(Role, ResourceAttributes)>,
}

/// All writes of one object, as one. Null stands for no object.
#[derive(Clone, Default)]
pub struct Write {
    pub before: Value,
    pub after: Value,
    /// The policies that called for it, as `policy` or `policy/rule`.
    pub causes: BTreeSet<String>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Failure {
    /// Its kind and name.
    pub policy: String,
    pub trigger: Option<Id>,
    pub message: String,
}

impl Journal {
    pub(crate) fn add_write(&mut self, id: Id, before: &Value, after: &Value) {
        self.writes
            .entry(id)
            .or_insert_with(|| Write {
                before: before.clone(),
                ..Write::default()
            })
            .after = after.clone();
    }

    pub(crate) fn add_cause(&mut self, id: &Id, cause: String) {
        if let Some(write) = self.writes.get_mut(id) {
            write.causes.insert(cause);
        }
    }

    /// Leaves out the objects that ended as they began.
    pub fn writes(&self) -> impl Iterator<Item = (&Id, &Write)> {
        self.writes.iter().filter(|(_, write)| write.changes_something())
    }
}

impl Write {
    pub fn verb(&self) -> &'static str {
        match (&self.before, &self.after) {
            (Value::Null, _) => "create",
            (_, Value::Null) => "delete",
            _ => "update",
        }
    }

    pub fn changes_something(&self) -> bool {
        let [before, after] = [&self.before, &self.after].map(|object| {
            let mut object = object.clone();
            object.unset(&["metadata", "resourceVersion"]);
            object.unset(&["metadata", "generation"]);
            object
        });
        before != after
    }
}

/// Names a rule as `policy/rule`, or as `policy` if it has no name of its own.
pub fn cause(policy: &Policy, rule: &str) -> String {
    let key = policy.id.key();
    if rule.is_empty() || !policy.id.kind.has_named_rules() {
        key.into()
    } else {
        format!("{key}/{rule}")
    }
}
