//! `pintle oci push`

use std::io::Write;
use std::path::Path;

use anyhow::{Context, bail, ensure};
use jiff::Timestamp;
use pintle_bundle::{Bundle, DESCRIPTOR, Registry};
use pintle_files::{Diagnostics, Finder, Policies};
use pintle_policy::{Exception, Kind};
use pintle_value::Value;
use pintle_value::image::Reference;

use super::validate;
use crate::output::{self, diagnostics, printable};

/// Check policies and exceptions, and store them as one artifact
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  pintle oci push policies/ -i registry.example/team/policies:v1")]
pub(super) struct Args {
    /// Files or folders that hold policies and exceptions
    #[arg(required = true, value_name = "POLICIES")]
    paths: Vec<String>,
    /// Where to store them
    #[arg(short, long, value_parser = super::reference)]
    image: Reference,
    /// How to store them; by default as a bundle, if one can hold them
    #[arg(long)]
    format: Option<Format>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// One folder of the CEL kinds, as Kyverno 1.20 reads them
    Bundle,
    /// Policies of any kind, as Kyverno 1.19 reads them
    Layers,
}

pub(super) fn run(args: &Args, registry: &Registry) -> anyhow::Result<()> {
    let image = &args.image;
    let mut findings = Diagnostics::default();
    let policies = read(&args.paths, &mut findings)?;
    let bundle = choose_format(args, &policies)?;
    for policy in &policies {
        writeln!(output::stderr(), "Adding policy [{}]", printable(policy.name()))?;
    }
    writeln!(output::stderr(), "Uploading [{image}]...")?;
    let pushed = match &bundle {
        Some(bundle) => registry.push_bundle(image, bundle),
        None => registry.push_layers(image, &policies),
    };
    pushed.with_context(|| format!("cannot push {image}"))?;
    Ok(writeln!(output::stderr(), "Done.")?)
}

/// The bundle, unless the policies are to be stored as layers.
fn choose_format(Args { paths, format, .. }: &Args, policies: &[Value]) -> anyhow::Result<Option<Bundle>> {
    if *format == Some(Format::Layers) {
        return Ok(None);
    }
    let is_required = format.is_some() || paths.iter().any(|path| Path::new(path).join(DESCRIPTOR).is_file());
    let bundle = match assemble(paths, policies, creation_time()?) {
        Ok(bundle) => bundle,
        Err(error) if is_required => return Err(error),
        Err(error) => {
            let cause = format!("{error:#}");
            writeln!(
                output::stderr(),
                "Storing layers, which Kyverno 1.20 does not read: {}",
                printable(&cause)
            )?;
            return Ok(None);
        }
    };
    bundle
        .check()
        .context("this cannot be a bundle, though `--format layers` would store it")?;
    validate::check_version(&bundle.config, None)?;
    Ok(Some(bundle))
}

/// A bundle with every one of `policies`, which were read from `paths`.
pub(super) fn assemble(paths: &[String], policies: &[Value], created: Option<Timestamp>) -> anyhow::Result<Bundle> {
    let [root] = paths else {
        bail!("a bundle is made of one file or folder")
    };
    let bundle = Bundle::assemble(Path::new(root), created)?;
    ensure!(
        bundle.config.resources.len() == policies.len(),
        "a bundle would leave out the policies in .json files"
    );
    Ok(bundle)
}

/// Without `SOURCE_DATE_EPOCH` a bundle records no time, so that the same files always give the same digest.
pub(super) fn creation_time() -> anyhow::Result<Option<Timestamp>> {
    let seconds = std::env::var("SOURCE_DATE_EPOCH").unwrap_or_default();
    if seconds.is_empty() {
        return Ok(None);
    }
    let time = seconds
        .parse()
        .ok()
        .and_then(|seconds| Timestamp::from_second(seconds).ok());
    time.map(Some)
        .with_context(|| format!("SOURCE_DATE_EPOCH is {seconds:?}, and not a number of seconds"))
}

/// The policies and exceptions in some files, all of which must be valid. Prints what it adds to `findings`.
pub(super) fn read(paths: &[String], findings: &mut Diagnostics) -> anyhow::Result<Vec<Value>> {
    let documents = Finder::default().objects(paths, findings);
    Policies::compile(&documents, &documents, findings);
    diagnostics::check(findings)?;
    let is_kept = |value: &Value| {
        value.kind().ends_with("PolicyBinding") || Kind::of(value).is_some() || Exception::compile(value).is_some()
    };
    let kept: Vec<_> = documents
        .into_iter()
        .map(|document| document.value)
        .filter(is_kept)
        .collect();
    ensure!(!kept.is_empty(), "there is no policy in {}", paths.join(", "));
    Ok(kept)
}
