//! Runs the tests in users' `kyverno-test.yaml` files, and records the results for new ones.
//!
//! A test names policies, resources and the results that it expects. Each resource goes through the same `admit` as in
//! the webhook, and each expectation gives one [`Row`] for every result that it is about. An expectation that names
//! something which the test does not have always fails.
//!
//! Nothing is printed or written here. The network is used only where a policy calls something that the test does not
//! mock, such as a registry.
//!
//! Internal to Pintle: this crate is not a stable API.

mod case;
mod catalog;
mod checks;
mod compare;
mod coverage;
mod environment;
mod expect;
mod input;
mod item;
mod record;
mod selector;

pub use case::{Case, Loaded};
pub use coverage::{Coverage, RuleCoverage};
use pintle_files::{Diagnostic, Diagnostics, Finder, Manifest, Source};
use pintle_value::Str;
pub use record::record;
pub use selector::Selector;

/// How to run a test.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub selector: Selector,
    /// Whether an expectation fails if it could be checked only in part. Otherwise it gives a warning.
    pub strict: bool,
    /// Whether a deprecated field or version in a policy is an error.
    pub deny_deprecated: bool,
    /// Whether policies may read image registries with Docker's credentials.
    pub registry: bool,
}

/// The results of one test.
#[derive(Default)]
pub struct Report {
    /// `None` if the test did not run.
    pub loaded: Option<Loaded>,
    pub rows: Vec<Row>,
    pub diagnostics: Diagnostics,
    pub coverage: Coverage,
}

/// Whether one expectation holds for one resource.
pub struct Row {
    pub policy: Str,
    pub rule: Str,
    pub resource: String,
    pub passed: bool,
    pub reason: String,
    pub message: String,
}

/// The tests in a file. An empty file gives a warning, so that it does not look like one whose tests pass.
pub fn read(file: &Source, found: &mut Diagnostics) -> Vec<Manifest> {
    let errors_before = found.errors();
    let tests = file.values(found);
    if tests.is_empty() && found.errors() == errors_before {
        found.push(Diagnostic::error(file.name.clone(), "there is no test in this file").into_warning());
    }
    tests
}

/// Loads a test without running it. Gives `None` if it has an error or expects nothing.
pub fn load(test: &Manifest, finder: &Finder) -> Option<Case> {
    Case::load(test, finder, &Options::default(), &mut Diagnostics::default())
}

/// Runs one of the tests that [`read`] gave.
pub fn run(test: &Manifest, finder: &Finder, options: &Options) -> Report {
    let mut report = Report::default();
    if let Some(case) = Case::load(test, finder, options, &mut report.diagnostics) {
        report.loaded = Some(case.loaded());
        report.coverage = Coverage::of(&case.policies);
        expect::check(&case, options.strict, &mut report);
        checks::check(&case, &mut report);
    }
    report
}
