//! Deciding what to renew, and issuing it. No I/O: the time is an argument.

use std::net::IpAddr;

use base64::Engine;
use jiff::{SignedDuration, Timestamp};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use x509_parser::prelude::{FromDer, GeneralName, X509Certificate};

use crate::options::{Issuing, KeyAlgorithm};

const DAY: i64 = 24 * 60 * 60;
const AUTHORITY_LIFE: SignedDuration = SignedDuration::from_secs(365 * DAY);
const SERVING_LIFE: SignedDuration = SignedDuration::from_secs(150 * DAY);
/// Certificates are valid from a little before now, for an API server whose clock is behind.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_hours(1);

fn generate_key(algorithm: KeyAlgorithm) -> Result<KeyPair, rcgen::Error> {
    KeyPair::generate_for(match algorithm {
        KeyAlgorithm::Rsa => &rcgen::PKCS_RSA_SHA256,
        KeyAlgorithm::Ecdsa => &rcgen::PKCS_ECDSA_P256_SHA256,
        KeyAlgorithm::Ed25519 => &rcgen::PKCS_ED25519,
    })
}

/// The PEM content of a TLS Secret. An authority's holds every certificate that is still trusted, and the newest's key.
#[derive(Clone, Default, PartialEq, Eq)]
pub(super) struct Pem {
    pub(super) certificates: Vec<u8>,
    pub(super) key: Vec<u8>,
}

impl Pem {
    pub(super) fn chain(&self) -> Vec<CertificateDer<'static>> {
        CertificateDer::pem_slice_iter(&self.certificates)
            .filter_map(Result::ok)
            .collect()
    }

    /// The content decides the format, not the PEM label: Kyverno has labelled PKCS #1 keys `PRIVATE KEY`.
    pub(super) fn private_key(&self) -> Option<PrivateKeyDer<'static>> {
        PrivateKeyDer::from_pem_slice(&self.key)
            .ok()?
            .secret_der()
            .to_vec()
            .try_into()
            .ok()
    }

    /// When the first of the certificates expires.
    pub(super) fn expiry(&self) -> Option<Timestamp> {
        self.chain().iter().filter_map(|der| Some(expiry(&parse(der)?))).min()
    }

    /// The key, with the certificate that belongs to it.
    fn key_pair(&self) -> Option<(CertificateDer<'static>, KeyPair)> {
        let key = KeyPair::try_from(&self.private_key()?).ok()?;
        let holds_key =
            |certificate: X509Certificate| *certificate.public_key().subject_public_key.data == *key.public_key_raw();
        let certificate = self
            .chain()
            .into_iter()
            .rfind(|der| parse(der).is_some_and(holds_key))?;
        Some((certificate, key))
    }
}

/// What a Service's certificates must be like.
pub(super) struct Profile {
    /// Host names and addresses; the first is also the common name.
    pub(super) names: Vec<String>,
    pub(super) issuing: Issuing,
    pub(super) now: Timestamp,
}

impl Profile {
    /// Whether an authority has a key, and a certificate for it that is not due for renewal.
    pub(super) fn can_sign(&self, authority: &Pem) -> bool {
        authority
            .key_pair()
            .is_some_and(|(der, _)| parse(&der).is_some_and(|it| self.is_fresh(&it, AUTHORITY_LIFE)))
    }

    /// A new authority, if `current` has none or it is due. Unexpired certificates stay in it, since one of them signed
    /// what replicas serve now.
    pub(super) fn renew_authority(&self, current: &Pem) -> Result<Option<Pem>, rcgen::Error> {
        if self.can_sign(current) {
            return Ok(None);
        }
        let mut params = self.params(Vec::new(), "*.kyverno.svc", AUTHORITY_LIFE)?;
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::DigitalSignature];
        let key = generate_key(self.issuing.algorithm)?;
        let mut chain = current.chain();
        chain.retain(|der| parse(der).is_some_and(|certificate| expiry(&certificate) > self.now));
        chain.push(params.self_signed(&key)?.into());
        let certificates = chain.iter().map(encode).collect::<String>().into();
        Ok(Some(Pem {
            certificates,
            key: key.serialize_pem().into(),
        }))
    }

    /// A new serving certificate, unless `current` has our names, and neither it nor its authority is due.
    pub(super) fn renew_serving(&self, authority: &Pem, current: &Pem) -> Result<Option<Pem>, rcgen::Error> {
        if self.is_usable(authority, current) {
            return Ok(None);
        }
        let (certificate, key) = authority.key_pair().ok_or(rcgen::Error::CouldNotParseKeyPair)?;
        let issuer = Issuer::from_ca_cert_der(&certificate, key)?;
        let mut params = self.params(
            self.names.to_vec(),
            self.names.first().map_or("", String::as_str),
            SERVING_LIFE,
        )?;
        params.use_authority_key_identifier_extension = true;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let key = generate_key(self.issuing.algorithm)?;
        Ok(Some(Pem {
            certificates: params.signed_by(&key, &issuer)?.pem().into(),
            key: key.serialize_pem().into(),
        }))
    }

    fn is_usable(&self, authority: &Pem, current: &Pem) -> bool {
        let Some((der, _)) = current.key_pair() else {
            return false;
        };
        let Some(leaf) = parse(&der) else { return false };
        let signed = |root: X509Certificate| {
            self.is_fresh(&root, AUTHORITY_LIFE) && leaf.verify_signature(Some(root.public_key())).is_ok()
        };
        self.is_fresh(&leaf, SERVING_LIFE)
            && self.names.iter().all(|name| has_name(&leaf, name))
            && authority.chain().iter().filter_map(parse).any(signed)
    }

    /// Whether a certificate is not yet due for renewal. The margin is at most half its lifetime, or a long
    /// `renew_before` would renew it without end.
    fn is_fresh(&self, certificate: &X509Certificate, life: SignedDuration) -> bool {
        let margin = SignedDuration::try_from(self.issuing.renew_before)
            .unwrap_or(life)
            .min(life / 2);
        self.now.duration_until(expiry(certificate)) > margin
    }

    fn params(
        &self,
        names: Vec<String>,
        common: &str,
        life: SignedDuration,
    ) -> Result<CertificateParams, rcgen::Error> {
        let at = |offset| rcgen::date_time_ymd(1970, 1, 1) + (self.now.as_duration() + offset).unsigned_abs();
        let mut params = CertificateParams::new(names)?;
        params.distinguished_name = DistinguishedName::new();
        params.distinguished_name.push(DnType::CommonName, common);
        (params.not_before, params.not_after) = (at(-CLOCK_SKEW), at(life));
        Ok(params)
    }
}

