//! Seeded histories of restarts and copies by annotation, under crashes, failed calls, lost answers and late watches.
//!
//! `vault/db` is copied to the namespaces that have a label. Workloads of each sort read it in `vault`, and its copies
//! elsewhere. Every value that a user writes is new, so each can be traced through Pintle's writes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use pintle_background::{Id, ReloadOptions, Strategy};
use pintle_value::{Value, json};
use tokio::time::{Instant, sleep};

use crate::annotated::{
    AUTO, ONE_AT_A_TIME, PAUSE_PERIOD, REFLECTS, hash, is_observed, mark, run_pods, secret, source, stopped, value,
    with, workload, writes,
};
use crate::cluster::{BACKGROUND, Cluster, Crash, Written, id, object, pass};

const USUAL_SEEDS: &str = "0..20";
const TENANTS: [&str; 2] = ["a", "b"];
const STAGED: [&str; 3] = ["staged-1", "staged-2", "staged-3"];
/// The longest from the direct reads to the deletion that rests on them.
const PROOF_LIFE: Duration = Duration::from_secs(8);

#[test]
fn histories_of_restarts_and_copies() {
    let seeds = std::env::var("PINTLE_HISTORIES").unwrap_or_else(|_| USUAL_SEEDS.into());
    let (from, to) = seeds.split_once("..").unwrap();
    let mut judged = BTreeMap::new();
    for seed in from.parse().unwrap()..to.parse().unwrap() {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_time()
            .start_paused(true)
            .build()
            .unwrap();
        println!("seed {seed}");
        for write in runtime.block_on(history(seed)) {
            *judged.entry((write.id.kind, write.new.is_null())).or_insert(0) += 1;
        }
    }
    println!("writes by kind and by whether they delete: {judged:?}");
    assert_eq!(
        judged.len(),
        5,
        "Deployments were written, and Secrets and Jobs were written and deleted"
    );
}

fn tenant(name: &str, is_wanted: bool) -> Value {
    object(
        "Namespace",
        name,
        json!({"metadata": {"labels": {"tenant": if is_wanted { "yes" } else { "no" }}}}),
    )
}

async fn history(seed: u64) -> Vec<Written> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let strategy = if rng.bool() {
        Strategy::Variables
    } else {
        Strategy::Annotation
    };
    let cluster = stopped(
        seed,
        ReloadOptions {
            strategy,
            ..<_>::default()
        },
    );
    let objects = [
        tenant("a", true),
        tenant("b", true),
        tenant("taken", true),
        source("0"),
        secret("taken/db", "theirs"),
        with(secret("direct/db", "0"), &[(REFLECTS, "vault/db")]),
        workload("Deployment", "vault/bystander", &[]),
        workload("Deployment", "taken/web", &[AUTO]),
        workload("Deployment", "a/web", &[AUTO]),
        workload("Deployment", "vault/web", &[AUTO]),
        workload("Deployment", "vault/pausing", &[AUTO, (PAUSE_PERIOD, "20s")]),
        workload(
            "Deployment",
            "vault/settling",
            &[AUTO, ("restart.kyverno.io/settle", "20s")],
        ),
        workload("Job", "vault/job", &[AUTO]),
        workload("CronJob", "vault/cron", &[AUTO]),
    ];
    let staged = STAGED.map(|name| workload("Deployment", &format!("vault/{name}"), &[AUTO, ONE_AT_A_TIME]));
    objects
        .into_iter()
        .chain(staged)
        .for_each(|object| cluster.insert(object));
    let _pods = run_pods(&cluster);
    cluster.revive(true);
    pass(10).await;

    let mut values = (1..).map(|number: u32| number.to_string());
    for _ in 0..3 {
        for _ in 0..rng.usize(1..10) {
            step(&cluster, &mut rng, &values.next().unwrap()).await;
            sleep(Duration::from_millis(rng.choice([0, 5, 100, 2_500, 15_000]).unwrap())).await;
        }
        {
            let mut faults = cluster.faults.lock();
            (faults.chance, faults.crash, faults.stall) = (0, None, None);
            faults.watch_lag.clear();
        }
        cluster.revive(true);
        pass(240).await;
        audit_copies(&cluster);
        audit_restarts(&cluster);
        check_settled(&cluster);
    }
    writes(&cluster)
}

async fn step(cluster: &Arc<Cluster>, rng: &mut fastrand::Rng, fresh: &str) {
    let name = rng.choice(TENANTS).unwrap();
    let copy = id("Secret", &format!("{name}/db"));
    match rng.u8(..13) {
        0..=3 => _ = cluster.apply(&source(fresh)).await,
        4 => cluster.delete(&id("Secret", "vault/db")).await,
        5 => _ = cluster.apply(&tenant(name, rng.bool())).await,
        6 if rng.bool() => cluster.delete(&copy).await,
        6 => {
            let api = crate::cluster::api("Secret");
            _ = cluster
                .client("user")
                .merge(api, name, "db", &secret(&format!("{name}/db"), fresh))
                .await;
        }
        7 => cluster.kill_leader(),
        8 => cluster.start_leader(),
        9 => {
            let lands_after = Duration::from_millis(rng.choice([0, 1_500]).unwrap());
            let crash = Crash {
                after_calls: rng.usize(..12),
                of_writes: true,
                lands_after,
                with_webhook: false,
            };
            cluster.faults.lock().crash = Some(crash);
        }
        10 => cluster.faults.lock().chance = rng.u8(5..25),
        11 => cluster.faults.lock().stall = Some(rng.usize(..12)),
        _ => {
            let kind = rng.choice(["Secret", "Deployment", "Job", "Namespace"]).unwrap();
            cluster.delay_watches(kind, Duration::from_secs(rng.u64(1..5)));
        }
    }
}

