//! The command line: one module for each subcommand. Each starts the runtime or the threads that it needs.

mod apply;
mod cel;
mod completion;
mod create;
mod docs;
mod fix;
mod flags;
mod jp;
mod lint;
mod migrate;
mod preflight;
mod query;
mod report;
mod retire;
#[cfg(all(unix, feature = "sandbox"))]
mod sandbox;
mod serve;
mod test;
mod version;
mod watch;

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
    Apply(Box<apply::Args>),
    Test(test::Args),
    Lint(lint::Args),
    Report(report::Args),
    Jp(jp::Args),
    Cel(cel::Args),
    Create(create::Args),
    Fix(fix::Args),
    Migrate(migrate::Args),
    Docs(docs::Args),
    Completion(completion::Args),
    #[cfg(all(unix, feature = "sandbox"))]
    Sandbox(sandbox::Args),
    Serve(serve::Args),
    Preflight(preflight::Args),
    Retire(retire::Args),
    Version(version::Args),
}

impl Cli {
    pub(crate) fn run(self) -> anyhow::Result<ExitCode> {
        match self.command {
            Command::Apply(args) => apply::run(*args),
            Command::Test(args) => test::run(args),
            Command::Report(args) => report::run(args),
            Command::Lint(args) => lint::run(args),
            Command::Jp(args) => jp::run(args),
            Command::Cel(args) => cel::run(args),
            Command::Create(args) => create::run(args),
            Command::Fix(args) => fix::run(args),
            Command::Migrate(args) => migrate::run(args),
            Command::Docs(args) => docs::run(args),
            Command::Completion(args) => completion::run(args),
            #[cfg(all(unix, feature = "sandbox"))]
            Command::Sandbox(args) => sandbox::run(args),
            Command::Serve(args) => serve::run(args),
            Command::Preflight(args) => preflight::run(args),
            Command::Retire(args) => retire::run(args),
            Command::Version(args) => version::run(args),
        }
    }
}
