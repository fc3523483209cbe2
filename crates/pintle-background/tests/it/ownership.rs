//! Sync: what is deleted, what is overwritten, and what is remembered.

use std::sync::Arc;
use std::time::Duration;

use pintle_value::{Value, json};

use crate::cluster::{BACKGROUND, Cluster, Crash, HOME, KEY, id, object, pass, throttled};

pub(crate) const DATA: &str = "data: {data: {key: b3Vycw==}}";
const PASSWORD: &str = r#"data: {stringData: {password: "{{ random('[a-z]{12}') }}", host: db}}"#;
pub(crate) const CLONE: &str = "clone: {namespace: default, name: source}";

/// Gives each Board that is labelled `wants: "yes"` the Secret `copy` beside it.
pub(crate) fn policy(generate: &str) -> String {
    format!(
        "{{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {{name: make}}, spec: {{rules: [{{name: make,
          match: {{any: [{{resources: {{kinds: [Board], selector: {{matchLabels: {{wants: 'yes'}}}}}}}}]}},
          generate: {{synchronize: true, apiVersion: v1, kind: Secret, name: copy,
                      namespace: '{{{{ request.object.metadata.namespace }}}}', {generate}}}}}]}}}}"
    )
}

pub(crate) async fn trigger(cluster: &Arc<Cluster>, path: &str, wants: &str) {
    cluster
        .apply(&object(
            "Board",
            path,
            json!({"metadata": {"labels": {"wants": wants}}}),
        ))
        .await;
    pass(5).await;
}

pub(crate) async fn secret(cluster: &Arc<Cluster>, path: &str, content: Value) {
    cluster.apply(&object("Secret", path, content)).await;
    pass(5).await;
}

async fn delete(cluster: &Arc<Cluster>, kind: &str, path: &str) {
    cluster.delete(&id(kind, path)).await;
    pass(10).await;
}

async fn with_copy(generate: &str) -> (Arc<Cluster>, Value) {
    let cluster = Cluster::with(&policy(generate)).await;
    secret(&cluster, "default/source", json!({"data": {"key": "b25l"}})).await;
    trigger(&cluster, "shop/trigger", "yes").await;
    let copy = cluster.read("Secret", "shop/copy");
    assert!(!copy.is_null());
    (cluster, copy)
}

pub(crate) fn copy(cluster: &Cluster) -> Value {
    cluster.read("Secret", "shop/copy")
}

async fn restart(cluster: &Arc<Cluster>) {
    cluster.start_webhook(true);
    cluster.start_leader();
    pass(10).await;
}

fn stop(cluster: &Cluster) {
    cluster.kill_leader();
    cluster.kill_webhook();
}

#[tokio::test(start_paused = true)]
async fn a_restored_copy_waits_for_its_trigger_and_keeps_its_password() {
    let (cluster, mut saved) = with_copy(PASSWORD).await;
    delete(&cluster, "Board", "shop/trigger").await;
    assert_eq!(copy(&cluster), Value::Null);

    saved.unset_server_metadata();
    cluster.apply(&saved).await;
    let restored = copy(&cluster);
    pass(10).await;
    restart(&cluster).await;
    trigger(&cluster, "shop/trigger", "yes").await;
    restart(&cluster).await;
    assert_eq!(
        (copy(&cluster).uid(), &copy(&cluster)["data"]),
        (restored.uid(), &saved["data"])
    );

    delete(&cluster, "Board", "shop/trigger").await;
    assert_eq!(copy(&cluster), Value::Null, "it was adopted");
}

#[tokio::test(start_paused = true)]
async fn an_object_that_only_has_the_labels_is_not_deleted() {
    let (cluster, made) = with_copy(DATA).await;
    secret(
        &cluster,
        "shop/forged",
        json!({"metadata": {"labels": made.labels(), "annotations": made.annotations()}}),
    )
    .await;
    delete(&cluster, "Board", "shop/trigger").await;
    delete(&cluster, "ClusterPolicy", "make").await;
    assert_eq!(
        (
            copy(&cluster).is_null(),
            cluster.read("Secret", "shop/forged").is_null()
        ),
        (true, false)
    );
}

