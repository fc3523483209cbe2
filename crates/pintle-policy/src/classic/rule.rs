//! One rule of a ClusterPolicy or Policy.

use pintle_api::classic::{self as api, Match, Spec};
use pintle_api::{Problems, parse};
use pintle_value::{Path, Str, Value};

use super::compiler::Compiler;
use super::context::{self, Gate};
use super::generate::{self, Generation};
use super::images::{self, Extractor};
use super::mutate::{self, Mutation, Target};
use super::template::{self, Template};
use super::validate::{self, Validation};
use super::verify_images::{self, ImageCheck};
use super::{matching, triggers};
use crate::matcher::Matcher;
use crate::{Action, Detail, Enforcement, ExistingMutation, Rule, SourcePath};

/// What the engine runs for a rule that has matched.
#[derive(Debug)]
pub struct Program {
    pub gate: Gate,
    pub extractors: Box<[Extractor]>,
    /// `reportProperties`
    pub properties: Box<[(Str, Template)]>,
    pub body: Body,
    /// Where the body is written.
    pub at: SourcePath,
}

#[derive(Debug)]
pub enum Body {
    Validate(Validation),
    VerifyImages(Box<[ImageCheck]>),
    Mutate(Mutation),
    MutateExisting(Box<[Target]>, Mutation),
    Generate(Generation),
    /// The object, which is also `target`, is to be deleted if it passes the gate.
    Delete,
}

/// What a rule needs to know of its policy.
pub(super) struct PolicySettings<'a> {
    pub(super) spec: &'a Spec,
    pub(super) policy_namespace: &'a str,
    /// Whether the policy also runs in background scans, in which no user is known.
    pub(super) runs_in_background: bool,
    pub(super) detail: Detail,
}

/// Compiles the rule at `path`. One that has errors still matches what it can, and gives `error` for it.
pub(super) fn compile(source: &Value, path: &Path, policy: &PolicySettings<'_>, problems: &mut Problems) -> Rule {
    let parsed = parse::<api::Rule>(source, path, problems);
    let mut compiler = Compiler::new(problems, policy.policy_namespace, policy.runs_in_background);
    compiler.detail = policy.detail;
    let (matcher, compiled) = match &parsed {
        Some(rule) => (
            triggers::compile(&mut compiler, rule, policy.spec, path),
            compile_program(&mut compiler, rule, policy.spec, path),
        ),
        None => (best_effort_matcher(source, policy.policy_namespace), None),
    };
    let reads = compiler.reads;
    let (action, program) = match compiled {
        Some((mut action, program)) if !problems.has_errors() => {
            if let Action::Generate(generation) = &mut action {
                generate::note_as_written(generation, &source["generate"]);
            }
            (action, crate::Program::Classic(Box::new(program)))
        }
        compiled => {
            let action = compiled.map_or_else(|| best_effort_action(source, policy.spec), |(action, _)| action);
            (action, crate::Program::Broken(problems.summary().into()))
        }
    };
    Rule {
        name: source["name"].text().into(),
        derived: false,
        matcher,
        action,
        reads,
        program,
    }
}

/// What a rule that cannot be parsed matches, as far as its `match` and `exclude` can be read.
fn best_effort_matcher(source: &Value, policy_namespace: &str) -> Matcher {
    let mut ignored = Problems::default();
    let path = Path::root();
    let [included, excluded] = ["match", "exclude"].map(|key| parse::<Match>(&source[key], &path, &mut ignored));
    included.map_or(Matcher::NOTHING, |included| {
        matching::compile(
            &mut Compiler::new(&mut ignored, policy_namespace, false),
            &included,
            excluded.as_ref(),
            &path,
        )
    })
}

/// The kind of work that a rule which does not compile was meant to do.
fn best_effort_action(source: &Value, spec: &Spec) -> Action {
    let has = |value: &Value| value.entries().len() + value.items().len() > 0;
    let own = [
        &source["validate"]["failureAction"],
        &source["verifyImages"][0]["failureAction"],
    ];
    let own = own
        .into_iter()
        .find_map(|action| pintle_value::json::from_value(action).ok());
    let enforcement = Enforcement {
        actions: validate::actions(own.unwrap_or(spec.validation_failure_action())),
        overrides: Vec::new(),
    };
    match &source["mutate"] {
        _ if has(&source["validate"]) => Action::Validate(enforcement),
        mutate if has(&mutate["targets"]) => Action::MutateExisting(ExistingMutation::default()),
        mutate if has(mutate) => Action::Mutate { reinvoke: true },
        _ if has(&source["generate"]) => Action::Generate(crate::Generation {
            orphan: Some(true),
            ..Default::default()
        }),
        _ if has(&source["verifyImages"]) => Action::VerifyImages(enforcement),
        _ => Action::Validate(enforcement),
    }
}

fn compile_program(
    compiler: &mut Compiler<'_>,
    rule: &api::Rule,
    spec: &Spec,
    path: &Path,
) -> Option<(Action, Program)> {
    // Older versions of Kyverno stored an empty map for each kind of body that a rule does not have.
    let validate = rule.validate.as_ref().filter(|body| {
        let empty = api::Validation {
            allow_existing_violations: body.allow_existing_violations,
            ..Default::default()
        };
        **body != empty
    });
    let mutate = rule.mutate.as_ref().filter(|body| **body != api::Mutation::default());
    let generate = rule.generate.as_ref().filter(|body| !generate::is_empty(body));
    let bodies = [
        ("validate", validate.is_some()),
        ("mutate", mutate.is_some()),
        ("generate", generate.is_some()),
        ("verifyImages", !rule.verify_images.is_empty()),
    ];
    if !rule.cel_preconditions.is_empty() && validate.is_none_or(|body| body.cel.is_none()) {
        compiler.problems.error(
            &path.key("celPreconditions"),
            "celPrecondition can only be used with validate.cel",
        );
    }
    let gate = context::compile_gate(compiler, &rule.context, rule.preconditions.as_ref(), path);
    let extractors = images::compile_extractors(compiler, &rule.image_extractors, &path.key("imageExtractors"));
    let properties = rule.report_properties.iter().map(|(key, text)| {
        (
            key.clone(),
            template::compile(compiler, text, &path.key("reportProperties").key(key.clone())),
        )
    });
    let properties = properties.collect();
    let path = path.key(compiler.exactly_one(&bodies, path)?);
    let (action, body) = match (validate, mutate, generate) {
        (Some(source), ..) => {
            let action = Action::Validate(validate::compile_enforcement(compiler, source, spec, &path));
            (
                action,
                Body::Validate(validate::compile(compiler, source, rule, spec, &path)?),
            )
        }
        (_, Some(source), _) => mutate::compile(compiler, source, rule, spec, &path)?,
        (.., Some(source)) => generate::compile(compiler, source, rule, spec, &path)?,
        (None, None, None) => {
            let (enforcement, checks) = verify_images::compile(compiler, rule, spec, &path);
            (Action::VerifyImages(enforcement), Body::VerifyImages(checks))
        }
    };
    Some((
        action,
        Program {
            gate,
            extractors,
            properties,
            body,
            at: compiler.detail.source_path(&path),
        },
    ))
}
