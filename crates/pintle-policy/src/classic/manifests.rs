//! `validate.manifests`: objects that must be as they were signed.

use pintle_api::classic::{self as api, IgnoredFields};
use pintle_value::{Path, Str, Value, json};

use super::attestors::{self, AttestorDefaults, Quorum};
use super::compiler::Compiler;
use super::template::{self, Prepared};
use crate::Reads;

#[derive(Clone, Debug)]
pub struct Manifests {
    /// Each must have signed.
    pub signatures: Vec<Quorum>,
    /// What the names of the annotations with the signatures start with.
    pub prefix: String,
    pub ignored: Vec<IgnoredFields>,
    /// If set, the API server fills in defaults by a dry run in this namespace.
    pub dry_run: Option<Str>,
}

impl Manifests {
    pub fn read(source: &Value) -> Result<Self, String> {
        let source: api::Manifests = json::from_value(source).map_err(|error| error.to_string())?;
        let or = |given: &Str, default| {
            if given.is_empty() {
                Str::new_static(default)
            } else {
                given.clone()
            }
        };
        let defaults = AttestorDefaults {
            repository: source.repository,
            ..AttestorDefaults::default()
        };
        Ok(Self {
            signatures: defaults.quorums(&source.attestors),
            prefix: format!("{}/", or(&source.annotation_domain, "cosign.sigstore.dev")),
            ignored: source.ignore_fields,
            dry_run: source
                .dry_run
                .filter(|it| it.enable)
                .map(|it| or(&it.namespace, "kyverno-dryrun")),
        })
    }
}

pub(super) fn compile(
    compiler: &mut Compiler<'_>,
    source: &api::Manifests,
    path: &Path,
) -> Prepared<Result<Manifests, String>> {
    compiler.reads |= Reads::OUTSIDE;
    if source.attestors.is_empty() {
        compiler
            .problems
            .warning(path, "without attestors, every object passes");
    }
    attestors::check(compiler, &source.attestors, None, path);
    template::prepare(
        compiler,
        &json::to_value(source).unwrap_or_default(),
        path,
        Manifests::read,
    )
}
