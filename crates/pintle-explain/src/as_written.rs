//! Keeps to the clauses that a rule's author wrote. The compiler adds defaults, and autogen the kinds of controllers.

use pintle_engine::trace::{Kind, Step};
use pintle_policy::Entry;
use pintle_value::Value;

use crate::lines::{Line, LineKind};

/// The clauses that have a default.
const IMPLIED: [&str; 4] = ["operations", "objectSelector", "namespaceSelector", "mode"];

/// Whether a step is about a clause that is not in the `document`.
pub(crate) fn is_implied(step: &Step, document: &Value) -> bool {
    matches!(step.kind, Kind::Clause)
        && IMPLIED.contains(&step.text.as_str())
        && step.at.as_ref().and_then(|at| at.find(document)).is_none()
}

/// Says of a derived rule's clauses what was written for Pods, and leaves out those for other controllers.
pub(crate) fn undo_autogen(entry: &Entry, lines: &mut Vec<Line>) {
    let is_about_kind =
        |line: &Line| line.kind == LineKind::Clause && ["kinds", "resources"].contains(&line.text.as_str());
    let is_for_others = |line: &Line| {
        line.steps
            .iter()
            .any(|step| is_about_kind(step) && step.holds == Some(false))
    };
    // A classic rule keeps its filters, while a CEL policy gets a resource rule for each group of controllers.
    let is_multiplied =
        |line: &Line| entry.policy.id.kind.matches_by_resource_rules() && line.text.starts_with("resourceRules[");
    if lines.iter().any(|line| is_multiplied(line) && !is_for_others(line)) {
        lines.retain(|line| !(is_multiplied(line) && is_for_others(line)));
    }
    for line in lines
        .iter_mut()
        .filter(|line| matches!(line.kind, LineKind::Match | LineKind::Clause))
    {
        if is_multiplied(line) {
            line.text = "resourceRules".into();
        }
        if is_about_kind(line) && line.holds == Some(true) {
            line.expected = Some(Value::array([if line.text == "kinds" { "Pod" } else { "pods" }]));
            line.note = Some("autogen adds their controllers");
        }
        undo_autogen(entry, &mut line.steps);
    }
}
