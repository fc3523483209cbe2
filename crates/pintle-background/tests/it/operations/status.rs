//! The status says what is true now.

use pintle_background::status::Health;
use pintle_value::{Value, json};

use super::{COPY, SWEEP, TEAMS, cluster, configure, counts, details, rotate, summary};
use crate::cluster::{Cluster, id, object, pass};

#[tokio::test(start_paused = true)]
async fn stale_copies_are_counted_named_and_told_of_until_the_right_returns() {
    let cluster = cluster().await;
    assert_eq!(counts(&cluster, "copy"), (Health::Synced, [TEAMS, 0, 0, 0]));
    cluster.faults.lock().denied.push(("update", "Secret"));
    rotate(&cluster, "default/registry", "dHdv").await;
    pass(10).await;
    assert_eq!(counts(&cluster, "copy"), (Health::Failing, [0, 0, TEAMS, 0]));
    let causes = summary(&cluster, "ClusterPolicy", "copy").causes;
    assert_eq!(
        (causes.len(), &*causes[0].cause),
        (1, "cannot update Secret: the permission is missing")
    );
    assert!(
        causes[0].remedy.ends_with("resources: [secrets], verbs: [update]}"),
        "{causes:?}"
    );
    let named = details(&cluster, "background").summaries.into_values().next().unwrap();
    assert_eq!(
        (causes[0].objects.names.len(), named.causes[0].objects.names.len()),
        (3, TEAMS)
    );
    assert!(cluster.stuck.lock().contains(&id("Secret", "team-7/registry")));

    // Nothing is written while nothing changes, and each event is renewed before it expires.
    let writes = cluster.log.lock().len();
    pass(2800).await;
    assert_eq!(
        (cluster.log.lock().len(), cluster.stuck.lock().len()),
        (writes, 2 * TEAMS)
    );

    cluster.start_leader();
    pass(10).await;
    assert_eq!(counts(&cluster, "copy"), (Health::Failing, [0, 0, TEAMS, 0]));
    cluster.faults.lock().denied.clear();
    pass(70).await;
    assert_eq!(counts(&cluster, "copy"), (Health::Synced, [TEAMS, 0, 0, 0]));
    assert!(details(&cluster, "background").summaries.is_empty());
}

#[tokio::test(start_paused = true)]
async fn an_idle_cluster_causes_no_writes() {
    let cluster = cluster().await;
    let writes = cluster.log.lock().len();
    pass(3700).await;
    assert_eq!(cluster.log.lock().len(), writes);
}

#[tokio::test(start_paused = true)]
async fn a_conflict_a_missing_source_and_an_unlistable_trigger_each_have_their_cause() {
    let cluster = Cluster::with("").await;
    let cause = || summary(&cluster, "ClusterPolicy", "copy").causes[0].cause.clone();
    rotate(&cluster, "shop/registry", "bWluZQ==").await;
    cluster.apply(&object("Board", "shop/team", json!({}))).await;
    cluster.faults.lock().denied.push(("list", "Board"));
    cluster.load(COPY).await;
    assert_eq!(cause(), "cannot list boards: the permission is missing");

    cluster.faults.lock().denied.clear();
    pass(70).await;
    assert_eq!(cause(), "the source Secret default/registry does not exist");
    assert!(cluster.stuck.lock().contains(&id("Board", "shop/team")));

    rotate(&cluster, "default/registry", "b25l").await;
    pass(70).await;
    assert_eq!(counts(&cluster, "copy"), (Health::Conflict, [0, 0, 0, 1]));
    assert!(cause().starts_with("it was there before"));
}

#[tokio::test(start_paused = true)]
async fn a_target_that_cannot_be_restarted_is_named() {
    let cluster = cluster().await;
    cluster.faults.lock().denied.push(("update", "Deployment"));
    rotate(&cluster, "shop/database", "dHdv").await;
    pass(10).await;
    let causes = summary(&cluster, "ClusterPolicy", "restart").causes;
    assert_eq!(
        causes[0].objects.ids().collect::<Vec<_>>(),
        [id("Deployment", "shop/web")]
    );
    cluster.faults.lock().denied.clear();
    pass(70).await;
    assert_eq!(counts(&cluster, "restart"), (Health::Synced, [0; 4]));
}

#[tokio::test(start_paused = true)]
async fn orphans_are_listed_across_a_failover_until_they_are_adopted() {
    let cluster = cluster().await;
    cluster.delete(&id("ClusterPolicy", "copy")).await;
    pass(20).await;
    cluster.start_leader();
    pass(20).await;
    let released = details(&cluster, "background").released;
    assert_eq!(
        (released[0].by.to_string().as_str(), released[0].objects.names.len()),
        ("ClusterPolicy copy", TEAMS)
    );
    cluster.load(COPY).await;
    assert_eq!(details(&cluster, "background").released, []);
}

#[tokio::test(start_paused = true)]
async fn a_classic_policy_has_the_condition_only_if_that_is_asked_for() {
    let cluster = cluster().await;
    let ready = json!({"type": "Ready", "status": "True"});
    cluster
        .apply(&object(
            "ClusterPolicy",
            "copy",
            json!({"status": {"conditions": [ready]}}),
        ))
        .await;
    let conditions = || cluster.read("ClusterPolicy", "copy")["status"]["conditions"].clone();
    configure(&cluster, "syncedCondition", "true".into()).await;
    pass(5).await;
    let synced = &conditions()[1];
    assert_eq!(
        ["type", "status", "message"].map(|key| synced[key].text()),
        ["Synced", "True", "20 of 20 in sync"]
    );
    configure(&cluster, "syncedCondition", Value::Null).await;
    pass(5).await;
    assert_eq!(conditions(), json!([ready]));
}

#[tokio::test(start_paused = true)]
async fn cleanup_shows_its_runs_and_what_it_could_not_delete() {
    let cluster = Cluster::with(SWEEP).await;
    let status = || cluster.read("ClusterCleanupPolicy", "sweep")["status"].clone();
    for name in ["scratch/a", "scratch/b"] {
        cluster.apply(&object("Board", name, json!({}))).await;
    }
    cluster.faults.lock().denied.push(("delete", "Board"));
    let running = cluster.start_cleanup();
    pass(10).await;
    assert_eq!(status()["nextExecutionTime"], "2026-03-01T11:00:00Z");
    pass(3600).await;
    assert_eq!(
        (
            status()["sync"]["failing"].as_i64(),
            status()["conditions"][0]["status"].text()
        ),
        (Some(2), "False")
    );

    drop(running);
    let _running = cluster.start_cleanup();
    pass(10).await;
    assert_eq!(status()["sync"]["state"], "Failing");
    cluster.faults.lock().denied.clear();
    pass(3600).await;
    assert_eq!(
        (
            status()["lastDeleted"].as_i64(),
            status()["conditions"][0]["status"].text()
        ),
        (Some(2), "True")
    );
    assert_eq!(status()["nextExecutionTime"], "2026-03-01T13:00:00Z");
}
