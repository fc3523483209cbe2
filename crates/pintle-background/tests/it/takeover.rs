//! Sync takes over an object only if it can prove that the object appeared after its rule came to want it.

use std::sync::Arc;
use std::time::Duration;

use pintle_value::{Value, json};

use crate::cluster::{Cluster, id, object, pass};
use crate::ownership::{CLONE, DATA, copy, policy, secret, trigger};

const THEIRS: &str = "dGhlaXJz";
const OURS: &str = "b3Vycw==";

/// The rule is about the Secret `other`.
fn renamed(policy: &str) -> String {
    policy.replace("name: copy", "name: other")
}

/// The rule takes the name of its Secret from the trigger.
fn named_by(field: &str, generate: &str) -> String {
    policy(generate).replace("name: copy", &format!("name: '{{{{ request.object.{field} }}}}'"))
}

fn clone_list() -> String {
    "{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: make}, spec: {rules: [{name: make,
      match: {any: [{resources: {kinds: [Board]}}]},
      generate: {namespace: shop, synchronize: true,
        cloneList: {namespace: default, kinds: [v1/Secret], selector: {matchLabels: {shared: 'yes'}}}}}]}}"
        .into()
}

async fn create_source(cluster: &Arc<Cluster>, name: &str, shared: &str) {
    let source = json!({"metadata": {"labels": {"shared": shared}}, "data": {"key": OURS}});
    secret(cluster, &format!("default/{name}"), source).await;
}

async fn edit(cluster: &Arc<Cluster>, wants: &str, spec: Value) {
    let board = json!({"metadata": {"labels": {"wants": wants}}, "spec": spec});
    cluster.apply(&object("Board", "shop/trigger", board)).await;
    pass(5).await;
}

async fn create_theirs(cluster: &Arc<Cluster>) {
    secret(cluster, "shop/copy", json!({"data": {"key": THEIRS}})).await;
}

async fn without_a_leader(policy: &str) -> Arc<Cluster> {
    let cluster = Cluster::with(policy).await;
    cluster.kill_leader();
    cluster
}

async fn assert_taken_over(cluster: &Arc<Cluster>) {
    cluster.revive(true);
    pass(120).await;
    assert_eq!(copy(cluster)["data"]["key"], OURS);
}

/// The user's object is reported, and is neither written nor deleted with the triggers.
async fn assert_kept(cluster: &Arc<Cluster>) {
    let theirs = copy(cluster);
    assert_eq!(theirs["data"]["key"], THEIRS);
    cluster.revive(true);
    pass(120).await;
    assert!(cluster.has_failure("conflict over Secret shop/copy: it was there before the rule came to apply"));
    for board in cluster.all("Board") {
        cluster.delete(&pintle_background::Id::of(&board)).await;
    }
    pass(120).await;
    assert_eq!(copy(cluster), theirs);
}

#[tokio::test(start_paused = true)]
async fn a_squatter_is_taken_over_under_a_live_leader() {
    let cluster = Cluster::with(&policy(DATA)).await;
    cluster.faults.lock().denied.push(("create", "Secret"));
    edit(&cluster, "yes", json!({"edit": 0})).await;
    create_theirs(&cluster).await;
    edit(&cluster, "yes", json!({"edit": 1})).await;
    assert_taken_over(&cluster).await;
}

