//! One stored change restarts a workload once, and a write that was not stored never does.

use std::sync::Arc;

use pintle_value::{Value, json};

use crate::cluster::{Cluster, api, id, object, pass};

const RANDOM: &str = "random('[a-z]{12}')";
const VERSION: &str = "request.object.metadata.resourceVersion";

/// Restarts every Deployment in `shop` when a Secret there is written.
fn restart_policy(mark: &str, operations: &str) -> String {
    format!(
        r#"
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {{name: restart}}
spec:
  rules:
    - name: restart
      match: {{any: [{{resources: {{kinds: [Secret], namespaces: [shop], operations: [{operations}]}}}}]}}
      mutate:
        targets: [{{apiVersion: apps/v1, kind: Deployment, namespace: shop}}]
        patchStrategicMerge: {{spec: {{template: {{metadata: {{annotations: {{mark: "{{{{ {mark} }}}}"}}}}}}}}}}
"#
    )
}

const REFUSE: &str = r#"
apiVersion: kyverno.io/v1
kind: Policy
metadata: {namespace: shop, name: refuse}
spec:
  rules:
    - name: refuse
      match: {any: [{resources: {kinds: [Secret]}}]}
      validate: {failureAction: Enforce, pattern: {data: {key: "!YmFk"}}}
"#;

async fn shop(policy: &str) -> Arc<Cluster> {
    let cluster = Cluster::with("").await;
    cluster
        .apply(&object("Deployment", "shop/web", json!({"spec": {"template": {}}})))
        .await;
    for name in ["shop/a", "shop/b"] {
        write(&cluster, name, "MA==").await;
    }
    cluster.load(policy).await;
    cluster
}

async fn write(cluster: &Arc<Cluster>, path: &str, key: &str) {
    cluster
        .apply(&object("Secret", path, json!({"data": {"key": key}})))
        .await;
}

fn rollouts(cluster: &Cluster) -> usize {
    cluster.background_writes("Deployment")
}

