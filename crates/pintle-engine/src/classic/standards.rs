//! Runs the `validate` rules that have a language of their own: `podSecurity` and `assert`.

use pintle_policy::assert::Tree;
use pintle_policy::pod_security::PodSecurity;
use pintle_policy::{Guard, Reads};
use pintle_value::{Value, format_str};

use super::error::Error;
use super::scope::Scope;
use super::trace::findings;
use crate::exemption::Exemption;
use crate::pod_security::Violations;
use crate::{Origin, Reason, Verdict, assert};

/// Exceptions that exclude controls skip the rule only if they cover all that it finds.
pub(super) fn pod_security(rule: &PodSecurity, exemption: &Exemption, scope: Scope<'_>) -> Result<Verdict, Error> {
    let cx = scope.run.cx;
    let mut violations = Violations::find(rule, cx.request.object()).map_err(Error::invalid)?;
    if violations.is_empty() {
        return Ok(Verdict::pass(rule.passed.clone()));
    }
    exclude(&mut violations, exemption);
    if violations.is_empty() {
        let keys: Vec<_> = exemption.0.iter().map(|exception| exception.key()).collect();
        let message = format!("rule is skipped due to policy exceptions {}", keys.join(", "));
        return Ok(Verdict {
            exceptions: exemption.0.clone(),
            ..Verdict::skip(Reason::Exempted, message)
        });
    }
    cx.trace
        .with(|trace| findings::pod_security(trace, scope, &violations, exemption));
    Ok(violations.verdict(
        &cx.entry.rule.name,
        &cx.policy_access.world().options().default_registry,
    ))
}

/// Takes away what the exceptions' exclusions cover.
pub(super) fn exclude(violations: &mut Violations<'_>, exemption: &Exemption) {
    for guard in exemption.guards() {
        if let Guard::Classic(guard) = guard {
            guard
                .pod_security
                .iter()
                .for_each(|exclusion| violations.exclude(exclusion));
        }
    }
}

pub(super) fn failed_assertions(tree: &Tree, scope: Scope<'_>) -> Result<Vec<String>, Error> {
    let failures = assert::failures(tree, &payload(scope)?, &scope).map_err(Error::invalid);
    failures.map_err(Error::during("failed to apply assertion"))
}

pub(super) fn assert(tree: &Tree, scope: Scope<'_>) -> Result<Verdict, Error> {
    Ok(match failed_assertions(tree, scope)? {
        failures if failures.is_empty() => Verdict::pass(format_str!(
            "Validation rule '{}' passed.",
            scope.run.cx.entry.rule.name
        )),
        failures => {
            scope
                .tracer()
                .with(|trace| findings::assertions(trace, scope, &failures));
            Verdict::fail(failures.join("; "))
        }
    })
}

/// The request, in the shape that assertion trees are written for.
fn payload(scope: Scope<'_>) -> Result<Value, Error> {
    let cx = scope.run.cx;
    let review = scope.variable("request")?.unwrap_or_default();
    let members = |keys: &[&str]| Value::object(keys.iter().map(|key| (*key, &review[*key])));
    let namespace = match cx.request.namespace() {
        name if !name.is_empty() && cx.entry.reads.contains(Reads::NAMESPACE) => {
            cx.policy_access.world().namespace(name)?
        }
        _ => Value::Null,
    };
    let mut payload = members(&["object", "oldObject", "operation", "requestResource"]);
    payload.set(&["admissionInfo"], members(&["userInfo", "roles", "clusterRoles"]));
    payload.set(&["admissionOperation"], cx.request.origin != Origin::Existing);
    payload.set(&["namespaceLabels"], &namespace["metadata"]["labels"]);
    payload.set(&["resourceKind"], &review["kind"]);
    payload.set(&["resourceKind", "subResource"], review["subResource"].text());
    Ok(payload)
}
