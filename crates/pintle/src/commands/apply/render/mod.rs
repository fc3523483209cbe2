//! The ways in which `apply` shows its results.

mod annotations;
mod exceptions;
mod report;
mod table;
mod text;

use std::io::{self, Write};

use annotations::Findings;
use pintle_engine::{Outcome, Reason, Status, world};
use pintle_files::Policies;
use pintle_policy::Actions;
use pintle_value::Value;

use super::args::{Args, Format};
use super::evaluate::Evaluated;
use crate::output::{Annotations, Counts, Syntax, sorted, sorted_yaml};

/// Receives the results of each resource in order, and writes nothing until the totals are known.
pub(super) trait Renderer {
    fn add(&mut self, evaluated: &Evaluated) -> io::Result<()>;
    fn finish(&mut self, totals: &Totals, out: &mut dyn Write) -> io::Result<()>;

    fn syntax(&self) -> Syntax {
        Syntax::Text
    }
}

pub(super) fn choose<'a>(args: &Args, policies: &'a Policies) -> Box<dyn Renderer + 'a> {
    let output = &args.output;
    let counting = Counting {
        audit_warn: args.outcome.audit_warn,
    };
    let json = output.output_format == Format::Json;
    match output.output_format {
        Format::Sarif => Box::new(Findings {
            counting,
            policies,
            annotations: Annotations::Sarif(Default::default()),
        }),
        Format::Github => Box::new(Findings {
            counting,
            policies,
            annotations: Annotations::Github(Default::default()),
        }),
        _ if output.policy_report => Box::new(report::Reports::new(counting, json)),
        _ if args.exceptions.generate_exceptions => Box::new(exceptions::Exceptions::new(
            counting,
            json,
            args.exceptions.generated_exception_ttl,
        )),
        format if output.table || format == Format::Table => {
            Box::new(table::Rows::new(counting, output.detailed_results))
        }
        _ => Box::new(text::Text::new(counting, !output.writes_resources())),
    }
}

/// Decides what an outcome counts as.
#[derive(Clone, Copy)]
struct Counting {
    audit_warn: bool,
}

impl Counting {
    fn status(self, outcome: &Outcome) -> Status {
        let only_audits = !outcome.actions.is_empty() && !outcome.actions.contains(Actions::DENY);
        match outcome.reported() {
            Status::Fail if self.audit_warn && only_audits => Status::Warn,
            status => status,
        }
    }
}

pub(super) struct Totals {
    counting: Counting,
    pub(super) counts: Counts,
    rules: usize,
    exceptions: usize,
    pub(super) resources: usize,
    pub(super) input_errors: usize,
    /// Whether a rule asked for something that neither the files nor a cluster could give.
    pub(super) lacks_look_up: bool,
}

impl Totals {
    pub(super) fn new(policies: &Policies, audit_warn: bool, input_errors: usize) -> Self {
        let rules = policies.rule_count();
        let exceptions = policies.set.exceptions().len();
        let mut counts = Counts::default();
        policies.invalid.iter().for_each(|_| counts.add(Status::Error));
        Self {
            counting: Counting { audit_warn },
            counts,
            rules,
            exceptions,
            resources: 0,
            input_errors,
            lacks_look_up: false,
        }
    }

    pub(super) fn add(&mut self, evaluated: &Evaluated) {
        self.resources += 1;
        for outcome in evaluated.object_results.outcomes() {
            self.counts.add(self.counting.status(outcome));
            if let Some(Reason::LookUp(error)) = &outcome.verdict.reason {
                self.lacks_look_up |= matches!(**error, world::Error::Unavailable(_));
            }
        }
    }

    fn write_heading(&self, out: &mut dyn Write) -> io::Result<()> {
        let exceptions = if self.exceptions > 0 {
            format!(" with {} exception(s)", self.exceptions)
        } else {
            String::new()
        };
        writeln!(
            out,
            "\nApplying {} policy rule(s) to {} resource(s){exceptions}...",
            self.rules, self.resources
        )
    }

    fn write_summary(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "\n{} ", self.counts)
    }
}

/// One line of JSON, or YAML, with the keys in order.
fn document(value: &Value, json: bool) -> String {
    if json {
        sorted(value).to_string()
    } else {
        sorted_yaml(value)
    }
}
