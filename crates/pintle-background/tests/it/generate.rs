//! Generate and sync: adoption, users, rivals, fairness and cost.

use std::sync::Arc;
use std::time::Duration;

use pintle_value::{Value, json};

use crate::cluster::{Cluster, HOME, id, object, pass, throttled};

fn policy(name: &str, trigger: &str, generate: &str) -> String {
    format!(
        "{{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {{name: {name}}}, spec: {{background: false, rules: [{{name: make,
          match: {{any: [{{resources: {{kinds: [{trigger}]}}}}]}},
          generate: {{synchronize: true, apiVersion: v1, kind: Secret, namespace: '{{{{ request.namespace }}}}', {generate}}}}}]}}}}"
    )
}

const CLONE: &str = "name: copy, clone: {namespace: default, name: source}";

async fn set(cluster: &Arc<Cluster>, kind: &str, path: &str, value: &str) {
    cluster
        .apply(&object(kind, path, json!({"data": {"key": value}})))
        .await;
}

#[tokio::test(start_paused = true)]
async fn copies_that_kyverno_made_are_adopted_without_a_write() {
    let cluster = Cluster::with("").await;
    set(&cluster, "Secret", "default/source", "one").await;
    for namespace in ["new", "old", "none"] {
        set(&cluster, "ConfigMap", &format!("{namespace}/trigger"), "").await;
    }
    let new = json!({
        "generate.kyverno.io/policy-name": "copy", "generate.kyverno.io/policy-namespace": "",
        "generate.kyverno.io/rule-name": "make",
        "generate.kyverno.io/trigger-uid": cluster.read("ConfigMap", "new/trigger").uid(),
    });
    let old = json!({
        "policy.kyverno.io/policy-name": "copy", "kyverno.io/generated-by-kind": "ConfigMap",
        "kyverno.io/generated-by-namespace": "old", "kyverno.io/generated-by-name": "trigger",
    });
    for (path, labels) in [("new/copy", &new), ("old/copy", &old), ("new/renamed", &new)] {
        cluster
            .apply(&object(
                "Secret",
                path,
                json!({"metadata": {"labels": labels}, "data": {"key": "one"}}),
            ))
            .await;
    }
    cluster.load(&policy("copy", "ConfigMap", CLONE)).await;
    assert_eq!(cluster.background_writes("Secret"), 0);

    set(&cluster, "Secret", "default/source", "two").await;
    pass(5).await;
    let keys = ["new/copy", "old/copy", "none/copy", "new/renamed"]
        .map(|path| cluster.read("Secret", path)["data"]["key"].clone());
    assert_eq!(Value::array(keys), json!(["two", "two", null, "one"]));
}

#[tokio::test(start_paused = true)]
async fn a_copy_that_names_its_creator_outlives_other_users_and_restarts() {
    let cluster = Cluster::with(&policy(
        "grant",
        "ConfigMap",
        "name: '{{ request.userInfo.username }}', data: {data: {key: granted}}",
    ))
    .await;
    let trigger = id("ConfigMap", "shop/trigger");
    cluster.provide_namespace("shop");
    cluster
        .write(
            &cluster.client("nancy"),
            &object("ConfigMap", "shop/trigger", json!({})),
        )
        .await
        .unwrap();
    pass(1).await;
    set(&cluster, "ConfigMap", "shop/trigger", "edited").await;
    pass(1).await;
    cluster.kill_leader();
    set(&cluster, "Secret", "shop/nancy", "tampered").await;
    cluster.start_leader();
    pass(5).await;
    assert_eq!(cluster.read("Secret", "shop/nancy")["data"]["key"], "granted");
    assert_eq!(cluster.read("Secret", "shop/user")["data"]["key"], "granted");

    cluster.delete(&trigger).await;
    pass(5).await;
    assert!(cluster.all("Secret").iter().all(|secret| secret.namespace() != "shop"));
}

