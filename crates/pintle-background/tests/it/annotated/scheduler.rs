//! Staged rollouts, settling and windows, each for annotations and for a mutate-existing rule.

use std::sync::Arc;

use pintle_background::Controller;
use pintle_background::pause::resumed_key;
use pintle_value::{Value, json, yaml};

use super::{
    ALLOWED, AUTO, AUTOMATIC, ONE_AT_A_TIME, change, run_pods, secret, started, status, with, workload, writes, written,
};
use crate::cluster::{Cluster, object, pass};

const POLICY: &str = r#"
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: restart}
spec:
  rules:
    - name: restart
      match: {any: [{resources: {kinds: [Secret], operations: [UPDATE]}}]}
      mutate:
        targets: [{apiVersion: apps/v1, kind: Deployment, namespace: shop}]
        patchStrategicMerge: {spec: {template: {metadata: {annotations: {mark: "{{ random('[a-z]{12}') }}"}}}}}
"#;

/// Whether a rule restarts, and which object has the scheduler's annotations.
const WAYS: [(bool, &str); 5] = [
    (false, "Secret"),
    (false, "Deployment"),
    (true, "ClusterPolicy"),
    (true, "Secret"),
    (true, "Deployment"),
];

/// Five Deployments read `db`.
async fn shop((by_rule, holder): (bool, &str), asked: &[(&str, &str)]) -> Arc<Cluster> {
    let own: &[_] = if by_rule { &[] } else { &[AUTO] };
    let readers = ["a", "b", "c", "d", "e"].map(|name| workload("Deployment", &format!("shop/{name}"), own));
    let policy = by_rule.then(|| yaml::parse(POLICY).unwrap());
    let objects = readers.into_iter().chain([secret("shop/db", "one")]).chain(policy);
    started(
        <_>::default(),
        objects.map(|it| if it.kind() == holder { with(it, asked) } else { it }),
    )
    .await
}

fn most_at_once(cluster: &Cluster) -> usize {
    let all = writes(cluster);
    let beside = |at| {
        all.iter()
            .filter(|write| write.stored >= at && (write.stored - at).as_secs() < 10)
            .count()
    };
    all.iter().map(|write| beside(write.stored)).max().unwrap()
}

