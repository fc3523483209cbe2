//! The `admin` of a namespace gains nothing through Pintle, and holds up no other namespace.

use pintle_sandbox::{Result, Sandbox};

use super::PINTLE;

const SET_UP: &str = "---
{apiVersion: v1, kind: Namespace, metadata: {name: shop}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {namespace: shop, name: owner}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: admin}
subjects: [{kind: Group, name: owners}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {namespace: shop, name: editor}
rules:
  - {apiGroups: [''], resources: [configmaps], verbs: [get, create, patch]}
  - {apiGroups: [kyverno.io], resources: [policies], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {namespace: shop, name: editor}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: editor}
subjects: [{kind: User, name: editor}]
";
const OWNER: [&str; 2] = ["--as=ada", "--as-group=owners"];
const EDITOR: [&str; 2] = ["--as=editor", "--as-group=none"];

fn policy(matched: &str, body: &str) -> String {
    let rule = format!("{{name: r, match: {{any: [{{resources: {{kinds: [{matched}]}}}}]}}, {body}}}");
    document(
        "kyverno.io/v1",
        "Policy",
        &format!("background: false, rules: [{rule}]"),
    )
}

fn document(api_version: &str, kind: &str, spec: &str) -> String {
    format!("---\n{{apiVersion: {api_version}, kind: {kind}, metadata: {{name: mine}}, spec: {{{spec}}}}}")
}

/// What kubectl complains of, or nothing.
fn complaint(sandbox: &Sandbox, user: [&str; 2], args: &[&str], input: &str) -> String {
    let ran = sandbox.run("kubectl", &[&["--namespace=shop"], &user[..], args].concat(), input);
    ran.err().map(|error| error.to_string()).unwrap_or_default()
}

#[test]
fn a_tenant_gains_no_permission_and_holds_up_nobody() -> Result<()> {
    let sandbox = Sandbox::start()?;
    let replica = sandbox.replica(PINTLE, &["--tlsKeyAlgorithm=Ed25519"])?;
    sandbox.apply(SET_UP)?;
    sandbox.wait_for(
        &format!("{}/kyverno-ttl-validating-webhook-cfg", super::WEBHOOKS),
        |_| true,
    )?;
    policies_need_their_authors_permissions(&sandbox)?;
    a_ttl_label_needs_the_permission_to_delete(&sandbox)?;

    let create = |namespace| {
        sandbox.kubectl(&[
            "create",
            "serviceaccount",
            "a",
            "--dry-run=server",
            "--namespace",
            namespace,
        ])
    };
    let denies = policy("ServiceAccount", "validate: {failureAction: Enforce, deny: {}}");
    assert_eq!(complaint(&sandbox, OWNER, &["create", "--filename=-"], &denies), "");
    sandbox.wait("the policy to be enforced", || Ok(create("shop").is_err()))?;
    replica.stop(&sandbox)?;
    assert!(
        create("shop")
            .unwrap_err()
            .to_string()
            .contains("failed calling webhook")
    );
    create("default")?;
    let label = |label| {
        complaint(
            &sandbox,
            EDITOR,
            &["label", "--overwrite", "configmap/expiring", label],
            "",
        )
    };
    assert!(label("cleanup.kyverno.io/ttl=1s").contains("failed calling webhook"));
    assert_eq!(label("other=change"), "");
    Ok(())
}

fn policies_need_their_authors_permissions(sandbox: &Sandbox) -> Result<()> {
    let try_as =
        |user, document: &str| complaint(sandbox, user, &["create", "--dry-run=server", "--filename=-"], document);
    let generates = |api_version: &str, kind: &str| {
        policy(
            "ConfigMap",
            &format!("generate: {{apiVersion: {api_version}, kind: {kind}, namespace: shop, name: a, data: {{}}}}"),
        )
    };
    let cel = |kind: &str, resource: &str, body: &str| {
        let rule = format!("{{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [{resource}]}}");
        document(
            "policies.kyverno.io/v1",
            kind,
            &format!("matchConstraints: {{resourceRules: [{rule}]}}, {body}"),
        )
    };
    let mutation =
        "mutations: [{patchType: JSONPatch, jsonPatch: {expression: \"[JSONPatch{op: 'remove', path: '/spec'}]\"}}]";
    let lookup = "context: [{name: a, apiCall: {urlPath: /api/v1/namespaces/shop/secrets/db}}], validate: {deny: {}}";
    let schedule = "schedule: '* * * * *'";
    let quota = "resource \"resourcequotas\" in API group \"\" in namespace \"shop\"";
    sandbox.wait("the check of authors", || {
        Ok(!try_as(OWNER, &generates("v1", "ResourceQuota")).is_empty())
    })?;
    for (user, document, missing) in [
        (
            OWNER,
            generates("v1", "ResourceQuota"),
            format!("spec.rules[0].generate: user \"ada\" cannot create, update {quota}"),
        ),
        (
            OWNER,
            generates("rbac.authorization.k8s.io/v1", "RoleBinding"),
            "cannot bind resource \"clusterroles\"".into(),
        ),
        (
            OWNER,
            generates("kyverno.io/v1", "Policy"),
            "cannot * resource \"*\"".into(),
        ),
        (
            OWNER,
            cel("NamespacedMutatingPolicy", "resourcequotas", mutation),
            format!("cannot update {quota}"),
        ),
        (
            OWNER,
            cel("NamespacedDeletingPolicy", "resourcequotas", schedule),
            format!("cannot delete {quota}"),
        ),
        (
            OWNER,
            cel(
                "NamespacedGeneratingPolicy",
                "configmaps",
                "generate: [{expression: 'generator.Apply([object.spec])'}]",
            ),
            "counts as every kind".into(),
        ),
        (
            OWNER,
            document(
                "kyverno.io/v2",
                "CleanupPolicy",
                &format!("{schedule}, match: {{any: [{{resources: {{kinds: [ResourceQuota]}}}}]}}"),
            ),
            format!("cannot delete {quota}"),
        ),
        (
            EDITOR,
            policy("Secret", "validate: {deny: {}}"),
            "cannot get, list resource \"secrets\"".into(),
        ),
        (
            EDITOR,
            policy("ConfigMap", lookup),
            "cannot get resource \"secrets\" named \"db\"".into(),
        ),
    ] {
        let said = try_as(user, &document);
        assert!(said.contains(&missing), "{document}\n{said}");
    }
    for document in [
        generates("v1", "ConfigMap"),
        policy("Pod", lookup),
        cel("NamespacedMutatingPolicy", "services", mutation),
    ] {
        assert_eq!(try_as(OWNER, &document), "", "{document}");
    }
    sandbox
        .run(
            "kubectl",
            &["create", "--namespace=shop", "--dry-run=server", "--filename=-"],
            &generates("v1", "ResourceQuota"),
        )
        .map(drop)
}

fn a_ttl_label_needs_the_permission_to_delete(sandbox: &Sandbox) -> Result<()> {
    sandbox.kubectl(&["create", "configmap", "expiring", "--namespace=shop"])?;
    let label = |user, label| {
        complaint(
            sandbox,
            user,
            &["label", "--overwrite", "configmap/expiring", label],
            "",
        )
    };
    let refusal = "user \"editor\" cannot delete configmaps";
    assert!(label(EDITOR, "cleanup.kyverno.io/ttl=1h").contains(refusal));
    assert_eq!(label(OWNER, "cleanup.kyverno.io/ttl=2h"), "");
    assert!(label(EDITOR, "cleanup.kyverno.io/ttl=1h").contains(refusal));
    assert_eq!(label(EDITOR, "other=label"), "");
    let born_labelled = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, labels: {cleanup.kyverno.io/ttl: 1h}}}";
    assert!(
        complaint(
            sandbox,
            EDITOR,
            &["create", "--filename=-"],
            &format!("---\n{born_labelled}")
        )
        .contains(refusal)
    );
    Ok(())
}
