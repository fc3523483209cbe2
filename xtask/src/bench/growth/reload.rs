//! Restarts by annotation: memory against the Secrets' size, the calls for one change, and the time of a wide restart.

use std::time::Instant;

use anyhow::{Result, ensure};
use pintle_sandbox::{Replica, Sandbox};
use pintle_value::{Value, json};

use super::Settings;
use super::server::idle_memory;
use crate::bench::table::{Column, Table, median, with_commas};
use crate::bench::usage::Processes;

const SECRETS: &str = "/api/v1/namespaces/default/secrets";
const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/default/deployments";
const OWN_CONFIG_MAPS: &str = "/api/v1/namespaces/kyverno/configmaps";
const FLAGS: [&str; 1] = ["--reload"];
/// 50,000 bytes, in base64.
const SECRET_LETTERS: usize = 66_668;
const ROUNDS: usize = 5;
const IN_SYNC: &str = "state=\"in_sync\"";
const RESTARTED: &str = "action=\"restarted\"";

const LISTS: Column = Column("lists", "List calls");
const TIME: Column = Column("time_ms", "Until the last write (ms)");
const PATCHES: Column = Column("patches_ms", "As many plain patches (ms)");
const RATIO: Column = Column("ratio", "Ratio");

pub(super) fn run(settings: &Settings) -> Result<Table> {
    let [_, secrets] = settings.sizes(2000);
    let [_, readers] = settings.sizes(100);
    let sandbox = Sandbox::start()?;
    sandbox.allow_annotations()?;
    let mut replica = sandbox.replica(settings.pintle, &FLAGS)?;
    let mut table = Table::new("Restarts by annotation");
    wait_for_count(&sandbox, &replica, IN_SYNC, 0)?;
    table.push("An empty cluster", idle_memory(&replica)?);

    for number in 0..secrets {
        let data = json!({ "key": format!("{:04}", number % 10_000).repeat(SECRET_LETTERS / 4) });
        sandbox.call(
            "POST",
            SECRETS,
            Some(&json!({ "metadata": { "name": format!("s{number}") }, "data": data })),
        )?;
    }
    sandbox.call("POST", SECRETS, Some(&json!({ "metadata": { "name": "shared" } })))?;
    for number in 0..readers {
        sandbox.call("POST", DEPLOYMENTS, Some(&deployment(number)))?;
    }
    wait_for_count(&sandbox, &replica, IN_SYNC, readers)?;
    table.push(
        format!(
            "{} Secrets of 50 KB, {} Deployments",
            with_commas(secrets),
            with_commas(readers)
        ),
        idle_memory(&replica)?,
    );

    replica.stop(&sandbox)?;
    replica = sandbox.replica(settings.pintle, &FLAGS)?;
    // No workload is in sync before every Secret has been listed.
    wait_for_count(&sandbox, &replica, IN_SYNC, readers)?;
    table.push("after a restart", idle_memory(&replica)?);

    let listed = change_each(&sandbox, &replica, readers)?;
    table.push(
        "a change of each Deployment's own Secret",
        idle_memory(&replica)?.into_iter().chain([listed]),
    );
    let times = change_shared(&sandbox, &replica, readers)?;
    table.push(
        "a change of the Secret that all read",
        idle_memory(&replica)?.into_iter().chain(times),
    );
    Ok(table)
}

/// Restarts each Deployment by its own Secret, and gives the number of list calls that this caused.
fn change_each(sandbox: &Sandbox, replica: &Replica, readers: usize) -> Result<(Column, f64)> {
    let restart = |number: usize| {
        change(sandbox, &format!("s{number}"), 0)?;
        sandbox.wait_for(&format!("{DEPLOYMENTS}/d{number}"), |it| it.generation() == 2)?;
        anyhow::Ok(())
    };
    // A leader lists the stored history once, before it adds its first entry.
    restart(0)?;
    sandbox.wait_for(OWN_CONFIG_MAPS, |all| {
        all["items"]
            .items()
            .iter()
            .any(|it| it.name().starts_with("pintle-history-"))
    })?;
    let before = lists(sandbox, replica)?;
    (1..readers).try_for_each(restart)?;
    Ok((LISTS, lists(sandbox, replica)? - before))
}

