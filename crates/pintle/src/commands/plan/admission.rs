//! How admission's answers would change: every existing object is admitted under the old policies and under the new.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use pintle_admission::preview::Decision;
use pintle_background::Id;
use pintle_engine::{Effect, Outcome, Status};
use pintle_policy::matcher::{ApiType, Operation};
use pintle_policy::{Exception, Phase, Policy, PolicySet};
use pintle_rehearsal::{Overlay, Role, Write, cause};
use pintle_value::Value;
use rayon::prelude::*;
use serde::Serialize;

#[derive(Default)]
pub(super) struct AdmissionChanges {
    pub(super) refused: Vec<Violation>,
    /// Failures that let the request pass.
    pub(super) audited: Vec<Violation>,
    /// The requests that are refused today and would be allowed.
    pub(super) allowed: Vec<Violation>,
    pub(super) mutated: Vec<Mutation>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) struct Violation {
    pub(super) object: Id,
    pub(super) operation: &'static str,
    /// The rule; `None` for the checks that a policy must pass, and for the API server's own.
    pub(super) by: Option<String>,
    pub(super) message: String,
}

/// How admission would change an object.
pub(super) struct Mutation(pub(super) Write);

impl Mutation {
    pub(super) fn of<'a>(before: Value, after: Value, outcomes: impl IntoIterator<Item = &'a Outcome>) -> Option<Self> {
        let patches = outcomes
            .into_iter()
            .filter(|outcome| matches!(outcome.verdict.effect, Effect::Patched(_)));
        let causes = patches
            .map(|outcome| cause(&outcome.policy, &outcome.rule.name))
            .collect();
        let write = Write { before, after, causes };
        write.changes_something().then_some(Self(write))
    }
}

impl AdmissionChanges {
    pub(super) fn join(mut self, other: Self) -> Self {
        self.refused.extend(other.refused);
        self.audited.extend(other.audited);
        self.allowed.extend(other.allowed);
        self.mutated.extend(other.mutated);
        self
    }
}

pub(super) fn failures<'a>(
    object: &Id,
    operation: Operation,
    outcomes: impl IntoIterator<Item = &'a Outcome>,
) -> Vec<Violation> {
    let failed = outcomes
        .into_iter()
        .filter(|outcome| matches!(outcome.status(), Status::Fail | Status::Error));
    let violation = |outcome: &Outcome| Violation {
        object: object.clone(),
        operation: operation.as_str(),
        by: Some(cause(&outcome.policy, &outcome.rule.name)),
        message: outcome.verdict.message.to_string(),
    };
    failed.map(violation).collect()
}

/// The policies that differ between two sets, or whose exceptions do.
pub(super) fn affected(before: &PolicySet, after: &PolicySet) -> BTreeSet<pintle_policy::Id> {
    fn unshared<'a, T>(left: &'a [Arc<T>], right: &'a [Arc<T>]) -> impl Iterator<Item = &'a T> {
        let [ours, theirs] = [left, right].map(|all| all.iter().map(Arc::as_ptr).collect::<BTreeSet<_>>());
        let is_shared = move |it: &Arc<T>| ours.contains(&Arc::as_ptr(it)) && theirs.contains(&Arc::as_ptr(it));
        left.iter()
            .chain(right)
            .filter(move |it| !is_shared(it))
            .map(|it| &**it)
    }
    let exceptions = unshared::<Exception>(before.exceptions(), after.exceptions());
    let named: BTreeSet<_> = exceptions
        .flat_map(|it| &it.exempted)
        .filter_map(|it| it.policy.rsplit('/').next())
        .collect();
    let exempted = after
        .policies()
        .iter()
        .map(|it| &**it)
        .filter(|policy| named.contains(policy.id.name.as_str()));
    unshared(before.policies(), after.policies())
        .chain(exempted)
        .map(|policy| policy.id.clone())
        .collect()
}

pub(super) fn subset(set: &PolicySet, wanted: impl Fn(&Policy) -> bool) -> PolicySet {
    PolicySet::new(
        set.policies().iter().filter(|policy| wanted(policy)).cloned().collect(),
        set.exceptions().to_vec(),
    )
}