#[tokio::test(start_paused = true)]
async fn random_content_and_times_stay_as_they_were_first_made() {
    let cluster = Cluster::with(&policy(
        "password",
        "ConfigMap",
        "name: copy, data: {data: {key: \"{{ random('[a-z]{12}') }}\", at: '{{ time_now_utc() }}'}}",
    ))
    .await;
    set(&cluster, "ConfigMap", "shop/trigger", "one").await;
    set(&cluster, "ConfigMap", "bank/trigger", "one").await;
    pass(1).await;
    cluster.start_leader();
    pass(2000).await;
    assert_eq!(cluster.background_writes("Secret"), 2);
    assert_ne!(
        cluster.read("Secret", "shop/copy")["data"]["key"],
        cluster.read("Secret", "bank/copy")["data"]["key"]
    );
}

#[tokio::test(start_paused = true)]
async fn two_policies_that_want_one_object_do_not_fight() {
    let rivals = ["red", "blue"].map(|name| {
        policy(
            name,
            "ConfigMap",
            &format!("name: copy, data: {{data: {{key: {name}}}}}"),
        )
    });
    let cluster = Cluster::with(&rivals.join("\n---\n")).await;
    set(&cluster, "ConfigMap", "shop/trigger", "").await;
    pass(2000).await;
    cluster.start_leader();
    pass(10).await;
    assert!(cluster.background_writes("Secret") <= 2);
    assert_eq!(cluster.read("Secret", "shop/copy")["data"]["key"], "blue");
    assert!(cluster.has_failure("is left to ClusterPolicy blue"));
}

