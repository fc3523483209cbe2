//! Webhooks that the API server refuses, for each of its reasons.

use pintle_sandbox::{Result, Sandbox};
use pintle_value::{Value, json};

use super::{
    AUTHORITY, CONFIG_MAPS, PINTLE, POLICIES, SECRETS, WEBHOOKS, config_map, enforce, forbidding, readiness, refusal,
    wait_for_refusal,
};

const STAND_IN: &str = "the API server refuses the policy's webhook";
/// An admission policy of the cluster's own gives 403, and the overlapping resources give 422.
const STORED: &str = r#"
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: warden}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [admissionregistration.k8s.io], apiVersions: [v1], operations: ['*'], resources: ['*']}]
  validations:
    - expression: "!has(object.webhooks) || object.webhooks.all(it, !it.name.endsWith('forbidden'))"
      reason: Forbidden
      message: the warden objects
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: warden}
spec: {policyName: warden, validationActions: [Deny]}
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: overlapping}
spec:
  validationActions: [Deny]
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps, configmaps/*, configmaps/a], resourceNames: [overlapping]}]
  validations: [{expression: "true"}]
"#;

fn conditional(name: &str, expressions: &[String]) -> Value {
    let conditions = expressions
        .iter()
        .enumerate()
        .map(|(at, it)| json!({ "name": format!("c{at}"), "expression": it }));
    let mut policy = forbidding(name);
    policy.set(
        &["spec", "webhookConfiguration", "matchConditions"],
        Value::array(conditions),
    );
    policy
}

#[test]
fn a_refused_webhook_fails_closed_alone() -> Result<()> {
    let sandbox = Sandbox::start()?;
    // Before any replica runs, nothing checks policies.
    sandbox.wait("the CRDs", || Ok(sandbox.apply(STORED).is_ok()))?;
    let probe = json!({ "metadata": { "name": "probe" }, "webhooks": [{
        "name": "a.b.forbidden", "sideEffects": "None", "admissionReviewVersions": ["v1"], "clientConfig": { "url": "https://a" },
    }] });
    sandbox.wait("the warden", || Ok(refusal(&sandbox, WEBHOOKS, &probe)?.is_some()))?;
    // Each of these two fits into etcd, and together they do not.
    let long = |count| vec![format!("request.name != '{}'", "a".repeat(90_000)); count];
    for policy in [
        conditional("malformed", &["nonsense(".into()]),
        conditional("forbidden", &["true".into()]),
        conditional("large", &long(9)),
        conditional("larger", &long(10)),
    ] {
        sandbox.wait("the CRD", || Ok(sandbox.call("POST", POLICIES, Some(&policy)).is_ok()))?;
    }
    let _replica = sandbox.replica(PINTLE, &["--roles=admission", "--tlsKeyAlgorithm=Ed25519"])?;

    for (name, cause) in [
        ("malformed", "Syntax error"),
        ("forbidden", "the warden objects"),
        ("larger", "too large"),
    ] {
        let status = readiness(&sandbox, name, "False")?;
        assert!(status.starts_with(STAND_IN) && status.contains(cause), "{status}");
        wait_for_refusal(&sandbox, name, STAND_IN)?;
    }
    wait_for_refusal(&sandbox, "overlapping", STAND_IN)?;
    readiness(&sandbox, "large", "True")?;
    enforce(&sandbox, &forbidding("banned"))?;
    wait_for_refusal(&sandbox, "banned", "not this one")?;
    assert_eq!(refusal(&sandbox, CONFIG_MAPS, &config_map("fine"))?, None);

    certificates_are_renewed_while_nothing_else_can_be_written(&sandbox)
}

fn certificates_are_renewed_while_nothing_else_can_be_written(sandbox: &Sandbox) -> Result<()> {
    let settings = json!({ "data": { "webhookLabels": r#"{"not a label": "a"}"# } });
    sandbox.call(
        "PATCH",
        "/api/v1/namespaces/kyverno/configmaps/kyverno",
        Some(&settings),
    )?;
    let serving = format!("{SECRETS}/{}", AUTHORITY.replace("-ca", "-pair"));
    let before = sandbox.call("GET", &serving, None)?;
    sandbox.call("DELETE", &format!("{SECRETS}/{AUTHORITY}"), None)?;
    sandbox.wait_for(&serving, |renewed| renewed["data"] != before["data"])?;
    let authority = super::clients::certificates(sandbox, AUTHORITY)?;
    let stored = sandbox.call(
        "GET",
        &format!("{WEBHOOKS}/kyverno-resource-validating-webhook-cfg"),
        None,
    )?;
    let bundle = base64::Engine::decode(
        &base64::prelude::BASE64_STANDARD,
        stored["webhooks"][0]["clientConfig"]["caBundle"].text(),
    );
    assert!(bundle.unwrap().starts_with(&authority));
    wait_for_refusal(sandbox, "banned", "not this one")
}
