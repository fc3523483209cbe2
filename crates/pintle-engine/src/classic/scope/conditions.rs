//! Conditions, preconditions and the lists of `foreach`.

use pintle_policy::classic::condition::{Condition, Conditions};
use pintle_policy::classic::context::{ForEach, Gate};
use pintle_policy::classic::template::Template;
use pintle_value::{Array, Value};
use smallvec::SmallVec;

use super::inputs::{self, Inputs};
use super::{Scope, render, trace};
use crate::classic::error::Error;
use crate::classic::operator;

pub(in crate::classic) struct Decision<'c> {
    pub(in crate::classic) holds: bool,
    /// The messages of the conditions that made it so.
    pub(in crate::classic) reasons: SmallVec<[&'c Template; 2]>,
}

/// The result of a body that runs only if its preconditions hold.
pub(in crate::classic) enum Gated<'c, T> {
    Ran(T),
    Skipped(Decision<'c>),
}

impl<T> Gated<'_, T> {
    pub(in crate::classic) fn result(self) -> Option<T> {
        if let Self::Ran(result) = self {
            Some(result)
        } else {
            None
        }
    }
}

pub(in crate::classic) fn test(scope: Scope<'_>, condition: &Condition) -> Result<bool, Error> {
    trace::condition(scope, condition, || {
        let key = render::document(scope, &condition.key)
            .map_err(Error::during("failed to substitute variables in condition key"))?;
        let value = render::document(scope, &condition.value)
            .map_err(Error::during("failed to substitute variables in condition value"))?;
        scope.run.spend(operator::cost(&key, condition.operator, &value))?;
        let holds = operator::holds(&key, condition.operator, &value);
        Ok((key, holds, value))
    })
}

/// Stops at the first condition of `any` that holds, and at the first of `all` that does not.
pub(in crate::classic) fn decide<'c>(scope: Scope<'_>, conditions: &'c Conditions) -> Result<Decision<'c>, Error> {
    trace::decision(scope, conditions, || evaluate(scope, conditions))
}

fn evaluate<'c>(scope: Scope<'_>, conditions: &'c Conditions) -> Result<Decision<'c>, Error> {
    let mut met = SmallVec::new();
    let mut unmet = SmallVec::new();
    let mut some_gives = |list, wanted| -> Result<bool, Error> {
        for condition in <&[Condition]>::into_iter(list) {
            let holds = test(scope, condition)?;
            if !condition.message.is_empty() {
                let messages = if holds { &mut met } else { &mut unmet };
                messages.push(&condition.message);
            }
            if holds == wanted {
                return Ok(true);
            }
        }
        Ok(false)
    };
    let any_holds = some_gives(&conditions.any, true)? || !conditions.needs_any;
    let all_hold = !some_gives(&conditions.all, false)?;
    let holds = any_holds && all_hold;
    Ok(Decision {
        holds,
        reasons: if holds { met } else { unmet },
    })
}

/// Joins a message and a decision's reasons. A part whose variables cannot be resolved is left out.
pub(in crate::classic) fn explain(scope: Scope<'_>, opening: &str, decision: &Decision<'_>) -> String {
    let reasons = decision
        .reasons
        .iter()
        .filter_map(|reason| render::text(scope, reason).ok());
    reasons.fold(opening.to_owned(), |joined, reason| {
        if joined.is_empty() {
            reason.into()
        } else {
            format!("{joined}; {reason}")
        }
    })
}

/// Defines a gate's variables, and runs the body with them if its preconditions hold.
pub(in crate::classic) fn enter<'g, T>(
    scope: Scope<'_>,
    gate: &'g Gate,
    body: impl FnOnce(Scope<'_>) -> Result<T, Error>,
) -> Result<Gated<'g, T>, Error> {
    scope.with_context(&gate.context, |scope| {
        let decision = decide(scope, &gate.preconditions).map_err(Error::during("failed to evaluate preconditions"))?;
        Ok(if decision.holds {
            Gated::Ran(body(scope)?)
        } else {
            Gated::Skipped(decision)
        })
    })
}

/// The elements of a loop. A value that is not a list is its only element.
pub(in crate::classic) fn elements<T>(scope: Scope<'_>, each: &ForEach<T>) -> Result<Array, Error> {
    trace::list(scope, each, || {
        Ok(
            match render::evaluate(scope, &each.list).map_err(Error::during("failed to evaluate list"))? {
                Value::Array(items) => scope.run.spend(items.len()).map(|()| items)?,
                Value::Null => Array::new(),
                single => vec![single].into(),
            },
        )
    })
}

/// As [`elements`], for a check. A list that the request or an element lacks is empty. One that is missing
/// from what was looked up is an error, or removing a deny list would admit everything.
pub(in crate::classic) fn elements_to_check<T>(scope: Scope<'_>, each: &ForEach<T>) -> Result<Array, Error> {
    elements(scope, each).or_else(|error| {
        let is_in_request = |inputs: Inputs| !inputs.has_look_up && !inputs.has_unknown_name;
        if error.is_absent_field() && inputs::of_query(scope, &each.list).is_ok_and(is_in_request) {
            return Ok(Array::new());
        }
        Err(error)
    })
}

/// Runs a loop's body for one element, unless that is null or fails the loop's preconditions.
pub(in crate::classic) fn visit<T, R>(
    scope: Scope<'_>,
    each: &ForEach<T>,
    (index, element): (usize, &Value),
    body: impl FnOnce(Scope<'_>) -> Result<R, Error>,
) -> Result<Option<R>, Error> {
    if element.is_null() {
        return Ok(None);
    }
    trace::element(scope, each, (index, element), || {
        scope.with_element(element, index, |scope| Ok(enter(scope, &each.gate, body)?.result()))
    })
}
