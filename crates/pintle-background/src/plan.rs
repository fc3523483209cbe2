//! A policy's background rules.

use std::collections::BTreeMap;
use std::sync::Arc;

use aws_lc_rs::digest::{SHA256, digest};
use pintle_policy::matcher::Operation;
use pintle_policy::{Action, Entry, Family, Generation, Phase, Policy, PolicySet, Program, Reads};
use pintle_value::{Str, Value};

use crate::Id;

/// One version of a policy. Without a `policy`, it has been deleted.
#[derive(Clone, Debug, Default)]
pub(crate) struct Plan {
    pub(crate) policy: Option<Arc<Policy>>,
    pub(crate) rules: Vec<Rule>,
}

#[derive(Clone, Debug)]
pub(crate) struct Rule {
    pub(crate) entry: Arc<Entry>,
    /// A hash of the fields that say which objects a classic rule generates. When they are edited, Kyverno leaves
    /// what the rule had made in place.
    pub(crate) definition: Str,
}

impl Plan {
    /// The plans of all policies, including those that have no rule in `phases`.
    pub(crate) fn all(set: &PolicySet, phases: &[Phase]) -> BTreeMap<pintle_policy::Id, Self> {
        let empty =
            |policy: &Arc<Policy>| (policy.id.clone(), Self { policy: Some(Arc::clone(policy)), rules: vec![] });
        let mut plans: BTreeMap<_, _> = set.policies().iter().map(empty).collect();
        for entry in set.entries().iter().filter(|entry| phases.contains(&entry.rule.action.phase())) {
            let rule = Rule { entry: Arc::new(entry.clone()), definition: definition(entry) };
            plans.entry(entry.policy.id.clone()).or_default().rules.push(rule);
        }
        plans
    }

    /// The policy's UID and generation, which change whenever its rules do.
    pub(crate) fn edition(&self) -> Option<(&str, i64)> {
        self.policy.as_ref().map(|policy| edition(&policy.source))
    }

    /// Whether rules may be missing or wrong only because the policy did not compile.
    pub(crate) fn is_broken(&self) -> bool {
        self.policy.as_ref().is_some_and(|policy| {
            policy.problems.has_errors() || policy.rules.iter().any(|rule| matches!(rule.program, Program::Broken(_)))
        })
    }

    pub(crate) fn synchronized(&self) -> impl Iterator<Item = &Rule> {
        self.rules.iter().filter(|rule| rule.is_synchronized())
    }
}

pub(crate) fn edition(policy: &Value) -> (&str, i64) {
    (policy.uid(), policy.generation())
}

pub(crate) fn locate(policy: &pintle_policy::Id) -> Id {
    Id::new(policy.kind.api_version(), policy.kind.name, &policy.namespace, &policy.name)
}

impl Rule {
    pub(crate) fn name(&self) -> &Str {
        &self.entry.rule.name
    }

    pub(crate) fn phase(&self) -> Phase {
        self.entry.rule.action.phase()
    }

    pub(crate) fn generation(&self) -> Option<&Generation> {
        if let Action::Generate(generation) = &self.entry.rule.action { Some(generation) } else { None }
    }

    /// `orphanDownstreamOnPolicyDelete`, where a `false` that is written differs from one that is left out.
    pub(crate) fn orphan(&self) -> Option<bool> {
        self.generation()?.orphan.or_else(|| written(&self.entry)["orphanDownstreamOnPolicyDelete"].as_bool())
    }

    pub(crate) fn is_synchronized(&self) -> bool {
        self.generation().is_some_and(|generation| generation.synchronize)
    }

    /// Whether the rule itself reads this, whatever its exceptions do.
    pub(crate) fn reads(&self, what: Reads) -> bool {
        (self.entry.rule.reads | self.entry.rule.matcher.reads()).contains(what)
    }

    pub(crate) fn is_classic(&self) -> bool {
        self.entry.policy.id.kind.family == Family::Classic
    }

    /// Whether creating or editing the policy runs the rule on the triggers that exist.
    pub(crate) fn runs_on_existing(&self) -> bool {
        match &self.entry.rule.action {
            Action::Generate(generation) => generation.existing,
            Action::MutateExisting(retrofit) => retrofit.on_policy_update,
            _ => false,
        }
    }

    /// Whether the periodic re-run takes in the rule. A classic rule that names operations waits for one of them.
    pub(crate) fn reruns(&self) -> bool {
        let open = self.entry.coverage.iter().any(|coverage| coverage.operations.is_none());
        self.phase() == Phase::MutateExisting && (open || !self.is_classic())
    }

    /// Whether the rule may have made a copy for a deletion or a subresource, which must outlive its trigger.
    pub(crate) fn answers_events(&self) -> bool {
        self.entry.coverage.iter().any(|coverage| {
            coverage.operations.is_some_and(|operations| operations.has(Operation::Delete))
                || !coverage.types.subresource.as_str().is_empty()
        })
    }
}

/// A classic rule's `generate` as its author wrote it; null for any other rule.
fn written(entry: &Entry) -> &Value {
    let mut rules = entry.policy.source["spec"]["rules"].items().iter();
    rules.find(|rule| rule["name"] == entry.rule.name.as_str()).map_or(Value::NULL, |rule| &rule["generate"])
}

fn definition(entry: &Entry) -> Str {
    fn targets(generate: &Value) -> Value {
        let keys = ["apiVersion", "kind", "name", "namespace", "clone", "cloneList", "list"];
        let entries = generate["foreach"].items().iter().map(targets);
        Value::array(keys.into_iter().map(|key| generate[key].clone()).chain(entries))
    }
    if written(entry).is_null() {
        return Str::default();
    }
    let hash = digest(&SHA256, targets(written(entry)).to_string().as_bytes());
    hash.as_ref().first_chunk::<8>().map(hex::encode).unwrap_or_default().into()
}
