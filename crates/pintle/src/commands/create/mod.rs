//! `pintle create`

mod cluster;
mod files;
mod recipes;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use pintle_value::{Value, yaml};

/// Write a policy from a recipe, a test's files, or an object for a cluster
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
    /// The file to write, by default standard output; for `policy`, the folder
    #[arg(short, long, global = true, value_name = "PATH")]
    output: Option<PathBuf>,
}

#[derive(clap::Subcommand)]
enum Command {
    ClusterRole(cluster::ClusterRole),
    Exception(cluster::Exception),
    MetricsConfig(cluster::MetricsConfig),
    Policy(recipes::Policy),
    Test(files::Test),
    UserInfo(files::UserInfo),
    Values(files::Values),
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let document = match args.command {
        Command::Policy(policy) => {
            policy.run(args.output)?;
            return Ok(ExitCode::SUCCESS);
        }
        Command::ClusterRole(role) => role.document(),
        Command::Exception(exception) => exception.document()?,
        Command::MetricsConfig(config) => config.document(),
        Command::Test(test) => test.document(args.output.as_deref())?,
        Command::UserInfo(user) => user.document(),
        Command::Values(values) => values.document()?,
    };
    let text = yaml::to_string(&document);
    match args.output {
        Some(path) => std::fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))?,
        None => std::io::stdout().write_all(text.as_bytes())?,
    }
    Ok(ExitCode::SUCCESS)
}

/// Leaves out the fields of an object that no flag has set.
fn without_empty_fields(object: Value) -> Value {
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
