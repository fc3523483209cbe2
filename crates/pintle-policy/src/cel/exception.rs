//! The PolicyException of the CEL kinds.

use pintle_api::cel::{ExceptionSpec, ExemptResult, PolicyRef};
use pintle_cel::Program as Expression;
use pintle_value::{Path, Str, Wildcard, format_str};

use super::compiler::Compiler;
use super::{Validation, environment, spec_path};
use crate::{Detail, Exception, Exempted, Family, Kind};

/// When an exception holds, and what it gives the policy in `exceptions`.
#[derive(Debug)]
pub struct Guard {
    pub conditions: Vec<Expression>,
    /// What a request that meets the conditions must also meet. Only validating policies evaluate them.
    pub validations: Vec<Validation>,
    pub images: Vec<Str>,
    pub values: Vec<Str>,
}

/// Fills in an exception from its source.
pub(crate) fn compile(exception: &mut Exception, detail: Detail) {
    let at = spec_path();
    let problems = &mut exception.problems;
    let Some(spec) = pintle_api::parse::<ExceptionSpec>(&exception.source["spec"], &at, problems) else {
        return;
    };
    if spec.policy_refs.is_empty() {
        problems.error(
            &at.key("policyRefs"),
            "Required value: must specify at least one policy",
        );
    }
    if !spec.expires_at.is_empty() {
        let expiry = spec
            .expires_at
            .parse()
            .map_err(|error| problems.error(&at.key("expiresAt"), error));
        exception.expires = expiry.ok();
    }
    let mut compiler = Compiler::new(environment::exception(), at, detail, problems);
    exception.exempted = compiler.each("policyRefs", &spec.policy_refs, exempted);
    let conditions = compiler.conditions("matchConditions", &spec.match_conditions);
    let validations = compiler.validations("validations", &spec.validations);
    if !spec.validations.is_empty() && exception.exempted.iter().any(|it| it.family != Family::Validating) {
        let message =
            "only a ValidatingPolicy checks these; the exception applies to other kinds of policy without them";
        compiler.problems.warning(&compiler.at.key("validations"), message);
    }
    exception.reads = compiler.reads;
    exception.partial = !spec.images.is_empty() || !spec.allowed_values.is_empty();
    exception.reports_pass = spec.report_result() == ExemptResult::Pass;
    exception.priority = exception.source.labels()["polex.kyverno.io/priority"]
        .text()
        .parse()
        .unwrap_or_default();
    let guard = Guard {
        conditions,
        validations,
        images: spec.images,
        values: spec.allowed_values,
    };
    exception.guard = (!exception.problems.has_errors()).then_some(crate::Guard::Cel(guard));
}

fn exempted(compiler: &mut Compiler<'_>, path: &Path, reference: &PolicyRef) -> Option<Exempted> {
    for (field, value) in [("name", &reference.name), ("kind", &reference.kind)] {
        if value.is_empty() {
            compiler
                .problems
                .error(&path.key(field), format!("Required value: must specify policy {field}"));
            return None;
        }
    }
    let kinds = Kind::ALL
        .into_iter()
        .filter(|kind| kind.gvk().group == "policies.kyverno.io");
    let Some(kind) = kinds.clone().find(|kind| kind.name == reference.kind) else {
        let message = format!(
            "this exception cannot exempt from a policy of kind {:?}",
            reference.kind
        );
        compiler.problems.warning(&path.key("kind"), message).hint =
            pintle_api::near_miss(&reference.kind, kinds.map(|kind| kind.name))
                .map(|name| format!("did you mean {name:?}?"));
        return None;
    };
    let name = &reference.name;
    let policy = if kind.namespaced && !name.contains('/') {
        format_str!("*/{name}")
    } else {
        name.clone()
    };
    Some(Exempted {
        at: path.clone(),
        family: kind.family,
        policy,
        rules: vec![Wildcard::any()],
    })
}
