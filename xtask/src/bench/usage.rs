//! The CPU time and memory of running processes, from `/proc`.

use std::fs;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use pintle_value::{Value, json};

/// Linux counts CPU time in these for user space, whatever its own timer is.
const TICK: Duration = Duration::from_millis(10);
const SETTLE_TIMEOUT: Duration = Duration::from_secs(600);

/// Processes whose figures are added up.
#[derive(Clone)]
pub(super) struct Processes(pub(super) Vec<u32>);

impl Processes {
    /// User and system time since they started. A child that has exited has it too, until it is waited for.
    pub(super) fn cpu(&self) -> Result<Duration> {
        self.0
            .iter()
            .map(|id| Ok(TICK * ticks(&read(*id, "stat")?).context("cannot read a CPU time")?))
            .sum()
    }

    /// Resident MiB.
    pub(super) fn memory(&self) -> Result<f64> {
        self.mebibytes("VmRSS")
    }

    /// The most resident MiB that each has had.
    pub(super) fn peak(&self) -> Result<f64> {
        self.mebibytes("VmHWM")
    }

    fn mebibytes(&self, name: &str) -> Result<f64> {
        let kibibytes = |id: &u32| -> Result<f64> {
            let status = read(*id, "status")?;
            let size = field(&status, name).with_context(|| format!("process {id} has exited"))?;
            Ok(size.trim_end_matches(" kB").parse()?)
        };
        Ok(self.0.iter().map(kibibytes).sum::<Result<f64>>()? / 1024.0)
    }

    /// Waits for a second in which each uses at most a hundredth of a core.
    pub(super) fn settle(&self) -> Result<()> {
        let started = Instant::now();
        loop {
            let before = self.cpu()?;
            thread::sleep(Duration::from_secs(1));
            if self.cpu()? - before <= TICK * u32::try_from(self.0.len())? {
                return Ok(());
            }
            ensure!(
                started.elapsed() < SETTLE_TIMEOUT,
                "the server is still busy after {SETTLE_TIMEOUT:?}"
            );
        }
    }
}

/// The processor's model, and how many cores we may use.
pub(super) fn machine() -> Result<Value> {
    let processors = fs::read_to_string("/proc/cpuinfo")?;
    Ok(json!({ "processor": field(&processors, "model name"), "cores": thread::available_parallelism()?.get() }))
}

fn read(id: u32, file: &str) -> Result<String> {
    fs::read_to_string(format!("/proc/{id}/{file}")).with_context(|| format!("process {id} has exited"))
}

/// The second field is the program's name, which may hold spaces and brackets.
fn ticks(stat: &str) -> Option<u32> {
    stat.rsplit_once(')')?
        .1
        .split_whitespace()
        .skip(11)
        .take(2)
        .map(|ticks| ticks.parse::<u32>().ok())
        .sum()
}

fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    text.lines()
        .filter_map(|line| line.split_once(':'))
        .find(|(key, _)| key.trim() == name)
        .map(|(_, it)| it.trim())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cpu_time_is_user_and_system_time_without_that_of_children() {
        assert_eq!(
            ticks("7 (a) b) S 1 7 7 0 -1 4194304 90 0 0 0 120 34 5000 6000 20 0 1"),
            Some(154)
        );
    }
}