#[tokio::test(start_paused = true)]
async fn a_returning_policy_leaves_an_orphan_alone() {
    let orphaning = format!("orphanDownstreamOnPolicyDelete: true, {DATA}");
    let (cluster, made) = with_copy(&orphaning).await;
    delete(&cluster, "ClusterPolicy", "make").await;
    delete(&cluster, "Board", "shop/trigger").await;
    cluster.load(&policy(DATA)).await;
    trigger(&cluster, "bank/trigger", "yes").await;
    restart(&cluster).await;
    delete(&cluster, "ClusterPolicy", "make").await;
    assert_eq!(
        (copy(&cluster), cluster.read("Secret", "bank/copy")),
        (made, Value::Null)
    );
}

#[tokio::test(start_paused = true)]
async fn a_deleted_policy_deletes_only_if_its_last_version_is_known_to_ask_for_it() {
    // The webhook's process sees every edit, and the leader that starts in it later asks it.
    for (is_seen, orphans, stays) in [
        (true, false, false),
        (true, true, true),
        (false, true, true),
        (false, false, true),
    ] {
        let (cluster, made) = with_copy(DATA).await;
        if is_seen {
            cluster.kill_leader()
        } else {
            stop(&cluster)
        }
        cluster
            .load(&policy(&format!("orphanDownstreamOnPolicyDelete: {orphans}, {DATA}")))
            .await;
        delete(&cluster, "ClusterPolicy", "make").await;
        cluster.start_leader();
        pass(30).await;
        assert_eq!(
            copy(&cluster),
            if stays { made } else { Value::Null },
            "{is_seen} {orphans}"
        );
        assert!(cluster.ledgers().is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn a_dead_leaders_deletion_does_not_remove_a_ledger_that_was_written_since() {
    let (cluster, _) = with_copy(DATA).await;
    let ledgers = cluster.ledgers().len();
    // The leader deletes the copy, and dies as it deletes the ledger's page.
    cluster.faults.lock().crash = Some(Crash {
        after_calls: 1,
        of_writes: true,
        lands_after: Duration::from_secs(20),
        with_webhook: false,
    });
    cluster.delete(&id("Board", "shop/trigger")).await;
    pass(2).await;
    assert_eq!((copy(&cluster), cluster.ledgers().len()), (Value::Null, ledgers));
    cluster.start_leader();
    trigger(&cluster, "shop/trigger", "yes").await;
    pass(60).await;
    assert_eq!(cluster.ledgers().len(), ledgers);
}

#[tokio::test(start_paused = true)]
async fn a_shared_copy_goes_with_the_last_of_its_triggers() {
    let (cluster, made) = with_copy(DATA).await;
    trigger(&cluster, "shop/second", "yes").await;
    delete(&cluster, "Board", "shop/second").await;
    // The one that wants it next is stored, and is not evaluated before the other goes.
    cluster.kill_leader();
    trigger(&cluster, "shop/third", "yes").await;
    delete(&cluster, "Board", "shop/trigger").await;
    restart(&cluster).await;
    assert_eq!(copy(&cluster).uid(), made.uid());
    trigger(&cluster, "shop/third", "no").await;
    assert_eq!(copy(&cluster), Value::Null);
}

#[tokio::test(start_paused = true)]
async fn a_users_object_is_added_to_or_left_until_it_is_handed_over() {
    for (theirs, conflicts) in [
        (json!({}), false),
        (json!({"mine": "bWluZQ=="}), true),
        (json!({"key": "bWluZQ=="}), true),
    ] {
        let cluster = Cluster::with(&policy(DATA)).await;
        secret(&cluster, "shop/copy", json!({"data": theirs})).await;
        trigger(&cluster, "shop/trigger", "yes").await;
        restart(&cluster).await;
        assert_eq!(
            copy(&cluster)["data"],
            if conflicts { theirs } else { json!({"key": "b3Vycw=="}) }
        );
        assert_eq!(
            cluster.has_failure("give it the label generate.kyverno.io/policy-name=make"),
            conflicts
        );
        trigger(&cluster, "shop/trigger", "no").await;
        assert!(!copy(&cluster).is_null());

        trigger(&cluster, "shop/trigger", "yes").await;
        secret(
            &cluster,
            "shop/copy",
            json!({"metadata": {"labels": {"generate.kyverno.io/policy-name": "make"}}}),
        )
        .await;
        assert_eq!(copy(&cluster)["data"], json!({"key": "b3Vycw=="}));
    }
}

#[tokio::test(start_paused = true)]
async fn nobody_can_squat_on_a_name() {
    let cluster = Cluster::with(&policy(CLONE)).await;
    trigger(&cluster, "shop/trigger", "yes").await;
    secret(&cluster, "shop/copy", json!({"data": {"key": "bWluZQ=="}})).await;
    restart(&cluster).await;
    secret(&cluster, "default/source", json!({"data": {"key": "b25l"}})).await;
    assert_eq!(copy(&cluster)["data"]["key"], "b25l");
}

#[tokio::test(start_paused = true)]
async fn no_edit_of_its_marks_takes_a_copy_out_of_sync() {
    for is_running in [true, false] {
        for labels in [Value::Null, json!({"generate.kyverno.io/policy-name": "other"})] {
            let (cluster, made) = with_copy(PASSWORD).await;
            if !is_running {
                stop(&cluster);
            }
            let edit = json!({"metadata": {"labels": labels, "annotations": null}, "data": {"password": "bWluZQ=="}});
            secret(&cluster, "shop/copy", edit).await;
            if !is_running {
                restart(&cluster).await;
            }
            assert_eq!(
                (&copy(&cluster)["data"], copy(&cluster).labels()),
                (&made["data"], made.labels())
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_excluded_trigger_gets_no_copy_and_keeps_the_one_it_has() {
    let (cluster, made) = with_copy(&format!("generateExisting: true, {DATA}")).await;
    let selector = json!({"objectSelector": {"matchExpressions": [{"key": "skip", "operator": "DoesNotExist"}]}});
    let settings = json!({"resourceFilters": "[*/*,kube-system,*] [*/*,shop,*]", "webhooks": selector.to_string()});
    cluster
        .apply(&object("ConfigMap", "kyverno/kyverno", json!({"data": settings})))
        .await;
    stop(&cluster);
    trigger(&cluster, "kube-system/trigger", "yes").await;
    trigger(&cluster, "bank/trigger", "yes").await;
    cluster
        .apply(&object(
            "Board",
            "labelled/trigger",
            json!({"metadata": {"labels": {"wants": "yes", "skip": ""}}}),
        ))
        .await;
    restart(&cluster).await;
    let has_copy = |namespace: &str| !cluster.read("Secret", &format!("{namespace}/copy")).is_null();
    assert_eq!(["kube-system", "labelled", "bank"].map(has_copy), [false, false, true]);
    delete(&cluster, "ClusterPolicy", "make").await;
    assert_eq!((copy(&cluster), has_copy("bank")), (made, false));
}

#[tokio::test(start_paused = true)]
async fn a_restart_forgets_no_trigger_that_has_no_copy() {
    let (cluster, _) = with_copy(CLONE).await;
    delete(&cluster, "Secret", "default/source").await;
    assert_eq!(copy(&cluster), Value::Null);
    restart(&cluster).await;
    secret(&cluster, "default/source", json!({"data": {"key": "dHdv"}})).await;
    assert_eq!(copy(&cluster)["data"]["key"], "dHdv");

    stop(&cluster);
    delete(&cluster, "Secret", "shop/copy").await;
    restart(&cluster).await;
    assert_eq!(copy(&cluster)["data"]["key"], "dHdv");
}

#[tokio::test(start_paused = true)]
async fn a_stale_cache_deletes_nothing() {
    let (cluster, made) = with_copy(CLONE).await;
    cluster.delay_watches("Secret", Duration::from_secs(20));
    cluster.delete(&id("Secret", "default/source")).await;
    pass(10).await;
    secret(&cluster, "default/source", json!({"data": {"key": "dHdv"}})).await;
    pass(120).await;
    assert_eq!(
        (copy(&cluster).uid(), copy(&cluster)["data"]["key"].text()),
        (made.uid(), "dHdv")
    );
}

#[tokio::test(start_paused = true)]
async fn an_immutable_or_retyped_secret_is_replaced_once() {
    for (first, second) in [
        (json!({"immutable": true}), json!({"immutable": true})),
        (json!({}), json!({"type": "example.com/token"})),
    ] {
        let cluster = Cluster::with(&policy(CLONE)).await;
        let source = |mut content: Value, key: &str| {
            content.set(&["data", "key"], key);
            object("Secret", "default/source", content)
        };
        cluster.apply(&source(first, "b25l")).await;
        trigger(&cluster, "shop/trigger", "yes").await;
        stop(&cluster);
        cluster.delete(&id("Secret", "default/source")).await;
        cluster.apply(&source(second, "dHdv")).await;
        restart(&cluster).await;
        let replaced = copy(&cluster);
        restart(&cluster).await;
        assert_eq!((replaced["data"]["key"].text(), &replaced), ("dHdv", &copy(&cluster)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_password_survives_the_loss_of_the_key_and_of_the_ledger() {
    let (cluster, made) = with_copy(PASSWORD).await;
    let path = &format!("{HOME}/{KEY}");
    let key = cluster.read("Secret", path)["data"].clone();
    delete(&cluster, "Secret", path).await;
    assert_eq!(cluster.read("Secret", path)["data"], key, "it is put back");

    for loses_ledger in [false, true] {
        stop(&cluster);
        delete(&cluster, "Secret", path).await;
        if loses_ledger {
            for ledger in cluster.ledgers() {
                delete(&cluster, "ConfigMap", &format!("{HOME}/{}", ledger.name())).await;
            }
        }
        restart(&cluster).await;
        secret(&cluster, "shop/copy", json!({"data": {"host": "ZWRpdGVk"}})).await;
        assert_eq!(copy(&cluster)["data"], made["data"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_missing_or_failing_element_holds_back_no_other() {
    let cluster = Cluster::with(
        r#"
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: each}
spec:
  rules:
    - name: each
      match: {any: [{resources: {kinds: [Board]}}]}
      generate:
        synchronize: true
        foreach:
          - list: request.object.data.wants
            apiVersion: v1
            kind: Secret
            namespace: shop
            name: "{{ element.name }}"
            clone: {namespace: default, name: "{{ element.name }}"}
"#,
    )
    .await;
    for name in ["a", "c"] {
        secret(&cluster, &format!("default/{name}"), json!({})).await;
    }
    let want = async |wants: Value| {
        cluster
            .apply(&object("Board", "shop/trigger", json!({"data": {"wants": wants}})))
            .await;
        pass(10).await;
        cluster
            .all("Secret")
            .iter()
            .filter(|it| it.namespace() == "shop")
            .map(|it| it.name())
            .collect::<String>()
    };
    assert_eq!(
        want(json!([{"name": "a"}, {"name": "b"}, {"misspelt": "x"}, {"name": "c"}])).await,
        "ac"
    );
    assert_eq!(want(json!([{"name": "b"}, {"name": "c"}])).await, "c");
    secret(&cluster, "default/b", json!({})).await;
    assert!(!cluster.read("Secret", "shop/b").is_null());
}

#[tokio::test(start_paused = true)]
async fn a_ledger_holds_more_than_one_config_map_can() {
    const COPIES: usize = 2_500;
    let cluster = Cluster::with(
        "{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: many}, spec: {rules: [{name: many,
          match: {any: [{resources: {kinds: [Board]}}]}, generate: {synchronize: true, foreach: [
            {list: request.object.data.names, apiVersion: v1, kind: Secret, namespace: shop, name: '{{ element }}'}]}}]}}",
    )
    .await;
    let names: Vec<_> = (0..COPIES).map(|number| format!("{number:0>200}")).collect();
    cluster
        .apply(&object("Board", "shop/trigger", json!({"data": {"names": names}})))
        .await;
    pass(20).await;
    assert!(
        cluster
            .all("ConfigMap")
            .iter()
            .all(|ledger| ledger.to_string().len() < 1 << 20)
    );
    // Without a list of the copies, only the ledger can name them.
    cluster.kill_leader();
    cluster.faults.lock().denied.push(("list", "Secret"));
    cluster.delete(&id("Board", "shop/trigger")).await;
    cluster.start_leader();
    pass(60).await;
    let deleted =
        |write: &&crate::cluster::Written| write.user == BACKGROUND && write.id.kind == "Secret" && write.new.is_null();
    assert_eq!(cluster.log.lock().iter().filter(deleted).count(), COPIES);
}

#[tokio::test(start_paused = true)]
async fn an_object_from_the_triggers_own_second_stays_the_users_after_later_writes() {
    let cluster = Cluster::with(&policy(DATA)).await;
    cluster.apply(&object("Secret", "shop/copy", json!({}))).await;
    trigger(&cluster, "shop/trigger", "yes").await;
    restart(&cluster).await;
    delete(&cluster, "Board", "shop/trigger").await;
    assert_eq!(copy(&cluster)["data"], json!({"key": "b3Vycw=="}));
}

#[tokio::test(start_paused = true)]
async fn an_object_made_after_its_policy_went_is_not_taken_over_by_a_leader_that_lags() {
    let (cluster, _) = with_copy(&format!("orphanDownstreamOnPolicyDelete: true, {DATA}")).await;
    cluster.delay_watches("ClusterPolicy", Duration::from_secs(30));
    cluster.delete(&id("ClusterPolicy", "make")).await;
    cluster.delete(&id("Secret", "shop/copy")).await;
    secret(&cluster, "shop/copy", json!({"data": {"key": "bWluZQ=="}})).await;
    pass(60).await;
    assert_eq!(copy(&cluster)["data"]["key"], "bWluZQ==");
}

#[tokio::test(start_paused = true)]
async fn a_renamed_policy_inherits_the_copies() {
    let existing = policy(&format!("generateExisting: true, {DATA}"));
    let (cluster, made) = with_copy(&format!("generateExisting: true, {DATA}")).await;
    // The successor is slow to reach the trigger.
    cluster
        .faults
        .lock()
        .scripted
        .extend([(); 3].map(|()| ("list", "Board", throttled(5))));
    cluster
        .load(&existing.replace("metadata: {name: make}", "metadata: {name: renamed}"))
        .await;
    cluster.delete(&id("ClusterPolicy", "make")).await;
    pass(60).await;
    assert_eq!(copy(&cluster).uid(), made.uid());
    assert_eq!(copy(&cluster).labels()["generate.kyverno.io/policy-name"], "renamed");
}

#[tokio::test(start_paused = true)]
async fn passwords_do_not_move_when_a_loop_changes() {
    let cluster = Cluster::with(
        r#"{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: users}, spec: {rules: [{name: users,
          match: {any: [{resources: {kinds: [Board]}}]},
          generate: {synchronize: true, foreach: [{list: request.object.spec.users, apiVersion: v1, kind: Secret,
            namespace: shop, name: "{{ element }}", data: {stringData: {password: "{{ random('[a-z]{12}') }}"}}}]}}]}}"#,
    )
    .await;
    let password = |user: &str| cluster.read("Secret", &format!("shop/{user}"))["data"]["password"].clone();
    let set_users = async |users: &[&str]| {
        cluster
            .apply(&object("Board", "shop/team", json!({"spec": {"users": users}})))
            .await;
        pass(10).await;
    };
    set_users(&["alice", "bob"]).await;
    let [alice, bob] = ["alice", "bob"].map(password);
    set_users(&["eve", "alice"]).await;
    restart(&cluster).await;
    assert_eq!(["alice", "bob"].map(password), [alice.clone(), Value::Null]);
    assert!(![alice, bob, Value::Null].contains(&password("eve")));
}

#[tokio::test(start_paused = true)]
async fn a_default_for_a_failed_read_overwrites_nothing() {
    let context = "context: [{name: key, apiCall: {urlPath: /api/v1/namespaces/default/configmaps/keys,
                              jmesPath: data.key, default: bm9uZQ==}}], generate:";
    let cluster = Cluster::with(&policy("data: {data: {key: '{{ key }}'}}").replace("generate:", context)).await;
    cluster
        .apply(&object("ConfigMap", "default/keys", json!({"data": {"key": "b25l"}})))
        .await;
    trigger(&cluster, "shop/trigger", "yes").await;
    cluster.faults.lock().denied.push(("get", "ConfigMap"));
    cluster
        .apply(&object("ConfigMap", "default/keys", json!({"data": {"key": "dHdv"}})))
        .await;
    cluster
        .apply(&object("Board", "shop/trigger", json!({"spec": {"edited": true}})))
        .await;
    pass(10).await;
    assert_eq!(copy(&cluster)["data"]["key"], "b25l");
    cluster.faults.lock().denied.clear();
    pass(70).await;
    assert_eq!(copy(&cluster)["data"]["key"], "dHdv");
}

#[tokio::test(start_paused = true)]
async fn two_policies_do_not_feed_each_other() {
    let suffixing = |suffix: &str| {
        format!(
            "{{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {{name: {suffix}}}, spec: {{rules: [{{name: make,
              match: {{any: [{{resources: {{kinds: [Board]}}}}]}},
              generate: {{synchronize: true, generateExisting: true, apiVersion: example.com/v1, kind: Board,
                          namespace: shop, name: '{{{{ request.object.metadata.name }}}}-{suffix}', data: {{}}}}}}]}}}}"
        )
    };
    let cluster = Cluster::with(&format!("{}\n---\n{}", suffixing("a"), suffixing("b"))).await;
    trigger(&cluster, "shop/trigger", "yes").await;
    restart(&cluster).await;
    assert_eq!(cluster.all("Board").len(), 3);
}

