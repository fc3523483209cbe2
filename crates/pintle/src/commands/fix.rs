//! `pintle fix`

mod edit;
mod file;
mod layout;
mod pairing;
mod policy;
mod test;

use std::io::Write;
use std::process::ExitCode;

pub(super) use file::{Saving, rewrite};
use pintle_files::{Diagnostics, Finder};
use pintle_value::Value;
pub(super) use policy::fix as policy;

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
    let saving = match (args.save, args.force) {
        (false, _) => Saving::Not,
        (true, false) => Saving::KeepingComments,
        (true, true) => Saving::AtAnyCost,
    };
    let fix = |document: &mut Value| match args.command {
        Command::Policy { .. } => policy(document),
        Command::Test { compress, .. } => test::fix(document, compress),
    };
    for file in files {
        if let Some([old, new]) = rewrite(&file, file.values(&mut found), fix, saving, &mut found)? {
            let diff = diff::unified((&file.name, &old), (&file.name, &new));
            write!(output::stdout(), "{}", printable(&diff.replace("\r\n", "\n")))?;
        }
    }
    diagnostics::check(&found)?;
    Ok(ExitCode::SUCCESS)
}

/// The items of the list under a key, for changing.
fn items_mut<'a>(object: &'a mut Value, key: &str) -> &'a mut [Value] {
    match object.get_mut(key) {
        Some(Value::Array(items)) => items.make_mut(),
        _ => &mut [],
    }
}

/// Moves a value to the place of its new spelling, unless that is already taken.
fn relocate(object: &mut Value, old: &[&str], new: &[&str]) {
    if let Some(value) = object.unset(old).filter(|_| object.at(new).is_none()) {
        object.set(new, value);
    }
}
