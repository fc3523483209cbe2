//! `--explain`

use std::io::{self, BufWriter, Write};

use pintle_explain::{Documents, Explanation, Input, Run};
use pintle_files::{Manifest, Policies};
use pintle_policy::Entry;

use super::args::{Args, Format};
use super::evaluate::Evaluated;
use crate::commands::explain;
use crate::output;

pub(super) struct Explanations<'a> {
    rules: Vec<&'a Entry>,
    documents: Documents<'a>,
    /// Explanations go to standard error when standard output is for a program to read.
    to_stderr: bool,
}

impl<'a> Explanations<'a> {
    pub(super) fn new(args: &Args, policies: &'a Policies, exceptions: &'a [Manifest]) -> anyhow::Result<Self> {
        let to_stderr = args.output.stdin
            || args.output.policy_report
            || args.exceptions.generate_exceptions
            || matches!(args.output.output_format, Format::Sarif | Format::Github);
        let rules = explain::shown(policies.set.entries(), &[])?;
        Ok(Self {
            rules,
            documents: Documents::new(policies, exceptions),
            to_stderr,
        })
    }

    pub(super) fn write(&self, evaluated: Evaluated) -> io::Result<()> {
        let Evaluated {
            resource,
            origin,
            object_results,
            rule_traces,
        } = evaluated;
        let object = if resource.is_null() {
            object_results.object
        } else {
            resource
        };
        let run = Run {
            rule_traces,
            refusals: object_results.refusals,
        };
        let explanation = Explanation::new(&Input::object(object, origin), &run, &self.rules, &self.documents);
        let mut out = BufWriter::new(if self.to_stderr {
            output::stderr()
        } else {
            output::stdout()
        });
        explain::text::write(&[explanation], false, &mut out)?;
        writeln!(out)?;
        out.flush()
    }
}
