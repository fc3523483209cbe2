//! `pintle convert`

mod folder;
mod job;
mod test_files;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use pintle_api::Severity;
use pintle_background::is_tracking;
use pintle_convert::{Target, names_policy, to_yaml};
use pintle_files::{Diagnostics, Finder, Manifest, Policies};
use pintle_policy::Kind;
use pintle_policy::matcher::TypePattern;
use pintle_value::{Path, Value};
use rayon::prelude::*;

use self::folder::OutputFolder;
use self::job::Job;
use super::comparison::{ComparisonFlags, Inputs};
use super::flags::Git;
use crate::output::{self, counted, diagnostics};

const EXAMPLES: &str = "Examples:
  pintle convert require-labels.yaml
  pintle convert policies/ --output converted/
  pintle convert policies/ --to native
  pintle convert --cluster --output converted/";

const NATIVE_WARNING: &str = "warning: the API server knows nothing of resourceFilters and the webhooks' selectors, so \
    these policies also check kube-system and the nodes";

/// Convert ClusterPolicies, Policies, cleanup policies and their exceptions to the kinds that are written in CEL
///
/// Each rule is run beside its conversion. One that has no exact form, or that then differs, is left out. The exit code
/// is 1 if a rule is left out, or if no request could check it.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// Files, folders, URLs or Git repositories; `-` for standard input; without any, the cluster's policies
    #[arg(required_unless_present = "cluster", value_name = "POLICIES")]
    paths: Vec<String>,
    /// What to convert to
    #[arg(long, default_value = "cel", value_name = "KINDS")]
    to: To,
    /// Write the policies and their tests to this folder, and not to standard output
    #[arg(short, long, value_name = "FOLDER")]
    output: Option<PathBuf>,
    /// Overwrite files in that folder that have other content
    #[arg(long, requires = "output")]
    force: bool,
    #[command(flatten)]
    comparison: ComparisonFlags,
    #[command(flatten)]
    git: Git,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum To {
    /// ValidatingPolicy, MutatingPolicy and the other kinds of policies.kyverno.io
    Cel,
    /// Kubernetes' own ValidatingAdmissionPolicy, which needs no engine
    Native,
}

/// Drops the warnings, which are about deprecated fields and about other files in a folder.
pub(super) fn errors_in(found: Diagnostics) -> Diagnostics {
    found
        .into_iter()
        .filter(|diagnostic| diagnostic.severity == Severity::Error)
        .collect()
}

fn is_classic(document: &Value) -> bool {
    Kind::of(document).is_some_and(Kind::is_classic)
}

fn is_exception(document: &Value) -> bool {
    document.kind() == "PolicyException" && document.gvk().group == "kyverno.io"
}

