//! `--policy-report`: one ClusterReport for all cluster-wide policies, and a Report for each namespaced one.

use std::collections::BTreeMap;
use std::io::{self, Write};

use jiff::Timestamp;
use pintle_engine::{Outcome, Status};

use pintle_value::{Str, Value, json};

use super::{Counting, Evaluated, Renderer, Totals, document};
use crate::output::{Counts, Spool, Syntax};

const API_VERSION: &str = "openreports.io/v1alpha1";

pub(super) struct Reports {
    counting: Counting,
    json: bool,
    now: Timestamp,
    /// By namespace and name. The cluster's has no namespace, and so comes first.
    reports: BTreeMap<(Str, Str), Report>,
}

#[derive(Default)]
struct Report {
    counts: Counts,
    /// The items of `results`, already in the output's format.
    results: Spool,
}

impl Reports {
    pub(super) fn new(counting: Counting, json: bool) -> Self {
        Self {
            counting,
            json,
            now: Timestamp::now(),
            reports: BTreeMap::new(),
        }
    }
}

impl Renderer for Reports {
    fn add(&mut self, evaluated: &Evaluated) -> io::Result<()> {
        for outcome in evaluated.object_results.outcomes() {
            let id = &outcome.policy.id;
            let status = self.counting.status(outcome);
            let name = if id.namespace.is_empty() {
                Str::new_inline("merged")
            } else {
                id.name.clone()
            };
            let report = self.reports.entry((id.namespace.clone(), name)).or_default();
            let result = result(outcome, status, &evaluated.resource, self.now);
            if self.json {
                let comma = if report.counts.total() > 0 { "," } else { "" };
                write!(report.results, "{comma}{}", document(&result, true))?;
            } else {
                report
                    .results
                    .write_all(document(&Value::array([result]), false).as_bytes())?;
            }
            report.counts.add(status);
        }
        Ok(())
    }

    fn syntax(&self) -> Syntax {
        if self.json { Syntax::Json } else { Syntax::Text }
    }

    fn finish(&mut self, _: &Totals, out: &mut dyn Write) -> io::Result<()> {
        for ((namespace, name), Report { counts, results }) in &mut self.reports {
            let (kind, metadata) = match namespace.as_str() {
                "" => ("ClusterReport", json!({ "name": name })),
                _ => ("Report", json!({ "name": name, "namespace": namespace })),
            };
            let summary = counts.summary();
            if self.json {
                write!(
                    out,
                    r#"{{"kind":"{kind}","apiVersion":"{API_VERSION}","metadata":{metadata},"source":"","#
                )?;
                write!(out, r#""summary":{summary},"results":["#)?;
                results.drain_into(out)?;
                writeln!(out, "]}}")?;
            } else {
                let head = document(
                    &json!({ "apiVersion": API_VERSION, "kind": kind, "metadata": metadata }),
                    false,
                );
                writeln!(out, "{}{head}results:", if namespace.is_empty() { "" } else { "---\n" })?;
                results.drain_into(out)?;
                write!(out, "{}", document(&json!({ "source": "", "summary": summary }), false))?;
            }
        }
        Ok(())
    }
}

fn result(outcome: &Outcome, status: Status, resource: &Value, now: Timestamp) -> Value {
    let reference = [
        ("apiVersion", resource.api_version()),
        ("kind", resource.kind()),
        ("namespace", resource.namespace()),
        ("name", resource.name()),
        ("uid", resource.uid()),
    ];
    let mut result = pintle_reports::result::render(outcome);
    result.set(&["result"], status.as_str());
    result.set(
        &["resources"],
        Value::array([Value::object(reference.into_iter().filter(|(_, it)| !it.is_empty()))]),
    );
    result.set(
        &["timestamp"],
        Value::object([("seconds", now.as_second()), ("nanos", 0)]),
    );
    result
}
