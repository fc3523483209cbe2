//! The signed certificate timestamp by which a certificate transparency log has promised to publish a certificate.

use aws_lc_rs::digest::{SHA256, digest};
use jiff::Timestamp;
use sigstore_trust_root::TrustedRoot;
use sigstore_verify::crypto::SigningScheme;
use sigstore_verify::types::{Sha256Hash, SignatureBytes};
use x509_cert::der::oid::ObjectIdentifier;
use x509_cert::der::{Decode, Encode};
use x509_parser::extensions::{ParsedExtension, SignedCertificateTimestamp};

use crate::pki::{self, Certificate};
use crate::{Error, Result};

const EXTENSION: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.6.1.4.1.11129.2.4.2");
/// In TLS's numbering of signature algorithms.
const RSA: u8 = 1;

/// One timestamp from a trusted log is enough. `issuer` is the `SubjectPublicKeyInfo` that signed the certificate.
pub(super) fn check(certificate: &Certificate, issuer: &[u8], root: &TrustedRoot) -> Result<()> {
    let parsed = certificate.parse()?;
    let embedded = parsed
        .extensions()
        .iter()
        .flat_map(|extension| match extension.parsed_extension() {
            ParsedExtension::SCT(list) => list.as_slice(),
            _ => &[],
        });
    let mut unstamped = x509_cert::Certificate::from_der(&certificate.0)
        .map_err(Error::invalid("certificate"))?
        .tbs_certificate;
    unstamped
        .extensions
        .iter_mut()
        .for_each(|extensions| extensions.retain(|it| it.extn_id != EXTENSION));
    let unstamped = unstamped.to_der().map_err(Error::invalid("certificate"))?;
    let attempts = embedded.map(|sct| {
        check_one(sct, &signed_part(sct, issuer, &unstamped), root)
            .map_err(|cause| Error::Refused(format!("the certificate's SCT is not from a trusted log: {cause}")))
    });
    attempts
        .reduce(Result::or)
        .unwrap_or_else(|| Err(Error::refused("certificate does not include required embedded SCT")))
}

fn check_one(
    sct: &SignedCertificateTimestamp<'_>,
    signed: &[u8],
    root: &TrustedRoot,
) -> Result<(), Box<dyn std::error::Error>> {
    let scheme = if sct.signature.sign_alg_id == RSA {
        SigningScheme::RsaPkcs1Sha256
    } else {
        SigningScheme::EcdsaP256Sha256
    };
    let log = Sha256Hash::try_from(sct.id.key_id.as_slice())?;
    let time = Timestamp::from_millisecond(sct.timestamp.try_into()?)?;
    Ok(root.ctfe_keys(scheme)?.verify_with_key_id_at(
        &log,
        pki::convert(time)?,
        signed,
        &SignatureBytes::from_bytes(sct.signature.data),
    )?)
}

/// What a log signs for a precertificate (RFC 6962, section 3.2).
fn signed_part(sct: &SignedCertificateTimestamp<'_>, issuer: &[u8], unstamped: &[u8]) -> Vec<u8> {
    let [.., high, middle, low] = unstamped.len().to_be_bytes();
    let [.., extensions_high, extensions_low] = sct.extensions.0.len().to_be_bytes();
    let version_and_type = [sct.version.0, 0];
    let precertificate = [0, 1];
    [
        &version_and_type[..],
        &sct.timestamp.to_be_bytes(),
        &precertificate,
        digest(&SHA256, issuer).as_ref(),
        &[high, middle, low],
        unstamped,
        &[extensions_high, extensions_low],
        sct.extensions.0,
    ]
    .concat()
}
