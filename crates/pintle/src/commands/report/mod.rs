//! `pintle report`

mod render;

use std::io::{BufWriter, Write};
use std::process::ExitCode;

use anyhow::{Context, ensure};
use futures::TryStreamExt;
use pintle_cluster::{Client, Query};
use pintle_engine::Status;
use pintle_reports::Format as Api;
use pintle_value::{Str, Value, Wildcard};
use render::{Format, Grouping, Results};

use super::flags::Connection;
use crate::output;

const EXAMPLES: &str = "Examples:
  pintle report
  pintle report --by namespace --severity high,critical
  pintle report --by result --namespace shop --result fail";

/// Show the results in a cluster's policy reports
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// What a row of the table or the JSON stands for
    #[arg(long, default_value = "policy", value_name = "ROW")]
    by: Grouping,
    /// How to print them; `junit` and `sarif` always list single results
    #[arg(short, long, default_value = "table", value_name = "FORMAT")]
    output_format: Format,
    /// Exit with 1 if a result that is shown is a failure or an error
    #[arg(long)]
    exit_code: bool,
    #[command(flatten)]
    connection: Connection,
    #[command(flatten)]
    filter: Filter,
}

/// Each list may hold wildcards.
#[derive(clap::Args)]
#[command(next_help_heading = "Filters")]
struct Filter {
    /// Only the reports in this namespace
    #[arg(short, long)]
    namespace: Option<String>,
    /// Only these policies; like the other lists, it may hold wildcards
    #[arg(short, long, value_delimiter = ',')]
    policy: Vec<String>,
    /// Only resources of these kinds
    #[arg(short, long, value_delimiter = ',')]
    kind: Vec<String>,
    /// Only these results
    #[arg(short, long, value_delimiter = ',', value_parser = Status::ALL.map(Status::as_str))]
    result: Vec<String>,
    /// Only these severities
    #[arg(long, value_delimiter = ',')]
    severity: Vec<String>,
    /// Only these categories
    #[arg(long, value_delimiter = ',')]
    category: Vec<String>,
}

/// One result about one resource.
struct Entry {
    namespace: Str,
    /// An `ObjectReference`.
    resource: Value,
    status: Status,
    /// As the report has it.
    result: Value,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (runtime, client) = args.connection.open()?;
    let mut results = Results::new(args.by, args.output_format);
    runtime.block_on(read(&client, &args.filter, &mut results))?;
    let mut out = BufWriter::new(output::stdout_as(args.output_format.syntax()));
    results.write(&mut out)?;
    out.flush()?;
    Ok(if args.exit_code && results.counts.has_faults() {
        ExitCode::FAILURE
    } else {
        ExitCode::SUCCESS
    })
}

/// Reads both APIs for reports, since a cluster may have either, one page at a time.
async fn read(client: &Client, filter: &Filter, results: &mut Results) -> anyhow::Result<()> {
    let namespace = filter.namespace.as_deref().unwrap_or_default();
    let types = [Api::WorkingGroup, Api::OpenReports]
        .into_iter()
        .flat_map(|api| [api.api(true), api.api(false)]);
    let progress = output::progress("reports");
    let mut served = false;
    for api in types.filter(|api| api.namespaced || namespace.is_empty()) {
        let listed = client
            .stream(&api, namespace, &Query::default())
            .try_for_each(|report| {
                progress.advance(1);
                entries(&report)
                    .filter(|entry| filter.matches(entry))
                    .for_each(|entry| results.add(entry));
                std::future::ready(Ok(()))
            });
        match listed.await {
            Err(error) if error.is_not_found() => {}
            listed => {
                listed.with_context(|| format!("cannot list {}", api.plural))?;
                served = true;
            }
        }
    }
    ensure!(served, "the cluster serves no policy reports: is Pintle installed?");
    Ok(())
}

/// A result names its resources, or else is about its report's `scope`.
fn entries(report: &Value) -> impl Iterator<Item = Entry> {
    report["results"].items().iter().flat_map(move |result| {
        let named = Some(result["resources"].items()).filter(|resources| !resources.is_empty());
        named
            .unwrap_or(std::slice::from_ref(&report["scope"]))
            .iter()
            .filter_map(move |resource| {
                let status = Status::named(result["result"].text())?;
                Some(Entry {
                    namespace: report.namespace().into(),
                    resource: resource.clone(),
                    status,
                    result: result.clone(),
                })
            })
    })
}

impl Filter {
    fn matches(&self, Entry { resource, result, .. }: &Entry) -> bool {
        let lists = [
            (&self.policy, &result["policy"]),
            (&self.kind, &resource["kind"]),
            (&self.result, &result["result"]),
            (&self.severity, &result["severity"]),
            (&self.category, &result["category"]),
        ];
        lists
            .iter()
            .all(|(wanted, value)| wanted.is_empty() || wanted.iter().any(|it| Wildcard::test(it, value.text())))
    }
}
