//! Look-ups under a memory limit so small that a few objects pass it.

use pintle_sandbox::{Result, Sandbox};
use pintle_value::json;

use super::{CONFIG_MAPS, PINTLE, POLICIES, config_map, wait_for_refusal};

const LARGE: &str = "/api/v1/namespaces/kube-public/configmaps";

#[test]
fn a_list_that_does_not_fit_is_refused_and_a_target_in_it_is_still_found() -> Result<()> {
    let sandbox = Sandbox::start()?;
    let replica = sandbox.replica(PINTLE, &["--memoryLimit=24Mi"])?;
    for index in 0..16 {
        let object = json!({"metadata": {"name": format!("large-{index}-x")}, "data": {"text": "x".repeat(500_000)}});
        sandbox.call("POST", LARGE, Some(&object))?;
    }
    let count = json!({
        "apiVersion": "policies.kyverno.io/v1", "kind": "ValidatingPolicy", "metadata": {"name": "count"},
        "spec": {
            "validationActions": ["Deny"],
            "evaluation": {"background": {"enabled": false}},
            "matchConstraints": {"resourceRules": [
                {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["configmaps"]},
            ]},
            "matchConditions": [{"name": "counted", "expression": "object.metadata.name == 'counted'"}],
            "validations": [{"expression": "resource.List('v1', 'configmaps', 'kube-public').items.size() < 100"}],
        },
    });
    sandbox.call("POST", "/apis/policies.kyverno.io/v1/validatingpolicies", Some(&count))?;
    wait_for_refusal(&sandbox, "counted", "more than the 4 MiB of memory")?;

    let mark = json!({
        "apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy", "metadata": {"name": "mark"},
        "spec": {"rules": [{
            "name": "mark",
            "match": {"any": [{"resources": {"kinds": ["ConfigMap"], "names": ["trigger"]}}]},
            "mutate": {
                "mutateExistingOnPolicyUpdate": true,
                "targets": [{"apiVersion": "v1", "kind": "ConfigMap", "namespace": "kube-public", "name": "large-7-*"}],
                "patchStrategicMerge": {"metadata": {"labels": {"marked": "yes"}}},
            },
        }]},
    });
    sandbox.call("POST", CONFIG_MAPS, Some(&config_map("trigger")))?;
    sandbox.call("POST", POLICIES, Some(&mark))?;
    sandbox.wait_for(&format!("{LARGE}/large-7-x"), |target| {
        target.labels()["marked"] == "yes"
    })?;
    let is_current = |line: &str| line.starts_with("kyverno_policies_stale") && line.ends_with(" 0");
    sandbox.wait("current policies", || {
        Ok(replica.metrics(&sandbox)?.lines().any(is_current))
    })
}
