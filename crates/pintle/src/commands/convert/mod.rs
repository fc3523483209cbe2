//! `pintle convert`

mod folder;
mod job;
mod tests;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use pintle_api::Severity;
use pintle_convert::{Target, names_policy, to_yaml};
use pintle_files::{Diagnostics, Finder, Manifest, Policies};
use pintle_policy::Kind;
use pintle_policy::matcher::TypePattern;
use pintle_value::{Path, Value};
use rayon::prelude::*;

use self::folder::Folder;
use self::job::Job;
use super::comparison::{Inputs, Trials};
use super::flags::Git;
use crate::output::{self, counted, diagnostics};

const EXAMPLES: &str = "Examples:
  pintle convert require-labels.yaml
  pintle convert policies/ --output converted/
  pintle convert policies/ --to native
  pintle convert --cluster --output converted/";

/// Convert ClusterPolicies, Policies, cleanup policies and their exceptions to the kinds that are written in CEL
///
/// Each rule is run beside its conversion. One that has no exact form, or that then differs, is left out, and the exit
/// code is 1.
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
    trials: Trials,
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

/// What is said of deprecated fields, and of other files in a folder, is beside the point here.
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
    let (finder, mut found) = (Finder::new(args.git.options(), None), Diagnostics::default());
    let mut inputs = args.trials.load(&finder, &mut found)?;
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
        job.run(options, &inputs.resources, args.trials.cases, &finder);
        progress.advance(1);
    });
    drop(progress);
    job::leave_out_clashes(&mut jobs);

    let mut notes = output::stderr();
    jobs.iter().try_for_each(|job| job.print(&args.trials, &mut notes))?;
    match &args.output {
        Some(path) => Folder::plan(&jobs, &finder).write(path, args.force, &jobs)?,
        None => {
            let documents: Vec<_> = jobs.iter().flat_map(Job::documents).cloned().collect();
            output::stdout().write_all(to_yaml(&documents).as_bytes())?;
        }
    }
    let (converted, all) = (
        jobs.iter().map(Job::converted).sum::<usize>(),
        jobs.iter().map(Job::rules).sum(),
    );
    let whole = jobs.iter().filter(|job| job.converted() == job.rules()).count();
    let (rules, policies) = (counted(all, "rule", "rules"), counted(jobs.len(), "policy", "policies"));
    writeln!(
        notes,
        "\nConverted {converted} of {rules}, and {whole} of {policies} whole"
    )?;
    Ok(if converted == all && found.errors() == 0 {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

fn from_cluster(inputs: &Inputs) -> anyhow::Result<(Vec<Job>, Vec<Value>)> {
    let kinds = Kind::ALL
        .into_iter()
        .filter(|kind| kind.is_classic())
        .map(|kind| TypePattern::kind(kind.api_version(), kind.name));
    let jobs = inputs.list(kinds)?.into_iter().map(|policy| {
        let place = PathBuf::from(policy.namespace()).join(format!("{}.yaml", policy.name()));
        Job::new(policy, None, place)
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
    let (mut policies, mut exceptions) = (Vec::<(Manifest, PathBuf)>::new(), Vec::new());
    for path in paths {
        let documents = inputs.scene.read_policies(std::slice::from_ref(path), finder, found);
        inputs
            .scene
            .types
            .define(documents.iter().map(|document| &document.value));
        exceptions.extend(
            documents
                .iter()
                .filter(|document| is_exception(&document.value))
                .cloned(),
        );
        let classic = documents.into_iter().filter(|document| is_classic(&document.value));
        policies.extend(classic.map(|document| {
            (
                document.clone(),
                folder::place(path, &document.origin.source, paths.len() > 1),
            )
        }));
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
    let jobs = valid.map(|(Manifest { value, origin }, place)| Job::new(value, Some(origin), place));
    (
        jobs.collect(),
        exceptions.into_iter().map(|exception| exception.value).collect(),
    )
}
