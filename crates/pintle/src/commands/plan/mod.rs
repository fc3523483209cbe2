//! `pintle plan`: what applying or deleting policies and objects would do. It only reads.

mod admission;
mod diff;
mod grouping;
mod permissions;
mod report;
mod steps;
mod text;

use std::io::{BufWriter, Write};
use std::process::ExitCode;

use anyhow::ensure;
use pintle_files::{Diagnostics, Finder};
use pintle_offline::OfflineCluster;
use pintle_rehearsal::{BaseCluster, Rehearsal};
use pintle_value::json;
use report::Report;
use steps::Steps;

use super::flags::{Connection, TextOrJson};
use super::installation;
use crate::output::{self, diagnostics};

/// Errors give 1, as in every command.
const WOULD_CHANGE: u8 = 2;

const EXAMPLES: &str = "Examples:
  pintle plan policy.yaml
  pintle plan policy.yaml --resource manifests/
  pintle plan --delete policy.yaml
  pintle plan --change rotated-secret.yaml
  pintle plan --resume";

/// Show what applying or deleting a policy would do, without changing anything
///
/// Reads the cluster, or else the manifests of --resource. Exits with 0 if nothing would follow, with 2 if something
/// would, and with 1 on an error.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
#[command(group = clap::ArgGroup::new("request").required(true).multiple(true).args(["policies", "change", "delete", "resume"]))]
pub(crate) struct Args {
    /// Files or folders of policies and exceptions to apply, with whatever else they hold
    #[arg(value_name = "POLICY")]
    policies: Vec<String>,
    /// Objects to apply after the policies, such as a Secret with a new value
    #[arg(long, value_name = "FILE")]
    change: Vec<String>,
    /// Policies or other objects to delete, last of all
    #[arg(long, value_name = "FILE")]
    delete: Vec<String>,
    /// Also show the work that is already due, which is what `pintle resume` would let happen
    #[arg(long, conflicts_with = "resource")]
    resume: bool,
    /// Files or folders that stand for the cluster: its objects, and the policies in force
    #[arg(short, long, value_delimiter = ',', value_name = "PATH", conflicts_with_all = ["kubeconfig", "kube_context"])]
    resource: Vec<String>,
    /// A UserInfo file that says who makes the requests; by default nobody in particular
    #[arg(short, long, value_name = "FILE")]
    userinfo: Option<String>,
    /// Let policies read image data from registries, signing in as Docker would
    #[arg(long)]
    registry: bool,
    /// The namespace that Pintle runs in
    #[arg(long, default_value = "kyverno", value_name = "NAME")]
    install_namespace: String,
    /// Print every entry, and not only a sample of those that are alike
    #[arg(long)]
    all: bool,
    /// How to print the plan
    #[arg(short, long, default_value = "text", value_name = "FORMAT")]
    output_format: TextOrJson,
    #[command(flatten)]
    connection: Connection,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let paths = [&args.policies, &args.change, &args.delete, &args.resource]
        .into_iter()
        .flatten();
    ensure!(
        paths.filter(|path| *path == "-").count() <= 1,
        "standard input can be read only once"
    );
    let finder = Finder::default();
    let mut found = Diagnostics::default();
    let steps = Steps::read(&args, &finder, &mut found);
    let manifests = finder.objects(&args.resource, &mut found);
    let user = finder
        .read(args.userinfo.as_slice(), &mut found)
        .pop()
        .unwrap_or_default();
    diagnostics::check(&found)?;

    let mut offline = OfflineCluster {
        user,
        registry: args.registry,
        ..OfflineCluster::default()
    };
    let install_namespace = &args.install_namespace;
    let report = if args.resource.is_empty() {
        let (runtime, client) = args.connection.open()?;
        let deployments = runtime.block_on(installation::deployments(&client, install_namespace))?;
        let settings = installation::settings(install_namespace, &deployments)?;
        let report = rehearse(BaseCluster::cluster(&runtime, client, settings, offline)?, &steps);
        runtime.shutdown_background();
        report?
    } else {
        ensure!(
            !manifests.is_empty(),
            "there are no objects in {}",
            args.resource.join(", ")
        );
        offline.types.define(steps.objects());
        let objects: Vec<_> = manifests
            .into_iter()
            .filter_map(|manifest| steps::named(manifest.value))
            .collect();
        rehearse(
            BaseCluster::files(
                installation::settings_among(install_namespace, &objects)?,
                objects,
                offline,
            ),
            &steps,
        )?
    };

    let mut out = BufWriter::new(output::stdout_as(args.output_format.syntax()));
    match args.output_format {
        TextOrJson::Text => text::print(&report, args.all, &mut out)?,
        TextOrJson::Json => writeln!(out, "{:#}", json::to_value(&report)?)?,
    }
    out.flush()?;
    ensure!(
        report.gaps.is_empty(),
        "the plan is incomplete: {}",
        output::printable(&report.gaps.join("; "))
    );
    Ok(ExitCode::from(if report.would_change { WOULD_CHANGE } else { 0 }))
}

fn rehearse(base: BaseCluster, steps: &Steps) -> anyhow::Result<Report> {
    let mut rehearsal = Rehearsal::new(base)?;
    let before = rehearsal.overlay().policies();
    let requested = steps.run(&mut rehearsal)?;
    let admission = admission::compare(rehearsal.overlay(), &before);
    Ok(Report::new(&rehearsal, requested, admission))
}
