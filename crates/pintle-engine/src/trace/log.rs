//! A trace in the form in which it may be logged.

use pintle_value::Value;

use super::{Kind, RuleTrace, Step};
use crate::Verdict;

/// Keeps the entry for one rule to some kilobytes.
const MAX_LOGGED_STEPS: usize = 50;

impl RuleTrace {
    /// The rule's steps and results, without the values that it read. Parts of expressions and the turns of loops are
    /// left out, since they say little without those values.
    pub fn log_entry(&self) -> Value {
        let is_logged = |step: &&Step| {
            !matches!(
                step.kind,
                Kind::Clause | Kind::Query | Kind::Element | Kind::Conjunction | Kind::Expression
            )
        };
        let mut logged = self.steps.iter().flat_map(Step::walk).filter(is_logged);
        let steps = Value::array(
            logged
                .by_ref()
                .take(MAX_LOGGED_STEPS)
                .map(|step| self.logged_step(step)),
        );
        Value::object([
            ("steps", steps),
            ("truncated", (self.is_cut || logged.next().is_some()).into()),
            ("results", Value::array(self.verdicts.iter().map(logged_result))),
        ])
    }

    fn logged_step(&self, step: &Step) -> Value {
        let mut entry = Value::object([("step", self.secrecy.mask(step.text.trim()).as_ref())]);
        if let Some(path) = &step.at {
            entry.set(&["at"], path.to_string());
        }
        // The text of an error may quote a value.
        if step.error.is_some() {
            entry.set(&["result"], "error");
        } else if let Some(holds) = step.holds {
            entry.set(&["result"], holds);
        }
        entry
    }
}

fn logged_result(verdict: &Verdict) -> Value {
    let mut entry = Value::object([("result", verdict.status.as_str())]);
    if let Some(reason) = &verdict.reason {
        entry.set(&["reason"], reason.as_str());
    }
    entry
}
