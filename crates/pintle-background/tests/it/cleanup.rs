//! Cleanup on a schedule, and by the TTL label.

use std::sync::Arc;

use pintle_value::{Value, json};

use crate::cluster::{Cluster, object, pass};

const HOURLY: &str = r#"
apiVersion: kyverno.io/v2
kind: ClusterCleanupPolicy
metadata: {name: hourly}
spec:
  schedule: "0 * * * *"
  match: {any: [{resources: {kinds: [Board]}}]}
  conditions: {all: [{key: "{{ target.data.state }}", operator: Equals, value: stale}]}
"#;

async fn add(cluster: &Arc<Cluster>, path: &str, content: Value) {
    cluster.apply(&object("Board", path, content)).await;
}

fn boards(cluster: &Cluster) -> Vec<String> {
    cluster.all("Board").iter().map(|board| board.name().into()).collect()
}

#[tokio::test(start_paused = true)]
async fn one_run_makes_up_for_downtime() {
    let cluster = Cluster::with(HOURLY).await;
    cluster.faults.lock().denied.push(("watch", "Board"));
    cluster.options.lock().ttl_interval = std::time::Duration::MAX;
    for (path, state) in [
        ("shop/stale", "stale"),
        ("shop/fresh", "fresh"),
        ("kube-system/filtered", "stale"),
    ] {
        add(&cluster, path, json!({"data": {"state": state}})).await;
    }
    let running = cluster.start_cleanup();
    pass(3000).await;
    assert_eq!(boards(&cluster), ["filtered", "fresh", "stale"]);

    drop(running);
    pass(5 * 3600).await;
    let _running = cluster.start_cleanup();
    pass(10).await;
    assert_eq!(boards(&cluster), ["filtered", "fresh"]);
    assert_eq!(
        cluster.read("ClusterCleanupPolicy", "hourly")["status"]["lastExecutionTime"],
        "2026-03-01T15:50:15Z"
    );
    let patches = cluster.calls("patch", "ClusterCleanupPolicy");
    pass(3600).await;
    assert_eq!(cluster.calls("patch", "ClusterCleanupPolicy"), patches + 1);
}

#[tokio::test(start_paused = true)]
async fn a_ttl_is_honoured_as_it_stands_and_once_the_right_is_given() {
    let cluster = Cluster::with("").await;
    let ttl = |ttl| json!({"metadata": {"labels": {"cleanup.kyverno.io/ttl": ttl}}});
    cluster.faults.lock().denied.push(("delete", "Board"));
    let _running = cluster.start_cleanup();
    for (path, lifetime) in [
        ("shop/past", "2020-01-01"),
        ("shop/soon", "5m"),
        ("shop/spared", "5m"),
        ("shop/odd", "x"),
    ] {
        add(&cluster, path, ttl(lifetime)).await;
    }
    pass(90).await;
    assert_eq!(boards(&cluster), ["odd", "past", "soon", "spared"]);

    cluster.faults.lock().denied.clear();
    pass(60).await;
    assert_eq!(boards(&cluster), ["odd", "soon", "spared"]);

    // The watch is too slow to show in time that the label has changed.
    cluster.delay_watches("Board", std::time::Duration::from_secs(600));
    add(&cluster, "shop/spared", ttl("1d")).await;
    pass(160).await;
    assert_eq!(boards(&cluster), ["odd", "spared"]);
}

#[tokio::test(start_paused = true)]
async fn operations_void_neither_a_match_nor_an_exclusion() {
    let policy = HOURLY.replace(
        "kinds: [Board]}}]}",
        "kinds: [Board], operations: [DELETE]}}]}\n  exclude: {any: [{resources: {names: [kept], operations: [DELETE]}}]}",
    );
    let cluster = Cluster::with(&policy).await;
    for path in ["shop/kept", "shop/other"] {
        add(&cluster, path, json!({"data": {"state": "stale"}})).await;
    }
    let _running = cluster.start_cleanup();
    pass(3600).await;
    assert_eq!(boards(&cluster), ["kept"]);
}

#[tokio::test(start_paused = true)]
async fn an_edited_schedule_makes_up_for_nothing() {
    let cluster = Cluster::with(&HOURLY.replace("0 * * * *", "0 0 29 2 *")).await;
    add(&cluster, "shop/stale", json!({"data": {"state": "stale"}})).await;
    let _running = cluster.start_cleanup();
    pass(3600 + 600).await;
    cluster.load(HOURLY).await;
    pass(2400).await;
    assert_eq!(boards(&cluster), ["stale"]);
    pass(1200).await;
    assert_eq!(boards(&cluster).len(), 0);
}