pub(crate) fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let finder = Finder::new(args.git.options(), None);
    let mut found = Diagnostics::default();
    let mut inputs = args.comparison.load(&finder, &mut found)?;
    let (mut jobs, exceptions) = match args.paths.as_slice() {
        [] => from_cluster(&inputs)?,
        paths => from_files(paths, &finder, &mut inputs, &mut found),
    };
    let found = errors_in(found);
    diagnostics::print(&found)?;
    diagnostics::refuse(if jobs.is_empty() { found.errors() } else { 0 })?;
    anyhow::ensure!(
        !jobs.is_empty(),
        "there is no ClusterPolicy, Policy or cleanup policy to convert"
    );
    inputs.add_matched(jobs.iter().map(|job| &job.policy))?;

    let target = if matches!(args.to, To::Native) {
        Target::Native
    } else {
        Target::Cel
    };
    let options = pintle_convert::Options {
        target,
        types: &inputs.types(),
        exceptions: &exceptions,
    };
    let progress = output::progress("policies");
    jobs.par_iter_mut().for_each(|job| {
        job.run(options, &inputs.resources, args.comparison.cases, &finder);
        progress.advance(1);
    });
    drop(progress);
    job::leave_out_clashes(&mut jobs);

    let mut notes = output::stderr();
    jobs.iter()
        .try_for_each(|job| job.print(&args.comparison, &mut notes))?;
    match &args.output {
        Some(path) => OutputFolder::plan(&jobs, &finder).write(path, args.force, &jobs)?,
        None => {
            let documents: Vec<_> = jobs.iter().flat_map(Job::documents).cloned().collect();
            output::stdout().write_all(to_yaml(&documents).as_bytes())?;
        }
    }
    let is_complete = print_summary(&jobs, target, &mut notes)?;
    Ok(if is_complete && found.errors() == 0 {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

/// Gives whether every rule was converted and checked.
fn print_summary(jobs: &[Job], target: Target, out: &mut dyn Write) -> io::Result<bool> {
    let all = jobs.iter().map(Job::rules).sum();
    let converted: usize = jobs.iter().map(Job::converted).sum();
    let unchecked: usize = jobs.iter().map(Job::unchecked).sum();
    let whole = jobs.iter().filter(|job| job.converted() == job.rules()).count();
    if target == Target::Native && converted > 0 {
        writeln!(out, "\n{NATIVE_WARNING}")?;
    }
    let rules = counted(all, "rule", "rules");
    let policies = counted(jobs.len(), "policy", "policies");
    writeln!(
        out,
        "\nConverted {converted} of {rules}, and {whole} of {policies} whole"
    )?;
    if unchecked > 0 {
        writeln!(
            out,
            "{} not fully checked",
            counted(unchecked, "converted rule was", "converted rules were")
        )?;
    }
    Ok(converted == all && unchecked == 0)
}

/// A policy from the cluster without the marks of the tool that deployed it. That tool would take a new policy with
/// those marks for one that has left Git, and prune it.
fn without_tracking_marks(mut policy: Value) -> Value {
    let metadata = policy["metadata"].clone();
    for map in ["labels", "annotations"] {
        for (key, _) in metadata[map].entries().filter(|(key, _)| is_tracking(key)) {
            policy.unset(&["metadata", map, key]);
        }
    }
    policy
}

fn from_cluster(inputs: &Inputs) -> anyhow::Result<(Vec<Job>, Vec<Value>)> {
    let kinds = Kind::ALL
        .into_iter()
        .filter(|kind| kind.is_classic())
        .map(|kind| TypePattern::kind(kind.api_version(), kind.name));
    let jobs = inputs.list(kinds)?.into_iter().map(|policy| {
        let output_path = PathBuf::from(policy.namespace()).join(format!("{}.yaml", policy.name()));
        Job::new(without_tracking_marks(policy), None, output_path)
    });
    Ok((
        jobs.collect(),
        inputs.list([TypePattern::kind("kyverno.io/v2", "PolicyException")])?,
    ))
}

fn from_files(
    paths: &[String],
    finder: &Finder,
    inputs: &mut Inputs,
    found: &mut Diagnostics,
) -> (Vec<Job>, Vec<Value>) {
    let mut policies = Vec::<(Manifest, PathBuf)>::new();
    let mut exceptions = Vec::new();
    for path in paths {
        let documents = inputs.offline.read_policies(std::slice::from_ref(path), finder, found);
        inputs
            .offline
            .types
            .define(documents.iter().map(|document| &document.value));
        exceptions.extend(
            documents
                .iter()
                .filter(|document| is_exception(&document.value))
                .cloned(),
        );
        let classic = documents.into_iter().filter(|document| is_classic(&document.value));
        for document in classic {
            let output_path = folder::output_path(path, &document.origin.source, paths.len() > 1);
            policies.push((document, output_path));
        }
    }
    let documents: Vec<_> = policies.iter().map(|(document, _)| document.clone()).collect();
    let compiled = Policies::compile(&documents, &exceptions, found);
    for Manifest { value, origin } in &exceptions {
        if !documents.iter().any(|policy| names_policy(value, &policy.value)) {
            let error = origin.error_at_key(
                &Path::root().key("spec").key("exceptions"),
                "the exception is left out: none of its policies is here",
            );
            found.push(error.hint(Some("convert an exception together with the policies that it names")));
        }
    }
    let is_valid = |document: &Manifest| {
        compiled
            .set
            .policies()
            .iter()
            .any(|policy| policy.source == document.value)
    };
    let valid = policies.into_iter().filter(|(document, _)| is_valid(document));
    let jobs = valid.map(|(Manifest { value, origin }, output_path)| Job::new(value, Some(origin), output_path));
    (
        jobs.collect(),
        exceptions.into_iter().map(|exception| exception.value).collect(),
    )
}
