//! The webhooks that check Pintle's own kinds and labels.

use pintle_api::meta::LabelRequirement;
use pintle_policy::permissions::TTL_LABEL;
use pintle_policy::{FailurePolicy, Kind};
use pintle_value::json;

use super::webhook::{Rule, Webhook, WebhookSettings};
use crate::options::{Options, Service};
use crate::route::{Check, WebhookType};

pub(super) fn hooks(check: Check, options: &Options, service: &Service) -> Vec<Webhook> {
    let hook = hook(check, options, service);
    if check != Check::TtlLabel {
        return vec![hook];
    }
    // To label a stored object is to delete it, so that must not pass while no replica runs. A new object is its
    // creator's own, and controllers must be able to make labelled Pods then.
    let mut change = Webhook {
        name: format!("change.{}", hook.name),
        ..hook.clone()
    };
    change.rules = vec![Rule::new(&["*"], &["*"], &["*/*"], &["UPDATE"], "*")];
    let [new, old] = ["object", "oldObject"].map(|object| format!("{object}.metadata.?labels[?'{TTL_LABEL}']"));
    let expression = format!("{new}.hasValue() && {new} != {old}");
    change
        .settings
        .conditions
        .push(json!({ "name": "sets-the-label", "expression": expression }));
    if !options.force_failure_policy_ignore {
        change.settings.failure_policy = FailurePolicy::Fail;
    }
    vec![hook, change]
}

fn hook(check: Check, options: &Options, service: &Service) -> Webhook {
    let writes = |group: &str, resource: &str| Rule::new(&[group], &["*"], &[resource], &["CREATE", "UPDATE"], "*");
    let policies = |wanted: fn(Kind) -> bool| {
        Kind::ALL
            .into_iter()
            .filter(|kind| wanted(*kind))
            .map(|kind| writes(&kind.gvk().group, kind.plural))
            .collect()
    };
    let mut settings = WebhookSettings::new(FailurePolicy::Fail, options.timeout);
    settings.side_effects = check.webhook_type() == WebhookType::Mutate;
    let (name, rules) = match check {
        Check::Policy => (
            Some("validate-policy"),
            policies(|kind| !kind.is_native() && !kind.is_checked_by_cleanup()),
        ),
        Check::PolicyDefaults => (Some("mutate-policy"), policies(Kind::has_named_rules)),
        Check::CleanupPolicy => (None, policies(Kind::is_checked_by_cleanup)),
        Check::Exception => (None, vec![writes("kyverno.io", "policyexceptions")]),
        Check::CelException => (None, vec![writes("policies.kyverno.io", "policyexceptions")]),
        Check::ContextEntry => (None, vec![writes("kyverno.io", "globalcontextentries")]),
        Check::TtlLabel => {
            let labelled = LabelRequirement {
                key: TTL_LABEL.into(),
                operator: "Exists".into(),
                values: vec![],
            };
            settings.object_selector.match_expressions.push(labelled);
            settings.failure_policy = FailurePolicy::Ignore;
            (None, vec![Rule::new(&["*"], &["*"], &["*"], &["CREATE"], "*")])
        }
        Check::Monitor => {
            settings
                .object_selector
                .match_labels
                .insert("app.kubernetes.io/name".into(), "kyverno".into());
            settings.failure_policy = FailurePolicy::Ignore;
            let leases = Rule::new(&["coordination.k8s.io"], &["v1"], &["leases"], &["UPDATE"], "*");
            (Some("monitor-webhooks"), vec![leases])
        }
    };
    let name = name.map_or_else(|| options.host(service), |name| format!("{name}.kyverno.svc"));
    Webhook {
        name,
        path: check.path().into(),
        rules,
        settings,
    }
}
