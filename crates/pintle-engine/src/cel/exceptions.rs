//! Evaluates the PolicyExceptions of a CEL policy, with their conditions and validations.

use std::sync::Arc;

use pintle_policy::cel::{Templates, Validation};
use pintle_policy::{Address, Exception, Guard};
use pintle_value::{Str, format_str};

use super::host::Host;
use super::scope::{ExpressionError, Scope};
use super::{autogen, validate};
use crate::context::Context;
use crate::exemption::Exemption;
use crate::{Status, Verdict};

/// What the exceptions mean for a rule.
pub(super) enum ExceptionResult {
    /// The rule does not run, and this is its verdict.
    Decided(Verdict),
    /// The rule runs. If it fails, its message comes from the exception that was withheld.
    Run(Option<Withheld>),
}

/// An exception whose conditions hold, and whose validations do not.
pub(super) struct Withheld {
    exception: Arc<Exception>,
    /// The `fail` or `error` of the exception's first validation that is not true.
    failure: Verdict,
}

/// Exceptions that only relax the rule go into the scope's `exceptions`.
pub(super) fn check(scope: &Scope<'_>, templates: Option<Templates>) -> ExceptionResult {
    let cx = scope.host.cx;
    let wording = scope.wording();
    if cx.entry.exceptions.is_empty() || wording.dialect.is_embedded {
        return ExceptionResult::Run(None);
    }
    let mut withheld = Vec::new();
    let found = if let Some(Templates::At(template)) = templates {
        let request = &autogen::with_pod_spec(cx.request, template);
        let host = Host::new(Context { request, ..cx }, request);
        find(&Scope::new(&host), &mut withheld)
    } else {
        find(scope, &mut withheld)
    };
    let exemption = match found {
        Ok(exemption) => exemption,
        Err(error) => return ExceptionResult::Decided(*error),
    };
    if let Some(exempted) = wording.exempted(&exemption) {
        return ExceptionResult::Decided(exempted);
    }
    scope.host.set_partial_exceptions(exemption);
    let address = |it: &Withheld| [it.exception.source.namespace(), it.exception.source.name()].map(Str::new);
    ExceptionResult::Run(withheld.into_iter().min_by_key(address))
}

fn find(scope: &Scope<'_>, withheld: &mut Vec<Withheld>) -> Result<Exemption, Box<Verdict>> {
    let host = scope.host;
    let checks_validations = host.cx.entry.policy.id.kind.evaluates_exception_validations();
    // Conditions give an error if the object lacks what they read, so without a name or a namespace all must run.
    let metadata = &host.subject.object()["metadata"];
    let address = || {
        Some(Address {
            namespace: metadata["namespace"].as_str()?,
            name: metadata["name"].as_str()?,
        })
    };
    let found = Exemption::find(host.cx, address, |exception, guard| {
        let Guard::Cel(guard) = guard else { return Ok(false) };
        if !scope.all(&guard.conditions).map_err(|failed| failed.error)? {
            return Ok(false);
        }
        if checks_validations && let Some(failure) = first_failure(exception, &guard.validations, scope) {
            withheld.push(Withheld {
                exception: Arc::clone(exception),
                failure: host.with_look_up_reason(failure),
            });
            return Ok(false);
        }
        Ok(true)
    });
    found.map_err(|cause| Box::new(host.with_look_up_reason(scope.wording().not_evaluated(cause))))
}

/// The first validation that is not true decides.
fn first_failure<'a>(exception: &Exception, validations: &'a [Validation], scope: &Scope<'a>) -> Option<Verdict> {
    validations.iter().enumerate().find_map(|(index, validation)| {
        let expression = &validation.expression;
        let fallback = || {
            format_str!(
                "compensating control at index {index} failed for policy exception {}",
                exception.key()
            )
        };
        match scope.activation.eval_bool(expression) {
            Ok(true) => None,
            Ok(false) => Some(validate::kyverno_failure(validation, fallback, scope)),
            Err(error) => Some(scope.wording().validation_error(&ExpressionError { expression, error })),
        }
    })
}

impl Withheld {
    /// If the rule has failed, says why the exception does not apply, since the user meant it to. An error in the
    /// exception never replaces the failure where errors are ignored: that would grant the exception after all.
    pub(super) fn explain(self, verdict: Verdict, cx: Context<'_>) -> Verdict {
        if verdict.status != Status::Fail {
            return verdict;
        }
        let exceptions = vec![self.exception];
        if self.failure.status == Status::Error && cx.ignores_errors() {
            return Verdict { exceptions, ..verdict };
        }
        Verdict {
            exceptions,
            properties: verdict.properties,
            validation_index: verdict.validation_index,
            ..self.failure
        }
    }
}
