//! `pintle fix`

use std::io::Write;
use std::process::ExitCode;

use pintle_files::{Diagnostics, Finder};
use pintle_fix::{Mode, Rewritten};
use pintle_value::Value;

use crate::output::{self, diagnostics, diff, printable};

/// Replace old spellings in policies and tests with the current ones
///
/// Prints the changes as a diff, and with --save makes them. Comments and layout are kept.
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
    /// Write the changes to the files
    #[arg(long, global = true)]
    save: bool,
    /// Also rewrite a document whose comments cannot be kept
    #[arg(long, global = true)]
    force: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Fix ClusterPolicies and Policies
    Policy {
        /// Files or folders
        #[arg(required = true, value_name = "PATH")]
        paths: Vec<String>,
    },
    /// Fix tests
    Test {
        /// Files or folders
        #[arg(required = true, value_name = "PATH")]
        paths: Vec<String>,
        /// The name of the test files
        #[arg(short, long, default_value = "kyverno-test.yaml", value_name = "NAME")]
        file_name: String,
        /// Also merge the results that differ only in their resources
        #[arg(long)]
        compress: bool,
    },
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut found = Diagnostics::default();
    let files = match &args.command {
        Command::Policy { paths } => Finder::default().files(paths, &mut found),
        Command::Test { paths, file_name, .. } => Finder::default().files_named(paths, file_name, &mut found),
    };
    let mode = match (args.save, args.force) {
        (false, _) => Mode::Preview,
        (true, false) => Mode::Save,
        (true, true) => Mode::SaveDroppingComments,
    };
    let fix = |document: &mut Value| match args.command {
        Command::Policy { .. } => pintle_fix::policy(document),
        Command::Test { compress, .. } => pintle_fix::test(document, compress),
    };
    for file in files {
        let documents = file.values(&mut found);
        if let Some(Rewritten { old, new }) = pintle_fix::rewrite(&file, documents, fix, mode, &mut found)? {
            let diff = diff::unified((&file.name, &old), (&file.name, &new));
            write!(output::stdout(), "{}", printable(&diff.replace("\r\n", "\n")))?;
        }
    }
    diagnostics::check(&found)?;
    Ok(ExitCode::SUCCESS)
}
