//! What restarts a workload, and what does not.

use std::sync::Arc;
use std::time::Duration;

use pintle_background::{ReloadOptions, Strategy, history};
use pintle_value::{Value, json};

use super::{
    AUTO, PAUSE_PERIOD, change, hash, mark, refuse, secret, started, status, stopped, with, workload, writes, written,
};
use crate::cluster::{Cluster, HOME, id, object, pass};

const NAMED: &str = "secret.reloader.stakater.com/reload";

fn shop(annotations: &[(&str, &str)]) -> [Value; 3] {
    [
        secret("shop/db", "one"),
        secret("shop/cache", "one"),
        workload("Deployment", "shop/web", annotations),
    ]
}

#[tokio::test(start_paused = true)]
async fn a_change_costs_one_write_for_each_reader_and_no_list() {
    let others = [
        ("StatefulSet", "shop/data"),
        ("DaemonSet", "shop/agent"),
        ("Deployment", "blog/far"),
    ];
    let others = others.map(|(kind, path)| workload(kind, path, &[AUTO]));
    let bystander = workload("Deployment", "shop/plain", &[]);
    let cluster = started(
        <_>::default(),
        shop(&[AUTO]).into_iter().chain(others).chain([bystander]),
    )
    .await;
    let reads = || {
        ["Secret", "Deployment", "StatefulSet", "Job"]
            .map(|kind| cluster.calls("list", kind) + cluster.calls("get", kind))
    };
    let before = reads();
    change(&cluster, with(secret("shop/db", "one"), &[("note", "only metadata")])).await;
    assert_eq!(written(&cluster), "");
    change(&cluster, secret("shop/db", "two")).await;
    let mut names: Vec<_> = writes(&cluster)
        .into_iter()
        .map(|write| (write.id.name.to_string(), mark(&write.new)))
        .collect();
    names.sort();
    assert_eq!(
        names,
        ["agent", "data", "web"].map(|name| (name.to_owned(), hash("two")))
    );
    assert_eq!(reads(), before);

    let stored = cluster.log.lock().len();
    pass(3600).await;
    assert_eq!(cluster.log.lock().len(), stored, "an idle cluster is not written to");
    let own = cluster.all("ConfigMap").into_iter().filter(|it| it.namespace() == HOME);
    assert!(!Value::array(own).to_string().contains(&hash("two")));
}

