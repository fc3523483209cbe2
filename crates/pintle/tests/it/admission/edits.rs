//! A policy stays in force while edits move it from one webhook to another.

use pintle_sandbox::{Result, Sandbox};
use pintle_value::json;

use super::callers::{resource_webhooks, under_load};
use super::{PINTLE, POLICIES, enforce, forbidding, wait_for_refusal, with_rule};

#[test]
fn no_request_slips_through_while_a_policy_changes_its_webhook() -> Result<()> {
    let sandbox = Sandbox::start()?;
    let flags = ["--roles=admission", "--tlsKeyAlgorithm=Ed25519"];
    let replicas = [sandbox.replica(PINTLE, &flags)?, sandbox.replica(PINTLE, &flags)?];
    for name in ["banned", "second", "third"] {
        let resources = json!({"kinds": ["ConfigMap"], "names": [format!("{name}*")], "namespaces": ["default"]});
        let policy = with_rule(forbidding(name), &["match", "any"], json!([{"resources": resources}]));
        enforce(&sandbox, &policy)?;
    }
    wait_for_refusal(&sandbox, "banned", "not this one")?;
    let stored = sandbox.call("GET", &resource_webhooks(), None)?;
    let requirement = json!({"key": "kubernetes.io/metadata.name", "operator": "In", "values": ["default"]});
    let selector = &stored["webhooks"][0]["namespaceSelector"];
    assert!(
        selector["matchExpressions"].items().contains(&requirement),
        "{selector}"
    );

    let conditions = json!([{"name": "always", "expression": "true"}]);
    let edits = [
        (json!({"failurePolicy": "Ignore"}), "/validate/ignore/only/"),
        (json!({"matchConditions": conditions}), "/ignore/finegrained/banned"),
        (json!({"failurePolicy": "Fail", "matchConditions": null}), "/fail/all"),
    ];
    under_load(&sandbox, || {
        for (settings, path) in edits.iter().cycle().take(12) {
            let patch = json!({"spec": {"webhookConfiguration": settings}});
            sandbox.call("PATCH", &format!("{POLICIES}/banned"), Some(&patch))?;
            sandbox.wait_for(&resource_webhooks(), |it| it["webhooks"].to_string().contains(path))?;
        }
        Ok(())
    })?;
    replicas.into_iter().try_for_each(|it| it.stop(&sandbox).map(drop))
}
