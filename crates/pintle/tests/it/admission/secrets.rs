//! No role shows any part of what rules derive from a Secret.

use pintle_sandbox::{Result, Sandbox};
use pintle_value::{Value, json};

use super::{CONFIG_MAPS, PINTLE, POLICIES, refusal};
use crate::marker::{Marker, config_map};

const EVENTS: &str = "/api/v1/events";
const STATUS: &str = "/api/v1/namespaces/kyverno/configmaps/pintle-status-background";
const REQUESTS: &str = "/apis/kyverno.io/v2/updaterequests";
const REPORTS: &str = "/apis/wgpolicyk8s.io/v1alpha2/policyreports";

#[test]
fn no_output_of_a_role_has_a_part_of_the_marker() -> Result<()> {
    let sandbox = Sandbox::start()?;
    let marker = Marker::new(1);
    let labels = json!({"rbac.kyverno.io/aggregate-to-background-controller": "true"});
    let role = json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "writer", "labels": labels},
        "rules": [{"apiGroups": [""], "resources": ["configmaps", "secrets"], "verbs": ["*"]}],
    });
    let stream = |documents: &[Value]| documents.iter().map(|it| format!("---\n{it}\n")).collect::<String>();
    sandbox.load(&(stream(&marker.stored()) + &stream(&[role])))?;
    let flags = ["--tlsKeyAlgorithm=Ed25519", "-v=4", "--dumpPayload", "--dumpPatches"];
    let admission = sandbox.replica(PINTLE, &[&flags[..], &["--roles=admission,reports"]].concat())?;
    sandbox.load(&stream(&marker.policies()))?;
    let is_refused =
        || Ok(refusal(&sandbox, CONFIG_MAPS, &config_map("denied"))?.is_some_and(|it| it.contains("it has")));
    sandbox.wait("the policies", is_refused)?;
    let denial = sandbox
        .call("POST", CONFIG_MAPS, Some(&config_map("denied")))
        .unwrap_err();
    marker.assert_absent(&denial.to_string(), "the denial");
    let stored = sandbox.call("POST", CONFIG_MAPS, Some(&config_map("trigger")))?;
    assert!(stored["data"]["copy"].text().len() >= 12, "{stored}");

    // They stay until a background role runs.
    let requests = sandbox.wait_for(REQUESTS, |list| list["items"].items().len() == 4)?;
    marker.assert_absent(&format!("{requests:#}"), "the requests");
    let background = sandbox.replica(PINTLE, &flags)?;
    sandbox.wait_for(&format!("{CONFIG_MAPS}/made"), |made| {
        made["data"]["copy"] == stored["data"]["copy"]
    })?;
    for policy in ["fails-once", "fails-in-sync", "fails-on-target"] {
        let tells =
            |event: &Value| event["involvedObject"]["name"] == policy && event["message"].text().contains("is invalid");
        sandbox.wait_for(EVENTS, |list| list["items"].items().iter().any(tells))?;
    }
    for policy in ["fails-once", "fails-in-sync"] {
        sandbox.wait_for(&format!("{POLICIES}/{policy}"), |it| {
            it["status"]["sync"]["state"] == "Failing"
        })?;
    }
    sandbox.wait_for(REPORTS, |list| list.to_string().contains("it has **REDACTED**"))?;

    sandbox.wait_for(STATUS, |status| status.to_string().contains("fails-in-sync"))?;
    for path in [EVENTS, REQUESTS, REPORTS, POLICIES, STATUS] {
        marker.assert_absent(&format!("{:#}", sandbox.call("GET", path, None)?), path);
    }
    let is_own_write = |line: &str| {
        line.contains("request=") && line.contains("user=\"system:serviceaccount:kyverno:kyverno-background-controller")
    };
    assert!((admission.log() + &background.log()).lines().any(is_own_write));
    for replica in [admission, background] {
        marker.assert_absent(&replica.log(), "the log");
        marker.assert_absent(&replica.metrics(&sandbox)?, "the metrics");
    }
    Ok(())
}
