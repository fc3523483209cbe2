//! `--table`: a row for each outcome. The widest sets the columns, so the rows wait in a spool.

use std::io::{self, BufRead, Write};

use anstyle::Style;
use pintle_engine::Status;
use pintle_value::{Value, json};

use super::{Counting, Evaluated, Renderer, Totals};
use crate::output::Spool;
use crate::output::style::{self, NAME, PLAIN};
use crate::output::table::{Layout, Table};

pub(super) struct Rows {
    counting: Counting,
    layout: Layout,
    count: usize,
    /// A line for each row: the texts of its cells, in JSON.
    rows: Spool,
}

impl Rows {
    pub(super) fn new(counting: Counting, with_messages: bool) -> Self {
        Self {
            counting,
            layout: Table::of_results(with_messages).layout(),
            count: 0,
            rows: Spool::default(),
        }
    }
}

impl Renderer for Rows {
    fn add(&mut self, evaluated: &Evaluated) -> io::Result<()> {
        let label = evaluated.label();
        for outcome in evaluated.object_results.outcomes() {
            self.count += 1;
            let (initial, rest) = self.counting.status(outcome).as_str().split_at(1);
            let texts = [
                &self.count.to_string(),
                outcome.policy.id.key().as_str(),
                outcome.rule_name(),
                label.trim_start_matches('/'),
                &(initial.to_uppercase() + rest),
                "",
                &outcome.verdict.message,
            ]
            .map(Value::from);
            let texts = Value::array(texts.into_iter().take(self.layout.columns()));
            self.layout.fit(&cells(&texts));
            writeln!(self.rows, "{texts}")?;
        }
        Ok(())
    }

    fn finish(&mut self, totals: &Totals, out: &mut dyn Write) -> io::Result<()> {
        totals.write_heading(out)?;
        self.layout.write(
            out,
            self.rows
                .read_back()?
                .lines()
                .map(|line| Ok(cells(&json::parse(line?)?))),
        )?;
        totals.write_summary(out)
    }
}

fn cells(texts: &Value) -> Vec<(Style, String)> {
    let status = Status::ALL
        .into_iter()
        .find(|status| status.as_str().eq_ignore_ascii_case(texts[4].text()));
    let styles = [PLAIN, NAME, NAME, PLAIN, status.map_or(PLAIN, style::of), PLAIN, PLAIN];
    styles
        .into_iter()
        .zip(texts.items().iter().map(|text| text.text().to_owned()))
        .collect()
}
