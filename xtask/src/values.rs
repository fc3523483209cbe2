//! What follows from the chart's `values.yaml`: the schema that Helm checks values against, and the list of known keys.

use serde_json::{Map, Value, json};

/// Keys whose values are handed on as they are, so that any member may appear in them.
const FREE_FORM: &[&str] = &[
    "labels",
    "livenessProbe",
    "matchLabels",
    "metricsExposure",
    "nodeSelector",
    "priorityLevelConfigurationSpec",
    "readinessProbe",
    "resources",
    "securityContext",
    "startupProbe",
    "updateStrategy",
    "webhookAnnotations",
    "webhooks",
];

fn members<'a>(key: &str, default: &'a Value) -> Option<&'a Map<String, Value>> {
    default
        .as_object()
        .filter(|members| !members.is_empty() && !FREE_FORM.contains(&key))
}

/// The tree of keys that have an effect. A leaf is `true`.
pub(crate) fn keys(key: &str, default: &Value) -> Value {
    members(key, default).map_or(true.into(), |members| {
        members
            .iter()
            .map(|(key, default)| (key.clone(), keys(key, default)))
            .collect::<Map<_, _>>()
            .into()
    })
}

/// Unknown keys are allowed, as values files outlive the keys in them. So is an empty list for a map, and the reverse.
pub(crate) fn schema(key: &str, default: &Value) -> Value {
    if let Some(members) = members(key, default) {
        let fields = members.iter().map(|(key, default)| (key.clone(), schema(key, default)));
        return json!({ "type": "object", "properties": fields.collect::<Map<_, _>>() });
    }
    match (key, default) {
        ("webhooks", _) => json!({ "type": ["object", "array", "null"] }),
        ("replicas", _) => json!({ "type": ["integer", "null"], "minimum": 0 }),
        ("format", _) => json!({ "enum": ["text", "json"] }),
        ("pullPolicy", _) => json!({ "enum": ["Always", "IfNotPresent", "Never"] }),
        (_, Value::Bool(_)) => json!({ "type": ["boolean", "null"] }),
        (_, Value::Array(_)) => json!({ "type": ["array", "object", "null"], "maxProperties": 0 }),
        (_, Value::Object(_)) => json!({ "type": ["object", "array", "null"], "maxItems": 0 }),
        _ => json!({ "type": ["string", "number", "null"] }),
    }
}
