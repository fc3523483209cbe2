//! `pintle version`

use std::process::ExitCode;

use pintle_value::Value;

use super::flags::Structured;

/// The latest version of Kyverno whose policies run unchanged.
pub(super) const KYVERNO: &str = "1.20.0";

/// Print the version of Pintle, and the versions of Kyverno that it matches
#[derive(clap::Args)]
pub(crate) struct Args {
    /// How to write it
    #[arg(short, long, default_value = "text", value_name = "FORMAT")]
    output: Structured,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let facts = [
        ("version", "Version", env!("CARGO_PKG_VERSION")),
        ("time", "Time", env!("PINTLE_BUILD_TIME")),
        ("gitCommitId", "Git commit ID", env!("PINTLE_BUILD_COMMIT")),
        ("compatibleWith", "Compatible with", "Kyverno v1.19 and v1.20"),
    ];
    let report = Value::object(facts.map(|(key, _, text)| (key, text)));
    args.output.write(&report, |out| {
        facts
            .iter()
            .try_for_each(|(_, label, text)| writeln!(out, "{label}: {text}"))
    })?;
    Ok(ExitCode::SUCCESS)
}
