use std::collections::BTreeSet;

use pintle_value::{json, yaml};

use super::*;

/// Each permission but the reading of the triggers, which are ServiceAccounts unless the policy says otherwise.
fn listed(permissions: Vec<Permission>) -> String {
    let lines = permissions.iter().map(|it| {
        format!("{} {} {}", it.verbs.join(","), it.types, it.name)
            .trim()
            .to_owned()
    });
    let lines: BTreeSet<_> = lines
        .filter(|line| !line.to_lowercase().contains("serviceaccount"))
        .collect();
    Vec::from_iter(lines).join("; ")
}

fn compile(api_version: &str, kind: &str, spec: &Value) -> Policy {
    let metadata = json!({"name": "p", "namespace": "shop"});
    let policy =
        Policy::compile(&json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec})).unwrap();
    assert_eq!(policy.problems.summary(), "", "{spec}");
    policy
}

fn classic(body: &str) -> Policy {
    let mut rule = yaml::parse("{name: r, match: {any: [{resources: {kinds: [ServiceAccount]}}]}}").unwrap();
    yaml::parse(&format!("{{{body}}}"))
        .unwrap()
        .entries()
        .for_each(|(key, value)| rule.set(&[key], value));
    compile(
        "kyverno.io/v1",
        "Policy",
        &json!({"background": false, "rules": [rule]}),
    )
}

fn cel(kind: &str, fields: &str) -> String {
    let mut spec = yaml::parse(&format!("{{{fields}}}")).unwrap();
    let rule =
        json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["serviceaccounts"]});
    spec.set(&["matchConstraints", "resourceRules"], vec![rule]);
    listed(of(&compile("policies.kyverno.io/v1", kind, &spec)))
}

#[test]
fn classic_rules_need_what_they_match_and_write() {
    let patch = "patchStrategicMerge: {metadata: {labels: {a: b}}}";
    let make = |api_version: &str, kind: &str| {
        format!("generate: {{apiVersion: {api_version}, kind: {kind}, name: a, namespace: shop, data: {{}}}}")
    };
    for (body, expected) in [
        (
            "match: {any: [{resources: {kinds: [Secret, Pod/exec]}}]}, validate: {deny: {}}".into(),
            "get,list Pod; get,list Secret",
        ),
        (
            format!("match: {{any: [{{resources: {{kinds: [ResourceQuota]}}}}]}}, mutate: {{{patch}}}"),
            "get,list ResourceQuota; get,update ResourceQuota",
        ),
        (
            format!(
                "mutate: {{targets: [{{apiVersion: v1, kind: ResourceQuota, name: a, namespace: shop}}], {patch}}}"
            ),
            "get,update v1/ResourceQuota",
        ),
        (make("v1", "ConfigMap"), "get,create,update v1/ConfigMap"),
        (
            make("v1", "ConfigMap, synchronize: true"),
            "get,create,update,delete v1/ConfigMap",
        ),
        (
            make("v1", "Pod").replace("data: {}", "data: {metadata: {labels: {cleanup.kyverno.io/ttl: 1h}}}"),
            "delete v1/Pod; get,create,update v1/Pod",
        ),
        (
            "mutate: {patchesJson6902: '[{op: add, path: /metadata/labels/cleanup.kyverno.io~1ttl, value: 1s}]'}, \
             match: {any: [{resources: {kinds: [Secret]}}]}"
                .into(),
            "delete Secret; get,list Secret; get,update Secret",
        ),
        (
            format!("mutate: {{targets: [{{apiVersion: apps/v1, kind: Deployment/scale, namespace: shop}}], {patch}}}"),
            "get,list apps/v1/Deployment; get,update apps/v1/Deployment/scale",
        ),
        (
            make("kyverno.io/v2beta1", "Policy"),
            "* */*; get,create,update kyverno.io/v2beta1/Policy",
        ),
        (
            make(RBAC, "RoleBinding"),
            "bind RBAC/clusterroles; bind RBAC/roles; get,create,update RBAC/RoleBinding",
        ),
        (
            "generate: {namespace: shop, cloneList: {namespace: shop, kinds: [v1/Secret]}}".into(),
            "get,create,update v1/Secret; get,list v1/Secret",
        ),
        (
            format!(
                "mutate: {{targets: [{{apiVersion: v1, kind: '{{{{request.name}}}}', name: a, namespace: shop}}], {patch}}}"
            ),
            "get,update v1/*/*",
        ),
    ] {
        assert_eq!(listed(of(&classic(&body))), expected.replace("RBAC", RBAC), "{body}");
    }
}

