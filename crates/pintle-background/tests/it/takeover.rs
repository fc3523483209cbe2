//! Sync takes over an object that appeared after its rule came to want it, even if no leader saw it happen.

use std::sync::Arc;

use pintle_value::{Value, json};

use crate::cluster::{Cluster, id, object, pass, throttled};
use crate::ownership::{CLONE, DATA, copy, policy, secret, trigger};

const THEIRS: &str = "dGhlaXJz";
const OURS: &str = "b3Vycw==";

/// Has a source, and a trigger that the rule does not select yet.
async fn before_the_rule_applies(policy: &str) -> Arc<Cluster> {
    let cluster = Cluster::with(policy).await;
    secret(&cluster, "default/source", json!({"data": {"key": OURS}})).await;
    trigger(&cluster, "shop/trigger", "no").await;
    pass(20).await;
    cluster
}

async fn edit(cluster: &Arc<Cluster>, wants: &str, spec: Value) {
    let board = json!({"metadata": {"labels": {"wants": wants}}, "spec": spec});
    cluster.apply(&object("Board", "shop/trigger", board)).await;
    pass(5).await;
}

async fn create_theirs(cluster: &Arc<Cluster>) {
    secret(cluster, "shop/copy", json!({"data": {"key": THEIRS}})).await;
}

async fn key_under_a_new_leader(cluster: &Arc<Cluster>) -> String {
    cluster.start_leader();
    pass(120).await;
    assert_eq!(cluster.all("UpdateRequest").len(), 0);
    copy(cluster)["data"]["key"].text().into()
}

#[tokio::test(start_paused = true)]
async fn a_write_counts_from_its_own_time_though_a_list_shows_the_trigger_first() {
    let cluster = before_the_rule_applies(&policy(&format!("generateExisting: true, {DATA}"))).await;
    cluster.kill_leader();
    edit(&cluster, "yes", json!({})).await;
    create_theirs(&cluster).await;
    let slow = ("list", "UpdateRequest", throttled(5));
    cluster.faults.lock().scripted.push(slow);
    assert_eq!(key_under_a_new_leader(&cluster).await, OURS);
}

#[tokio::test(start_paused = true)]
async fn the_first_of_many_overwritten_writes_counts() {
    let cluster = before_the_rule_applies(&policy(DATA)).await;
    cluster.kill_leader();
    edit(&cluster, "yes", json!({"edit": 0})).await;
    create_theirs(&cluster).await;
    for number in 1..20 {
        edit(&cluster, "yes", json!({"edit": number})).await;
    }
    cluster.server.compact();
    assert_eq!(key_under_a_new_leader(&cluster).await, OURS);
    let log = cluster.log.lock();
    let reconciliations = log.iter().filter(|write| write.id.name.ends_with("-0-0"));
    assert_eq!(
        reconciliations.count(),
        2,
        "only the first and the last write the ledger's page"
    );
}

#[tokio::test(start_paused = true)]
async fn a_write_counts_though_its_source_could_not_be_read_before_the_next() {
    let cluster = before_the_rule_applies(&policy(CLONE)).await;
    cluster.faults.lock().denied.push(("get", "Secret"));
    edit(&cluster, "yes", json!({"edit": 0})).await;
    create_theirs(&cluster).await;
    for number in 1..20 {
        edit(&cluster, "yes", json!({"edit": number})).await;
    }
    assert_eq!(cluster.all("UpdateRequest").len(), 2);
    cluster.faults.lock().denied.clear();
    pass(120).await;
    assert_eq!(copy(&cluster)["data"]["key"], OURS);
}

#[tokio::test(start_paused = true)]
async fn a_refused_write_does_not_count() {
    // The stored write is the very same, or follows one that the webhook did not record.
    for is_same in [true, false] {
        let cluster = before_the_rule_applies(&policy(DATA)).await;
        cluster.kill_leader();
        cluster.faults.lock().refusing = true;
        edit(&cluster, "yes", json!({"edit": 0})).await;
        cluster.faults.lock().refusing = false;
        pass(30).await;
        create_theirs(&cluster).await;
        if !is_same {
            edit(&cluster, "no", json!({"edit": "unselected"})).await;
        }
        for number in 0..3 {
            edit(&cluster, "yes", json!({"edit": number})).await;
        }
        assert_eq!(key_under_a_new_leader(&cluster).await, THEIRS, "{is_same}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_does_not_count_for_an_object_that_only_a_later_one_asks_for() {
    let cluster = Cluster::with(&policy(DATA).replace("name: copy", "name: '{{ request.object.spec.name }}'")).await;
    cluster.kill_leader();
    edit(&cluster, "yes", json!({"name": "other"})).await;
    create_theirs(&cluster).await;
    edit(&cluster, "yes", json!({"name": "copy"})).await;
    assert_eq!(key_under_a_new_leader(&cluster).await, THEIRS);
    assert!(cluster.has_failure("it was there before the rule came to apply"));
}

#[tokio::test(start_paused = true)]
async fn a_new_trigger_does_not_hide_that_an_earlier_one_wanted_the_object() {
    let cluster = before_the_rule_applies(&policy(DATA)).await;
    edit(&cluster, "yes", json!({})).await;
    cluster.kill_leader();
    cluster.delete(&id("Secret", "shop/copy")).await;
    create_theirs(&cluster).await;
    trigger(&cluster, "shop/second", "yes").await;
    // Nothing is written until the new trigger has the stronger claim.
    cluster.faults.lock().denied.push(("update", "Secret"));
    cluster.start_leader();
    pass(10).await;
    cluster.faults.lock().denied.clear();
    pass(120).await;
    assert_eq!(copy(&cluster)["data"]["key"], OURS);
}
