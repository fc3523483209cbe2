//! The command line: one module for each subcommand. Each starts the runtime or the threads that it needs.

mod actors;
mod apply;
mod bench;
mod cel;
mod check_legacy;
mod comparison;
mod completion;
mod context;
mod convert;
mod create;
mod diff;
mod docs;
mod explain;
mod fix;
mod flags;
mod history;
mod installation;
mod jp;
mod lint;
mod migrate;
mod oci;
mod pause;
mod plan;
mod preflight;
mod query;
mod report;
mod retire;
#[cfg(all(unix, feature = "sandbox"))]
mod sandbox;
mod serve;
mod status;
mod test;
mod version;
mod watch;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::Parser;
use clap::error::{ContextKind, ErrorKind};

/// A Kubernetes policy engine that runs Kyverno's policies unchanged
#[derive(clap::Parser)]
#[command(name = "pintle", version, max_term_width = 120, args_override_self = true)]
pub(crate) struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    Apply(Box<apply::Args>),
    Explain(Box<explain::Args>),
    Test(test::Args),
    Lint(lint::Args),
    Convert(convert::Args),
    Diff(diff::Args),
    Plan(plan::Args),
    Report(report::Args),
    Status(status::Args),
    History(history::Args),
    Pause(pause::Pause),
    Resume(pause::Resume),
    Bench(Box<bench::Args>),
    Jp(jp::Args),
    Cel(cel::Args),
    Create(create::Args),
    Fix(fix::Args),
    Migrate(migrate::Args),
    Oci(oci::Args),
    Docs(docs::Args),
    Completion(completion::Args),
    #[cfg(all(unix, feature = "sandbox"))]
    Sandbox(sandbox::Args),
    Serve(serve::Args),
    Preflight(preflight::Args),
    #[command(hide = true)]
    CheckLegacyPolicies(check_legacy::Args),
    Retire(retire::Args),
    Version(version::Args),
}

impl Cli {
    /// Parses a command line, in which a switch may be written as Kyverno allows: `--table=true` or `--table=false`.
    pub(crate) fn read(mut words: Vec<OsString>) -> Result<Self, clap::Error> {
        loop {
            let error = match Self::try_parse_from(&words) {
                Err(error) if error.kind() == ErrorKind::TooManyValues => error,
                parsed => return parsed,
            };
            let [switch, value] = [ContextKind::InvalidArg, ContextKind::InvalidValue]
                .map(|kind| error.get(kind).map(ToString::to_string).unwrap_or_default());
            let written = OsString::from(format!("{switch}={value}"));
            let (Some(index), Ok(is_on)) = (words.iter().position(|word| *word == written), value.parse::<bool>())
            else {
                return Err(error);
            };
            words.splice(index..=index, is_on.then(|| switch.into()));
        }
    }

    pub(crate) fn run(self) -> anyhow::Result<ExitCode> {
        match self.command {
            Command::Apply(args) => apply::run(*args),
            Command::Explain(args) => explain::run(&args),
            Command::Test(args) => test::run(args),
            Command::Report(args) => report::run(args),
            Command::Status(args) => status::run(args),
            Command::History(args) => history::run(args),
            Command::Pause(args) => pause::pause(args),
            Command::Resume(args) => pause::resume(args),
            Command::Lint(args) => lint::run(args),
            Command::Bench(args) => bench::run(&args),
            Command::Convert(args) => convert::run(&args),
            Command::Diff(args) => diff::run(&args),
            Command::Plan(args) => plan::run(args),
            Command::Jp(args) => jp::run(args),
            Command::Cel(args) => cel::run(args),
            Command::Create(args) => create::run(args),
            Command::Fix(args) => fix::run(args),
            Command::Migrate(args) => migrate::run(args),
            Command::Oci(args) => oci::run(args),
            Command::Docs(args) => docs::run(args),
            Command::Completion(args) => completion::run(args),
            #[cfg(all(unix, feature = "sandbox"))]
            Command::Sandbox(args) => sandbox::run(args),
            Command::Serve(args) => serve::run(args),
            Command::Preflight(args) => preflight::run(args),
            Command::CheckLegacyPolicies(args) => check_legacy::run(&args),
            Command::Retire(args) => retire::run(args),
            Command::Version(args) => version::run(args),
        }
    }
}
