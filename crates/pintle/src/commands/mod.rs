//! The command line: one module for each subcommand. Each starts the runtime or the threads that it needs.

mod completion;
mod serve;
mod version;

use std::process::ExitCode;

/// A Kubernetes policy engine that runs Kyverno's policies unchanged
#[derive(clap::Parser)]
#[command(name = "pintle", version, max_term_width = 120)]
pub(crate) struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    Completion(completion::Args),
    Serve(serve::Args),
    Version(version::Args),
}

impl Cli {
    pub(crate) fn run(self) -> anyhow::Result<ExitCode> {
        match self.command {
            Command::Completion(args) => completion::run(args),
            Command::Serve(args) => serve::run(args),
            Command::Version(args) => version::run(args),
        }
    }
}
