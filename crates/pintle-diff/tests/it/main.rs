//! What the search finds between policies that were written by hand.

#![expect(clippy::unwrap_used, reason = "tests")]

use pintle_diff::{Conclusion, DifferenceKind, Gap, Options, Report, Side, Tolerated, compare};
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

fn kinds(report: &Report) -> Vec<DifferenceKind> {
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
    assert_eq!(kinds(&report), [DifferenceKind::Reports]);
    let spec = &report.differences[0].case.document["object"]["spec"];
    assert_eq!((&spec["replicas"], spec.entries().len()), (&Value::Int(7), 3));
}

#[test]
fn a_violation_that_is_not_first_in_its_list_is_found() {
    let old = classic("Service", "validate: {pattern: {spec: {=(ports): [{port: '<1024'}]}}}");
    let first_only = "object.?spec.?ports[?0].port.orValue(0) < 1024 && has(object.spec)";
    let report = run(old, validating("", "services", "Audit", first_only), &[]);
    assert_eq!(kinds(&report), [DifferenceKind::Misses]);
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
        (1, 1, vec![DifferenceKind::Misses])
    );
    let shown = &report.differences[0].case.document["object"]["data"];
    assert!(shown.entries().len() == 3 && !shown.to_string().contains("aHVudGVyMg"));
}

fn gaps(report: &Report) -> Vec<(&str, Gap)> {
    assert_eq!(report.conclusion(), Conclusion::Incomplete);
    report.unchecked.iter().map(|it| (it.rule.as_str(), it.gap)).collect()
}

/// A rule that refuses a ConfigMap if the hash of its name is, or is not, one that no search will find.
fn hashed(operator: &str) -> Value {
    let condition = format!("{{key: '{{{{ sha256(request.name) }}}}', operator: {operator}, value: abc}}");
    classic(
        "ConfigMap",
        &format!("validate: {{deny: {{conditions: {{all: [{condition}]}}}}}}"),
    )
}

#[test]
fn a_rule_that_never_fails_or_never_passes_is_not_called_equal_to_a_constant() {
    let report = run(hashed("Equals"), validating("", "configmaps", "Audit", "true"), &[]);
    assert_eq!(gaps(&report), [("r", Gap::NeverFailed)]);
    let refuses_all = validating("", "configmaps", "Audit", "false");
    let report = run(hashed("NotEquals"), refuses_all.clone(), &[]);
    assert_eq!(gaps(&report), [("r", Gap::NeverPassed)]);

    let report = run(classic("ConfigMap", "validate: {deny: {}}"), refuses_all, &[]);
    assert_eq!(report.conclusion(), Conclusion::NoDifference);
    let report = run(hashed("Equals"), hashed("Equals"), &[]);
    assert_eq!(report.conclusion(), Conclusion::NoDifference);
}

#[test]
fn a_rule_that_another_always_hides_is_unchecked() {
    let new = classic("ConfigMap", "validate: {deny: {}}");
    let mut hidden = classic("ConfigMap", "validate: {pattern: {data: {a: b}}}")["spec"]["rules"][0].clone();
    hidden.set(&["name"], "hidden");
    let mut old = new.clone();
    old.set(&["spec", "rules"], Value::array([&new["spec"]["rules"][0], &hidden]));
    assert_eq!(gaps(&run(old, new, &[])), [("hidden", Gap::NeverFailedAlone)]);
}

#[test]
fn a_mutation_that_never_applies_is_unchecked() {
    let mutation = |value: &str| {
        let never = "preconditions: {all: [{key: '{{ sha256(request.name) }}', operator: Equals, value: abc}]}";
        classic(
            "ConfigMap",
            &format!("{never}, mutate: {{patchStrategicMerge: {{data: {{a: {value}}}}}}}"),
        )
    };
    assert_eq!(
        gaps(&run(mutation("old"), mutation("new"), &[])),
        [("r", Gap::NeverActed)]
    );
}

#[test]
fn between_classic_policies_allowing_existing_violations_is_a_difference() {
    let policy = |allows: bool| {
        let pattern = "pattern: {metadata: {labels: {team: '?*'}}}";
        classic(
            "ConfigMap",
            &format!("validate: {{failureAction: Enforce, allowExistingViolations: {allows}, {pattern}}}"),
        )
    };
    assert_eq!(kinds(&run(policy(false), policy(true), &[])), [DifferenceKind::Admits]);
}

#[test]
fn the_loss_of_synchronization_and_another_schedule_are_differences() {
    let generating = |synchronize: bool| {
        let object = "apiVersion: v1, kind: ConfigMap, name: c, namespace: shop, data: {data: {a: b}}";
        classic(
            "Namespace",
            &format!("generate: {{synchronize: {synchronize}, {object}}}"),
        )
    };
    assert_eq!(
        kinds(&run(generating(true), generating(false), &[])),
        [DifferenceKind::Settings]
    );

    let cleanup = |schedule: &str| {
        let spec = json!({"schedule": schedule, "match": {"any": [{"resources": {"kinds": ["Secret"]}}]}});
        json!({"apiVersion": "kyverno.io/v2", "kind": "ClusterCleanupPolicy", "metadata": {"name": "p"}, "spec": spec})
    };
    assert_eq!(
        kinds(&run(cleanup("0 0 * * *"), cleanup("* * * * *"), &[])),
        [DifferenceKind::Settings]
    );
}
