//! `verifyImages` rules.

use pintle_api::classic::{self as api, Attestor, AttestorSet, FailureAction, ImageVerification};
use pintle_value::{Path, Str, Value, Wildcard, json};

use super::attestors::{self, AttestorDefaults, Quorum};
use super::compiler::Compiler;
use super::condition::{self, Conditions};
use super::template::{self, Prepared, Template};
use super::validate;
use crate::signing::Access;
use crate::{Enforcement, Reads};

/// One entry of a rule's `verifyImages`.
#[derive(Debug)]
pub struct ImageCheck {
    pub images: Vec<Wildcard>,
    pub skipped: Vec<Wildcard>,
    pub mutate_digest: bool,
    pub verify_digest: bool,
    pub required: bool,
    pub use_cache: bool,
    /// An error says why the entry cannot be parsed once its variables are filled in.
    pub required_signatures: Prepared<Result<RequiredSignatures, String>>,
    /// For each attestation, its name, which may be empty, and what its predicates must meet.
    pub predicates: Vec<(Str, Vec<Conditions>)>,
    /// Conditions on the named attestations that refuse the image, and what is said then.
    pub denial: Option<(Conditions, Template)>,
}

impl ImageCheck {
    /// Whether any part of it may read the `image` variable.
    pub fn reads_variables(&self) -> bool {
        matches!(self.required_signatures, Prepared::Pending(_)) || !self.predicates.is_empty()
    }
}

/// What must be signed, and by whom.
#[derive(Clone, Debug)]
pub struct RequiredSignatures {
    pub access: Access,
    /// Each must have signed the image.
    pub signatures: Vec<Quorum>,
    /// The type of each attestation, and those who must have signed it.
    pub attestations: Vec<(Str, Vec<Quorum>)>,
}

impl RequiredSignatures {
    pub fn read(source: &Value) -> Result<Self, String> {
        let source: ImageVerification = json::from_value(source).map_err(|error| error.to_string())?;
        let defaults = AttestorDefaults {
            format: source.r#type,
            repository: source.repository,
            annotations: source.annotations,
            roots: source.roots,
        };
        let anyone = [AttestorSet {
            count: None,
            entries: vec![Attestor::default()],
        }];
        let attestations = source.attestations.iter().map(|attestation| {
            let sets = if attestation.attestors.is_empty() {
                &anyone[..]
            } else {
                &attestation.attestors
            };
            (attestation_type(attestation).clone(), defaults.quorums(sets))
        });
        Ok(Self {
            access: source.image_registry_credentials.as_ref().into(),
            signatures: defaults.quorums(&source.attestors),
            attestations: attestations.collect(),
        })
    }

    pub fn is_empty(&self) -> bool {
        self.signatures.is_empty() && self.attestations.is_empty()
    }
}

fn attestation_type(attestation: &api::Attestation) -> &Str {
    if attestation.r#type.is_empty() {
        &attestation.predicate_type
    } else {
        &attestation.r#type
    }
}

/// Moves the values of deprecated fields into their successors.
fn without_deprecated_fields(mut source: ImageVerification) -> ImageVerification {
    use std::mem::take;
    if !source.image.is_empty() {
        source.image_references.push(take(&mut source.image));
    }
    let mut entry = Attestor::default();
    if !source.key.is_empty() {
        entry.keys = Some(api::KeyAttestor {
            public_keys: take(&mut source.key),
            ..Default::default()
        });
    } else if !(source.issuer.is_empty() && source.subject.is_empty()) {
        entry.keyless = Some(api::KeylessAttestor {
            issuer: take(&mut source.issuer),
            subject: take(&mut source.subject),
            additional_extensions: take(&mut source.additional_extensions),
            ..Default::default()
        });
    } else {
        return source;
    }
    let set = AttestorSet {
        count: None,
        entries: vec![entry],
    };
    if source.attestations.is_empty() {
        source.attestors.push(set);
    } else {
        source
            .attestations
            .iter_mut()
            .for_each(|attestation| attestation.attestors.push(set.clone()));
    }
    source
}