#[tokio::test(start_paused = true)]
async fn requests_merge_while_their_trigger_cannot_be_read() {
    let cluster = Cluster::with(&policy(DATA)).await;
    cluster.faults.lock().denied.push(("get", "Board"));
    for edit in 0..20 {
        let board = json!({"metadata": {"labels": {"wants": "yes"}}, "spec": {"edit": edit}});
        cluster.apply(&object("Board", "shop/trigger", board)).await;
        pass(1).await;
    }
    assert_eq!(cluster.all("UpdateRequest").len(), 2);
    cluster.faults.lock().denied.clear();
    pass(70).await;
    assert!(!copy(&cluster).is_null());
}

#[tokio::test(start_paused = true)]
async fn a_policy_that_orphans_while_a_deletion_is_being_prepared_keeps_the_copy() {
    let (cluster, made) = with_copy(&format!("orphanDownstreamOnPolicyDelete: true, {DATA}")).await;
    trigger(&cluster, "shop/second", "yes").await;
    // While the copy is being read for one trigger, the other's claim is released, and the first looks like the last.
    cluster.faults.lock().stalled_call = Some(("get", "Secret"));
    cluster.delete(&id("Board", "shop/second")).await;
    pass(2).await;
    assert_eq!(cluster.faults.lock().stalled_call, None);
    delete(&cluster, "ClusterPolicy", "make").await;
    pass(30).await;
    assert_eq!(copy(&cluster).uid(), made.uid());
}

