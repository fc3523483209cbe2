//! A rule that would take too much time or memory ends with an error that names the limit.

use pintle_engine::Status;
use pintle_value::{Value, json};

use super::laws::{pod, run};

/// The error that a rule gives for a Pod with 2,000 `numbers` and a megabyte of `text`.
fn error(body: Value) -> String {
    let spec = json!({"numbers": Vec::from_iter(0..2000), "text": "a".repeat(1 << 20)});
    let verdict = run(body, &pod(&spec)).outcomes.remove(0).verdict;
    assert_eq!(verdict.status, Status::Error, "{}", verdict.message);
    verdict.message.rsplit("the limit of ").next().unwrap().to_owned()
}

fn each_number(mut body: Value) -> Value {
    body.set(&["list"], "request.object.spec.numbers");
    json!({"foreach": [body]})
}

fn deny(key: &str, operator: &str, value: &str) -> Value {
    json!({"deny": {"conditions": {"all": [{"key": key, "operator": operator, "value": value}]}}})
}

#[test]
fn the_elements_of_a_loop_share_one_budget() {
    let each = |key| error(json!({"validate": each_number(deny(key, "Equals", "b"))}));
    assert_eq!(
        each("{{ starts_with(request.object.spec.text, 'a') }}"),
        "50 million steps was passed"
    );
    assert_eq!(each("a{{ request.object.spec.text }}"), "128 MiB of results was passed");
    let nested = each_number(each_number(json!({"pattern": {}})));
    assert_eq!(
        error(json!({"validate": nested})),
        "1000000 foreach elements was passed"
    );
}

/// Other errors are, and a resource could then switch a rule off by being large.
#[test]
fn a_spent_budget_is_not_passed_over() {
    let costly = "replace_all(request.object.spec.text, 'a', request.object.spec.text)";
    let context = json!([{"name": "v", "variable": {"jmesPath": costly, "default": "a"}}]);
    for body in [
        json!({"validate": {"foreach": [{"list": costly, "deny": {}}]}}),
        json!({"context": context, "validate": deny("{{ v }}", "NotEquals", "a")}),
    ] {
        assert_eq!(error(body), "128 MiB of results was passed");
    }
}

#[test]
fn set_operators_pay_for_each_pair() {
    let many = "{{ request.object.spec.[numbers, numbers, numbers, numbers][] }}";
    assert_eq!(
        error(json!({"validate": deny(many, "AnyIn", many)})),
        "50 million steps was passed"
    );
}

#[test]
fn a_loop_cannot_grow_an_object_without_end() {
    let overlay = json!({"spec": {"copy{{ element }}": "{{ request.object.spec.text }}"}});
    let each = json!({"list": "request.object.spec.numbers[:40]", "patchStrategicMerge": overlay});
    assert_eq!(
        error(json!({"mutate": {"foreach": [each]}})),
        "33554432 bytes in one value was passed"
    );
    let patch = "[{op: copy, from: /spec/text, path: '/spec/copy{{ element }}'}]";
    assert_eq!(
        error(json!({"mutate": each_number(json!({"patchesJson6902": patch}))})),
        "128 levels or 1048576 copied values"
    );
}

#[test]
fn an_assertion_tree_visits_only_so_many_nodes() {
    let tree = json!({"object": {"(spec.numbers)->all": {"~.($all)": {"~.($all)": {}}}}});
    assert_eq!(
        error(json!({"validate": {"assert": tree}})),
        "1000000 assertions was passed"
    );
}

#[test]
fn references_bring_in_only_so_much() {
    let pattern = json!({"a": "a".repeat(1024), "b": "$(./../a)".repeat(65)});
    assert_eq!(error(json!({"validate": {"pattern": pattern}})), "65536 bytes");
}

/// Runs a rule whose context is a chain of variables, each made from the one before it, which is written as `$`.
fn chain(length: usize, link: &Value) -> String {
    let entries = (1..=length).map(|index| {
        let variable = json::parse(link.to_string().replace('$', &format!("v{}", index - 1))).unwrap();
        json!({"name": format!("v{index}"), "variable": variable})
    });
    let seed = Value::from("seed".repeat(1000));
    let context = Value::array(
        [json!({"name": "v0", "variable": {"value": seed}})]
            .into_iter()
            .chain(entries),
    );
    let body = json!({"context": context, "validate": {"pattern": {"spec": format!("{{{{ v{length} }}}}")}}});
    let evaluation = run(body, &pod(&seed));
    evaluation.outcomes.first().unwrap().verdict.message.to_string()
}

#[test]
fn chains_of_variables_end_at_a_limit_and_not_in_a_crash() {
    let deep = format!("{}${}", "not_null(".repeat(100), ")".repeat(100));
    assert_eq!(chain(49, &json!({"jmesPath": deep})), "validation rule 'rule' passed.");
    assert!(
        chain(2000, &json!({"jmesPath": "$"})).ends_with("50 context entries that depend on one another was passed")
    );
    assert!(chain(40, &json!({"value": "{{ $ }}{{ $ }}"})).ends_with("bytes in one string was passed"));
    assert!(chain(40, &json!({"value": ["{{ $ }}", "{{ $ }}"]})).ends_with("bytes in one value was passed"));
    assert!(chain(40, &json!({"value": [[[[[[[["{{ $ }}"]]]]]]]]})).ends_with("levels in one value was passed"));
}
