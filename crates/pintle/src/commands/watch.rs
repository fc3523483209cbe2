//! `--watch`

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use pintle_files::{Finder, Watched};

use super::flags::Git;
use crate::output;

const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

/// Runs a command once, or with `watch` again whenever a file that it found has changed, until it is interrupted.
pub(super) fn run(
    watch: bool,
    git: &Git,
    once: impl Fn(&Finder) -> anyhow::Result<ExitCode>,
) -> anyhow::Result<ExitCode> {
    if !watch {
        return once(&Finder::new(git.options(), None));
    }
    loop {
        if io::stderr().is_terminal() {
            write!(io::stderr(), "{CLEAR_SCREEN}")?;
        }
        let watched = Watched::default();
        match once(&Finder::new(git.options(), Some(watched.clone()))) {
            Err(error) if output::is_closed_pipe(&error) => return Err(error),
            Err(error) => _ = output::fail(&error),
            Ok(_) => {}
        }
        writeln!(io::stderr(), "Watching for changes. Press Ctrl+C to stop.")?;
        watched.wait_for_change();
    }
}
