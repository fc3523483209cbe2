//! A large cluster, through a restart and a failover.
//!
//! Everything is stored before the first replica starts, so that no write of the set-up waits for a webhook and each Pod is
//! scanned once, by all policies. A missed target ends nothing: all steps run, and [`check`] judges the table.

mod contents;
mod counters;
mod step;

use anyhow::{Context, Result, ensure};
use contents::Contents;
use pintle_sandbox::{Replica, Sandbox};
use pintle_value::Value;
use pintle_value::quantity::Quantity;
use step::{Step, wait_for_count};

use super::Settings;
use crate::bench::table::{Column, PEAK, Table, with_commas};
use crate::bench::workload::Family;

const LIMIT: Column = Column("limit_mib", "The chart's limit (MiB)");
const NEEDLESS: Column = Column("needless_writes", "Needless writes");
const MISSING: Column = Column("missing", "Missing or wrong");
const DEPLOYMENT: &str = "/apis/apps/v1/namespaces/kyverno/deployments/kyverno-admission-controller";

pub(super) fn run(settings: &Settings) -> Result<Table> {
    let [_, namespaces] = settings.sizes(5000);
    let [_, pods] = settings.sizes(50_000);
    let contents = Contents { namespaces, pods };
    let sandbox = Sandbox::start()?;
    contents.create(&sandbox)?;
    let limit = (LIMIT, memory_limit(&sandbox)?);
    let start_replica = || sandbox.replica(settings.pintle, &[]);
    let mut table = Table::new(format!(
        "{} Pods, {} Namespaces and {} policies",
        with_commas(pods),
        with_commas(namespaces),
        contents::POLICIES
    ));

    let step = Step::begin(&sandbox, None)?;
    let first = start_replica()?;
    wait_for_count(&sandbox, &first, "reports written", pods, || {
        step.writes_of("policyreports")
    })?;
    wait_until_caught_up(&sandbox, &first, &contents)?;
    wait_for_count(&sandbox, &first, "policies ready", contents::POLICIES, || {
        ready_policies(&sandbox)
    })?;
    table.push("The first start", step.end(&first)?.figures().chain([limit]));

    let step = Step::begin(&sandbox, None)?;
    first.stop(&sandbox)?;
    let leader = start_replica()?;
    wait_until_caught_up(&sandbox, &leader, &contents)?;
    table.push(
        "A restart",
        step.end(&leader)?.figures_with_needless_writes().chain([limit]),
    );

    let step = Step::begin(&sandbox, None)?;
    let standby = start_replica()?;
    table.push(
        "A second replica",
        step.end(&standby)?.figures_with_needless_writes().chain([limit]),
    );

    let step = Step::begin(&sandbox, Some(&standby))?;
    leader.kill();
    let leader = standby;
    wait_until_caught_up(&sandbox, &leader, &contents)?;
    table.push(
        "A failover",
        step.end(&leader)?.figures_with_needless_writes().chain([limit]),
    );

    let step = Step::begin(&sandbox, Some(&leader))?;
    contents::change_source(&sandbox)?;
    // One of the writes is that of the source.
    wait_for_count(&sandbox, &leader, "Secrets written", namespaces + 1, || {
        step.writes_of("secrets")
    })?;
    table.push("The cloned Secret changes", step.end(&leader)?.figures().chain([limit]));

    table.push(
        "Reports at the end",
        [(MISSING, contents.missing_reports(&sandbox)? as f64)],
    );
    table.push(
        "Copies at the end",
        [(MISSING, contents.missing_copies(&sandbox)? as f64)],
    );
    Ok(table)
}

/// Names every target that was missed.
pub(super) fn check(table: &Table) -> Result<()> {
    let mut misses = Vec::new();
    for row in &table.rows {
        let name = &row.name;
        if let (Some(peak), Some(limit)) = (row.get(PEAK), row.get(LIMIT))
            && peak > limit
        {
            misses.push(format!("{name}: the peak of {peak:.0} MiB is above {limit} MiB"));
        }
        if let Some(writes @ 1.0..) = row.get(NEEDLESS) {
            misses.push(format!("{name}: {writes} needless writes"));
        }
        if let Some(missing @ 1.0..) = row.get(MISSING) {
            misses.push(format!("{name}: {missing} are missing or wrong"));
        }
    }
    ensure!(misses.is_empty(), "{}: {}", table.title, misses.join("; "));
    Ok(())
}

/// The container's memory limit in the default release, in MiB.
fn memory_limit(sandbox: &Sandbox) -> Result<f64> {
    let deployment = sandbox.call("GET", DEPLOYMENT, None)?;
    let container = &deployment["spec"]["template"]["spec"]["containers"][0];
    let limit = container["resources"]["limits"]["memory"].text().parse::<Quantity>();
    Ok(limit.context("the chart sets no memory limit")?.to_f64() / f64::from(1 << 20))
}

/// Waits until this replica has itself checked every copy and scanned every Pod, which only a leader does.
fn wait_until_caught_up(sandbox: &Sandbox, replica: &Replica, contents: &Contents) -> Result<()> {
    wait_for_count(sandbox, replica, "copies in sync", contents.copies(), || {
        Ok(counters::copies_in_sync(&replica.metrics(sandbox)?))
    })?;
    wait_for_count(sandbox, replica, "Pods scanned", contents.pods, || {
        Ok(counters::pod_results(&replica.metrics(sandbox)?) / contents::RESULTS_PER_POD)
    })
}

fn ready_policies(sandbox: &Sandbox) -> Result<usize> {
    let is_ready = |policy: &&Value| {
        let mut conditions = policy["status"]["conditions"].items().iter();
        conditions.any(|condition| condition["type"] == "Ready" && condition["status"] == "True")
            || policy["status"]["conditionStatus"]["ready"] == Value::Bool(true)
    };
    let mut ready = 0;
    for family in Family::ALL {
        let policies = sandbox.call("GET", family.collection(), None)?;
        ready += policies["items"].items().iter().filter(is_ready).count();
    }
    Ok(ready)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_miss_is_named() {
        let mut table = Table::new("Large");
        table.push("fine", [(PEAK, 384.0), (LIMIT, 384.0), (NEEDLESS, 0.0), (MISSING, 0.0)]);
        check(&table).unwrap();
        table.push("restart", [(PEAK, 400.0), (LIMIT, 384.0), (NEEDLESS, 2.0)]);
        table.push("reports", [(MISSING, 3.0)]);
        assert_eq!(
            check(&table).unwrap_err().to_string(),
            "Large: restart: the peak of 400 MiB is above 384 MiB; restart: 2 needless writes; \
             reports: 3 are missing or wrong"
        );
    }
}
