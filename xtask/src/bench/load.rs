//! Sends requests over TLS from clients that each wait for an answer before they send the next.

use std::io::Write;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

use super::usage::Processes;
use crate::command::output;

/// As many as a busy API server has in flight to one webhook.
pub(super) const MANY_CLIENTS: usize = 32;

/// Makes wrk cycle through the requests in a file, and print what it saw as its last line.
const SCRIPT: &str = r#"
local requests, last = {}, 0
function init(args)
  for text in io.open(args[1], "rb"):read("*a"):gmatch("%Z+") do table.insert(requests, text) end
end
function request()
  last = last % #requests + 1
  return requests[last]
end
function done(all, latency)
  local lost = all.errors.connect + all.errors.read + all.errors.write + all.errors.timeout + all.errors.status
  print(all.requests, lost, all.duration, latency:percentile(50), latency:percentile(99))
end
"#;

/// POSTs of JSON to one server.
pub(super) struct Requests {
    origin: String,
    headers: String,
    /// Each as it is sent, with a zero byte after it.
    text: String,
}

pub(super) struct LoadResult {
    pub(super) requests: usize,
    pub(super) per_second: f64,
    pub(super) cpu_us: f64,
    pub(super) p50_us: f64,
    pub(super) p99_us: f64,
}

pub(super) fn check_installed() -> Result<()> {
    Command::new("wrk")
        .arg("--version")
        .output()
        .map(drop)
        .context("cannot run wrk, which sends the load: install it")
}

impl Requests {
    /// `address` is a host and a port.
    pub(super) fn to(address: impl ToString) -> Self {
        let address = address.to_string();
        let headers = format!("host: {address}\r\ncontent-type: application/json\r\n");
        Self {
            origin: format!("https://{address}"),
            headers,
            text: String::new(),
        }
    }

    pub(super) fn with_bearer_token(mut self, token: &str) -> Self {
        self.headers += &format!("authorization: Bearer {token}\r\n");
        self
    }

    pub(super) fn add(&mut self, path: &str, body: &str) {
        self.text += &format!(
            "POST {path} HTTP/1.1\r\n{}content-length: {}\r\n\r\n{body}\0",
            self.headers,
            body.len()
        );
    }

    /// Fails if a request is lost or gets an HTTP error. `duration` counts in whole seconds.
    pub(super) fn send(&self, server: &Processes, clients: usize, duration: Duration) -> Result<LoadResult> {
        let script = file(SCRIPT)?;
        let requests = file(&self.text)?;
        let mut wrk = Command::new("wrk");
        wrk.args(["--threads=1", "--timeout=30s", &format!("--connections={clients}")]);
        wrk.arg(format!("--duration={}s", duration.as_secs()))
            .arg("--script")
            .arg(script.path());
        let before = server.cpu()?;
        let printed = output(wrk.args([&self.origin, "--"]).arg(requests.path()))?;
        read(&printed, server.cpu()? - before)
    }
}

fn file(text: &str) -> Result<NamedTempFile> {
    let mut file = NamedTempFile::new()?;
    file.write_all(text.as_bytes())?;
    Ok(file)
}

fn read(printed: &str, cpu: Duration) -> Result<LoadResult> {
    let words = printed.lines().last().unwrap_or_default().split_whitespace();
    let numbers = words
        .map(|word| word.parse().ok())
        .collect::<Option<Vec<f64>>>()
        .and_then(|it| it.try_into().ok());
    let [requests, lost, micros, p50_us, p99_us]: [f64; 5] =
        numbers.with_context(|| format!("wrk printed no figures:\n{printed}"))?;
    ensure!(
        requests > 0.0 && lost == 0.0,
        "{requests} requests were answered, and {lost} failed:\n{printed}"
    );
    let per_second = requests / micros * 1e6;
    let cpu_us = cpu.as_secs_f64() * 1e6 / requests;
    Ok(LoadResult {
        requests: requests as usize,
        per_second,
        cpu_us,
        p50_us,
        p99_us,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_load_with_failed_requests_gives_no_figures() {
        let measured = read("Running\n1000\t0\t2000000\t80\t900\n", Duration::from_millis(50)).unwrap();
        assert_eq!((measured.per_second, measured.cpu_us), (500.0, 50.0));
        for printed in [
            "1000\t1\t2000000\t80\t900",
            "0\t0\t2000000\t0\t0",
            "Transfer/sec: 0.00B",
        ] {
            assert!(read(printed, Duration::ZERO).is_err(), "{printed}");
        }
    }
}
