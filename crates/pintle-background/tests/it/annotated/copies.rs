//! Copies by Reflector's annotations.

use std::sync::Arc;
use std::time::Duration;

use pintle_value::{LAST_APPLIED, Value, json};

use super::{
    ALLOWED, AUTO, AUTOMATIC, REFLECTS, SELECTOR, change, hash, mark, refuse, secret, source, started, status, value,
    with, workload, writes, written,
};
use crate::cluster::{Cluster, id, object, pass};

const TRACKING: &str = "argocd.argoproj.io/tracking-id";

fn tenant(name: &str, label: &str) -> Value {
    object("Namespace", name, json!({"metadata": {"labels": {"tenant": label}}}))
}

/// As Reflector leaves it.
fn reflected(path: &str, value: &str) -> Value {
    let marks = [
        ("auto-reflects", "True"),
        ("reflected-version", "7"),
        ("reflected-at", "2026-01-01T00:00:00+00:00"),
    ];
    marks.into_iter().fold(
        with(secret(path, value), &[(REFLECTS, "vault/db")]),
        |copy, (key, value)| with(copy, &[(&format!("reflector.v1.k8s.emberstack.com/{key}"), value)]),
    )
}

async fn shop(more: impl IntoIterator<Item = Value>) -> Arc<Cluster> {
    started(
        <_>::default(),
        [tenant("shop", "yes"), source("one")].into_iter().chain(more),
    )
    .await
}

#[tokio::test(start_paused = true)]
async fn reflectors_copies_are_adopted_without_a_write_and_one_that_was_never_wanted_is_kept() {
    let cluster = shop([reflected("shop/db", "one"), reflected("blog/db", "old")]).await;
    assert_eq!(written(&cluster), "");
    cluster.kill_leader();
    cluster.delete(&id("Secret", "vault/db")).await;
    cluster.start_leader();
    pass(5).await;
    assert!(cluster.read("Secret", "shop/db").is_null());
    assert_eq!(value(&cluster.read("Secret", "blog/db")), "old");
    assert!(status(&cluster).contains("has no record of it"));
}

#[tokio::test(start_paused = true)]
async fn an_edited_or_deleted_copy_is_repaired_and_keeps_what_others_added() {
    let cluster = shop([]).await;
    let edit = json!({"metadata": {"labels": {"theirs": "x"}}, "data": {"key": "eA==", "extra": "eA=="}});
    cluster.apply(&object("Secret", "shop/db", edit)).await;
    tokio::time::sleep(Duration::from_millis(50)).await;
    let copy = cluster.read("Secret", "shop/db");
    assert_eq!(
        (&copy["data"], copy.labels()),
        (&source("one")["data"], &json!({"theirs": "x"}))
    );
    cluster.delete(&id("Secret", "shop/db")).await;
    pass(1).await;
    assert_eq!(value(&cluster.read("Secret", "shop/db")), "one");
    assert_eq!(written(&cluster), "db db db");
}

#[tokio::test(start_paused = true)]
async fn a_fight_with_another_controller_slows_down() {
    let cluster = shop([]).await;
    for _ in 0..300 {
        cluster.apply(&secret("shop/db", "theirs")).await;
        pass(1).await;
    }
    assert!((10..20).contains(&writes(&cluster).len()), "{}", writes(&cluster).len());
    assert!(status(&cluster).contains("keeps changing it"), "{}", status(&cluster));
}

