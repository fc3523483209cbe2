//! Validations, and the responses that stand in their place for HTTP and Envoy requests.

use pintle_cel::Program as Expression;
use pintle_policy::cel::Validation;
use pintle_value::{Str, Value, format_str};

use super::scope::{ExpressionError, Scope};
use crate::{Status, Verdict, Violation};

/// The most bytes that the API server takes from a `messageExpression`.
const MAX_MESSAGE: usize = 5 * 1024;

/// The first validation that is not true decides. If its error would be ignored, a later one that is false still
/// refuses the request, as in the API server's own policies.
pub(super) fn check<'a>(validations: &'a [Validation], scope: &Scope<'a>) -> Verdict {
    let cx = scope.host.cx;
    let mut unmet = validations.iter().enumerate().filter_map(|(index, validation)| {
        Some(Verdict {
            validation_index: Some(index),
            ..check_one(validation, index, scope)?
        })
    });
    let Some(mut verdict) = unmet.next() else {
        return scope.wording().passed();
    };
    if verdict.status == Status::Error && cx.ignores_errors() {
        verdict = unmet.find(|later| later.status == Status::Fail).unwrap_or(verdict);
    }
    cx.trace.with(|_| unmet.for_each(drop));
    verdict
}

fn check_one<'a>(validation: &'a Validation, index: usize, scope: &Scope<'a>) -> Option<Verdict> {
    let expression = &validation.expression;
    let cx = scope.host.cx;
    match scope.activation.eval_bool(expression) {
        Ok(true) => None,
        Ok(false) => {
            cx.trace.with(super::trace::mark_violation);
            let fallback = || format_str!("CEL expression validation failed at index {index}");
            let verdict = match scope.wording().dialect.is_kubernetes {
                true => failure(validation, kubernetes_message(validation, scope), false),
                false => kyverno_failure(validation, fallback, scope),
            };
            cx.trace.set_message(&verdict.message);
            Some(verdict)
        }
        Err(error) => Some(scope.wording().validation_error(&ExpressionError { expression, error })),
    }
}

fn failure(validation: &Validation, message: Str, has_message_error: bool) -> Verdict {
    let violation = Violation {
        reason: validation.reason.clone(),
        has_message_error,
        ..Violation::default()
    };
    Verdict {
        violation: Some(Box::new(violation)),
        ..Verdict::fail(message)
    }
}

/// A computed message counts only if it is one line of text.
fn kubernetes_message<'a>(validation: &'a Validation, scope: &Scope<'a>) -> Str {
    let computed = validation
        .message_expression
        .as_ref()
        .and_then(|expression| scope.value(expression).ok());
    let computed = computed.as_ref().map(|message| message.text().trim());
    let usable = computed.filter(|message| message.len() <= MAX_MESSAGE && !message.contains('\n'));
    let given = usable
        .into_iter()
        .chain([validation.message.trim()])
        .find(|message| !message.is_empty());
    given.map_or_else(
        || format_str!("failed expression: {}", validation.expression.source().trim()),
        Str::new,
    )
}

/// The verdict for a false validation. `fallback` gives the message if the validation has none.
pub(super) fn kyverno_failure<'a>(
    validation: &'a Validation,
    fallback: impl FnOnce() -> Str,
    scope: &Scope<'a>,
) -> Verdict {
    let computed = validation
        .message_expression
        .as_ref()
        .map(|expression| scope.value(expression));
    let has_message_error = matches!(computed, Some(Err(_)));
    let message = match computed {
        Some(Err(error)) => format_str!("failed to evaluate message expression: {error}"),
        Some(Ok(Value::String(message))) if !message.is_empty() => message,
        _ if !validation.message.is_empty() => validation.message.clone(),
        _ => fallback(),
    };
    failure(validation, message, has_message_error)
}

/// The first response that is not null decides. With none, the policy has no opinion.
pub(super) fn respond<'a>(expressions: &'a [Expression], scope: &Scope<'a>) -> Verdict {
    for expression in expressions {
        match scope.value(expression) {
            Ok(Value::Null) => {}
            Ok(response) => return response_verdict(&response),
            Err(error) => return scope.wording().validation_error(&ExpressionError { expression, error }),
        }
    }
    scope.wording().unmet()
}

fn response_verdict(response: &Value) -> Verdict {
    let denied = &response["denied"];
    let status = &response["status"];
    let reasons = [
        &denied["reason"],
        &status["message"],
        &response["denied_response"]["body"],
    ];
    let reason = reasons.into_iter().map(Value::text).find(|reason| !reason.is_empty());
    match status["code"].as_i64() {
        Some(0) => Verdict::pass("request allowed"),
        None if !response["ok"].is_null() => Verdict::pass("request allowed"),
        None if denied.is_null() => Verdict::error(format_args!("expected a response or null, found {response}")),
        _ => Verdict::fail(reason.unwrap_or("request denied")),
    }
}
