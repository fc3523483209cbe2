//! `pintle apply` should take time in proportion to its input, and no more memory for more of it.

use std::fs::{self, File};
use std::io::{BufWriter, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use pintle_value::{Value, yaml};

use super::Settings;
use crate::bench::table::{Column, PEAK, Table, with_commas};
use crate::bench::usage::Processes;
use crate::bench::workload::{Family, Workload};

const TIME: Column = Column("seconds", "Time (s)");
const CPU: Column = Column("cpu_us", "CPU a resource (µs)");
/// One Pod in so many fails a check.
const FAILING: usize = 10;
const NAME: &str = "pod-to-be-named";

pub(super) fn run(settings: &Settings) -> Result<Table> {
    let folder = tempfile::tempdir()?;
    let workload = Workload::written()?;
    fs::write(folder.path().join("policies.yaml"), Family::Classic.source())?;
    let mut table = Table::new("`pintle apply` of the ClusterPolicies to the Pods in one file");
    for count in settings.sizes(100_000) {
        write_pods(&folder.path().join("pods.yaml"), &workload, count)?;
        let failures = count.div_ceil(FAILING);
        let passes = count * workload.violations.len() - failures;
        let summary = format!("pass: {passes}, fail: {failures}, warn: 0, error: 0");
        for (flag, expected) in [
            ("", &summary),
            ("--table", &summary),
            ("--policy-report", &format!("pass: {passes}")),
        ] {
            let mut apply = Command::new(settings.pintle);
            apply
                .current_dir(&folder)
                .args(["apply", "policies.yaml", "--resource=pods.yaml"]);
            let (seconds, cpu, peak) = watch(apply.args(flag.split_whitespace()), expected)?;
            let figures = [(TIME, seconds), (CPU, cpu * 1e6 / count as f64), (PEAK, peak)];
            table.push(format!("{} {flag}", with_commas(count)).trim_end(), figures);
        }
    }
    Ok(table)
}

pub(in crate::bench) fn write_pods(path: &Path, workload: &Workload, count: usize) -> Result<()> {
    let template = |pod: &Value| {
        let mut pod = pod.clone();
        pod.set(&["metadata", "name"], NAME);
        yaml::to_string(&pod)
    };
    let passing: Vec<_> = workload.compliant.iter().map(template).collect();
    let failing: Vec<_> = workload
        .violations
        .iter()
        .map(|violation| template(&violation.pod))
        .collect();
    let mut passing = passing.iter().cycle();
    let mut failing = failing.iter().cycle();
    let mut file = BufWriter::new(File::create(path)?);
    for number in 0..count {
        let pod = if number % FAILING == 0 {
            failing.next()
        } else {
            passing.next()
        };
        let pod = pod.context("there are no Pods")?;
        writeln!(file, "---\n{}", pod.replacen(NAME, &format!("billing-{number}"), 1))?;
    }
    Ok(file.flush()?)
}

/// Runs a command whose output must end with the expected totals. Gives its seconds, CPU seconds and peak MiB.
fn watch(command: &mut Command, expected: &str) -> Result<(f64, f64, f64)> {
    let mut printed = tempfile::NamedTempFile::new()?;
    let started = Instant::now();
    let mut child = command.stdin(Stdio::null()).stdout(printed.reopen()?).spawn()?;
    let process = Processes(vec![child.id()]);
    let mut peak = 0.0;
    // The peak is gone once the process has exited, so this misses what it gains in its last moment.
    while let Ok(so_far) = process.peak() {
        peak = so_far;
        thread::sleep(Duration::from_millis(2));
    }
    let seconds = started.elapsed().as_secs_f64();
    let cpu = process.cpu()?.as_secs_f64();
    let status = child.wait()?;
    let mut end = Vec::new();
    printed.seek(SeekFrom::Start(printed.as_file().metadata()?.len().saturating_sub(200)))?;
    printed.read_to_end(&mut end)?;
    let end = String::from_utf8_lossy(&end);
    ensure!(
        end.contains(expected),
        "{command:?} ended with {status}, and without {expected:?}:\n{end}"
    );
    Ok((seconds, cpu, peak))
}
