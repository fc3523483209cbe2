//! `pintle apply`

mod args;
mod cluster;
mod explanations;
mod manifests;
mod render;
mod subjects;

use std::io::{BufWriter, Write};
use std::process::ExitCode;
use std::time::Instant;

use anyhow::ensure;
pub(crate) use args::Args;
use explanations::Explanations;
use manifests::Manifests;
use pintle_engine::Status;
use pintle_engine::trace::Trace;
use pintle_files::{CompileOptions, Diagnostics, Finder, Manifest, Policies, Source};
use pintle_offline::Scene;
use pintle_policy::Detail;
use render::Totals;
use subjects::Subject;

use crate::output::{self, diagnostics};

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    check(&args)?;
    if args.output.remove_color {
        output::remove_color();
    }
    super::watch::run(args.output.watch, &args.git, |finder| apply(&args, finder))
}

fn apply(args: &Args, finder: &Finder) -> anyhow::Result<ExitCode> {
    let started = Instant::now();
    let mut found = Diagnostics::default();
    let resources = if args.cluster.enabled {
        Vec::new()
    } else {
        finder.files(&args.subjects.resource, &mut found)
    };
    let payloads = subjects::payloads(&args.subjects, finder, &mut found);
    let mut scene = args
        .context
        .scene(finder, &resources, args.cluster.namespace.as_deref(), &mut found);
    // Results would be wrong without the whole context, whereas one bad policy or resource spoils only its own.
    diagnostics::check(&std::mem::take(&mut found))?;
    let (policies, exceptions) = policies(args, &scene, finder, &resources, &mut found);
    diagnostics::print(&found)?;
    if policies.set.policies().is_empty() {
        diagnostics::refuse(found.errors())?;
        anyhow::bail!("there is no policy in {}", args.policies.join(", "));
    }
    let cluster = args
        .cluster
        .enabled
        .then(|| cluster::connect(&args.cluster, &mut scene))
        .transpose()?;

    let mut totals = Totals::new(&policies, args.outcome.audit_warn, found.errors());
    let mut renderer = render::choose(args, &policies);
    let explanations = args
        .output
        .explain
        .then(|| Explanations::new(args, &policies, &exceptions))
        .transpose()?;
    scene.trace = args.output.explain.then(Trace::default);
    let mut manifests = Manifests::new(&args.output, &policies)?;
    let listed = cluster
        .iter()
        .flat_map(|cluster| cluster.list(&policies.set, &args.cluster, &args.subjects.resource));
    let pending = subjects::documents(&resources).chain(listed).chain(payloads);
    let progress = output::progress("resources");
    subjects::judge_all(pending, &scene, &policies.set, |subjects: Vec<Subject>, found| {
        progress.advance(subjects.len());
        if found.iter().next().is_some() {
            progress.suspend(|| diagnostics::print(&found))?;
            totals.input_errors += found.errors();
            diagnostics::refuse(if args.outcome.continue_on_error {
                0
            } else {
                found.errors()
            })?;
        }
        subjects.into_iter().try_for_each(|subject| {
            totals.add(&subject);
            manifests.iter_mut().try_for_each(|manifests| manifests.add(&subject))?;
            renderer.add(&subject)?;
            Ok(explanations
                .as_ref()
                .map_or(Ok(()), |explanations| progress.suspend(|| explanations.write(subject)))?)
        })
    })?;
    drop(progress);

    if totals.resources + totals.input_errors == 0 {
        check_absence(args)?;
    }
    // Written without the documents that could not be read, the objects would pass for all of them.
    manifests
        .filter(|_| totals.input_errors == 0)
        .map(Manifests::finish)
        .transpose()?;
    let stream = if args.output.stdin {
        output::stderr_as
    } else {
        output::stdout_as
    };
    let mut out = BufWriter::new(stream(renderer.syntax()));
    renderer.finish(&totals, &mut out)?;
    out.flush()?;
    if totals.lacks_look_up {
        let flags = "--context-file, --values-file, --target-resource, --parameter-resource or --registry";
        writeln!(
            output::stderr(),
            "A rule needs something that is not in the files. Give it with {flags}, or use --cluster."
        )?;
    }
    if args.cluster.show_performance {
        let resources = output::counted(totals.resources, "resource", "resources");
        writeln!(
            output::stderr(),
            "Read and evaluated {resources} in {:.2?}",
            started.elapsed()
        )?;
    }
    exit_code(&args.outcome, &totals)
}

