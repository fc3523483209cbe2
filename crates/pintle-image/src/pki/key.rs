use aws_lc_rs::signature::{self as algorithms, UnparsedPublicKey, VerificationAlgorithm};
use sigstore_verify::crypto::KeyAlgorithm;
use sigstore_verify::types::DerPublicKey;
use x509_parser::prelude::{FromDer, SubjectPublicKeyInfo};

use crate::{Error, Result};

/// A public key.
#[derive(Clone)]
pub(crate) struct Key {
    /// Its `SubjectPublicKeyInfo`.
    pub(crate) der: DerPublicKey,
    raw: Vec<u8>,
    algorithm: KeyAlgorithm,
}

/// How a signature was made.
#[derive(Clone, Copy)]
pub(crate) enum Scheme<'a> {
    /// ASN.1 for ECDSA and PKCS #1 for RSA, with the named hash. None stands for SHA-256 or the curve's own.
    Cosign(&'a str),
    /// By its name in JOSE, such as `PS256`.
    Jose(&'a str),
}

impl Key {
    pub(crate) fn new(der: Vec<u8>) -> Result<Self> {
        let (_, info) = SubjectPublicKeyInfo::from_der(&der).map_err(Error::invalid("public key"))?;
        let raw = info.subject_public_key.data.to_vec();
        let der = DerPublicKey::from_bytes(&der);
        Ok(Self {
            algorithm: KeyAlgorithm::from_spki(&der).map_err(Error::invalid("public key"))?,
            der,
            raw,
        })
    }

    pub(crate) fn verify(&self, scheme: Scheme<'_>, message: &[u8], signature: &[u8]) -> Result<()> {
        use KeyAlgorithm::{EcdsaP256, EcdsaP384, EcdsaP521, Ed25519, Rsa};
        use Scheme::{Cosign, Jose};
        let candidates: Vec<&'static dyn VerificationAlgorithm> = match (self.algorithm, scheme) {
            (EcdsaP256, Cosign("" | "sha256")) => vec![&algorithms::ECDSA_P256_SHA256_ASN1],
            (EcdsaP256, Cosign("sha384")) => vec![&algorithms::ECDSA_P256_SHA384_ASN1],
            (EcdsaP256, Cosign("sha512")) => vec![&algorithms::ECDSA_P256_SHA512_ASN1],
            (EcdsaP384, Cosign("" | "sha256" | "sha384")) => {
                vec![&algorithms::ECDSA_P384_SHA256_ASN1, &algorithms::ECDSA_P384_SHA384_ASN1]
            }
            (EcdsaP384, Cosign("sha512")) => vec![&algorithms::ECDSA_P384_SHA512_ASN1],
            (EcdsaP521, Cosign("" | "sha256" | "sha512")) => {
                vec![&algorithms::ECDSA_P521_SHA256_ASN1, &algorithms::ECDSA_P521_SHA512_ASN1]
            }
            (EcdsaP521, Cosign("sha224")) => vec![&algorithms::ECDSA_P521_SHA224_ASN1],
            (EcdsaP521, Cosign("sha384")) => vec![&algorithms::ECDSA_P521_SHA384_ASN1],
            (Rsa, Cosign("" | "sha256")) => {
                vec![
                    &algorithms::RSA_PKCS1_2048_8192_SHA256,
                    &algorithms::RSA_PSS_2048_8192_SHA256,
                ]
            }
            (Rsa, Cosign("sha384")) => {
                vec![
                    &algorithms::RSA_PKCS1_2048_8192_SHA384,
                    &algorithms::RSA_PSS_2048_8192_SHA384,
                ]
            }
            (Rsa, Cosign("sha512")) => {
                vec![
                    &algorithms::RSA_PKCS1_2048_8192_SHA512,
                    &algorithms::RSA_PSS_2048_8192_SHA512,
                ]
            }
            (Ed25519, Cosign(_)) => vec![&algorithms::ED25519],
            (EcdsaP256, Jose("ES256")) => vec![&algorithms::ECDSA_P256_SHA256_FIXED],
            (EcdsaP384, Jose("ES384")) => vec![&algorithms::ECDSA_P384_SHA384_FIXED],
            (EcdsaP521, Jose("ES512")) => vec![&algorithms::ECDSA_P521_SHA512_FIXED],
            (Rsa, Jose("PS256")) => vec![&algorithms::RSA_PSS_2048_8192_SHA256],
            (Rsa, Jose("PS384")) => vec![&algorithms::RSA_PSS_2048_8192_SHA384],
            (Rsa, Jose("PS512")) => vec![&algorithms::RSA_PSS_2048_8192_SHA512],
            (key, Cosign(name) | Jose(name)) => {
                return Err(Error::Refused(format!(
                    "{name:?} is not supported with a key of type {key:?}"
                )));
            }
        };
        let holds = |algorithm| {
            UnparsedPublicKey::new(algorithm, &self.raw)
                .verify(message, signature)
                .is_ok()
        };
        if candidates.into_iter().any(holds) {
            Ok(())
        } else {
            Err(Error::refused(Self::MISMATCH))
        }
    }

    /// A signature does not tell a wrong key from a changed payload.
    pub(crate) const MISMATCH: &str = "invalid signature: it was made with another key, or what it signs was changed";
}