#[test]
fn a_path_counts_as_far_as_its_first_variable() {
    for (path, expected) in [
        (
            "/api/v1/namespaces/{{ request.namespace }}/secrets/db",
            "get v1/secrets db",
        ),
        (
            "/api/v1/namespaces/{{request.object.metadata.namespace}}/pods?labelSelector={{request.name}}",
            "get,list v1/pods",
        ),
        (
            "/apis/apps/v1/namespaces/shop/deployments/{{request.name}}",
            "get,list apps/v1/deployments",
        ),
        (
            "/apis/apps/v1/namespaces/shop/deployments/a/scale",
            "get apps/v1/deployments/scale a",
        ),
        (
            "/apis/a.io/v1/namespaces/shop/vms/{{request.name}}/os?a=b",
            "get a.io/v1/vms/os; get,list a.io/v1/vms",
        ),
        ("/api/v1/namespaces/shop", "get v1/namespaces"),
        ("/api/v1/namespaces/shop/secre%74s", "get,list v1/*"),
        ("/api/v1/namespaces/shop/pods{{request.name}}", "get,list v1/*"),
        ("/api/v1/namespaces/shop/{{request.namespace}}", "get,list v1/*"),
        ("/api/v1/namespaces/{{request.name}}/configmaps", "get,list */*"),
        ("{{request.name}}", "get,list */*"),
    ] {
        let nested = format!("{{list: '[`1`]', context: [{{name: x, apiCall: {{urlPath: '{path}'}}}}], deny: {{}}}}");
        let body = format!("validate: {{foreach: [{{list: '[`1`]', foreach: [{nested}]}}]}}");
        assert_eq!(listed(of(&classic(&body))), expected, "{path}");
    }
}

#[test]
fn cel_policies_need_what_their_expressions_can_name() {
    let check = |expression: &str| {
        format!(
            "variables: [{{name: kind, expression: \"'secrets'\"}}], validations: [{{expression: \"{expression} != null\"}}]"
        )
    };
    for (expression, expected) in [
        (
            "resource.Get('v1', 'configmaps', object.metadata.name)",
            "get v1/configmaps",
        ),
        ("resource.list('v1', variables.kind)", "get,list v1/secrets"),
        ("resource.Get(resource.ToGVR('v1', 'Secret'), 'a')", "get v1/Secret"),
        ("resource.Get('v1', object.metadata.name, 'a')", "get */*"),
        (
            "dyn([{'kind': 'pods'}].map(variables, resource.List('v1', variables.kind)))",
            "get,list */*",
        ),
        (".resource.Get('v1', 'secrets', 'a')", "get v1/secrets"),
        (
            "cel.bind(resource, 1, resource.Get('v1', 'secrets', 'a'))",
            "get v1/secrets",
        ),
        ("dyn(['a'].all(resource, resource.startsWith('a')))", ""),
        (
            "resource.Post('v1', 'configmaps', {})",
            "create authorization.k8s.io/v1/localsubjectaccessreviews",
        ),
    ] {
        assert_eq!(
            cel("NamespacedValidatingPolicy", &check(expression)),
            expected,
            "{expression}"
        );
    }
    let generates = |objects: &str| {
        cel(
            "NamespacedGeneratingPolicy",
            &format!("generate: [{{expression: \"generator.Apply({objects})\"}}]"),
        )
    };
    let map = "{'apiVersion': dyn('v1'), 'kind': dyn('ConfigMap'), 'metadata': dyn({'name': 'a'})}";
    assert_eq!(
        generates(&format!("['a'].map(it, {map})")),
        "get,create,update v1/ConfigMap"
    );
    assert_eq!(
        generates("[resource.Get('v1', 'secrets', 'a')]"),
        "get v1/secrets; get,create,update v1/secrets"
    );
    for hidden in [
        format!("[dyn({map}), object.spec]"),
        format!("[{}]", map.replace("'metadata'", "'items'")),
        format!("[{}]", map.replace("'metadata'", "object.kind")),
        "resource.Get('v1', 'secrets', 'a').items".into(),
    ] {
        assert!(generates(&hidden).starts_with("* */*"), "{hidden}");
    }
    let template = |kind: &str| {
        let value = format!(
            "{{apiVersion: v1, kind: {kind}, metadata: {{name: '(( resource.Get(''v1'', ''pods'', ''a'').kind ))'}}}}"
        );
        cel(
            "NamespacedGeneratingPolicy",
            &format!("generate: [{{template: {{interpolate: cel, value: \"{value}\"}}}}]"),
        )
    };
    assert_eq!(template("LimitRange"), "get v1/pods; get,create,update v1/LimitRange");
    assert!(template("'(( object.kind ))'").starts_with("* */*"));
}

