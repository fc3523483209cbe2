//! Background work on a real API server.

mod annotations;
mod faults;
mod moving;
mod operations;
mod triggers;
mod upgrade;

use pintle_sandbox::{Replica, Sandbox};
use pintle_value::{Value, json};

use crate::PINTLE;

const REQUESTS: &str = "/apis/kyverno.io/v2/namespaces/kyverno/updaterequests";

fn start(sandbox: &Sandbox) -> Replica {
    sandbox.replica(PINTLE, &[]).unwrap()
}

fn grant(sandbox: &Sandbox, name: &str, group: &str, resource: &str, verbs: &[&str]) {
    let role = json!({
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "ClusterRole",
        "metadata": {"name": name, "labels": {"rbac.kyverno.io/aggregate-to-background-controller": "true"}},
        "rules": [{"apiGroups": [group], "resources": [resource], "verbs": verbs}],
    });
    sandbox.load(&role.to_string()).unwrap();
}

/// Waits until the API server no longer gives the background controller a permission.
fn until_denied(sandbox: &Sandbox, verb: &str, resource: &str) {
    let account = "--as=system:serviceaccount:kyverno:kyverno-background-controller";
    let can_i = ["auth", "can-i", verb, resource, account];
    let is_denied = || Ok(sandbox.kubectl(&can_i).is_err());
    sandbox.wait("the permission to go", is_denied).unwrap();
}

fn create(sandbox: &Sandbox, collection: &str, object: Value) -> Value {
    sandbox.call("POST", collection, Some(&object)).unwrap()
}

fn patch(sandbox: &Sandbox, path: &str, patch: Value) {
    sandbox.call("PATCH", path, Some(&patch)).unwrap();
}

fn until_no_requests(sandbox: &Sandbox) {
    sandbox
        .wait_for(REQUESTS, |list| list["items"].items().is_empty())
        .unwrap();
}
