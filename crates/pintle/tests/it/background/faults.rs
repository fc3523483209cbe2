//! Crashes, downtime, revoked permissions and deleted policies, one after the other in one cluster.

use std::collections::BTreeMap;

use pintle_sandbox::{Replica, Sandbox};
use pintle_value::{Value, json};

use super::{REQUESTS, create, grant, patch, start, until_denied, until_no_requests};

const TEAMS: usize = 40;
const SOURCE: &str = "/api/v1/namespaces/default/secrets/registry";
const COPIES: &str = "/api/v1/secrets?labelSelector=generate.kyverno.io/policy-name%3Dregistry";
const POLICY_PATH: &str = "/apis/kyverno.io/v1/clusterpolicies/registry";
const ALL_VERBS: [&str; 6] = ["get", "list", "watch", "create", "update", "delete"];

const POLICY: &str = r#"
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: registry}
spec:
  failurePolicy: Ignore
  rules:
    - name: copy
      match: {any: [{resources: {kinds: [Namespace], names: ["team-*"]}}]}
      generate:
        {generateExisting: true, synchronize: true, apiVersion: v1, kind: Secret, name: registry,
         namespace: "{{ request.object.metadata.name }}", clone: {namespace: default, name: registry}}
"#;

const RESTART: &str = r#"
apiVersion: apps/v1
kind: Deployment
metadata: {namespace: default, name: web}
spec:
  replicas: 0
  selector: {matchLabels: {app: web}}
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: web, image: example.com/web}]}}
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: restart}
spec:
  rules:
    - name: restart
      match: {any: [{resources: {kinds: [Secret], names: [database], operations: [UPDATE]}}]}
      mutate:
        targets: [{apiVersion: apps/v1, kind: Deployment, namespace: default, name: web}]
        patchStrategicMerge: {spec: {template: {metadata: {annotations: {restart: "{{ random('[a-z]{12}') }}"}}}}}
"#;

/// The UID of the copy in each namespace.
type Copies = BTreeMap<String, String>;

#[test]
fn nothing_is_lost_or_doubled() {
    let sandbox = Sandbox::start().unwrap();
    grant(&sandbox, "copy-secrets", "", "secrets", &ALL_VERBS);
    let (replica, mut copies) = killed_in_a_fan_out(&sandbox);
    let replica = source_changed_while_down(&sandbox, replica, &copies);
    terminating_namespace(&sandbox, &mut copies);
    right_revoked_and_returned(&sandbox, &replica, &copies);
    policy_deleted_and_recreated(&sandbox, &copies);
    killed_after_admission(&sandbox, replica);
}

fn copies(list: &Value) -> Copies {
    list["items"]
        .items()
        .iter()
        .map(|copy| (copy.namespace().into(), copy.uid().into()))
        .collect()
}

fn until_copies_hold(sandbox: &Sandbox, count: usize, token: &str) -> Copies {
    let done = |list: &Value| {
        list["items"]
            .items()
            .iter()
            .filter(|copy| copy["data"]["token"] == token)
            .count()
            == count
    };
    copies(&sandbox.wait_for(COPIES, done).unwrap())
}

fn killed_in_a_fan_out(sandbox: &Sandbox) -> (Replica, Copies) {
    for team in 0..TEAMS {
        create(
            sandbox,
            "/api/v1/namespaces",
            json!({"metadata": {"name": format!("team-{team}")}}),
        );
    }
    let source = json!({"metadata": {"name": "registry"}, "data": {"token": "b25l"}});
    create(sandbox, "/api/v1/namespaces/default/secrets", source);
    // A quota holds up the last copy, so that the fan-out cannot end before the kill.
    let quotas = "/api/v1/namespaces/team-9/resourcequotas";
    create(
        sandbox,
        quotas,
        json!({"metadata": {"name": "none"}, "spec": {"hard": {"secrets": "0"}}}),
    );
    sandbox
        .wait_for(&format!("{quotas}/none"), |quota| !quota["status"]["used"].is_null())
        .unwrap();
    let replica = start(sandbox);
    sandbox.apply(POLICY).unwrap();
    let before = copies(
        &sandbox
            .wait_for(COPIES, |list| !list["items"].items().is_empty())
            .unwrap(),
    );
    replica.kill();
    assert_ne!(
        sandbox.get(POLICY_PATH).unwrap().unwrap()["status"]["background"]["state"],
        "Completed"
    );

    sandbox.call("DELETE", &format!("{quotas}/none"), None).unwrap();
    let replica = start(sandbox);
    sandbox
        .wait_for(POLICY_PATH, |policy| {
            policy["status"]["background"]["state"] == "Completed"
        })
        .unwrap();
    let after = until_copies_hold(sandbox, TEAMS, "b25l");
    assert!(before.iter().all(|(namespace, uid)| after.get(namespace) == Some(uid)));
    (replica, after)
}

