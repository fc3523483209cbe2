//! A namespaced policy does only what its author was checked for, even if the list of that has missed something.

use std::sync::Arc;

use pintle_engine::{Effect, Status, Verdict, evaluate};
use pintle_policy::{Exception, Policy, PolicySet};
use pintle_value::{Value, json, yaml};

use crate::story::{Cluster, request};

fn object(api_version: &str, kind: &str) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"namespace": "shop", "name": "a"}})
}

fn compile(api_version: &str, kind: &str, spec: Value) -> Policy {
    let mut document = object(api_version, kind);
    document.set(&["spec"], spec);
    let policy = Policy::compile(&document).unwrap();
    assert!(!policy.problems.has_errors(), "{}", policy.problems.summary());
    policy
}

fn classic(body: &str) -> Policy {
    let rule = yaml::parse(&format!(
        "{{name: r, match: {{any: [{{resources: {{kinds: [Pod]}}}}]}}, {body}}}"
    ))
    .unwrap();
    compile("kyverno.io/v1", "Policy", json!({"background": false, "rules": [rule]}))
}

fn cel(kind: &str, field: &str, expression: &str) -> Policy {
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]});
    let spec = json!({"matchConstraints": {"resourceRules": [rule]}, field: [{"expression": expression}]});
    compile("policies.kyverno.io/v1", kind, spec)
}

fn verdict(policy: Policy) -> Verdict {
    verdict_with(policy, Vec::new())
}

fn verdict_with(policy: Policy, exceptions: Vec<Arc<Exception>>) -> Verdict {
    let stored = [object("v1", "Secret"), object("v1", "ConfigMap")];
    let cluster =
        Cluster::with(json!({"stored": stored, "answers": {"/api/v1/namespaces/shop/secrets/a": {"kind": "Pod"}}}));
    let set = PolicySet::new(vec![Arc::new(policy)], exceptions);
    evaluate(
        set.entries(),
        &request(&json!({"object": object("v1", "Pod")})),
        &cluster,
    )
    .outcomes
    .remove(0)
    .verdict
}

fn assert_refused(verdict: &Verdict) {
    assert_eq!(verdict.status, Status::Error);
    assert!(
        verdict.message.contains("its author was not checked for"),
        "{}",
        verdict.message
    );
    match &verdict.effect {
        Effect::Target(target) => assert_eq!(target.before, target.after),
        effect => assert!(matches!(effect, Effect::None), "{effect:?}"),
    }
}

#[test]
fn each_read_and_write_needs_its_permission() {
    let reads = |source| {
        classic(&format!(
            "context: [{{name: x, {source}}}], validate: {{pattern: {{kind: '{{{{ x.kind || ''Pod'' }}}}'}}}}"
        ))
    };
    let checks = |expression| cel("NamespacedValidatingPolicy", "validations", expression);
    let target = "targets: [{apiVersion: v1, kind: ConfigMap, name: a, namespace: shop}]";
    let made = "{'apiVersion': dyn('v1'), 'kind': dyn('ConfigMap'), 'metadata': dyn({'name': 'b'})}";
    for (mut policy, missed) in [
        (
            reads("apiCall: {urlPath: /api/v1/namespaces/shop/secrets/a, default: {}}"),
            "get",
        ),
        (reads("configMap: {name: a, namespace: shop}"), "get"),
        (checks("resource.Get('v1', 'secrets', 'a') != null"), "get"),
        (checks("resource.List('v1', 'secrets') != null"), "list"),
        (
            checks("authorizer.group('').resource('pods').namespace('shop').check('get').allowed()"),
            "create",
        ),
        (
            cel(
                "NamespacedGeneratingPolicy",
                "generate",
                &format!("generator.Apply([{made}])"),
            ),
            "create",
        ),
        (
            classic("generate: {apiVersion: v1, kind: ConfigMap, namespace: shop, name: b, data: {}}"),
            "create",
        ),
        (
            classic(&format!(
                "mutate: {{{target}, patchStrategicMerge: {{data: {{a: b}}}}}}"
            )),
            "update",
        ),
    ] {
        assert_eq!(verdict(policy.clone()).status, Status::Pass, "{}", policy.source);
        for permission in policy.permissions.iter_mut().filter(|it| it.verbs.contains(&missed)) {
            permission.verbs = if missed == "get" { &[] } else { &["get"] };
        }
        assert_refused(&verdict(policy));
    }
}

#[test]
fn an_empty_name_does_not_turn_get_into_list() {
    assert_refused(&verdict(cel(
        "NamespacedValidatingPolicy",
        "validations",
        "resource.Get('v1', 'secrets', '') != null",
    )));
}

#[test]
fn the_ttl_label_needs_delete_however_its_key_is_made() {
    let target = "targets: [{apiVersion: v1, kind: ConfigMap, name: a, namespace: shop}]";
    let bodies = |key: &str| {
        let labelled = format!("{{metadata: {{labels: {{\"{key}\": 1s}}}}}}");
        [
            format!("mutate: {{patchStrategicMerge: {labelled}}}"),
            format!("mutate: {{{target}, patchStrategicMerge: {labelled}}}"),
            format!("generate: {{apiVersion: v1, kind: ConfigMap, namespace: shop, name: b, data: {labelled}}}"),
        ]
    };
    for body in bodies("cleanup.kyverno.io/ttl") {
        assert_eq!(verdict(classic(&body)).status, Status::Pass, "{body}");
    }
    for body in bodies("cleanup.kyverno.io/{{ to_lower('TTL') }}") {
        assert_refused(&verdict(classic(&body)));
    }
}

#[test]
fn an_exceptions_permissions_let_the_policy_write_nothing() {
    let labels = "dyn({'cleanup.kyverno.io/' + 'ttl': '1s'})";
    let metadata = format!("dyn({{'name': dyn('b'), 'labels': {labels}}})");
    let made = format!("{{'apiVersion': dyn('v1'), 'kind': dyn('ConfigMap'), 'metadata': {metadata}}}");
    let policy = cel(
        "NamespacedGeneratingPolicy",
        "generate",
        &format!("generator.Apply([{made}])"),
    );
    // Its author needed every permission, and it names a policy of this name in any namespace.
    let condition =
        "object.metadata.namespace == 'other' && resource.Post('v1', 'pods', 'other', {'a': dyn('b')}) != null";
    let mut document = object("policies.kyverno.io/v1", "PolicyException");
    document.set(
        &["spec", "policyRefs"],
        json!([{"kind": "NamespacedGeneratingPolicy", "name": "a"}]),
    );
    document.set(
        &["spec", "matchConditions"],
        json!([{"name": "c", "expression": condition}]),
    );
    let exception = Exception::compile(&document).unwrap();
    assert!(exception.guard.is_some(), "{}", exception.problems.summary());
    assert!(exception.permissions.iter().any(|it| it.verbs == ["*"]));
    assert_refused(&verdict_with(policy, vec![Arc::new(exception)]));
}