#[tokio::test(start_paused = true)]
async fn a_squatter_is_taken_over_after_one_write_during_an_outage() {
    for policy in [policy(DATA), policy(CLONE), clone_list()] {
        let cluster = without_a_leader(&policy).await;
        create_source(&cluster, "source", "no").await;
        create_source(&cluster, "copy", "yes").await;
        edit(&cluster, "yes", json!({})).await;
        create_theirs(&cluster).await;
        assert_taken_over(&cluster).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_squatter_is_taken_over_when_a_named_source_arrives_late() {
    for has_leader in [true, false] {
        let cluster = Cluster::with(&policy(CLONE)).await;
        if !has_leader {
            cluster.kill_leader();
        }
        edit(&cluster, "yes", json!({})).await;
        create_theirs(&cluster).await;
        create_source(&cluster, "source", "no").await;
        assert_taken_over(&cluster).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_later_status_costs_a_write_its_time_only_if_it_changes_the_name() {
    for (policy, is_same_name) in [
        (policy(DATA), true),
        (named_by("status.name || `\"other\"`", DATA), false),
    ] {
        let cluster = without_a_leader(&policy).await;
        edit(&cluster, "yes", json!({})).await;
        create_theirs(&cluster).await;
        let mut board = cluster.read("Board", "shop/trigger");
        board.set(&["status", "name"], "copy");
        cluster.insert(board);
        if is_same_name {
            assert_taken_over(&cluster).await;
        } else {
            assert_kept(&cluster).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_does_not_count_for_a_rule_that_was_edited_since() {
    for is_retried in [true, false] {
        let cluster = Cluster::with(&renamed(&policy(DATA))).await;
        if is_retried {
            cluster.faults.lock().denied.push(("create", "Secret"));
        } else {
            cluster.kill_leader();
        }
        edit(&cluster, "yes", json!({})).await;
        create_theirs(&cluster).await;
        assert_eq!(cluster.all("UpdateRequest").len(), 1);
        cluster.load(&policy(DATA)).await;
        cluster.faults.lock().denied.clear();
        assert_kept(&cluster).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_does_not_count_for_a_source_that_joined_the_list_since() {
    for (is_retried, existed) in [(true, true), (true, false), (false, true), (false, false)] {
        let cluster = Cluster::with(&clone_list()).await;
        create_source(&cluster, "first", "yes").await;
        if existed {
            create_source(&cluster, "copy", "no").await;
        }
        if is_retried {
            cluster.faults.lock().denied.push(("create", "Secret"));
        } else {
            cluster.kill_leader();
        }
        edit(&cluster, "yes", json!({})).await;
        create_theirs(&cluster).await;
        assert_eq!(cluster.all("UpdateRequest").len(), 1);
        create_source(&cluster, "copy", "yes").await;
        cluster.faults.lock().denied.clear();
        assert_kept(&cluster).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_does_not_count_for_a_name_that_is_looked_up() {
    let context = "context: [{name: settings, configMap: {namespace: default, name: settings}}], match:";
    let looking_up = policy(DATA).replace("name: copy", "name: '{{ settings.data.name }}'");
    let cluster = without_a_leader(&looking_up.replace("match:", context)).await;
    let settings = |name: &str| object("ConfigMap", "default/settings", json!({"data": {"name": name}}));
    cluster.apply(&settings("other")).await;
    edit(&cluster, "yes", json!({})).await;
    create_theirs(&cluster).await;
    cluster.apply(&settings("copy")).await;
    assert_kept(&cluster).await;
}

#[tokio::test(start_paused = true)]
async fn a_request_that_names_no_version_of_the_policy_counts_from_now() {
    let cluster = without_a_leader(&policy(DATA)).await;
    edit(&cluster, "yes", json!({})).await;
    create_theirs(&cluster).await;
    let mut request = cluster.all("UpdateRequest").pop().unwrap();
    request.unset(&["metadata", "annotations"]).unwrap();
    cluster.insert(request);
    assert_kept(&cluster).await;
}

#[tokio::test(start_paused = true)]
async fn a_claim_that_has_ended_does_not_count_for_a_new_trigger() {
    for new_trigger in ["shop/second", "shop/trigger"] {
        let cluster = Cluster::with(&policy(DATA)).await;
        edit(&cluster, "yes", json!({})).await;
        cluster.kill_leader();
        cluster.delete(&id("Board", "shop/trigger")).await;
        cluster.delete(&id("Secret", "shop/copy")).await;
        create_theirs(&cluster).await;
        trigger(&cluster, new_trigger, "yes").await;
        // An unconfirmed request keeps the old claim waiting for its removal.
        cluster.faults.lock().refusing = true;
        trigger(&cluster, "bank/refused", "yes").await;
        cluster.faults.lock().refusing = false;
        assert_kept(&cluster).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_does_not_count_if_later_ones_undid_it_for_a_while() {
    // The first of the three writes creates the trigger, selects it, or changes the name alone.
    for before in [None, Some("no"), Some("yes")] {
        let cluster = Cluster::with(&named_by("spec.name", DATA)).await;
        if let Some(wants) = before {
            edit(&cluster, wants, json!({"name": "first"})).await;
        }
        cluster.kill_leader();
        edit(&cluster, "yes", json!({"name": "copy"})).await;
        edit(&cluster, "yes", json!({"name": "other"})).await;
        create_theirs(&cluster).await;
        edit(&cluster, "yes", json!({"name": "copy"})).await;
        assert_kept(&cluster).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_does_not_count_if_later_ones_have_yet_to_be_received() {
    let cluster = Cluster::with(&policy(DATA)).await;
    cluster.delay_watches("UpdateRequest", Duration::from_secs(30));
    edit(&cluster, "yes", json!({"edit": 0})).await;
    edit(&cluster, "no", json!({"edit": 1})).await;
    create_theirs(&cluster).await;
    edit(&cluster, "yes", json!({"edit": 2})).await;
    assert_kept(&cluster).await;
}

#[tokio::test(start_paused = true)]
async fn a_refused_write_does_not_count() {
    let cluster = without_a_leader(&policy(DATA)).await;
    edit(&cluster, "no", json!({})).await;
    cluster.faults.lock().refusing = true;
    edit(&cluster, "yes", json!({})).await;
    cluster.faults.lock().refusing = false;
    pass(30).await;
    create_theirs(&cluster).await;
    edit(&cluster, "yes", json!({})).await;
    assert_kept(&cluster).await;
}

#[tokio::test(start_paused = true)]
async fn a_wait_for_a_source_does_not_count_for_a_name_that_the_rule_gives_later() {
    let cluster = Cluster::with(&renamed(&policy(CLONE))).await;
    edit(&cluster, "yes", json!({})).await;
    create_theirs(&cluster).await;
    cluster.load(&policy(CLONE)).await;
    create_source(&cluster, "source", "no").await;
    assert_kept(&cluster).await;
}

#[tokio::test(start_paused = true)]
async fn a_wait_for_a_source_does_not_count_for_a_name_that_the_trigger_gives_later() {
    for is_recorded in [true, false] {
        let cluster = Cluster::with(&named_by("spec.name", CLONE)).await;
        edit(&cluster, "yes", json!({"name": "other"})).await;
        create_theirs(&cluster).await;
        if !is_recorded {
            cluster.kill_webhook();
        }
        edit(&cluster, "yes", json!({"name": "copy"})).await;
        create_source(&cluster, "source", "no").await;
        assert_kept(&cluster).await;
    }
}

#[tokio::test(start_paused = true)]
async fn an_object_that_comes_with_its_trigger_is_taken_over_whatever_the_rule_looks_up() {
    let context = "context: [{name: settings, configMap: {namespace: default, name: settings}}], match:";
    let looking_up = policy(DATA).replace("name: copy", "name: '{{ settings.data.name }}'");
    let cluster = Cluster::with(&looking_up.replace("match:", context)).await;
    let settings = object("ConfigMap", "default/settings", json!({"data": {"name": "copy"}}));
    cluster.apply(&settings).await;
    cluster.delay_watches("UpdateRequest", Duration::from_secs(2));
    let board = object(
        "Board",
        "shop/trigger",
        json!({"metadata": {"labels": {"wants": "yes"}}}),
    );
    cluster.apply(&board).await;
    let theirs = object("Secret", "shop/copy", json!({"data": {"key": THEIRS}}));
    cluster.insert(theirs);
    assert_eq!(copy(&cluster)["data"]["key"], THEIRS);
    assert_taken_over(&cluster).await;
}

#[tokio::test(start_paused = true)]
async fn an_exception_costs_a_write_its_time_only_if_it_applied() {
    for exempted in ["trigger", "unrelated"] {
        let cluster = without_a_leader(&policy(DATA)).await;
        cluster.exceptions.lock().replace("shop".into());
        cluster.start_webhook(true);
        let spec = json!({
            "exceptions": [{"policyName": "make", "ruleNames": ["make"]}],
            "match": {"any": [{"resources": {"kinds": ["Board"], "names": [exempted]}}]},
        });
        cluster
            .apply(&object("PolicyException", "shop/one", json!({"spec": spec})))
            .await;
        pass(5).await;
        edit(&cluster, "yes", json!({})).await;
        create_theirs(&cluster).await;
        cluster.delete(&id("PolicyException", "shop/one")).await;
        pass(5).await;
        if exempted == "trigger" {
            assert_kept(&cluster).await;
        } else {
            assert_taken_over(&cluster).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_wait_does_not_count_for_a_name_that_a_source_gives_later() {
    let cluster = Cluster::with(
        r#"{apiVersion: policies.kyverno.io/v1, kind: GeneratingPolicy, metadata: {name: make}, spec: {
          evaluation: {synchronize: {enabled: true}},
          matchConstraints: {resourceRules: [{apiGroups: ['*'], apiVersions: ['*'], operations: [CREATE], resources: [boards]}]},
          variables: [{name: source, expression: "resource.Get('v1', 'secrets', 'default', 'copy')"}],
          generate: [{expression: "generator.Apply(variables.source.metadata.labels.shared, [variables.source])"}]}}"#,
    )
    .await;
    edit(&cluster, "yes", json!({})).await;
    create_theirs(&cluster).await;
    create_source(&cluster, "copy", "shop").await;
    assert_kept(&cluster).await;
}

#[tokio::test(start_paused = true)]
async fn a_claim_that_could_not_be_evaluated_does_not_count_for_a_new_trigger() {
    let elements = "foreach: [{list: 'request.object.spec.items', apiVersion: v1, kind: Secret, namespace: shop, \
        name: '{{ element.name }}', data: {data: {key: b3Vycw==}}}]";
    let cluster = Cluster::with(&format!(
        "{{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {{name: make}}, spec: {{rules: [{{name: make,
          match: {{any: [{{resources: {{kinds: [Board]}}}}]}}, generate: {{synchronize: true, {elements}}}}}]}}}}"
    ))
    .await;
    let both = json!({"items": [{"name": "other"}, {"name": "copy"}]});
    edit(&cluster, "yes", both.clone()).await;
    cluster.kill_leader();
    cluster.delete(&id("Board", "shop/trigger")).await;
    cluster.delete(&id("Secret", "shop/copy")).await;
    create_theirs(&cluster).await;
    edit(
        &cluster,
        "yes",
        json!({"items": [{"name": "other"}, {"nameless": true}]}),
    )
    .await;
    cluster.revive(true);
    pass(60).await;
    edit(&cluster, "yes", both).await;
    assert_kept(&cluster).await;
}
