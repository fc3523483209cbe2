//! Mutate-existing: loops, cached targets, and runs on the triggers that exist.

use std::sync::Arc;
use std::time::Duration;

use pintle_value::{json, yaml};

use crate::cluster::{Cluster, object, pass};

/// Adds a mark to each board in the trigger's namespace.
fn tally(trigger: &str, settings: &str) -> String {
    format!(
        r#"
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {{name: tally}}
spec:
  rules:
    - name: tally
      match: {{any: [{{resources: {{kinds: [{trigger}]}}}}]}}
      mutate:
        targets: [{{apiVersion: example.com/v1, kind: Board, namespace: shop}}]
        patchStrategicMerge: {{data: {{marks: "{{{{ target.data.marks }}}}x"}}}}
      {settings}
"#
    )
}

async fn add_board(cluster: &Arc<Cluster>, name: &str) {
    cluster
        .apply(&object(
            "Board",
            &format!("shop/{name}"),
            json!({"data": {"marks": "-"}}),
        ))
        .await;
}

async fn ring(cluster: &Arc<Cluster>, time: usize) {
    cluster
        .apply(&object(
            "ConfigMap",
            "shop/bell",
            json!({"data": {"rung": time.to_string()}}),
        ))
        .await;
}

fn marks(cluster: &Cluster, name: &str) -> usize {
    cluster.read("Board", &format!("shop/{name}"))["data"]["marks"]
        .text()
        .len()
        - 1
}

#[tokio::test(start_paused = true)]
async fn a_rule_that_triggers_itself_runs_once_or_up_to_the_cap() {
    for (settings, expected) in [("", 1), ("skipBackgroundRequests: false", 11)] {
        let cluster = Cluster::with(&tally("Board", settings)).await;
        add_board(&cluster, "own").await;
        pass(120).await;
        assert_eq!(marks(&cluster, "own"), expected);
        assert_eq!(cluster.has_failure("each triggered the next"), expected > 1);
    }
}

#[tokio::test(start_paused = true)]
async fn targets_come_from_a_watch_and_none_is_missed_while_it_lags() {
    let cluster = Cluster::with(&tally("ConfigMap", "")).await;
    add_board(&cluster, "old").await;
    for time in 0..10 {
        ring(&cluster, time).await;
        pass(2).await;
    }
    assert_eq!((marks(&cluster, "old"), cluster.calls("list", "Board")), (10, 2));

    cluster.delay_watches("Board", Duration::from_millis(300));
    add_board(&cluster, "new").await;
    ring(&cluster, 10).await;
    pass(5).await;
    assert_eq!((marks(&cluster, "old"), marks(&cluster, "new")), (11, 1));
}

#[tokio::test(start_paused = true)]
async fn a_finished_run_on_existing_triggers_is_repeated_only_by_the_period() {
    let cluster = Cluster::with("").await;
    add_board(&cluster, "board").await;
    ring(&cluster, 0).await;
    cluster
        .load(
            &tally("ConfigMap", "mutateExistingOnPolicyUpdate")
                .replace("kinds: [ConfigMap]", "kinds: [ConfigMap], namespaces: [shop]")
                .replace(
                    "      mutateExistingOnPolicyUpdate",
                    "  mutateExistingOnPolicyUpdate: true",
                ),
        )
        .await;
    let status = cluster.read("ClusterPolicy", "tally")["status"]["background"].clone();
    assert_eq!((status["state"].text(), marks(&cluster, "board")), ("Completed", 1));

    cluster.start_leader();
    pass(3500).await;
    assert_eq!(marks(&cluster, "board"), 1);
    pass(200).await;
    assert_eq!(marks(&cluster, "board"), 2);
}

#[tokio::test(start_paused = true)]
async fn a_mutation_that_appends_is_made_once_for_each_change_whatever_is_repeated() {
    let cluster = Cluster::with(&tally("ConfigMap", "")).await;
    add_board(&cluster, "board").await;
    cluster.faults.lock().denied.push(("delete", "UpdateRequest"));
    for time in 0..2 {
        ring(&cluster, time).await;
        pass(5).await;
    }
    for _ in 0..2 {
        cluster.start_leader();
        pass(10).await;
    }
    assert_eq!(marks(&cluster, "board"), 2);
    assert_eq!(cluster.all("UpdateRequest").len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_mutation_that_converges_leaves_no_receipt() {
    let cluster = Cluster::with(&tally("ConfigMap", "").replace("{{ target.data.marks }}", "-")).await;
    add_board(&cluster, "board").await;
    ring(&cluster, 0).await;
    pass(5).await;
    assert_eq!(marks(&cluster, "board"), 1);
    assert!(cluster.read("Board", "shop/board").annotations().is_null());
}

#[tokio::test(start_paused = true)]
async fn a_run_that_a_new_leader_begins_again_appends_once_for_each_trigger() {
    let cluster = Cluster::with("").await;
    add_board(&cluster, "board").await;
    for number in 0..100 {
        cluster.insert(object("ConfigMap", &format!("shop/bell-{number}"), json!({})));
    }
    let policy = tally("ConfigMap", "")
        .replace("kinds: [ConfigMap]", "kinds: [ConfigMap], namespaces: [shop]")
        .replace("\nspec:", "\nspec:\n  mutateExistingOnPolicyUpdate: true");
    cluster.apply(&yaml::parse(&policy).unwrap()).await;
    let half_done = async {
        while marks(&cluster, "board") < 50 {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), half_done).await.unwrap();
    assert!(marks(&cluster, "board") < 100);
    cluster.start_leader();
    pass(600).await;
    assert_eq!(marks(&cluster, "board"), 100);

    ring(&cluster, 0).await;
    pass(5).await;
    let board = cluster.read("Board", "shop/board");
    let receipts = board.annotations()["mutate.kyverno.io/receipts"].text();
    assert_eq!(receipts.split(',').count(), 16, "the run has finished");
}

const READ_BOARD: &str =
    "context: [{name: board, apiCall: {urlPath: /apis/example.com/v1/namespaces/shop/boards/board}}]";

#[tokio::test(start_paused = true)]
async fn a_rule_that_reads_its_target_by_a_call_makes_the_call_once_and_appends_once() {
    let cluster = Cluster::with(&tally("ConfigMap", READ_BOARD).replace("target.data", "board.data")).await;
    add_board(&cluster, "board").await;
    cluster.faults.lock().denied.push(("delete", "UpdateRequest"));
    ring(&cluster, 0).await;
    pass(5).await;
    assert_eq!(cluster.calls("get", "Board"), 1);
    cluster.start_leader();
    pass(10).await;
    assert_eq!(marks(&cluster, "board"), 1);
}

#[tokio::test(start_paused = true)]
async fn a_receipt_gives_a_rule_that_sets_all_annotations_nothing_to_change() {
    let policy = tally("ConfigMap", READ_BOARD).replace(
        r#"patchStrategicMerge: {data: {marks: "{{ target.data.marks }}x"}}"#,
        r#"patchesJson6902: '[{"op": "add", "path": "/metadata/annotations", "value": {"a": "{{ board.kind }}"}}]'"#,
    );
    let cluster = Cluster::with(&policy).await;
    add_board(&cluster, "board").await;
    for time in 0..3 {
        ring(&cluster, time).await;
        pass(5).await;
    }
    assert_eq!(cluster.read("Board", "shop/board").annotations()["a"], "Board");
    assert_eq!(cluster.calls("update", "Board"), 1);
}
