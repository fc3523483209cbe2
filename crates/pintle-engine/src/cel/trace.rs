//! Turns what CEL reports of its expressions into steps.

use pintle_cel::{Observation, Role, Watcher};
use pintle_value::Value;

use crate::trace::{Kind, Step, Trace};

/// How much of a subexpression's text is kept, in bytes. Each nests in the next, so all of it would be quadratic.
const MAX_TEXT: usize = 240;

impl Watcher for Trace {
    fn enter(&self) -> bool {
        self.begin(Step::new(Kind::Expression, ""))
    }

    fn leave(
        &self,
        Observation {
            place,
            source,
            span,
            role,
            result,
            selection,
        }: Observation<'_>,
    ) {
        self.end(|step| {
            let text = span.text(source);
            let start = text.get(..text.floor_char_boundary(MAX_TEXT)).unwrap_or_default();
            (step.kind, step.text) = match role {
                Role::Whole => (Kind::Cel, source.into()),
                Role::Conjunction => (Kind::Conjunction, start.into()),
                Role::Iteration => (Kind::Element, start.into()),
                Role::Other => (Kind::Expression, start.into()),
            };
            (step.at, step.offset) = (Some(place.clone()), Some(span.start));
            step.field = selection
                .as_ref()
                .and_then(|(variable, keys)| self.field(variable, keys));
            match result {
                Ok(Value::Bool(holds)) => step.holds = Some(holds),
                other => step.set_result(other.as_ref()),
            }
            if role == Role::Iteration {
                step.value = selection.map(|(element, _)| element);
            }
        });
    }
}

/// Marks the parts of the validation that has just been found false that make it so.
pub(super) fn mark_violation(trace: &Trace) {
    trace.amend(|parent| {
        let validation = parent.steps.last_mut();
        validation
            .filter(|step| is_false(step) && !step.walk().any(|step| step.violates))
            .map(mark_parts);
    });
}

fn mark_parts(step: &mut Step) {
    let is_plain = matches!(step.kind, Kind::Expression);
    // In `!has(x) || x.all(...)`, the turns of the loop say more than the whole does.
    let leads_on = |last: &Step| !is_plain || (!matches!(last.kind, Kind::Element) && last.walk().any(is_conjunction));
    match step.steps.as_mut_slice() {
        parts if matches!(step.kind, Kind::Conjunction) && parts.iter().any(is_false) => {
            parts.iter_mut().filter(|part| is_false(part)).for_each(mark_parts);
        }
        [.., last] if is_false(last) && leads_on(last) => mark_parts(last),
        _ => step.mark_violation(),
    }
}

fn is_false(step: &Step) -> bool {
    step.holds == Some(false)
}

fn is_conjunction(step: &Step) -> bool {
    matches!(step.kind, Kind::Conjunction) && is_false(step)
}
