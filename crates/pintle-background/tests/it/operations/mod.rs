//! What an operator sees of background work, and how they stop it.

mod history;
mod pause;
mod status;

use std::sync::Arc;

use pintle_background::status::{Details, Health, Summary};
use pintle_value::{Value, json};

use crate::cluster::{Cluster, object, pass};

const TEAMS: usize = 20;

/// Copies `default/registry` to each namespace that has a Board.
const COPY: &str = r#"
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: copy}
spec:
  rules:
    - name: registry
      match: {any: [{resources: {kinds: [Board], names: [team]}}]}
      generate:
        {generateExisting: true, synchronize: true, apiVersion: v1, kind: Secret, name: registry,
         namespace: "{{ request.namespace }}", clone: {namespace: default, name: registry}}
"#;

const RESTART: &str = r#"
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: restart}
spec:
  rules:
    - name: roll
      match: {any: [{resources: {kinds: [Secret], names: [database], operations: [UPDATE]}}]}
      mutate:
        targets: [{apiVersion: apps/v1, kind: Deployment, namespace: shop}]
        patchStrategicMerge: {spec: {template: {metadata: {annotations: {mark: "{{ random('[a-z]{12}') }}"}}}}}
"#;

const SWEEP: &str = r#"
apiVersion: kyverno.io/v2
kind: ClusterCleanupPolicy
metadata: {name: sweep}
spec:
  schedule: "0 * * * *"
  match: {any: [{resources: {kinds: [Board], namespaces: [scratch]}}]}
"#;

/// With a copy in each team's namespace, and the Deployment `shop/web` that reads `shop/database`.
async fn cluster() -> Arc<Cluster> {
    let cluster = Cluster::with("").await;
    for path in ["default/registry", "shop/database"] {
        rotate(&cluster, path, "b25l").await;
    }
    cluster
        .apply(&object("Deployment", "shop/web", json!({"spec": {"template": {}}})))
        .await;
    for team in 0..TEAMS {
        cluster
            .apply(&object("Board", &format!("team-{team}/team"), json!({})))
            .await;
    }
    cluster.load(&[COPY, RESTART].join("---")).await;
    pass(20).await;
    cluster
}

async fn rotate(cluster: &Arc<Cluster>, path: &str, token: &str) {
    cluster
        .apply(&object(
            "Secret",
            path,
            json!({"data": {"token": token, "user": "bWU="}}),
        ))
        .await;
}

/// Sets or, with null, removes a key of the main ConfigMap.
async fn configure(cluster: &Arc<Cluster>, key: &str, value: Value) {
    let mut patch = object("ConfigMap", "kyverno/kyverno", json!({}));
    patch.set(&["data"], json!({key: value}));
    cluster.apply(&patch).await;
}

fn copies_with(cluster: &Cluster, token: &str) -> usize {
    let is_it = |secret: &&Value| secret.namespace().starts_with("team-") && secret["data"]["token"] == token;
    cluster.all("Secret").iter().filter(is_it).count()
}

fn restarts(cluster: &Cluster) -> usize {
    cluster.background_writes("Deployment")
}

fn summary(cluster: &Cluster, kind: &str, policy: &str) -> Summary {
    json::from_value(&cluster.read(kind, policy)["status"]["sync"]).unwrap()
}

/// The state, and how many are in sync, pending, failing and in conflict.
fn counts(cluster: &Cluster, policy: &str) -> (Health, [usize; 4]) {
    let Summary {
        state,
        wanted,
        in_sync,
        pending,
        failing,
        conflicts,
        ..
    } = summary(cluster, "ClusterPolicy", policy);
    assert_eq!(wanted, in_sync + pending + failing + conflicts);
    (state, [in_sync, pending, failing, conflicts])
}

fn details(cluster: &Cluster, role: &str) -> Details {
    Details::read(&cluster.read("ConfigMap", &format!("kyverno/pintle-status-{role}"))).unwrap()
}