#[tokio::test(start_paused = true)]
async fn sync_that_is_turned_off_while_a_replacement_is_being_prepared_keeps_the_copy() {
    let cluster = Cluster::with(&policy(CLONE)).await;
    secret(
        &cluster,
        "default/source",
        json!({"immutable": true, "data": {"key": "b25l"}}),
    )
    .await;
    trigger(&cluster, "shop/trigger", "yes").await;
    let made = copy(&cluster);
    stop(&cluster);
    delete(&cluster, "Secret", "default/source").await;
    secret(
        &cluster,
        "default/source",
        json!({"immutable": true, "data": {"key": "dHdv"}}),
    )
    .await;
    // This is the dry run that comes before the deletion.
    cluster.faults.lock().stalled_call = Some(("create", "Secret"));
    cluster.start_leader();
    pass(2).await;
    assert_eq!(cluster.faults.lock().stalled_call, None);
    cluster
        .load(&policy(CLONE).replace("synchronize: true", "synchronize: false"))
        .await;
    pass(30).await;
    assert_eq!(copy(&cluster), made);
}

#[tokio::test(start_paused = true)]
async fn sync_that_is_turned_off_while_a_deleted_copy_is_being_read_leaves_it_deleted() {
    let (cluster, _) = with_copy(DATA).await;
    cluster.faults.lock().stalled_call = Some(("get", "Secret"));
    cluster.delete(&id("Secret", "shop/copy")).await;
    pass(1).await;
    assert_eq!(cluster.faults.lock().stalled_call, None);
    cluster
        .load(&policy(DATA).replace("synchronize: true", "synchronize: false"))
        .await;
    pass(60).await;
    assert_eq!(copy(&cluster), Value::Null);
}

