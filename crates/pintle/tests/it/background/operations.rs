//! An operator's night: a permission is revoked, a source is rotated, workloads restart and a Job is deleted. Each question
//! about it takes one command.

use pintle_sandbox::{Replica, Sandbox};
use pintle_value::{Value, json};

use super::{create, grant, patch, start, until_denied};
use crate::PINTLE;

const TEAMS: usize = 204;
const WORKLOADS: usize = 5;
const SOURCE: &str = "/api/v1/namespaces/default/secrets/registry";
const COPIES: &str = "/api/v1/secrets?labelSelector=generate.kyverno.io/policy-name%3Dregistry";
const POLICY: &str = "/apis/kyverno.io/v1/clusterpolicies/registry";
const VERBS: [&str; 6] = ["get", "list", "watch", "create", "delete", "update"];

const CLEANUP_ROLE: &str = r#"
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: clean-jobs, labels: {rbac.kyverno.io/aggregate-to-cleanup-controller: "true"}}
rules: [{apiGroups: [batch], resources: [jobs], verbs: [list, watch, delete]}]
"#;

const POLICIES: &str = r#"
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: registry}
spec:
  rules:
    - name: copy
      match: {any: [{resources: {kinds: [Namespace], names: ["team-*"]}}]}
      generate:
        {generateExisting: true, synchronize: true, apiVersion: v1, kind: Secret, name: registry,
         namespace: "{{ request.object.metadata.name }}", clone: {namespace: default, name: registry}}
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: restart}
spec:
  rules:
    - name: readers
      match: {any: [{resources: {kinds: [Secret], names: [database], operations: [UPDATE]}}]}
      mutate:
        targets: [{apiVersion: apps/v1, kind: Deployment, namespace: default}]
        patchStrategicMerge: {spec: {template: {metadata: {annotations: {restart: "{{ random('[a-z]{12}') }}"}}}}}
---
apiVersion: policies.kyverno.io/v1
kind: DeletingPolicy
metadata: {name: sweep}
spec:
  schedule: "0 0 1 1 *"
  matchConstraints: {resourceRules: [{apiGroups: [batch], apiVersions: [v1], resources: [jobs]}]}
"#;

/// The exit code, and what was printed.
fn pintle(sandbox: &Sandbox, line: &str) -> (i32, String) {
    let output = sandbox.command(PINTLE).args(line.split(' ')).output().unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    )
}

fn until_printed(sandbox: &Sandbox, line: &str, text: &str) -> String {
    let printed = sandbox.wait(text, || Ok(pintle(sandbox, line).1.contains(text)));
    let (_, last) = pintle(sandbox, line);
    assert!(printed.is_ok(), "no {text:?} in:\n{last}");
    last
}

fn until_event(sandbox: &Sandbox, namespace: &str, reason: &str, name: &str) -> String {
    let path =
        format!("/api/v1/namespaces/{namespace}/events?fieldSelector=reason%3D{reason},involvedObject.name%3D{name}");
    let events = sandbox
        .wait_for(&path, |list| !list["items"].items().is_empty())
        .unwrap();
    assert_eq!(events["items"].items().len(), 1);
    events["items"][0]["message"].text().into()
}

fn copies_with(sandbox: &Sandbox, token: &str) -> usize {
    let list = sandbox.call("GET", COPIES, None).unwrap();
    list["items"]
        .items()
        .iter()
        .filter(|copy| copy["data"]["token"] == token)
        .count()
}