/// Times the restart of all Deployments by one Secret, in turn with as many plain patches.
fn change_shared(sandbox: &Sandbox, replica: &Replica, readers: usize) -> Result<[(Column, f64); 3]> {
    let mut restarts = Vec::new();
    let mut patches = Vec::new();
    for round in 0..ROUNDS {
        process(replica).settle()?;
        let began = Instant::now();
        change(sandbox, "shared", round)?;
        // Polling a list of the Deployments would slow down the API server that is being timed.
        wait_for_count(sandbox, replica, RESTARTED, readers * (round + 2))?;
        restarts.push(began.elapsed().as_secs_f64() * 1e3);
        let generation = 3 + 2 * i64::try_from(round)?;
        let all = sandbox.call("GET", DEPLOYMENTS, None)?;
        ensure!(
            all["items"].items().iter().all(|it| it.generation() == generation),
            "not every Deployment restarted exactly once"
        );

        process(replica).settle()?;
        let patch =
            json!({ "spec": { "template": { "metadata": { "annotations": { "round": round.to_string() } } } } });
        let began = Instant::now();
        for number in 0..readers {
            sandbox.call("PATCH", &format!("{DEPLOYMENTS}/d{number}"), Some(&patch))?;
        }
        patches.push(began.elapsed().as_secs_f64() * 1e3);
    }
    let [restarts, patches] = [restarts, patches].map(median);
    Ok([(TIME, restarts), (PATCHES, patches), (RATIO, restarts / patches)])
}

/// Waits until the controller's metric with this label has reached `count`. Only the leader has such metrics.
fn wait_for_count(sandbox: &Sandbox, replica: &Replica, label: &str, count: usize) -> Result<()> {
    sandbox.wait(&format!("{count} workloads with {label}"), || {
        let metrics = replica.metrics(sandbox)?;
        let line = metrics
            .lines()
            .find(|line| line.contains("policy_name=\"reload\"") && line.contains(label));
        Ok(line.and_then(sample).is_some_and(|sample| sample >= count as f64))
    })?;
    Ok(())
}

/// The number on a line of metrics.
fn sample(line: &str) -> Option<f64> {
    line.rsplit(' ').next()?.parse().ok()
}

/// It has no replicas, and reads a Secret of its own and the shared one.
fn deployment(number: usize) -> Value {
    let name = format!("d{number}");
    let labels = json!({ "app": name });
    let sources = [format!("s{number}"), "shared".into()].map(|name| json!({ "secretRef": { "name": name } }));
    let container = json!({ "name": "app", "image": "example.com/app:1", "envFrom": sources });
    json!({
        "metadata": { "name": name, "annotations": { "reloader.stakater.com/auto": "true" } },
        "spec": {
            "replicas": 0,
            "selector": { "matchLabels": labels },
            "template": { "metadata": { "labels": labels }, "spec": { "containers": [container] } },
        },
    })
}

fn change(sandbox: &Sandbox, secret: &str, round: usize) -> Result<Value> {
    let patch = json!({ "stringData": { "round": round.to_string() } });
    Ok(sandbox.call("PATCH", &format!("{SECRETS}/{secret}"), Some(&patch))?)
}

fn process(replica: &Replica) -> Processes {
    Processes(vec![replica.process_id()])
}

/// The list calls for Secrets, ConfigMaps and workloads, by the replica's own metrics.
fn lists(sandbox: &Sandbox, replica: &Replica) -> Result<f64> {
    let kinds = [
        "Secret",
        "ConfigMap",
        "Deployment",
        "StatefulSet",
        "DaemonSet",
        "CronJob",
        "Job",
    ];
    let metrics = replica.metrics(sandbox)?;
    let counts = metrics.lines().filter(|line| {
        line.contains("operation=\"list\"")
            && kinds
                .iter()
                .any(|kind| line.contains(&format!("resource_kind=\"{kind}\"")))
    });
    let total = counts.filter_map(sample).sum();
    ensure!(total > 0.0, "the metrics do not count the first lists");
    Ok(total)
}