fn check(
    Args {
        policies,
        subjects,
        cluster,
        output,
        ..
    }: &Args,
) -> anyhow::Result<()> {
    let inputs = [
        &subjects.resource,
        &subjects.json,
        &subjects.http_payload,
        &subjects.envoy_payload,
    ];
    ensure!(
        cluster.enabled || inputs.iter().any(|paths| !paths.is_empty()),
        "resource file(s) or cluster required: pass --resource, --json or --cluster"
    );
    let pipes = inputs
        .into_iter()
        .flatten()
        .chain(policies)
        .filter(|path| *path == "-")
        .count();
    ensure!(
        pipes <= 1,
        "a stdin pipe can be used for either policies or resources, not both"
    );
    ensure!(pipes == 0 || !output.watch, "--watch cannot read standard input again");
    Ok(())
}

/// Having read nothing is an error, as when the command before a pipe has failed. Only a cluster may well hold nothing
/// that a policy matches.
fn check_absence(Args { subjects, cluster, .. }: &Args) -> anyhow::Result<()> {
    let inputs = [
        &subjects.resource,
        &subjects.json,
        &subjects.http_payload,
        &subjects.envoy_payload,
    ];
    let named: Vec<_> = inputs
        .into_iter()
        .flatten()
        .map(|it| if it == "-" { "standard input" } else { it })
        .collect();
    let relation = if cluster.enabled { "named" } else { "in" };
    ensure!(
        named.is_empty(),
        "there is no resource {relation} {}, so nothing was checked",
        named.join(", ")
    );
    Ok(())
}

/// With the documents that were searched for exceptions.
fn policies(
    args: &Args,
    scene: &Scene,
    finder: &Finder,
    resources: &[Source],
    found: &mut Diagnostics,
) -> (Policies, Vec<Manifest>) {
    let documents = scene.read_policies(&args.policies, finder, found);
    let mut exceptions = finder.objects(&args.exceptions.exception, found);
    if args.exceptions.exceptions_within_policies {
        exceptions.extend(documents.iter().cloned());
    }
    if args.exceptions.exceptions_within_resources {
        exceptions.extend(
            resources
                .iter()
                .flat_map(|source| source.objects_of_kind("PolicyException")),
        );
    }
    let detail = if args.output.explain {
        Detail::Traced
    } else {
        Detail::Lean
    };
    let options = CompileOptions {
        detail,
        strict: true,
        deny_deprecated: args.outcome.warnings_as_errors,
    };
    (
        Policies::compile_with(&documents, &exceptions, options, found),
        exceptions,
    )
}

fn exit_code(args: &args::Outcome, totals: &Totals) -> anyhow::Result<ExitCode> {
    diagnostics::refuse(totals.input_errors)?;
    if totals.counts.has_faults() {
        return Ok(ExitCode::FAILURE);
    }
    let reason = if totals.counts.of(Status::Warn) > 0 && args.warn_exit_code != 0 {
        format!("warnExitCode is {}", args.warn_exit_code)
    } else if totals.counts.of(Status::Pass) == 0 && args.warn_no_pass {
        "no objects satisfied policy".to_owned()
    } else {
        return Ok(ExitCode::SUCCESS);
    };
    writeln!(output::stderr(), "exit as {reason}")?;
    Ok(ExitCode::from(args.warn_exit_code))
}
