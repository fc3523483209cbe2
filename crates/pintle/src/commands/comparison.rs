//! What `convert` and `diff` share: the objects to try, and how a comparison is shown.

use std::collections::BTreeMap;
use std::io::{self, Write};

use futures::StreamExt;
use pintle_cluster::{Cluster, Query};
use pintle_diff::{Conclusion, Difference, DifferenceKind, Gap, Observation, Report, UncheckedRule};
use pintle_files::{Diagnostics, Finder};
use pintle_offline::OfflineCluster;
use pintle_policy::Policy;
use pintle_policy::matcher::{ApiType, TypePattern};
use pintle_value::{Value, yaml};
use tokio::runtime::Runtime;

use super::context;
use super::flags::Connection;
use crate::output::{self, counted, indented, printable};

/// More differences than these are mostly the first ones again, for other kinds.
const MAX_DIFFERENCES_SHOWN: usize = 3;

#[derive(clap::Args)]
#[command(next_help_heading = "Comparison")]
pub(super) struct ComparisonFlags {
    /// Resources to try, besides those that are made up
    #[arg(short, long, value_delimiter = ',', value_name = "PATH")]
    resource: Vec<String>,
    /// CustomResourceDefinitions, which give custom kinds their group, scope and plural
    #[arg(long, alias = "crd-path", value_delimiter = ',', value_name = "PATH")]
    crd_paths: Vec<String>,
    /// The most requests to make up for each comparison
    #[arg(long, default_value_t = pintle_diff::Options::DEFAULT_LIMIT, value_name = "N")]
    pub(super) cases: usize,
    /// List each condition of the old policies, and which ways it went
    #[arg(long)]
    show_branches: bool,
    /// Also try the cluster's objects, and take custom kinds from it; nothing is written there
    #[arg(short, long)]
    pub(super) cluster: bool,
    #[command(flatten)]
    connection: Connection,
}

/// The types and objects that the flags name.
pub(super) struct Inputs {
    pub(super) offline: OfflineCluster,
    pub(super) resources: Vec<Value>,
    cluster: Option<(Cluster, Runtime)>,
}

impl ComparisonFlags {
    pub(super) fn load(&self, finder: &Finder, found: &mut Diagnostics) -> anyhow::Result<Inputs> {
        let mut offline = OfflineCluster::default();
        offline.types.define(
            finder
                .objects(&self.crd_paths, found)
                .iter()
                .map(|definition| &definition.value),
        );
        let cluster = if self.cluster {
            Some(context::connect(&self.connection, &mut offline)?)
        } else {
            None
        };
        Ok(Inputs {
            resources: offline.read(&self.resource, finder, found),
            offline,
            cluster,
        })
    }

    /// The summary of a comparison, and its differences.
    pub(super) fn print(&self, report: &Report, out: &mut dyn Write) -> io::Result<()> {
        let (covered, all) = report.branches.coverage();
        let verdict = match report.conclusion() {
            Conclusion::NoDifference => "no difference",
            Conclusion::Incomplete => "NOT FULLY CHECKED",
            Conclusion::Different => "DIFFERENT",
        };
        let cases = counted(report.cases, "request", "requests");
        let given = counted(report.given, "object", "objects");
        writeln!(
            out,
            "  {verdict} in {cases}, with {given} of yours; {covered} of {all} branches taken"
        )?;
        if report.conclusion() == Conclusion::Incomplete {
            print_unchecked(&report.unchecked, out)?;
        }
        if report.invalid > 0 {
            let invalid = counted(report.invalid, "object", "objects");
            writeln!(out, "  note: left out {invalid} that the API server would refuse")?;
        }
        for (tolerated, count) in &report.tolerated {
            writeln!(out, "  note: {tolerated} ({})", counted(*count, "request", "requests"))?;
        }
        if self.show_branches {
            print_branches(report, out)?;
        }
        report
            .differences
            .iter()
            .take(MAX_DIFFERENCES_SHOWN)
            .try_for_each(|difference| print_difference(difference, out))?;
        let others = report
            .differences
            .iter()
            .skip(MAX_DIFFERENCES_SHOWN)
            .map(|it| format!("{} {}", it.case.operation(), it.case.api));
        let others: Vec<_> = others.collect();
        if others.is_empty() {
            Ok(())
        } else {
            writeln!(out, "  They also differ on: {}", printable(&others.join(", ")))
        }
    }
}

impl Inputs {
    pub(super) fn types(&self) -> Vec<ApiType> {
        self.offline.types.all().cloned().collect()
    }

