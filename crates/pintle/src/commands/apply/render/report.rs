//! `--policy-report`: one ClusterReport for all cluster-wide policies, and a Report for each namespaced one.

use std::collections::BTreeMap;
use std::io::{self, Write};

use jiff::Timestamp;
use pintle_engine::{Outcome, Status};
use pintle_policy::Family;
use pintle_value::{Str, Value, json};

use super::{Counts, Grading, Renderer, Subject, Totals, document};
use crate::output::Spool;

const API_VERSION: &str = "openreports.io/v1alpha1";

pub(super) struct Reports {
    grading: Grading,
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
    pub(super) fn new(grading: Grading, json: bool) -> Self {
        Self { grading, json, now: Timestamp::now(), reports: BTreeMap::new() }
    }
}

impl Renderer for Reports {
    fn add(&mut self, subject: &Subject) -> io::Result<()> {
        for outcome in subject.judgement.outcomes() {
            let (id, status) = (&outcome.policy.id, self.grading.status(outcome));
            let name = if id.namespace.is_empty() { Str::new_inline("merged") } else { id.name.clone() };
            let report = self.reports.entry((id.namespace.clone(), name)).or_default();
            let result = result(outcome, status, &subject.resource, self.now);
            if self.json {
                let comma = if report.counts.iter().any(|(_, count)| count > 0) { "," } else { "" };
                write!(report.results, "{comma}{}", document(&result, true))?;
            } else {
                report.results.write_all(document(&Value::array([result]), false).as_bytes())?;
            }
            report.counts.add(status);
        }
        Ok(())
    }

    fn finish(&mut self, _: &Totals, out: &mut dyn Write) -> io::Result<()> {
        for ((namespace, name), Report { counts, results }) in &mut self.reports {
            let (kind, metadata) = match namespace.as_str() {
                "" => ("ClusterReport", json!({ "name": name })),
                _ => ("Report", json!({ "name": name, "namespace": namespace })),
            };
            let summary = Value::object(counts.iter().map(|(status, count)| (status.as_str(), count)));
            if self.json {
                write!(out, r#"{{"kind":"{kind}","apiVersion":"{API_VERSION}","metadata":{metadata},"source":"","#)?;
                write!(out, r#""summary":{summary},"results":["#)?;
                results.drain_into(out)?;
                writeln!(out, "]}}")?;
            } else {
                let head = document(&json!({ "apiVersion": API_VERSION, "kind": kind, "metadata": metadata }), false);
                writeln!(out, "{}{head}results:", if namespace.is_empty() { "" } else { "---\n" })?;
                results.drain_into(out)?;
                write!(out, "{}", document(&json!({ "source": "", "summary": summary }), false))?;
            }
        }
        Ok(())
    }
}

fn result(outcome: &Outcome, status: Status, resource: &Value, now: Timestamp) -> Value {
    let (policy, verdict) = (&outcome.policy, &outcome.verdict);
    let annotation = |name: &str| policy.source.annotations()[name].text();
    let source = match policy.id.kind.family {
        Family::Classic | Family::Cleanup => "kyverno".to_owned(),
        Family::ValidatingAdmission | Family::MutatingAdmission => policy.id.kind.name.to_owned(),
        _ => format!("Kyverno{}", policy.id.kind.name.trim_start_matches("Namespaced")),
    };
    let mut result = without_empty([
        ("source", source.as_str()),
        ("policy", &policy.id.key()),
        ("rule", outcome.rule_name()),
        ("result", status.as_str()),
        ("message", &verdict.message),
        ("category", annotation("policies.kyverno.io/category")),
        ("severity", annotation("policies.kyverno.io/severity")),
    ]);
    let reference = without_empty([
        ("apiVersion", resource.api_version()),
        ("kind", resource.kind()),
        ("namespace", resource.namespace()),
        ("name", resource.name()),
        ("uid", resource.uid()),
    ]);
    let exceptions: Vec<_> = verdict.exceptions.iter().map(|exception| exception.source.name()).collect();
    let mut properties = without_empty([("process", "background scan"), ("exceptions", &exceptions.join(","))]);
    verdict.properties.iter().for_each(|(name, value)| properties.set(&[name], value));
    result.set(&["properties"], properties);
    result.set(&["resources"], Value::array([reference]));
    result.set(&["scored"], outcome.is_scored());
    result.set(&["timestamp"], Value::object([("seconds", now.as_second()), ("nanos", 0)]));
    result
}

fn without_empty<const N: usize>(fields: [(&str, &str); N]) -> Value {
    Value::object(fields.into_iter().filter(|(_, text)| !text.is_empty()))
}
