//! Three replicas under load.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use pintle_sandbox::{Replica, Result, Sandbox};

use super::{CONFIG_MAPS, PINTLE, config_map, enforce, forbidding, refusal, wait_for_refusal};

const LEASE: &str = "/apis/coordination.k8s.io/v1/namespaces/kyverno/leases/kyverno";
const FLAGS: [&str; 2] = ["--roles=admission", "--shutdownDelay=1s"];

/// Runs `upheaval` while violations are attempted, none of which may be admitted. Gives the calls that failed.
fn under_load(sandbox: &Sandbox, upheaval: impl FnOnce() -> Result<()> + Send) -> Result<Vec<String>> {
    let attempts = AtomicUsize::new(0);
    thread::scope(|scope| {
        let upheaval = scope.spawn(|| {
            upheaval()?;
            let so_far = attempts.load(Ordering::Relaxed);
            sandbox.wait("more load", || Ok(attempts.load(Ordering::Relaxed) > so_far + 20))
        });
        let mut failures = Vec::new();
        while !upheaval.is_finished() {
            let message = refusal(sandbox, CONFIG_MAPS, &config_map("banned"))?.unwrap_or_default();
            assert!(!message.is_empty(), "a violation was admitted");
            failures.extend((!message.contains("not this one")).then_some(message));
            attempts.fetch_add(1, Ordering::Relaxed);
        }
        upheaval.join().unwrap().map(|()| failures)
    })
}

/// Takes the leader out of `replicas`, once one of them leads.
fn take_leader(sandbox: &Sandbox, replicas: &mut Vec<Replica>) -> Result<Replica> {
    let position =
        |lease: &pintle_value::Value| replicas.iter().position(|it| lease["spec"]["holderIdentity"] == it.name());
    let leader = position(&sandbox.wait_for(LEASE, |lease| position(lease).is_some())?).unwrap();
    Ok(replicas.remove(leader))
}

#[test]
fn renewal_restarts_and_a_killed_leader_admit_no_violation() -> Result<()> {
    let sandbox = &Sandbox::start()?;
    let mut replicas = (0..3).map(|_| sandbox.replica(PINTLE, &FLAGS)).collect::<Result<Vec<_>>>()?;
    enforce(sandbox, &forbidding("banned"))?;
    wait_for_refusal(sandbox, "banned", "not this one")?;

    let renewal = || {
        sandbox.call("DELETE", "/api/v1/namespaces/kyverno/secrets/kyverno-svc.kyverno.svc.kyverno-tls-ca", None)?;
        let renewed = |replica: &Replica| replica.log().matches("serving with a certificate").count() > 1;
        sandbox.wait("every replica to change its certificate", || Ok(replicas.iter().all(renewed)))
    };
    assert_eq!(under_load(sandbox, renewal)?, [""; 0]);

    under_load(sandbox, || {
        for _ in 0..replicas.len() {
            replicas.push(sandbox.replica(PINTLE, &FLAGS)?);
            assert!(replicas.remove(0).stop(sandbox)?.success());
        }
        Ok(())
    })?;
    under_load(sandbox, || {
        take_leader(sandbox, &mut replicas)?.kill();
        let successor = take_leader(sandbox, &mut replicas)?;
        replicas.push(successor);
        enforce(sandbox, &forbidding("later"))
    })?;
    assert!(take_leader(sandbox, &mut replicas)?.stop(sandbox)?.success());
    enforce(sandbox, &forbidding("last"))?;
    wait_for_refusal(sandbox, "last", "not this one")
}
