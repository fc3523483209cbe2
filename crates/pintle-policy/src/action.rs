//! What kind of work a rule does, in terms that do not depend on its language.

use pintle_value::{Str, Value};

use crate::Schedule;
use crate::matcher::{Matcher, Selector, TypePattern};

#[derive(Clone, Debug)]
pub enum Action {
    Mutate {
        /// Whether the rule asks to run again after other webhooks have changed the object.
        reinvoke: bool,
    },
    /// Checks images' signatures, and may pin their digests.
    VerifyImages(Enforcement),
    Validate(Enforcement),
    MutateExisting(ExistingMutation),
    Generate(Generation),
    /// A `pass` outcome means that the object is to be deleted.
    Delete(Box<Deletion>),
}

/// The kinds of work that rules do, in the order in which they run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Phase {
    Mutate,
    VerifyImages,
    Validate,
    MutateExisting,
    Generate,
    Delete,
}

impl Action {
    pub fn phase(&self) -> Phase {
        match self {
            Self::Mutate { .. } => Phase::Mutate,
            Self::VerifyImages(_) => Phase::VerifyImages,
            Self::Validate(_) => Phase::Validate,
            Self::MutateExisting(_) => Phase::MutateExisting,
            Self::Generate(_) => Phase::Generate,
            Self::Delete(_) => Phase::Delete,
        }
    }

    pub fn enforcement(&self) -> Option<&Enforcement> {
        match self {
            Self::VerifyImages(enforcement) | Self::Validate(enforcement) => Some(enforcement),
            _ => None,
        }
    }
}

bitflags::bitflags! {
    /// What a failure leads to. `Enforce` is `DENY`.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct Actions: u8 {
        const DENY = 1;
        const AUDIT = 1 << 1;
        const WARN = 1 << 2;
    }
}

/// How a check is enforced.
#[derive(Clone, Debug, Default)]
pub struct Enforcement {
    pub actions: Actions,
    /// The first of these that matches the request replaces `actions`.
    pub overrides: Vec<(Matcher, Actions)>,
}

/// A mutation of objects that are already stored.
#[derive(Clone, Debug, Default)]
pub struct ExistingMutation {
    pub runs: ExistingRuns,
    /// Whether requests made by the background controller itself are ignored as triggers.
    pub skip_own_requests: bool,
    /// The types that it may write, as far as they are known before evaluation.
    pub targets: Vec<TypePattern>,
}

/// When a mutate-existing rule runs without a request, on the triggers that already exist.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ExistingRuns {
    /// A classic rule, by default. It runs periodically, unless it names operations or gives new values each time. That
    /// run changes no Pod template.
    #[default]
    Periodic,
    /// A classic rule with `mutateExistingOnPolicyUpdate`. It runs when its policy is created or edited, and also
    /// periodically unless it names operations. Both runs may change Pod templates.
    OnPolicyUpdate,
    /// A MutatingPolicy. It runs when it is created or edited, and periodically whatever its operations. The periodic
    /// run changes no Pod template.
    Always,
}

impl ExistingRuns {
    /// Whether the rule runs when its policy is created or edited.
    pub fn on_policy_update(self) -> bool {
        self != Self::Periodic
    }
}

/// How a rule generates resources, and whether it keeps them in sync.
#[derive(Clone, Debug, Default)]
pub struct Generation {
    pub synchronize: bool,
    /// Whether the rule also runs on the triggers that already exist.
    pub existing: bool,
    /// Whether what it made stays when the rule or its policy is deleted, if the policy says.
    pub orphan: Option<bool>,
    pub server_side_apply: bool,
    /// Whether, without sync, an object that it has made is applied again at each trigger.
    pub reapplies: bool,
    /// The fields that say which objects it makes. When they are edited, what it made before is left in place. Null if
    /// that is deleted instead. A hash of this is stored with the objects.
    pub definition: Value,
    /// Whether requests made by the background role itself are ignored as triggers.
    pub skip_own_requests: bool,
    /// The types that it may make, as far as they are known before evaluation.
    pub targets: Vec<TypePattern>,
    /// What it clones, as far as that is known before evaluation.
    pub sources: Vec<Source>,
}

/// Objects that a rule clones. A part that depends on the trigger is `None`.
#[derive(Clone, Debug)]
pub struct Source {
    pub types: TypePattern,
    pub namespace: Option<Str>,
    pub name: Option<Str>,
    pub selector: Option<Selector>,
}

/// The deletion of matching objects on a schedule.
#[derive(Clone, Debug)]
pub struct Deletion {
    pub schedule: Schedule,
    /// `Foreground`, `Background` or `Orphan`; the kind's default if absent.
    pub propagation: Option<Str>,
}
