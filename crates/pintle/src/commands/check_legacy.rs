//! `pintle check-legacy-policies`, which pipelines run before they upgrade to Kyverno 1.20.

use std::io::Write;
use std::process::ExitCode;

use anyhow::ensure;

use super::flags::Connection;
use super::installation::is_classic;
use super::preflight;
use crate::output::{self, printable};

/// Fail if the cluster has policies or exceptions that Kyverno 1.20 would not run
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    connection: Connection,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let (runtime, client) = args.connection.open()?;
    let mut found = runtime.block_on(preflight::installation::policies(&client))?;
    found.retain(is_classic);
    for object in &found {
        let key = [object.namespace(), object.name()].join("/");
        writeln!(
            output::stdout(),
            "{} {}",
            object.kind(),
            printable(key.trim_start_matches('/'))
        )?;
    }
    ensure!(
        found.is_empty(),
        "found {} legacy policy resource(s), which Pintle runs and Kyverno 1.20 does not",
        found.len()
    );
    writeln!(output::stdout(), "The cluster has no legacy policy resources.")?;
    Ok(ExitCode::SUCCESS)
}