fn template() -> Value {
    json!({"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [{"name": "web", "image": "example.com/web"}]}})
}

#[test]
fn each_question_takes_one_command() {
    let sandbox = Sandbox::start().unwrap();
    grant(&sandbox, "secrets", "", "secrets", &VERBS);
    grant(&sandbox, "deployments", "apps", "deployments", &VERBS);
    for team in 0..TEAMS {
        create(
            &sandbox,
            "/api/v1/namespaces",
            json!({"metadata": {"name": format!("team-{team}")}}),
        );
    }
    for name in ["registry", "database"] {
        let secret = json!({"metadata": {"name": name}, "data": {"token": "b25l"}});
        create(&sandbox, "/api/v1/namespaces/default/secrets", secret);
    }
    sandbox.load(CLEANUP_ROLE).unwrap();
    let replica = start(&sandbox);
    sandbox.load(POLICIES).unwrap();
    let (code, printed) = pintle(&sandbox, "status --watch --timeout 2m");
    assert!(code == 0 && printed.contains("Everything is in sync."), "{printed}");
    assert!(printed.contains("no Synced condition for `kubectl wait`"), "{printed}");
    assert_eq!(copies_with(&sandbox, "b25l"), TEAMS);
    let (code, printed) = pintle(&sandbox, "status reload");
    assert!(code == 1 && printed.contains("pintle.reload.enabled"), "{printed}");

    stale_copies_are_seen(&sandbox, &replica);
    a_pause_holds_the_work(&sandbox);
    restarts_and_deletions_are_explained(&sandbox, replica);
}

fn stale_copies_are_seen(sandbox: &Sandbox, replica: &Replica) {
    grant(sandbox, "secrets", "", "secrets", &VERBS[..5]);
    until_denied(sandbox, "update", "secrets");
    patch(sandbox, SOURCE, json!({"data": {"token": "dHdv"}}));

    let printed = until_printed(sandbox, "status", "204 failing, of ClusterPolicy registry");
    assert_eq!(printed.matches("/registry\n").count(), TEAMS, "{printed}");
    assert!(printed.contains("resources: [secrets], verbs: [update]"), "{printed}");
    let codes =
        ["", " restart", " -n team-7", " -n default", " registri"].map(|it| pintle(sandbox, &format!("status{it}")).0);
    assert_eq!(codes, [2, 0, 2, 0, 1]);
    let status = json::parse(&pintle(sandbox, "status registry -n team-7 -o json").1).unwrap();
    assert_eq!(
        status["policies"][0]["causes"][0]["objects"],
        json!(["team-7/registry"])
    );

    let row = sandbox
        .kubectl(&["get", "clusterpolicy", "registry", "--no-headers"])
        .unwrap();
    assert!(
        row.split_whitespace()
            .collect::<Vec<_>>()
            .ends_with(&["Failing", "204", "0", "0", "204", "0"]),
        "{row}"
    );
    assert!(until_event(sandbox, "team-7", "SyncFailed", "registry").contains("the permission is missing"));
    let metrics = replica.metrics(sandbox).unwrap();
    assert!(
        metrics.contains(r#"policy_name="registry",state="failing"} 204"#),
        "{metrics}"
    );
}

fn a_pause_holds_the_work(sandbox: &Sandbox) {
    assert_eq!(pintle(sandbox, "pause"), (0, "Paused all background work.\n".into()));
    sandbox
        .wait_for(POLICY, |policy| policy["status"]["sync"]["state"] == "Paused")
        .unwrap();
    grant(sandbox, "secrets", "", "secrets", &VERBS);
    patch(sandbox, SOURCE, json!({"data": {"token": "dGhyZWU="}}));
    create(sandbox, "/api/v1/namespaces", json!({"metadata": {"name": "team-new"}}));
    until_printed(sandbox, "status registry", "205 pending, of ClusterPolicy registry");
    let (code, plan) = pintle(sandbox, "plan --resume");
    assert!(
        code == 2 && plan.ends_with("Plan: 1 to create, 204 to update.\n"),
        "{plan}"
    );

    assert_eq!(pintle(sandbox, "pause registry").0, 0);
    assert!(
        pintle(sandbox, "resume")
            .1
            .contains("ClusterPolicy registry stays paused")
    );
    until_printed(sandbox, "status restart", "Everything is in sync.");
    assert_eq!(copies_with(sandbox, "b25l"), TEAMS);

    patch(
        sandbox,
        "/api/v1/namespaces/kyverno/configmaps/kyverno",
        json!({"data": {"syncedCondition": "true"}}),
    );
    assert_eq!(
        pintle(sandbox, "resume clusterpolicy/registry"),
        (0, "Resumed ClusterPolicy registry.\n".into())
    );
    sandbox
        .kubectl(&[
            "wait",
            "--for=condition=Synced",
            "--timeout=2m",
            "cpol/registry",
            "dpol/sweep",
        ])
        .unwrap();
    assert_eq!(copies_with(sandbox, "dGhyZWU="), TEAMS + 1);
}

fn restarts_and_deletions_are_explained(sandbox: &Sandbox, replica: Replica) {
    for number in 0..WORKLOADS {
        let spec = json!({"replicas": 0, "selector": {"matchLabels": {"app": "web"}}, "template": template()});
        let deployment = json!({"metadata": {"name": format!("web-{number}")}, "spec": spec});
        create(sandbox, "/apis/apps/v1/namespaces/default/deployments", deployment);
    }
    patch(
        sandbox,
        "/api/v1/namespaces/default/secrets/database",
        json!({"data": {"token": "c2VzYW1l"}}),
    );
    let message = until_event(sandbox, "default", "Restarted", "web-4");
    let (why, user) = message.split_once("; user ").unwrap();
    let rule = "by ClusterPolicy restart, rule readers: UPDATE of its trigger; trigger Secret default/database";
    assert_eq!(why, format!("restarted Deployment default/web-4 {rule}"));
    assert!(user.ends_with("; changed data.token"), "{user}");

    let mut pod = template();
    pod.set(&["spec", "restartPolicy"], "Never");
    let metadata = json!({"name": "report", "labels": {"cleanup.kyverno.io/ttl": "1s"}});
    let job = json!({"metadata": metadata, "spec": {"suspend": true, "template": pod}});
    create(sandbox, "/apis/batch/v1/namespaces/default/jobs", job);
    assert!(
        until_event(sandbox, "default", "Deleted", "report").contains("by ttl: cleanup.kyverno.io/ttl=1s has run out")
    );
    until_printed(sandbox, "history job/report", "deleted Job default/report");
    let log = replica.log();
    assert_eq!(
        log.lines()
            .filter(|line| line.contains("restarted") && line.contains("data.token"))
            .count(),
        WORKLOADS
    );

    replica.stop(sandbox).unwrap();
    let (code, printed) = pintle(sandbox, "status");
    assert!(
        code == 2 && printed.contains("No replica has run the background controller"),
        "{printed}"
    );
    assert!(printed.contains("205 of 205 objects in sync"), "{printed}");
    let (_, history) = pintle(sandbox, "history deploy/web-4 -n default");
    assert!(history.contains(rule) && history.lines().count() == 2, "{history}");
    assert_eq!(
        pintle(sandbox, "history secret/database").1.lines().count(),
        2 * WORKLOADS
    );
    let (_, all) = pintle(sandbox, "history -o json");
    assert!(
        !["c2VzYW1l", "sesame", "dGhyZWU="]
            .iter()
            .any(|value| all.contains(value) || log.contains(value))
    );
    assert_eq!(pintle(sandbox, "history deploymnet/web").0, 1);
}
