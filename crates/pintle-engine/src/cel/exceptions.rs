//! Asks a rule's exceptions whether a request is exempt.

use std::sync::Arc;

use pintle_policy::cel::{Templates, Validation};
use pintle_policy::{Address, Exception, Family, Guard};
use pintle_value::{Str, format_str};

use super::host::Host;
use super::scope::{Fault, Scope};
use super::{autogen, validate};
use crate::context::Context;
use crate::exemption::Exemption;
use crate::{Status, Verdict};

/// What the exceptions mean for a rule.
pub(super) enum Answer {
    /// The rule does not run, and this is its verdict.
    Decided(Verdict),
    /// The rule runs. If it fails, the failure is put down to the exception that was withheld.
    Run(Option<Withheld>),
}

/// An exception whose conditions hold, and whose validations do not.
pub(super) struct Withheld {
    exception: Arc<Exception>,
    /// A failure or an error.
    objection: Verdict,
}

/// Exceptions that only relax the rule go into the scope's `exceptions`.
pub(super) fn consult(scope: &Scope<'_>, templates: Option<Templates>) -> Answer {
    let (cx, wording) = (scope.host.cx, scope.wording());
    if cx.entry.exceptions.is_empty() || wording.dialect.is_embedded {
        return Answer::Run(None);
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
        Err(error) => return Answer::Decided(*error),
    };
    if let Some(exempted) = wording.exempted(&exemption) {
        return Answer::Decided(exempted);
    }
    scope.host.relax(exemption);
    let address = |it: &Withheld| [it.exception.source.namespace(), it.exception.source.name()].map(Str::new);
    Answer::Run(withheld.into_iter().min_by_key(address))
}

fn find(scope: &Scope<'_>, withheld: &mut Vec<Withheld>) -> Result<Exemption, Box<Verdict>> {
    let host = scope.host;
    let heeds_validations = host.cx.entry.policy.id.kind.family == Family::Validating;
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
        if !scope.all(&guard.conditions).map_err(|fault| fault.error)? {
            return Ok(false);
        }
        if heeds_validations && let Some(objection) = objection(exception, &guard.validations, scope) {
            withheld.push(Withheld {
                exception: Arc::clone(exception),
                objection: host.attribute(objection),
            });
            return Ok(false);
        }
        Ok(true)
    });
    found.map_err(|cause| Box::new(host.attribute(scope.wording().not_evaluated(cause))))
}

/// The first validation that is not true decides.
fn objection<'a>(exception: &Exception, validations: &'a [Validation], scope: &Scope<'a>) -> Option<Verdict> {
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
            Err(error) => Some(scope.wording().validation_fault(&Fault { expression, error })),
        }
    })
}

impl Withheld {
    /// The user meant the exception to apply, and so is told why it does not.
    pub(super) fn explain(self, verdict: Verdict) -> Verdict {
        if verdict.status != Status::Fail {
            return verdict;
        }
        let Verdict {
            properties,
            validation_index,
            ..
        } = verdict;
        Verdict {
            exceptions: vec![self.exception],
            properties,
            validation_index,
            ..self.objection
        }
    }
}
