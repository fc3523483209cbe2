//! A report's next state, worked out from its last.

use jiff::Timestamp;
use pintle_policy::matcher::ApiType;
use pintle_value::{Str, Value, json};

use crate::Format;
use crate::result::{self, Content, Results};

/// The label by which reports are known to be ours.
pub(crate) const MANAGED_BY_SELECTOR: &str = "app.kubernetes.io/managed-by=kyverno";
/// The most bytes of results in one report. By default etcd stores no object over 1.5 MiB.
const MAX_BYTES: usize = 1 << 20;
/// The annotation that counts the results which did not fit.
const OMITTED: &str = "reports.kyverno.io/omitted-results";

/// The object that a report is about, as in the report's `scope`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Scope {
    pub(crate) api_version: Str,
    pub(crate) kind: Str,
    pub(crate) namespace: Str,
    pub(crate) name: Str,
    pub(crate) uid: Str,
}

impl Scope {
    pub(crate) fn of(api: &ApiType, object: &Value) -> Self {
        let [namespace, name, uid] = [object.namespace(), object.name(), object.uid()].map(Str::new);
        Self {
            api_version: api.api_version(),
            kind: api.kind.clone(),
            namespace,
            name,
            uid,
        }
    }

    /// `None` for a report that is not named after the one object that it is about.
    pub(crate) fn of_report(report: &Value) -> Option<Self> {
        let [api_version, kind, name, uid] =
            ["apiVersion", "kind", "name", "uid"].map(|key| report["scope"][key].text().into());
        let scope = Self {
            api_version,
            kind,
            namespace: report.namespace().into(),
            name,
            uid,
        };
        (scope.uid == report.name()).then_some(scope)
    }

    pub(crate) fn is(&self, api: &ApiType) -> bool {
        self.kind == api.kind && self.api_version.split_once('/').map_or("", |(group, _)| group) == api.group
    }

    /// A report with no results yet.
    fn empty_report(&self, format: Format) -> Value {
        let api = format.api(!self.namespace.is_empty());
        let owner = json!({"apiVersion": self.api_version, "kind": self.kind, "name": self.name, "uid": self.uid});
        let mut report = json!({
            "apiVersion": api.api_version(),
            "kind": api.kind,
            "metadata": {"name": self.uid, "labels": {"app.kubernetes.io/managed-by": "kyverno"}, "ownerReferences": [owner]},
            "scope": owner,
        });
        if api.namespaced {
            report.set(&["metadata", "namespace"], &self.namespace);
            report.set(&["scope", "namespace"], &self.namespace);
        }
        report
    }
}

/// What to do to a stored report.
#[derive(Debug, PartialEq)]
pub(crate) enum Write {
    Nothing,
    Create(Value),
    Replace(Value),
    Delete,
}

/// Kyverno's order of results.
fn sort_key(result: &Value) -> [&str; 3] {
    ["policy", "rule", "source"].map(|field| result[field].text())
}

/// Puts `fresh` in place of the stored results with the same keys. A result that says what it said before keeps its
/// timestamp, so time alone never causes a write.
pub(crate) fn revise(stored: Option<&Value>, scope: &Scope, fresh: &Results, format: Format, now: Timestamp) -> Write {
    let mut merged = stored.map(result::stored).unwrap_or_default();
    let replaces_all = merged.keys().all(|key| fresh.contains_key(key));
    for (key, results) in fresh {
        let before = merged.remove(key).unwrap_or_default();
        merged.insert(
            key.clone(),
            results.iter().map(|result| stamped(result, &before, now)).collect(),
        );
    }
    let mut results: Vec<Value> = merged.into_values().flatten().collect();
    results.sort_by(|left, right| sort_key(left).cmp(&sort_key(right)));
    let omitted = truncate(&mut results);
    let unchanged = |stored: &Value| stored["results"].items() == results;
    let mut report = match stored {
        None if results.is_empty() => return Write::Nothing,
        Some(_) if results.is_empty() => return Write::Delete,
        Some(stored) if unchanged(stored) => return Write::Nothing,
        Some(stored) => stored.clone(),
        None => scope.empty_report(format),
    };
    if omitted > 0 {
        report.set(&["metadata", "annotations", OMITTED], omitted.to_string());
    } else if replaces_all {
        report.unset(&["metadata", "annotations", OMITTED]);
    }
    report.set(&["summary"], result::summary(&results));
    report.set(&["results"], results);
    if stored.is_some() {
        Write::Replace(report)
    } else {
        Write::Create(report)
    }
}

