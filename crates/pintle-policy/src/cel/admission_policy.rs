//! Kubernetes' own ValidatingAdmissionPolicy and MutatingAdmissionPolicy: one rule for each binding.

use pintle_api::Problems;
use pintle_api::admission_policy::{BindingSpec, MutatingSpec, ParamKind, ValidatingSpec};
use pintle_value::{Path, Value};

use super::compiler::Compiler;
use super::constraints::{self, MatchInput};
use super::{Body, Mutations, Params, Program, environment, kyverno, spec_path, validating};
use crate::matcher::Matcher;
use crate::{Action, Detail, Family, Policy, Reads, Rule};

/// A policy before it is bound.
struct Definition {
    matcher: Matcher,
    program: Program,
    reads: Reads,
    param_kind: Option<ParamKind>,
}

/// A policy that has no binding applies wherever it matches, so that it can be tried out alone.
pub(super) fn compile(policy: &mut Policy, bindings: &[Value]) {
    let source = &policy.source["spec"];
    policy.settings.failure_policy = kyverno::failure_policy(source);
    let definition = define(policy.id.kind.family, source, policy.detail, &mut policy.problems);
    let kind = format!("{}Binding", policy.id.kind);
    let binds = |binding: &&Value| binding.kind() == kind && binding["spec"]["policyName"].text() == policy.id.name;
    let mut own: Vec<_> = bindings.iter().filter(binds).collect();
    if own.is_empty() {
        own.push(Value::NULL);
    }
    let rules = own
        .into_iter()
        .map(|binding| bind(policy, &definition, binding))
        .collect();
    kyverno::finish(policy, rules);
}

fn define(family: Family, source: &Value, detail: Detail, problems: &mut Problems) -> Definition {
    let matcher = constraints::required(source, MatchInput::Request, detail, problems);
    let env = environment::kubernetes(family, !source["paramKind"].is_null());
    let mut compiler = Compiler::new(env, spec_path(), detail, problems);
    let (program, param_kind) = if family == Family::MutatingAdmission {
        let spec: MutatingSpec = pintle_api::parse(source, &spec_path(), compiler.problems).unwrap_or_default();
        compiler.variables(&spec.variables);
        let conditions = compiler.conditions("matchConditions", &spec.match_conditions);
        let body = Body::Mutate(Mutations {
            steps: compiler.mutations(&spec.mutations),
            replace_atomic: false,
        });
        (compiler.program(conditions, body, &[]), spec.param_kind)
    } else {
        let spec: ValidatingSpec = pintle_api::parse(source, &spec_path(), compiler.problems).unwrap_or_default();
        compiler.variables(&spec.variables);
        let conditions = compiler.conditions("matchConditions", &spec.match_conditions);
        let body = Body::Validate(compiler.validations("validations", &spec.validations));
        (
            compiler.program(conditions, body, &spec.audit_annotations),
            spec.param_kind,
        )
    };
    Definition {
        reads: compiler.reads | program.body.reads(&matcher),
        matcher,
        program,
        param_kind,
    }
}

fn reads_items(spec: &Value) -> bool {
    let text = spec.to_string();
    text.contains("params.items") || text.contains("params.?items")
}

/// `binding` is null if there is none. Its faults become the policy's.
fn bind(policy: &mut Policy, definition: &Definition, binding: &Value) -> Rule {
    let source = &binding["spec"];
    let at = spec_path();
    let mut problems = Problems::default();
    let mut spec = BindingSpec::default();
    let mut program = definition.program.clone();
    if !binding.is_null() {
        spec = pintle_api::parse(source, &at, &mut problems).unwrap_or_default();
        let property = if binding.kind() == "MutatingAdmissionPolicyBinding" {
            "mapBinding"
        } else {
            "binding"
        };
        program.properties.push((property.into(), binding.name().into()));
    }
    let resources = &source["matchResources"];
    let resources_at = at.key("matchResources");
    // A trace points only into the policy's own document, so the binding is compiled without source paths.
    let narrowed = constraints::compile(
        resources,
        MatchInput::Request,
        &resources_at,
        Detail::Lean,
        &mut problems,
    );
    let params = definition.param_kind.as_ref().zip(spec.param_ref.as_ref());
    program.params = params.map(|(kind, params)| Params::compile(kind, params, &at.key("paramRef"), &mut problems));
    // The API server binds each object by itself, but Kyverno binds them as a list, and users' tests rely on that.
    if let Some(params) = &mut program.params {
        params.as_list = params.name.is_empty() && reads_items(&policy.source["spec"]);
    }
    if problems.has_errors() {
        policy.problems.error(
            &Path::root(),
            format!("in the binding {}: {}", binding.name(), problems.summary()),
        );
    }
    let action = match program.body {
        Body::Mutate(_) => Action::Mutate {
            reinvoke: policy.source["spec"]["reinvocationPolicy"] == "IfNeeded",
        },
        _ => validating::action(&spec.validation_actions),
    };
    let mut reads = definition.reads;
    if program.params.is_some() {
        reads |= Reads::OUTSIDE;
    }
    Rule {
        name: policy.id.name.clone(),
        derived: false,
        matcher: Matcher::All(vec![definition.matcher.clone(), narrowed]),
        action,
        reads,
        program: crate::Program::Cel(Box::new(program)),
    }
}
