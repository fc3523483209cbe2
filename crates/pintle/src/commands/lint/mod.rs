//! `pintle lint`

mod background;
mod matching;
mod mutations;
mod paths;
mod references;
mod rules;

use std::io::{BufWriter, Write};
use std::process::ExitCode;

use anyhow::ensure;
use pintle_api::Severity;
use rules::Subject;

use super::fix::{self, Saving};
use crate::dry_run::{Api, Inputs, Scene};
use crate::input::{Diagnostic, Diagnostics, Finder, GitOptions, Policies, Source};
use crate::output::{self, Annotations, Finding, counted, diagnostics};

const EXAMPLES: &str = "Examples:
  pintle lint policies/
  pintle lint policies/ --fix
  pintle lint policies/ crds/ --resource manifests/ --strict --output-format github";

/// Find mistakes in policies and exceptions before a cluster does
///
/// Exits with 1 if there is an error, or with --strict a warning.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// Files, folders, URLs or Git repositories that hold policies, exceptions and CRDs; `-` for standard input
    #[arg(required = true, value_name = "POLICIES")]
    paths: Vec<String>,
    /// Resources on which to try the mutations, to see that they settle
    #[arg(short, long, value_delimiter = ',', value_name = "PATH")]
    resource: Vec<String>,
    /// How to print the findings
    #[arg(short, long, default_value = "text", value_name = "FORMAT")]
    output_format: Format,
    /// First replace deprecated fields in the files, keeping comments and layout
    #[arg(long)]
    fix: bool,
    /// Fail on warnings too
    #[arg(long)]
    strict: bool,
    /// Run again whenever an input file changes
    #[arg(short, long)]
    watch: bool,
    #[command(flatten)]
    git: GitOptions,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Sarif,
    Github,
}

/// A finding, with the name of the check that made it.
type Lint = (&'static str, Diagnostic);

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let reads_pipe = args.paths.iter().chain(&args.resource).any(|path| path == "-");
    ensure!(!(args.watch && reads_pipe), "--watch cannot read standard input again");
    super::watch::run(args.watch, &args.git, |finder| {
        let mut found = Diagnostics::default();
        let files = finder.files(&args.paths, &mut found);
        if args.fix {
            fix_all(&files, &mut found)?;
        }
        let (checked, lints) = lint(&args, &files, finder, found);
        let errors = lints.iter().filter(|(_, lint)| lint.severity == Severity::Error).count();
        let warnings = lints.len() - errors;
        print(lints, args.output_format)?;
        let [checked, found, warned] = [
            counted(checked, "policy", "policies"),
            counted(errors, "error", "errors"),
            counted(warnings, "warning", "warnings"),
        ];
        writeln!(anstream::stderr(), "Checked {checked}: {found}, {warned}")?;
        Ok(if errors > 0 || (args.strict && warnings > 0) { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    })
}

fn fix_all(files: &[Source], found: &mut Diagnostics) -> anyhow::Result<()> {
    for file in files {
        // What cannot be read is reported when the file is checked.
        let documents = file.values(&mut Diagnostics::default());
        if fix::rewrite(file, documents, fix::policy, Saving::KeepingComments, found)?.is_some() {
            writeln!(anstream::stderr(), "Fixed {}", output::printable(&file.name))?;
        }
    }
    Ok(())
}

/// Gives the number of policies, and the findings in the order of their places.
fn lint(args: &Args, files: &[Source], finder: &Finder, mut found: Diagnostics) -> (usize, Vec<Lint>) {
    let documents: Vec<_> = files.iter().flat_map(|file| file.objects(&mut found)).collect();
    let policies = Policies::compile(&documents, &documents, &mut found);
    let sources = finder.files(&args.resource, &mut found);
    let mut scene = Scene { api: Api::Partial, inputs: Inputs::new(sources.clone()), ..Scene::default() };
    let resources: Vec<_> = sources.iter().flat_map(|source| source.objects(&mut found)).collect();
    scene.types.define(documents.iter().chain(&resources).map(|document| &document.value));
    let resources: Vec<_> = resources.into_iter().map(|resource| scene.types.place(resource.value)).collect();
    let count = policies.set.policies().len() + policies.invalid.len();
    if count == 0 && policies.set.exceptions().is_empty() && found.errors() == 0 {
        found.push(Diagnostic::error(args.paths.join(", "), "there is no policy here"));
    }
    let mut lints: Vec<_> = found.into_iter().map(|diagnostic| ("document", diagnostic)).collect();
    lints.extend(rules::check(&policies, &scene.types));
    lints.extend(references::check(&policies, &documents));
    lints.extend(mutations::check(&policies, &scene, &resources));
    let key =
        |(_, lint): &Lint| (lint.file.clone(), lint.position.map(|it| (it.line, it.column)), lint.message.clone());
    lints.sort_by_cached_key(key);
    lints.dedup_by_key(|lint| key(lint));
    (count, lints)
}

fn print(lints: Vec<Lint>, format: Format) -> std::io::Result<()> {
    let mut annotations = match format {
        Format::Text => return diagnostics::print(&lints.into_iter().map(|(_, diagnostic)| diagnostic).collect()),
        Format::Sarif => Annotations::Sarif(Default::default()),
        Format::Github => Annotations::Github(Default::default()),
    };
    for (check, Diagnostic { severity, message, hint, file, position, .. }) in lints {
        let message = hint.map_or_else(|| message.clone(), |hint| format!("{message} ({hint})"));
        let (rule, file) = (check.to_owned(), file.to_string());
        annotations.add(&Finding { rule, title: None, description: None, severity, message, file, position })?;
    }
    let mut out = BufWriter::new(output::stdout());
    annotations.write(&mut out).and_then(|()| out.flush())
}
