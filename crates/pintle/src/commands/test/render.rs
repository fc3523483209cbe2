//! The results of tests as a table, JSON, YAML, Markdown or JUnit.

use std::collections::BTreeMap;
use std::io::{self, Write};

use pintle_value::{Str, Value, json};

use crate::output::style::{BAD, GOOD, NAME, PLAIN};
use crate::output::table::Table;
use crate::output::{printable, sorted, sorted_yaml};

/// One expectation about one resource.
pub(super) struct Row {
    pub(super) policy: Str,
    pub(super) rule: Str,
    pub(super) resource: String,
    pub(super) passed: bool,
    pub(super) reason: String,
    pub(super) message: String,
}

impl Row {
    fn result(&self) -> &'static str {
        if self.passed { "Pass" } else { "Fail" }
    }
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum Format {
    Json,
    Yaml,
    Markdown,
    Junit,
}

impl Format {
    pub(super) fn write(self, rows: &[Row], with_messages: bool, out: &mut dyn Write) -> io::Result<()> {
        let mut out = io::BufWriter::new(out);
        match self {
            Self::Json => writeln!(out, "{:#}", sorted(&records(rows, with_messages)))?,
            Self::Yaml => write!(out, "{}", sorted_yaml(&records(rows, with_messages)))?,
            Self::Markdown => table(rows, with_messages).write_markdown(&mut out)?,
            Self::Junit => write_junit(rows, &mut out)?,
        }
        out.flush()
    }
}

pub(super) fn table(rows: &[Row], with_messages: bool) -> Table {
    let mut table = Table::of_results(with_messages);
    for (row, id) in rows.iter().zip(1..) {
        table.push([
            (PLAIN, u64::to_string(&id)),
            (NAME, row.policy.to_string()),
            (NAME, row.rule.to_string()),
            (PLAIN, row.resource.clone()),
            (if row.passed { GOOD } else { BAD }, row.result().into()),
            (PLAIN, row.reason.clone()),
            (PLAIN, row.message.clone()),
        ]);
    }
    table
}

fn records(rows: &[Row], with_messages: bool) -> Value {
    Value::array(rows.iter().zip(1_u64..).map(|(row, id)| {
        let Row { policy, rule, resource, reason, message, .. } = row;
        let mut record = json!({ "ID": id, "POLICY": policy, "RULE": rule, "RESOURCE": resource, "RESULT": row.result(), "REASON": reason });
        if with_messages {
            record.set(&["Message"], message.as_str());
        }
        record
    }))
}

/// A suite for each policy.
fn write_junit(rows: &[Row], out: &mut dyn Write) -> io::Result<()> {
    let totals = |rows: &[&Row]| {
        format!(r#"tests="{}" failures="{}""#, rows.len(), rows.iter().filter(|row| !row.passed).count())
    };
    let mut suites: BTreeMap<&str, Vec<&Row>> = BTreeMap::new();
    rows.iter().for_each(|row| suites.entry(&row.policy).or_default().push(row));
    writeln!(out, r#"<?xml version="1.0" encoding="UTF-8"?>"#)?;
    writeln!(out, "<testsuites {}>", totals(&Vec::from_iter(rows)))?;
    for (policy, rows) in suites {
        writeln!(out, r#" <testsuite name="{}" {}>"#, xml(policy), totals(&rows))?;
        for row in rows {
            let class = if row.rule.is_empty() { policy } else { &row.rule };
            writeln!(out, r#"  <testcase classname="{}" name="{}">"#, xml(class), xml(&row.resource))?;
            let (reason, message) = (xml(&row.reason), xml(&row.message));
            match row.passed {
                true => writeln!(out, "   <system-out>{reason}\n{message}</system-out>")?,
                false => writeln!(out, r#"   <failure message="{reason}">{message}</failure>"#)?,
            }
            writeln!(out, "  </testcase>")?;
        }
        writeln!(out, " </testsuite>")?;
    }
    writeln!(out, "</testsuites>")
}

fn xml(text: &str) -> String {
    printable(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
