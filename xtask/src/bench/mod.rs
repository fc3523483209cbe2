//! `cargo xtask bench`: Pintle beside its peers, and how its costs grow. It needs Linux's `/proc`, and `wrk`.

mod chart;
mod growth;
mod load;
mod peers;
mod restart;
mod table;
mod targets;
pub(crate) mod training;
mod usage;
mod webhook;
mod workload;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use pintle_value::json;

use crate::command::output;
use chart::Panel;
use peers::admission::ADDED;
use peers::restarts::RESTART;
use table::{CPU, MEMORY, Table};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    suite: Option<Suite>,
    /// The `pintle` to measure; by default a release build
    #[arg(long, global = true, value_name = "PATH")]
    binary: Option<PathBuf>,
    /// How long each load lasts; by default 10, and 3 for `growth`
    #[arg(long, global = true, value_name = "SECONDS", value_parser = clap::value_parser!(u64).range(1..))]
    duration: Option<u64>,
    /// The folder for the JSON and the chart; by default target/bench
    #[arg(long, global = true, value_name = "FOLDER")]
    output: Option<PathBuf>,
    /// The webhook that does nothing; by default a release build of pintle-bench's `floor`
    #[arg(long, value_name = "PATH")]
    floor: Option<PathBuf>,
    /// Also measure the `kyverno`, `background-controller`, `cleanup-controller` and `reports-controller` in a folder
    #[arg(long, value_name = "FOLDER")]
    kyverno: Option<PathBuf>,
    /// Also measure this program of Reloader's
    #[arg(long, value_name = "PATH")]
    reloader: Option<PathBuf>,
    /// Repeat each measurement this often, and give the medians
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=19))]
    runs: u8,
}

#[derive(clap::Subcommand)]
enum Suite {
    /// Measures Pintle alone, at a size and at a tenth of it
    Growth(growth::Args),
}

pub(crate) fn run(root: &Path, args: &Args) -> Result<()> {
    ensure!(
        cfg!(target_os = "linux"),
        "the benchmarks read CPU time and memory from Linux's /proc"
    );
    load::check_installed()?;
    let kyverno = args.kyverno.as_deref().map(peers::kyverno::Release::find).transpose()?;
    let reloader = args.reloader.as_deref().map(existing).transpose()?;
    let folder = args.output.clone().unwrap_or_else(|| root.join("target/bench"));
    fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
    let pintle = program(root, "pintle", args.binary.as_deref())?;
    let duration = |default| Duration::from_secs(args.duration.unwrap_or(default));
    let Some(Suite::Growth(growth)) = &args.suite else {
        let programs = peers::Programs {
            pintle,
            floor: program(root, "floor", args.floor.as_deref())?,
            kyverno,
            reloader,
        };
        return compare(&programs, duration(10), args.runs.into(), &folder);
    };
    let settings = growth::Settings {
        pintle: &pintle,
        duration: duration(3),
        scale: growth.scale,
    };
    let mut tables = Vec::new();
    for case in growth.cases() {
        let table = case.run(&settings)?;
        publish(&table, &folder, &format!("growth-{case:?}").to_lowercase())?;
        tables.push((case, table));
    }
    tables.iter().try_for_each(|(case, table)| case.check(table))
}

fn compare(programs: &peers::Programs, duration: Duration, runs: usize, folder: &Path) -> Result<()> {
    let admission = peers::admission::compare(programs, duration, runs)?;
    publish(&admission, folder, "peers")?;
    let restarts = peers::restarts::compare(programs, runs)?;
    publish(&restarts, folder, "peers-restarts")?;
    let panel = |title, table, column, unit| Panel {
        title,
        table,
        column,
        unit,
    };
    let panels = [
        panel("CPU for one review of a Pod", &admission, CPU, "µs"),
        panel("Time added to creating a Pod", &admission, ADDED, "ms"),
        panel("Memory with twelve policies", &admission, MEMORY, "MiB"),
        panel(
            "From a Secret's change to the Deployment's patch",
            &restarts,
            RESTART,
            "ms",
        ),
        panel("Memory while restarting Deployments", &restarts, MEMORY, "MiB"),
    ];
    write(&folder.join("peers.svg"), &chart::draw(&panels)?)?;
    targets::check(&admission)
}

fn existing(path: &Path) -> Result<PathBuf> {
    path.canonicalize()
        .with_context(|| format!("cannot find {}", path.display()))
}

/// The program that was given, or else a release build of it.
fn program(root: &Path, name: &str, given: Option<&Path>) -> Result<PathBuf> {
    if let Some(path) = given {
        return existing(path);
    }
    // Naming both packages gives both programs the same features, so that they share their compiled dependencies.
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(root).args([
        "build",
        "--release",
        "--package=pintle",
        "--package=pintle-bench",
        "--bin",
        name,
    ]);
    let messages = output(cargo.arg("--message-format=json-render-diagnostics"))?;
    let built = messages
        .lines()
        .rev()
        .find_map(|line| Some(json::parse(line).ok()?["executable"].as_str()?.into()));
    built.with_context(|| format!("cargo built no {name}"))
}

fn publish(table: &Table, folder: &Path, name: &str) -> Result<()> {
    println!("{table}");
    let mut figures = table.to_json();
    figures.set(&["machine"], usage::machine()?);
    write(
        &folder.join(format!("{name}.json")),
        &(serde_json::to_string_pretty(&figures)? + "\n"),
    )
}

fn write(path: &Path, text: &str) -> Result<()> {
    fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))?;
    eprintln!("Wrote {}", path.display());
    Ok(())
}