#[tokio::test(start_paused = true)]
async fn repairs_slow_down_when_a_controller_undoes_each() {
    let cluster = Cluster::with(&policy("data", "ConfigMap", "name: copy, data: {data: {key: ours}}")).await;
    set(&cluster, "ConfigMap", "shop/trigger", "").await;
    pass(1).await;
    for _ in 0..600 {
        set(&cluster, "Secret", "shop/copy", "theirs").await;
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    assert!(
        cluster.background_writes("Secret") < 15,
        "{}",
        cluster.background_writes("Secret")
    );
    pass(65).await;
    assert_eq!(cluster.read("Secret", "shop/copy")["data"]["key"], "ours");
}

#[tokio::test(start_paused = true)]
async fn clones_go_with_their_policy_only_if_it_says_so() {
    for (setting, stays) in [("", true), ("orphanDownstreamOnPolicyDelete: false,", false)] {
        let cluster = Cluster::with(&policy("copy", "ConfigMap", &format!("{setting} {CLONE}"))).await;
        set(&cluster, "Secret", "default/source", "one").await;
        set(&cluster, "ConfigMap", "shop/trigger", "").await;
        pass(1).await;
        cluster.kill_leader();
        cluster.delete(&id("ClusterPolicy", "copy")).await;
        cluster.start_leader();
        pass(5).await;
        assert_eq!(cluster.read("Secret", "shop/copy")["data"]["key"] == "one", stays);
        assert!(cluster.ledgers().is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn a_classic_rule_that_is_renamed_leaves_what_it_made_before() {
    let made = |name: &str| policy("data", "ConfigMap", &format!("name: {name}, data: {{}}"));
    let cluster = Cluster::with(&made("old")).await;
    set(&cluster, "ConfigMap", "shop/trigger", "").await;
    pass(1).await;
    cluster.load(&made("new")).await;
    let exist = || ["shop/old", "shop/new"].map(|path| !cluster.read("Secret", path).is_null());
    assert_eq!(exist(), [true, true]);
    cluster.delete(&id("ClusterPolicy", "data")).await;
    pass(5).await;
    assert_eq!(exist(), [true, false]);
}

#[tokio::test(start_paused = true)]
async fn turning_sync_off_keeps_the_copies_however_soon_the_policy_goes() {
    let synchronized = policy("data", "ConfigMap", "name: copy, data: {data: {key: ours}}");
    let cluster = Cluster::with(&synchronized).await;
    set(&cluster, "ConfigMap", "shop/trigger", "").await;
    pass(1).await;
    cluster
        .faults
        .lock()
        .scripted
        .push(("delete", "ConfigMap", throttled(60)));
    cluster
        .load(&synchronized.replace("synchronize: true", "synchronize: false"))
        .await;
    cluster.delete(&id("ClusterPolicy", "data")).await;
    pass(120).await;
    assert_eq!(cluster.read("Secret", "shop/copy")["data"]["key"], "ours");
}

#[tokio::test(start_paused = true)]
async fn a_policy_that_does_not_compile_deletes_nothing() {
    let working = policy("data", "ConfigMap", "name: copy, data: {data: {key: ours}}");
    let cluster = Cluster::with(&working).await;
    set(&cluster, "ConfigMap", "shop/trigger", "").await;
    cluster.load("").await;
    cluster.load(&working.replace("name: make", "name: 7, matsh: {}")).await;
    cluster.start_leader();
    pass(2000).await;
    assert_eq!(cluster.read("Secret", "shop/copy")["data"]["key"], "ours");
}

#[tokio::test(start_paused = true)]
async fn a_fan_out_costs_one_write_a_copy_and_holds_up_nobody() {
    const TRIGGERS: usize = 500;
    let cluster = Cluster::with(&policy("single", "ConfigMap", "name: single, data: {}")).await;
    set(&cluster, "Secret", "default/source", "one").await;
    for team in 0..TRIGGERS {
        set(&cluster, "Board", &format!("team-{team}/trigger"), "").await;
    }
    cluster.faults.lock().longest_latency_ms = 100;
    cluster
        .load(&policy("wide", "Board", &format!("generateExisting: true, {CLONE}")))
        .await;
    set(&cluster, "ConfigMap", "shop/trigger", "").await;
    pass(2).await;
    assert!(!cluster.read("Secret", "shop/single").is_null());
    let status = cluster.read("ClusterPolicy", "wide")["status"]["background"].clone();
    assert!(
        status["state"] == "Running" && (1..TRIGGERS as i64).contains(&status["done"].as_i64().unwrap()),
        "{status}"
    );

    pass(120).await;
    let statuses = cluster.background_writes("ClusterPolicy");
    cluster.faults.lock().longest_latency_ms = 200;
    set(&cluster, "Secret", "default/source", "two").await;
    pass(6).await;
    let change = || cluster.read("ClusterPolicy", "wide")["status"]["background"]["sourceChange"].clone();
    let [done, remaining] = ["done", "remaining"].map(|key| change()[key].as_i64().unwrap());
    assert!(remaining > 0 && done + remaining == TRIGGERS as i64, "{}", change());
    pass(120).await;
    assert_eq!(change(), Value::Null);
    assert!(cluster.background_writes("ClusterPolicy") - statuses <= TRIGGERS / 25);
    assert_eq!(
        cluster
            .all("Secret")
            .iter()
            .filter(|secret| secret["data"]["key"] == "two")
            .count(),
        TRIGGERS + 1
    );
    assert_eq!(
        (cluster.calls("create", "Secret"), cluster.calls("update", "Secret")),
        (TRIGGERS + 1, TRIGGERS)
    );
    assert_eq!(cluster.calls("create", "UpdateRequest"), 1);
    let reads = cluster.calls("get", "Secret");
    assert!(reads < 50, "{reads}");
}

#[tokio::test(start_paused = true)]
async fn a_small_fan_out_shows_no_source_change_however_slow_and_a_stale_one_is_cleared() {
    let cluster = Cluster::with(&policy("copy", "ConfigMap", CLONE)).await;
    set(&cluster, "Secret", "default/source", "one").await;
    set(&cluster, "ConfigMap", "shop/trigger", "").await;
    pass(5).await;
    cluster.faults.lock().scripted.push(("update", "Secret", throttled(20)));
    set(&cluster, "Secret", "default/source", "two").await;
    pass(30).await;
    assert_eq!(
        (
            cluster.background_writes("Secret"),
            cluster.calls("patch", "ClusterPolicy")
        ),
        (2, 0)
    );

    let stale = json!({"status": {"background": {"sourceChange": {"done": 70, "remaining": 80}}}});
    cluster.apply(&object("ClusterPolicy", "copy", stale)).await;
    cluster.start_leader();
    pass(10).await;
    assert_eq!(cluster.read("ClusterPolicy", "copy")["status"]["background"], json!({}));
}

/// `resource.Get` gives null for a missing source, and a policy may well pass with that.
#[tokio::test(start_paused = true)]
async fn a_missing_source_takes_only_its_clone_with_it() {
    let cluster = Cluster::with("").await;
    set(&cluster, "Secret", "default/source", "one").await;
    let made = |name| {
        format!(
            "generator.Apply('shop', [{{'apiVersion': dyn('v1'), 'kind': dyn('Secret'),
               'metadata': dyn({{'name': '{name}'}}), 'data': dyn(variables.source.data)}}])"
        )
    };
    let generators = [
        ("clone", "generator.Apply('shop', [variables.source])".to_owned()),
        ("unguarded", made("unguarded")),
        ("guarded", format!("has(variables.source.data) && {}", made("guarded"))),
    ];
    for (name, expression) in generators {
        let triggers =
            json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["*"], "resources": ["configmaps"]});
        let spec = json!({
            "evaluation": {"synchronize": {"enabled": true}},
            "matchConstraints": {"resourceRules": [triggers]},
            "variables": [{"name": "source", "expression": "resource.Get('v1', 'secrets', 'default', 'source')"}],
            "generate": [{"expression": expression}],
        });
        cluster
            .load(&object("GeneratingPolicy", name, json!({"spec": spec})).to_string())
            .await;
    }
    let keys = async |trigger| {
        set(&cluster, "ConfigMap", "shop/trigger", trigger).await;
        pass(5).await;
        let paths = ["shop/source", "shop/unguarded", "shop/guarded"];
        Value::array(paths.map(|path| cluster.read("Secret", path)["data"]["key"].clone()))
    };
    assert_eq!(keys("a").await, json!(["one", "one", "one"]));
    cluster.delete(&id("Secret", "default/source")).await;
    assert_eq!(keys("b").await, json!([null, "one", "one"]));
    set(&cluster, "Secret", "default/source", "two").await;
    assert_eq!(keys("c").await, json!(["two", "two", "two"]));
}

