//! Three replicas under load. Handover times are printed, and not asserted.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use jiff::Timestamp;
use pintle_sandbox::{Error, Replica, Result, Sandbox};
use pintle_value::Value;

use super::{AUTHORITY, CONFIG_MAPS, PINTLE, SECRETS, config_map, enforce, forbidding, refusal, wait_for_refusal};

const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/kyverno/leases";
const ROLES: [&str; 4] = [
    "kyverno-background-controller",
    "kyverno",
    "kyverno-reports-controller",
    "kyverno-cleanup-controller",
];
const FLAGS: [&str; 1] = ["--shutdownDelay=1s"];
const LOAD_PERIOD: Duration = Duration::from_millis(100);

/// Neither rule runs on existing triggers, so only its record can lead to a copy. The second waits for its source
/// throughout, which keeps a request pending at each handover.
const GENERATE: &str = r#"
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: generate}
spec:
  rules:
    - name: echo
      match: {any: [{resources: {kinds: [ConfigMap], names: ["trigger-*"]}}]}
      generate:
        {apiVersion: v1, kind: ConfigMap, namespace: default, name: "echo-{{ request.object.metadata.name }}", data: {}}
    - name: wait
      match: {any: [{resources: {kinds: [ConfigMap], names: [patient]}}]}
      generate:
        {synchronize: true, apiVersion: v1, kind: ConfigMap, namespace: default, name: awaited,
         clone: {namespace: default, name: late}}
"#;

/// Attempts violations, none of which may be admitted, and creates triggers.
struct Load<'a> {
    sandbox: &'a Sandbox,
    rounds: AtomicUsize,
    admitted: Vec<String>,
}

impl Load<'_> {
    /// Gives the calls that failed, as those to a replica that has just gone may.
    fn during(&mut self, upheaval: impl FnOnce() -> Result<()> + Send) -> Result<Vec<String>> {
        let Self {
            sandbox,
            rounds,
            admitted,
        } = self;
        thread::scope(|scope| {
            let upheaval = scope.spawn(|| {
                upheaval()?;
                let so_far = rounds.load(Ordering::Relaxed);
                sandbox.wait("more load", || Ok(rounds.load(Ordering::Relaxed) > so_far + 10))
            });
            let mut failures = Vec::new();
            while !upheaval.is_finished() {
                let message = refusal(sandbox, CONFIG_MAPS, &config_map("banned"))?.unwrap_or_default();
                assert!(!message.is_empty(), "a violation was admitted");
                failures.extend((!message.contains("not this one")).then_some(message));
                let name = format!("trigger-{}", rounds.fetch_add(1, Ordering::Relaxed));
                match sandbox.call("POST", CONFIG_MAPS, Some(&config_map(&name))) {
                    Ok(_) => admitted.push(name),
                    Err(Error::Status { code: 500, message, .. }) => failures.push(message),
                    Err(error) => return Err(error),
                }
                thread::sleep(LOAD_PERIOD);
            }
            upheaval.join().unwrap().map(|()| failures)
        })
    }
}

/// A Lease's spec, once one of `replicas` holds it.
fn held(sandbox: &Sandbox, lease: &str, replicas: &[Replica]) -> Result<Value> {
    let is_held = |lease: &Value| replicas.iter().any(|it| lease["spec"]["holderIdentity"] == it.name());
    Ok(sandbox.wait_for(&format!("{LEASES}/{lease}"), is_held)?["spec"].clone())
}

/// Ends a replica, and waits until the others hold every Lease.
fn end(sandbox: &Sandbox, replicas: &mut Vec<Replica>, position: usize, kill: bool) -> Result<()> {
    let before = ROLES.map(|lease| held(sandbox, lease, replicas));
    let replica = replicas.remove(position);
    let ended = Timestamp::now();
    let name = replica.name().to_owned();
    if kill {
        replica.kill();
    } else {
        assert!(replica.stop(sandbox)?.success());
    }
    for (lease, before) in ROLES.into_iter().zip(before) {
        let acquired: Timestamp = held(sandbox, lease, replicas)?["acquireTime"].text().parse().unwrap();
        if before?["holderIdentity"] == name.as_str() {
            let gap = acquired.duration_since(ended);
            let cause = if kill { "SIGKILL" } else { "SIGTERM" };
            println!("{lease} was taken over {:.2} s after {cause}", gap.as_secs_f64());
        }
    }
    Ok(())
}

#[test]
fn renewal_restarts_and_a_killed_leader_admit_no_violation_and_lose_no_work() -> Result<()> {
    let sandbox = &Sandbox::start()?;
    let mut replicas = (0..3)
        .map(|_| sandbox.replica(PINTLE, &FLAGS))
        .collect::<Result<Vec<_>>>()?;
    sandbox.load(GENERATE)?;
    enforce(sandbox, &forbidding("banned"))?;
    wait_for_refusal(sandbox, "banned", "not this one")?;
    sandbox.call("POST", CONFIG_MAPS, Some(&config_map("patient")))?;
    let mut load = Load {
        sandbox,
        rounds: AtomicUsize::new(0),
        admitted: Vec::new(),
    };

    let renewal = || {
        sandbox.call("DELETE", &format!("{SECRETS}/{AUTHORITY}"), None)?;
        let renewed = |replica: &Replica| replica.log().matches("serving with a certificate").count() > 1;
        sandbox.wait("every replica to change its certificate", || {
            Ok(replicas.iter().all(renewed))
        })
    };
    assert_eq!(load.during(renewal)?, [""; 0]);

    let in_restart = load.during(|| {
        (0..3).try_for_each(|_| {
            replicas.push(sandbox.replica(PINTLE, &FLAGS)?);
            end(sandbox, &mut replicas, 0, false)
        })
    })?;
    let in_kill = load.during(|| {
        let lease = held(sandbox, ROLES[0], &replicas)?;
        let leader = replicas
            .iter()
            .position(|it| lease["holderIdentity"] == it.name())
            .unwrap();
        end(sandbox, &mut replicas, leader, true)
    })?;
    println!(
        "{} triggers admitted; failed calls: {in_restart:?} in the restart, {in_kill:?} in the kill",
        load.admitted.len()
    );

    assert!(load.admitted.len() >= 30);
    sandbox.call("POST", CONFIG_MAPS, Some(&config_map("late")))?;
    for copy in load
        .admitted
        .iter()
        .map(|trigger| format!("echo-{trigger}"))
        .chain(["awaited".into()])
    {
        sandbox.wait_for(&format!("{CONFIG_MAPS}/{copy}"), |_| true)?;
    }
    enforce(sandbox, &forbidding("last"))?;
    wait_for_refusal(sandbox, "last", "not this one")
}