#[tokio::test(start_paused = true)]
async fn a_copy_stays_in_sync_when_its_rule_is_edited_to_name_other_operations() {
    for (is_updated, operation) in [(true, "CREATE"), (false, "UPDATE")] {
        let (cluster, made) = with_copy(CLONE).await;
        if is_updated {
            cluster
                .apply(&object("Board", "shop/trigger", json!({"spec": {"edited": true}})))
                .await;
            pass(5).await;
        }
        let narrowed = format!("kinds: [Board], operations: [{operation}]");
        cluster.load(&policy(CLONE).replace("kinds: [Board]", &narrowed)).await;
        secret(&cluster, "default/source", json!({"data": {"key": "dHdv"}})).await;
        assert_eq!(copy(&cluster).uid(), made.uid(), "{operation}");
        assert_eq!(copy(&cluster)["data"]["key"], "dHdv");

        trigger(&cluster, "shop/trigger", "no").await;
        assert_eq!(copy(&cluster), Value::Null);
    }
}

#[tokio::test(start_paused = true)]
async fn a_released_copy_is_deleted_only_once_it_has_been_adopted_again() {
    for is_adopted in [true, false] {
        let (cluster, made) = with_copy(DATA).await;
        cluster
            .load(&policy(DATA).replace("synchronize: true", "synchronize: false"))
            .await;
        if !is_adopted {
            cluster.kill_leader();
        }
        cluster.load(&policy(DATA)).await;
        delete(&cluster, "Board", "shop/trigger").await;
        restart(&cluster).await;
        assert_eq!(copy(&cluster), if is_adopted { Value::Null } else { made });
    }
}