pub(super) fn compile(
    compiler: &mut Compiler<'_>,
    rule: &api::Rule,
    spec: &api::Spec,
    path: &Path,
) -> (Enforcement, Box<[ImageCheck]>) {
    compiler.reads |= Reads::OUTSIDE | Reads::OPERATION | Reads::OLD_OBJECT;
    compiler.define("image");
    let sources = &rule.verify_images;
    let failure_action = sources.iter().find_map(|source| source.failure_action);
    let projects = rule
        .image_extractors
        .values()
        .flatten()
        .any(|extractor| !extractor.jmes_path.is_empty());
    let enforcement = validate::compile_enforcement(
        compiler,
        &api::Validation {
            failure_action,
            ..Default::default()
        },
        spec,
        path,
    );
    let checks = sources.iter().enumerate().map(|(index, source)| {
        let source = without_deprecated_fields(source.clone());
        let path = path.index(index);
        let action = source.failure_action.unwrap_or(spec.validation_failure_action());
        if action == FailureAction::Audit && source.mutate_digest() {
            let message = "mutateDigest must be set to false for ‘Audit’ failure action";
            compiler.problems.error(&path.key("mutateDigest"), message);
        }
        if source.failure_action.is_some_and(|own| Some(own) != failure_action) {
            let message = "this has no effect: a rule's first failureAction holds for all its entries";
            compiler.problems.warning(&path.key("failureAction"), message);
        }
        if projects && source.mutate_digest() {
            let message = "jmespath may not be used in an image extractor when mutating digests with verify images";
            compiler.problems.error(&path.key("mutateDigest"), message);
        }
        for (index, attestation) in source.attestations.iter().enumerate() {
            let written = &attestation.predicate_type;
            if !written.is_empty() {
                let message = format!(
                    "predicateType has been deprecated use 'type: {written}' instead of 'predicateType: {written}'"
                );
                compiler
                    .problems
                    .deprecation(&path.key("attestations").index(index).key("predicateType"), message);
            }
        }
        compile_check(compiler, &source, &path)
    });
    (enforcement, checks.collect())
}

fn compile_check(compiler: &mut Compiler<'_>, source: &ImageVerification, path: &Path) -> ImageCheck {
    if source.image_references.is_empty() {
        compiler.problems.error(path, "An image reference is required");
    } else if source.image_references.iter().any(|pattern| pattern.contains("{{")) {
        compiler.problems.error(
            &path.key("imageReferences"),
            "variables are not allowed in image references",
        );
    }
    attestors::check(compiler, &source.attestors, source.r#type, path);
    // Conditions read the fields of a predicate as variables, and those can be anything.
    let allowed_unknown_variables = std::mem::replace(&mut compiler.allows_unknown_variables, true);
    let predicates = source.attestations.iter().enumerate().map(|(index, attestation)| {
        let path = path.key("attestations").index(index);
        if attestation_type(attestation).is_empty() {
            compiler.problems.error(&path.key("type"), "this field is required");
        }
        attestors::check(compiler, &attestation.attestors, source.r#type, &path);
        let blocks = attestation.conditions.iter().enumerate();
        let blocks = blocks
            .map(|(index, block)| condition::compile(compiler, Some(block), &path.key("conditions").index(index)));
        (attestation.name.clone(), blocks.collect())
    });
    let predicates = predicates.collect();
    let denial = source.validate.as_ref().and_then(|validate| {
        let path = path.key("validate");
        let conditions = validate.deny.as_ref()?.conditions.as_ref();
        let conditions = condition::compile(compiler, conditions, &path.key("deny").key("conditions"));
        Some((
            conditions,
            template::compile(compiler, &validate.message, &path.key("message")),
        ))
    });
    compiler.allows_unknown_variables = allowed_unknown_variables;
    let mut required_signatures = ImageVerification {
        validate: None,
        image_references: Vec::new(),
        ..source.clone()
    };
    required_signatures
        .attestations
        .iter_mut()
        .for_each(|attestation| attestation.conditions.clear());
    let patterns = |written: &[Str]| written.iter().cloned().map(Wildcard::new).collect();
    ImageCheck {
        images: patterns(&source.image_references),
        skipped: patterns(&source.skip_image_references),
        mutate_digest: source.mutate_digest(),
        verify_digest: source.verify_digest(),
        required: source.required(),
        use_cache: source.use_cache(),
        required_signatures: template::prepare(
            compiler,
            &json::to_value(&required_signatures).unwrap_or_default(),
            path,
            RequiredSignatures::read,
        ),
        predicates,
        denial,
    }
}
