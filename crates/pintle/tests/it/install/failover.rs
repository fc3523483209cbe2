//! Background work on three replicas.

use pintle_sandbox::{Error, Result, Sandbox};
use pintle_value::json;

use super::PINTLE;

const LEASE: &str = "/apis/coordination.k8s.io/v1/namespaces/kyverno/leases/kyverno-background-controller";

#[test]
fn no_admitted_trigger_is_lost_to_a_restart_or_a_kill_of_the_leader() -> Result<()> {
    let sandbox = Sandbox::start()?;
    let mut replicas = (0..3).map(|_| sandbox.replica(PINTLE, &[])).collect::<Result<Vec<_>>>()?;
    sandbox.load(include_str!("../../../../../examples/clone/source.yaml"))?;
    sandbox.load(include_str!("../../../../../examples/clone/policy.yaml"))?;

    let mut admitted = Vec::new();
    for kills in [false, true, false] {
        let leads = |lease: &pintle_value::Value| {
            replicas.iter().position(|replica| lease["spec"]["holderIdentity"] == replica.name())
        };
        let leader = leads(&sandbox.wait_for(LEASE, |lease| leads(lease).is_some())?).unwrap();
        for number in 0..10 {
            let name = format!("team-{}-{number}", admitted.len());
            match sandbox.call("POST", "/api/v1/namespaces", Some(&json!({"metadata": {"name": name}}))) {
                Ok(_) => admitted.push(name),
                // The API server may still hold a connection to the replica that has just gone.
                Err(Error::Status { code: 500, .. }) => {}
                Err(error) => return Err(error),
            }
        }
        let leader = replicas.remove(leader);
        if kills {
            leader.kill();
        } else {
            assert!(leader.stop(&sandbox)?.success());
        }
        replicas.push(sandbox.replica(PINTLE, &[])?);
    }
    assert!(admitted.len() > 20, "{admitted:?}");
    let copy = |namespace| format!("/api/v1/namespaces/{namespace}/secrets/registry");
    admitted.iter().try_for_each(|namespace| sandbox.wait_for(&copy(namespace), |_| true).map(drop))
}
