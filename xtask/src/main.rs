//! Development tasks: `cargo xtask --help`.

mod command;
mod crds;
mod generate;
mod schema;
mod values;

use std::path::{Path, PathBuf};

use clap::Parser;

#[derive(Parser)]
enum Task {
    /// Writes the files that are derived from others: the chart's CRDs and values schema, and install.yaml
    Generate {
        /// Fail if one is stale, and write nothing
        #[arg(long)]
        check: bool,
    },
    /// Writes the table of merge keys
    Schema {
        /// What `kubectl get --raw /openapi/v2` prints for a cluster with the beta APIs on and no CRDs
        document: PathBuf,
    },
}

fn main() -> anyhow::Result<()> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    match Task::parse() {
        Task::Generate { check } => generate::run(&root, check),
        Task::Schema { document } => schema::write(&root, &document),
    }
}
