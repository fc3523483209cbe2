//! `pintle test`

mod case;
mod catalog;
mod checks;
mod compare;
mod coverage;
mod expect;
mod item;
mod render;
mod scene;
mod selector;

use std::io::Write;
use std::process::ExitCode;

use anyhow::ensure;
pub(super) use case::Case;
use coverage::Coverage;
use pintle_files::{CompileOptions, Diagnostic, Diagnostics, Finder, Manifest, Source};
use rayon::prelude::*;
use render::{Format, Row};
use selector::Selector;

use super::flags::{Git, Logging};
use crate::output::{self, diagnostics};

/// How many tests run between two printings of their results.
const BATCH: usize = 32;

const EVERYTHING: &str = "policy=*,rule=*,resource=*";

const EXAMPLES: &str = "Examples:
  pintle test .
  pintle test . --strict --test-case-selector policy=require-labels
  pintle test https://github.com/kyverno/policies/pod-security --git-branch main";

/// Run the tests in folders or Git repositories, and compare the results with those that they expect
///
/// Exits with 1 if a test fails or has an error.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// Folders or Git repositories to search for test files, or the files themselves
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<String>,
    /// The name of the test files
    #[arg(short, long, default_value = "kyverno-test.yaml", value_name = "NAME")]
    file_name: String,
    /// Check only the expectations that match; each part may hold wildcards
    #[arg(short, long, default_value = EVERYTHING, value_name = "SELECTOR")]
    test_case_selector: Selector,
    /// Print the results of all tests as one document, and everything else on standard error
    #[arg(short, long, value_name = "FORMAT")]
    output_format: Option<Format>,
    /// Show only the expectations that failed
    #[arg(long)]
    fail_only: bool,
    /// Add messages and differences to the results
    #[arg(long)]
    detailed_results: bool,
    /// Also fail a `pass` that no rule answered, and a messageExpression with an error, which otherwise give warnings
    #[arg(long)]
    strict: bool,
    /// Fail if a policy or an exception has a deprecated field or version
    #[arg(long)]
    warnings_as_errors: bool,
    /// Fail if there are no tests
    #[arg(long)]
    require_tests: bool,
    /// Also show, for each rule, which results the tests have checked
    #[arg(long)]
    coverage: bool,
    /// Run again whenever a file of a test changes
    #[arg(short, long)]
    watch: bool,
    /// Let policies read image registries, with Docker's credentials
    #[arg(long)]
    registry: bool,
    /// Print no colour; so does setting NO_COLOR
    #[arg(long)]
    remove_color: bool,
    #[command(flatten)]
    git: Git,
    #[command(flatten)]
    logging: Logging,
}

/// All that running one test came to.
#[derive(Default)]
struct Report {
    /// What was loaded, in Kyverno's words. Empty if the test did not run.
    log: String,
    rows: Vec<Row>,
    diagnostics: Diagnostics,
    coverage: Coverage,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    if args.remove_color {
        output::remove_color();
    }
    super::watch::run(args.watch, &args.git, |finder| run_all(&args, finder))
}

fn run_all(args: &Args, finder: &Finder) -> anyhow::Result<ExitCode> {
    let mut found = Diagnostics::default();
    let files = finder.files_named(&args.paths, &args.file_name, &mut found);
    let tests: Vec<_> = files.iter().flat_map(|file| read(file, &mut found)).collect();
    diagnostics::print(&found)?;
    let mut notes = if args.output_format.is_some() {
        output::stderr()
    } else {
        output::stdout()
    };
    if tests.is_empty() {
        diagnostics::refuse(found.errors())?;
        writeln!(notes, "\nNo test yamls available")?;
        ensure!(!args.require_tests, "no tests found");
        return Ok(ExitCode::SUCCESS);
    }

    let (mut rows, mut coverage, mut errors) = (Vec::new(), Coverage::default(), found.errors());
    let progress = output::progress("tests");
    for batch in tests.chunks(BATCH) {
        let reports: Vec<_> = batch
            .par_iter()
            .map(|test| run_one(test, args, finder))
            .inspect(|_| progress.advance(1))
            .collect();
        for report in reports {
            progress.suspend(|| print(&report, args, &mut notes))?;
            errors += report.diagnostics.errors();
            coverage.merge(report.coverage);
            rows.extend(report.rows);
        }
    }
    drop(progress);

    diagnostics::refuse(if rows.is_empty() { errors } else { 0 })?;
    let (total, failed) = (rows.len(), rows.iter().filter(|row| !row.passed).count());
    if args.coverage {
        coverage.write(&mut notes)?;
    }
    if args.fail_only {
        rows.retain(|row| !row.passed);
        writeln!(notes, "\nTest Summary: {failed} out of {total} tests failed\n")?;
    } else {
        writeln!(
            notes,
            "\nTest Summary: {} tests passed and {failed} tests failed\n",
            total - failed
        )?;
    }
    match args.output_format {
        Some(format) => format.write(&rows, args.detailed_results, &mut output::stdout_as(format.syntax()))?,
        None if args.fail_only && failed > 0 => {
            writeln!(notes, "Aggregated Failed Test Cases : ")?;
            render::table(&rows, args.detailed_results).write(&mut notes)?;
        }
        None => {}
    }
    ensure!(failed == 0, "{failed} tests failed");
    diagnostics::refuse(errors)?;
    Ok(ExitCode::SUCCESS)
}

/// The tests in a file. One that was emptied by mistake must not look like one whose tests pass.
fn read(file: &Source, found: &mut Diagnostics) -> Vec<Manifest> {
    let errors = found.errors();
    let tests = file.values(found);
    if tests.is_empty() && found.errors() == errors {
        found.push(Diagnostic::error(file.name.clone(), "there is no test in this file").into_warning());
    }
    tests
}

/// A test with all its expectations, unless it has an error or expects nothing.
pub(super) fn load(test: &Manifest, finder: &Finder) -> Option<Case> {
    Case::load(
        test,
        finder,
        &EVERYTHING.parse().ok()?,
        CompileOptions::default(),
        &mut Diagnostics::default(),
    )
}

fn run_one(test: &Manifest, args: &Args, finder: &Finder) -> Report {
    let mut report = Report::default();
    let options = CompileOptions {
        deny_deprecated: args.warnings_as_errors,
        ..CompileOptions::default()
    };
    if let Some(mut case) = Case::load(test, finder, &args.test_case_selector, options, &mut report.diagnostics) {
        case.scene.registry = args.registry;
        report.log = case.log();
        report.coverage = Coverage::of(&case.policies);
        expect::check(&case, args.strict, &mut report);
        checks::check(&case, &mut report);
    }
    report
}

fn print(report: &Report, args: &Args, notes: &mut dyn Write) -> std::io::Result<()> {
    let mut text = output::printable(&report.log).into_owned().into_bytes();
    if args.output_format.is_none() && !args.fail_only && !report.rows.is_empty() {
        writeln!(text)?;
        render::table(&report.rows, args.detailed_results).write(&mut text)?;
        writeln!(text)?;
    }
    notes.write_all(&text)?;
    diagnostics::print(&report.diagnostics)
}
