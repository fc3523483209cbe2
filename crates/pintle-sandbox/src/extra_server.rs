//! Other servers beside a control plane, such as those that the benchmarks compare Pintle with.

use std::process::Command;

use crate::process::Process;
use crate::{ControlPlane, Port, Result};

/// A server that runs beside the control plane. Dropping it kills the process.
pub struct ExtraServer(Process);

impl ExtraServer {
    pub fn process_id(&self) -> u32 {
        self.0.id()
    }

    /// Fails, with its log, if it has exited.
    pub fn ensure_running(&self) -> Result<()> {
        self.0.ensure_running()
    }
}

impl ControlPlane {
    /// Starts a command that cannot outlive the cluster, and logs to `NAME.log` in its folder.
    pub fn spawn_server(&self, name: &str, command: &mut Command) -> Result<ExtraServer> {
        self.group.spawn(name, command).map(ExtraServer)
    }

    /// A GET over TLS, or with a body a POST of JSON. Gives the status code and the answer.
    pub fn request(&self, port: &Port, path: &str, body: Option<&str>) -> Result<(u16, String)> {
        let url = format!("https://{}{path}", port.address());
        let client = &self.http.probes;
        self.http.send(match body {
            Some(body) => client
                .post(url)
                .header("content-type", "application/json")
                .body(body.to_owned()),
            None => client.get(url),
        })
    }
}