fn source_changed_while_down(sandbox: &Sandbox, replica: Replica, copies: &Copies) -> Replica {
    replica.stop(sandbox).unwrap();
    patch(sandbox, SOURCE, json!({"data": {"token": "dHdv"}}));
    let replica = start(sandbox);
    assert_eq!(until_copies_hold(sandbox, TEAMS, "dHdv"), *copies);
    replica
}

fn terminating_namespace(sandbox: &Sandbox, copies: &mut Copies) {
    let held = json!({"metadata": {"name": "held", "finalizers": ["example.com/hold"]}});
    create(sandbox, "/api/v1/namespaces/team-0/configmaps", held);
    sandbox.call("DELETE", "/api/v1/namespaces/team-0", None).unwrap();
    copies.remove("team-0");
    sandbox.wait_for(COPIES, |list| self::copies(list) == *copies).unwrap();
    patch(sandbox, SOURCE, json!({"data": {"token": "dGhyZWU="}}));
    assert_eq!(until_copies_hold(sandbox, copies.len(), "dGhyZWU="), *copies);
    until_no_requests(sandbox);
}

fn right_revoked_and_returned(sandbox: &Sandbox, replica: &Replica, copies: &Copies) {
    grant(sandbox, "copy-secrets", "", "secrets", &["delete"]);
    until_denied(sandbox, "update", "secrets");
    patch(sandbox, SOURCE, json!({"data": {"token": "Zm91cg=="}}));
    let names_remedy = |event: &Value| {
        [
            "Secret team-",
            "aggregate-to-background-controller",
            "resources: [secrets]",
        ]
        .iter()
        .all(|it| event["message"].text().contains(it))
    };
    let events = "/api/v1/namespaces/default/events?fieldSelector=reason%3DPolicyError";
    sandbox
        .wait_for(events, |list| list["items"].items().iter().any(names_remedy))
        .unwrap();
    let waiting = || {
        let metrics = replica.metrics(sandbox)?;
        let value = |name: &str| {
            metrics
                .lines()
                .find(|row| row.starts_with(name))?
                .rsplit(' ')
                .next()?
                .parse()
                .ok()
        };
        Ok(["depth", "age_seconds"].map(|gauge| value(&format!("kyverno_background_queue_{gauge}{{")) > Some(0.0)))
    };
    sandbox
        .wait("the waiting work to show in the metrics", || {
            waiting().map(|it| it == [true; 2])
        })
        .unwrap();
    grant(sandbox, "copy-secrets", "", "secrets", &ALL_VERBS);
    assert_eq!(until_copies_hold(sandbox, copies.len(), "Zm91cg=="), *copies);
    sandbox
        .wait("the metrics to show no waiting work", || {
            waiting().map(|it| it == [false; 2])
        })
        .unwrap();
}

fn policy_deleted_and_recreated(sandbox: &Sandbox, copies: &Copies) {
    sandbox.call("DELETE", POLICY_PATH, None).unwrap();
    let ledgers = "/api/v1/namespaces/kyverno/configmaps?labelSelector=generate.kyverno.io/ledger";
    sandbox
        .wait_for(ledgers, |list| list["items"].items().is_empty())
        .unwrap();
    patch(sandbox, SOURCE, json!({"data": {"token": "Zml2ZQ=="}}));
    sandbox.apply(&POLICY.replace("generateExisting: true, ", "")).unwrap();
    assert_eq!(until_copies_hold(sandbox, copies.len(), "Zml2ZQ=="), *copies);
}

fn killed_after_admission(sandbox: &Sandbox, replica: Replica) {
    let secret = "/api/v1/namespaces/default/secrets/database";
    let web = "/apis/apps/v1/namespaces/default/deployments/web";
    grant(
        sandbox,
        "restart-deployments",
        "apps",
        "deployments",
        &["get", "update"],
    );
    create(
        sandbox,
        "/api/v1/namespaces/default/secrets",
        json!({"metadata": {"name": "database"}}),
    );
    sandbox.load(RESTART).unwrap();
    patch(
        sandbox,
        &format!("{secret}?dryRun=All"),
        json!({"data": {"password": "ZHJ5"}}),
    );
    assert_eq!(sandbox.get(REQUESTS).unwrap().unwrap()["items"].items().len(), 0);

    patch(sandbox, secret, json!({"data": {"password": "aHVudGVyMg=="}}));
    replica.kill();
    assert!(
        !sandbox
            .get(REQUESTS)
            .unwrap()
            .unwrap()
            .to_string()
            .contains("aHVudGVyMg==")
    );
    let _replica = start(sandbox);
    until_no_requests(sandbox);
    assert_eq!(sandbox.get(web).unwrap().unwrap().generation(), 2);
}
