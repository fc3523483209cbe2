//! A real image registry on loopback.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use pintle_sandbox::{Port, Program};

/// It stops when this is dropped.
pub(super) struct Registry {
    crane: Child,
    port: Port,
}

impl Registry {
    pub(super) fn start() -> Self {
        let port = Port::claim().unwrap();
        let mut command = Command::new(Program::Crane.locate().unwrap());
        command.args(["registry", "serve", "--address", &port.address().to_string()]);
        let mut crane = command.stderr(Stdio::piped()).spawn().unwrap();
        let mut log = BufReader::new(crane.stderr.take().unwrap()).lines();
        log.find(|line| line.as_ref().unwrap().contains("serving on port"))
            .unwrap()
            .unwrap();
        // The registry logs each request, and would block on a full pipe.
        std::thread::spawn(move || log.count());
        Self { crane, port }
    }

    pub(super) fn address(&self) -> String {
        self.port.address().to_string()
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        _ = self.crane.kill().and_then(|()| self.crane.wait());
    }
}
