//! `pintle create`

mod cluster;
mod files;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use pintle_value::{Value, yaml};

/// Write a test's files, or an object for a cluster, from flags
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
    /// The file to write; by default, standard output
    #[arg(short, long, global = true, value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(clap::Subcommand)]
enum Command {
    ClusterRole(cluster::ClusterRole),
    Exception(cluster::Exception),
    MetricsConfig(cluster::MetricsConfig),
    Test(files::Test),
    UserInfo(files::UserInfo),
    Values(files::Values),
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let text = yaml::to_string(&match args.command {
        Command::ClusterRole(role) => role.document(),
        Command::Exception(exception) => exception.document()?,
        Command::MetricsConfig(config) => config.document(),
        Command::Test(test) => test.document()?,
        Command::UserInfo(user) => user.document(),
        Command::Values(values) => values.document()?,
    });
    match args.output {
        Some(path) => std::fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))?,
        None => std::io::stdout().write_all(text.as_bytes())?,
    }
    Ok(ExitCode::SUCCESS)
}

/// Leaves out the fields of an object that no flag filled.
fn filled(object: Value) -> Value {
    let is_empty = |value: &Value| {
        value.is_null()
            || value.as_array().is_some_and(|it| it.is_empty())
            || value.as_object().is_some_and(|it| it.is_empty())
    };
    Value::object(
        object
            .entries()
            .filter(|(_, value)| !is_empty(value))
            .map(|(key, value)| (key.clone(), value)),
    )
}
