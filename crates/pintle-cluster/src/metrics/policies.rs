//! Metrics about the policies themselves.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use pintle_jmespath::ast;
use pintle_policy::{Actions, Family, Id, Phase, Policy, PolicySet, Projection, Rule};

use super::{Metrics, names};

impl Metrics {
    /// Counts what changed between two snapshots, and describes the rules of the later one.
    pub fn policies_changed(&self, before: &PolicySet, after: &PolicySet) {
        self.count_classic_objects(after);
        let mut before = classic(before);
        let after = classic(after);
        let count = |policy: &Policy, change| {
            self.add(
                &names::POLICY_CHANGES,
                &[&identity(policy)[..], &[("policy_change_type", change)]].concat(),
                1,
            );
        };
        for (id, policy) in &after {
            match before.remove(id) {
                None => count(policy, "created"),
                Some(old) if old.source.generation() != policy.source.generation() => count(policy, "updated"),
                Some(_) => {}
            }
        }
        before.values().for_each(|policy| count(policy, "deleted"));
        self.with(|state| {
            state
                .registry
                .clear(|metric| metric.name == names::POLICY_RULE_INFO.name);
            for policy in after.values() {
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

    fn count_classic_objects(&self, set: &PolicySet) {
        let documents = || {
            set.policies()
                .iter()
                .map(|it| &it.source)
                .chain(set.exceptions().iter().map(|it| &it.source))
        };
        for kind in [
            "ClusterPolicy",
            "Policy",
            "ClusterCleanupPolicy",
            "CleanupPolicy",
            "PolicyException",
        ] {
            let count = documents()
                .filter(|it| it.kind() == kind && it.api_version().starts_with("kyverno.io/"))
                .count();
            self.set(
                &names::CLASSIC_OBJECTS,
                &[("group", "kyverno.io"), ("kind", kind)],
                count as f64,
            );
        }
    }

    pub(crate) fn projection_loaded(&self, projection: &Projection) {
        let Projection::JmesPath(expression) = projection else {
            return self.add(&names::PROJECTION_LANGUAGE, &[("language", "cel")], 1);
        };
        self.add(&names::PROJECTION_LANGUAGE, &[("language", "jmespath")], 1);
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
            .for_each(|name| self.add(&names::PROJECTION_FUNCTIONS, &[("function", name)], 1));
    }
}

fn classic(set: &PolicySet) -> BTreeMap<&Id, &Arc<Policy>> {
    set.policies()
        .iter()
        .filter(|policy| policy.id.kind.family == Family::Classic)
        .map(|it| (&it.id, it))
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
    match (
        policy.id.kind.family,
        checks.any(|check| check.actions.contains(Actions::DENY)),
    ) {
        (Family::Classic, true) => "enforce",
        (Family::Classic, false) => "audit",
        (_, true) => "Deny",
        (_, false) => "Audit",
    }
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
