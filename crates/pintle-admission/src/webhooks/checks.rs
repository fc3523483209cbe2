//! The webhooks that check Pintle's own kinds and labels.

use pintle_api::meta::LabelRequirement;
use pintle_policy::permissions::TTL_LABEL;
use pintle_policy::{FailurePolicy, Family, Kind};
use pintle_value::json;

use super::hook::{Hook, Rule, Terms};
use crate::route::{Check, Stage};
use crate::{Options, Service};

/// The word for a check in the name of its configuration.
pub(super) fn subject(check: Check) -> &'static str {
    match check {
        Check::Policy | Check::PolicyDefaults => "policy",
        Check::CleanupPolicy => "cleanup",
        Check::Exception => "exception",
        Check::CelException => "cel-exception",
        Check::ContextEntry => "global-context",
        Check::TtlLabel => "ttl",
        Check::Monitor => "verify",
    }
}

pub(super) fn hooks(check: Check, options: &Options, service: &Service) -> Vec<Hook> {
    let hook = hook(check, options, service);
    if check != Check::TtlLabel {
        return vec![hook];
    }
    // To label a stored object is to delete it, so that must not pass while no replica runs. A new object is its
    // creator's own, and controllers must be able to make labelled Pods then.
    let mut change = Hook {
        name: format!("change.{}", hook.name),
        ..hook.clone()
    };
    change.rules = vec![Rule::new(&["*"], &["*"], &["*/*"], &["UPDATE"], "*")];
    let [new, old] = ["object", "oldObject"].map(|object| format!("{object}.metadata.?labels[?'{TTL_LABEL}']"));
    let expression = format!("{new}.hasValue() && {new} != {old}");
    change
        .terms
        .conditions
        .push(json!({ "name": "sets-the-label", "expression": expression }));
    if !options.force_failure_policy_ignore {
        change.terms.failure_policy = FailurePolicy::Fail;
    }
    vec![hook, change]
}

fn hook(check: Check, options: &Options, service: &Service) -> Hook {
    let writes = |group: &str, resource: &str| Rule::new(&[group], &["*"], &[resource], &["CREATE", "UPDATE"], "*");
    let policies = |wanted: fn(Kind) -> bool| {
        Kind::ALL
            .into_iter()
            .filter(|kind| wanted(*kind))
            .map(|kind| writes(&kind.gvk().group, kind.plural))
            .collect()
    };
    let mut terms = Terms::new(FailurePolicy::Fail, options.timeout);
    terms.side_effects = check.stage() == Stage::Mutate;
    let (name, rules) = match check {
        Check::Policy => (
            Some("validate-policy"),
            policies(|kind| !kind.is_native() && kind.family != Family::Cleanup),
        ),
        Check::PolicyDefaults => (Some("mutate-policy"), policies(|kind| kind.family == Family::Classic)),
        Check::CleanupPolicy => (None, policies(|kind| kind.family == Family::Cleanup)),
        Check::Exception => (None, vec![writes("kyverno.io", "policyexceptions")]),
        Check::CelException => (None, vec![writes("policies.kyverno.io", "policyexceptions")]),
        Check::ContextEntry => (None, vec![writes("kyverno.io", "globalcontextentries")]),
        Check::TtlLabel => {
            let labelled = LabelRequirement {
                key: TTL_LABEL.into(),
                operator: "Exists".into(),
                values: vec![],
            };
            terms.object_selector.match_expressions.push(labelled);
            terms.failure_policy = FailurePolicy::Ignore;
            (None, vec![Rule::new(&["*"], &["*"], &["*"], &["CREATE"], "*")])
        }
        Check::Monitor => {
            terms
                .object_selector
                .match_labels
                .insert("app.kubernetes.io/name".into(), "kyverno".into());
            terms.failure_policy = FailurePolicy::Ignore;
            let leases = Rule::new(&["coordination.k8s.io"], &["v1"], &["leases"], &["UPDATE"], "*");
            (Some("monitor-webhooks"), vec![leases])
        }
    };
    let name = name.map_or_else(|| options.host(service), |name| format!("{name}.kyverno.svc"));
    Hook {
        name,
        path: check.path().into(),
        rules,
        terms,
    }
}