#[tokio::test(start_paused = true)]
async fn at_most_so_many_restart_at_a_time() {
    for way in WAYS {
        let cluster = shop(way, &[(ONE_AT_A_TIME.0, "2")]).await;
        let _pods = run_pods(&cluster);
        change(&cluster, secret("shop/db", "two")).await;
        assert!(
            status(&cluster).contains("waits for its turn"),
            "{way:?} {}",
            status(&cluster)
        );
        pass(45).await;
        assert_eq!((writes(&cluster).len(), most_at_once(&cluster)), (5, 2), "{way:?}");
        assert!(cluster.failures.lock().is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn a_bad_secret_stops_at_one_workload_across_a_failover_and_a_mended_one_goes_on() {
    for way in WAYS {
        let cluster = shop(way, &[ONE_AT_A_TIME]).await;
        let _pods = run_pods(&cluster);
        change(&cluster, secret("shop/db", "bad")).await;
        cluster.start_leader();
        pass(620).await;
        let first = written(&cluster);
        assert_eq!(first.len(), 1, "{way:?}");
        assert!(status(&cluster).contains(&format!("since Deployment shop/{first} did not become available")));
        cluster.start_leader();
        change(&cluster, secret("shop/db", "mended")).await;
        assert_eq!(written(&cluster), format!("{first} {first}"), "{way:?}");
        pass(120).await;
        assert_eq!((writes(&cluster).len(), most_at_once(&cluster)), (6, 1), "{way:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn each_resume_lets_one_more_go() {
    for way in [WAYS[0], WAYS[2]] {
        let cluster = shop(way, &[ONE_AT_A_TIME, ("restart.kyverno.io/timeout", "30s")]).await;
        let _pods = run_pods(&cluster);
        change(&cluster, secret("shop/db", "bad")).await;
        for (restarted, time) in [(1, "2026-03-01T09:00:00Z"), (2, "2026-03-01T09:00:01Z")] {
            pass(200).await;
            assert_eq!(writes(&cluster).len(), restarted, "{way:?}");
            change(
                &cluster,
                object("ConfigMap", "kyverno/kyverno", json!({"data": {"resumedAt": time}})),
            )
            .await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn going_back_to_the_old_data_restarts_only_the_workload_that_had_the_new() {
    let cluster = shop(WAYS[0], &[ONE_AT_A_TIME]).await;
    let _pods = run_pods(&cluster);
    change(&cluster, secret("shop/db", "bad")).await;
    change(&cluster, secret("shop/db", "one")).await;
    pass(120).await;
    assert_eq!(written(&cluster), "a a");
}

#[tokio::test(start_paused = true)]
async fn a_limit_on_a_source_counts_the_readers_of_all_its_copies() {
    let readers = ["a", "b", "c"].map(|name| workload("Deployment", &format!("{name}/web"), &[AUTO]));
    let source = with(secret("vault/db", "one"), &[ALLOWED, AUTOMATIC, ONE_AT_A_TIME]);
    let cluster = started(<_>::default(), readers.into_iter().chain([source])).await;
    let _pods = run_pods(&cluster);
    change(&cluster, secret("vault/db", "bad")).await;
    pass(900).await;
    assert_eq!(written(&cluster).matches("web").count(), 1);
}

#[tokio::test(start_paused = true)]
async fn changes_within_the_settling_period_give_one_restart_at_its_end() {
    for way in WAYS {
        let cluster = shop(way, &[("restart.kyverno.io/settle", "30s")]).await;
        for value in ["two", "three", "four", "five", "six"] {
            change(&cluster, secret("shop/db", value)).await;
        }
        assert_eq!(written(&cluster), "", "{way:?}");
        pass(7).await;
        assert_eq!(writes(&cluster).len(), 5, "{way:?}");
        pass(120).await;
        assert_eq!(writes(&cluster).len(), 5, "{way:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn restarts_wait_for_their_window_across_a_failover() {
    for way in WAYS {
        // It is just after 10:00 UTC.
        let asked = [
            ("restart.kyverno.io/window", "10 19 * * *"),
            ("restart.kyverno.io/time-zone", "Asia/Tokyo"),
        ];
        let cluster = shop(way, &asked).await;
        change(&cluster, secret("shop/db", "two")).await;
        assert!(
            status(&cluster).contains("opens at 2026-03-01T10:10:00Z"),
            "{way:?} {}",
            status(&cluster)
        );
        cluster.start_leader();
        pass(570).await;
        assert_eq!(written(&cluster), "", "{way:?}");
        pass(15).await;
        assert_eq!(writes(&cluster).len(), 5, "{way:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_rules_restart_is_held_for_longer_than_a_failure_is_retried() {
    let cluster = shop(WAYS[2], &[("restart.kyverno.io/window", "30 16 * * *")]).await;
    change(&cluster, secret("shop/db", "two")).await;
    pass(6 * 3600 + 1800).await;
    assert_eq!(writes(&cluster).len(), 5);
}

#[tokio::test(start_paused = true)]
async fn a_misspelt_annotation_holds_the_restart() {
    for way in [WAYS[1], WAYS[4]] {
        let cluster = shop(way, &[("restart.kyverno.io/max-concurent", "1")]).await;
        change(&cluster, secret("shop/db", "two")).await;
        assert!(written(&cluster).is_empty() && status(&cluster).contains("max-concurent is none of"));
        super::unannotate(&cluster, "Deployment", "shop/c", "restart.kyverno.io/max-concurent").await;
        pass(60).await;
        assert_eq!(written(&cluster), "c", "{way:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_halted_rollout_goes_on_only_after_a_new_resume_of_its_own_controller() {
    let cluster = shop(WAYS[0], &[ONE_AT_A_TIME, ("restart.kyverno.io/timeout", "30s")]).await;
    let _pods = run_pods(&cluster);
    let resume = async |controller, time: &str| {
        let data = Value::object([(resumed_key(controller), format!("2026-03-01T{time}Z"))]);
        change(&cluster, object("ConfigMap", "kyverno/kyverno", json!({"data": data}))).await;
        pass(100).await;
        writes(&cluster).len()
    };
    resume(None, "09:00:00").await;
    change(&cluster, secret("shop/db", "bad")).await;
    pass(100).await;
    assert_eq!(resume(Some(Controller::Ttl), "10:05:00").await, 1);
    assert_eq!(resume(None, "08:00:00").await, 1, "GitOps has put an older time back");
    assert_eq!(resume(Some(Controller::Reload), "10:10:00").await, 2);
}

#[tokio::test(start_paused = true)]
async fn pausing_a_workload_during_its_rollout_holds_the_rest_but_one_that_was_paused_before_is_passed() {
    let cluster = shop(WAYS[0], &[ONE_AT_A_TIME]).await;
    let _pods = run_pods(&cluster);
    let paused = |path| object("Deployment", path, json!({"spec": {"paused": true}}));
    change(&cluster, paused("shop/a")).await;
    change(&cluster, secret("shop/db", "bad")).await;
    assert_eq!(written(&cluster), "a b");
    change(&cluster, paused("shop/b")).await;
    pass(900).await;
    assert_eq!(written(&cluster), "a b");
}

#[tokio::test(start_paused = true)]
async fn a_failed_workload_that_is_paused_holds_the_rest_through_a_further_change() {
    for way in [WAYS[0], WAYS[2]] {
        let cluster = shop(way, &[ONE_AT_A_TIME, ("restart.kyverno.io/timeout", "30s")]).await;
        let _pods = run_pods(&cluster);
        change(&cluster, secret("shop/db", "bad")).await;
        pass(100).await;
        let first = written(&cluster);
        let paused = |is_paused: bool| {
            object(
                "Deployment",
                &format!("shop/{first}"),
                json!({"spec": {"paused": is_paused}}),
            )
        };
        change(&cluster, paused(true)).await;
        change(&cluster, secret("shop/db", "untried")).await;
        pass(100).await;
        assert_eq!(written(&cluster), format!("{first} {first}"), "{way:?}");
        change(&cluster, paused(false)).await;
        pass(120).await;
        assert_eq!(writes(&cluster).len(), 6, "{way:?}");
    }
}