#[tokio::test(start_paused = true)]
async fn changes_while_no_leader_ran_give_one_restart_and_a_new_leader_gives_none() {
    for strategy in [Strategy::Variables, Strategy::Annotation] {
        let cluster = started(
            ReloadOptions {
                strategy,
                ..<_>::default()
            },
            shop(&[AUTO]),
        )
        .await;
        cluster.kill_leader();
        change(&cluster, secret("shop/db", "two")).await;
        change(&cluster, secret("shop/cache", "two")).await;
        // The baseline stays as it was, so only the marks can tell the next leader what has been done.
        cluster.faults.lock().denied.push(("update", "ConfigMap"));
        for _ in 0..2 {
            cluster.start_leader();
            pass(10).await;
        }
        assert_eq!(
            (written(&cluster), mark(&cluster.read("Deployment", "shop/web"))),
            ("web".into(), hash("two"))
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_secret_that_is_made_again_restarts_only_if_its_data_differs() {
    let cluster = started(<_>::default(), shop(&[(NAMED, "d.")])).await;
    for (value, expected) in [("one", ""), ("two", "web")] {
        cluster.delete(&id("Secret", "shop/db")).await;
        pass(5).await;
        cluster.start_leader();
        pass(5).await;
        change(&cluster, secret("shop/db", value)).await;
        assert_eq!(written(&cluster), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn creation_and_deletion_restart_only_when_asked_for() {
    for (on_create, on_delete, expected) in [(false, false, 0), (true, false, 1), (false, true, 1), (true, true, 2)] {
        let options = ReloadOptions {
            on_create,
            on_delete,
            ..<_>::default()
        };
        let cluster = started(
            options,
            [secret("shop/cache", "one"), workload("Deployment", "shop/web", &[AUTO])],
        )
        .await;
        change(&cluster, secret("shop/db", "one")).await;
        cluster.delete(&id("Secret", "shop/db")).await;
        pass(5).await;
        cluster.start_leader();
        pass(5).await;
        assert_eq!(writes(&cluster).len(), expected, "{on_create} {on_delete}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_new_workload_restarts_only_for_a_change_after_it_whichever_watch_is_late() {
    for late in ["Secret", "Deployment"] {
        let cluster = started(<_>::default(), [secret("shop/db", "one")]).await;
        cluster.delay_watches(late, Duration::from_secs(1));
        cluster.apply(&workload("Deployment", "shop/early", &[AUTO])).await;
        cluster.apply(&secret("shop/db", "two")).await;
        change(&cluster, workload("Deployment", "shop/late", &[AUTO])).await;
        assert_eq!(written(&cluster), "early", "{late}");
    }
}

#[tokio::test(start_paused = true)]
async fn what_changed_while_a_source_was_not_followed_never_restarts() {
    let search = "reloader.stakater.com/search";
    let matching = "reloader.stakater.com/match";
    let ignore = "reloader.stakater.com/ignore";
    let cluster = started(<_>::default(), shop(&[(search, "true")])).await;
    change(&cluster, secret("shop/db", "two")).await;
    change(&cluster, with(secret("shop/db", "two"), &[(matching, "true")])).await;
    change(&cluster, with(secret("shop/db", "three"), &[(ignore, "true")])).await;
    change(&cluster, with(secret("shop/db", "three"), &[(ignore, "false")])).await;
    assert_eq!(written(&cluster), "");
    change(&cluster, secret("shop/db", "four")).await;
    assert_eq!(written(&cluster), "web");
}

#[tokio::test(start_paused = true)]
async fn each_setting_of_scope_leaves_the_rest_alone() {
    let cases = [
        ReloadOptions {
            namespaces: vec!["shop".into()],
            ..<_>::default()
        },
        ReloadOptions {
            ignored_namespaces: vec!["blog".into()],
            ..<_>::default()
        },
        ReloadOptions {
            namespace_selector: "kubernetes.io/metadata.name!=blog".parse().unwrap(),
            ..<_>::default()
        },
        ReloadOptions {
            source_selector: "watched".parse().unwrap(),
            ..<_>::default()
        },
    ];
    for options in cases {
        let blog = [secret("blog/db", "one"), workload("Deployment", "blog/other", &[AUTO])];
        let cluster = started(options, shop(&[AUTO]).into_iter().chain(blog)).await;
        change(
            &cluster,
            object("Secret", "shop/db", json!({"metadata": {"labels": {"watched": "yes"}}})),
        )
        .await;
        for path in ["shop/db", "blog/db"] {
            change(&cluster, secret(path, "two")).await;
        }
        assert_eq!(written(&cluster), "web");
    }
}

#[tokio::test(start_paused = true)]
async fn a_bad_annotation_fails_alone_and_its_restart_follows_the_correction() {
    let bad = [
        workload("Deployment", "shop/pattern", &[(NAMED, "db(")]),
        workload("Deployment", "shop/period", &[AUTO, (PAUSE_PERIOD, "30")]),
    ];
    let cluster = started(<_>::default(), shop(&[AUTO]).into_iter().chain(bad)).await;
    change(&cluster, secret("shop/db", "two")).await;
    assert_eq!(written(&cluster), "web");
    for fault in [
        "secret.reloader.stakater.com/reload: error parsing regexp",
        "each number needs one of the units",
    ] {
        assert!(status(&cluster).contains(fault), "{}", status(&cluster));
    }
    change(&cluster, workload("Deployment", "shop/period", &[(PAUSE_PERIOD, "0s")])).await;
    assert_eq!(written(&cluster), "web period");
}

#[tokio::test(start_paused = true)]
async fn a_pause_gathers_changes_and_ends_after_a_crash_but_a_users_own_pause_stays() {
    let mut own = workload("Deployment", "shop/own", &[AUTO, (PAUSE_PERIOD, "1m")]);
    own.set(&["spec", "paused"], true);
    let cluster = started(
        <_>::default(),
        shop(&[AUTO, (PAUSE_PERIOD, "1m")]).into_iter().chain([own]),
    )
    .await;
    let paused = || ["shop/web", "shop/own"].map(|path| cluster.read("Deployment", path)["spec"]["paused"].as_bool());
    change(&cluster, secret("shop/db", "two")).await;
    change(&cluster, secret("shop/cache", "two")).await;
    cluster.kill_leader();
    change(&cluster, workload("Deployment", "shop/web", &[(AUTO.0, "false")])).await;
    cluster.start_leader();
    pass(40).await;
    assert_eq!(paused(), [Some(true); 2]);
    pass(10).await;
    assert_eq!(paused(), [None, Some(true)]);
    assert_eq!(
        writes(&cluster).iter().filter(|write| write.id.name == "web").count(),
        3
    );
}

#[tokio::test(start_paused = true)]
async fn what_reloader_has_done_is_not_undone_or_done_again_by_a_late_watch() {
    let cluster = started(<_>::default(), shop(&[AUTO])).await;
    cluster.delay_watches("Secret", Duration::from_secs(2));
    for value in ["two", "three"] {
        cluster.apply(&secret("shop/db", value)).await;
        let mut web = workload("Deployment", "shop/web", &[]);
        let mut container = web["spec"]["template"]["spec"]["containers"][0].clone();
        container.set(&["env"], json!([{"name": "STAKATER_DB_SECRET", "value": hash(value)}]));
        web.set(&["spec", "template", "spec", "containers"], Value::array([container]));
        cluster.apply(&web).await;
        pass(1).await;
    }
    pass(30).await;
    assert_eq!(written(&cluster), "");
}

#[tokio::test(start_paused = true)]
async fn a_rollout_restarts_by_its_strategy() {
    let restarted = workload(
        "Rollout",
        "shop/restart",
        &[AUTO, ("reloader.stakater.com/rollout-strategy", "restart")],
    );
    let objects = [
        secret("shop/db", "one"),
        workload("Rollout", "shop/rollout", &[AUTO]),
        restarted.clone(),
    ];
    let cluster = started(
        ReloadOptions {
            ignored_kinds: Vec::new(),
            ..<_>::default()
        },
        objects,
    )
    .await;
    change(&cluster, secret("shop/db", "two")).await;
    assert_eq!(written(&cluster), "rollout restart");
    assert_eq!(mark(&cluster.read("Rollout", "shop/rollout")), hash("two"));
    let spec = &cluster.read("Rollout", "shop/restart")["spec"];
    assert_eq!(spec["template"], restarted["spec"]["template"]);
    assert_eq!(spec["restartAt"], "2026-03-01T10:00:17Z");
}

#[tokio::test(start_paused = true)]
async fn a_provider_class_restarts_when_a_mounted_version_changes_and_not_for_a_new_pod() {
    let mounted = |pod: &str, version: &str| {
        let status = json!({"secretProviderClassName": "vault", "objects": [{"id": "key", "version": version}]});
        object(
            "SecretProviderClassPodStatus",
            &format!("shop/{pod}"),
            json!({"status": status}),
        )
    };
    let pod = json!({
        "volumes": [{"name": "a", "csi": {"volumeAttributes": {"secretProviderClass": "vault"}}}],
        "containers": [{"name": "app", "volumeMounts": [{"name": "a"}]}],
    });
    let web = with(
        object("Deployment", "shop/web", json!({"spec": {"template": {"spec": pod}}})),
        &[AUTO],
    );
    let objects = [
        object("SecretProviderClass", "shop/vault", json!({})),
        mounted("a", "1"),
        mounted("b", "1"),
        web,
    ];
    let cluster = started(
        ReloadOptions {
            ignored_kinds: Vec::new(),
            ..<_>::default()
        },
        objects,
    )
    .await;
    for (pod, version) in [("a", "2"), ("b", "2"), ("c", "3")] {
        change(&cluster, mounted(pod, version)).await;
    }
    assert_eq!(written(&cluster), "web");
    // printf 'SecretProviderClassName=vault;key=2' | sha1sum
    let variable =
        json!({"name": "STAKATER_VAULT_SECRETPROVIDERCLASS", "value": "387663dc14970ab31f1a18766410a6f69ab3eb1f"});
    assert_eq!(
        cluster.read("Deployment", "shop/web")["spec"]["template"]["spec"]["containers"][0]["env"][0],
        variable
    );
}

#[tokio::test(start_paused = true)]
async fn a_missing_right_and_a_pause_show_and_lose_nothing() {
    let cluster = started(<_>::default(), shop(&[AUTO])).await;
    let pause = |what: &str| object("ConfigMap", "kyverno/kyverno", json!({"data": {"paused": what}}));
    change(&cluster, pause("reload")).await;
    change(&cluster, secret("shop/db", "two")).await;
    assert!(status(&cluster).contains("paused"));
    cluster.faults.lock().denied.push(("update", "Deployment"));
    change(&cluster, pause("")).await;
    assert!(status(&cluster).contains("resources: [deployments], verbs: [update]"));
    assert_eq!(written(&cluster), "");
    cluster.faults.lock().denied.clear();
    pass(60).await;
    assert_eq!(written(&cluster), "web");
}

/// With the one entry of `managedFields` that a write at this time of day would leave.
fn written_at(time: &str, fields: Value, mut object: Value) -> Value {
    let entry = json!({"operation": "Update", "time": format!("2026-03-01T{time}Z"), "fieldsV1": fields});
    object.set(&["metadata", "managedFields"], Value::array([entry]));
    object
}

#[tokio::test(start_paused = true)]
async fn a_workload_from_an_outage_restarts_only_if_its_source_provably_changed_after_it() {
    let data = json!({"f:data": {"f:key": {}}});
    let data_and_labels = json!({"f:data": {"f:key": {}}, "f:metadata": {"f:labels": {}}});
    let objects = || {
        let cases = [
            ("after", "10:00:40", &data),
            ("before", "10:00:25", &data),
            ("labels", "10:00:40", &data_and_labels),
        ];
        cases.into_iter().flat_map(|(name, time, fields)| {
            let web = workload("Deployment", &format!("{name}/{name}"), &[AUTO]);
            let db = secret(&format!("{name}/db"), "two");
            [
                written_at("10:00:30", json!({"f:spec": {}}), web),
                written_at(time, fields.clone(), db),
            ]
        })
    };
    for (has_run_before, widens_scope, expected) in [(true, false, "after"), (false, false, ""), (true, true, "")] {
        let cluster = stopped(0, <_>::default());
        if has_run_before {
            cluster.revive(true);
        }
        pass(5).await;
        cluster.kill_leader();
        objects().for_each(|object| cluster.insert(object));
        pass(60).await;
        cluster.options.lock().reload = Some(ReloadOptions {
            auto_all: widens_scope,
            ..<_>::default()
        });
        for _ in 0..2 {
            cluster.start_leader();
            pass(10).await;
        }
        assert_eq!(written(&cluster), expected, "{has_run_before} {widens_scope}");
    }
}

/// `web` has been restarted for good data and for bad, and has then been rolled back.
async fn rolled_back(strategy: Strategy) -> Arc<Cluster> {
    let cluster = started(
        ReloadOptions {
            strategy,
            ..<_>::default()
        },
        shop(&[AUTO]),
    )
    .await;
    change(&cluster, secret("shop/db", "good")).await;
    let earlier = cluster.read("Deployment", "shop/web")["spec"].clone();
    change(&cluster, secret("shop/db", "bad")).await;
    // The Pods that this starts still read the bad data.
    change(&cluster, object("Deployment", "shop/web", json!({"spec": earlier}))).await;
    assert_eq!(written(&cluster), "web web");
    cluster
}

#[tokio::test(start_paused = true)]
async fn a_restart_after_a_rollback_is_not_forgotten_while_it_is_held_and_the_workload_is_scaled() {
    let pause = |what: &str| object("ConfigMap", "kyverno/kyverno", json!({"data": {"paused": what}}));
    for strategy in [Strategy::Variables, Strategy::Annotation] {
        for fails_over in [false, true] {
            let cluster = rolled_back(strategy).await;
            change(&cluster, pause("reload")).await;
            change(&cluster, secret("shop/db", "good")).await;
            change(
                &cluster,
                object("Deployment", "shop/web", json!({"spec": {"replicas": 3}})),
            )
            .await;
            if fails_over {
                cluster.start_leader();
            }
            change(&cluster, pause("")).await;
            pass(60).await;
            assert_eq!(written(&cluster), "web web web", "{strategy:?} {fails_over}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_restart_after_a_rollback_is_not_repeated_if_the_baseline_was_not_stored() {
    for strategy in [Strategy::Variables, Strategy::Annotation] {
        let cluster = rolled_back(strategy).await;
        cluster.faults.lock().denied.push(("update", "ConfigMap"));
        change(&cluster, secret("shop/db", "good")).await;
        cluster.start_leader();
        pass(10).await;
        assert_eq!(written(&cluster), "web web web", "{strategy:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn going_back_to_earlier_data_restarts_after_a_rollback_has_brought_back_its_mark() {
    for strategy in [Strategy::Variables, Strategy::Annotation] {
        let cluster = rolled_back(strategy).await;
        let earlier = cluster.read("Deployment", "shop/web")["spec"].clone();
        change(&cluster, secret("shop/db", "good")).await;
        cluster.start_leader();
        pass(10).await;
        assert_eq!(written(&cluster), "web web web");
        assert_ne!(cluster.read("Deployment", "shop/web")["spec"], earlier);
    }
}

#[tokio::test(start_paused = true)]
async fn a_change_that_is_undone_before_the_watch_shows_its_restart_is_not_missed() {
    let cluster = started(<_>::default(), shop(&[AUTO])).await;
    change(&cluster, secret("shop/db", "good")).await;
    cluster.delay_watches("Deployment", Duration::from_secs(3));
    cluster.apply(&secret("shop/db", "bad")).await;
    pass(1).await;
    change(&cluster, secret("shop/db", "good")).await;
    pass(30).await;
    assert_eq!(written(&cluster), "web web web");
    assert_eq!(mark(&cluster.read("Deployment", "shop/web")), hash("good"));
}

#[tokio::test(start_paused = true)]
async fn a_refusal_that_quotes_the_template_does_not_show_the_hash() {
    let cluster = started(<_>::default(), shop(&[AUTO])).await;
    refuse(&cluster, "Deployment", &format!("denied the variable {}", hash("two")));
    change(&cluster, secret("shop/db", "two")).await;
    assert!(
        status(&cluster).contains("denied the variable **REDACTED**"),
        "{}",
        status(&cluster)
    );
}

#[tokio::test(start_paused = true)]
async fn a_change_of_very_many_keys_gives_a_small_entry_in_the_history() {
    let cluster = started(<_>::default(), shop(&[AUTO])).await;
    let data = Value::object((0..5000).map(|number| (format!("{number:0250}"), "")));
    change(&cluster, object("Secret", "shop/db", json!({"data": data}))).await;
    let entries: Vec<_> = cluster.all("ConfigMap").iter().flat_map(history::entries).collect();
    assert_eq!(
        Vec::from_iter(entries.iter().map(|entry| entry.attribution.keys.len())),
        [32]
    );
}
