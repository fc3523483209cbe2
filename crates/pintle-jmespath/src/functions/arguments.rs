//! Checks a call's arguments and hands them to the function.

use std::borrow::Cow;

use pintle_value::Value;

use super::types::EXPRESSION;
use crate::ast::{Call, Kind};
use crate::budget::Budget;
use crate::interpreter::Interpreter;
use crate::{Error, LoadError};

/// What a call costs beyond reading its arguments, in steps.
const CALL_STEPS: usize = 8;

/// Arguments that fit the function's signature. One that was left out reads as null.
pub(super) struct Arguments<'a> {
    pub(super) call: &'a Call,
    pub(super) interpreter: &'a Interpreter<'a>,
    values: &'a [Cow<'a, Value>],
}

/// Accounts for the top level of the arguments and of the result. A function that reads deeper, or whose result can
/// be many times the size of its arguments, accounts for that itself, beforehand.
pub(crate) fn invoke(call: &Call, values: &[Cow<Value>], interpreter: &Interpreter) -> Result<Value, Error> {
    let arguments = Arguments {
        call,
        interpreter,
        values,
    };
    let budget = interpreter.budget;
    budget.step(CALL_STEPS)?;
    for (position, (node, value)) in call.arguments.iter().zip(values).enumerate() {
        let expected = call.function.parameter(position);
        budget.scan(value)?;
        match node.kind {
            Kind::Reference(_) if expected.has(EXPRESSION) => {}
            Kind::Reference(_) => return Err(arguments.wrong_type(position, "expref")),
            _ if expected.admits(value) => {}
            _ => return Err(arguments.wrong_type(position, value.type_name())),
        }
    }
    let result = (call.function.body)(&arguments)?;
    budget.allocate(result.text().len())?;
    budget.allocate_items(result.items().len() + 2 * result.entries().len())?;
    match result {
        Value::Float(number) if !number.is_finite() => Err(arguments.fail("the result is not a finite number")),
        result => Ok(result),
    }
}

impl Arguments<'_> {
    pub(super) fn all(&self) -> impl Iterator<Item = &Value> {
        self.values.iter().map(|value| &**value)
    }

    pub(super) fn value(&self, position: usize) -> &Value {
        self.values.get(position).map_or(Value::NULL, |value| value)
    }

    pub(super) fn text(&self, position: usize) -> &str {
        self.value(position).text()
    }

    pub(super) fn number(&self, position: usize) -> f64 {
        self.value(position).as_f64().unwrap_or_default()
    }

    pub(super) fn items(&self, position: usize) -> &[Value] {
        self.value(position).items()
    }

    /// A string, or a number written out.
    pub(super) fn scalar(&self, position: usize) -> Cow<'_, str> {
        spell(self.value(position)).unwrap_or_default()
    }

    /// An argument that will be read in full, or nested in the result.
    pub(super) fn deep(&self, position: usize) -> Result<&Value, Error> {
        self.budget().walk(self.value(position)).map(|()| self.value(position))
    }

    /// Applies the `&expression` at `position` to each of `items`.
    pub(super) fn apply(&self, position: usize, items: &[Value]) -> Result<Vec<Value>, Error> {
        let Some(Kind::Reference(node)) = self.call.arguments.get(position).map(|argument| &argument.kind) else {
            return Err(self.wrong_type(position, self.value(position).type_name()));
        };
        items
            .iter()
            .map(|item| self.interpreter.or_null(node, Some(item)).map(Cow::into_owned))
            .collect()
    }

    pub(super) fn budget(&self) -> &Budget {
        self.interpreter.budget
    }

    pub(super) fn fail(&self, cause: impl Into<LoadError>) -> Error {
        Error::Function {
            name: self.call.function.name,
            cause: cause.into(),
        }
    }

    /// Names the function in the error of `result`.
    pub(super) fn check<T>(&self, result: Result<T, impl Into<LoadError>>) -> Result<T, Error> {
        result.map_err(|cause| self.fail(cause))
    }

    pub(super) fn wrong_type(&self, position: usize, found: &'static str) -> Error {
        Error::Type {
            function: self.call.function,
            position: position + 1,
            found,
        }
    }
}

/// A string, number or boolean as text.
pub(super) fn spell(value: &Value) -> Option<Cow<'_, str>> {
    match value {
        Value::String(text) => Some(Cow::Borrowed(text)),
        Value::Bool(_) | Value::Int(_) | Value::Float(_) => Some(Cow::Owned(value.to_string())),
        _ => None,
    }
}
