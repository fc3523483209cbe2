//! `match`, `exclude` and the classic PolicyException.

use pintle_value::{Value, json};

use super::conditions::conditions;
use super::dice::Dice;
use super::resources::pod_shape;
use super::{Case, cluster_policy};

const KINDS: &str = r#"[[Pod], [Pod], [v1/Pod], [Deployment], [apps/v1/Deployment], ["apps/*/*"], ["*"], [Pod, ConfigMap],
    [Namespace], [Namespace, CronJob], ["*Set"], ["batch/*/CronJob"]]"#;

const SELECTORS: &str = r#"
- {matchLabels: {app: web}}
- {matchLabels: {app: "?*"}}
- {matchLabels: {app: "*", tier: "1*"}}
- {matchLabels: {"example.com/*": "*"}}
- {matchExpressions: [{key: app, operator: In, values: [web, db]}]}
- {matchExpressions: [{key: app, operator: NotIn, values: [web]}]}
- {matchExpressions: [{key: tier, operator: Exists}]}
- {matchExpressions: [{key: tier, operator: DoesNotExist}], matchLabels: {app: db}}
"#;

pub(super) fn selector(dice: &Dice) -> Value {
    dice.value(SELECTORS)
}

pub(super) fn case(dice: &Dice) -> Case {
    let mut rule = json!({"match": block(dice, true), "validate": {"deny": {}}});
    if dice.percent(40) {
        rule.set(&["exclude"], block(dice, false));
    }
    let mut case = cluster_policy("", [rule]);
    if dice.percent(15) {
        let controllers = dice.word("none Deployment CronJob,StatefulSet");
        case.policy.set(
            &["metadata", "annotations", "pod-policies.kyverno.io/autogen-controllers"],
            controllers,
        );
    }
    if dice.percent(40) {
        let rules = dice.value(r#"[[r0], [r0, autogen-r0], ["*"], ["autogen-*"]]"#);
        let mut spec = json!({"exceptions": [{"policyName": "p", "ruleNames": rules}], "match": block(dice, true)});
        if dice.percent(30) {
            spec.set(
                &["conditions"],
                conditions(dice, "request.object.metadata", &pod_shape()["metadata"]),
            );
        }
        let metadata = json!({"name": "p", "namespace": "shop"});
        case.exception =
            json!({"apiVersion": "kyverno.io/v2", "kind": "PolicyException", "metadata": metadata, "spec": spec});
    }
    case
}

fn block(dice: &Dice, needs_kinds: bool) -> Value {
    let filter = || {
        let mut resources = json!({});
        if needs_kinds || dice.percent(40) {
            resources.set(&["kinds"], dice.value(KINDS));
        }
        for _ in 0..dice.roll(u32::from(!needs_kinds)..=2) {
            let (field, value) = match dice.roll(0..=5) {
                0 => ("names", dice.value(r#"[["web-*"], ["db-?", "cache-*"], ["*1"]]"#)),
                1 => (
                    "namespaces",
                    dice.value(r#"[[shop], ["shop*"], [lab, "web-*"], ["?*"]]"#),
                ),
                2 => ("selector", selector(dice)),
                3 => ("namespaceSelector", selector(dice)),
                4 => (
                    "annotations",
                    dice.value(r#"[{note: "a*"}, {"example.com/*": "*"}, {note: 1h}]"#),
                ),
                _ => ("operations", dice.value("[[CREATE], [CREATE, UPDATE], [UPDATE]]")),
            };
            resources.set(&[field], value);
        }
        json!({"resources": resources})
    };
    Value::object([(dice.word("any any all"), dice.list(1..=2, filter))])
}
