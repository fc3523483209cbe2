//! What is recorded at admission, and what becomes of the record.

use std::sync::Arc;

use pintle_value::json;

use crate::cluster::{Admission, Cluster, object, pass, throttled, unavailable};

/// Posts a Secret's data on a board, with a mark that is new for each change.
const POST: &str = r#"
{apiVersion: example.com/v1, kind: Board, metadata: {namespace: shop, name: board}, data: {}}
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: post}
spec:
  rules:
    - name: post
      match: {any: [{resources: {kinds: [Secret]}}]}
      mutate:
        targets: [{apiVersion: example.com/v1, kind: Board, namespace: shop, name: board}]
        patchStrategicMerge:
          data: {posted: "{{ request.object.data.key }}", mark: "{{ random('[a-z]{12}') }}"}
"#;

async fn write(cluster: &Arc<Cluster>, key: &str) -> Admission {
    cluster
        .apply(&object("Secret", "shop/token", json!({"data": {"key": key}})))
        .await
}

fn posted(cluster: &Cluster) -> String {
    cluster.read("Board", "shop/board")["data"]["posted"].text().into()
}

/// No UpdateRequest is left, and the board shows this key.
#[track_caller]
fn assert_finished_with(cluster: &Cluster, key: &str) {
    let left = cluster.all("UpdateRequest");
    assert!(left.is_empty(), "{left:?}");
    assert_eq!(posted(cluster), key);
}

