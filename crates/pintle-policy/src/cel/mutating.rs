//! MutatingPolicy.

use pintle_api::Problems;
use pintle_api::cel::{MutatingSpec, PodControllers};
use pintle_cel::{Program as Expression, Type};
use pintle_value::{Value, Wildcard};

use super::compiler::{Compiler, present};
use super::constraints::{self, MatchInput};
use super::kyverno::{self, AutogenSettings, Spec};
use super::{Body, Mutations, Program, TargetRule, Targets, TemplateMetadata};
use crate::matcher::{Payload, Selector, TypePattern};
use crate::{Action, Detail, ExistingMutation, ExistingRuns};

impl Spec for MutatingSpec {
    fn compile(&self, source: &Value, compiler: &mut Compiler<'_>) -> Vec<(Action, Program)> {
        let evaluation = &self.evaluation;
        let existing = evaluation.mutate_existing.enabled();
        if kyverno::payload(source) == Some(Payload::Json) {
            check_json_mode(self, compiler);
        } else if !existing && !evaluation.admission.enabled() {
            let message = "Forbidden: at least one of admission and mutateExisting must be enabled";
            compiler.problems.error(&compiler.at.key("evaluation"), message);
        } else if !existing && names_targets(self) {
            let problem = compiler
                .problems
                .warning(&compiler.at.key("targetMatchConstraints"), "no target is changed");
            problem.hint("set evaluation.mutateExisting.enabled");
        }
        compiler.variables(&self.variables);
        let conditions = compiler.conditions("matchConditions", &self.match_conditions);
        let mutations = Mutations {
            steps: compiler.mutations(&self.mutations),
            replace_atomic: evaluation.use_server_side_apply,
        };
        let targets = targets(self, source, &conditions, compiler);
        let program = compiler.program(conditions, Body::Mutate(mutations.clone()), &self.audit_annotations);

        let mut work = Vec::new();
        if targets.implicit {
            work.push((
                Action::Mutate {
                    reinvoke: self.reinvocation_policy == "IfNeeded",
                },
                program.clone(),
            ));
        }
        if existing {
            let mutation = ExistingMutation {
                runs: ExistingRuns::Always,
                skip_own_requests: evaluation.skip_background_requests(),
                targets: targets.rules.iter().map(written).collect(),
            };
            let body = Body::MutateExisting(mutations, Box::new(targets));
            work.push((Action::MutateExisting(mutation), Program { body, ..program }));
        }
        work
    }

    fn autogen(&self) -> Option<AutogenSettings> {
        let mut expressions: Vec<&[&str]> = vec![
            &["matchConditions", "expression"],
            &["mutations", "applyConfiguration", "expression"],
            &["auditAnnotations", "valueExpression"],
        ];
        // The paths of a JSON Patch are computed text and cannot be moved, so what feeds them stays where it is too.
        if self.mutations.iter().all(|mutation| mutation.json_patch.is_none()) {
            expressions.push(&["variables", "expression"]);
        }
        (!names_targets(self)).then_some(AutogenSettings {
            template_metadata: TemplateMetadata::LabelsAndAnnotations,
            expressions,
            takes_custom_workloads: false,
        })
    }
}

/// A JSON document is not in a cluster, so what needs one cannot be done for it.
fn check_json_mode(spec: &MutatingSpec, compiler: &mut Compiler<'_>) {
    let at = &compiler.at;
    let autogen = &spec.autogen;
    let names_controllers = |it: &PodControllers| it.enabled() && it.controllers.iter().flatten().next().is_some();
    let unsupported = [
        (at.key("targetMatchConstraints"), names_targets(spec)),
        (
            at.key("targetMatchConditions"),
            !spec.target_match_conditions.is_empty(),
        ),
        (
            at.key("evaluation").key("mutateExisting"),
            spec.evaluation.mutate_existing.enabled(),
        ),
        (at.key("reinvocationPolicy"), spec.reinvocation_policy == "IfNeeded"),
        (
            at.key("autogen").key("podControllers"),
            autogen.pod_controllers.as_ref().is_some_and(names_controllers),
        ),
        (
            at.key("autogen").key("mutatingAdmissionPolicy"),
            autogen.mutating_admission_policy.enabled,
        ),
    ];
    for (path, _) in unsupported.iter().filter(|(_, is_set)| *is_set) {
        compiler.problems.error(path, "Forbidden: not supported in JSON mode");
    }
    for (index, _) in spec
        .mutations
        .iter()
        .enumerate()
        .filter(|(_, it)| it.patch_type == "ApplyConfiguration")
    {
        let path = at.key("mutations").index(index).key("patchType");
        compiler
            .problems
            .warning(&path, "Kyverno 1.20 refuses ApplyConfiguration in JSON mode")
            .hint("use JSONPatch");
    }
}

fn names_targets(spec: &MutatingSpec) -> bool {
    let targets = spec.target_match_constraints.as_ref();
    targets.is_some_and(|targets| !targets.resource_rules.is_empty() || !targets.expression.is_empty())
}

fn targets(spec: &MutatingSpec, source: &Value, conditions: &[Expression], compiler: &mut Compiler<'_>) -> Targets {
    let implicit = !names_targets(spec);
    let field = if implicit {
        "matchConstraints"
    } else {
        "targetMatchConstraints"
    };
    let constraints = &source[field];
    let at = compiler.at.key(field);
    let mut repeated = Problems::default();
    let problems = if implicit {
        &mut repeated
    } else {
        &mut *compiler.problems
    };
    let matcher = constraints::compile(constraints, MatchInput::Stored, &at, Detail::Lean, problems);
    let expression = (spec
        .target_match_constraints
        .as_ref()
        .and_then(|targets| present(&targets.expression)))
    .and_then(|source| compiler.expression(&at.key("expression"), &source, &[Type::Dyn]));
    let mut conditions = if implicit { conditions.to_vec() } else { Vec::new() };
    conditions.extend(compiler.conditions("targetMatchConditions", &spec.target_match_conditions));
    let rules = constraints::rules(constraints, "resourceRules")
        .into_iter()
        .flatten()
        .flat_map(target_rules)
        .collect();
    let selector = Selector::parse(&constraints["objectSelector"]).unwrap_or_default();
    Targets {
        implicit,
        expression,
        rules,
        selector,
        matcher,
        conditions,
    }
}

fn target_rules(rule: &Value) -> impl Iterator<Item = TargetRule> {
    constraints::types(rule).into_iter().map(|types| TargetRule {
        subresource: types.subresource.literal().cloned().unwrap_or_default(),
        types: TypePattern {
            subresource: Wildcard::new(""),
            ..types
        },
        names: constraints::names(rule),
    })
}

fn written(rule: &TargetRule) -> TypePattern {
    TypePattern {
        subresource: Wildcard::new(rule.subresource.clone()),
        ..rule.types.clone()
    }
}
