//! The steps of the checks that give a list of findings: images, Pod security and assertions.

use std::sync::Arc;

use pintle_policy::Guard;
use pintle_value::{Path, Value, patch};

use crate::classic::Scope;
use crate::classic::images::Image;
use crate::exemption::Exemption;
use crate::pod_security::Violations;
use crate::trace::{Kind, Step, Trace};
use crate::{Status, Verdict};

/// `check` is a position in `verifyImages`.
pub(in crate::classic) fn image(trace: &Trace, scope: Scope<'_>, check: usize, image: &Image, verdict: &Verdict) {
    let mut step = Step {
        at: scope.run.program.at.path().map(|at| at.index(check)),
        field: Some(
            image
                .pointer
                .split('/')
                .skip(1)
                .map(|token| step(&patch::unescape(token)))
                .collect(),
        ),
        violates: verdict.status == Status::Fail,
        ..Step::new(Kind::Finding, format!("image {}", image.reference))
    };
    match verdict.status {
        Status::Skip => step.note = Some("skipped"),
        Status::Error => step.error = Some(verdict.message.to_string()),
        status => (step.holds, step.message) = (Some(status == Status::Pass), Some(verdict.message.clone())),
    }
    trace.note(step);
}

/// Beneath each violation is why each exception that applies has not covered it.
pub(in crate::classic) fn pod_security(
    trace: &Trace,
    scope: Scope<'_>,
    violations: &Violations<'_>,
    exemption: &Exemption,
) {
    let mut gaps = Vec::new();
    for exception in &exemption.0 {
        if let Some(Guard::Classic(guard)) = &exception.guard {
            gaps.push((exception, violations.gaps(&guard.pod_security)));
        }
    }
    for (position, (control, field)) in violations.fields().enumerate() {
        let uncovered = gaps.iter().map(|(exception, reasons)| Step {
            at: Some(Path::root().key("spec").key("podSecurity")),
            holds: Some(false),
            note: reasons.get(position).copied(),
            ..Step::new(Kind::Exception(Arc::clone(exception)), exception.key())
        });
        let path = path(&field);
        let value = path.find(scope.run.cx.request.object()).unwrap_or(Value::NULL).clone();
        let step = violation(scope, "podSecurity", format!("{control}: {field}"));
        trace.note(Step {
            field: Some(path),
            value: Some(value),
            steps: uncovered.collect(),
            ..step
        });
    }
}

/// A failure starts with its path in the payload, which has the object under `object`.
pub(in crate::classic) fn assertions(trace: &Trace, scope: Scope<'_>, failures: &[String]) {
    for failure in failures {
        let field = failure
            .strip_prefix("object.")
            .and_then(|rest| rest.split([':', '(']).next());
        trace.note(Step {
            field: field.map(path),
            ..violation(scope, "assert", failure.clone())
        });
    }
}

fn violation(scope: Scope<'_>, key: &str, text: String) -> Step {
    let at = scope.run.program.at.path().map(|at| at.key(key));
    Step {
        at,
        holds: Some(false),
        violates: true,
        ..Step::new(Kind::Finding, text)
    }
}

/// Reads `spec.containers[0].image` or `metadata.annotations[a.io/b]`.
fn path(field: &str) -> Path {
    let pieces = field.split(['[', ']']).enumerate();
    let keys = pieces.flat_map(|(position, piece)| piece.split(move |c| c == '.' && position % 2 == 0));
    keys.filter(|key| !key.is_empty()).map(step).collect()
}

fn step(token: &str) -> pintle_value::Step {
    token
        .parse()
        .map_or_else(|_| pintle_value::Step::Key(token.into()), pintle_value::Step::Index)
}