/// The states that an object had at some time from `from` to `to`. Before its first write, it was as it began.
fn states(cluster: &Cluster, id: &Id, from: Instant, to: Instant) -> Vec<Value> {
    let all: Vec<_> = cluster
        .log
        .lock()
        .iter()
        .filter(|write| write.id == *id && write.stored >= from)
        .cloned()
        .collect();
    let first = all.first().map_or_else(|| cluster.get(id), |write| write.old.clone());
    std::iter::once(first)
        .chain(
            all.into_iter()
                .filter(|write| write.stored <= to)
                .map(|write| write.new),
        )
        .collect()
}

fn audit_copies(cluster: &Cluster) {
    for write in writes(cluster).iter().filter(|write| write.id.kind == "Secret") {
        let namespace = write.id.namespace.as_str();
        let since = write.sent - PROOF_LIFE;
        assert!(
            TENANTS.contains(&namespace) || namespace == "direct" && !write.new.is_null(),
            "wrote {}",
            write.id
        );
        if write.new.is_null() {
            let was_gone = states(cluster, &id("Secret", "vault/db"), since, write.sent)
                .iter()
                .any(Value::is_null);
            let labels = states(cluster, &id("Namespace", namespace), since, write.sent);
            assert!(
                was_gone || labels.iter().any(|it| it.labels()["tenant"] == "no"),
                "deleted {}",
                write.id
            );
        }
    }
}

/// In `vault`, each value restarts each workload at most once, and never after a later value has.
fn audit_restarts(cluster: &Cluster) {
    let number: BTreeMap<_, _> = (1..40).map(|number| (hash(&number.to_string()), number)).collect();
    let mut latest = BTreeMap::new();
    let mut rolling = BTreeSet::new();
    for write in cluster
        .log
        .lock()
        .iter()
        .filter(|write| matches!(write.id.kind.as_str(), "Deployment" | "Job"))
    {
        let name = write
            .id
            .name
            .trim_end_matches(|c: char| c.is_ascii_hexdigit() && write.id.name.starts_with("cron-"));
        if write.user != BACKGROUND {
            if is_observed(&write.new) {
                rolling.remove(name);
            }
            continue;
        }
        assert!(
            name != "bystander" && write.id.namespace != "taken",
            "wrote {}",
            write.id
        );
        if write.new.is_null() || write.new["spec"]["template"] == write.old["spec"]["template"] {
            continue;
        }
        assert_ne!(mark(&write.new), mark(&write.old), "restarted {} for nothing", write.id);
        if write.id.namespace == "vault" {
            let now = number[&mark(&write.new)];
            assert!(
                latest.insert(name.to_owned(), now) < Some(now),
                "restarted {} again for {now}",
                write.id
            );
        }
        if STAGED.contains(&name) {
            rolling.insert(name.to_owned());
            assert_eq!(rolling.len(), 1, "{rolling:?} roll at once");
        }
    }
}

fn check_settled(cluster: &Cluster) {
    let db = cluster.read("Secret", "vault/db");
    assert!(!cluster.read("Job", "vault/job").is_null() && !cluster.read("Secret", "direct/db").is_null());
    assert!(cluster.read("Deployment", "vault/pausing")["spec"]["paused"].is_null());
    for name in TENANTS {
        let copy = cluster.read("Secret", &format!("{name}/db"));
        if !db.is_null() && cluster.read("Namespace", name).labels()["tenant"] == "yes" {
            assert_eq!(copy["data"], db["data"], "the copy in {name}");
        } else if !copy.is_null() {
            // A crash may lose the record of a new copy, which is then kept, and shown.
            assert!(
                crate::annotated::status(cluster).contains("has no record of it"),
                "the copy in {name} is left"
            );
        }
    }
    if db.is_null() {
        return;
    }
    assert_eq!(cluster.read("Secret", "direct/db")["data"], db["data"]);
    let expected = if value(&db) == "0" {
        String::new()
    } else {
        hash(&value(&db))
    };
    let readers = ["web", "pausing", "settling"]
        .into_iter()
        .chain(STAGED)
        .map(|name| ("Deployment", name));
    for (kind, name) in readers.chain([("Job", "job")]) {
        assert_eq!(
            mark(&cluster.read(kind, &format!("vault/{name}"))),
            expected,
            "{kind} {name}"
        );
    }
    let has_run = cluster
        .all("Job")
        .iter()
        .any(|job| job.name().starts_with("cron-") && mark(job) == expected);
    assert_eq!(has_run, !expected.is_empty());
}