    /// The cluster's objects of these types, if there is a cluster.
    pub(super) fn list(&self, patterns: impl IntoIterator<Item = TypePattern>) -> anyhow::Result<Vec<Value>> {
        let Some((cluster, runtime)) = &self.cluster else {
            return Ok(Vec::new());
        };
        let served = patterns
            .into_iter()
            .flat_map(|pattern| cluster.discovery().matching(&pattern));
        let listable = served.filter(|served| served.api.subresource.is_empty() && served.supports("list"));
        // Every version of a type holds the same objects.
        let types: BTreeMap<_, _> = listable
            .map(|it| ((it.api.group.clone(), it.api.kind.clone()), it.api))
            .collect();
        let mut objects = Vec::new();
        for api in types.values() {
            let mut stream = cluster.client().stream(api, "", &Query::default());
            while let Some(object) = runtime.block_on(stream.next()) {
                objects.push(object.map_err(|error| anyhow::anyhow!("cannot list {api}: {error}"))?);
            }
        }
        Ok(objects)
    }

    /// Adds the cluster's objects of each kind that one of these policies names.
    pub(super) fn add_matched<'a>(&mut self, documents: impl IntoIterator<Item = &'a Value>) -> anyhow::Result<()> {
        if self.cluster.is_none() {
            return Ok(());
        }
        let policies = documents.into_iter().filter_map(Policy::compile);
        let coverage = policies
            .flat_map(|policy| policy.rules)
            .flat_map(|rule| rule.matcher.coverage());
        let named = coverage
            .map(|it| it.types)
            .filter(|types| types.name.pattern().literal().is_some());
        let objects = self.list(named)?;
        self.resources.extend(objects);
        Ok(())
    }
}

fn print_unchecked(rules: &[UncheckedRule], out: &mut dyn Write) -> io::Result<()> {
    for UncheckedRule { policy, rule, gap } in rules {
        let what = match gap {
            Gap::NeverFailed => "fail",
            Gap::NeverFailedAlone => "fail while the other rules passed",
            Gap::NeverPassed => "pass",
            Gap::NeverActed => "change, generate or delete anything",
        };
        let name = if rule.is_empty() {
            policy.to_string()
        } else {
            format!("the rule {rule} of {policy}")
        };
        writeln!(out, "  no request made {} {what}", printable(&name))?;
    }
    writeln!(
        out,
        "  help: give an object that does with --resource, or raise --cases"
    )
}

fn print_branches(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    for branch in report.branches.iter() {
        let ways = match branch.outcomes {
            [true, true] => "both ways ",
            [true, false] => "only false",
            [false, _] => "only true ",
        };
        let text = branch.text.split_whitespace().collect::<Vec<_>>().join(" ");
        let line = format!("{} {text}", branch.path);
        writeln!(out, "    {ways}  {}", printable(line.trim_end()))?;
    }
    Ok(())
}

fn print_difference(Difference { kind, case, old, new }: &Difference, out: &mut dyn Write) -> io::Result<()> {
    writeln!(
        out,
        "\n  On this {} {}, {kind}:\n",
        case.operation(),
        printable(&case.api.to_string())
    )?;
    let mut document = case.document.clone();
    document.unset(&["operation"]);
    writeln!(out, "    {}\n", indented(&yaml::to_string(&document)))?;
    let changed = |side: &Observation| match kind {
        DifferenceKind::Mutates => Some(output::sorted_yaml(&side.object)),
        DifferenceKind::Generates => Some(output::sorted_yaml(&Value::array(&side.generated))),
        DifferenceKind::Settings => Some(output::sorted_yaml(&Value::array(&side.settings))),
        DifferenceKind::MutatesExisting => Some(output::sorted_yaml(&Value::array(&side.targets))),
        _ => None,
    };
    for (name, side) in [("old", old), ("new", new)] {
        match changed(side) {
            Some(text) => writeln!(out, "  {name}:\n    {}", indented(&text))?,
            None => writeln!(out, "  {name}: {}", indented(&verdict(side, *kind)))?,
        }
    }
    Ok(())
}

fn verdict(side: &Observation, kind: DifferenceKind) -> String {
    let decision = match kind {
        DifferenceKind::Deletes if side.is_deleted => "deleted",
        DifferenceKind::Deletes => "kept",
        _ if side.is_refused => "refused",
        _ if side.is_warned => "admitted with a warning",
        _ => "admitted",
    };
    side.problems
        .iter()
        .fold(decision.to_owned(), |text, (status, message)| {
            format!("{text}; {status}: {message}")
        })
}
