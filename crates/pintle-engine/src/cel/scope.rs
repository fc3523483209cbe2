//! One run of a program: its inputs, its cached variables and its cost budget.

use pintle_cel::{Activation, Error, Program as Expression};

use pintle_policy::cel::{Program, SLOTS};
use pintle_value::{Str, Value};

use super::host::Host;
use super::wording::Wording;
use crate::{Status, Verdict};

pub(super) struct Scope<'a> {
    pub(super) activation: Activation<'a>,
    pub(super) host: &'a Host<'a>,
}

/// An expression that gave no value.
pub(super) struct ExpressionError<'a> {
    pub(super) expression: &'a Expression,
    pub(super) error: Error,
}

impl<'a> Scope<'a> {
    pub(super) fn new(host: &'a Host<'a>) -> Self {
        let mut activation = Activation::new(&host.arena, host);
        activation.bind(SLOTS.object, host.subject.object());
        Self { activation, host }
    }

    pub(super) fn wording(&self) -> Wording<'a> {
        Wording::of(self.host.cx)
    }

    pub(super) fn value(&self, expression: &'a Expression) -> Result<Value, Error> {
        self.activation.eval(expression)
    }

    /// Whether all conditions hold. One that is false settles it, even if another gave an error. For most kinds, an
    /// error also counts as false under `failurePolicy: Ignore`.
    pub(super) fn all(&self, conditions: &'a [Expression]) -> Result<bool, ExpressionError<'a>> {
        let mut first_error = None;
        for expression in conditions {
            match self.activation.eval_bool(expression) {
                Ok(true) => {}
                Ok(false) => return Ok(false),
                Err(error) => first_error = first_error.or(Some(ExpressionError { expression, error })),
            }
        }
        match first_error {
            None => Ok(true),
            Some(_) if self.host.cx.ignores_errors() && self.wording().dialect.skips_ignored_conditions => Ok(false),
            Some(error) => Err(error),
        }
    }

    /// The verdict, if conditions keep the body from running.
    pub(super) fn unmet(&self, conditions: &'a [Expression]) -> Option<Verdict> {
        let wording = self.wording();

        match self.all(conditions) {
            Ok(true) => None,
            Ok(false) => Some(wording.unmet()),
            Err(error) => Some(wording.condition_error(&error)),
        }
    }

    /// Adds audit annotations. An error in one turns a pass into `error`, but never hides a failure.
    pub(super) fn add_audit_annotations(&self, program: &'a Program, mut verdict: Verdict) -> Verdict {
        if !matches!(verdict.status, Status::Pass | Status::Fail) {
            return verdict;
        }
        for (key, expression) in &program.audit_annotations {
            let value = self
                .value(expression)
                .map_err(|error| error.to_string())
                .and_then(|value| match value {
                    Value::String(text) => Ok(text),
                    Value::Null => Ok(Str::default()),
                    other => Err(format!("expected a string or null, found {}", other.type_name())),
                });
            match value {
                Ok(text) if !text.is_empty() => verdict.properties.push((key.clone(), text)),
                Err(cause) if verdict.status == Status::Pass => {
                    return self
                        .wording()
                        .not_evaluated(format!("failed to evaluate auditAnnotation '{key}': {cause}"));
                }
                _ => {}
            }
        }
        verdict
    }
}
