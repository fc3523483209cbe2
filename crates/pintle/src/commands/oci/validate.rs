//! `pintle oci validate`

use std::io::Write;

use anyhow::{Context, ensure};
use pintle_bundle::{Config, Constraint, Registry, parse_version};
use pintle_files::Diagnostics;
use pintle_value::image::Reference;

use super::push;
use crate::commands::version::KYVERNO;
use crate::output;

/// Check a bundle as a push does, in a folder or in a registry
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  pintle oci validate policies/ --strict")]
pub(super) struct Args {
    /// The bundle's file or folder
    #[arg(required_unless_present = "image", conflicts_with = "image")]
    path: Option<String>,
    /// A bundle in a registry
    #[arg(short, long, value_parser = super::reference)]
    image: Option<Reference>,
    /// Fail if there is a warning
    #[arg(long)]
    strict: bool,
    /// Fail if the bundle is not meant for this version of Kyverno
    #[arg(long, value_name = "VERSION")]
    kyverno_version: Option<String>,
}

pub(super) fn run(args: &Args, registry: &Registry) -> anyhow::Result<()> {
    let mut findings = Diagnostics::default();
    let (source, bundle) = match &args.image {
        Some(image) => {
            let artifact = super::artifact(image, registry)?;
            let bundle = registry
                .bundle(&artifact)?
                .context("it has a layer for each policy, and is not a bundle")?;
            push::read(&[format!("oci://{}", artifact.pinned)], &mut findings)?;
            (image.to_string(), bundle)
        }
        None => {
            let paths = args.path.as_slice();
            let policies = push::read(paths, &mut findings)?;
            let bundle = push::assemble(paths, &policies, push::creation_time()?)?;
            (paths.concat(), bundle)
        }
    };
    bundle.check()?;
    let is_compatible = check_version(&bundle.config, args.kyverno_version.as_deref())?;
    let warnings = findings.iter().count() + usize::from(!is_compatible);
    ensure!(
        warnings == 0 || !args.strict,
        "validation produced {warnings} warning(s) and --strict is set"
    );
    let warning_count = if warnings == 0 {
        String::new()
    } else {
        format!(" ({warnings} warning(s))")
    };
    Ok(writeln!(
        output::stdout(),
        "Validated {} resource(s) from {source}{warning_count}",
        bundle.config.resources.len()
    )?)
}

/// Whether the bundle is meant for a version. If not, that is an error for a `wanted` one and a warning for our own.
pub(super) fn check_version(config: &Config, wanted: Option<&str>) -> anyhow::Result<bool> {
    let declared = &config.kyverno_version;
    let version = parse_version(wanted.unwrap_or(KYVERNO))?;
    if declared.is_empty() || Constraint::parse(declared).context("kyvernoVersion")?.allows(&version) {
        return Ok(true);
    }
    let message = format!("the bundle declares kyvernoVersion {declared:?}, which Kyverno {version} does not satisfy");
    ensure!(wanted.is_none(), message);
    writeln!(output::stderr(), "Warning: {message}")?;
    Ok(false)
}
