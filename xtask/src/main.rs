//! Development tasks: `cargo xtask --help`.
//!
//! They generate what is derived from the code, build releases and run benchmarks. They assume a checkout of the
//! repository, and nothing here is part of the `pintle` binary.

mod archive;
mod bench;
mod chart;
mod command;
mod crds;
mod differential;
mod dist;
mod editors;
mod generate;
mod image;
mod pgo;
mod schema;
mod suites;
mod values;

use std::path::{Path, PathBuf};

use clap::Parser;

#[derive(Parser)]
enum Task {
    /// Writes the files that are derived from others: the chart's CRDs and values schema, install.yaml, and schemas/
    Generate {
        /// Fail if one is stale, and write nothing
        #[arg(long)]
        check: bool,
    },
    /// Builds the binary that is released, with profile-guided optimisation
    Pgo(pgo::Args),
    /// Builds the container image, without Docker
    Image(image::Args),
    /// Packages the Helm chart
    Chart(chart::Args),
    /// Builds the archive of the command line
    Archive(archive::Args),
    /// Measures admission beside other engines, or how costs grow
    Bench(bench::Args),
    /// Compares two CLIs on generated policies and resources, and shrinks the differences
    Differential(differential::Args),
    /// Gets the public test suites that the tests named `public_suite_*` read
    Suites(suites::Args),
    /// Writes the tables of the built-in kinds' merge keys and fields
    Schema {
        /// What `kubectl get --raw /openapi/v2` prints for a cluster with the beta APIs on and no CRDs
        document: PathBuf,
    },
}

fn main() -> anyhow::Result<()> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    match Task::parse() {
        Task::Generate { check } => generate::run(&root, check),
        Task::Pgo(args) => pgo::run(&root, &args),
        Task::Image(args) => image::run(&root, args),
        Task::Chart(args) => chart::run(&root, &args),
        Task::Archive(args) => archive::run(&root, args),
        Task::Bench(args) => bench::run(&root, &args),
        Task::Differential(args) => differential::run(&args),
        Task::Suites(args) => suites::run(&root, &args),
        Task::Schema { document } => schema::write(&root, &document),
    }
}
