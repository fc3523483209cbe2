//! Memory should stay flat under requests of every sort, for Pods that never repeat for long, while policies change.

use std::thread;
use std::time::Duration;

use anyhow::{Result, anyhow};
use pintle_value::{Value, json};

use super::Settings;
use super::policies::{change_message, unrelated_policy};
use super::server::Server;
use crate::bench::load::{MANY_CLIENTS, Requests};
use crate::bench::table::{Column, Table, with_commas};
use crate::bench::workload::{Family, review};

const CHANGED: Column = Column("policy_writes", "Writes of policies");
const SAMPLES: usize = 10;
const CHANGE_INTERVAL: Duration = Duration::from_millis(250);

pub(super) fn run(settings: &Settings) -> Result<Table> {
    let server = Server::start(settings, &[])?;
    let paths = [server.webhook(Family::Classic)?.path, server.webhook(Family::Cel)?.path];
    let [_, total] = settings.sizes(1_000_000);
    let process = server.process();
    let mut table = Table::new("Mixed requests while policies change");
    table.push("0", server.memory()?);
    let mut sent = 0;
    let mut changes = 0;
    while sent < total {
        let requests = mixed(&server, &paths, sent);
        let sampled = sent * SAMPLES / total;
        sent += thread::scope(|scope| {
            let load = scope.spawn(|| requests.send(&process, MANY_CLIENTS, settings.duration));
            while !load.is_finished() {
                change(&server, changes)?;
                changes += 1;
                thread::sleep(CHANGE_INTERVAL);
            }
            load.join().map_err(|_| anyhow!("the load panicked"))?
        })?
        .requests;
        if sent * SAMPLES / total > sampled {
            table.push(
                with_commas(sent),
                server.memory()?.into_iter().chain([(CHANGED, 3.0 * changes as f64)]),
            );
        }
    }
    Ok(table)
}

/// Creates, updates and deletes, allowed and refused, for both webhooks. One in ten is not a dry run, and so is reported.
fn mixed(server: &Server, paths: &[String], round: usize) -> Requests {
    let mut requests = Requests::to(server.replica.webhook_port().address());
    let pods = server
        .workload
        .compliant
        .iter()
        .chain(server.workload.violations.iter().map(|it| &it.pod));
    for (number, pod) in pods.enumerate() {
        let mut pod = pod.clone();
        pod.set(&["metadata", "name"], format!("billing-{round}-{number}"));
        pod.set(
            &["metadata", "uid"],
            format!("{number:08x}-0000-4000-8000-{round:012x}"),
        );
        let mut review = review(&pod);
        let (operation, new, old) = match number % 7 {
            0 => ("DELETE", Value::NULL, &pod),
            1 | 2 => ("UPDATE", &pod, &pod),
            _ => ("CREATE", &pod, Value::NULL),
        };
        review.set(&["request", "operation"], operation);
        review.set(&["request", "object"], new);
        review.set(&["request", "oldObject"], old);
        review.set(&["request", "dryRun"], number % 10 != 0);
        let review = review.to_string();
        paths.iter().for_each(|path| requests.add(path, &review));
    }
    requests
}

/// Edits a policy that the requests meet, and adds and removes one whose name is new.
fn change(server: &Server, number: usize) -> Result<()> {
    change_message(server, &format!("as of revision {number}"))?;
    let family = if number.is_multiple_of(2) {
        Family::Classic
    } else {
        Family::Cel
    };
    let policy = unrelated_policy(family, number, &json!({ "kinds": ["Pod"] }));
    server.sandbox.call("POST", family.collection(), Some(&policy))?;
    server
        .sandbox
        .call("DELETE", &format!("{}/{}", family.collection(), policy.name()), None)?;
    Ok(())
}