#[tokio::test(start_paused = true)]
async fn repeated_work_restarts_nothing_again_though_another_trigger_has_written_since() {
    for mark in [RANDOM, VERSION] {
        let cluster = shop(&restart_policy(mark, "UPDATE")).await;
        cluster.faults.lock().denied.push(("delete", "UpdateRequest"));
        for path in ["shop/a", "shop/b"] {
            write(&cluster, path, "MQ==").await;
            pass(5).await;
        }
        for _ in 0..2 {
            cluster.start_leader();
            pass(10).await;
        }
        assert_eq!(
            (rollouts(&cluster), cluster.all("UpdateRequest").len()),
            (2, 2),
            "{mark}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_creation_and_each_update_give_one_restart() {
    for mark in [RANDOM, VERSION] {
        let cluster = shop(&restart_policy(mark, "")).await;
        for (before, key) in ["MQ==", "Mg==", "MQ=="].into_iter().enumerate() {
            write(&cluster, "shop/new", key).await;
            pass(5).await;
            assert_eq!(rollouts(&cluster), before + 1, "{mark}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_backlog_of_changes_gives_one_restart() {
    let cluster = shop(&restart_policy(RANDOM, "UPDATE")).await;
    cluster.kill_leader();
    for change in 0..100 {
        write(&cluster, "shop/a", &format!("{change:04}")).await;
    }
    cluster.start_leader();
    pass(10).await;
    assert_eq!((rollouts(&cluster), cluster.all("UpdateRequest")), (1, vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_periodic_run_restarts_only_for_a_rule_that_asks() {
    for (setting, expected) in [("", 0), ("\n  mutateExistingOnPolicyUpdate: true", 6)] {
        for mark in [RANDOM, "request.object.metadata.name"] {
            let cluster = shop(&restart_policy(mark, "").replace("\nspec:", &format!("\nspec:{setting}"))).await;
            pass(2 * 3600 + 60).await;
            assert_eq!(rollouts(&cluster).min(1), expected.min(1), "{mark}");
            assert!(rollouts(&cluster) <= expected);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_mutating_policy_restarts_when_it_is_created_and_not_every_hour() {
    let cluster = shop(
        r#"
apiVersion: policies.kyverno.io/v1
kind: MutatingPolicy
metadata: {name: restart}
spec:
  evaluation: {mutateExisting: {enabled: true}}
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [secrets], resourceNames: [a]}]
  targetMatchConstraints:
    resourceRules: [{apiGroups: [apps], apiVersions: [v1], resources: [deployments]}]
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          [JSONPatch{op: 'add', path: '/spec/template/metadata', value: {'annotations': {'mark': random('[a-z]{12}')}}}]
"#,
    )
    .await;
    pass(60).await;
    assert_eq!(rollouts(&cluster), 1);
    pass(2 * 3600).await;
    assert_eq!(rollouts(&cluster), 1);
}

#[tokio::test(start_paused = true)]
async fn a_refused_update_is_not_confirmed_by_another_write() {
    let cluster = shop(&restart_policy(RANDOM, "UPDATE")).await;
    cluster.kill_leader();
    cluster.faults.lock().refusing = true;
    write(&cluster, "shop/a", "MQ==").await;
    cluster.faults.lock().refusing = false;
    cluster.kill_webhook();
    cluster
        .apply(&object(
            "Secret",
            "shop/a",
            json!({"metadata": {"labels": {"other": "write"}}}),
        ))
        .await;
    cluster.start_leader();
    pass(120).await;
    assert_eq!((rollouts(&cluster), cluster.all("UpdateRequest")), (0, vec![]));
}

#[tokio::test(start_paused = true)]
async fn an_update_that_was_stored_and_undone_still_counts() {
    let cluster = shop(&restart_policy(RANDOM, "UPDATE")).await;
    cluster.kill_leader();
    write(&cluster, "shop/a", "MQ==").await;
    cluster.kill_webhook();
    write(&cluster, "shop/a", "MA==").await;
    cluster.start_leader();
    pass(10).await;
    assert_eq!(rollouts(&cluster), 1);
}

#[tokio::test(start_paused = true)]
async fn of_two_users_who_send_the_same_only_the_one_who_was_let_through_counts() {
    for is_split in [false, true] {
        let cluster = Cluster::with("").await;
        cluster.start_webhook(!is_split);
        cluster.delay_watches(
            "UpdateRequest",
            std::time::Duration::from_secs(if is_split { 3 } else { 0 }),
        );
        cluster.apply(&object("Board", "shop/claim", json!({}))).await;
        cluster
            .load(
                "{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: bind}, spec: {background: false, rules: [{name: bind,
                  match: {any: [{resources: {kinds: [Board]}}]},
                  generate: {apiVersion: v1, kind: Secret, namespace: shop, name: '{{ request.userInfo.username }}'}}]}}",
            )
            .await;
        for (user, is_refused) in [("intern", true), ("lead", false)] {
            cluster.faults.lock().refusing = is_refused;
            let claimed = object("Board", "shop/claim", json!({"data": {"claimed": true}}));
            assert_eq!(
                cluster.write(&cluster.client(user), &claimed).await.is_err(),
                is_refused
            );
            pass(4).await;
        }
        pass(60).await;
        assert_eq!(
            ["shop/intern", "shop/lead"].map(|path| cluster.read("Secret", path).is_null()),
            [true, false]
        );
    }
}

#[tokio::test(start_paused = true)]
async fn dry_runs_and_our_own_refusals_count_where_the_trigger_cannot_be_read() {
    use pintle_background::{Context, Handover, Options, Recorder};
    use pintle_engine::Request;
    use pintle_policy::PolicySet;
    use pintle_policy::matcher::Operation;

    let cluster = shop(&format!("{}---{REFUSE}", restart_policy(RANDOM, "UPDATE"))).await;
    let options = pintle_cluster::Options {
        kinds: crate::cluster::POLICIES.to_vec(),
        ..Default::default()
    };
    let view = pintle_cluster::Cluster::start(cluster.client("webhook"), options);
    view.ready().await;
    let recorder = Recorder::new(
        Context::new(view.clone(), Options::default(), Arc::new(|_| ())),
        Handover::default(),
    );
    // Each has a webhook of its own.
    let own = view
        .policies()
        .current()
        .policies()
        .iter()
        .filter(|it| it.id.name == "restart")
        .cloned()
        .collect();
    let own = PolicySet::new(own, Vec::new());
    let is_recorded = |key: &str, options: Value| {
        let secret = |key| object("Secret", "shop/a", json!({"data": {"key": key}}));
        let request =
            Request::new(Operation::Update, api("Secret").clone(), secret(key)).with_old_object(secret("MA=="));
        let mut review = request.review().clone();
        review.set(&["options"], options);
        let world = view.world(std::time::Duration::from_secs(1));
        recorder
            .select(&own, &Request::from_review(review).unwrap(), &world)
            .is_some()
    };
    assert!(is_recorded("MQ==", Value::Null));
    assert!(!is_recorded("YmFk", Value::Null));
    assert!(!is_recorded("MQ==", json!({"dryRun": ["All"]})));

    cluster.faults.lock().denied.push(("get", "Secret"));
    write(&cluster, "shop/a", "MQ==").await;
    pass(5).await;
    assert_eq!(rollouts(&cluster), 1);
    assert!(cluster.has_failure("resources: [secrets], verbs: [get]"));
}

#[tokio::test(start_paused = true)]
async fn the_updates_of_a_terminating_object_are_triggers_and_its_second_deletion_is_not() {
    let cluster = shop("").await;
    let finalizers = |names: Value| object("Secret", "shop/a", json!({"metadata": {"finalizers": names}}));
    cluster
        .apply(&finalizers(json!(["example.com/one", "example.com/two"])))
        .await;
    cluster.load(&restart_policy(RANDOM, "UPDATE, DELETE")).await;
    for _ in 0..2 {
        cluster.delete(&id("Secret", "shop/a")).await;
        pass(40).await;
    }
    assert_eq!(rollouts(&cluster), 1);
    for left in [json!(["example.com/two"]), json!([])] {
        cluster.apply(&finalizers(left)).await;
        pass(5).await;
    }
    assert_eq!((rollouts(&cluster), cluster.read("Secret", "shop/a")), (3, Value::Null));
}

#[tokio::test(start_paused = true)]
async fn requests_do_not_pile_up_behind_one_target_and_the_others_go_on() {
    let policy = restart_policy(RANDOM, "UPDATE").replace(
        "namespace: shop}]",
        "namespace: shop}, {apiVersion: example.com/v1, kind: Board, namespace: shop, name: frozen}]",
    );
    let cluster = shop(&policy).await;
    cluster.apply(&object("Board", "shop/frozen", json!({}))).await;
    cluster.faults.lock().denied.push(("update", "Board"));
    for change in 1..=30 {
        write(&cluster, "shop/a", &format!("{change:04}")).await;
        pass(1).await;
        assert_eq!((rollouts(&cluster), cluster.all("UpdateRequest").len()), (change, 1));
    }
    cluster.faults.lock().denied.clear();
    cluster.start_leader();
    pass(10).await;
    assert_eq!((rollouts(&cluster), cluster.all("UpdateRequest")), (30, vec![]));
    assert!(!cluster.read("Board", "shop/frozen")["spec"].is_null());
}

#[tokio::test(start_paused = true)]
async fn a_later_change_of_metadata_does_not_hide_a_change_of_data() {
    let changed = "namespace: shop, preconditions: {all: [{key: '{{ request.object.data }}', operator: NotEquals,
                   value: '{{ request.oldObject.data }}'}]}}]";
    let cluster = shop(&restart_policy(RANDOM, "UPDATE").replace("namespace: shop}]", changed)).await;
    cluster.kill_leader();
    for (key, note) in [("MQ==", "first"), ("MQ==", "second")] {
        let secret = json!({"metadata": {"annotations": {"note": note}}, "data": {"key": key}});
        cluster.apply(&object("Secret", "shop/a", secret)).await;
    }
    cluster.start_leader();
    pass(10).await;
    assert_eq!(rollouts(&cluster), 1);
}

#[tokio::test(start_paused = true)]
async fn a_failed_restart_is_not_left_to_an_update_that_would_not_restart() {
    let if_data_changed =
        "namespace: shop, preconditions: {all: [{key: '{{ request.object.data }}', operator: NotEquals,
                           value: '{{ request.oldObject.data }}'}]}}]";
    for (target, later) in [
        ("namespace: shop}]", json!({})),
        (if_data_changed, json!({"metadata": {"annotations": {"note": "later"}}})),
    ] {
        let cluster = shop(&restart_policy(RANDOM, "UPDATE").replace("namespace: shop}]", target)).await;
        cluster.faults.lock().denied.push(("list", "Deployment"));
        write(&cluster, "shop/a", "MQ==").await;
        pass(5).await;
        cluster.apply(&object("Secret", "shop/a", later)).await;
        pass(5).await;
        cluster.faults.lock().denied.clear();
        pass(70).await;
        assert_eq!(
            (rollouts(&cluster), cluster.all("UpdateRequest")),
            (1, vec![]),
            "{target}"
        );
    }
}
