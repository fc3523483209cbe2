//! The recipes in `examples/` on a real API server, with no permissions but the chart's and those that they ship.

use std::fs;

use pintle_sandbox::{Result, Sandbox};
use pintle_value::{Value, json};

use crate::{EXAMPLES, PINTLE};

const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/shop/deployments";

fn example(path: &str) -> String {
    fs::read_to_string(format!("{EXAMPLES}/{path}")).unwrap()
}

/// `policy` is the file of one family within each recipe.
fn the_recipes_work(policy: &str) -> Result<()> {
    let sandbox = Sandbox::start()?;
    let _replica = sandbox.replica(PINTLE, &[])?;
    let load = |recipe: &str| sandbox.load(&example(&format!("{recipe}/{policy}")));
    let patch = |path: &str, patch: Value| sandbox.call("PATCH", path, Some(&patch));

    sandbox.load(&example("restart/workloads.yaml"))?;
    load("restart")?;
    patch(
        "/api/v1/namespaces/shop/secrets/database",
        json!({ "stringData": { "password": "second" } }),
    )?;
    let is_restarted = |it: &Value| {
        it["spec"]["template"]
            .annotations()
            .get("example.com/restarted")
            .is_some()
    };
    sandbox.wait_for(&format!("{DEPLOYMENTS}/checkout"), is_restarted)?;
    assert!(!is_restarted(&sandbox.call(
        "GET",
        &format!("{DEPLOYMENTS}/storefront"),
        None
    )?));

    sandbox.load(&example("copy-secret/source.yaml"))?;
    sandbox.kubectl(&["create", "namespace", "team-a"])?;
    load("copy-secret")?;
    let copy = "/api/v1/namespaces/team-a/secrets/registry";
    sandbox.wait_for(copy, |copy| copy["data"]["token"] == "Zmlyc3Q=")?;
    patch(
        "/api/v1/namespaces/platform/secrets/registry",
        json!({ "data": { "token": "bmV3" } }),
    )?;
    sandbox.wait_for(copy, |copy| copy["data"]["token"] == "bmV3")?;

    load("set-up-namespace")?;
    sandbox.kubectl(&["label", "namespace", "team-a", "example.com/tenant=true"])?;
    for path in [
        "/apis/networking.k8s.io/v1/namespaces/team-a/networkpolicies/allow-own-namespace",
        "/api/v1/namespaces/team-a/limitranges/default-requests",
        "/api/v1/namespaces/team-a/resourcequotas/tenant",
    ] {
        sandbox.wait_for(path, |_| true)?;
    }

    // What these decide is tested without a cluster. Here they must be accepted, and one of them enforced.
    for recipe in ["clean-up-jobs", "pod-security", "signed-images"] {
        load(recipe)?;
    }
    sandbox.wait("a refusal by own-registry", || {
        let created = sandbox.kubectl(&["create", "deployment", "web", "--image=web:1", "--dry-run=server"]);
        Ok(created.is_err_and(|error| error.to_string().contains("images must come from")))
    })?;
    load("helm-gate").map(drop)
}

#[test]
fn the_classic_recipes_work() -> Result<()> {
    the_recipes_work("policy.yaml")
}

#[test]
fn the_cel_recipes_work() -> Result<()> {
    the_recipes_work("cel/policy.yaml")
}