#[test]
fn cleanup_needs_delete_and_is_listed_if_it_reaches_quotas() {
    let spec =
        yaml::parse("{schedule: '* * * * *', match: {any: [{resources: {kinds: [ResourceQuota, Job]}}]}}").unwrap();
    let policy = compile("kyverno.io/v2", "CleanupPolicy", &spec);
    assert_eq!(
        listed(of(&policy)),
        "delete Job; delete ResourceQuota; get,list Job; get,list ResourceQuota"
    );
    let warnings: Vec<_> = sensitive(&policy)
        .into_iter()
        .map(|(at, warning)| format!("{at}: {warning}"))
        .collect();
    assert_eq!(
        warnings,
        ["spec: a namespaced policy can reach resourcequotas here with Pintle's permissions"]
    );
    assert!(of(&compile("kyverno.io/v2", "ClusterCleanupPolicy", &spec)).is_empty());
}

#[test]
fn an_exception_needs_what_its_conditions_reach() {
    let needs = |expression: &str| {
        listed(of_exception(
            &json!({"spec": {"matchConditions": [{"expression": expression}]}}),
        ))
    };
    assert_eq!(needs("object.metadata.name == 'a'"), "");
    assert_eq!(
        needs("resource.Get('v1', 'secrets', 'other', 'a') != null"),
        "get,list v1/secrets"
    );
    assert_eq!(needs("http.Client('').Get('https://example.com') != null"), "* */*");
}

#[test]
fn a_library_cannot_be_called_under_another_name() {
    for call in [
        "resource.`Get`",
        "resource.`.Get`",
        "dyn(resource).Get",
        "cel.bind(it, resource, it).Get",
        "resource.Fetch",
    ] {
        let validations = [json!({"expression": format!("{call}('v1', 'secrets', 'a') != null")})];
        let metadata = json!({"name": "p", "namespace": "shop"});
        let mut document =
            json!({"apiVersion": "policies.kyverno.io/v1", "kind": "NamespacedValidatingPolicy", "metadata": metadata});
        document.set(&["spec", "validations"], Value::array(validations));
        let problems = Policy::compile(&document).unwrap().problems.summary();
        assert!(problems.contains("validations[0].expression"), "{call}: {problems}");
    }
}

#[test]
fn a_mutation_may_copy_secrets_unless_its_path_names_another_kind() {
    for (path, expected) in [
        ("/api/v1/secrets?labelSelector=a", true),
        (
            "/api/v1/namespaces/{{ request.namespace }}/secrets/{{request.name}}",
            true,
        ),
        ("/api/v1/namespaces/shop/{{request.name}}", true),
        ("/api/v1/{{request.name}}", true),
        ("{{request.name}}", true),
        ("/api/v1/namespaces/{{request.name}}", false),
        ("/api/v1/namespaces/{{request.name}}/configmaps/secrets", false),
        ("/apis/apps/v1/{{request.name}}", false),
    ] {
        let context = format!("context: [{{name: x, apiCall: {{urlPath: '{path}'}}}}]");
        let policy = classic(&format!("{context}, mutate: {{patchStrategicMerge: {{a: b}}}}"));
        assert_eq!(policy.may_copy_secrets, expected, "{path}");
    }
}
