//! The results of tests as a table, JSON, YAML, Markdown or JUnit.

use std::io::{self, Write};

use pintle_engine::Status;
use pintle_test_runner::{Coverage, Loaded, Row};
use pintle_value::{Value, json};

use crate::output::style::{BAD, DOUBTFUL, GOOD, NAME, PLAIN};
use crate::output::table::Table;
use crate::output::{Syntax, counted, indented, junit, sorted, sorted_yaml};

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
            Self::Junit => junit::write(rows.iter().map(junit_case), &mut out)?,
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
            (if row.passed { GOOD } else { BAD }, result(row).into()),
            (PLAIN, row.reason.clone()),
            (PLAIN, row.message.clone()),
        ]);
    }
    table
}

/// Says what a test has loaded, in Kyverno's words.
pub(super) fn loading(loaded: &Loaded, out: &mut dyn Write) -> io::Result<()> {
    writeln!(
        out,
        "Loading test {} ( {} ) ...",
        indented(&loaded.name),
        indented(&loaded.file)
    )?;
    for step in ["values/variables", "policies", "resources", "exceptions"] {
        writeln!(out, "  Loading {step} ...")?;
    }
    let policies = counted(loaded.policies, "policy", "policies");
    let resources = counted(loaded.resources, "resource", "resources");
    let exceptions = counted(loaded.exceptions, "exception", "exceptions");
    writeln!(out, "  Applying {policies} to {resources} with {exceptions} ...")?;
    writeln!(out, "  Checking results ...")
}

pub(super) fn coverage(coverage: &Coverage, out: &mut dyn Write) -> io::Result<()> {
    let mut table = Table::new(&["POLICY", "RULE", "CHECKED", "MISSING"]);
    let mut covered = 0;
    for (policy, name, rule) in coverage.rules() {
        let checked: Vec<_> = rule.checked.iter().map(|status| status.as_str()).collect();
        let missing: Vec<_> = rule.missing().into_iter().map(Status::as_str).collect();
        covered += usize::from(missing.is_empty());
        table.push([
            (NAME, policy.key().into()),
            (PLAIN, name.to_string()),
            (GOOD, checked.join(", ")),
            (if checked.is_empty() { BAD } else { DOUBTFUL }, missing.join(", ")),
        ]);
    }
    writeln!(out)?;
    table.write(out)?;
    writeln!(
        out,
        "\nRule Coverage: {covered} out of {} rules",
        coverage.rules().len()
    )
}

fn records(rows: &[Row], with_messages: bool) -> Value {
    Value::array(rows.iter().zip(1_u64..).map(|(row, id)| {
        let mut record = json!({
            "ID": id,
            "POLICY": row.policy,
            "RULE": row.rule,
            "RESOURCE": row.resource,
            "RESULT": result(row),
            "REASON": row.reason,
        });
        if with_messages {
            record.set(&["Message"], row.message.as_str());
        }
        record
    }))
}

fn junit_case(row: &Row) -> junit::Case<'_> {
    junit::Case {
        policy: &row.policy,
        rule: &row.rule,
        resource: &row.resource,
        status: if row.passed { Status::Pass } else { Status::Fail },
        reason: &row.reason,
        message: &row.message,
    }
}

fn result(row: &Row) -> &'static str {
    if row.passed { "Pass" } else { "Fail" }
}