/// The stored result that says the same, or else this one with the present time.
fn stamped(result: &Value, before: &[Value], now: Timestamp) -> Value {
    if let Some(stored) = before.iter().find(|stored| Content::of(stored) == Content::of(result)) {
        return stored.clone();
    }
    let mut result = result.clone();
    result.set(
        &["timestamp"],
        Value::object([("seconds", now.as_second()), ("nanos", 0)]),
    );
    result
}

/// Leaves out results until the rest fit, passes and skips before the others. Gives how many it left out.
fn truncate(results: &mut Vec<Value>) -> usize {
    let count = results.len();
    let mut excess = results.iter().map(size).sum::<usize>().saturating_sub(MAX_BYTES);
    for harmless_only in [true, false] {
        results.reverse();
        results.retain(|result| {
            let kept = excess == 0 || (harmless_only && !matches!(result["result"].text(), "pass" | "skip"));
            excess -= if kept { 0 } else { size(result).min(excess) };
            kept
        });
        results.reverse();
    }
    count - results.len()
}

fn size(result: &Value) -> usize {
    result.to_string().len() + 1
}

#[cfg(test)]
mod tests {
    use super::*;

    fn result(policy: &str, status: &str, message: &str) -> Value {
        json!({"source": "kyverno", "policy": policy, "rule": "r", "result": status, "message": message})
    }

    fn revised(stored: Option<&Value>, fresh: &Results, second: i64) -> Write {
        let pod = json!({"metadata": {"namespace": "shop", "name": "web", "uid": "1"}});
        let scope = Scope::of(&ApiType::new("v1", "Pod", "pods", true), &pod);
        revise(
            stored,
            &scope,
            fresh,
            Format::WorkingGroup,
            Timestamp::from_second(second).unwrap(),
        )
    }

    fn keyed(results: Vec<Value>) -> Results {
        result::stored(&Value::object([("results", results)]))
    }

    fn created(results: Vec<Value>) -> Value {
        let Write::Create(report) = revised(None, &keyed(results), 1) else {
            panic!("nothing was created")
        };
        report
    }

    #[test]
    fn time_alone_causes_no_write() {
        let report = created(vec![result("a", "pass", "fine")]);
        assert_eq!(Scope::of_report(&report).unwrap().name, "web");
        assert_eq!(
            revised(Some(&report), &keyed(vec![result("a", "pass", "fine")]), 2),
            Write::Nothing
        );
    }

    #[test]
    fn only_the_evaluated_keys_are_replaced() {
        let report = created(vec![result("b", "pass", "fine"), result("a", "pass", "fine")]);
        let Write::Replace(report) = revised(Some(&report), &keyed(vec![result("b", "fail", "bad")]), 2) else {
            panic!()
        };
        let row = |it: &Value| {
            format!(
                "{} {} {}",
                it["policy"].text(),
                it["result"].text(),
                it["timestamp"]["seconds"]
            )
        };
        assert_eq!(
            report["results"].items().iter().map(row).collect::<Vec<_>>(),
            ["a pass 1", "b fail 2"]
        );
        assert_eq!(
            report["summary"],
            json!({"pass": 1, "fail": 1, "warn": 0, "error": 0, "skip": 0})
        );
    }

    #[test]
    fn a_report_goes_with_its_last_result() {
        let report = created(vec![result("a", "pass", "fine")]);
        let emptied = result::stored(&report)
            .into_keys()
            .map(|key| (key, Vec::new()))
            .collect();
        assert_eq!(
            (revised(Some(&report), &emptied, 2), revised(None, &emptied, 2)),
            (Write::Delete, Write::Nothing)
        );
    }

    #[test]
    fn an_oversized_report_keeps_its_failures_and_counts_the_rest() {
        let message = "x".repeat(8000);
        let all: Vec<_> = (0..200)
            .map(|n| result(&format!("p{n:03}"), ["pass", "fail"][n % 2], &message))
            .collect();
        let report = created(all.clone());
        assert!(report["results"].to_string().len() <= MAX_BYTES);
        assert_eq!(
            (&report["summary"]["fail"], &report["summary"]["pass"]),
            (&Value::Int(100), &Value::Int(29))
        );
        assert_eq!(report.annotations()[OMITTED], "71");
        assert_eq!(revised(Some(&report), &keyed(all), 2), Write::Nothing);
    }
}