#[tokio::test(start_paused = true)]
async fn a_secret_is_sealed_and_still_read_by_a_role_that_may_not_get_it() {
    let cluster = Cluster::with(POST).await;
    cluster.kill_leader();
    cluster.faults.lock().denied.push(("get", "Secret"));
    for key in ["Zmlyc3Q=", "c2Vjb25k", "dGhpcmQ="] {
        write(&cluster, key).await;
        assert!(
            cluster
                .all("UpdateRequest")
                .iter()
                .all(|request| !request.to_string().contains(key))
        );
    }
    assert_eq!(cluster.all("UpdateRequest").len(), 3);
    cluster.faults.lock().scripted.push(("update", "Board", unavailable()));
    cluster.start_leader();
    pass(5).await;
    assert_eq!(posted(&cluster), "dGhpcmQ=");
    assert_eq!(cluster.all("UpdateRequest").len(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_refused_write_fails_and_a_later_attempt_at_it_is_not_lost() {
    let cluster = Cluster::with(POST).await;
    write(&cluster, "b25l").await;
    pass(1).await;
    cluster.faults.lock().refusing = true;
    write(&cluster, "dHdv").await;
    write(&cluster, "dHdv").await;
    pass(40).await;
    let states: Vec<_> = cluster
        .all("UpdateRequest")
        .iter()
        .map(|request| request["status"]["state"].clone())
        .collect();
    assert_eq!((states, posted(&cluster)), (vec![json!("Failed")], "b25l".into()));

    cluster.faults.lock().refusing = false;
    write(&cluster, "dHdv").await;
    pass(60).await;
    assert_finished_with(&cluster, "dHdv");
}

#[tokio::test(start_paused = true)]
async fn a_record_that_cannot_be_stored_gives_a_warning_and_is_stored_later() {
    let cluster = Cluster::with(POST).await;
    cluster.faults.lock().denied.push(("create", "UpdateRequest"));
    assert_eq!(write(&cluster, "b25l").await, Admission::Delayed);
    pass(10).await;
    assert_eq!(posted(&cluster), "");
    cluster.faults.lock().denied.clear();
    pass(20).await;
    assert_eq!(posted(&cluster), "b25l");
}

#[tokio::test(start_paused = true)]
async fn work_that_is_done_again_after_a_crash_writes_nothing_new() {
    let cluster = Cluster::with(POST).await;
    cluster.faults.lock().denied.push(("delete", "UpdateRequest"));
    write(&cluster, "b25l").await;
    pass(1).await;
    let board = cluster.read("Board", "shop/board");
    cluster.faults.lock().denied.clear();
    cluster.start_leader();
    pass(5).await;
    assert_eq!(
        (cluster.read("Board", "shop/board"), cluster.all("UpdateRequest")),
        (board, vec![])
    );
    assert_eq!(cluster.calls("get", "Board"), 2);
}

#[tokio::test(start_paused = true)]
async fn requests_do_not_pile_up_behind_a_missing_right() {
    let cluster = Cluster::with(POST).await;
    cluster.faults.lock().denied.push(("update", "Board"));
    for change in 0..50 {
        write(&cluster, &format!("key{change}")).await;
        pass(1).await;
    }
    let requests = cluster.all("UpdateRequest");
    assert_eq!(requests.len(), 1);
    let message = requests[0]["status"]["message"].text();
    assert!(
        message.starts_with("cannot update Board shop/board") && message.contains("verbs: [update]"),
        "{message}"
    );
    cluster.faults.lock().denied.clear();
    pass(70).await;
    assert_finished_with(&cluster, "key49");
}

#[tokio::test(start_paused = true)]
async fn a_retry_waits_as_long_as_the_server_asks() {
    let cluster = Cluster::with(POST).await;
    cluster.faults.lock().scripted.push(("update", "Board", throttled(20)));
    write(&cluster, "b25l").await;
    pass(19).await;
    assert_eq!(cluster.calls("update", "Board"), 1);
    pass(2).await;
    assert_eq!(posted(&cluster), "b25l");
}

#[tokio::test(start_paused = true)]
async fn an_update_that_changes_nothing_restarts_nothing() {
    let cluster = Cluster::with("").await;
    write(&cluster, "b25l").await;
    cluster.load(POST).await;
    write(&cluster, "b25l").await;
    pass(5).await;
    assert_eq!(
        (cluster.calls("create", "UpdateRequest"), posted(&cluster)),
        (0, String::new())
    );
}

#[tokio::test(start_paused = true)]
async fn a_backlog_larger_than_one_list_is_worked_off() {
    let cluster = Cluster::new(0);
    for number in 0..2_010 {
        let resource = json!({"apiVersion": "v1", "kind": "Secret", "namespace": "shop", "name": "token", "uid": "1"});
        let request = json!({
            "apiVersion": "kyverno.io/v2", "kind": "UpdateRequest",
            "metadata": {"namespace": "kyverno", "name": format!("ur-{number}")},
            "spec": {"requestType": "mutate", "policy": "deleted", "rule": "post", "resource": resource},
        });
        cluster.apply(&request).await;
    }
    cluster.start_leader();
    pass(120).await;
    assert_eq!(cluster.all("UpdateRequest").len(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_request_that_is_stored_late_does_not_undo_a_later_one() {
    for denied in [vec![], vec![("get", "Secret")]] {
        let cluster = Cluster::with(POST).await;
        write(&cluster, "Zmlyc3Q=").await;
        cluster.faults.lock().denied = [denied.clone(), vec![("create", "UpdateRequest")]].concat();
        assert_eq!(write(&cluster, "b2xk").await, Admission::Delayed);
        pass(20).await;
        cluster.faults.lock().denied = denied;
        write(&cluster, "bmV3").await;
        pass(120).await;
        assert_finished_with(&cluster, "bmV3");
    }
}

#[tokio::test(start_paused = true)]
async fn a_trigger_too_large_to_record_gives_an_error_if_it_cannot_be_read() {
    let cluster = Cluster::with(POST).await;
    cluster.faults.lock().denied.push(("get", "Secret"));
    write(&cluster, &"A".repeat(600_000)).await;
    pass(5).await;
    assert!(cluster.has_failure("too large"));
    assert_eq!(posted(&cluster), "");
}

#[tokio::test(start_paused = true)]
async fn requests_that_kyverno_left_are_carried_out() {
    let cluster = Cluster::with("").await;
    write(&cluster, "b25l").await;
    cluster.load(POST).await;
    let uid = cluster.read("Secret", "shop/token").uid().to_owned();
    for (name, policy) in [("ur-pending", "post"), ("ur-orphaned", "deleted")] {
        let resource = json!({"apiVersion": "v1", "kind": "Secret", "namespace": "shop", "name": "token", "uid": uid});
        let request = json!({
            "apiVersion": "kyverno.io/v2", "kind": "UpdateRequest", "metadata": {"namespace": "kyverno", "name": name},
            "spec": {"requestType": "mutate", "policy": policy, "rule": "post", "resource": resource, "context": {}},
            "status": {"state": "Pending"},
        });
        cluster.apply(&request).await;
    }
    pass(5).await;
    assert_finished_with(&cluster, "b25l");
}

#[tokio::test(start_paused = true)]
async fn each_update_shows_a_rule_a_resource_version_that_it_has_not_seen() {
    let policy = POST
        .replace("object.data.key", "object.metadata.resourceVersion")
        .replace("random('[a-z]{12}')", "'same'");
    let on_update = policy.replace("kinds: [Secret]", "kinds: [Secret], operations: [UPDATE]");
    for (policy, seen) in [(on_update, 0), (policy, 1)] {
        let cluster = Cluster::with(&policy).await;
        let mut versions = Vec::new();
        for key in ["b25l", "dHdv"] {
            write(&cluster, key).await;
            pass(5).await;
            versions.push(cluster.read("Secret", "shop/token").resource_version().to_owned());
        }
        assert_eq!(posted(&cluster), versions[seen]);
        cluster
            .apply(&object("Board", "shop/board", json!({"data": {"posted": versions[1]}})))
            .await;
        write(&cluster, "dGhyZWU=").await;
        pass(5).await;
        assert_eq!(
            posted(&cluster),
            cluster.read("Secret", "shop/token").resource_version()
        );
    }
}
