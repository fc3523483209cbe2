//! Policies that do not match a request should cost it nothing, and a change should cost one policy's compilation.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use pintle_value::{Value, json};

use super::Settings;
use super::server::{Server, with_share};
use crate::bench::table::{Column, Table, median, with_commas};
use crate::bench::workload::Family;

const CHANGE: Column = Column("change_ms", "A change takes effect (ms)");
const CHANGE_CPU: Column = Column("change_cpu_ms", "CPU a change (ms)");
const CHANGES: usize = 7;
const CHANGE_TIMEOUT: Duration = Duration::from_secs(60);

/// Half are of each family.
pub(super) fn for_other_kinds(settings: &Settings) -> Result<Table> {
    grow(settings, "Policies for ConfigMaps", |number| {
        let family = if number % 2 == 0 { Family::Classic } else { Family::Cel };
        (
            family,
            unrelated_policy(family, number, &json!({ "kinds": ["ConfigMap"] })),
        )
    })
}

/// All are ClusterPolicies: ValidatingPolicies with selectors get webhooks of their own, which such a Pod never reaches.
pub(super) fn for_other_namespaces(settings: &Settings) -> Result<Table> {
    grow(settings, "ClusterPolicies for the Pods of other namespaces", |number| {
        let resources = json!({ "kinds": ["Pod"], "namespaces": [format!("tenant-{number}")] });
        (Family::Classic, unrelated_policy(Family::Classic, number, &resources))
    })
}

/// A policy that asks for a label of its own: as a ClusterPolicy of `resources`, and otherwise of ConfigMaps.
pub(super) fn unrelated_policy(family: Family, number: usize, resources: &Value) -> Value {
    let metadata = json!({ "name": format!("other-{number}") });
    let label = format!("label-{number}");
    if family == Family::Classic {
        let validate = json!({ "failureAction": "Enforce", "pattern": { "metadata": { "labels": { label: "?*" } } } });
        let rules =
            json!([{ "name": "check", "match": { "any": [{ "resources": resources }] }, "validate": validate }]);
        return json!({ "apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy", "metadata": metadata, "spec": { "rules": rules } });
    }
    let rule =
        json!({ "apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["configmaps"] });
    let spec = json!({
        "validationActions": ["Deny"],
        "matchConstraints": { "resourceRules": [rule] },
        "validations": [{ "expression": format!("object.metadata.?labels['{label}'].hasValue()") }],
    });
    json!({ "apiVersion": "policies.kyverno.io/v1", "kind": "ValidatingPolicy", "metadata": metadata, "spec": spec })
}

fn grow(settings: &Settings, title: &str, make: impl Fn(usize) -> (Family, Value)) -> Result<Table> {
    let server = Server::start(settings, &[])?;
    let mut table = Table::new(title);
    let mut present = 0;
    for count in [0].into_iter().chain(settings.sizes(1000)) {
        let work = server.work(|| {
            server.create_one_by_one(present..count, |number| {
                let (family, policy) = make(number);
                (family.collection().to_owned(), policy)
            })
        })?;
        table.push(
            with_commas(count),
            server
                .figures()?
                .into_iter()
                .chain(with_share(work, count - present))
                .chain(change(&server, count)?),
        );
        present = count;
    }
    Ok(table)
}

/// Adds to the message of the first ClusterPolicy.
pub(super) fn change_message(server: &Server, addition: &str) -> Result<()> {
    let policy = Family::Classic
        .policies()?
        .into_iter()
        .next()
        .context("there are no checks")?;
    let mut rule = policy["spec"]["rules"][0].clone();
    rule.set(
        &["validate", "message"],
        format!("{} {addition}", rule["validate"]["message"].text()),
    );
    let path = format!("{}/{}", Family::Classic.collection(), policy.name());
    Ok(server
        .sandbox
        .call("PATCH", &path, Some(&json!({ "spec": { "rules": [rule] } })))
        .map(drop)?)
}

/// The median time from a policy's write to a verdict that shows it, and the mean CPU time of all the work that it
/// causes.
fn change(server: &Server, round: usize) -> Result<[(Column, f64); 2]> {
    let webhook = server.webhook(Family::Classic)?;
    let violation = server.workload.violations.first().context("there are no checks")?;
    let mut waits = Vec::new();
    let mut cpu = 0.0;
    for number in 0..CHANGES {
        let (_, seconds) = server.work(|| {
            let addition = format!("as of revision {round}-{number}");
            let started = Instant::now();
            change_message(server, &addition)?;
            while !webhook
                .refusal(&violation.pod)?
                .is_some_and(|refusal| refusal.contains(&addition))
            {
                ensure!(
                    started.elapsed() < CHANGE_TIMEOUT,
                    "a change has no effect after {CHANGE_TIMEOUT:?}"
                );
                thread::sleep(started.elapsed() / 20);
            }
            waits.push(started.elapsed().as_secs_f64() * 1e3);
            Ok(())
        })?;
        cpu += seconds;
    }
    Ok([(CHANGE, median(waits)), (CHANGE_CPU, cpu * 1e3 / CHANGES as f64)])
}
