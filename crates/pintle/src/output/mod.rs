//! Everything that the user sees. Results go to standard output, and diagnostics and progress to standard error.

use std::io::{self, Write};
use std::process::ExitCode;

use anstream::AutoStream;

/// The status of a process that SIGPIPE ended, which is what shells expect of a writer whose reader has left.
const CLOSED_PIPE: u8 = 141;

/// Standard output, without colour unless it is a terminal and `NO_COLOR` is unset. Return write errors to `main`,
/// which ends quietly on a closed pipe.
pub(crate) fn stdout() -> AutoStream<io::Stdout> {
    anstream::stdout()
}

/// Reports the error that ended a command, and gives the exit code.
pub(crate) fn fail(error: &anyhow::Error) -> ExitCode {
    let mut causes = error.chain().filter_map(|cause| cause.downcast_ref::<io::Error>());
    if causes.any(|cause| cause.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::from(CLOSED_PIPE);
    }
    _ = writeln!(anstream::stderr(), "Error: {error:#}");
    ExitCode::FAILURE
}
