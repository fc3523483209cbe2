//! `pintle oci`

mod inspect;
mod push;
mod validate;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use pintle_bundle::{Artifact, Registry};
use pintle_value::image::{DEFAULT_REGISTRY, Reference};

use crate::output::{self, printable};

/// Keep policies in an OCI registry, with Docker's credentials
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    Push(push::Args),
    /// Write the policies and exceptions of an artifact to a folder
    #[command(after_help = "Examples:\n  pintle oci pull policies/ -i registry.example/team/policies:v1")]
    Pull {
        /// The folder, which is made if it is missing
        folder: PathBuf,
        /// The artifact
        #[arg(short, long, value_parser = reference)]
        image: Reference,
    },
    Validate(validate::Args),
    Inspect(inspect::Args),
    /// Print an artifact's reference, pinned by its digest
    #[command(after_help = "Examples:\n  pintle oci resolve -i registry.example/team/policies:v1")]
    Resolve {
        /// The artifact
        #[arg(short, long, value_parser = reference)]
        image: Reference,
        /// Print the digest alone
        #[arg(long)]
        digest_only: bool,
    },
}

fn reference(text: &str) -> Result<Reference, pintle_value::image::Error> {
    Reference::parse(text.trim_start_matches("oci://"), DEFAULT_REGISTRY)
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let registry = Registry::new()?;
    match args.command {
        Command::Push(args) => push::run(&args, &registry)?,
        Command::Pull { folder, image } => pull(&folder, &image, &registry)?,
        Command::Validate(args) => validate::run(&args, &registry)?,
        Command::Inspect(args) => inspect::run(&args, &registry)?,
        Command::Resolve { image, digest_only } => {
            let pinned = artifact(&image, &registry)?.pinned;
            if digest_only {
                writeln!(output::stdout(), "{}", pinned.identifier())?;
            } else {
                writeln!(output::stdout(), "{pinned}")?;
            }
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn artifact(image: &Reference, registry: &Registry) -> anyhow::Result<Artifact> {
    registry.artifact(image).with_context(|| format!("cannot read {image}"))
}

fn pull(folder: &Path, image: &Reference, registry: &Registry) -> anyhow::Result<()> {
    writeln!(output::stderr(), "Downloading policies from an image [{image}]...")?;
    let files = registry.pull(image).with_context(|| format!("cannot pull {image}"))?;
    for (path, _) in files.iter() {
        writeln!(
            output::stderr(),
            "Saving policy into disk [{}]...",
            folder.join(&*printable(path)).display()
        )?;
    }
    files.write(folder)?;
    Ok(writeln!(output::stderr(), "Done.")?)
}
