//! The workload from which `cargo xtask pgo` learns what to make fast.
//!
//! It does what users do most, in about their proportions, and takes about a minute. Code that it never reaches is
//! built for size, so it also touches the rarer commands once. Each part checks that its work was done, since a part
//! that failed early would silently leave its code slow.

mod admission;
mod background;
mod cli;

use std::fs;
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use pintle_sandbox::{ControlPlane, Replica, Sandbox};

use super::growth::cluster::wait_until_scanning;
use super::load;
use super::usage::Processes;

/// Tells an instrumented program where to write its counts when it exits.
pub(crate) const PROFILE_VARIABLE: &str = "LLVM_PROFILE_FILE";

/// Fails unless the programs that training needs are installed or can be downloaded.
pub(crate) fn prepare() -> Result<()> {
    load::check_installed()?;
    Ok(ControlPlane::prepare()?)
}

/// Runs an instrumented `pintle`, which leaves its counts in an empty folder.
pub(crate) fn run(root: &Path, pintle: &Path, counts: &Path) -> Result<()> {
    // With `%m` in the name, each process adds its counts to those in the file.
    let cli_counts = counts.join("cli-%m.profraw");
    let server_counts = counts.join("server-%m.profraw");
    part("the command line", || cli::run(root, pintle, &cli_counts))?;
    serve(pintle, &server_counts)?;
    ensure!(
        fs::read_dir(counts)?.count() == 2,
        "{} did not write the counts of both the command line and the server: is it instrumented?",
        pintle.display()
    );
    Ok(())
}

fn serve(pintle: &Path, counts: &Path) -> Result<()> {
    let sandbox = Sandbox::start()?;
    sandbox.allow_annotations()?;
    let start = || {
        sandbox.replica_with(pintle, |command| {
            _ = command.arg("--reload").env(PROFILE_VARIABLE, counts)
        })
    };
    let fixtures = admission::Fixtures::create(&sandbox)?;

    let replica = start()?;
    part("a scan", || fixtures.scan(&sandbox, &replica))?;
    part("reviews", || fixtures.review(&sandbox, &replica))?;
    part("copies", || background::copy(&sandbox))?;
    part("restarts", || background::restart(&sandbox))?;
    stop(&sandbox, replica)?;

    part("a start among policies and reports", || {
        let replica = start()?;
        wait_until_scanning(&sandbox, &replica)?;
        Processes(vec![replica.process_id()]).settle()?;
        stop(&sandbox, replica)
    })
}

/// A process that is killed writes no counts.
fn stop(sandbox: &Sandbox, replica: Replica) -> Result<()> {
    replica.metrics(sandbox)?;
    let status = replica.stop(sandbox)?;
    ensure!(status.success(), "the server ended with {status}");
    Ok(())
}

fn part(name: &str, work: impl FnOnce() -> Result<()>) -> Result<()> {
    let started = Instant::now();
    work().with_context(|| format!("cannot train on {name}"))?;
    eprintln!("Trained on {name} for {:.0?}", started.elapsed());
    Ok(())
}
