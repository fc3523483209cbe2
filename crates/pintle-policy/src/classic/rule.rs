//! One rule of a ClusterPolicy or Policy.

use pintle_api::classic::{self as api, Match, Spec};
use pintle_api::{Problems, parse};
use pintle_value::{Path, Str, Value};

use super::compiler::{ATTENDED_ONLY, Compiler};
use super::context::Gate;
use super::generate::Generation;
use super::images::Extractor;
use super::mutate::{Mutation, Target};
use super::template::Template;
use super::validate::{self, Validation};
use super::{anchor, matching};
use crate::matcher::{Matcher, Operations};
use crate::{Action, Enforcement, Retrofit, Rule};

/// What the engine runs for a rule that has matched.
#[derive(Debug)]
pub struct Program {
    pub gate: Gate,
    pub extractors: Box<[Extractor]>,
    /// `reportProperties`
    pub properties: Box<[(Str, Template)]>,
    pub body: Body,
}

#[derive(Debug)]
pub enum Body {
    Validate(Validation),
    Mutate(Mutation),
    MutateExisting(Box<[Target]>, Mutation),
    Generate(Generation),
    /// The object, which is also `target`, is to be deleted if it passes the gate.
    Delete,
}

/// What a rule needs to know of its policy.
pub(super) struct Surroundings<'a> {
    pub(super) spec: &'a Spec,
    pub(super) home: &'a str,
    /// Whether the policy also runs when no user makes a request.
    pub(super) unattended: bool,
}

/// Compiles the rule at `path`. One that has errors still matches what it can, and gives `error` for it.
pub(super) fn compile(source: &Value, path: &Path, policy: &Surroundings<'_>, problems: &mut Problems) -> Rule {
    let parsed = parse::<api::Rule>(source, path, problems);
    let mut compiler = Compiler::new(problems, policy.home, policy.unattended);
    let (matcher, compiled) = match &parsed {
        Some(rule) => (compiler.rule_matcher(rule, policy.spec, path), compiler.program(rule, policy.spec, path)),
        None => (salvage_matcher(source, policy.home), None),
    };
    let reads = compiler.reads;
    let (action, program) = match compiled {
        Some((action, program)) if !problems.has_errors() => (action, crate::Program::Classic(Box::new(program))),
        compiled => {
            let action = compiled.map_or_else(|| salvage_action(source, policy.spec), |(action, _)| action);
            (action, crate::Program::Broken(problems.summary().into()))
        }
    };
    Rule { name: source["name"].text().into(), derived: false, matcher, action, reads, program }
}

fn salvage_matcher(source: &Value, home: &str) -> Matcher {
    let (mut ignored, path) = (Problems::default(), Path::root());
    let [included, excluded] = ["match", "exclude"].map(|key| parse::<Match>(&source[key], &path, &mut ignored));
    included.map_or(Matcher::NOTHING, |included| {
        Compiler::new(&mut ignored, home, false).matcher(&included, excluded.as_ref(), &path)
    })
}

/// The kind of work that a rule which does not compile was meant to do.
fn salvage_action(source: &Value, spec: &Spec) -> Action {
    let has = |value: &Value| value.entries().len() + value.items().len() > 0;
    let own = [&source["validate"]["failureAction"], &source["verifyImages"][0]["failureAction"]];
    let own = own.into_iter().find_map(|action| pintle_value::json::from_value(action).ok());
    let enforcement = Enforcement {
        actions: validate::actions(own.unwrap_or(spec.validation_failure_action())),
        overrides: Vec::new(),
    };
    match &source["mutate"] {
        _ if has(&source["validate"]) => Action::Validate(enforcement),
        mutate if has(&mutate["targets"]) => Action::MutateExisting(Retrofit::default()),
        mutate if has(mutate) => Action::Mutate { reinvoke: true },
        _ if has(&source["generate"]) => {
            Action::Generate(crate::Generation { orphan: Some(true), ..Default::default() })
        }
        _ => Action::Validate(enforcement),
    }
}

