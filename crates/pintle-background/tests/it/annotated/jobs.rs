//! A CronJob runs once for a change, and a Job once more.

use std::sync::Arc;
use std::time::Duration;

use pintle_value::{Value, json};

use super::{AUTO, change, hash, mark, secret, started, workload, writes};
use crate::cluster::{Cluster, Crash, id, object, pass};

fn created(cluster: &Cluster) -> Vec<Value> {
    writes(cluster)
        .into_iter()
        .filter(|write| write.old.is_null())
        .map(|write| write.new)
        .collect()
}

async fn shop(workload: Value) -> Arc<Cluster> {
    started(<_>::default(), [secret("shop/db", "one"), workload]).await
}

#[tokio::test(start_paused = true)]
async fn a_crash_at_any_call_neither_loses_a_job_nor_repeats_it() {
    for (kind, lands_after) in ["Job", "CronJob"].into_iter().flat_map(|kind| [(kind, 0), (kind, 3)]) {
        for after_calls in 0..16 {
            let cluster = shop(workload(kind, "shop/migrate", &[AUTO])).await;
            let lands_after = Duration::from_secs(lands_after);
            cluster.faults.lock().crash = Some(Crash {
                after_calls,
                of_writes: false,
                lands_after,
                with_webhook: false,
            });
            cluster.apply(&secret("shop/db", "two")).await;
            for _ in 0..90 {
                pass(1).await;
                cluster.revive(true);
            }
            let marks = |jobs: Vec<Value>| jobs.iter().map(mark).collect::<Vec<_>>();
            assert_eq!(
                marks(created(&cluster)),
                [hash("two")],
                "{kind} {after_calls} {lands_after:?}"
            );
            assert_eq!(
                marks(cluster.all("Job")),
                [hash("two")],
                "{kind} {after_calls} {lands_after:?}"
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_job_that_may_have_run_and_been_cleaned_up_during_an_outage_is_not_run_again() {
    let mut job = workload("Job", "shop/migrate", &[AUTO]);
    job.set(&["spec", "ttlSecondsAfterFinished"], 30);
    let cluster = shop(job).await;
    cluster.apply(&secret("shop/db", "two")).await;
    while created(&cluster).is_empty() {
        tokio::time::sleep(Duration::from_millis(1)).await;
        cluster.faults.lock().longest_latency_ms = 100;
    }
    cluster.kill_leader();
    pass(60).await;
    cluster.delete(&id("Job", "shop/migrate")).await;
    cluster.start_leader();
    pass(120).await;
    assert_eq!((created(&cluster).len(), cluster.all("Job").len()), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn a_job_that_could_not_be_made_again_is_not_deleted_and_one_that_a_user_deletes_stays_deleted() {
    for verb in ["create", "delete"] {
        let cluster = shop(workload("Job", "shop/migrate", &[AUTO])).await;
        cluster.faults.lock().denied.push((verb, "Job"));
        change(&cluster, secret("shop/db", "two")).await;
        assert_eq!(cluster.all("Job").len(), 1);
        cluster.delete(&id("Job", "shop/migrate")).await;
        cluster.faults.lock().denied.clear();
        pass(120).await;
        assert!(writes(&cluster).is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn a_cron_job_does_not_run_while_suspended_or_beside_a_run_that_forbids_it() {
    let cron_job = |content: Value| object("CronJob", "shop/report", content);
    let cluster = shop(workload("CronJob", "shop/report", &[AUTO])).await;
    change(&cluster, cron_job(json!({"spec": {"suspend": true}}))).await;
    change(&cluster, secret("shop/db", "two")).await;
    let running = json!({"spec": {"suspend": false, "concurrencyPolicy": "Forbid"}, "status": {"active": [{}]}});
    change(&cluster, cron_job(running)).await;
    change(&cluster, secret("shop/db", "three")).await;
    assert!(created(&cluster).is_empty());
    change(&cluster, cron_job(json!({"status": {"active": []}}))).await;
    assert_eq!(created(&cluster).iter().map(mark).collect::<Vec<_>>(), [hash("three")]);
}

#[tokio::test(start_paused = true)]
async fn a_running_reloader_goes_first_and_its_job_counts() {
    let template = |container: Value| json!({"template": {"spec": {"containers": [container]}}});
    let spec = template(json!({"image": "mirror.example.com/stakater/reloader:v1"}));
    let cluster = shop(workload("CronJob", "shop/report", &[AUTO])).await;
    change(&cluster, object("Deployment", "tools/reloader", json!({"spec": spec}))).await;
    cluster.apply(&secret("shop/db", "two")).await;
    pass(30).await;
    let spec = template(json!({"env": [{"name": "STAKATER_DB_SECRET", "value": hash("two")}]}));
    let metadata = json!({"ownerReferences": [{"kind": "CronJob", "name": "report"}]});
    cluster
        .apply(&object(
            "Job",
            "shop/report-x",
            json!({"metadata": metadata, "spec": spec}),
        ))
        .await;
    pass(120).await;
    assert!(created(&cluster).is_empty());
    cluster.apply(&secret("shop/db", "three")).await;
    pass(70).await;
    assert_eq!(created(&cluster).len(), 1, "what Reloader misses is still done");
}
