//! `pintle completion`

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::CommandFactory;
use clap_complete::Shell;

use crate::output;

/// Print the script that completes commands and flags in a shell
///
/// The script is for the name under which the program was started, such as `pintle` or `kyverno`.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  source <(pintle completion bash)")]
pub(crate) struct Args {
    /// The shell to write the script for
    shell: Shell,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let program = PathBuf::from(std::env::args_os().next().unwrap_or_default());
    let name = program.file_stem().and_then(|name| name.to_str()).unwrap_or("pintle");
    // Into memory first, because the generator panics when a write fails.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut super::Cli::command(), name, &mut script);
    output::stdout().write_all(&script)?;
    Ok(ExitCode::SUCCESS)
}
