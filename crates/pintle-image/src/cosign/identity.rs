//! Whom a Fulcio certificate is for.

use pintle_policy::signing::{Identity, Proof};
use pintle_value::Wildcard;
use pintle_value::regex::Regex;
use sigstore_verify::crypto::parse_certificate_info;
use sigstore_verify::types::DerCertificate;
use x509_parser::asn1_rs::{Any, FromDer};
use x509_parser::extensions::GeneralName;

use crate::pki::Certificate;
use crate::{Error, Result};

const FULCIO_ARC: &str = "1.3.6.1.4.1.57264.1.";
/// Fulcio's extensions, in the order of their numbers from 1.
const EXTENSIONS: [&str; 22] = [
    "oidcIssuer",
    "githubWorkflowTrigger",
    "githubWorkflowSha",
    "githubWorkflowName",
    "githubWorkflowRepository",
    "githubWorkflowRef",
    "otherName",
    "issuer",
    "buildSignerURI",
    "buildSignerDigest",
    "runnerEnvironment",
    "sourceRepositoryURI",
    "sourceRepositoryDigest",
    "sourceRepositoryRef",
    "sourceRepositoryIdentifier",
    "sourceRepositoryOwnerURI",
    "sourceRepositoryOwnerIdentifier",
    "buildConfigURI",
    "buildConfigDigest",
    "buildTrigger",
    "runInvocationURI",
    "sourceRepositoryVisibilityAtSigning",
];

/// Only a keyless signer says anything about identities.
pub(super) fn check(certificate: &Certificate, proof: &Proof) -> Result<()> {
    let Proof::Keyless {
        identities, extensions, ..
    } = proof
    else {
        return Ok(());
    };
    let info =
        parse_certificate_info(&DerCertificate::from_bytes(&certificate.0)).map_err(Error::invalid("certificate"))?;
    let other_name = other_name(certificate);
    let subject = info
        .identity
        .as_ref()
        .map(|name| name.as_str())
        .or(other_name.as_deref())
        .unwrap_or_default();
    let attempts = identities
        .iter()
        .map(|identity| fits(identity, subject, info.issuer.as_deref().unwrap_or_default()));
    attempts
        .reduce(Result::or)
        .unwrap_or_else(|| Err(Error::refused("the attestor names no identity")))?;
    extensions
        .iter()
        .try_for_each(|(key, expected)| match extension(certificate, key)? {
            Some(found) if Wildcard::test(expected, &found) => Ok(()),
            found => Err(Error::Refused(format!(
                "extension mismatch: expected {expected} for key {key}, received {}",
                found.unwrap_or_default()
            ))),
        })
}

/// The name that Fulcio gives an identity which is neither an address nor a URI.
fn other_name(certificate: &Certificate) -> Option<String> {
    let parsed = certificate.parse().ok()?;
    parsed
        .subject_alternative_name()
        .ok()??
        .value
        .general_names
        .iter()
        .find_map(|name| match name {
            GeneralName::OtherName(oid, tagged) if oid.to_id_string() == format!("{FULCIO_ARC}7") => {
                Some(<&str>::from_der(Any::from_der(tagged).ok()?.1.data).ok()?.1.into())
            }
            _ => None,
        })
}

fn fits(identity: &Identity, subject: &str, issuer: &str) -> Result<()> {
    let parts = [
        ("subject", subject, &identity.subject, &identity.subject_regex),
        ("issuer", issuer, &identity.issuer, &identity.issuer_regex),
    ];
    for (part, found, pattern, regex) in parts {
        let mismatch = |expected| {
            Err(Error::Refused(format!(
                "{part} mismatch: expected {expected}, received {found}"
            )))
        };
        if !pattern.is_empty() && !Wildcard::test(pattern, found) {
            return mismatch(pattern);
        }
        if !regex.is_empty()
            && !Regex::new(regex)
                .map_err(Error::invalid("regular expression"))?
                .is_match(found)
        {
            return mismatch(regex);
        }
    }
    Ok(())
}

/// `key` is an extension's name or its object identifier.
fn extension(certificate: &Certificate, key: &str) -> Result<Option<String>> {
    let oid = match EXTENSIONS.iter().position(|name| name.eq_ignore_ascii_case(key)) {
        Some(index) => format!("{FULCIO_ARC}{}", index + 1),
        None if key.starts_with(FULCIO_ARC) => key.into(),
        None => return Err(Error::Refused(format!("invalid certificate extension key: {key}"))),
    };
    let parsed = certificate.parse()?;
    let value = parsed
        .extensions()
        .iter()
        .find(|extension| extension.oid.to_id_string() == oid)
        .map(|it| it.value);
    // The first extensions are bare text, and the later ones are DER.
    Ok(value.map(|value| {
        <&str>::from_der(value).map_or_else(|_| String::from_utf8_lossy(value).into(), |(_, text)| text.into())
    }))
}