/// A name that the rules below take from a Secret, and its value there.
const SECRET_NAME: &str = "hunter2xyz";
const ENCODED_NAME: &str = "aHVudGVyMnh5eg==";
const NAME_FROM_SECRET: &str = "'{{ base64_decode(request.object.data.key) }}'";

fn boards_for_secrets(generate: &str) -> String {
    policy("named", "Secret", generate).replace(
        "apiVersion: v1, kind: Secret",
        "apiVersion: example.com/v1, kind: Board",
    )
}

/// Whether any object of Pintle's own whose name begins like this has ever held the name in clear.
fn was_stored(cluster: &Cluster, prefix: &str) -> bool {
    let log = cluster.log.lock();
    let mut own = log
        .iter()
        .filter(|write| write.id.namespace == HOME && write.id.name.starts_with(prefix));
    own.any(|write| write.new.to_string().contains(SECRET_NAME))
}

#[tokio::test(start_paused = true)]
async fn a_name_from_a_secret_is_encrypted_in_the_ledger_and_read_back() {
    let cluster = Cluster::with(&boards_for_secrets(&format!("name: {NAME_FROM_SECRET}, data: {{}}"))).await;
    set(&cluster, "Secret", "shop/trigger", ENCODED_NAME).await;
    pass(10).await;
    assert_eq!(cluster.all("Board")[0].name(), SECRET_NAME);
    // Without a list of the copies, only the ledger can name this one.
    cluster.kill_leader();
    cluster.faults.lock().denied.push(("list", "Board"));
    cluster.delete(&id("Secret", "shop/trigger")).await;
    cluster.start_leader();
    pass(30).await;
    assert!(cluster.all("Board").is_empty());
    assert!(!was_stored(&cluster, "pintle-ledger-"));
}

