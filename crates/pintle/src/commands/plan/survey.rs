//! What admission would say of the objects that exist, were they sent again, that it does not say today.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use pintle_admission::preview::Decision;
use pintle_background::Id;
use pintle_engine::{Effect, Outcome, Status};
use pintle_policy::matcher::{ApiType, Operation};
use pintle_policy::{Exception, Phase, Policy, PolicySet};
use pintle_rehearsal::{Role, Stage, Write, cause};
use pintle_value::Value;
use rayon::prelude::*;
use serde::Serialize;

#[derive(Default)]
pub(super) struct Survey {
    pub(super) refused: Vec<Objection>,
    /// Failures that let the request pass.
    pub(super) audited: Vec<Objection>,
    /// The refusals of today that would end.
    pub(super) allowed: Vec<Objection>,
    pub(super) mutated: Vec<Mutation>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) struct Objection {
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
        Some(Write { before, after, causes })
            .filter(Write::changes_something)
            .map(Self)
    }
}

impl Survey {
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
) -> Vec<Objection> {
    let failed = outcomes
        .into_iter()
        .filter(|outcome| matches!(outcome.status(), Status::Fail | Status::Error));
    let objection = |outcome: &Outcome| Objection {
        object: object.clone(),
        operation: operation.as_str(),
        by: Some(cause(&outcome.policy, &outcome.rule.name)),
        message: outcome.verdict.message.to_string(),
    };
    failed.map(objection).collect()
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

/// Compares the stage's policies with those `before`, on all cores. A kind that cannot be listed is left out, and is
/// among the rehearsal's gaps.
pub(super) fn run(stage: &Stage, before: &PolicySet) -> Survey {
    let after = stage.policies();
    let affected = affected(before, &after);
    // Of the other policies, only those that mutate have a bearing on what these say.
    let mutates = |policy: &Policy| policy.rules.iter().any(|rule| rule.action.phase() == Phase::Mutate);
    let [before, after] = [before, &after].map(|set| subset(set, |it| affected.contains(&it.id) || mutates(it)));
    let comparison = Comparison {
        stage,
        before,
        after,
        affected,
    };
    let surveys = comparison.requests().into_iter().map(|(api, operation)| {
        let objects = stage.list(&api).unwrap_or_default();
        let compared = objects
            .par_iter()
            .filter_map(|object| comparison.compare(&api, operation, object));
        compared.reduce(Survey::default, Survey::join)
    });
    surveys.fold(Survey::default(), Survey::join)
}

struct Comparison<'a> {
    stage: &'a Stage,
    before: PolicySet,
    after: PolicySet,
    affected: BTreeSet<pintle_policy::Id>,
}

impl Comparison<'_> {
    /// What to try on each type: a creation, or an update for a rule that takes none, and a deletion where it is named.
    fn requests(&self) -> Vec<(ApiType, Operation)> {
        let entries = self.before.entries().iter().chain(self.after.entries());
        let entries =
            entries.filter(|it| self.affected.contains(&it.policy.id) && it.rule.action.phase() <= Phase::Validate);
        let mut requests = BTreeMap::new();
        for coverage in entries.flat_map(|entry| &entry.coverage) {
            let names = |operation: &Operation| {
                coverage
                    .operations
                    .map_or(*operation == Operation::Create, |it| it.has(*operation))
            };
            let write = [Operation::Create, Operation::Update].into_iter().find(names);
            for api in self
                .stage
                .ground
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

    fn compare(&self, api: &ApiType, operation: Operation, object: &Value) -> Option<Survey> {
        let (stage, id) = (self.stage, Id::of(object));
        if stage.is_bookkeeping(&id) {
            return None;
        }
        let mut request = stage.request(operation, api, object, None);
        if operation == Operation::Update {
            request = request.with_old_object(object.clone());
        }
        let before = stage.decide(&self.before, request.clone(), None).ok()??;
        let after = stage.decide(&self.after, request, Some(Role::Admission)).ok()??;
        let only = |these: &[Outcome], others: &[Outcome]| {
            let (mut these, others) = (failures(&id, operation, these), failures(&id, operation, others));
            these.retain(|objection| others.iter().all(|other| other.by != objection.by));
            these
        };
        let outcomes = before.other_outcomes.iter().chain(&after.other_outcomes);
        let ours = outcomes.filter(|outcome| self.affected.contains(&outcome.policy.id));
        let mutated = |decision: &Decision| decision.request.object().clone();
        Some(Survey {
            refused: only(&after.refusals, &before.refusals),
            audited: only(&after.other_outcomes, &before.other_outcomes),
            allowed: only(&before.refusals, &after.refusals),
            mutated: Mutation::of(mutated(&before), mutated(&after), ours)
                .into_iter()
                .collect(),
        })
    }
}
