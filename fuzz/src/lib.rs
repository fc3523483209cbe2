//! What the targets share: a Pod, and the laws that hold for every evaluation.

use std::sync::{Arc, LazyLock};

use pintle_engine::world::Empty;
use pintle_engine::{Evaluation, Request, Status, evaluate};
use pintle_policy::matcher::{ApiType, Operation};
use pintle_policy::{Policy, PolicySet};
use pintle_value::patch::{self, Mode};
use pintle_value::{Value, json, yaml};

/// The object that a target reads when its input gives none.
pub static POD: LazyLock<Value> = LazyLock::new(|| yaml::parse(include_str!("pod.yaml")).unwrap());

/// Cuts an input at its first `---` line into a text, and the document that the text is tried on.
pub fn text_and_document(input: &str) -> Option<(&str, Value)> {
    match input.split_once("\n---\n") {
        Some((text, document)) => Some((text, yaml::parse(document).ok()?)),
        None => Some((input, POD.clone())),
    }
}

pub fn create(object: &Value) -> Request {
    let plural = format!("{}s", object.kind().to_lowercase());
    Request::new(
        Operation::Create,
        ApiType::new(object.api_version(), object.kind(), &plural, true),
        object.clone(),
    )
}

/// Runs every rule, and checks that the patch that a webhook would answer with gives the mutated object.
pub fn run(policies: &PolicySet, request: &Request) -> Evaluation {
    let evaluation = evaluate(policies.entries(), request, &Empty::default());
    assert_diff_applies(request.object(), &evaluation.object);
    evaluation
}

/// Runs one rule of a ClusterPolicy on an object, which it takes for a Pod. `None` if the rule is refused.
pub fn run_rule(mut rule: Value, object: &Value) -> Option<Evaluation> {
    rule.set(&["name"], "rule");
    rule.set(&["match"], json!({"any": [{"resources": {"kinds": ["Pod"]}}]}));
    let mut policy = json!({"apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy", "spec": {"background": false}});
    policy.set(
        &["metadata"],
        json!({"name": "p", "annotations": {"pod-policies.kyverno.io/autogen-controllers": "none"}}),
    );
    policy.set(&["spec", "rules"], Value::array([rule]));
    let policy = Policy::compile(&policy).filter(|policy| !policy.problems.has_errors())?;
    let request = Request::new(
        Operation::Create,
        ApiType::new("v1", "Pod", "pods", true),
        object.clone(),
    );
    Some(run(&PolicySet::new(vec![Arc::new(policy)], Vec::new()), &request))
}

/// What a rule with this `validate` says of an object.
pub fn validate(check: Value, object: &Value) -> Option<Status> {
    let outcomes = run_rule(Value::object([("validate", check)]), object)?.outcomes;
    assert!(outcomes.len() <= 1, "{outcomes:?}");
    outcomes.first().map(|outcome| outcome.status())
}

pub fn assert_diff_applies(from: &Value, to: &Value) {
    let steps = patch::diff(from, to);
    match patch::apply(from, &steps, Mode::Strict) {
        Err(patch::Error::Limit(_)) => {}
        patched => assert_eq!(patched.as_ref(), Ok(to), "{steps:?}"),
    }
}

/// Whether any key or string in the value is as asked.
pub fn any_text(value: &Value, is: &impl Fn(&str) -> bool) -> bool {
    value.as_str().is_some_and(is)
        || value.items().iter().any(|item| any_text(item, is))
        || value.entries().any(|(key, member)| is(key) || any_text(member, is))
}

/// Whether a text may hold a variable or a reference.
pub fn is_computed(text: &str) -> bool {
    text.contains("{{") || text.contains("$(")
}
