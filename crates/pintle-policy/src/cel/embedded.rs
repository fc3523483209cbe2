//! `validate.cel` and `celPreconditions` in a rule of a ClusterPolicy or Policy.

use pintle_api::Problems;
use pintle_api::admission_policy::NamedExpression;
use pintle_api::classic::Cel;
use pintle_value::{Path, Str, Value};

use super::autogen::{self, TemplateMetadata};
use super::compiler::Compiler;
use super::{Body, Params, Program, environment};
use crate::{Detail, Family, Reads};

/// Compiles the CEL of the rule whose `validate` is at `validate`. `message` is for the expressions that have none of their own.
pub(crate) fn compile(
    cel: &Cel,
    preconditions: &[NamedExpression],
    message: &Str,
    validate: &Path,
    detail: Detail,
    problems: &mut Problems,
) -> (Program, Reads) {
    let at = validate.key("cel");
    let params = params(cel, &at, problems);
    let env = environment::kubernetes(Family::Classic, cel.param_kind.is_some());
    let mut compiler = Compiler::new(env, at.clone(), detail, problems);
    compiler.variables(&cel.variables);
    compiler.at = validate
        .steps()
        .split_last()
        .map_or(&[][..], |(_, rule)| rule)
        .iter()
        .cloned()
        .collect();
    let conditions = compiler.conditions("celPreconditions", preconditions);
    compiler.at = at;
    let mut validations = compiler.validations("expressions", &cel.expressions);
    for validation in validations
        .iter_mut()
        .filter(|validation| validation.message.is_empty())
    {
        validation.message = message.clone();
    }
    let program = compiler.program(conditions, Body::Validate(validations), &cel.audit_annotations);
    let mut reads = compiler.reads;
    if params.is_some() {
        reads |= Reads::OUTSIDE;
    }
    (Program { params, ..program }, reads)
}

/// Rewrites the CEL of a rule about Pods to be about the Pod template at `template`.
pub(crate) fn relocate(rule: &mut Value, template: &[&str]) {
    let expressions: [&[&str]; 5] = [
        &["celPreconditions", "expression"],
        &["validate", "cel", "variables", "expression"],
        &["validate", "cel", "expressions", "expression"],
        &["validate", "cel", "expressions", "messageExpression"],
        &["validate", "cel", "auditAnnotations", "valueExpression"],
    ];
    for path in expressions {
        autogen::edit(rule, path, &|source| {
            autogen::relocate(source, template, TemplateMetadata::AllButIdentity)
        });
    }
}

fn params(cel: &Cel, at: &Path, problems: &mut Problems) -> Option<Params> {
    let kind_at = at.key("paramKind");
    let reference_at = at.key("paramRef");
    let mut require = |missing: bool, path: &Path| {
        if missing {
            problems.error(path, "this field is required");
        }
    };
    let kind = cel.param_kind.as_ref();
    let reference = cel.param_ref.as_ref();
    require(kind.is_none() && reference.is_some(), &kind_at);
    require(reference.is_none() && kind.is_some(), &reference_at);
    let (kind, reference) = kind.zip(reference)?;
    require(kind.api_version.is_empty(), &kind_at.key("apiVersion"));
    require(kind.kind.is_empty(), &kind_at.key("kind"));
    require(
        reference.parameter_not_found_action.is_empty(),
        &reference_at.key("parameterNotFoundAction"),
    );
    Some(Params::compile(kind, reference, &reference_at, problems))
}
