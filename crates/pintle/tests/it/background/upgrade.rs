//! An upgrade from the release that wrote version 1 of the stored format, with its work half done.
//!
//! `PINTLE_RELEASED` names that release's binary. With `INSTA_UPDATE=always` the test also rewrites the fixture from
//! which `pintle-background` tests the same upgrade without that binary.

use std::process::Command;

use pintle_sandbox::{Replica, Sandbox};
use pintle_value::{Value, json, yaml};

use super::{REQUESTS, create, grant, patch, start, until_no_requests};

const FIXTURE: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/../pintle-background/tests/it/stored-by-version-1.yaml"
);
const SECRETS: &str = "/api/v1/namespaces/default/secrets";
const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/default/deployments";
const GENERATED: &str = "labelSelector=generate.kyverno.io/policy-name";

const POLICIES: &str = r#"
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: tenants}
spec:
  background: false
  rules:
    - name: registry
      match: &teams {any: [{resources: {kinds: [Namespace], names: ["team-*"]}}]}
      generate:
        {synchronize: true, apiVersion: v1, kind: Secret, namespace: &team "{{ request.object.metadata.name }}",
         name: registry, clone: {namespace: default, name: registry}}
    - name: password
      match: *teams
      generate:
        {synchronize: true, apiVersion: v1, kind: Secret, namespace: *team, name: password,
         data: {stringData: {password: "{{ random('[a-z]{12}') }}", made: "{{ time_now_utc() }}"}}}
    - name: maker
      match: *teams
      generate:
        {synchronize: true, apiVersion: v1, kind: ConfigMap, namespace: *team, name: "made-by-{{ request.userInfo.username }}"}
---
apiVersion: policies.kyverno.io/v1
kind: GeneratingPolicy
metadata: {name: everywhere}
spec:
  evaluation: {synchronize: {enabled: true}, generateExisting: {enabled: true}}
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [namespaces], resourceNames: [team-a, kube-system]}
  generate:
    - template:
        interpolate: cel
        value: |
          apiVersion: v1
          kind: ConfigMap
          metadata:
            name: everywhere
            namespace: (( object.metadata.name ))
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: restart}
spec:
  rules:
    - name: by-random
      match: {any: [{resources: {kinds: [Secret], names: [tls, database], operations: [UPDATE]}}]}
      mutate:
        targets: &readers
          - {apiVersion: apps/v1, kind: Deployment, namespace: default, selector: {matchLabels: {reads: "{{ request.name }}"}}}
        patchStrategicMerge: {spec: {template: {metadata: {annotations: {random: "{{ random('[a-z]{12}') }}"}}}}}
    - name: by-version
      match: {any: [{resources: {kinds: [Secret], names: [tls], operations: [UPDATE]}}]}
      mutate:
        targets: *readers
        patchStrategicMerge: {spec: {template: {metadata: {annotations: {version: "{{ request.object.metadata.resourceVersion }}"}}}}}
"#;

const FREEZE: &str = r#"
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: freeze}
spec:
  rules:
    - name: freeze
      match: {any: [{resources: {kinds: [Deployment], names: [frozen], operations: [UPDATE]}}]}
      validate: {failureAction: Enforce, deny: {}}
"#;

#[test]
#[ignore = "needs the released binary in PINTLE_RELEASED"]
fn from_the_released_binary() {
    let sandbox = Sandbox::start().unwrap();
    leave_work_half_done(&sandbox, &std::env::var("PINTLE_RELEASED").unwrap());
    if std::env::var("INSTA_UPDATE").is_ok_and(|mode| mode == "always") {
        std::fs::write(FIXTURE, dump(&sandbox)).unwrap();
    }
    let copies =
        || ["secrets", "configmaps"].map(|resource| items(&sandbox, &format!("/api/v1/{resource}?{GENERATED}")));
    let generations = || {
        items(&sandbox, DEPLOYMENTS)
            .iter()
            .map(Value::generation)
            .collect::<Vec<_>>()
    };
    let before = copies();
    assert_eq!(generations(), [1, 1, 3], "api, frozen, web");

    let _replica = start(&sandbox);
    until_no_requests(&sandbox);
    let ledgers = "/api/v1/namespaces/kyverno/configmaps?labelSelector=generate.kyverno.io/ledger";
    sandbox
        .wait_for(ledgers, |list| list["items"].items().len() == 4)
        .unwrap();
    assert_eq!((copies(), generations()), (before, vec![2, 3, 3]));
    patch(
        &sandbox,
        &format!("{SECRETS}/registry"),
        json!({"data": {"token": "dHdv"}}),
    );
    sandbox
        .wait_for("/api/v1/namespaces/team-a/secrets/registry", |copy| {
            copy["data"]["token"] == "dHdv"
        })
        .unwrap();
}

