//! `pintle preflight`: what a switch from Kyverno would change. It only reads.

mod differences;
mod findings;
mod first_start;
mod flux;
mod idle;
pub(super) mod installation;
mod render;
mod settings;
mod shapes;
mod takeover;

use std::process::ExitCode;

use findings::Findings;
use pintle_cluster::{Client, Query, types};
use pintle_files::{Diagnostics, Finder};
use pintle_offline::OfflineCluster;
use pintle_rehearsal::BaseCluster;
use pintle_value::Value;

use super::flags::Connection;
use super::installation::is_controller;
use crate::output::{self, Syntax};

/// Say what a switch from Kyverno would change, without changing anything
///
/// Reads the cluster, or else the files given. Exits with 1 if something must be fixed before the switch.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  pintle preflight --values values.yaml\n  pintle preflight policies/ -f values.yaml"
)]
pub(crate) struct Args {
    /// Files or folders of policies, exceptions, Kyverno's Deployments and its HelmRelease, to read in place of a cluster
    paths: Vec<String>,
    /// The release's values files
    #[arg(short = 'f', long, value_name = "FILE")]
    values: Vec<String>,
    /// The namespace that Kyverno runs in
    #[arg(short, long, default_value = "kyverno")]
    namespace: String,
    /// Check only the stored policies, exceptions and CRDs, as the chart does before an upgrade
    #[arg(long, conflicts_with = "paths")]
    policies_only: bool,
    /// The Helm release that is upgraded
    #[arg(
        long,
        value_name = "NAMESPACE/NAME",
        requires = "chart_crds",
        conflicts_with = "paths"
    )]
    release: Option<String>,
    /// The CRDs that the release will hold afterwards, separated by commas
    #[arg(long, value_name = "NAMES", requires = "release")]
    chart_crds: Option<String>,
    /// Agree that the classic policies which Kyverno 1.20 leaves idle come back into force
    #[arg(long)]
    resume_classic_policies: bool,
    /// The name under which Flux will get Pintle's chart
    #[arg(long, value_name = "NAME", default_value = "pintle")]
    chart_name: String,
    /// How to print the findings
    #[arg(long, value_enum, value_name = "FORMAT", default_value = "text")]
    output_format: Format,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let finder = Finder::default();
    let mut diagnostics = Diagnostics::default();
    let files = finder.files(&args.values, &mut diagnostics);
    let values: Vec<_> = files.iter().flat_map(|file| file.values(&mut diagnostics)).collect();
    let manifests = finder.objects(&args.paths, &mut diagnostics);
    output::diagnostics::check(&diagnostics)?;

    let mut findings = Findings::default();
    for values in &values {
        settings::check_values(values, &mut findings)?;
    }
    for manifest in &manifests {
        findings.check(&manifest.value, Some(&manifest.origin));
        flux::check_file(manifest, &mut findings)?;
    }
    let mut objects: Vec<_> = manifests.into_iter().map(|manifest| manifest.value).collect();
    if args.paths.is_empty() {
        let (runtime, client) = args.connection.open()?;
        objects = runtime.block_on(inspect(&client, &args, &mut findings))?;
        // Once Pintle runs, the hook has its account, which need not be able to read Deployments.
        if !(args.policies_only && args.resume_classic_policies) {
            objects.extend(runtime.block_on(super::installation::deployments(&client, &args.namespace))?);
        }
        if !args.policies_only {
            let deployments = runtime.block_on(inspect_controllers(&client, &args, &mut findings))?;
            let settings = super::installation::settings(&args.namespace, &deployments)?;
            let base = BaseCluster::cluster(&runtime, client, settings, OfflineCluster::default())?;
            first_start::rehearse(base, &mut findings)?;
        }
        runtime.shutdown_background();
    }
    let values: Vec<_> = values.iter().map(|values| &values.value).collect();
    idle::check(&objects, &values, args.resume_classic_policies, &mut findings);
    match args.output_format {
        Format::Text => render::text(&findings, &mut output::stdout())?,
        Format::Json => render::json(&findings, &mut output::stdout_as(Syntax::Json))?,
    }
    Ok(if findings.blocks() {
        ExitCode::FAILURE
    } else {
        ExitCode::SUCCESS
    })
}

/// Gives the stored policies and exceptions.
async fn inspect(client: &Client, args: &Args, findings: &mut Findings) -> anyhow::Result<Vec<Value>> {
    let documents = installation::policies(client).await?;
    documents.iter().for_each(|document| findings.check(document, None));
    if let (Some(release), Some(kept)) = (&args.release, &args.chart_crds) {
        installation::check_definitions(client, release, kept, findings).await?;
    }
    if !args.policies_only {
        takeover::list(client, &args.namespace, findings).await?;
    }
    Ok(documents)
}

/// Gives the Deployments of Kyverno's controllers.
async fn inspect_controllers(client: &Client, args: &Args, findings: &mut Findings) -> anyhow::Result<Vec<Value>> {
    let mut deployments = installation::list(client, &types::deployments(), &args.namespace, &Query::default()).await?;
    installation::check_reports_server(&deployments, findings);
    deployments.retain(is_controller);
    for deployment in &deployments {
        findings.check(deployment, None);
        flux::check_installed(client, deployment, &args.chart_name, findings).await;
    }
    Ok(deployments)
}
