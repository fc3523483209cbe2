//! `pintle bench`

mod baseline;
mod measure;
mod text;

use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, ensure};
use baseline::{Comparison, Figures};
use pintle_files::{Diagnostics, Finder, Policies, Source};
use pintle_offline::OfflineCluster;
use pintle_value::{Value, json};

use super::context;
use super::flags::{Git, TextOrJson, duration};
use crate::output::{self, diagnostics};

/// They are all held in memory, and all run in each round.
const MAX_RESOURCES: usize = 10_000;

const EXAMPLES: &str = "Examples:
  pintle bench policies/ --resource manifests/
  pintle bench policies/ --resource manifests/ --save-baseline costs.json
  pintle bench policies/ --resource manifests/ --baseline costs.json --threshold 50";

/// Measure what each rule costs, and compare it with an earlier run
///
/// Exits with 1 if a rule is slower than its baseline by more than the threshold, or if an input has an error.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// Files, folders, URLs or Git repositories that hold policies and exceptions; `-` for standard input
    #[arg(required = true, value_name = "POLICIES")]
    policies: Vec<String>,
    /// Files, folders or URLs that hold the resources to run them on; `-` for standard input
    #[arg(short, long, required = true, value_delimiter = ',', value_name = "PATH")]
    resource: Vec<String>,
    /// How long to measure for, in all; each rule runs a few times however short this is
    #[arg(short, long, default_value = "2s", value_parser = duration)]
    duration: Duration,
    /// How to print the costs
    #[arg(short, long, default_value = "text", value_name = "FORMAT")]
    output_format: TextOrJson,
    /// Write the costs to a file, for --baseline
    #[arg(long, value_name = "FILE")]
    save_baseline: Option<PathBuf>,
    /// Compare with the costs in a file
    #[arg(long, value_name = "FILE")]
    baseline: Option<String>,
    /// By how much a rule may be slower than its baseline
    #[arg(long, default_value_t = 25, value_name = "PERCENT", requires = "baseline")]
    threshold: u32,
    #[command(flatten)]
    context: context::Context,
    #[command(flatten)]
    git: Git,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let pipes = args
        .policies
        .iter()
        .chain(&args.resource)
        .chain(&args.baseline)
        .filter(|path| *path == "-");
    ensure!(pipes.count() <= 1, "only one input can come from standard input");
    let finder = Finder::new(args.git.options(), None);
    let mut found = Diagnostics::default();
    let sources = finder.files(&args.resource, &mut found);
    let offline = args.context.offline(&finder, &sources, None, &mut found);
    let documents = finder.objects(&args.policies, &mut found);
    let policies = Policies::compile(&documents, &documents, &mut found);
    let resources = resources(&sources, &offline, &mut found)?;
    let baselines: Vec<Figures> = finder.read(args.baseline.as_slice(), &mut found);
    diagnostics::check(&found)?;
    ensure!(
        !policies.set.policies().is_empty(),
        "there is no policy in {}",
        args.policies.join(", ")
    );
    ensure!(
        !resources.is_empty(),
        "there is no resource in {}",
        args.resource.join(", ")
    );
    let baseline = args
        .baseline
        .as_ref()
        .map(|name| baseline::only(baselines, name))
        .transpose()?;

    let figures = measure::run(&offline, &policies.set, &resources, args.duration);
    ensure!(
        !figures.rules.is_empty(),
        "no rule matches any of the resources, so there is nothing to measure"
    );
    let comparison = baseline
        .map(|baseline| Comparison::new(&figures, &baseline, args.threshold))
        .transpose()?;
    if let Some(path) = &args.save_baseline {
        figures
            .save(path)
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    let mut out = BufWriter::new(output::stdout_as(args.output_format.syntax()));
    match args.output_format {
        TextOrJson::Text => text::write(&mut out, &figures, comparison.as_ref())?,
        TextOrJson::Json => writeln!(
            out,
            "{}",
            json::to_value(&Figures {
                comparison: json::to_value(&comparison)?,
                ..figures
            })?
        )?,
    }
    out.flush()?;
    Ok(if comparison.is_some_and(|it| it.regressions() > 0) {
        ExitCode::FAILURE
    } else {
        ExitCode::SUCCESS
    })
}

fn resources(sources: &[Source], offline: &OfflineCluster, found: &mut Diagnostics) -> anyhow::Result<Vec<Value>> {
    let mut resources = Vec::new();
    for document in sources.iter().flat_map(Source::documents) {
        let objects = found
            .keep(document.and_then(|it| it.parse()))
            .map(|it| it.into_objects(found));
        for object in objects.into_iter().flatten() {
            found.extend(offline.types.check_spelling(&object));
            resources.push(offline.types.with_default_namespace(object.value));
        }
        ensure!(
            resources.len() <= MAX_RESOURCES,
            "there are more resources than the limit of {MAX_RESOURCES}: pass a sample"
        );
    }
    Ok(resources)
}