#[tokio::test(start_paused = true)]
async fn a_name_from_a_secret_that_no_object_has_is_neither_stored_nor_shown() {
    let copy = format!("name: {NAME_FROM_SECRET}, data: {{}}");
    let source = format!("name: copy, clone: {{namespace: default, name: {NAME_FROM_SECRET}}}");
    for (generate, sync) in [(&copy, true), (&copy, false), (&source, true)] {
        let policy = boards_for_secrets(generate).replace("synchronize: true", &format!("synchronize: {sync}"));
        let cluster = Cluster::with(&policy).await;
        cluster.faults.lock().denied.push(("create", "Board"));
        set(&cluster, "Secret", "shop/trigger", ENCODED_NAME).await;
        pass(30).await;
        cluster.start_leader();
        pass(30).await;
        cluster
            .load(&policy.replace("synchronize: true", "synchronize: false"))
            .await;
        pass(30).await;
        let failures = cluster.failures.lock().join("\n");
        assert!(!failures.is_empty() && !failures.contains(SECRET_NAME), "{failures}");
        assert!(!was_stored(&cluster, ""), "{generate} {sync}");
    }
}

#[tokio::test(start_paused = true)]
async fn sources_beyond_the_limit_of_watches_are_polled() {
    const SOURCES: usize = 130;
    let clone = "name: copy, clone: {namespace: '{{ request.namespace }}', name: source}";
    let cluster = Cluster::with(&policy("copy", "Board", clone)).await;
    for team in 0..SOURCES {
        set(&cluster, "Secret", &format!("team-{team}/source"), "one").await;
        set(&cluster, "Board", &format!("team-{team}/trigger"), "").await;
    }
    pass(5).await;
    cluster.kill_webhook();
    for team in 0..SOURCES {
        set(&cluster, "Secret", &format!("team-{team}/source"), "two").await;
    }
    pass(20).await;
    let secrets = cluster.all("Secret");
    assert_eq!(
        secrets.iter().filter(|it| it["data"]["key"] == "two").count(),
        2 * SOURCES
    );
    // One more watch is for the copies.
    assert_eq!(cluster.calls("watch", "Secret"), 128 + 1);
}

#[tokio::test(start_paused = true)]
async fn a_failed_read_does_not_show_a_name_that_came_from_a_secret() {
    let context = "context: [
        {name: pointer, apiCall: {urlPath: /api/v1/namespaces/default/secrets/pointer}},
        {name: found, apiCall: {default: bm9uZQ==,
          urlPath: '/apis/apps/v1/namespaces/default/deployments/{{ base64_decode(pointer.data.key) }}'}}]";
    let sync = policy("sync", "Board", "name: copy, data: {data: {key: '{{ found }}'}}")
        .replace("generate:", &format!("{context}, generate:"));
    let cleanup = format!(
        "{{apiVersion: kyverno.io/v2, kind: ClusterCleanupPolicy, metadata: {{name: clean}}, spec: {{
          schedule: '* * * * *', match: {{any: [{{resources: {{kinds: [Board]}}}}]}}, {context},
          conditions: {{all: [{{key: '{{{{ found }}}}', operator: Equals, value: stale}}]}}}}}}"
    );
    for document in [sync, cleanup] {
        let cluster = Cluster::with(&document).await;
        let _cleanup = cluster.start_cleanup();
        let refusal = pintle_memory_server::status::plain(403, r#"deployments.apps "swordfish" is forbidden"#);
        cluster.faults.lock().scripted = vec![("get", "Deployment", refusal); 100];
        set(&cluster, "Secret", "default/pointer", "c3dvcmRmaXNo").await;
        set(&cluster, "Board", "shop/trigger", "yes").await;
        pass(90).await;
        let stored = Value::array(cluster.log.lock().iter().map(|write| write.new.clone()));
        let shown = format!("{:?} {stored}", cluster.failures.lock());
        assert!(
            shown.contains("**REDACTED**") && !shown.contains("swordfish"),
            "{shown}"
        );
    }
}
