//! Each action is on record, with its cause and without any value.

use pintle_background::history::{self, Action};
use pintle_value::json;

use super::{SWEEP, cluster, rotate};
use crate::cluster::{Cluster, id, object, pass, unavailable};

fn actions(cluster: &Cluster) -> Vec<Action> {
    let mut actions: Vec<_> = cluster.all("ConfigMap").iter().flat_map(history::entries).collect();
    actions.sort_by_key(|action| action.time);
    actions
}

fn told(cluster: &Cluster) -> Vec<String> {
    actions(cluster)
        .iter()
        .map(|it| format!("{} {} {}", it.verb.as_str(), it.subject(), it.attribution))
        .collect()
}

#[tokio::test(start_paused = true)]
async fn each_action_names_its_policy_trigger_keys_and_user() {
    let cluster = cluster().await;
    for path in ["default/registry", "shop/database", "team-1/registry"] {
        rotate(
            &cluster,
            path,
            if path.starts_with("team") { "bWluZQ==" } else { "dHdv" },
        )
        .await;
        pass(10).await;
    }
    cluster.start_leader();
    pass(20).await;
    for gone in [id("Secret", "team-2/registry"), id("Board", "team-3/team")] {
        cluster.delete(&gone).await;
        pass(10).await;
    }
    let labelled =
        json!({"metadata": {"labels": {"generate.kyverno.io/policy-name": "copy"}}, "data": {"old": "eA=="}});
    cluster.apply(&object("Secret", "late/registry", labelled)).await;
    cluster.apply(&object("Board", "late/team", json!({}))).await;
    pass(10).await;

    let copy = "by ClusterPolicy copy, rule registry";
    let source = "source Secret default/registry";
    let expected = [
        format!("created 20 of Secret */registry {copy}; {source}"),
        format!("updated 20 of Secret */registry {copy}; {source}; changed data.token"),
        "restarted Deployment shop/web by ClusterPolicy restart, rule roll: UPDATE of its trigger; \
         trigger Secret shop/database; user user; changed data.token"
            .into(),
        format!(
            "repaired Secret team-1/registry {copy}: it had been edited; trigger Board team-1/team; {source}; \
             user user; changed data.token"
        ),
        format!(
            "repaired Secret team-2/registry {copy}: it had been deleted; trigger Board team-2/team; {source}; user user"
        ),
        format!(
            "deleted Secret team-3/registry {copy}: its trigger was deleted; trigger Board team-3/team; {source}; user user"
        ),
        format!(
            "took over Secret late/registry {copy}: it differed from what the rule asks for; trigger Board late/team; \
             {source}; user user; changed data.token, data.user, data.old"
        ),
    ];
    assert_eq!(told(&cluster), expected);
}

#[tokio::test(start_paused = true)]
async fn a_history_that_cannot_be_stored_holds_up_no_work_and_is_stored_later() {
    let cluster = Cluster::with(SWEEP).await;
    cluster.apply(&object("Board", "scratch/job", json!({}))).await;
    cluster
        .faults
        .lock()
        .scripted
        .extend([(); 5].map(|()| ("create", "ConfigMap", unavailable())));
    let _cleanup = cluster.start_cleanup();
    pass(3700).await;
    assert_eq!(
        told(&cluster),
        ["deleted Board scratch/job by ClusterCleanupPolicy sweep: it was selected"]
    );
}

#[tokio::test(start_paused = true)]
async fn the_history_is_bounded_and_keeps_the_latest() {
    let cluster = Cluster::with(SWEEP).await;
    let _cleanup = cluster.start_cleanup();
    // Long names fill the pages sooner.
    for round in 0..3 {
        for number in 0..2000 {
            cluster.insert(object("Board", &format!("scratch/{round}-{number:0240}"), json!({})));
        }
        pass(3700).await;
    }
    let pages = cluster
        .all("ConfigMap")
        .into_iter()
        .filter(|it| it.name().starts_with(history::PREFIX));
    assert_eq!(
        pages
            .inspect(|page| assert!(page["data"]["entries"].text().len() <= 64 << 10))
            .count(),
        32
    );
    let of_round = |round| {
        actions(&cluster)
            .iter()
            .filter(|it| it.object.name.starts_with(round))
            .count()
    };
    assert!(of_round("0-") < 2000);
    assert_eq!([of_round("1-"), of_round("2-")], [2000; 2]);
}
