//! Puts the facts about one copy to sync's decision function, and handles the answers that need no write.

use std::sync::Arc;

use pintle_value::Value;

use super::permissions::{Answer, Permissions};
use super::{Reflector, copy};
use crate::Id;
use crate::annotated::{HashedObject, Reconciled};
use crate::queue::Key;
use crate::status::{Problem, State};
use crate::sync::decide::{
    Action, Difference, Evaluation, Facts, Keep, Live, Owner, Release, RuleState, TriggerState, decide,
};

/// Whoever creates a Secret of one of these types gets an identity in the cluster, so they get no automatic copies.
const CREDENTIAL_TYPES: [&str; 2] = ["kubernetes.io/service-account-token", "bootstrap.kubernetes.io/token"];

/// All that a decision about one copy rests on. Each part may come from a cache or from a direct read.
#[derive(Clone, Copy)]
pub(super) struct CopyState<'a> {
    pub(super) copy: &'a Key,
    pub(super) source_id: &'a Id,
    pub(super) source: Option<&'a HashedObject>,
    /// The object that has the copy's name, if there is one.
    pub(super) live: Option<&'a HashedObject>,
    /// The copy's namespace. It is null if that is not known.
    pub(super) namespace: &'a Value,
}

impl CopyState<'_> {
    /// False only for a direct copy, which exists and names its source.
    pub(super) fn is_automatic(&self) -> bool {
        match self.live {
            Some(live) if self.is_copy(live) => copy::is_automatic(self.copy, live, self.source_id),
            _ => true,
        }
    }

    pub(super) fn decide(&self, reflector: &Reflector<'_>) -> Action {
        let mut facts = Facts {
            evaluation: self.evaluation(),
            ..Facts::WANTED
        };
        let is_refused = matches!(facts.evaluation, Evaluation::Unwanted | Evaluation::SourceMissing);
        if is_refused && !self.is_automatic() {
            facts.rule = RuleState::Orphaning;
        }
        if !reflector.options.allows_sources_in(&self.source_id.namespace) {
            facts.trigger = TriggerState::Excluded;
        }
        decide(facts, self.live_state(reflector))
    }

    /// Handles a decision to keep or release the object.
    pub(super) fn finish_without_write(&self, reflector: &Reflector<'_>, action: Action) -> Reconciled {
        if let (Action::Keep(Keep::InSync), Some(live), Some(source)) = (action, self.live, self.source) {
            reflector.synced.record(self, live, source, false);
            return Reconciled::managed();
        }
        let problem = self.problem(action);
        if problem.is_none() || matches!(action, Action::Release(_)) {
            reflector.synced.forget(self.copy);
        }
        problem.map(Reconciled::with_problem).unwrap_or_default()
    }

    /// What the status says about an object that is left as it is. `None` if it is no concern of ours.
    fn problem(&self, action: Action) -> Option<Problem> {
        let source = self.source_id;
        let (state, cause, remedy) = match action {
            Action::Keep(Keep::Wait) => (State::Pending, "it is being deleted".into(), ""),
            Action::Keep(Keep::Conflict) => (
                State::Conflict,
                format!("it is no copy of {source}, which would be copied to its place"),
                "delete it, or leave its namespace out of the source's annotations",
            ),
            Action::Keep(_) if self.live.is_some() => (
                State::Failing,
                format!("it is kept as it is, since {source} has a fault"),
                "see the source's events",
            ),
            // One message covers both cases, because the copy's owner may not be allowed to know which sources exist.
            Action::Release(Release::Orphaned) => (
                State::Failing,
                format!("{source} does not exist, or does not allow this namespace"),
                "correct `reflects` on the copy, or `reflection-allowed` on the source",
            ),
            Action::Release(Release::Excluded) => return Some(not_a_source_namespace(self.copy, &source.namespace)),
            Action::Release(Release::Unproven) if self.live.is_some_and(|live| self.is_copy(live)) => (
                State::Conflict,
                format!("{source} does not ask for it, but Pintle has no record of it and keeps it"),
                "delete it, or remove its `reflects` annotation",
            ),
            _ => return None,
        };
        Some(Problem::new(Arc::clone(self.copy), state, &cause, remedy))
    }

    /// Whether the live object names this source, as opposed to being an unrelated object of the same name.
    fn is_copy(&self, live: &HashedObject) -> bool {
        copy::names_source(self.copy, live, self.source_id)
    }

    fn evaluation(&self) -> Evaluation {
        let Some(source) = self.source else {
            return Evaluation::SourceMissing;
        };
        let Some(permissions) = Permissions::read(&source.annotations) else {
            return Evaluation::Unwanted;
        };
        let namespace = &self.copy.namespace;
        let labels = self.namespace.labels();
        let answer = if !self.is_automatic() {
            permissions.allows(namespace, labels)
        } else if self.copy.name != self.source_id.name {
            Answer::No
        } else if is_credential(source) {
            permissions.pushes_to(namespace, labels).min(Answer::Unknown)
        } else {
            permissions.pushes_to(namespace, labels)
        };
        match answer {
            Answer::Yes => Evaluation::Wanted,
            Answer::Unknown => Evaluation::Undecided,
            Answer::No => Evaluation::Unwanted,
        }
    }

    fn live_state(&self, reflector: &Reflector<'_>) -> Live {
        let live = match self.live {
            None => return Live::Absent,
            Some(live) if live.is_terminating => return Live::Terminating,
            Some(live) if !self.is_copy(live) => return Live::Present(Owner::User, Difference::Changes),
            Some(live) => live,
        };
        let owner = if reflector.synced.is_owned(self.copy, live) {
            Owner::Policy
        } else {
            Owner::Adoptable
        };
        let difference = match self.source {
            Some(source) if !reflector.synced.is_unchanged(self.copy, live, source) => {
                copy::difference(live, source, self.is_automatic())
            }
            _ => Difference::None,
        };
        Live::Present(owner, difference)
    }
}

pub(super) fn is_credential(source: &HashedObject) -> bool {
    CREDENTIAL_TYPES.contains(&source.secret_type.as_str())
}

pub(super) fn not_a_source_namespace(object: &Key, namespace: &str) -> Problem {
    let cause = format!("nothing may be copied from the namespace {namespace}");
    let remedy = "add that namespace to the chart's pintle.reflect.sourceNamespaces";
    Problem::new(Arc::clone(object), State::Failing, &cause, remedy)
}
