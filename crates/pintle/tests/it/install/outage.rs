//! `helm upgrade` and `helm uninstall` while Pintle is down, with a policy on what the chart itself holds.

use pintle_sandbox::{ControlPlane, Result, Sandbox};

use super::{CHART, PINTLE, helm, hook, webhooks};

const RELEASE: [&str; 3] = ["kyverno", CHART, "--namespace=kyverno"];
const POLICY: &str = "
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: owned}
spec:
  rules:
  - name: owner
    match: {any: [{resources: {kinds: [ClusterRole, ClusterRoleBinding]}}]}
    validate: {failureAction: Enforce, message: unowned, pattern: {metadata: {labels: {owner: '?*'}}}}
";

#[test]
fn a_policy_on_cluster_roles_stops_neither() -> Result<()> {
    let plane = ControlPlane::start()?;
    helm(&plane, &[&["install", "--create-namespace"], &RELEASE[..]].concat())?;
    let sandbox = Sandbox::adopt(plane);
    let replica = sandbox.replica(PINTLE, &[])?;
    sandbox.apply(POLICY)?;
    let refusal = |name: &str| {
        let role = format!("{{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {{{name}}}}}");
        let created = sandbox.run(
            "kubectl",
            &["create", "--dry-run=server", "--filename=-"],
            &format!("---\n{role}"),
        );
        created.err().map(|error| error.to_string()).unwrap_or_default()
    };
    sandbox.wait("the policy", || Ok(refusal("name: other").contains("unowned")))?;
    assert!(refusal("generateName: other-").contains("unowned"));
    replica.kill();
    assert!(refusal("name: other").contains("failed calling webhook"));

    let (succeeded, printed) = hook(&sandbox, "pre-upgrade", &RELEASE)?;
    assert!(succeeded, "{printed}");
    // A new version changes a label of every object.
    helm(
        &sandbox,
        &[&["upgrade", "--set=customLabels.next=version"], &RELEASE[..]].concat(),
    )?;
    let (succeeded, printed) = hook(&sandbox, "pre-delete", &RELEASE)?;
    assert!(succeeded, "{printed}");
    helm(&sandbox, &["uninstall", "kyverno", "--namespace=kyverno"])?;
    assert_eq!(webhooks(&sandbox)?, "");
    Ok(())
}
