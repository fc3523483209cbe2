//! Metrics about the policies themselves.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use pintle_jmespath::ast;
use pintle_policy::{Actions, Id, Kind, Phase, Policy, PolicySet, Projection, Rule};

use super::{Metrics, names};

/// Counts what changed between two snapshots, and describes the rules of the later one.
pub(crate) fn record_policy_changes(metrics: &Metrics, before: &PolicySet, after: &PolicySet) {
    count_classic_objects(metrics, after);
    if after.shares_policies_with(before) {
        return;
    }
    let mut removed = only_in(before, after);
    let added = only_in(after, before);
    // A series cannot be removed by itself, since several policies share it if their names are not exposed.
    let is_described_anew = !removed.is_empty();
    let count = |policy: &Policy, change| {
        metrics.add(
            &names::POLICY_CHANGES,
            &[&identity(policy)[..], &[("policy_change_type", change)]].concat(),
            1,
        );
    };
    for (id, policy) in &added {
        match removed.remove(id) {
            None => count(policy, "created"),
            Some(old) if old.source.generation() != policy.source.generation() => count(policy, "updated"),
            Some(_) => {}
        }
    }
    removed.values().for_each(|policy| count(policy, "deleted"));
    let described = if is_described_anew {
        only_in(after, &PolicySet::default())
    } else {
        added
    };
    metrics.with(|state| {
        if is_described_anew {
            state
                .registry
                .clear(|metric| metric.name == names::POLICY_RULE_INFO.name);
        }
        for policy in described.values() {
            let ready = ("status_ready", flag(!policy.problems.has_errors()));
            for rule in &policy.rules {
                let about_rule = [("rule_name", rule.name.as_str()), ("rule_type", rule_type(rule)), ready];
                state.registry.record(
                    &names::POLICY_RULE_INFO,
                    &[&identity(policy)[..], &about_rule].concat(),
                    1.0,
                    1,
                );
            }
        }
    });
}

fn count_classic_objects(metrics: &Metrics, set: &PolicySet) {
    let classic_kinds = Kind::ALL.into_iter().filter(|kind| kind.is_classic());
    let count = |kind: Kind| set.policies().iter().filter(|policy| policy.id.kind == kind).count();
    let policies = classic_kinds.map(|kind| (kind.name, count(kind)));
    for (kind, count) in policies.chain([("PolicyException", set.classic_exception_count())]) {
        metrics.set(
            &names::CLASSIC_OBJECTS,
            &[("group", "kyverno.io"), ("kind", kind)],
            count as f64,
        );
    }
}

pub(crate) fn record_projection(metrics: &Metrics, projection: &Projection) {
    let Projection::JmesPath(expression) = projection else {
        return metrics.add(&names::PROJECTION_LANGUAGE, &[("language", "cel")], 1);
    };
    metrics.add(&names::PROJECTION_LANGUAGE, &[("language", "jmespath")], 1);
    let mut functions = BTreeSet::new();
    let mut pending = vec![expression.ast()];
    while let Some(node) = pending.pop() {
        if let ast::Kind::Call(call) = &node.kind {
            functions.insert(call.function.name);
        }
        pending.extend(node.kind.children());
    }
    functions
        .into_iter()
        .for_each(|name| metrics.add(&names::PROJECTION_FUNCTIONS, &[("function", name)], 1));
}

/// The ClusterPolicies and Policies of `set` that `other` lacks, or has in another version.
fn only_in<'a>(set: &'a PolicySet, other: &PolicySet) -> BTreeMap<&'a Id, &'a Arc<Policy>> {
    let others: foldhash::HashSet<_> = other.policies().iter().map(Arc::as_ptr).collect();
    let policies = set.policies().iter().filter(|policy| policy.id.kind.has_named_rules());
    policies
        .filter(|policy| !others.contains(&Arc::as_ptr(policy)))
        .map(|policy| (&policy.id, policy))
        .collect()
}

/// The labels of a `ClusterPolicy` or `Policy`.
pub(super) fn identity(policy: &Policy) -> [(&'static str, &str); 5] {
    let (namespace, scope) = if policy.id.kind.namespaced {
        (&*policy.id.namespace, "namespaced")
    } else {
        ("-", "cluster")
    };
    [
        ("policy_background_mode", flag(policy.settings.background)),
        ("policy_name", &policy.id.name),
        ("policy_namespace", namespace),
        ("policy_type", scope),
        ("policy_validation_mode", validation_mode(policy)),
    ]
}

pub(super) fn validation_mode(policy: &Policy) -> &'static str {
    let mut checks = policy.rules.iter().filter_map(|rule| rule.action.enforcement());
    policy
        .id
        .kind
        .validation_mode(checks.any(|check| check.actions.contains(Actions::DENY)))
}

pub(super) fn rule_type(rule: &Rule) -> &'static str {
    match rule.action.phase() {
        Phase::Mutate | Phase::MutateExisting => "mutate",
        Phase::VerifyImages => "imageVerify",
        Phase::Validate => "validate",
        Phase::Generate => "generate",
        Phase::Delete => "delete",
    }
}

pub(super) fn flag(value: bool) -> &'static str {
    if value { "true" } else { "false" }
}
