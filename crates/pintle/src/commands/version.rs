//! `pintle version`

use std::io::Write;
use std::process::ExitCode;

use crate::output;

/// Print the version of Pintle, and the version of Kyverno that it matches
#[derive(clap::Args)]
pub(crate) struct Args {}

pub(crate) fn run(_: Args) -> anyhow::Result<ExitCode> {
    let unknown = "---";
    let mut out = output::stdout();
    writeln!(out, "Version: {}", env!("CARGO_PKG_VERSION"))?;
    writeln!(out, "Time: {}", option_env!("PINTLE_BUILD_TIME").unwrap_or(unknown))?;
    writeln!(out, "Git commit ID: {}", option_env!("PINTLE_BUILD_COMMIT").unwrap_or(unknown))?;
    writeln!(out, "Compatible with: Kyverno v1.19")?;
    Ok(ExitCode::SUCCESS)
}
