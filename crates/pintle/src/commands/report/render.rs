//! Sums or lists a cluster's results.

use std::collections::BTreeMap;
use std::io::{self, Write};

use pintle_engine::Status;
use pintle_value::{Str, Value};

use super::Entry;
use crate::output::style::{self, NAME, PLAIN};
use crate::output::table::Table;
use crate::output::{Counts, Finding, Syntax, junit, sarif, sorted};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(super) enum Grouping {
    Policy,
    Namespace,
    /// No sums: each result has its own row
    Result,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum Format {
    Table,
    Json,
    Junit,
    Sarif,
}

impl Format {
    pub(super) fn syntax(self) -> Syntax {
        match self {
            Self::Table => Syntax::Text,
            Self::Json => Syntax::Json,
            Self::Junit => Syntax::Xml,
            Self::Sarif => Syntax::Json,
        }
    }
}

/// Sums take memory for each group alone; a list holds every result, to sort them.
pub(super) struct Results {
    grouping: Grouping,
    format: Format,
    pub(super) counts: Counts,
    sums: BTreeMap<Str, Counts>,
    /// Each with its resource's `namespace/Kind/name`.
    entries: Vec<(String, Entry)>,
}

impl Results {
    pub(super) fn new(grouping: Grouping, format: Format) -> Self {
        let grouping = if matches!(format, Format::Junit | Format::Sarif) {
            Grouping::Result
        } else {
            grouping
        };
        Self {
            grouping,
            format,
            counts: Counts::default(),
            sums: BTreeMap::new(),
            entries: Vec::new(),
        }
    }

    pub(super) fn add(&mut self, entry: Entry) {
        self.counts.add(entry.status);
        match self.grouping {
            Grouping::Policy => self
                .sums
                .entry(entry.result["policy"].text().into())
                .or_default()
                .add(entry.status),
            Grouping::Namespace => self.sums.entry(entry.namespace).or_default().add(entry.status),
            Grouping::Result => {
                let label = format!(
                    "{}/{}/{}",
                    entry.namespace,
                    entry.resource["kind"].text(),
                    entry.resource["name"].text()
                );
                self.entries.push((label.trim_start_matches('/').to_owned(), entry));
            }
        }
    }

    pub(super) fn write(&mut self, out: &mut dyn Write) -> io::Result<()> {
        self.entries.sort_by(|(left, _), (right, _)| left.cmp(right));
        match self.format {
            Format::Table => {
                if self.grouping == Grouping::Result {
                    self.list()
                } else {
                    self.sums()
                }
                .write(out)?;
                writeln!(out, "\n{}", self.counts)
            }
            Format::Json => writeln!(out, "{:#}", self.json()),
            Format::Junit => junit::write(self.entries.iter().map(case), out),
            Format::Sarif => {
                let mut log = sarif::Log::default();
                self.entries
                    .iter()
                    .filter_map(finding)
                    .try_for_each(|finding| log.add(&finding))?;
                log.write(out)
            }
        }
    }

    fn sums(&self) -> Table {
        let group = if self.grouping == Grouping::Policy {
            "POLICY"
        } else {
            "NAMESPACE"
        };
        let mut table = Table::new(&[group, "PASS", "FAIL", "WARN", "ERROR", "SKIP"]);
        for (name, counts) in &self.sums {
            let cell = |status| {
                (
                    if counts.of(status) > 0 {
                        style::of(status)
                    } else {
                        PLAIN
                    },
                    counts.of(status).to_string(),
                )
            };
            let name = if name.is_empty() { "(cluster)" } else { name };
            table.push([(NAME, name.to_owned())].into_iter().chain(Status::ALL.map(cell)));
        }
        table
    }

    fn list(&self) -> Table {
        let mut table = Table::new(&["RESOURCE", "POLICY", "RULE", "RESULT", "MESSAGE"]);
        for case in self.entries.iter().map(case) {
            let styles = [PLAIN, NAME, NAME, style::of(case.status), PLAIN];
            table.push(
                styles
                    .into_iter()
                    .zip([case.resource, case.policy, case.rule, case.reason, case.message].map(String::from)),
            );
        }
        table
    }

    fn json(&self) -> Value {
        let group = if self.grouping == Grouping::Policy {
            "policy"
        } else {
            "namespace"
        };
        let sums = self
            .sums
            .iter()
            .map(|(name, counts)| Value::object([(group, name.into()), ("summary", counts.summary())]));
        let results = self.entries.iter().map(|(_, entry)| {
            let mut result = entry.result.clone();
            result.set(&["resources"], Value::array([&entry.resource]));
            sorted(&result)
        });
        Value::array(sums.chain(results))
    }
}

fn case((resource, Entry { status, result, .. }): &(String, Entry)) -> junit::Case<'_> {
    let [policy, rule, message] = ["policy", "rule", "message"].map(|field| result[field].text());
    junit::Case {
        policy,
        rule,
        resource,
        status: *status,
        reason: status.as_str(),
        message,
    }
}

/// A cluster's object has no file, so its name stands for one.
fn finding(entry: &(String, Entry)) -> Option<Finding> {
    let junit::Case {
        policy,
        rule,
        resource,
        status,
        message,
        ..
    } = case(entry);
    Some(Finding {
        rule: Finding::rule_id(policy, rule),
        title: None,
        description: None,
        severity: Finding::severity_of(status)?,
        message: format!("{resource}: {message}"),
        file: resource.to_owned(),
        position: None,
    })
}