fn parse<'a>(der: &'a CertificateDer<'a>) -> Option<X509Certificate<'a>> {
    X509Certificate::from_der(der).ok().map(|(_, certificate)| certificate)
}

fn expiry(certificate: &X509Certificate) -> Timestamp {
    Timestamp::from_second(certificate.validity().not_after.timestamp()).unwrap_or(Timestamp::MAX)
}

fn has_name(certificate: &X509Certificate, wanted: &str) -> bool {
    let Ok(Some(names)) = certificate.subject_alternative_name() else {
        return false;
    };
    names
        .value
        .general_names
        .iter()
        .any(|name| match (name, wanted.parse()) {
            (GeneralName::IPAddress(octets), Ok(IpAddr::V4(address))) => *octets == address.octets(),
            (GeneralName::IPAddress(octets), Ok(IpAddr::V6(address))) => *octets == address.octets(),
            (GeneralName::DNSName(name), Err(_)) => *name == wanted,
            _ => false,
        })
}

/// Whether one of the authorities signed a certificate of the chain.
pub(super) fn has_signed(authorities: &[CertificateDer], chain: &[CertificateDer]) -> bool {
    let signed = |root: X509Certificate| {
        chain
            .iter()
            .filter_map(parse)
            .any(|link| link.verify_signature(Some(root.public_key())).is_ok())
    };
    authorities.iter().filter_map(parse).any(signed)
}

pub(super) fn encode(der: &CertificateDer) -> String {
    let lines: Vec<_> = der
        .chunks(48)
        .map(|line| base64::prelude::BASE64_STANDARD.encode(line))
        .collect();
    format!(
        "-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n",
        lines.join("\n")
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn on_day(day: i64, names: &[String], algorithm: KeyAlgorithm) -> Profile {
        let now = Timestamp::from_second(1_800_000_000 + day * DAY).unwrap();
        let issuing = Issuing {
            algorithm,
            renew_before: std::time::Duration::from_secs(15 * DAY as u64),
        };
        Profile {
            names: names.into(),
            issuing,
            now,
        }
    }

    fn issue(profile: &Profile) -> (Pem, Pem) {
        let authority = profile.renew_authority(&Pem::default()).unwrap().unwrap();
        let serving = profile.renew_serving(&authority, &Pem::default()).unwrap().unwrap();
        (authority, serving)
    }

    #[test]
    fn fresh_certificates_of_every_algorithm_are_left_alone() {
        let names = ["svc.ns.svc".to_owned(), "127.0.0.1".to_owned()];
        for algorithm in [KeyAlgorithm::Rsa, KeyAlgorithm::Ecdsa, KeyAlgorithm::Ed25519] {
            let (authority, serving) = issue(&on_day(0, &names, algorithm));
            let later = on_day(134, &names, algorithm);
            assert!(later.renew_authority(&authority).unwrap().is_none());
            assert!(later.renew_serving(&authority, &serving).unwrap().is_none());
        }
    }

    #[test]
    fn a_serving_certificate_is_renewed_near_its_end_for_a_new_name_and_under_another_authority() {
        let names = ["svc".to_owned()];
        let others = ["other".to_owned()];
        let profile = |day, names| on_day(day, names, KeyAlgorithm::Ecdsa);
        let (authority, serving) = issue(&profile(0, &names));
        let (other_authority, _) = issue(&profile(0, &names));
        assert!(
            profile(136, &names)
                .renew_serving(&authority, &serving)
                .unwrap()
                .is_some()
        );
        assert!(
            profile(1, &others)
                .renew_serving(&authority, &serving)
                .unwrap()
                .is_some()
        );
        assert!(
            profile(1, &names)
                .renew_serving(&other_authority, &serving)
                .unwrap()
                .is_some()
        );
    }

    #[test]
    fn an_ending_authority_stays_trusted_and_takes_its_young_certificate_with_it() {
        let names = ["svc".to_owned()];
        let profile = |day| on_day(day, &names, KeyAlgorithm::Ecdsa);
        let (old, _) = issue(&profile(0));
        let young = profile(340).renew_serving(&old, &Pem::default()).unwrap().unwrap();
        let both = profile(351).renew_authority(&old).unwrap().unwrap();
        assert_eq!((both.chain().len(), both.chain().first()), (2, old.chain().first()));
        let renewed = profile(351).renew_serving(&both, &young).unwrap().unwrap();
        assert!(profile(352).renew_serving(&both, &renewed).unwrap().is_none());
        assert_eq!(profile(710).renew_authority(&both).unwrap().unwrap().chain().len(), 2);
    }
}
