//! A pause stops every write and loses nothing.

use std::sync::Arc;

use pintle_background::pause::{ANNOTATION, KEY};
use pintle_background::status::Health;
use pintle_value::{Value, json};

use super::{SWEEP, TEAMS, cluster, configure, copies_with, counts, restarts, rotate};
use crate::cluster::{Cluster, HOME, id, object, pass};

/// Pintle's writes of anything but its own records.
fn writes(cluster: &Cluster) -> usize {
    let log = cluster.log.lock();
    let own = log.iter().filter(|write| write.user != "user");
    own.filter(|write| write.id.namespace != HOME && !write.id.kind.ends_with("Policy"))
        .count()
}

async fn annotate(cluster: &Arc<Cluster>, policy: &str, value: &str) {
    cluster
        .apply(&object(
            "ClusterPolicy",
            policy,
            json!({"metadata": {"annotations": {ANNOTATION: value}}}),
        ))
        .await;
}

#[tokio::test(start_paused = true)]
async fn nothing_is_written_during_a_long_pause_and_all_is_done_after_it() {
    let cluster = cluster().await;
    cluster.load(SWEEP).await;
    cluster.options.lock().ttl_interval = std::time::Duration::MAX;
    let _cleanup = cluster.start_cleanup();
    configure(&cluster, KEY, "all".into()).await;
    pass(1).await;
    let before = writes(&cluster);

    rotate(&cluster, "default/registry", "dHdv").await;
    cluster.delete(&id("Board", "team-0/team")).await;
    cluster.delete(&id("Secret", "team-1/registry")).await;
    cluster.apply(&object("Board", "team-new/team", json!({}))).await;
    cluster.apply(&object("Board", "scratch/old", json!({}))).await;
    let expiring = json!({"metadata": {"labels": {"cleanup.kyverno.io/ttl": "1m"}}});
    cluster.apply(&object("Board", "shop/expiring", expiring)).await;
    for round in 0..50 {
        rotate(&cluster, "shop/database", &format!("{round:04}")).await;
        pass(1).await;
    }
    assert!(
        cluster.all("UpdateRequest").len() <= 3,
        "one for each trigger that was written"
    );
    pass(7 * 3600).await;
    cluster.start_leader();
    pass(60).await;
    assert_eq!(writes(&cluster), before);
    assert_eq!(counts(&cluster, "copy"), (Health::Paused, [0, TEAMS + 1, 0, 0]));
    assert_eq!(counts(&cluster, "restart"), (Health::Paused, [0, 1, 0, 0]));

    configure(&cluster, KEY, Value::Null).await;
    pass(2).await;
    assert_eq!(
        (
            copies_with(&cluster, "dHdv"),
            copies_with(&cluster, "b25l"),
            restarts(&cluster)
        ),
        (TEAMS, 0, 1)
    );
    assert!(cluster.all("Board").iter().all(|board| board.name() == "team"));
    pass(5).await;
    assert_eq!(counts(&cluster, "copy"), (Health::Synced, [TEAMS, 0, 0, 0]));
    assert_eq!(
        (cluster.all("UpdateRequest").len(), cluster.failures.lock().len()),
        (0, 0)
    );
}

#[tokio::test(start_paused = true)]
async fn a_fan_out_stops_within_a_second_and_other_policies_go_on() {
    let cluster = cluster().await;
    for team in TEAMS..400 {
        cluster
            .apply(&object("Board", &format!("team-{team}/team"), json!({})))
            .await;
    }
    pass(30).await;
    cluster.faults.lock().longest_latency_ms = 100;
    rotate(&cluster, "default/registry", "dHdv").await;
    pass(1).await;
    annotate(&cluster, "copy", "true").await;
    pass(1).await;
    let done = copies_with(&cluster, "dHdv");
    rotate(&cluster, "shop/database", "dHdv").await;
    pass(60).await;
    assert!((1..400).contains(&done), "{done}");
    assert_eq!((copies_with(&cluster, "dHdv"), restarts(&cluster)), (done, 1));
    assert_eq!(counts(&cluster, "copy"), (Health::Paused, [done, 400 - done, 0, 0]));

    annotate(&cluster, "copy", "false").await;
    pass(30).await;
    assert_eq!(copies_with(&cluster, "dHdv"), 400);
}

#[tokio::test(start_paused = true)]
async fn a_deletion_that_is_undone_during_a_pause_deletes_no_copy() {
    let cluster = cluster().await;
    let uid = || cluster.read("Secret", "team-3/registry").uid().to_owned();
    let before = uid();
    annotate(&cluster, "copy", "true").await;
    cluster.delete(&id("Secret", "default/registry")).await;
    pass(60).await;
    rotate(&cluster, "default/registry", "dHdv").await;
    annotate(&cluster, "copy", "false").await;
    pass(10).await;
    assert_eq!((uid(), copies_with(&cluster, "dHdv")), (before, TEAMS));
}
