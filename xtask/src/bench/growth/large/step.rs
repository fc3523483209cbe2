//! Measuring one step, and waiting for its work.

use std::collections::HashSet;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use pintle_sandbox::{Replica, Sandbox};

use super::NEEDLESS;
use super::counters::Writes;
use crate::bench::growth::server::idle_memory;
use crate::bench::table::{Column, with_commas};
use crate::bench::usage::Processes;
use crate::bench::workload::Family;

const TIME: Column = Column("seconds", "Time (s)");
const WRITES: Column = Column("writes", "Writes");
const REPLICA_CPU: Column = Column("cpu_s", "The replica's CPU (s)");
const API_SERVER_CPU: Column = Column("api_server_cpu_s", "The API server's CPU (s)");
const SHORTEST_POLL: Duration = Duration::from_secs(1);
const LONGEST_POLL: Duration = Duration::from_secs(10);
const PROGRESS_INTERVAL: Duration = Duration::from_secs(10);
/// A policy that shows its progress more often than this is writing in a loop.
const STATUS_INTERVAL: Duration = Duration::from_secs(2);
const SYNCHRONIZING_POLICIES: usize = 2;
/// A new leader lists all reports before it scans anything, and no count rises meanwhile.
const STALL_TIMEOUT: Duration = Duration::from_secs(300);

/// The counters as they were when a step began.
pub(super) struct Step<'a> {
    sandbox: &'a Sandbox,
    began: Instant,
    writes: Writes,
    policy_versions: HashSet<String>,
    replica_cpu: Duration,
    api_server_cpu: Duration,
}

/// What a step took.
pub(super) struct Measured {
    figures: Vec<(Column, f64)>,
    needless_writes: usize,
}

impl<'a> Step<'a> {
    /// `replica` is the one to be measured, if it is already running.
    pub(super) fn begin(sandbox: &'a Sandbox, replica: Option<&Replica>) -> Result<Self> {
        Ok(Self {
            sandbox,
            writes: Writes::read(sandbox)?,
            policy_versions: policy_versions(sandbox)?,
            replica_cpu: replica.map(replica_cpu).transpose()?.unwrap_or_default(),
            api_server_cpu: api_server_cpu(sandbox)?,
            began: Instant::now(),
        })
    }

    /// How often objects of this resource have been written during the step.
    pub(super) fn writes_of(&self, resource: &str) -> Result<usize> {
        Ok(Writes::read(self.sandbox)?.since(&self.writes).of(resource))
    }

    /// The time ends now. The other figures include whatever the replica does until it is idle.
    pub(super) fn end(self, replica: &Replica) -> Result<Measured> {
        let time = self.began.elapsed();
        let memory = idle_memory(replica)?;
        let writes = Writes::read(self.sandbox)?.since(&self.writes);
        eprintln!("  writes: {writes}");
        let mut figures = vec![
            (TIME, time.as_secs_f64()),
            (WRITES, writes.total() as f64),
            (REPLICA_CPU, (replica_cpu(replica)? - self.replica_cpu).as_secs_f64()),
            (
                API_SERVER_CPU,
                (api_server_cpu(self.sandbox)? - self.api_server_cpu).as_secs_f64(),
            ),
        ];
        figures.extend(memory);
        Ok(Measured {
            figures,
            needless_writes: self.needless(&writes)?,
        })
    }

    /// A new leader must write two things. It puts a new token into each webhook configuration, once. And the status of a
    /// policy that synchronizes shows how far the leader has got with checking the copies.
    fn needless(&self, writes: &Writes) -> Result<usize> {
        let mut needed = 0;
        for resource in ["mutatingwebhookconfigurations", "validatingwebhookconfigurations"] {
            let path = format!("/apis/admissionregistration.k8s.io/v1/{resource}");
            let configurations = self.sandbox.call("GET", &path, None)?["items"].items().len();
            needed += writes.of(resource).min(configurations);
            // The leader writes from its cache, and reads the configuration again if that was out of date.
            needed += writes.of(&format!("{resource} (409)")).min(configurations);
        }
        let other_policies_written = policy_versions(self.sandbox)?.difference(&self.policy_versions).count();
        let statuses = writes.of("clusterpolicies/status");
        let progress_reports = 2 + self.began.elapsed().div_duration_f64(STATUS_INTERVAL) as usize;
        needed += statuses
            .saturating_sub(other_policies_written)
            .min(SYNCHRONIZING_POLICIES * progress_reports);
        Ok(writes.total() - needed)
    }
}

impl Measured {
    pub(super) fn figures(self) -> impl Iterator<Item = (Column, f64)> {
        self.figures.into_iter()
    }

    /// For a step in which nothing in the cluster changed but the replicas.
    pub(super) fn figures_with_needless_writes(self) -> impl Iterator<Item = (Column, f64)> {
        let needless = (NEEDLESS, self.needless_writes as f64);
        self.figures().chain([needless])
    }
}

/// The resourceVersions of the ClusterPolicies that synchronize nothing.
fn policy_versions(sandbox: &Sandbox) -> Result<HashSet<String>> {
    let list = sandbox.call("GET", Family::Classic.collection(), None)?;
    let policies = list["items"].items().iter();
    let others = policies.filter(|policy| policy["spec"]["rules"][0].get("generate").is_none());
    Ok(others.map(|policy| policy.resource_version().to_owned()).collect())
}

fn replica_cpu(replica: &Replica) -> Result<Duration> {
    Processes(vec![replica.process_id()]).cpu()
}

fn api_server_cpu(sandbox: &Sandbox) -> Result<Duration> {
    Processes(vec![sandbox.api_server_id().context("the API server is stopped")?]).cpu()
}

/// Waits until a count reaches `wanted`, and shows its progress. It gives up only if a process exits or the count stops
/// changing.
pub(super) fn wait_for_count(
    sandbox: &Sandbox,
    replica: &Replica,
    what: &str,
    wanted: usize,
    read: impl Fn() -> Result<usize>,
) -> Result<()> {
    let began = Instant::now();
    let mut count = 0;
    let mut last_change = Instant::now();
    let mut last_shown = Instant::now();
    loop {
        sandbox.ensure_running()?;
        replica.ensure_running()?;
        match read() {
            Ok(now) if now >= wanted => return Ok(()),
            Ok(now) if now == count => {}
            Ok(now) => {
                count = now;
                last_change = Instant::now();
            }
            Err(error) => eprintln!("  cannot count the {what}: {error:#}"),
        }
        let progress = format!("{} of {} {what}", with_commas(count), with_commas(wanted));
        ensure!(
            last_change.elapsed() < STALL_TIMEOUT,
            "still {progress} after {STALL_TIMEOUT:?}; the replica's log:\n{}",
            replica.log()
        );
        if last_shown.elapsed() >= PROGRESS_INTERVAL {
            let peak = Processes(vec![replica.process_id()]).peak()?;
            eprintln!("  {progress}; peak {peak:.0} MiB");
            last_shown = Instant::now();
        }
        // Reading metrics is work for the process that is being measured, so a long wait reads them less often.
        thread::sleep((began.elapsed() / 20).clamp(SHORTEST_POLL, LONGEST_POLL));
    }
}
