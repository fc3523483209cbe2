//! The steps of a classic rule: its variables, conditions and loops.
//!
//! Each function runs the work that it is given, and does nothing else unless the evaluation is traced.

use pintle_jmespath::Expression;
use pintle_policy::classic::Body;
use pintle_policy::classic::condition::{Condition, Conditions};
use pintle_policy::classic::context::{Entry, ForEach};
use pintle_value::{Array, Path, Value};

use super::Scope;
use super::conditions::{self, Decision};
use crate::classic::error::Error;
use crate::trace::{Kind, Step, Trace, Tracer};

/// Notes that the expression which is running has read a variable.
#[inline]
pub(in crate::classic) fn input(scope: Scope<'_>, name: &str, value: Option<&Value>) {
    scope.tracer().with(|trace| {
        trace.amend(|step| {
            if matches!(step.kind, Kind::Query) && step.inputs.iter().all(|(known, _)| known != name) {
                step.inputs.extend(value.map(|value| (name.into(), value.clone())));
            }
        });
    });
}

/// Without a `document`, the expression reads the variables.
#[inline]
pub(in crate::classic) fn query<E: std::fmt::Display>(
    scope: Scope<'_>,
    expression: &Expression,
    document: Option<&Value>,
    work: impl FnOnce() -> Result<Value, E>,
) -> Result<Value, E> {
    let step = || Step::new(Kind::Query, expression.source().trim());
    scope.tracer().step(step, work, |result, step, trace| {
        step.set_result(result.as_ref());
        let variables = Value::object(std::mem::take(&mut step.inputs));
        let root = document.unwrap_or(&variables);
        for path in expression.root_paths() {
            let keys: Path = path.keys().map(|key| pintle_value::Step::Key(key.into())).collect();
            step.field = step.field.take().or_else(|| trace.field(root, &keys));
        }
    })
}

#[inline]
pub(in crate::classic) fn entry(
    scope: Scope<'_>,
    entry: &Entry,
    work: impl FnOnce() -> Result<Option<Value>, Error>,
) -> Result<Option<Value>, Error> {
    let step = || Step::new(Kind::Variable, entry.name.as_str()).at(&entry.at);
    scope.tracer().step(step, work, |result, step, _| {
        match result.as_ref().map(Option::as_ref).transpose() {
            Some(loaded) => step.set_result(loaded),
            None => step.note = Some("its source is not available here"),
        }
    })
}

/// The work gives the key, the answer and the value.
#[inline]
pub(in crate::classic) fn condition<V: AsRef<Value>>(
    scope: Scope<'_>,
    condition: &Condition,
    work: impl FnOnce() -> Result<(V, bool, V), Error>,
) -> Result<bool, Error> {
    let step = || Step::new(Kind::Condition, condition.operator.name()).at(&condition.at);
    let result = scope.tracer().step(step, work, |result, step, _| {
        step.answer(result.as_ref().map(|(_, holds, _)| *holds));
        if let Ok((key, _, value)) = result {
            (step.value, step.expected) = (Some(key.as_ref().clone()), Some(value.as_ref().clone()));
        }
    });
    result.map(|(_, holds, _)| holds)
}

#[inline]
pub(in crate::classic) fn decision<'c>(
    scope: Scope<'_>,
    conditions: &Conditions,
    work: impl FnOnce() -> Result<Decision<'c>, Error>,
) -> Result<Decision<'c>, Error> {
    let is_empty = conditions.any.is_empty() && conditions.all.is_empty();
    let tracer = if is_empty && !denies(conditions) {
        Tracer::default()
    } else {
        scope.tracer()
    };
    let step = || match Step::named_by(Kind::Conditions, &conditions.at) {
        step if denies(conditions) => Step {
            text: "deny".into(),
            ..step
        },
        step => step,
    };
    let work = || {
        let decision = work();
        tracer.with(|trace| note_remaining(scope, conditions, decision.as_ref().is_ok_and(|it| it.holds), trace));
        decision
    };
    tracer.step(step, work, |decision, step, _| {
        step.answer(decision.as_ref().map(|decision| decision.holds));
        if denies(conditions) && step.holds == Some(true) {
            mark_violation(conditions, step);
        }
    })
}

/// Lists the conditions that the decision did not need. Those that may be further reasons to deny are evaluated.
fn note_remaining(scope: Scope<'_>, conditions: &Conditions, holds: bool, trace: &Trace) {
    let mut reached = Vec::new();
    trace.amend(|step| reached.extend(step.steps.iter().map(|step| step.at.clone())));
    let is_left = |condition: &&Condition| !reached.contains(&condition.at.path().cloned());
    for condition in conditions.any.iter().chain(&conditions.all).filter(is_left) {
        if holds && denies(conditions) {
            drop(conditions::test(scope, condition));
        } else {
            let step = Step::new(Kind::Condition, condition.operator.name()).at(&condition.at);
            trace.note(Step {
                note: Some("not evaluated"),
                ..step
            });
        }
    }
}

#[inline]
pub(in crate::classic) fn list<T>(
    scope: Scope<'_>,
    each: &ForEach<T>,
    work: impl FnOnce() -> Result<Array, Error>,
) -> Result<Array, Error> {
    scope.tracer().step(
        || Step::named_by(Kind::Loop, &each.at),
        work,
        |list, step, _| step.set_result(list.clone().map(Value::Array).as_ref()),
    )
}

/// The work gives `None` if the element fails the loop's preconditions.
#[inline]
pub(in crate::classic) fn element<T, R>(
    scope: Scope<'_>,
    each: &ForEach<T>,
    (index, element): (usize, &Value),
    work: impl FnOnce() -> Result<Option<R>, Error>,
) -> Result<Option<R>, Error> {
    let step = || Step::new(Kind::Element, format!("element {index}")).at(&each.at);
    scope.tracer().step(step, work, |result, step, trace| {
        (step.value, step.field) = (Some(element.clone()), trace.field(element, &Path::root()));
        match result {
            Ok(None) => step.note = Some("skipped"),
            Ok(Some(_)) if !matches!(scope.run.program.body, Body::Validate(_)) => {}
            judged => step.answer(judged.as_ref().map(|_| !step.walk().any(|step| step.violates))),
        }
    })
}

fn denies(conditions: &Conditions) -> bool {
    let steps = conditions.at.path().map(Path::steps).unwrap_or_default();
    matches!(steps, [.., pintle_value::Step::Key(key), _] if key == "deny")
}

/// Each condition of `any` that holds is a violation. Those of `all` are one together.
fn mark_violation(conditions: &Conditions, deny: &mut Step) {
    let suffices = |step: &Step| {
        step.holds == Some(true)
            && (conditions
                .any
                .iter()
                .any(|condition| condition.at.path() == step.at.as_ref())
                || (conditions.any.is_empty() && conditions.all.len() == 1))
    };
    if deny.steps.iter().any(suffices) {
        deny.steps
            .iter_mut()
            .filter(|step| suffices(step))
            .for_each(Step::mark_violation);
    } else {
        deny.mark_violation();
    }
}
