//! Sigstore bundles, which `sigstore-verify` checks in all but the signer's identity.

use pintle_value::{Value, json};
use sigstore_verify::types::{Artifact, ArtifactDigest, Bundle, DigestBytes, HashAlgorithm, SignatureContent};
use sigstore_verify::{PublicKeyVerificationPolicy, VerificationPolicy};

use super::verifier::NO_TIMESTAMP;
use super::{Evidence, Verifier, claims, identity};
use crate::pki::{self, Certificate, Key};
use crate::{Error, Result};

/// Gives the bundle's statement about `digest`, or null if it signs the digest itself.
pub(crate) async fn verify(verifier: &Verifier<'_>, content: &[u8], digest: &str) -> Result<Value> {
    let bundle = Bundle::from_json(&String::from_utf8_lossy(content)).map_err(Error::invalid("bundle"))?;
    let statement = match &bundle.content {
        SignatureContent::DsseEnvelope(envelope) => {
            let statement = json::parse(envelope.payload.as_bytes()).map_err(Error::invalid("statement"))?;
            claims::check_statement(statement, digest)?
        }
        _ => Value::Null,
    };
    let trust = &verifier.signer.trust;
    let certificate = bundle.signing_certificate().map(|it| Certificate(it.as_bytes().into()));
    let timestamps = &bundle
        .verification_material
        .timestamp_verification_data
        .rfc3161_timestamps;
    if !trust.timestamp_chain.is_empty() && timestamps.is_empty() {
        return Err(Error::refused(NO_TIMESTAMP));
    }
    // A key has no lifetime, so its signature needs no proof of time, which `sigstore-verify` would insist on.
    if verifier.key.is_some()
        && certificate.is_none()
        && trust.ignore_log
        && trust.timestamp_chain.is_empty()
        && !statement.is_null()
    {
        let envelope = json::parse(content).map_err(Error::invalid("bundle"))?["dsseEnvelope"].to_string();
        return claims::check_statement(
            verifier
                .envelope(envelope.as_bytes(), Evidence::of(Value::NULL))
                .await?,
            digest,
        );
    }
    let sigstore = sigstore_verify::Verifier::new(&verifier.root).map_err(Error::invalid("trusted root"))?;
    let artifact = artifact(digest)?;
    let result = match (&certificate, &verifier.key) {
        (None, None) => return Err(Error::refused("no certificate found on signature")),
        (Some(certificate), Some(key)) if certificate.key()?.der != key.der => {
            return Err(Error::refused(Key::MISMATCH));
        }
        (None, Some(key)) => {
            let mut policy = PublicKeyVerificationPolicy::new(key.der.clone());
            if trust.ignore_log {
                policy = policy.skip_tlog_unsafe();
            }
            sigstore.verify(artifact, &bundle, &policy)
        }
        (Some(_), key) => {
            let mut policy = VerificationPolicy::any_identity();
            if trust.ignore_log {
                policy = policy.skip_tlog_unsafe();
            }
            // A private Sigstore, such as GitHub's, has no certificate transparency log.
            if trust.ignore_sct || verifier.root.ctlogs.is_empty() {
                policy = policy.skip_sct();
            }
            if key.is_some() {
                policy = policy.skip_certificate_chain();
            }
            sigstore.verify(artifact, &bundle, &policy)
        }
    };
    let result = result.map_err(refusal)?;
    let times = result
        .verified_timestamps()
        .iter()
        .copied()
        .map(pki::convert)
        .collect::<Result<Vec<_>>>()?;
    if let Some(leaf) = &verifier.leaf {
        verifier.check_certificate(leaf, "", &times)?;
    }
    if let Some(certificate) = &certificate {
        identity::check(certificate, &verifier.signer.proof)?;
    }
    Ok(statement)
}

fn artifact(digest: &str) -> Result<Artifact<'static>> {
    let (algorithm, hex) = match digest.split_once(':').unwrap_or_default() {
        ("sha512", hex) => (HashAlgorithm::Sha2512, hex),
        ("sha384", hex) => (HashAlgorithm::Sha2384, hex),
        (_, hex) => (HashAlgorithm::Sha2256, hex),
    };
    let bytes = DigestBytes::from(hex::decode(hex).map_err(Error::invalid("digest"))?);
    Ok(Artifact::from_digest(
        ArtifactDigest::new(algorithm, bytes).map_err(Error::invalid("digest"))?,
    ))
}

fn refusal(error: sigstore_verify::Error) -> Error {
    match error {
        sigstore_verify::Error::SignatureInvalid { .. } => Error::refused(Key::MISMATCH),
        other => Error::refused(other),
    }
}
