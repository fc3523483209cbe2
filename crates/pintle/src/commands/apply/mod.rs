//! `pintle apply`

mod args;
mod cluster;
mod evaluate;
mod explanations;
mod manifests;
mod render;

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
use pintle_offline::OfflineCluster;
use pintle_policy::Detail;
use render::{Renderer, Totals};

use crate::output::{self, diagnostics};

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    check_args(&args)?;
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
        finder.files(&args.inputs.resource, &mut found)
    };
    let payloads = evaluate::payloads(&args.inputs, finder, &mut found);
    let mut offline = args
        .context
        .offline(finder, &resources, args.cluster.namespace.as_deref(), &mut found);
    // An error in the context would make every result wrong, so it ends the run. A bad policy or resource does not.
    diagnostics::check(&std::mem::take(&mut found))?;
    let (policies, exceptions) = policies(args, &offline, finder, &resources, &mut found);
    diagnostics::print(&found)?;
    if policies.set.policies().is_empty() {
        diagnostics::refuse(found.errors())?;
        anyhow::bail!("there is no policy in {}", args.policies.join(", "));
    }
    let cluster = if args.cluster.enabled {
        Some(cluster::connect(&args.cluster, &mut offline)?)
    } else {
        None
    };

    let mut totals = Totals::new(&policies, args.outcome.audit_warn, found.errors());
    let mut renderer = render::choose(args, &policies);
    let mut explanations = None;
    if args.output.explain {
        explanations = Some(Explanations::new(args, &policies, &exceptions)?);
        offline.trace = Some(Trace::default());
    }
    let mut manifests = Manifests::new(&args.output, &policies)?;
    let listed = cluster
        .iter()
        .flat_map(|cluster| cluster.list(&policies.set, &args.cluster, &args.inputs.resource));
    let pending = evaluate::documents(&resources).chain(listed).chain(payloads);
    let progress = output::progress("resources");
    evaluate::all(pending, &offline, &policies.set, |results, found| {
        progress.advance(results.len());
        if found.iter().next().is_some() {
            progress.suspend(|| diagnostics::print(&found))?;
        }
        totals.input_errors += found.errors();
        if !args.outcome.continue_on_error {
            diagnostics::refuse(found.errors())?;
        }
        for evaluated in results {
            totals.add(&evaluated);
            if let Some(manifests) = &mut manifests {
                manifests.add(&evaluated)?;
            }
            renderer.add(&evaluated)?;
            if let Some(explanations) = &explanations {
                progress.suspend(|| explanations.write(evaluated))?;
            }
        }
        Ok(())
    })?;
    drop(progress);

    if totals.resources + totals.input_errors == 0 {
        check_empty_input(args)?;
    }
    // If a document could not be read, the output would lack it and still look complete.
    if totals.input_errors == 0
        && let Some(manifests) = manifests
    {
        manifests.finish()?;
    }
    print_results(args, &mut *renderer, &totals)?;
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

fn print_results(args: &Args, renderer: &mut dyn Renderer, totals: &Totals) -> std::io::Result<()> {
    let stream = if args.output.stdin {
        output::stderr_as
    } else {
        output::stdout_as
    };
    let mut out = BufWriter::new(stream(renderer.syntax()));
    renderer.finish(totals, &mut out)?;
    out.flush()?;
    if totals.lacks_look_up {
        let flags = "--context-file, --values-file, --target-resource, --parameter-resource or --registry";
        writeln!(
            output::stderr(),
            "A rule needs something that is not in the files. Give it with {flags}, or use --cluster."
        )?;
    }
    Ok(())
}

fn check_args(args: &Args) -> anyhow::Result<()> {
    ensure!(
        args.cluster.enabled || args.inputs.all().next().is_some(),
        "resource file(s) or cluster required: pass --resource, --json or --cluster"
    );
    let pipes = args
        .inputs
        .all()
        .chain(&args.policies)
        .filter(|path| *path == "-")
        .count();
    ensure!(
        pipes <= 1,
        "a stdin pipe can be used for either policies or resources, not both"
    );
    ensure!(
        pipes == 0 || !args.output.watch,
        "--watch cannot read standard input again"
    );
    Ok(())
}

/// Reading no resource is an error if the user named any input: the command before a pipe may have failed. A whole
/// cluster may well hold nothing that the policies match.
fn check_empty_input(args: &Args) -> anyhow::Result<()> {
    let named: Vec<_> = args
        .inputs
        .all()
        .map(|it| if it == "-" { "standard input" } else { it })
        .collect();
    let relation = if args.cluster.enabled { "named" } else { "in" };
    ensure!(
        named.is_empty(),
        "there is no resource {relation} {}, so nothing was checked",
        named.join(", ")
    );
    Ok(())
}

/// Compiles the policies and exceptions. Also gives the documents that were searched for exceptions.
fn policies(
    args: &Args,
    offline: &OfflineCluster,
    finder: &Finder,
    resources: &[Source],
    found: &mut Diagnostics,
) -> (Policies, Vec<Manifest>) {
    let documents = offline.read_policies(&args.policies, finder, found);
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