/// Compares the overlay's policies with those `before`, on all cores. A kind that cannot be listed is left out, and is
/// among the rehearsal's gaps.
pub(super) fn compare(overlay: &Overlay, before: &PolicySet) -> AdmissionChanges {
    let after = overlay.policies();
    let affected = affected(before, &after);
    // The other policies matter only if they mutate the object that the affected ones see.
    let mutates = |policy: &Policy| policy.rules.iter().any(|rule| rule.action.phase() == Phase::Mutate);
    let [before, after] = [before, &after].map(|set| subset(set, |it| affected.contains(&it.id) || mutates(it)));
    let comparison = Comparison {
        overlay,
        before,
        after,
        affected,
    };
    let changes = comparison.requests().into_iter().map(|(api, operation)| {
        let objects = overlay.list(&api).unwrap_or_default();
        let compared = objects
            .par_iter()
            .filter_map(|object| comparison.compare(&api, operation, object));
        compared.reduce(AdmissionChanges::default, AdmissionChanges::join)
    });
    changes.fold(AdmissionChanges::default(), AdmissionChanges::join)
}

struct Comparison<'a> {
    overlay: &'a Overlay,
    before: PolicySet,
    after: PolicySet,
    affected: BTreeSet<pintle_policy::Id>,
}

impl Comparison<'_> {
    /// The operations to try on each type: CREATE, or UPDATE for a rule that does not match CREATE, and DELETE for a rule
    /// that names it.
    fn requests(&self) -> Vec<(ApiType, Operation)> {
        let entries = self.before.entries().iter().chain(self.after.entries());
        let entries =
            entries.filter(|it| self.affected.contains(&it.policy.id) && it.rule.action.phase() <= Phase::Validate);
        let mut requests = BTreeMap::new();
        for coverage in entries.flat_map(|entry| entry.coverage.iter()) {
            let names = |operation: &Operation| {
                coverage
                    .operations
                    .map_or(*operation == Operation::Create, |it| it.has(*operation))
            };
            let write = [Operation::Create, Operation::Update].into_iter().find(names);
            for api in self
                .overlay
                .base
                .types(&coverage.types)
                .into_iter()
                .filter(|api| api.subresource.is_empty())
            {
                for operation in write.into_iter().chain(Some(Operation::Delete).filter(names)) {
                    requests.insert(
                        (api.group.clone(), api.kind.clone(), operation.as_str()),
                        (api.clone(), operation),
                    );
                }
            }
        }
        requests.into_values().collect()
    }

    fn compare(&self, api: &ApiType, operation: Operation, object: &Value) -> Option<AdmissionChanges> {
        let overlay = self.overlay;
        let id = Id::of(object);
        if overlay.is_bookkeeping(&id) {
            return None;
        }
        let mut request = overlay.admission().request(operation, api, object, None);
        if operation == Operation::Update {
            request = request.with_old_object(object.clone());
        }
        let before = overlay.admission().decide(&self.before, request.clone(), None).ok()??;
        let after = overlay
            .admission()
            .decide(&self.after, request, Some(Role::Admission))
            .ok()??;
        let only = |these: &[Outcome], others: &[Outcome]| {
            let mut these = failures(&id, operation, these);
            let others = failures(&id, operation, others);
            these.retain(|violation| others.iter().all(|other| other.by != violation.by));
            these
        };
        let outcomes = before.other_outcomes.iter().chain(&after.other_outcomes);
        let ours = outcomes.filter(|outcome| self.affected.contains(&outcome.policy.id));
        let mutated = |decision: &Decision| decision.request.object().clone();
        Some(AdmissionChanges {
            refused: only(&after.refusals, &before.refusals),
            audited: only(&after.other_outcomes, &before.other_outcomes),
            allowed: only(&before.refusals, &after.refusals),
            mutated: Mutation::of(mutated(&before), mutated(&after), ours)
                .into_iter()
                .collect(),
        })
    }
}
