//! Which outcomes refuse a request, and which rules a caller gets.

use std::sync::Arc;

use pintle_engine::{AdmissionOptions, Decision, Outcome, Reason, Rules, Stage, Status, admit};
use pintle_policy::{Policy, PolicySet};
use pintle_value::{json, yaml};

use crate::story::{Cluster, request};

const POLICIES: &str = r#"
apiVersion: policies.kyverno.io/v1
kind: MutatingPolicy
metadata: {name: label}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]}
  mutations:
  - {patchType: ApplyConfiguration, applyConfiguration: {expression: "Object{metadata: Object.metadata{labels: {'a': 'b'}}}"}}
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: checks}
spec:
  rules:
  - name: labelled
    match: &pods {any: [{resources: {kinds: [Pod]}}]}
    validate: {failureAction: Enforce, pattern: {metadata: {labels: {a: b}}}}
  - name: enforced
    match: *pods
    context: &call [{name: answer, apiCall: {urlPath: /absent}}]
    validate: {failureAction: Enforce, pattern: {kind: "{{ answer }}"}}
  - {name: audited, match: *pods, context: *call, validate: {pattern: {kind: "{{ answer }}"}}}
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: scans}
spec:
  admission: false
  rules:
  - {name: scanned, match: {any: [{resources: {kinds: [Pod]}}]}, validate: {failureAction: Enforce, deny: {}}}
"#;

fn decide(stage: Stage, admission_options: AdmissionOptions<'_>, check: impl FnOnce(&Decision<'_>)) {
    let policies = yaml::parse_all(POLICIES)
        .unwrap()
        .iter()
        .filter_map(Policy::compile)
        .map(Arc::new)
        .collect();
    let metadata = json!({"name": "p", "namespace": "shop", "labels": {"app.kubernetes.io/managed-by": "kyverno"}});
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata});
    let mut request = request(&json!({"object": pod, "user": {"username": "system:serviceaccount:ops:writer"}}));
    request.stage = stage;
    check(&admit(
        &PolicySet::new(policies, Vec::new()),
        &request,
        &admission_options,
        &Cluster::default(),
    ));
}

fn names<'a>(outcomes: impl IntoIterator<Item = &'a Outcome>) -> Vec<&'a str> {
    outcomes.into_iter().map(Outcome::rule_name).collect()
}

#[test]
fn an_enforced_rule_that_cannot_be_evaluated_refuses_unless_errors_are_ignored() {
    decide(Stage::Whole, AdmissionOptions::default(), |decision| {
        assert_eq!(names(decision.refusals()), ["enforced"]);
        assert!(
            decision
                .refusals()
                .all(|it| matches!(it.verdict.reason, Some(Reason::LookUp(_))))
        );
    });
    decide(
        Stage::Whole,
        AdmissionOptions {
            ignore_errors: true,
            ..AdmissionOptions::default()
        },
        |it| assert!(it.is_allowed()),
    );
}

#[test]
fn the_choice_of_rules_changes_no_decision() {
    for (rules, evaluated, deferred) in [
        (Rules::Urgent, &["labelled", "enforced"][..], 1),
        (Rules::Admission, &["labelled", "enforced", "audited"], 0),
        (Rules::All, &["labelled", "enforced", "audited", "scanned"], 0),
        (Rules::Unfiltered, &["labelled", "enforced", "audited", "scanned"], 0),
    ] {
        decide(
            Stage::Validating,
            AdmissionOptions {
                rules,
                ..AdmissionOptions::default()
            },
            |decision| {
                assert_eq!(
                    (&*names(&decision.outcomes), decision.deferred.len()),
                    (evaluated, deferred),
                    "{rules:?}"
                );
                assert_eq!(names(decision.refusals()), ["labelled", "enforced"], "{rules:?}");
            },
        );
    }
}

#[test]
fn background_writes_are_not_mutated_and_generated_objects_are_protected() {
    let admission_options = AdmissionOptions {
        background_user: Some("system:serviceaccount:ops:writer"),
        ..AdmissionOptions::default()
    };
    decide(Stage::Mutating, admission_options, |decision| {
        assert!(decision.outcomes.is_empty())
    });
    decide(Stage::Mutating, AdmissionOptions::default(), |decision| {
        assert_eq!(decision.object.labels()["a"], "b")
    });
    for (namespace, is_allowed) in [("ops", true), ("kyverno", false)] {
        let admission_options = AdmissionOptions {
            manager_namespace: Some(namespace),
            ..AdmissionOptions::default()
        };
        decide(Stage::Mutating, admission_options, |decision| {
            assert_eq!(decision.is_allowed(), is_allowed)
        });
    }
}

#[test]
fn with_all_errors_ignored_an_error_does_not_hide_a_later_failure() {
    let policy = json!({
        "apiVersion": "policies.kyverno.io/v1", "kind": "ValidatingPolicy", "metadata": {"name": "two"},
        "spec": {
            "matchConstraints": {"resourceRules": [
                {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}]},
            "validations": [{"expression": "object.absent == 1"}, {"expression": "false"}],
        },
    });
    let policies = PolicySet::new(vec![Arc::new(Policy::compile(&policy).unwrap())], Vec::new());
    let request = request(&json!({"object": {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}}}));
    for (ignore_errors, expected) in [(false, Status::Error), (true, Status::Fail)] {
        let mut cluster = Cluster::default();
        cluster.options.ignore_errors = ignore_errors;
        let decision = admit(&policies, &request, &AdmissionOptions::default(), &cluster);
        assert_eq!(
            Vec::from_iter(decision.outcomes.iter().map(Outcome::status)),
            [expected]
        );
    }
}
