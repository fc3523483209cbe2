//! `pintle diff`

use std::collections::BTreeSet;
use std::io::Write;
use std::process::ExitCode;

use pintle_diff::{Conclusion, Options, Side, compare};
use pintle_files::{Diagnostics, Finder, Policies};
use pintle_policy::Kind;
use pintle_value::Value;
use rayon::prelude::*;

use super::comparison::ComparisonFlags;
use super::flags::Git;
use crate::output::{self, counted, diagnostics, printable};

const EXAMPLES: &str = "Examples:
  pintle diff require-labels.yaml require-labels-cel.yaml
  pintle diff policies-v1/ policies-v2/ --resource manifests/
  pintle diff old/ new/ --together --cluster";

/// Find requests on which two sets of policies decide differently
///
/// The policies may be of any kinds. Exits with 1 if there is a difference, or a rule that no request has checked.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// The file, folder, URL or Git repository that holds the old policies and exceptions
    old: String,
    /// The one that holds the new
    new: String,
    /// Compare the sets as wholes, and not each policy with those of its name; one's failure then hides another's
    #[arg(long)]
    together: bool,
    #[command(flatten)]
    comparison: ComparisonFlags,
    #[command(flatten)]
    git: Git,
}

/// Some old policies, and the new ones that stand for them.
struct Pair {
    title: String,
    sides: [Vec<Value>; 2],
}

pub(crate) fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let finder = Finder::new(args.git.options(), None);
    let mut found = Diagnostics::default();
    let mut inputs = args.comparison.load(&finder, &mut found)?;
    let [old, new] = [&args.old, &args.new].map(|path| {
        let documents = inputs
            .offline
            .read_policies(std::slice::from_ref(path), &finder, &mut found);
        Policies::compile(&documents, &documents, &mut found);
        documents.into_iter().map(|document| document.value).collect::<Vec<_>>()
    });
    diagnostics::check(&super::convert::errors_in(found))?;
    for (path, documents) in [(&args.old, &old), (&args.new, &new)] {
        anyhow::ensure!(documents.iter().any(is_policy), "there is no policy in {path}");
    }
    inputs.offline.types.define(old.iter().chain(&new));
    inputs.add_matched(old.iter().chain(&new))?;

    let pairs = if args.together {
        vec![Pair {
            title: "All policies".into(),
            sides: [old, new],
        }]
    } else {
        pair(&old, &new)
    };
    let options = Options {
        types: &inputs.types(),
        resources: &inputs.resources,
        limit: args.comparison.cases,
    };
    let run = |Pair { sides: [old, new], .. }: &Pair| compare(&Side::new(old), &Side::new(new), options);
    let reports: Vec<_> = pairs.par_iter().map(run).collect();
    let mut out = output::stdout();
    for (pair, report) in pairs.iter().zip(&reports) {
        writeln!(out, "{}", printable(&pair.title))?;
        args.comparison.print(report, &mut out)?;
    }
    let count = |conclusion| {
        reports
            .iter()
            .filter(|report| report.conclusion() == conclusion)
            .count()
    };
    let comparisons = counted(pairs.len(), "comparison", "comparisons");
    write!(out, "\n{comparisons}: {} different", count(Conclusion::Different))?;
    match count(Conclusion::Incomplete) {
        0 => writeln!(out)?,
        incomplete => writeln!(out, ", {incomplete} not fully checked")?,
    }
    Ok(if count(Conclusion::NoDifference) == reports.len() {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

fn is_policy(document: &Value) -> bool {
    Kind::of(document).is_some()
}

/// Pairs each old name with the new policies that have it, or have it and a suffix. The rest are one more pair.
fn pair(old: &[Value], new: &[Value]) -> Vec<Pair> {
    let old_names: BTreeSet<&str> = old.iter().filter(|it| is_policy(it)).map(Value::name).collect();
    // The longest old name that a new policy's name starts with.
    let origin = |policy: &Value| {
        let fits = |name: &&str| {
            policy
                .name()
                .strip_prefix(*name)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with('-'))
        };
        old_names.iter().copied().filter(fits).max_by_key(|name| name.len())
    };
    let paired: BTreeSet<&str> = new.iter().filter(|it| is_policy(it)).filter_map(origin).collect();
    let mut pairs = Vec::new();
    for name in paired.iter().copied().map(Some).chain([None]) {
        // Exceptions and bindings go with every pair.
        let old = old
            .iter()
            .filter(|it| !is_policy(it) || paired.get(it.name()).copied() == name);
        let new = new.iter().filter(|it| !is_policy(it) || origin(it) == name);
        let sides: [Vec<_>; 2] = [old.cloned().collect(), new.cloned().collect()];
        if sides.iter().flatten().any(is_policy) {
            let [from, to] = sides.each_ref().map(|side| policy_names(side));
            pairs.push(Pair {
                title: format!("{from} -> {to}"),
                sides,
            });
        }
    }
    pairs
}

fn policy_names(documents: &[Value]) -> String {
    let policies = documents.iter().filter(|it| is_policy(it));
    let names: Vec<_> = policies.map(|it| format!("{} {}", it.kind(), it.name())).collect();
    if names.is_empty() {
        "nothing".into()
    } else {
        names.join(", ")
    }
}
