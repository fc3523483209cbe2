//! `--explain`

use std::io::{self, BufWriter, Write};

use pintle_explain::{Documents, Explanation, Run};
use pintle_files::{Manifest, Policies};
use pintle_policy::Entry;

use super::args::{Args, Format};
use super::subjects::Subject;
use crate::commands::explain;
use crate::output;

pub(super) struct Explanations<'a> {
    rules: Vec<&'a Entry>,
    documents: Documents<'a>,
    /// Whether standard output is for a program to read, and so no place for these.
    is_aside: bool,
}

impl<'a> Explanations<'a> {
    pub(super) fn new(args: &Args, policies: &'a Policies, exceptions: &'a [Manifest]) -> anyhow::Result<Self> {
        let is_aside = args.output.stdin
            || args.output.policy_report
            || args.exceptions.generate_exceptions
            || matches!(args.output.output_format, Format::Sarif | Format::Github);
        let rules = explain::shown(policies.set.entries(), &[])?;
        Ok(Self {
            rules,
            documents: Documents::new(policies, exceptions),
            is_aside,
        })
    }

    pub(super) fn write(
        &self,
        Subject {
            resource,
            origin,
            judgement,
            courses,
        }: Subject,
    ) -> io::Result<()> {
        let object = if resource.is_null() { judgement.object } else { resource };
        let run = Run {
            courses,
            refusals: judgement.refusals,
        };
        let explanation = Explanation::new(
            &pintle_explain::Subject::object(object, origin),
            &run,
            &self.rules,
            &self.documents,
        );
        let mut out = BufWriter::new(if self.is_aside {
            output::stderr()
        } else {
            output::stdout()
        });
        explain::text::write(&[explanation], false, &mut out)?;
        writeln!(out)?;
        out.flush()
    }
}