impl Compiler<'_> {
    fn program(&mut self, rule: &api::Rule, spec: &Spec, path: &Path) -> Option<(Action, Program)> {
        // Older versions of Kyverno stored an empty map for each kind of body that a rule does not have.
        let validate = rule.validate.as_ref().filter(|body| {
            **body
                != api::Validation { allow_existing_violations: body.allow_existing_violations, ..Default::default() }
        });
        let mutate = rule.mutate.as_ref().filter(|body| **body != api::Mutation::default());
        let generate = rule.generate.as_ref().filter(|body| {
            !(body.kind.is_empty()
                && body.foreach.is_empty()
                && body.clone_list.iter().all(|list| list.kinds.is_empty())
                && body.name.is_empty())
        });
        let bodies = [
            ("validate", validate.is_some()),
            ("mutate", mutate.is_some()),
            ("generate", generate.is_some()),
            ("verifyImages", !rule.verify_images.is_empty()),
        ];
        if !rule.cel_preconditions.is_empty() && validate.is_none_or(|body| body.cel.is_none()) {
            self.problems.error(&path.key("celPreconditions"), "celPrecondition can only be used with validate.cel");
        }
        let gate = self.gate(&rule.context, rule.preconditions.as_ref(), path);
        let extractors = self.extractors(&rule.image_extractors, &path.key("imageExtractors"));
        let properties = rule
            .report_properties
            .iter()
            .map(|(key, text)| (key.clone(), self.template(text, &path.key("reportProperties").key(key.clone()))));
        let properties = properties.collect();
        let path = path.key(self.exactly_one(&bodies, path)?);
        let (action, body) = match (validate, mutate, generate) {
            (Some(source), ..) => {
                let action = Action::Validate(self.enforcement(source, spec, &path));
                (action, Body::Validate(self.validation(source, rule, spec, &path)?))
            }
            (_, Some(source), _) => self.mutate_body(source, rule, spec, &path)?,
            (.., Some(source)) => {
                let generation = self.generation(source, &path)?;
                let (targets, sources) = generation.reach();
                let action = Action::Generate(crate::Generation {
                    synchronize: source.synchronize,
                    existing: source
                        .generate_existing
                        .unwrap_or(spec.generate_existing || spec.generate_existing_on_policy_update == Some(true)),
                    orphan: source.orphan_downstream_on_policy_delete.then_some(true),
                    server_side_apply: spec.use_server_side_apply,
                    skip_own_requests: rule.skip_background_requests(),
                    targets,
                    sources,
                });
                (action, Body::Generate(generation))
            }
            (None, None, None) => {
                self.problems.error(&path, "this kind of rule is not supported");
                return None;
            }
        };
        Some((action, Program { gate, extractors, properties, body }))
    }

    fn mutate_body(
        &mut self,
        source: &api::Mutation,
        rule: &api::Rule,
        spec: &Spec,
        path: &Path,
    ) -> Option<(Action, Body)> {
        let on_policy_update = source.mutate_existing_on_policy_update.unwrap_or(spec.mutate_existing_on_policy_update);
        if source.targets.is_empty() {
            if on_policy_update {
                self.problems.warning(path, "mutateExistingOnPolicyUpdate does nothing for a rule without targets");
            }
            return Some((Action::Mutate { reinvoke: true }, Body::Mutate(self.mutation(source, path)?)));
        }
        let targets = self.targets(&source.targets, &path.key("targets"));
        let mutation = if *source
            == (api::Mutation {
                targets: source.targets.clone(),
                mutate_existing_on_policy_update: source.mutate_existing_on_policy_update,
                ..Default::default()
            }) {
            self.problems.warning(path, "the rule has targets but no patch, and so does nothing");
            Mutation::ForEach(Box::new([]))
        } else {
            self.with_inner_names(|this| this.mutation(source, path))?
        };
        let action = Action::MutateExisting(Retrofit {
            on_policy_update,
            skip_own_requests: rule.skip_background_requests(),
            targets: targets.iter().filter_map(|target| target.address.types()).collect(),
        });
        Some((action, Body::MutateExisting(targets, mutation)))
    }

    fn rule_matcher(&mut self, rule: &api::Rule, spec: &Spec, path: &Path) -> Matcher {
        let matcher = self.matcher(&rule.r#match, rule.exclude.as_ref(), path);
        let filters = matching::filters(&rule.r#match, &path.key("match"));
        let names_kinds = rule.r#match.all.iter().any(|filter| !filter.resources.kinds.is_empty());
        for (filter, path) in &filters {
            let path = path.key("resources").key("kinds");
            if filter.resources.kinds.is_empty() && !names_kinds {
                self.problems.error(&path, "at least one kind is required");
            } else if filter.resources.kinds.iter().any(|kind| kind == "*") {
                self.check_any_kind(rule, filter.resources.kinds.len(), spec, &path);
            }
        }
        let has_targets = rule.mutate.as_ref().is_some_and(|mutate| !mutate.targets.is_empty());
        let names_delete =
            filters.iter().any(|(filter, _)| filter.resources.operations.contains(&api::Operation::Delete));
        if has_targets && !names_delete {
            return Matcher::All(vec![matcher, Matcher::Not(Box::new(Matcher::Operations(Operations::DELETE)))]);
        }
        matcher
    }

    /// What a rule for the kind `*` may not do.
    fn check_any_kind(&mut self, rule: &api::Rule, kinds: usize, spec: &Spec, path: &Path) {
        let validate = rule.validate.as_ref();
        let shapes = (validate
            .iter()
            .flat_map(|body| body.pattern.iter().chain(body.any_pattern.iter().flat_map(Value::items))))
        .chain(rule.mutate.iter().filter(|body| body.targets.is_empty()).flat_map(|body| &body.patch_strategic_merge));
        let mut fields = shapes.flat_map(Value::entries).map(|(key, _)| anchor::split(key).1);
        if spec.background() {
            self.problems.error(path, "wildcard policy not allowed in background mode").hint(ATTENDED_ONLY);
        } else if kinds > 1 {
            self.problems.error(path, "wildcard policy can not deal with more than one kind");
        } else if rule.generate.is_some()
            || !rule.verify_images.is_empty()
            || validate.is_some_and(|body| !body.foreach.is_empty())
        {
            self.problems.error(path, "wildcard policy does not support generate, verifyImages or validate.foreach");
        } else if let Some(field) = fields.find(|field| *field != "metadata") {
            self.problems
                .error(path, format_args!("a rule for every kind can only deal with metadata, not with {field}"));
        }
    }
}
