//! What the pipeline hands to the classic and CEL front ends.

use pintle_policy::{Entry, FailurePolicy};
use smallvec::SmallVec;

use crate::trace::Tracer;
use crate::world::PolicyAccess;
use crate::{Request, Verdict};

/// What a front end is given to run one rule that has matched.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub(crate) entry: &'a Entry,
    /// With the changes of earlier rules in its object.
    pub(crate) request: &'a Request,
    pub(crate) policy_access: PolicyAccess<'a>,
    /// Whether to stop with `pass` once the rule's conditions and exceptions have let the request through.
    pub(crate) probing: bool,
    pub(crate) trace: Tracer<'a>,
}

impl Context<'_> {
    /// Whether an `error` of this rule lets the request in. An error must then never take the place of a failure.
    pub(crate) fn ignores_errors(self) -> bool {
        self.entry.policy.settings.failure_policy == FailurePolicy::Ignore
            || self.policy_access.world().options().ignore_errors
    }
}

/// A rule usually gives one verdict. It gives none if it had nothing to check, and one for each target if it has targets.
pub(crate) type Verdicts = SmallVec<[Verdict; 1]>;
