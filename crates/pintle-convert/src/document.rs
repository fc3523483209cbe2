//! Turns a draft into documents.

use pintle_policy::matcher::{Operation, Operations};
use pintle_policy::{FailurePolicy, Family, Kind, Policy};
use pintle_value::{LAST_APPLIED, Object, Str, Value, json};

use crate::cel::{Expr, Op, Printer};
use crate::draft::{Draft, DraftValue};

pub(crate) const API_VERSION: &str = "policies.kyverno.io/v1";

/// Annotations that say something about the classic kind, or about one stored object.
const DROPPED: [&str; 6] = [
    LAST_APPLIED,
    "pod-policies.kyverno.io/autogen-controllers",
    "policies.kyverno.io/minversion",
    "kyverno.io/kyverno-version",
    "meta.helm.sh/release-name",
    "meta.helm.sh/release-namespace",
];

/// Prints the expressions in a part of a document, and leaves out its empty lists.
pub(crate) fn print(tree: &DraftValue, printer: &mut Printer) -> Value {
    match tree {
        DraftValue::Fixed(value) => value.clone(),
        DraftValue::Cel(expr) => printer.print(expr).into(),
        DraftValue::Test(expr) => printer.print(&typed(expr)).into(),
        DraftValue::List(items) => items.iter().map(|item| print(item, printer)).collect::<Vec<_>>().into(),
        DraftValue::Map(fields) => {
            let filled = fields
                .iter()
                .filter(|(_, field)| !matches!(field, DraftValue::List(items) if items.is_empty()));
            Value::object(
                filled
                    .map(|(name, field)| (*name, print(field, printer)))
                    .collect::<Vec<_>>(),
            )
        }
    }
}

/// The type checker does not know that a field of an object is a boolean.
fn typed(test: &Expr) -> Expr {
    match test.parts() {
        (Op::If, [condition, then, otherwise]) => condition.choose(&typed(then), &typed(otherwise)),
        (Op::Select(_) | Op::Named(_), _) => test.equals(true),
        (Op::Call(call), _) if call.name == "orValue" => test.equals(true),
        _ => test.clone(),
    }
}

fn resource_rules(draft: &Draft) -> Value {
    let mut rules: Vec<(&Str, &Str, Operations, Vec<String>)> = Vec::new();
    for (api, operations, _) in &draft.resources {
        let resource = if api.subresource.is_empty() {
            api.plural.to_string()
        } else {
            format!("{}/{}", api.plural, api.subresource)
        };
        // A rule may name operations that a subresource never has.
        let fits = |own: Operations| own & pintle_schema::operations_of(api) == *operations;
        match rules
            .iter_mut()
            .find(|(group, version, own, _)| **group == api.group && **version == api.version && fits(*own))
        {
            Some((.., resources)) if resources.contains(&resource) => {}
            Some((.., resources)) => resources.push(resource),
            None => rules.push((&api.group, &api.version, *operations, vec![resource])),
        }
    }
    Value::array(rules.into_iter().map(|(group, version, operations, resources)| {
        let operations: Vec<_> = operations.members().map(Operation::as_str).collect();
        let mut rule =
            json!({"apiGroups": [group], "apiVersions": [version], "operations": operations, "resources": resources});
        if draft.family == Family::Deleting {
            rule.unset(&["operations"]);
        }
        rule
    }))
}

pub(crate) fn spec(draft: &Draft) -> Value {
    let mut spec = Value::Object(draft.settings.as_object().cloned().unwrap_or_default());
    let rules = resource_rules(draft);
    // Autogen would extend a policy for Pods alone to their controllers.
    let is_extended = rules.items().len() == 1 && rules[0]["resources"] == json!(["pods"]);
    if is_extended
        && matches!(
            draft.family,
            Family::Validating | Family::Mutating | Family::ImageValidating
        )
    {
        spec.set(&["autogen", "podControllers", "controllers"], json!([]));
    }
    spec.set(&["matchConstraints", "resourceRules"], rules);
    if let Some(selector) = &draft.namespace_selector {
        spec.set(&["matchConstraints", "namespaceSelector"], selector);
    }

    let mut printer = Printer::default();
    printer.reserved = draft.variables.iter().map(|(name, _)| name.clone()).collect();
    let mut conditions = DraftValue::conditions(&[&draft.selection[..], &draft.conditions].concat());
    // Only a MutatingPolicy lets its match conditions read its variables.
    if draft.family != Family::Mutating {
        conditions = conditions.map(&Expr::inlined);
    }
    let conditions = print(&DraftValue::Map(vec![("matchConditions", conditions)]), &mut printer);
    for (name, value) in &draft.variables {
        let text = printer.print(value);
        printer.variables.push((name.clone(), text));
    }
    let body = print(&DraftValue::Map(draft.body.clone()), &mut printer);
    let variables = printer
        .variables
        .iter()
        .map(|(name, text)| json!({"name": name, "expression": text}));
    let variables = DraftValue::List(variables.map(DraftValue::Fixed).collect());
    let variables = print(&DraftValue::Map(vec![("variables", variables)]), &mut printer);
    for (field, value) in [conditions, variables, body].iter().flat_map(Value::entries) {
        spec.set(&[field], value);
    }
    spec
}

pub(crate) fn metadata(source: &Value, name: &str, namespace: &str) -> Value {
    let mut metadata = json!({"name": name});
    if !namespace.is_empty() {
        metadata.set(&["namespace"], namespace);
    }
    for map in ["labels", "annotations"] {
        let kept: Object = source["metadata"][map]
            .entries()
            .filter(|(key, _)| !DROPPED.contains(&key.as_str()))
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect();
        if !kept.is_empty() {
            metadata.set(&[map], kept);
        }
    }
    metadata
}

pub(crate) fn document(api_version: &str, kind: &str, metadata: Value, spec: Value) -> Value {
    Value::object([
        ("apiVersion", api_version.into()),
        ("kind", kind.into()),
        ("metadata", metadata),
        ("spec", spec),
    ])
}

/// A policy of `policies.kyverno.io`.
pub(crate) fn kyverno(draft: &Draft, name: &str, original: &Policy) -> Value {
    let mut draft = draft.clone();
    let settings = &original.settings;
    if matches!(
        draft.family,
        Family::Validating | Family::Mutating | Family::ImageValidating
    ) {
        if settings.failure_policy == FailurePolicy::Ignore {
            draft.settings.set(&["failurePolicy"], "Ignore");
        }
        if !settings.admission {
            draft.settings.set(&["evaluation", "admission", "enabled"], false);
        }
        if !settings.background {
            draft.settings.set(&["evaluation", "background", "enabled"], false);
        }
    }
    if let Some(timeout) = settings.timeout {
        draft
            .settings
            .set(&["webhookConfiguration", "timeoutSeconds"], timeout.as_secs());
    }
    let namespace = &original.id.namespace;
    let kind = Kind::ALL
        .into_iter()
        .find(|kind| kind.family == draft.family && kind.namespaced == original.id.kind.namespaced);
    document(
        API_VERSION,
        kind.map_or("", |kind| kind.name),
        metadata(&original.source, name, namespace),
        spec(&draft),
    )
}
