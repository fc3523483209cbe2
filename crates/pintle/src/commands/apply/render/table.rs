//! `--table`: a row for each outcome. The rows stay in memory, since the widest sets the columns.

use std::io::{self, Write};

use super::{Grading, Renderer, Subject, Totals};
use crate::output::style::{self, NAME, PLAIN};
use crate::output::table::Table;

pub(super) struct Rows {
    grading: Grading,
    table: Table,
}

impl Rows {
    pub(super) fn new(grading: Grading, with_messages: bool) -> Self {
        Self { grading, table: Table::of_results(with_messages) }
    }
}

impl Renderer for Rows {
    fn add(&mut self, subject: &Subject) -> io::Result<()> {
        for outcome in subject.judgement.outcomes() {
            let status = self.grading.status(outcome);
            let (initial, rest) = status.as_str().split_at(1);
            self.table.push([
                (PLAIN, (self.table.len() + 1).to_string()),
                (NAME, outcome.policy.id.key().into()),
                (NAME, outcome.rule_name().into()),
                (PLAIN, subject.label().trim_start_matches('/').into()),
                (style::of(status), initial.to_uppercase() + rest),
                (PLAIN, String::new()),
                (PLAIN, outcome.verdict.message.to_string()),
            ]);
        }
        Ok(())
    }

    fn finish(&mut self, totals: &Totals, out: &mut dyn Write) -> io::Result<()> {
        totals.write_heading(out)?;
        self.table.write(out)?;
        totals.write_summary(out)
    }
}
