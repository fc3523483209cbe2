//! The match conditions that the API server can evaluate itself, sparing it a call.

use pintle_api::meta::LabelSelector;
use pintle_cel::Type;
use pintle_value::{Value, json};

use super::autogen::{Templates, Variant};
use super::{SLOTS, environment};
use crate::Family;

/// With variants, each condition is asked only of the kinds that it was written or rewritten for.
pub(super) fn conditions(spec: &Value, variants: &[Variant]) -> Vec<Value> {
    if variants.is_empty() {
        return webhook_compatible(spec).cloned().collect();
    }
    // A delete has no `object` whose kind could be asked, and the error would refuse it.
    let operations = spec["matchConstraints"]["resourceRules"][0]["operations"].items();
    if operations
        .iter()
        .any(|operation| matches!(operation.text(), "DELETE" | "*"))
    {
        return Vec::new();
    }
    let mut conditions: Vec<_> = guarded(spec, "autogen", &is_kind("v1", "Pod")).collect();
    // The API server cannot find a custom workload's templates, so it sends every such object.
    for variant in variants
        .iter()
        .filter(|variant| variant.templates != Templates::Anywhere)
    {
        let kinds = variant
            .controllers
            .iter()
            .map(|it| is_kind(&format!("{}/v1", it.group), it.kind));
        let kinds = kinds.collect::<Vec<_>>().join(" || ");
        conditions.extend(guarded(&variant.spec, &format!("autogen-{}", variant.name), &kinds));
    }
    conditions
}

/// The conditions that use neither Kyverno's libraries, nor variables, nor the Namespace, which webhooks are not given.
fn webhook_compatible(spec: &Value) -> impl Iterator<Item = &Value> {
    let env = environment::kubernetes(Family::ValidatingAdmission, false);
    spec["matchConditions"].items().iter().filter(move |condition| {
        let compiled = env.compile_as(condition["expression"].text(), &[Type::Bool]);
        compiled.is_ok_and(|expression| !expression.uses(SLOTS.namespace))
    })
}

fn guarded(spec: &Value, prefix: &str, kinds: &str) -> impl Iterator<Item = Value> {
    webhook_compatible(spec).map(move |condition| {
        let name = format!("{prefix}-{}", condition["name"].text());
        let expression = format!("!({kinds}) || {}", parenthesized(condition["expression"].text()));
        Value::object([("name", name), ("expression", expression)])
    })
}

fn is_kind(api_version: &str, kind: &str) -> String {
    format!("(object.apiVersion == '{api_version}' && object.kind =='{kind}')")
}

/// Wraps an expression, minding that its last line may end in a comment.
pub(super) fn parenthesized(source: &str) -> String {
    let commented = source.rsplit('\n').next().is_some_and(|line| line.contains("//"));
    format!("({source}{})", if commented { "\n" } else { "" })
}

/// A policy's `matchConstraints`, as its webhook takes them.
#[derive(Clone, Debug)]
pub struct WebhookConstraints {
    pub namespace_selector: LabelSelector,
    pub object_selector: LabelSelector,
    /// Whether a request in another version of a resource is left out (`matchPolicy: Exact`).
    pub exact: bool,
    /// Kubernetes' `RuleWithOperations`: the policy's own, and those that autogen derived.
    pub resource_rules: Vec<Value>,
}

impl WebhookConstraints {
    /// A selector that cannot be read is an error of the policy. It selects everything, so that requests get the error.
    pub(super) fn new(spec: &Value, variants: &[Variant]) -> Self {
        let constraints = &spec["matchConstraints"];
        let selector = |key: &str| json::from_value(&constraints[key]).unwrap_or_default();
        let specs = [spec].into_iter().chain(variants.iter().map(|variant| &variant.spec));
        Self {
            namespace_selector: selector("namespaceSelector"),
            object_selector: selector("objectSelector"),
            exact: constraints["matchPolicy"] == "Exact",
            resource_rules: specs
                .flat_map(|spec| spec["matchConstraints"]["resourceRules"].items())
                .cloned()
                .collect(),
        }
    }
}
