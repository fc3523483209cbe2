//! `pintle version`

use std::io::Write;
use std::process::ExitCode;

use crate::output;

/// Print the version of Pintle, and the version of Kyverno that it matches
#[derive(clap::Args)]
pub(crate) struct Args {}

pub(crate) fn run(_: Args) -> anyhow::Result<ExitCode> {
    let mut out = output::stdout();
    writeln!(out, "Version: {}", env!("CARGO_PKG_VERSION"))?;
    writeln!(out, "Time: {}", env!("PINTLE_BUILD_TIME"))?;
    writeln!(out, "Git commit ID: {}", env!("PINTLE_BUILD_COMMIT"))?;
    writeln!(out, "Compatible with: Kyverno v1.19")?;
    Ok(ExitCode::SUCCESS)
}
