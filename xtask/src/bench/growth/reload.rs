//! Restarts by annotation: memory against the Secrets' size, the calls for one change, and the time of a wide restart.

use std::time::Instant;

use anyhow::Result;
use pintle_sandbox::{Replica, Sandbox};
use pintle_value::{Value, json};

use super::Settings;
use crate::bench::table::{Column, MEMORY, PEAK, Table, counted};
use crate::bench::usage::Processes;

const SECRETS: &str = "/api/v1/namespaces/default/secrets";
const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/default/deployments";
const OWN_CONFIG_MAPS: &str = "/api/v1/namespaces/kyverno/configmaps";
const FLAGS: [&str; 1] = ["--reload"];
/// 50,000 bytes, in base64.
const SECRET_LETTERS: usize = 66_668;
const ROUNDS: usize = 5;

const LISTS: Column = Column("lists", "List calls");
const TIME: Column = Column("time_ms", "Until the last write (ms)");
const PATCHES: Column = Column("patches_ms", "As many plain patches (ms)");

pub(super) fn run(settings: &Settings) -> Result<Table> {
    let ([_, secrets], [_, readers]) = (settings.sizes(2000), settings.sizes(100));
    let sandbox = Sandbox::start()?;
    sandbox.allow_annotations()?;
    let mut replica = start(&sandbox, settings)?;
    let mut table = Table::new("Restarts by annotation");
    table.push("An empty cluster", memory(&replica)?);

    for number in 0..secrets {
        let data = json!({ "key": format!("{:04}", number % 10_000).repeat(SECRET_LETTERS / 4) });
        sandbox.call(
            "POST",
            SECRETS,
            Some(&json!({ "metadata": { "name": format!("s{number}") }, "data": data })),
        )?;
    }
    sandbox.call("POST", SECRETS, Some(&json!({ "metadata": { "name": "shared" } })))?;
    (0..readers).try_for_each(|number| sandbox.call("POST", DEPLOYMENTS, Some(&deployment(number))).map(drop))?;
    table.push(
        format!(
            "{} Secrets of 50 KB, {} Deployments",
            counted(secrets),
            counted(readers)
        ),
        memory(&replica)?,
    );
    replica.stop(&sandbox)?;
    replica = start(&sandbox, settings)?;
    table.push("after a restart", memory(&replica)?);

    let restart = |number: usize| {
        change(&sandbox, &format!("s{number}"), 0)?;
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
    let before = lists(&sandbox, &replica)?;
    (1..readers).try_for_each(restart)?;
    let listed = (LISTS, lists(&sandbox, &replica)? - before);
    table.push(
        "a change of each Deployment's own Secret",
        memory(&replica)?.into_iter().chain([listed]),
    );

    let (mut ours, mut plain) = (Vec::new(), Vec::new());
    for round in 0..ROUNDS {
        process(&replica).settle()?;
        let began = Instant::now();
        change(&sandbox, "shared", round)?;
        let generation = 3 + 2 * i64::try_from(round)?;
        sandbox.wait_for(DEPLOYMENTS, |all| {
            all["items"].items().iter().all(|it| it.generation() == generation)
        })?;
        ours.push(began.elapsed());

        process(&replica).settle()?;
        let patch =
            json!({ "spec": { "template": { "metadata": { "annotations": { "round": round.to_string() } } } } });
        let began = Instant::now();
        (0..readers).try_for_each(|it| {
            sandbox
                .call("PATCH", &format!("{DEPLOYMENTS}/d{it}"), Some(&patch))
                .map(drop)
        })?;
        plain.push(began.elapsed());
    }
    let times = [(TIME, ours), (PATCHES, plain)].map(|(column, mut times)| {
        times.sort();
        (
            column,
            times
                .get(ROUNDS / 2)
                .map_or(f64::NAN, |median| median.as_secs_f64() * 1000.0),
        )
    });
    table.push(
        "a change of the Secret that all read",
        memory(&replica)?.into_iter().chain(times),
    );
    Ok(table)
}

/// Waits until the replica leads.
fn start(sandbox: &Sandbox, settings: &Settings) -> Result<Replica> {
    let replica = sandbox.replica(settings.pintle, &FLAGS)?;
    let lease = "/apis/coordination.k8s.io/v1/namespaces/kyverno/leases/kyverno-background-controller";
    sandbox.wait_for(lease, |lease| {
        lease["spec"]["holderIdentity"].text().starts_with(replica.name())
    })?;
    Ok(replica)
}

/// It has no replicas, and reads a Secret of its own and the shared one.
fn deployment(number: usize) -> Value {
    let (name, labels) = (format!("d{number}"), json!({ "app": format!("d{number}") }));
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

fn memory(replica: &Replica) -> Result<[(Column, f64); 2]> {
    let process = process(replica);
    process.settle()?;
    Ok([(MEMORY, process.memory()?), (PEAK, process.peak()?)])
}

/// Of Secrets, ConfigMaps and workloads, by the replica's own count.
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
    let total = counts
        .filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok())
        .sum();
    anyhow::ensure!(total > 0.0, "the metrics do not count the first lists");
    Ok(total)
}
