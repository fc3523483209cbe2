//! What the search finds between policies that were written by hand.

#![expect(clippy::unwrap_used, reason = "tests")]

use pintle_diff::{Kind, Options, Report, Side, Tolerated, compare};
use pintle_value::{Value, json, yaml};

fn classic(kind: &str, body: &str) -> Value {
    let rule = format!(
        "{{name: r, match: {{any: [{{resources: {{kinds: [{kind}], operations: [CREATE, UPDATE]}}}}]}}, {body}}}"
    );
    yaml::parse(&format!(
        "{{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {{name: p}}, spec: {{rules: [{rule}]}}}}"
    ))
    .unwrap()
}

fn validating(group: &str, resource: &str, action: &str, expression: &str) -> Value {
    let rule = json!({"apiGroups": [group], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"], "resources": [resource]});
    let spec = json!({"validationActions": [action], "matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": expression}]});
    json!({"apiVersion": "policies.kyverno.io/v1", "kind": "ValidatingPolicy", "metadata": {"name": "p"}, "spec": spec})
}

fn run(old: Value, new: Value, resources: &[Value]) -> Report {
    compare(
        &Side::new(&[old]),
        &Side::new(&[new]),
        Options {
            types: &pintle_schema::KNOWN,
            resources,
            limit: 300,
        },
    )
}

fn kinds(report: &Report) -> Vec<Kind> {
    report.differences.iter().map(|difference| difference.kind).collect()
}

#[test]
fn a_boundary_is_found_and_the_example_is_the_least() {
    let old = classic("Deployment", "validate: {pattern: {spec: {replicas: '<=7'}}}");
    let report = run(
        old,
        validating("apps", "deployments", "Audit", "object.spec.?replicas.orValue(0) < 7"),
        &[],
    );
    assert_eq!(kinds(&report), [Kind::Reports]);
    let spec = &report.differences[0].case.document["object"]["spec"];
    assert_eq!((&spec["replicas"], spec.entries().len()), (&Value::Int(7), 3));
}

#[test]
fn a_violation_that_is_not_first_in_its_list_is_found() {
    let old = classic("Service", "validate: {pattern: {spec: {=(ports): [{port: '<1024'}]}}}");
    let first_only = "object.?spec.?ports[?0].port.orValue(0) < 1024 && has(object.spec)";
    let report = run(old, validating("", "services", "Audit", first_only), &[]);
    assert_eq!(kinds(&report), [Kind::Misses]);
    assert_eq!(
        report.differences[0].case.document["object"]["spec"]["ports"]
            .items()
            .len(),
        2
    );
}

#[test]
fn equal_policies_have_all_branches_taken_and_the_known_difference_counted() {
    let old = classic(
        "ConfigMap",
        "validate: {failureAction: Enforce, pattern: {metadata: {labels: {team: '?*'}}}}",
    );
    let report = run(
        old,
        validating(
            "",
            "configmaps",
            "Deny",
            "object.metadata.?labels.?team.orValue('') != ''",
        ),
        &[],
    );
    let (taken, all) = report.branches.coverage();
    assert!(report.differences.is_empty() && all > 0 && taken + 1 >= all);
    assert_eq!(
        report.tolerated.keys().collect::<Vec<_>>(),
        [&Tolerated::ExistingViolation]
    );
}

#[test]
fn a_secret_of_the_user_is_tried_without_its_values() {
    let old = classic(
        "Secret",
        "validate: {deny: {conditions: {all: [{key: '{{ length(request.object.data || `{}`) }}', operator: GreaterThan, value: 2}]}}}",
    );
    let data = json!({"a": "aHVudGVyMg==", "b": "aHVudGVyMg==", "c": "aHVudGVyMg=="});
    let secret =
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s", "namespace": "n"}, "data": data});
    let invalid = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "t"}, "immutable": "yes"});
    let report = run(old, validating("", "secrets", "Audit", "true"), &[secret, invalid]);
    assert_eq!(
        (report.given, report.invalid, kinds(&report)),
        (1, 1, vec![Kind::Misses])
    );
    let shown = &report.differences[0].case.document["object"]["data"];
    assert!(shown.entries().len() == 3 && !shown.to_string().contains("aHVudGVyMg"));
}
