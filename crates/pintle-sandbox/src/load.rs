//! Tells which manifests take effect some time after they are applied, and whether they have.

use pintle_value::Value;

/// The list at a path, or an empty one.
pub(crate) fn items<'a>(object: &'a Value, path: &[&str]) -> &'a [Value] {
    object.at(path).map_or(&[], Value::items)
}

/// The string at a path, or an empty one.
pub(crate) fn text<'a>(object: &'a Value, path: &[&str]) -> &'a str {
    object.at(path).map_or("", Value::text)
}

pub(crate) fn takes_effect_later(document: &Value) -> bool {
    let kind = document.kind();
    match document.gvk().group.as_str() {
        "kyverno.io" => matches!(kind, "ClusterPolicy" | "Policy"),
        "policies.kyverno.io" => kind.ends_with("atingPolicy") && is_for_admission(document),
        _ => matches!(kind, "ClusterRole" | "CustomResourceDefinition"),
    }
}

fn is_for_admission(policy: &Value) -> bool {
    text(policy, &["spec", "evaluation", "mode"]) != "JSON"
        && policy
            .at(&["spec", "evaluation", "admission", "enabled"])
            .and_then(Value::as_bool)
            != Some(false)
}

pub(crate) fn is_in_effect(object: &Value) -> bool {
    let mut conditions = items(object, &["status", "conditions"])
        .iter()
        .chain(items(object, &["status", "conditionStatus", "conditions"]));
    conditions.any(|condition| {
        let is_readiness = matches!(condition["type"].text(), "Established" | "Ready" | "WebhookConfigured");
        let observed = condition["observedGeneration"].as_i64();
        let is_current = observed.is_none_or(|observed| observed == object.generation());
        is_readiness && is_current && condition["status"] == "True"
    })
}

pub(crate) fn selects(aggregated: &Value, part: &Value) -> bool {
    let selectors = items(aggregated, &["aggregationRule", "clusterRoleSelectors"]).iter();
    selectors
        .filter(|selector| selector.get("matchExpressions").is_none())
        .filter_map(|selector| selector.get("matchLabels"))
        .any(|labels| {
            labels
                .entries()
                .all(|(key, value)| part.labels().get(key) == Some(value))
        })
}
