//! ValidatingPolicy.

use pintle_api::admission_policy::ValidationAction;
use pintle_api::cel::ValidatingSpec;
use pintle_cel::Type;
use pintle_value::Value;

use super::compiler::Compiler;
use super::kyverno::{self, AutogenSettings, Spec};
use super::{Body, Program, TemplateMetadata};
use crate::matcher::Payload;
use crate::{Action, Actions, Enforcement};

/// Where a spec with validations has its expressions.
pub(super) const EXPRESSIONS: [&[&str]; 5] = [
    &["matchConditions", "expression"],
    &["variables", "expression"],
    &["validations", "expression"],
    &["validations", "messageExpression"],
    &["auditAnnotations", "valueExpression"],
];

impl Spec for ValidatingSpec {
    fn compile(&self, source: &Value, compiler: &mut Compiler<'_>) -> Vec<(Action, Program)> {
        compiler.variables(&self.variables);
        let conditions = compiler.conditions("matchConditions", &self.match_conditions);
        let body = match kyverno::payload(source) {
            Some(Payload::Http | Payload::Envoy) => {
                Body::Respond(
                    compiler.each("validations", &self.validations, |compiler, path, validation| {
                        compiler.expression(&path.key("expression"), &validation.expression, &[Type::Dyn])
                    }),
                )
            }
            Some(Payload::Json) | None => Body::Validate(compiler.validations("validations", &self.validations)),
        };
        vec![(
            action(&self.validation_actions),
            compiler.program(conditions, body, &self.audit_annotations),
        )]
    }

    fn autogen(&self) -> Option<AutogenSettings> {
        Some(AutogenSettings {
            template_metadata: TemplateMetadata::AllButIdentity,
            expressions: EXPRESSIONS.into(),
            takes_custom_workloads: true,
        })
    }
}

pub(super) fn action(named: &[ValidationAction]) -> Action {
    Action::Validate(enforcement(named))
}

/// A policy that names no action denies.
pub(super) fn enforcement(named: &[ValidationAction]) -> Enforcement {
    let flag = |action: &ValidationAction| match action {
        ValidationAction::Deny => Actions::DENY,
        ValidationAction::Audit => Actions::AUDIT,
        ValidationAction::Warn => Actions::WARN,
    };
    let actions = if named.is_empty() {
        Actions::DENY
    } else {
        named.iter().map(flag).collect()
    };
    Enforcement {
        actions,
        overrides: Vec::new(),
    }
}
