//! The `attestors` of an ImageValidatingPolicy.

use std::sync::Arc;

use pintle_api::cel::{self as api, Cosign, StringOrExpression};
use pintle_cel::{Program as Expression, Type};
use pintle_value::{Path, Str};

use super::compiler::Compiler;
use crate::signing::{Identity, Proof, Root, Signer, Trust};

#[derive(Debug)]
pub struct Attestor {
    source: api::Attestor,
    /// By the field that each stands in.
    expressions: Vec<(Path, Expression)>,
    /// The signer, if no part of it is computed.
    fixed: Option<Arc<Signer>>,
}

/// Gives the text of the expression in a field of the attestor.
type Compute<'a, E> = dyn FnMut(Path, &str) -> Result<Str, E> + 'a;

impl Attestor {
    pub(super) fn compile(compiler: &mut Compiler<'_>, path: &Path, source: &api::Attestor) -> Option<Self> {
        let given = source
            .cosign
            .iter()
            .map(|it| it.key.is_some() || it.keyless.is_some() || it.certificate.is_some());
        if source.notary.is_none() && !given.into_iter().any(|is_given| is_given) {
            compiler.problems.error(
                path,
                "one of notary, cosign.key, cosign.keyless, cosign.certificate is required",
            );
        }
        let mut expressions = Vec::new();
        let signer = signer(source, &mut |field, text| {
            let whole: Path = path.steps().iter().chain(field.steps()).cloned().collect();
            expressions.push((field, compiler.expression(&whole, text, &[Type::String]).ok_or(())?));
            Ok::<_, ()>(Str::default())
        });
        let fixed = expressions.is_empty().then_some(Arc::new(signer.ok()?));
        Some(Self {
            source: source.clone(),
            expressions,
            fixed,
        })
    }

    pub fn name(&self) -> &Str {
        &self.source.name
    }

    /// The pull Secrets for the repository that holds its signatures.
    pub fn pull_secrets(&self) -> impl Iterator<Item = &Str> {
        let sources = self.source.cosign.iter().flat_map(|cosign| &cosign.source);
        sources
            .flat_map(|source| &source.pull_secrets)
            .map(|secret| &secret.name)
    }

    /// The signer, with each of its expressions replaced by what `evaluate` makes of it.
    pub fn signer<'a, E>(
        &'a self,
        mut evaluate: impl FnMut(&'a Expression) -> Result<Str, E>,
    ) -> Result<Arc<Signer>, E> {
        if let Some(fixed) = &self.fixed {
            return Ok(Arc::clone(fixed));
        }
        let computed = signer(&self.source, &mut |field, _| {
            let found = self.expressions.iter().find(|(known, _)| *known == field);
            found.map_or(Ok(Str::default()), |(_, expression)| evaluate(expression))
        });
        computed.map(Arc::new)
    }
}

fn signer<E>(source: &api::Attestor, compute: &mut Compute<'_, E>) -> Result<Signer, E> {
    let Some(notary) = &source.notary else {
        return cosign(&source.cosign.clone().unwrap_or_default(), compute);
    };
    let at = Path::root().key("notary");
    let roots = text(&notary.certs, &at.key("certs"), compute)?;
    let timestamp_roots = text(&notary.tsa_certs, &at.key("tsaCerts"), compute)?;
    Ok(Signer {
        proof: Proof::Notary { roots, timestamp_roots },
        ..Signer::default()
    })
}

fn cosign<E>(source: &Cosign, compute: &mut Compute<'_, E>) -> Result<Signer, E> {
    let at = Path::root().key("cosign");
    let root = match (
        text(&source.trusted_root, &at.key("trustedRoot"), compute)?,
        source.tuf.clone(),
    ) {
        (json, _) if !json.is_empty() => Root::Json(json),
        (_, Some(tuf)) => Root::Tuf {
            mirror: tuf.mirror,
            path: tuf.root.path,
            data: tuf.root.data,
        },
        _ => Root::Installed,
    };
    let logs = source.ctlog.clone().unwrap_or_default();
    let signature_source = source.source.clone().unwrap_or_default();
    Ok(Signer {
        proof: proof(source, &at, compute)?,
        trust: Trust {
            root,
            ignore_log: logs.insecure_ignore_tlog,
            log_url: logs.url,
            log_keys: logs.rekor_pub_key,
            ignore_sct: logs.insecure_ignore_sct,
            ct_keys: logs.ct_log_pub_key,
            timestamp_chain: logs.tsa_cert_chain,
        },
        annotations: source.annotations.clone(),
        repository: signature_source.repository,
        tag_prefix: signature_source.tag_prefix,
        any_bundle: true,
    })
}

fn proof<E>(source: &Cosign, at: &Path, compute: &mut Compute<'_, E>) -> Result<Proof, E> {
    if let Some(key) = &source.key {
        let written = if key.data.is_empty() { &key.kms } else { &key.data };
        let source = either(written, &key.expression, at.key("key").key("expression"), compute)?;
        return Ok(Proof::Key {
            source: source.trim().into(),
            hash: key.hash_algorithm.clone(),
        });
    }
    if let Some(given) = &source.certificate {
        let at = at.key("certificate");
        let leaf = text(&given.cert, &at.key("cert"), compute)?;
        return Ok(Proof::Certificate {
            leaf,
            chain: text(&given.cert_chain, &at.key("certChain"), compute)?,
        });
    }
    let keyless = source.keyless.clone().unwrap_or_default();
    let mut identities = Vec::new();
    for (index, written) in keyless.identities.into_iter().enumerate() {
        let field = at
            .key("keyless")
            .key("identities")
            .index(index)
            .key("subjectExpression");
        let subject = either(&written.subject, &written.subject_expression, field, compute)?;
        // A subject that was computed as empty must match nobody, where one that is not given matches all.
        if written.subject_expression.is_empty() || !subject.is_empty() {
            let subject_regex = written.subject_reg_exp;
            let issuer_regex = written.issuer_reg_exp;
            identities.push(Identity {
                subject,
                subject_regex,
                issuer: written.issuer,
                issuer_regex,
            });
        }
    }
    Ok(Proof::Keyless {
        identities,
        roots: keyless.roots,
        extensions: keyless.additional_extensions,
    })
}

fn text<E>(given: &Option<StringOrExpression>, at: &Path, compute: &mut Compute<'_, E>) -> Result<Str, E> {
    given.as_ref().map_or(Ok(Str::default()), |it| {
        either(&it.value, &it.expression, at.key("expression"), compute)
    })
}

fn either<E>(value: &Str, expression: &str, field: Path, compute: &mut Compute<'_, E>) -> Result<Str, E> {
    if expression.is_empty() {
        Ok(value.clone())
    } else {
        compute(field, expression)
    }
}
