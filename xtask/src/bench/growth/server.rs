//! A replica that enforces the checks in both families of policy.

use std::ops::Range;
use std::thread;
use std::time::Duration;

use anyhow::{Result, anyhow};
use pintle_sandbox::{Replica, Sandbox};
use pintle_value::Value;

use super::Settings;
use crate::bench::load::MANY_CLIENTS;
use crate::bench::table::{Column, MEMORY, PEAK};
use crate::bench::usage::Processes;
use crate::bench::webhook::Webhook;
use crate::bench::workload::{Family, Workload};

const CLASSIC_CPU: Column = Column("cpu_us", "ClusterPolicies (µs a review)");
const CEL_CPU: Column = Column("cel_cpu_us", "ValidatingPolicies (µs a review)");
const WORK: Column = Column("work_s", "CPU to take them in (s)");
const WORK_EACH: Column = Column("work_each_ms", "CPU to take one in (ms)");
const WRITERS: usize = 8;

pub(super) struct Server {
    pub(super) replica: Replica,
    pub(super) sandbox: Sandbox,
    pub(super) workload: Workload,
    duration: Duration,
}

impl Server {
    pub(super) fn start(settings: &Settings, flags: &[&str]) -> Result<Self> {
        let sandbox = Sandbox::start()?;
        let workload = Workload::admitted(&sandbox)?;
        let replica = sandbox.replica(settings.pintle, flags)?;
        let server = Self {
            replica,
            sandbox,
            workload,
            duration: settings.duration,
        };
        for family in Family::ALL {
            family.create_policies(&server.sandbox)?;
            server.webhook(family)?;
        }
        server.process().settle()?;
        Ok(server)
    }

    pub(super) fn process(&self) -> Processes {
        Processes(vec![self.replica.process_id()])
    }

    /// Its path changes as ValidatingPolicies come and go.
    pub(super) fn webhook(&self, family: Family) -> Result<Webhook<'_>> {
        Webhook::enforcing(&self.sandbox, self.replica.webhook_port(), family, &self.workload)
    }

    /// What the review of one of these Pods costs with each family.
    pub(super) fn costs(&self, pods: &[Value], clients: usize) -> Result<[(Column, f64); 2]> {
        let cpu = |family| {
            let requests = self.webhook(family)?.allowed(pods)?;
            let result = requests.send(&self.process(), clients, self.duration)?;
            anyhow::Ok(result.cpu_us)
        };
        Ok([(CLASSIC_CPU, cpu(Family::Classic)?), (CEL_CPU, cpu(Family::Cel)?)])
    }

    pub(super) fn memory(&self) -> Result<[(Column, f64); 2]> {
        Ok([(MEMORY, self.process().memory()?), (PEAK, self.process().peak()?)])
    }

    /// The costs of the usual reviews, and then the memory.
    pub(super) fn figures(&self) -> Result<Vec<(Column, f64)>> {
        Ok([self.costs(&self.workload.compliant, MANY_CLIENTS)?, self.memory()?].concat())
    }

    /// Gives the replica's CPU time from the start of a change to the cluster until it is idle again.
    pub(super) fn work(&self, change: impl FnOnce() -> Result<()>) -> Result<(Column, f64)> {
        let before = self.process().cpu()?;
        change()?;
        self.process().settle()?;
        Ok((WORK, (self.process().cpu()? - before).as_secs_f64()))
    }

    /// Creates an object for each number, on several connections. `make` gives the collection's path and the object.
    pub(super) fn create(&self, numbers: Range<usize>, make: impl Fn(usize) -> (String, Value) + Sync) -> Result<()> {
        create(&self.sandbox, numbers, make)
    }

    /// As [`Server::create`], but on one connection, which lets the replica merge the fewest changes.
    pub(super) fn create_one_by_one(
        &self,
        numbers: Range<usize>,
        make: impl Fn(usize) -> (String, Value),
    ) -> Result<()> {
        for (path, object) in numbers.map(make) {
            self.sandbox.call("POST", &path, Some(&object))?;
        }
        Ok(())
    }
}

/// The figure of [`Server::work`], and its share for each object. The share stays level if the cost is linear.
pub(super) fn with_share(work: (Column, f64), objects: usize) -> Vec<(Column, f64)> {
    let mut figures = vec![work];
    if objects > 0 {
        figures.push((WORK_EACH, work.1 * 1e3 / objects as f64));
    }
    figures
}

/// A replica's memory once it is idle, and its peak.
pub(super) fn idle_memory(replica: &Replica) -> Result<[(Column, f64); 2]> {
    let process = Processes(vec![replica.process_id()]);
    process.settle()?;
    Ok([(MEMORY, process.memory()?), (PEAK, process.peak()?)])
}

/// As [`Server::create`], in any sandbox.
pub(in crate::bench) fn create(
    sandbox: &Sandbox,
    numbers: Range<usize>,
    make: impl Fn(usize) -> (String, Value) + Sync,
) -> Result<()> {
    in_parallel(WRITERS, |writer| {
        for (path, object) in numbers.clone().skip(writer).step_by(WRITERS).map(&make) {
            sandbox.call("POST", &path, Some(&object))?;
        }
        Ok(())
    })?;
    Ok(())
}

/// Runs `work` on that many threads, each with its number.
pub(super) fn in_parallel<T: Send>(threads: usize, work: impl Fn(usize) -> Result<T> + Sync) -> Result<Vec<T>> {
    let work = &work;
    thread::scope(|scope| {
        let threads: Vec<_> = (0..threads).map(|number| scope.spawn(move || work(number))).collect();
        let join = |thread: thread::ScopedJoinHandle<_>| thread.join().map_err(|_| anyhow!("a thread panicked"))?;
        threads.into_iter().map(join).collect()
    })
}
