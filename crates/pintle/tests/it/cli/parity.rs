//! A real API server with the webhook, and the command line, decide the same requests alike.

use pintle_sandbox::{Error, Result, Sandbox};
use pintle_value::{Value, json, yaml};

use super::Workspace;
use crate::PINTLE;

const CONFIG_MAPS: &str = "/api/v1/namespaces/default/configmaps";

fn config_map(request: &Value) -> Value {
    let mut object = json!({ "apiVersion": "v1", "kind": "ConfigMap" });
    object.set(
        &["metadata"],
        json!({ "namespace": "default", "name": request["name"] }),
    );
    request
        .get("labels")
        .into_iter()
        .for_each(|labels| object.set(&["metadata", "labels"], labels));
    request
        .get("data")
        .into_iter()
        .for_each(|data| object.set(&["data"], data));
    object
}

/// The labels that the object would be stored with, or the message of its refusal.
fn ask_server(sandbox: &Sandbox, object: &Value) -> Result<Result<Value, String>> {
    let (method, name) = if object.name() == "old" {
        ("PUT", "/old")
    } else {
        ("POST", "")
    };
    match sandbox.call(method, &format!("{CONFIG_MAPS}{name}?dryRun=All"), Some(object)) {
        Err(Error::Status { message, .. }) => Ok(Err(message)),
        stored => Ok(Ok(stored?.labels().clone())),
    }
}

fn review(object: &Value, old: &Value) -> Value {
    let is_update = object.name() == old.name();
    let request = json!({
        "operation": if is_update { "UPDATE" } else { "CREATE" }, "namespace": "default", "name": object.name(),
        "kind": { "version": "v1", "kind": "ConfigMap" }, "resource": { "version": "v1", "resource": "configmaps" },
        "object": object, "oldObject": if is_update { old } else { Value::NULL },
    });
    json!({ "apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request })
}

#[test]
fn the_server_and_the_command_line_decide_alike() -> Result<()> {
    let sandbox = Sandbox::start()?;
    let workspace = Workspace::new();
    let requests = yaml::parse(include_str!("../../fixtures/cli/parity/requests.yaml")).unwrap();
    let old = config_map(&json!({ "name": "old" }));
    sandbox.call("POST", CONFIG_MAPS, Some(&old))?;
    let _replica = sandbox.replica(PINTLE, &["--roles=admission"])?;
    sandbox.apply(include_str!("../../fixtures/cli/parity/policies.yaml"))?;
    // Between them, the refusals take every webhook that can refuse.
    for request in requests.items() {
        let is_in_force = || Ok(ask_server(&sandbox, &config_map(request))?.is_ok() == request["refusedBy"].is_null());
        sandbox.wait(&format!("the decision about {request}"), is_in_force)?;
    }

    for request in requests.items() {
        let object = config_map(request);
        for (name, document) in [("object.json", &object), ("review.json", &review(&object, &old))] {
            std::fs::write(workspace.0.path().join(name), document.to_string()).unwrap();
        }
        let explained =
            json::parse(workspace.run("pintle explain parity/policies.yaml -r review.json -o json")).unwrap();
        let decision = &explained["explanations"][0]["decision"];
        match ask_server(&sandbox, &object)? {
            Ok(labels) => {
                assert_eq!(*decision, json!({ "allowed": true, "refusedBy": [] }), "{request}");
                let mutated = workspace.run("pintle apply parity/policies.yaml -r object.json -i 2>/dev/null; true");
                assert_eq!(
                    *yaml::parse_all(&mutated).unwrap().first().unwrap().labels(),
                    labels,
                    "{request}"
                );
            }
            Err(message) => {
                assert_eq!(
                    *decision,
                    json!({ "allowed": false, "refusedBy": [request["refusedBy"]] }),
                    "{request}"
                );
                assert!(
                    request["refusedBy"]
                        .text()
                        .split('/')
                        .all(|name| message.contains(name)),
                    "{message}"
                );
            }
        }
    }
    Ok(())
}
