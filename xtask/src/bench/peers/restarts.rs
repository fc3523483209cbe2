//! The time from a change of a Secret until the Deployment that reads it is patched, by each engine in turn.

use std::path::Path;
use std::process::Command;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use pintle_sandbox::{ControlPlane, Sandbox};

use super::{Programs, kyverno};
use crate::bench::restart::{Method, POLICY, Workloads};
use crate::bench::table::{Column, Figures, MEMORY, PEAK, Table, median, medians};
use crate::bench::targets::OURS;
use crate::bench::usage::Processes;

pub(in crate::bench) const RESTART: Column = Column("restart_ms", "Until the patch (ms)");
const DEPLOYMENTS: usize = 100;
const CHANGES_PER_RUN: usize = 5;
/// Long enough for the last rollout to end, and for Reloader to stay within its limit of five calls a second.
const PAUSE: Duration = Duration::from_secs(1);

pub(in crate::bench) fn compare(programs: &Programs, runs: usize) -> Result<Table> {
    let mut table = Table::new(format!(
        "A change of the Secret that one of {DEPLOYMENTS} Deployments reads"
    ));
    let mut add = |name: &str, figures: Result<Figures>| {
        table.push(name, figures.with_context(|| format!("cannot measure {name}"))?);
        anyhow::Ok(())
    };
    for (name, method) in [("policy", Method::Policy), ("annotation", Method::Annotation)] {
        add(&format!("{OURS}, by {name}"), pintle(&programs.pintle, method, runs))?;
    }
    if let Some(release) = &programs.kyverno {
        add("Kyverno, by policy", kyverno(release, runs))?;
    }
    if let Some(program) = &programs.reloader {
        add("Reloader, by annotation", reloader(program, runs))?;
    }
    Ok(table)
}

fn pintle(program: &Path, method: Method, runs: usize) -> Result<Figures> {
    let sandbox = Sandbox::start()?;
    let workloads = Workloads::create(&sandbox, method, DEPLOYMENTS)?;
    let replica = match method {
        Method::Policy => {
            let replica = sandbox.replica(program, &[])?;
            sandbox.load(POLICY)?;
            replica
        }
        Method::Annotation => {
            sandbox.allow_annotations()?;
            sandbox.replica(program, &["--reload"])?
        }
    };
    measure(workloads, &Processes(vec![replica.process_id()]), runs)
}

fn kyverno(release: &kyverno::Release, runs: usize) -> Result<Figures> {
    let sandbox = Sandbox::start()?;
    let workloads = Workloads::create(&sandbox, Method::Policy, DEPLOYMENTS)?;
    let running = release.start(&sandbox)?;
    sandbox.load(POLICY)?;
    measure(workloads, &running.processes(), runs)
}

/// Reloader runs with its default flags. It always listens on port 9090 of all addresses.
fn reloader(program: &Path, runs: usize) -> Result<Figures> {
    let plane = ControlPlane::start()?;
    let workloads = Workloads::create(&plane, Method::Annotation, DEPLOYMENTS)?;
    let mut command = Command::new(program);
    let server = plane.spawn_server("reloader", command.env("KUBECONFIG", plane.kubeconfig()))?;
    let figures = measure(workloads, &Processes(vec![server.process_id()]), runs);
    // If it has exited, its log says more than the wait that failed.
    server.ensure_running()?;
    figures
}

fn measure(mut workloads: Workloads, engine: &Processes, runs: usize) -> Result<Figures> {
    workloads.wait_until_followed()?;
    engine.settle()?;
    medians(runs, || {
        let mut times = Vec::new();
        for _ in 0..CHANGES_PER_RUN {
            times.push(workloads.restart_next()?.as_secs_f64() * 1e3);
            thread::sleep(PAUSE);
        }
        Ok(vec![
            (RESTART, median(times)),
            (MEMORY, engine.memory()?),
            (PEAK, engine.peak()?),
        ])
    })
}
