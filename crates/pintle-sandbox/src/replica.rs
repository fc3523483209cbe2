//! One `pintle serve`.

use std::process::{Command, ExitStatus};
use std::sync::Arc;

use crate::process::Process;
use crate::service::Service;
use crate::{Port, Result, Sandbox};

/// Dropping it is a SIGKILL. If that happens in a panic, the end of its log is printed.
pub struct Replica {
    name: String,
    process: Process,
    webhooks: Port,
    metrics: Port,
    pub(crate) service: Arc<Service>,
}

impl Replica {
    pub(crate) fn start(
        sandbox: &Sandbox,
        name: String,
        service: Arc<Service>,
        mut command: Command,
        change: impl FnOnce(&mut Command),
    ) -> Result<Self> {
        let webhooks = Port::claim()?;
        let metrics = Port::claim()?;
        command.arg(format!("--webhookServerPort={}", webhooks.number()));
        command.arg(format!("--metricsPort={}", metrics.number()));
        change(&mut command);
        let process = sandbox.group.spawn(&name, &mut command)?;
        let replica = Self {
            name,
            process,
            webhooks,
            metrics,
            service,
        };
        sandbox.wait(&format!("{} to be ready", replica.name), || {
            replica.ensure_running()?;
            Ok(matches!(
                replica.request(sandbox, "/health/readiness", None),
                Ok((200, _))
            ))
        })?;
        replica.service.endpoints.add(replica.webhooks.address());
        Ok(replica)
    }

    /// Its `KYVERNO_POD_NAME`.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn process_id(&self) -> u32 {
        self.process.id()
    }

    pub fn webhook_port(&self) -> &Port {
        &self.webhooks
    }

    /// All that it has logged.
    pub fn log(&self) -> String {
        self.process.log()
    }

    /// Fails, with its log, if it has exited.
    pub fn ensure_running(&self) -> Result<()> {
        self.process.ensure_running()
    }

    /// A GET on its webhook port, or with a body a POST of JSON. Gives the status code and the answer.
    pub fn request(&self, sandbox: &Sandbox, path: &str, body: Option<&str>) -> Result<(u16, String)> {
        sandbox.request(&self.webhooks, path, body)
    }

    /// Its metrics, as Prometheus would scrape them.
    pub fn metrics(&self, sandbox: &Sandbox) -> Result<String> {
        let request = sandbox
            .http
            .probes
            .get(format!("http://{}/metrics", self.metrics.address()));
        Ok(sandbox.http.send(request)?.1)
    }

    /// Takes it out of the Service, sends SIGTERM, and waits for it to exit.
    pub fn stop(self, sandbox: &Sandbox) -> Result<ExitStatus> {
        self.service.endpoints.remove(self.webhooks.address());
        self.process.terminate()?;
        sandbox.poll(&format!("{} to exit", self.name), || self.process.exit_status())
    }

    /// Sends SIGKILL, and waits for it to exit.
    pub fn kill(self) {}
}

impl Drop for Replica {
    fn drop(&mut self) {
        self.service.endpoints.remove(self.webhooks.address());
        if std::thread::panicking() {
            eprintln!("The log of {} ends:\n{}", self.name, self.process.log_tail());
        }
    }
}
