//! The results of tests as a table, JSON, YAML, Markdown or JUnit.

use std::io::{self, Write};

use pintle_engine::Status;
use pintle_value::{Str, Value, json};

use crate::output::style::{BAD, GOOD, NAME, PLAIN};
use crate::output::table::Table;
use crate::output::{Syntax, junit, sorted, sorted_yaml};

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
    fn case(&self) -> junit::Case<'_> {
        let Self {
            policy,
            rule,
            resource,
            reason,
            message,
            ..
        } = self;
        junit::Case {
            policy,
            rule,
            resource,
            status: if self.passed { Status::Pass } else { Status::Fail },
            reason,
            message,
        }
    }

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
    pub(super) fn syntax(self) -> Syntax {
        match self {
            Self::Yaml | Self::Markdown => Syntax::Text,
            Self::Json => Syntax::Json,
            Self::Junit => Syntax::Xml,
        }
    }

    pub(super) fn write(self, rows: &[Row], with_messages: bool, out: &mut dyn Write) -> io::Result<()> {
        let mut out = io::BufWriter::new(out);
        match self {
            Self::Json => writeln!(out, "{:#}", sorted(&records(rows, with_messages)))?,
            Self::Yaml => write!(out, "{}", sorted_yaml(&records(rows, with_messages)))?,
            Self::Markdown => table(rows, with_messages).write_markdown(&mut out)?,
            Self::Junit => junit::write(rows.iter().map(Row::case), &mut out)?,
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
