//! Other servers beside a control plane, such as those that the benchmarks compare Pintle with.

use crate::Result;
use crate::process::Process;

/// A server that runs beside the control plane. Dropping it kills the process.
pub struct ExtraServer(pub(crate) Process);

impl ExtraServer {
    pub fn process_id(&self) -> u32 {
        self.0.id()
    }

    /// Fails, with its log, if it has exited.
    pub fn ensure_running(&self) -> Result<()> {
        self.0.ensure_running()
    }
}
