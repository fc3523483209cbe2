//! `pintle test`

mod render;

use std::io::Write;
use std::process::ExitCode;

use anyhow::{bail, ensure};
use pintle_files::{Diagnostics, Finder};
pub(super) use pintle_test_runner::{Case, load};
use pintle_test_runner::{Coverage, Options, Report, Row, Selector};
use rayon::prelude::*;
use render::Format;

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
/// Exits with 1 if a test fails or has an error, or if the selector selects nothing.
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
    /// Fail if there are no tests, or if they expect nothing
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

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    if args.remove_color {
        output::remove_color();
    }
    super::watch::run(args.watch, &args.git, |finder| run_all(&args, finder))
}

fn run_all(args: &Args, finder: &Finder) -> anyhow::Result<ExitCode> {
    let mut found = Diagnostics::default();
    let files = finder.files_named(&args.paths, &args.file_name, &mut found);
    let tests: Vec<_> = files
        .iter()
        .flat_map(|file| pintle_test_runner::read(file, &mut found))
        .collect();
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

    let options = Options {
        selector: args.test_case_selector.clone(),
        strict: args.strict,
        deny_deprecated: args.warnings_as_errors,
        registry: args.registry,
    };
    let mut rows = Vec::new();
    let mut coverage = Coverage::default();
    let mut errors = found.errors();
    let progress = output::progress("tests");
    for batch in tests.chunks(BATCH) {
        let reports: Vec<_> = batch
            .par_iter()
            .map(|test| pintle_test_runner::run(test, finder, &options))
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

    if rows.is_empty() {
        diagnostics::refuse(errors)?;
        if !options.selector.selects_everything() {
            bail!("--test-case-selector selects no expectation, so nothing was checked");
        }
        ensure!(
            !args.strict && !args.require_tests,
            "the tests expect nothing, so nothing was checked"
        );
    }
    if args.coverage {
        render::coverage(&coverage, &mut notes)?;
    }
    let failed = summarize(rows, args, &mut notes)?;
    ensure!(failed == 0, "{failed} tests failed");
    diagnostics::refuse(errors)?;
    Ok(ExitCode::SUCCESS)
}

/// Prints the totals and, if they are asked for, the results of all tests together. Gives the number that failed.
fn summarize(mut rows: Vec<Row>, args: &Args, notes: &mut dyn Write) -> std::io::Result<usize> {
    let total = rows.len();
    let failed = rows.iter().filter(|row| !row.passed).count();
    if args.fail_only {
        rows.retain(|row| !row.passed);
        writeln!(notes, "\nTest Summary: {failed} out of {total} tests failed\n")?;
    } else {
        let passed = total - failed;
        writeln!(
            notes,
            "\nTest Summary: {passed} tests passed and {failed} tests failed\n"
        )?;
    }
    if let Some(format) = args.output_format {
        format.write(&rows, args.detailed_results, &mut output::stdout_as(format.syntax()))?;
    } else if args.fail_only && failed > 0 {
        writeln!(notes, "Aggregated Failed Test Cases : ")?;
        render::table(&rows, args.detailed_results).write(notes)?;
    }
    Ok(failed)
}

fn print(report: &Report, args: &Args, notes: &mut dyn Write) -> std::io::Result<()> {
    let mut text = Vec::new();
    if let Some(loaded) = &report.loaded {
        render::loading(loaded, &mut text)?;
    }
    if args.output_format.is_none() && !args.fail_only && !report.rows.is_empty() {
        writeln!(text)?;
        render::table(&report.rows, args.detailed_results).write(&mut text)?;
        writeln!(text)?;
    }
    notes.write_all(&text)?;
    diagnostics::print(&report.diagnostics)
}