#[tokio::test(start_paused = true)]
async fn a_deletion_waits_for_a_stored_trigger_of_another_policy() {
    for deleted in [id("ClusterPolicy", "make"), id("Board", "shop/trigger")] {
        let (cluster, made) = with_copy(DATA).await;
        let rival = policy(DATA)
            .replace("{name: make}", "{name: rival}")
            .replace("wants: 'yes'", "wants: rival");
        cluster.load(&rival).await;
        cluster.delay_watches("UpdateRequest", Duration::from_secs(30));
        trigger(&cluster, "shop/second", "rival").await;
        cluster
            .faults
            .lock()
            .scripted
            .extend([(); 2].map(|()| ("get", "Board", throttled(10))));
        cluster.delete(&deleted).await;
        pass(120).await;
        assert_eq!(copy(&cluster).uid(), made.uid(), "{deleted}");
        assert_eq!(copy(&cluster).labels()["generate.kyverno.io/policy-name"], "rival");
    }
}

#[tokio::test(start_paused = true)]
async fn a_deletion_waits_for_a_trigger_that_was_stored_while_it_waited() {
    let (cluster, made) = with_copy(DATA).await;
    cluster.faults.lock().refusing = true;
    trigger(&cluster, "bank/refused", "yes").await;
    cluster.faults.lock().refusing = false;
    delete(&cluster, "Board", "shop/trigger").await;
    cluster.delay_watches("UpdateRequest", Duration::from_secs(60));
    trigger(&cluster, "shop/second", "yes").await;
    pass(120).await;
    assert_eq!(copy(&cluster).uid(), made.uid());
}