#[tokio::test(start_paused = true)]
async fn a_namesake_and_a_copy_that_was_detached_are_never_touched() {
    let cluster = shop([secret("blog/db", "mine")]).await;
    change(&cluster, tenant("blog", "yes")).await;
    super::unannotate(&cluster, "Secret", "shop/db", REFLECTS).await;
    change(&cluster, source("two")).await;
    assert!(status(&cluster).contains("it is no copy of Secret vault/db"));
    cluster.delete(&id("Secret", "vault/db")).await;
    pass(5).await;
    assert_eq!(
        ["shop/db", "blog/db"].map(|path| value(&cluster.read("Secret", path))),
        ["one", "mine"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_direct_copy_gets_a_late_permission_at_once_and_is_never_deleted() {
    let direct = with(secret("blog/db", "none"), &[(REFLECTS, "vault/db")]);
    let cluster = started(<_>::default(), [secret("vault/db", "one"), direct]).await;
    assert!(written(&cluster).is_empty() && status(&cluster).contains("does not allow this namespace"));
    change(&cluster, source("one")).await;
    change(&cluster, with(secret("vault/db", "two"), &[(ALLOWED.0, "false")])).await;
    cluster.delete(&id("Secret", "vault/db")).await;
    pass(5).await;
    assert_eq!(value(&cluster.read("Secret", "blog/db")), "one");
}

#[tokio::test(start_paused = true)]
async fn a_copy_goes_when_it_is_withdrawn_and_stays_after_a_typo() {
    let typos = [(SELECTOR, "tenant in (yes"), (AUTOMATIC.0, "flase")];
    let withdrawals = [(SELECTOR, "tenant=no"), (AUTOMATIC.0, "false"), (ALLOWED.0, "")];
    for (annotation, goes) in typos
        .map(|it| (it, false))
        .into_iter()
        .chain(withdrawals.map(|it| (it, true)))
    {
        let cluster = shop([]).await;
        change(&cluster, with(source("one"), &[annotation])).await;
        assert_eq!(cluster.read("Secret", "shop/db").is_null(), goes, "{annotation:?}");
        assert_eq!(status(&cluster).contains("bad annotation"), !goes);
    }
}

#[tokio::test(start_paused = true)]
async fn a_late_watch_deletes_nothing() {
    let cluster = shop([]).await;
    for kind in ["Secret", "Namespace"] {
        cluster.delay_watches(kind, Duration::from_secs(3));
    }
    cluster.apply(&tenant("shop", "no")).await;
    cluster.delete(&id("Secret", "vault/db")).await;
    pass(2).await;
    cluster.apply(&tenant("shop", "yes")).await;
    change(&cluster, source("one")).await;
    assert_eq!(written(&cluster), "db");
}

#[tokio::test(start_paused = true)]
async fn nothing_comes_from_a_namespace_that_is_not_named_or_goes_where_it_must_not() {
    let everywhere = |object| with(object, &[ALLOWED, AUTOMATIC]);
    let token = object(
        "Secret",
        "vault/token",
        json!({"type": "bootstrap.kubernetes.io/token"}),
    );
    let objects = [
        everywhere(secret("shop/push", "x")),
        with(secret("blog/pull", "none"), &[(REFLECTS, "shop/push")]),
        everywhere(token),
        everywhere(object("ConfigMap", "vault/pintle-table-reload-00", json!({}))),
        with(secret("vault/a", "a"), &[ALLOWED, (REFLECTS, "vault/b")]),
        with(secret("vault/b", "b"), &[ALLOWED, (REFLECTS, "vault/a")]),
        object("Namespace", "kube-public", json!({})),
    ];
    let cluster = started(<_>::default(), objects).await;
    let mut copies: Vec<_> = writes(&cluster).iter().map(|write| write.id.to_string()).collect();
    copies.sort();
    assert_eq!(
        copies,
        [
            "ConfigMap blog/pintle-table-reload-00",
            "ConfigMap shop/pintle-table-reload-00"
        ]
    );
    assert!(
        cluster
            .read("ConfigMap", "kyverno/pintle-table-reload-00")
            .annotations()
            .is_null()
    );
    for cause in [
        "nothing may be copied from the namespace shop",
        "not copied automatically",
        "leads back",
    ] {
        assert!(status(&cluster).contains(cause), "{cause}");
    }
}

#[tokio::test(start_paused = true)]
async fn chosen_labels_and_annotations_follow_but_never_tracking_marks() {
    let cluster = shop([]).await;
    let choose = |labels| {
        with(
            source("one"),
            &[
                ("reflect.kyverno.io/labels", labels),
                ("reflect.kyverno.io/annotations", "*"),
            ],
        )
    };
    let mut chosen = with(
        choose("tier, app.kubernetes.io/*"),
        &[("note", "x"), (TRACKING, "app"), (LAST_APPLIED, "{}")],
    );
    let labels = json!({"tier": "a", "own": "b", "app.kubernetes.io/name": "c", "app.kubernetes.io/instance": "d"});
    chosen.set(&["metadata", "labels"], labels);
    change(&cluster, chosen).await;
    let copy = cluster.read("Secret", "shop/db");
    assert_eq!(*copy.labels(), json!({"tier": "a", "app.kubernetes.io/name": "c"}));
    assert_eq!(
        ["note", TRACKING, LAST_APPLIED, ALLOWED.0].map(|key| copy.annotations()[key].text()),
        ["x", "", "", ""]
    );
    change(&cluster, choose("own")).await;
    assert_eq!(*cluster.read("Secret", "shop/db").labels(), json!({"own": "b"}));
}

#[tokio::test(start_paused = true)]
async fn a_policys_clone_inherits_no_tracking_marks_either() {
    let mut tracked = with(
        secret("vault/db", "one"),
        &[("note", "x"), (TRACKING, "app"), (LAST_APPLIED, "{}")],
    );
    tracked.set(&["metadata", "labels", "kustomize.toolkit.fluxcd.io/name"], "apps");
    let rule = json!({
        "name": "clone",
        "match": {"any": [{"resources": {"kinds": ["Namespace"]}}]},
        "generate": {
            "apiVersion": "v1", "kind": "Secret", "name": "db", "namespace": "{{ request.object.metadata.name }}",
            "synchronize": true, "clone": {"namespace": "vault", "name": "db"},
        },
    });
    let policy = object("ClusterPolicy", "clone", json!({"spec": {"rules": [rule]}}));
    let cluster = started(<_>::default(), [tracked, policy]).await;
    change(&cluster, tenant("shop", "yes")).await;
    let clone = cluster.read("Secret", "shop/db");
    assert_eq!(
        ["note", TRACKING, LAST_APPLIED].map(|key| clone.annotations()[key].text()),
        ["x", "", ""]
    );
    assert!(!clone.labels().to_string().contains("fluxcd"));
}

#[tokio::test(start_paused = true)]
async fn a_copy_that_changes_restarts_its_readers_even_if_it_must_be_made_again() {
    let cluster = shop([workload("Deployment", "shop/web", &[AUTO])]).await;
    change(&cluster, source("two")).await;
    assert_eq!(written(&cluster), "db db web");
    let mut retyped = source("three");
    retyped.set(&["type"], "example.com/other");
    cluster.kill_leader();
    cluster.delete(&id("Secret", "vault/db")).await;
    cluster.apply(&retyped).await;
    cluster.start_leader();
    pass(5).await;
    assert_eq!(cluster.read("Secret", "shop/db")["type"], "example.com/other");
    assert_eq!(mark(&cluster.read("Deployment", "shop/web")), hash("three"));
}

#[tokio::test(start_paused = true)]
async fn a_fan_out_costs_one_write_for_each_copy() {
    let cluster = shop((0..199).map(|number| tenant(&format!("tenant-{number}"), "yes"))).await;
    assert_eq!(cluster.calls("create", "Secret"), 200);
    change(&cluster, source("two")).await;
    assert_eq!(
        (cluster.calls("update", "Secret"), cluster.calls("list", "Secret")),
        (200, 1)
    );
    let reads = cluster.calls("get", "Secret");
    assert!(reads < 240, "{reads}");
}

#[tokio::test(start_paused = true)]
async fn data_does_not_reach_a_namespace_whose_label_forbids_it_while_that_watch_is_late() {
    let allowed = (
        "reflector.v1.k8s.emberstack.com/reflection-allowed-namespaces-selector",
        "tenant!=no",
    );
    let source = |value| with(secret("vault/db", value), &[ALLOWED, allowed]);
    let direct = |path| with(secret(path, "none"), &[(REFLECTS, "vault/db")]);
    let cluster = started(
        <_>::default(),
        [tenant("shop", "yes"), source("one"), direct("shop/db")],
    )
    .await;
    cluster.delay_watches("Namespace", Duration::from_secs(3));
    for object in [
        tenant("shop", "no"),
        source("two"),
        tenant("new", "no"),
        direct("new/db"),
    ] {
        cluster.apply(&object).await;
    }
    pass(30).await;
    assert_eq!(
        ["shop/db", "new/db"].map(|path| value(&cluster.read("Secret", path))),
        ["one", "none"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_refusal_that_quotes_a_copy_does_not_show_its_data() {
    let cluster = shop([]).await;
    refuse(&cluster, "Secret", "the value hunter2 is invalid");
    change(&cluster, source("hunter2")).await;
    assert!(
        status(&cluster).contains("the value **REDACTED** is invalid"),
        "{}",
        status(&cluster)
    );
}
