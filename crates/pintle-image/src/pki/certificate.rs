use std::time::Duration;

use jiff::Timestamp;
use rustls::pki_types::{CertificateDer, UnixTime};
use sigstore_verify::crypto::WEBPKI_VERIFICATION_ALGS;
use webpki::{EndEntityCert, KeyUsage};
use x509_parser::prelude::{FromDer, X509Certificate};

use super::{Key, Scheme};
use crate::{Error, Result};

/// The extended key usage 1.3.6.1.5.5.7.3.3.
const CODE_SIGNING: &[u8] = &[0x2b, 6, 1, 5, 5, 7, 3, 3];

/// An X.509 certificate, in DER.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Certificate(pub(crate) Vec<u8>);

impl Certificate {
    pub(crate) fn from_pem(text: &str) -> Result<Vec<Self>> {
        Ok(super::blocks(text.as_bytes(), "certificate")?
            .into_iter()
            .map(Self)
            .collect())
    }

    pub(crate) fn parse(&self) -> Result<X509Certificate<'_>> {
        Ok(X509Certificate::from_der(&self.0)
            .map_err(Error::invalid("certificate"))?
            .1)
    }

    pub(crate) fn key(&self) -> Result<Key> {
        Key::new(self.parse()?.public_key().raw.to_vec())
    }

    pub(crate) fn valid_from(&self) -> Result<Timestamp> {
        Timestamp::from_second(self.parse()?.validity().not_before.timestamp()).map_err(Error::invalid("certificate"))
    }

    pub(crate) fn check_validity(&self, time: Timestamp) -> Result<()> {
        let parsed = self.parse()?;
        let [start, end] = [parsed.validity().not_before, parsed.validity().not_after].map(|bound| bound.timestamp());
        let (fault, bound) = match time.as_second() {
            second if second < start => ("was not valid before", start),
            second if second > end => ("expired at", end),
            _ => return Ok(()),
        };
        let bound = Timestamp::from_second(bound).unwrap_or_default();
        Err(Error::Refused(format!(
            "the certificate {fault} {bound}, and the signature counts as made at {time:.0}"
        )))
    }

    /// Whether its key has signed `message`, by the algorithm with this object identifier.
    pub(crate) fn has_signed(&self, algorithm: &[u8], message: &[u8], signature: &[u8]) -> bool {
        let hashes: &[&str] = match algorithm {
            // ECDSA, and RSA with PKCS #1.
            [0x2a, 0x86, 0x48, 0xce, 0x3d, 4, 3, 2] | [0x2a, 0x86, 0x48, 0x86, 0xf7, 0x0d, 1, 1, 11] => &["sha256"],
            [0x2a, 0x86, 0x48, 0xce, 0x3d, 4, 3, 3] | [0x2a, 0x86, 0x48, 0x86, 0xf7, 0x0d, 1, 1, 12] => &["sha384"],
            [0x2a, 0x86, 0x48, 0xce, 0x3d, 4, 3, 4] | [0x2a, 0x86, 0x48, 0x86, 0xf7, 0x0d, 1, 1, 13] => &["sha512"],
            // RSA-PSS names its hash elsewhere, and Ed25519 has none to choose.
            _ => &["sha256", "sha384", "sha512"],
        };
        self.key().is_ok_and(|key| {
            hashes
                .iter()
                .any(|hash| key.verify(Scheme::Cosign(hash), message, signature).is_ok())
        })
    }

    pub(crate) fn has_issued(&self, other: &Self) -> bool {
        let (Ok(own), Ok(other)) = (self.parse(), other.parse()) else {
            return false;
        };
        let algorithm = other.signature_algorithm.algorithm.as_bytes();
        own.subject().as_raw() == other.issuer().as_raw()
            && self.has_signed(algorithm, other.tbs_certificate.as_ref(), &other.signature_value.data)
    }

    /// Checks that at `time` it could sign code, and was one of `anchors` or issued under one. Gives the path from it
    /// to that anchor.
    pub(crate) fn check_chain(&self, intermediates: &[Self], anchors: &[Self], time: Timestamp) -> Result<Vec<Self>> {
        self.check_usage(
            KeyUsage::required_if_present(CODE_SIGNING),
            intermediates,
            anchors,
            time,
        )
    }

    /// As [`Certificate::check_chain`], for any purpose.
    pub(super) fn check_usage(
        &self,
        usage: KeyUsage,
        intermediates: &[Self],
        anchors: &[Self],
        time: Timestamp,
    ) -> Result<Vec<Self>> {
        self.check_validity(time)?;
        if anchors.contains(self) {
            return Ok(vec![self.clone()]);
        }
        let untrusted = |cause| {
            Error::Refused(format!(
                "the certificate was not issued by a trusted authority: {cause}"
            ))
        };
        let [own, intermediates, roots] = [std::slice::from_ref(self), intermediates, anchors].map(|list| {
            list.iter()
                .map(|it| CertificateDer::from(it.0.as_slice()))
                .collect::<Vec<_>>()
        });
        let anchors: Vec<_> = roots
            .iter()
            .filter_map(|root| webpki::anchor_from_trusted_cert(root).ok())
            .collect();
        let leaf = own
            .first()
            .ok_or(webpki::Error::BadDer)
            .and_then(EndEntityCert::try_from)
            .map_err(untrusted)?;
        let time = UnixTime::since_unix_epoch(Duration::from_secs(time.as_second().try_into().unwrap_or_default()));
        let path = leaf.verify_for_usage(
            WEBPKI_VERIFICATION_ALGS,
            &anchors,
            &intermediates,
            time,
            usage,
            None,
            None,
        );
        let path = path.map_err(untrusted)?;
        let is_anchor = |root: &&CertificateDer| webpki::anchor_from_trusted_cert(root).as_ref() == Ok(path.anchor());
        let issuers = path
            .intermediate_certificates()
            .map(|issuer| Self(issuer.der().to_vec()));
        let anchor = roots.iter().find(is_anchor).map(|root| Self(root.to_vec()));
        Ok(std::iter::once(self.clone()).chain(issuers).chain(anchor).collect())
    }
}
