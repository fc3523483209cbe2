//! rustls' own verification, which also accepts a certificate that is itself trusted.

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use x509_parser::prelude::{FromDer, X509Certificate};

#[derive(Debug)]
pub(crate) struct Verifier {
    trusted: Vec<CertificateDer<'static>>,
    anchors: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    pub(crate) fn new(trusted: Vec<CertificateDer<'static>>, algorithms: WebPkiSupportedAlgorithms) -> Self {
        let mut anchors = RootCertStore::empty();
        anchors.add_parsable_certificates(trusted.iter().cloned());
        Self {
            trusted,
            anchors,
            algorithms,
        }
    }
}

/// What building a chain would have checked of the server's own certificate.
fn check_dates_and_purpose(der: &[u8], now: UnixTime) -> Result<(), CertificateError> {
    let (_, certificate) = X509Certificate::from_der(der).map_err(|_| CertificateError::BadEncoding)?;
    let now = i64::try_from(now.as_secs()).unwrap_or(i64::MAX);
    if now < certificate.validity().not_before.timestamp() {
        return Err(CertificateError::NotValidYet);
    }
    if now > certificate.validity().not_after.timestamp() {
        return Err(CertificateError::Expired);
    }
    match certificate
        .extended_key_usage()
        .map_err(|_| CertificateError::BadEncoding)?
    {
        Some(usage) if !usage.value.server_auth && !usage.value.any => Err(CertificateError::InvalidPurpose),
        _ => Ok(()),
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _stapled_ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let parsed = ParsedCertificate::try_from(presented)?;
        if self
            .trusted
            .iter()
            .any(|trusted| trusted.as_ref() == presented.as_ref())
        {
            check_dates_and_purpose(presented, now)?;
        } else {
            verify_server_cert_signed_by_trust_anchor(&parsed, &self.anchors, intermediates, now, self.algorithms.all)?;
        }
        verify_server_name(&parsed, name)?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

#[cfg(test)]
mod tests {
    use rcgen::{
        BasicConstraints, Certificate, CertificateParams, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, date_time_ymd,
    };

    use super::*;

    fn verify(trusted: &Certificate, presented: &Certificate, name: &'static str) -> Result<(), String> {
        let algorithms = rustls::crypto::aws_lc_rs::default_provider().signature_verification_algorithms;
        let verifier = Verifier::new(vec![trusted.der().clone()], algorithms);
        let verified =
            verifier.verify_server_cert(presented.der(), &[], &name.try_into().unwrap(), &[], UnixTime::now());
        verified.map(drop).map_err(|error| format!("{error:?}"))
    }

    /// As `openssl req -x509` makes it.
    fn authority() -> CertificateParams {
        let mut params = CertificateParams::new(["a.example".to_owned()]).unwrap();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params
    }

    #[test]
    fn a_trusted_certificate_serves_its_own_names_dates_and_purposes() {
        let check = |change: fn(&mut CertificateParams), name| {
            let mut params = authority();
            change(&mut params);
            let certificate = params.self_signed(&KeyPair::generate().unwrap()).unwrap();
            verify(&certificate, &certificate, name)
                .err()
                .unwrap_or_else(|| "accepted".into())
        };
        assert_eq!(check(|_| {}, "a.example"), "accepted");
        assert!(check(|_| {}, "b.example").contains("NotValidForName"));
        assert!(check(|it| it.not_after = date_time_ymd(2001, 1, 1), "a.example").contains("Expired"));
        assert!(check(|it| it.not_before = date_time_ymd(2999, 1, 1), "a.example").contains("NotValidYet"));
        let for_clients =
            |it: &mut CertificateParams| it.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
        assert!(check(for_clients, "a.example").contains("InvalidPurpose"));
    }

    #[test]
    fn any_other_certificate_needs_a_trusted_issuer() {
        let [key, other_key] = [(); 2].map(|()| KeyPair::generate().unwrap());
        let [root, stranger] = [&key, &other_key].map(|key| authority().self_signed(key).unwrap());
        let params = CertificateParams::new(["b.example".to_owned()]).unwrap();
        let leaf = params
            .signed_by(&KeyPair::generate().unwrap(), &Issuer::new(authority(), key))
            .unwrap();
        assert_eq!(verify(&root, &leaf, "b.example"), Ok(()));
        assert_eq!(verify(&leaf, &leaf, "b.example"), Ok(()));
        assert!(verify(&root, &leaf, "a.example").is_err());
        assert!(verify(&stranger, &leaf, "b.example").is_err());
        assert!(verify(&root, &stranger, "a.example").is_err());
    }
}
