use std::time::Duration;

use jiff::Timestamp;
use rustls::pki_types::{CertificateDer, UnixTime};
use sigstore_verify::crypto::WEBPKI_VERIFICATION_ALGS;
use webpki::{EndEntityCert, KeyUsage};
use x509_parser::prelude::{FromDer, X509Certificate};

use super::Key;
use crate::{Error, Result};

/// The extended key usage 1.3.6.1.5.5.7.3.3.
const CODE_SIGNING: &[u8] = &[0x2b, 6, 1, 5, 5, 7, 3, 3];

/// An X.509 certificate, in DER.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Certificate(pub(crate) Vec<u8>);

impl Certificate {
    pub(crate) fn from_pem(text: &str) -> Result<Vec<Self>> {
        Ok(super::blocks(text.as_bytes(), "certificate")?.into_iter().map(Self).collect())
    }

    pub(crate) fn parse(&self) -> Result<X509Certificate<'_>> {
        Ok(X509Certificate::from_der(&self.0).map_err(Error::invalid("certificate"))?.1)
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
        Err(Error::Refused(format!("the certificate {fault} {bound}, and the signature counts as made at {time:.0}")))
    }

    /// Checks that at `time` it could sign code, and was one of `anchors` or issued under one. Gives its issuer's
    /// `SubjectPublicKeyInfo`, which is empty if it is itself an anchor.
    pub(crate) fn check_chain(&self, intermediates: &[Self], anchors: &[Self], time: Timestamp) -> Result<Vec<u8>> {
        self.check_usage(KeyUsage::required_if_present(CODE_SIGNING), intermediates, anchors, time)
    }

    /// As [`Certificate::check_chain`], for any purpose.
    pub(super) fn check_usage(
        &self,
        usage: KeyUsage,
        intermediates: &[Self],
        anchors: &[Self],
        time: Timestamp,
    ) -> Result<Vec<u8>> {
        self.check_validity(time)?;
        if anchors.contains(self) {
            return Ok(Vec::new());
        }
        let untrusted =
            |cause| Error::Refused(format!("the certificate was not issued by a trusted authority: {cause}"));
        let [own, intermediates, anchors] = [std::slice::from_ref(self), intermediates, anchors]
            .map(|list| list.iter().map(|it| CertificateDer::from(it.0.as_slice())).collect::<Vec<_>>());
        let anchors: Vec<_> =
            anchors.iter().filter_map(|anchor| webpki::anchor_from_trusted_cert(anchor).ok()).collect();
        let leaf = own.first().ok_or(webpki::Error::BadDer).and_then(EndEntityCert::try_from).map_err(untrusted)?;
        let time = UnixTime::since_unix_epoch(Duration::from_secs(time.as_second().try_into().unwrap_or_default()));
        let path = leaf.verify_for_usage(WEBPKI_VERIFICATION_ALGS, &anchors, &intermediates, time, usage, None, None);
        let path = path.map_err(untrusted)?;
        let issuer = path.intermediate_certificates().next().map(|issuer| issuer.subject_public_key_info().to_vec());
        // An anchor keeps its key without the enclosing sequence.
        let of_anchor =
            || x509_cert::der::Any::new(x509_cert::der::Tag::Sequence, path.anchor().subject_public_key_info.to_vec());
        issuer
            .map_or_else(|| of_anchor().and_then(|info| x509_cert::der::Encode::to_der(&info)), Ok)
            .map_err(Error::invalid("certificate"))
    }
}
