//! ImageValidatingPolicy.

use std::sync::{Arc, LazyLock};

use pintle_api::cel::{ImageMatch, ImageValidatingSpec};
use pintle_cel::{Env, Libraries, Program as Expression, Slot, Type};
use pintle_value::regex::Regex;
use pintle_value::{Path, Str, Value};

use super::attestor::Attestor;
use super::compiler::Compiler;
use super::kyverno::{AutogenSettings, Spec};
use super::{Body, Program, TemplateMetadata, Validation, validating};
use crate::glob::{self, Slashes};
use crate::signing::Access;
use crate::{Action, Reads};

/// What a policy says about images, and the validations that use it.
#[derive(Debug)]
pub struct Images {
    /// An image must match one of these, if there are any.
    pub filters: Vec<Filter>,
    /// Further members of `images`.
    pub extractors: Vec<(Str, Expression)>,
    pub attestors: Vec<Attestor>,
    pub attestations: Vec<Attestation>,
    pub access: Access,
    pub mutate_digest: bool,
    pub verify_digest: bool,
    pub required: bool,
    pub validations: Vec<Validation>,
    /// The values of `attestors` and `attestations`.
    pub attestors_variable: Value,
    pub attestations_variable: Value,
}

#[derive(Debug)]
pub enum Filter {
    Glob(Regex),
    /// Reads the image from the slot, and no other input.
    Expression(Slot, Expression),
}

#[derive(Debug)]
pub struct Attestation {
    pub name: Str,
    /// A predicate type or, for a referrer, an artifact type.
    pub r#type: Str,
    pub is_referrer: bool,
}

impl Spec for ImageValidatingSpec {
    fn compile(&self, _: &Value, compiler: &mut Compiler<'_>) -> Vec<(Action, Program)> {
        compiler.reads |= Reads::OUTSIDE;
        compiler.variables(&self.variables);
        let conditions = compiler.conditions("matchConditions", &self.match_conditions);
        let attestors = self
            .attestors
            .iter()
            .map(|it| (&it.name, pintle_value::json::to_value(it).unwrap_or_default()));
        let images = Images {
            filters: compiler.each("matchImageReferences", &self.match_image_references, filter),
            extractors: compiler.each("images", &self.images, |compiler, path, named| {
                let expression =
                    compiler.expression(&path.key("expression"), &named.expression, &[Type::list(Type::Dyn)]);
                Some((named.name.clone(), expression?))
            }),
            attestors: compiler.each("attestors", &self.attestors, Attestor::compile),
            attestations: compiler.each("attestations", &self.attestations, |compiler, path, written| {
                let Some(given) = written.intoto.as_ref().or(written.referrer.as_ref()) else {
                    compiler.problems.error(path, "one of intoto, referrer is required");
                    return None;
                };
                let (name, r#type) = (written.name.clone(), given.r#type.clone());
                Some(Attestation {
                    name,
                    r#type,
                    is_referrer: written.intoto.is_none(),
                })
            }),
            access: self.credentials.as_ref().into(),
            mutate_digest: self.validation_configurations.mutate_digest(),
            verify_digest: self.validation_configurations.verify_digest(),
            required: self.validation_configurations.required(),
            validations: compiler.validations("validations", &self.validations),
            attestors_variable: Value::object(attestors.map(|(name, attestor)| (name.clone(), attestor))),
            attestations_variable: Value::object(self.attestations.iter().map(|it| (it.name.clone(), &it.name))),
        };
        let program = compiler.program(
            conditions,
            Body::VerifyImages(Arc::new(images)),
            &self.audit_annotations,
        );
        vec![(
            Action::VerifyImages(validating::enforcement(&self.validation_actions)),
            program,
        )]
    }

    fn autogen(&self) -> Option<AutogenSettings> {
        let mut expressions = validating::EXPRESSIONS.to_vec();
        expressions.push(&["images", "expression"]);
        Some(AutogenSettings {
            template_metadata: TemplateMetadata::AllButIdentity,
            expressions,
            takes_custom_workloads: true,
        })
    }
}

fn filter(compiler: &mut Compiler<'_>, path: &Path, written: &ImageMatch) -> Option<Filter> {
    static ENV: LazyLock<(Env, Slot)> = LazyLock::new(|| {
        let mut env = Env::new(Libraries::KYVERNO);
        let slot = env.declare("ref", Type::String);
        (env, slot)
    });
    if written.expression.is_empty() {
        return glob::compile(&written.glob, Slashes::Crossed)
            .map(Filter::Glob)
            .map_err(|error| _ = compiler.problems.error(&path.key("glob"), error))
            .ok();
    }
    let compiled = ENV.0.compile_as(&written.expression, &[Type::Bool]);
    let compiled = compiled.map_err(|error| compiler.report(&path.key("expression"), &written.expression, 0, &error));
    compiled.ok().map(|expression| Filter::Expression(ENV.1, expression))
}