/// Leaves copies, a sealed request that has restarted `web` but not `frozen`, and one for `api` that has not run.
fn leave_work_half_done(sandbox: &Sandbox, released: &str) {
    grant(
        sandbox,
        "secrets",
        "",
        "secrets",
        &["get", "list", "watch", "create", "update", "delete"],
    );
    grant(
        sandbox,
        "deployments",
        "apps",
        "deployments",
        &["get", "list", "watch", "update"],
    );
    for name in ["registry", "tls", "database"] {
        create(
            sandbox,
            SECRETS,
            json!({"metadata": {"name": name}, "data": {"token": "b25l"}}),
        );
    }
    for (name, reads) in [("api", "database"), ("frozen", "tls"), ("web", "tls")] {
        let labels = json!({"reads": reads, "app": name});
        let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": name, "image": name}]}});
        let spec = json!({"replicas": 0, "paused": true, "selector": {"matchLabels": labels}, "template": template});
        create(
            sandbox,
            DEPLOYMENTS,
            json!({"metadata": {"name": name, "labels": labels}, "spec": spec}),
        );
    }
    let replica = start_released(sandbox, released, &[]);
    sandbox.load(&format!("{POLICIES}---{FREEZE}")).unwrap();
    create(sandbox, "/api/v1/namespaces", json!({"metadata": {"name": "team-a"}}));
    sandbox
        .wait_for(&format!("/api/v1/secrets?{GENERATED}"), |list| {
            list["items"].items().len() == 2
        })
        .unwrap();
    sandbox
        .wait_for(&format!("/api/v1/configmaps?{GENERATED}"), |list| {
            list["items"].items().len() == 3
        })
        .unwrap();
    until_no_requests(sandbox);
    patch(sandbox, &format!("{SECRETS}/tls"), json!({"data": {"token": "dHdv"}}));
    sandbox
        .wait_for(REQUESTS, |list| !list["items"][0]["status"]["message"].is_null())
        .unwrap();
    replica.kill();

    let webhook = start_released(sandbox, released, &["--roles=admission"]);
    patch(
        sandbox,
        &format!("{SECRETS}/database"),
        json!({"data": {"token": "dHdv"}}),
    );
    sandbox
        .call("DELETE", "/apis/kyverno.io/v1/clusterpolicies/freeze", None)
        .unwrap();
    webhook.stop(sandbox).unwrap();
    assert_eq!(items(sandbox, REQUESTS).len(), 2);
}

/// With the chart's flags, less those that it does not know.
fn start_released(sandbox: &Sandbox, released: &str, flags: &[&str]) -> Replica {
    let change = |command: &mut Command| {
        let mut older = Command::new(released);
        older.args(
            command
                .get_args()
                .filter(|flag| !flag.to_string_lossy().starts_with("--webhookToken")),
        );
        older
            .args(flags)
            .envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        *command = older;
    };
    sandbox.replica_with(released, change).unwrap()
}

fn items(sandbox: &Sandbox, path: &str) -> Vec<Value> {
    let list = sandbox.get(path).unwrap().unwrap();
    let typed = |item: &Value| {
        let mut item = item.clone();
        item.set(&["apiVersion"], list.api_version());
        item.set(&["kind"], list.kind().trim_end_matches("List"));
        item.unset(&["metadata", "managedFields"]);
        item
    };
    list["items"].items().iter().map(typed).collect()
}

fn dump(sandbox: &Sandbox) -> String {
    let paths = [
        "/api/v1/namespaces".into(),
        "/apis/kyverno.io/v1/clusterpolicies".into(),
        "/apis/policies.kyverno.io/v1/generatingpolicies".into(),
        "/api/v1/namespaces/kyverno/configmaps?labelSelector=generate.kyverno.io/ledger".into(),
        "/api/v1/namespaces/kyverno/secrets?fieldSelector=metadata.name%3Dpintle-background-key".into(),
        format!("/api/v1/secrets?{GENERATED}"),
        format!("/api/v1/configmaps?{GENERATED}"),
        SECRETS.into(),
        DEPLOYMENTS.into(),
        REQUESTS.into(),
    ];
    let objects = paths.iter().flat_map(|path: &String| items(sandbox, path));
    objects
        .map(|object| format!("---\n{}", yaml::to_string(&object)))
        .collect()
}
