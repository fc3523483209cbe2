//! RFC 3161 timestamps. `sigstore-tsa` takes only ECDSA authorities whose own certificate is known beforehand, and most
//! public ones have RSA keys and are known by their root.

use jiff::Timestamp;
use sigstore_verify::types::{DerCertificate, TsaAuthority};
use webpki::KeyUsage;
use x509_parser::asn1_rs::{Any, FromDer};

use super::{Certificate, Scheme, convert};
use crate::registry::digest_of;
use crate::{Error, Result};

/// Object identifiers, in DER.
const TIME_STAMPING: &[u8] = &[0x2b, 6, 1, 5, 5, 7, 3, 8];
const TST_INFO: &[u8] = &[0x2a, 0x86, 0x48, 0x86, 0xf7, 0x0d, 1, 9, 0x10, 1, 4];
const MESSAGE_DIGEST: &[u8] = &[0x2a, 0x86, 0x48, 0x86, 0xf7, 0x0d, 1, 9, 4];
const SEQUENCE: u8 = 0x30;
const SET: u8 = 0x31;
const FIRST_OPTIONAL: u8 = 0xa0;
const MAX_CERTIFICATES: usize = 10;

pub(crate) struct VerifiedTimestamp {
    pub(crate) time: Timestamp,
    /// From the certificate that signed the token to the authority's root.
    pub(crate) path: Vec<Certificate>,
}

/// When one of the authorities has seen `signed`, according to a token or to the response that holds it.
pub(crate) fn stamped_at(token: &[u8], signed: &[u8], authorities: &[TsaAuthority]) -> Result<VerifiedTimestamp> {
    let token =
        TimestampToken::read(token).ok_or_else(|| Error::refused("invalid timestamp: it is not an RFC 3161 token"))?;
    if !token.imprint.is_of(signed) {
        return Err(Error::refused("invalid timestamp: it is for another signature"));
    }
    if !token.digest.is_of(token.info) {
        return Err(Error::refused("invalid timestamp: it was changed"));
    }
    let attempts = authorities.iter().map(|authority| token.check_signer(authority));
    let checked = attempts
        .reduce(Result::or)
        .unwrap_or_else(|| Err(Error::refused("no authority is trusted")));
    checked
        .map(|path| VerifiedTimestamp { time: token.time, path })
        .map_err(Error::invalid("timestamp"))
}

struct TimestampToken<'a> {
    /// The `TSTInfo`, which holds the time and the imprint.
    info: &'a [u8],
    time: Timestamp,
    imprint: Hash<'a>,
    /// The signed attributes, which hold the digest of `info`.
    attributes: Vec<u8>,
    digest: Hash<'a>,
    signature: &'a [u8],
    certificates: Vec<Certificate>,
}

impl<'a> TimestampToken<'a> {
    fn read(der: &'a [u8]) -> Option<Self> {
        let outer = Element {
            whole: der,
            content: der,
        }
        .at(&[0])?;
        let token = if outer.at(&[0])?.has_tag(SEQUENCE) {
            outer.at(&[1])?
        } else {
            outer
        };
        let data = token.at(&[1, 0])?.children();
        let wrapped = *data.get(2)?;
        let signer = data.last()?.at(&[0])?;
        if !wrapped.is_named(TST_INFO) {
            return None;
        }
        let info = wrapped.at(&[1, 0, 0])?;
        let (date, clock) = std::str::from_utf8(info.at(&[4])?.content).ok()?.split_at_checked(8)?;
        let attributes = signer
            .at(&[3])
            .filter(|attributes| attributes.has_tag(FIRST_OPTIONAL))?;
        let digest = attributes
            .children()
            .into_iter()
            .find(|attribute| attribute.is_named(MESSAGE_DIGEST))?;
        let embedded = data
            .get(3)
            .filter(|list| list.has_tag(FIRST_OPTIONAL))
            .map(|list| list.children());
        let embedded = embedded.unwrap_or_default().into_iter().take(MAX_CERTIFICATES);
        Some(Self {
            info: info.whole,
            time: format!("{date}T{clock}").parse().ok()?,
            imprint: Hash::read(info.at(&[2, 0])?, info.at(&[2, 1])?)?,
            // They are signed as a set, and not under the tag that they have here.
            attributes: std::iter::once(SET)
                .chain(attributes.whole.iter().copied().skip(1))
                .collect(),
            digest: Hash::read(signer.at(&[2])?, digest.at(&[1, 0])?)?,
            signature: signer.at(&[5])?.content,
            certificates: embedded
                .map(|certificate| Certificate(certificate.whole.to_vec()))
                .collect(),
        })
    }

    /// The token's own certificates only help to find a path to the authority's root.
    fn check_signer(&self, authority: &TsaAuthority) -> Result<Vec<Certificate>> {
        if let Some(range) = &authority.valid_for
            && !range.contains(convert(self.time)?)
        {
            return Err(Error::refused("its authority was not trusted at that time"));
        }
        let own = |der: &DerCertificate| Certificate(der.as_bytes().to_vec());
        let given = std::iter::once(&authority.leaf)
            .chain(&authority.intermediates)
            .map(own);
        let known: Vec<Certificate> = given.chain(self.certificates.iter().cloned()).collect();
        let scheme = Scheme::Cosign(self.digest.algorithm);
        let has_signed = |certificate: &&Certificate| {
            certificate
                .key()
                .and_then(|key| key.verify(scheme, &self.attributes, self.signature))
                .is_ok()
        };
        let signer = known
            .iter()
            .find(has_signed)
            .ok_or_else(|| Error::refused("no known certificate has signed it"))?;
        // The signer must be meant for stamping, while the authorities above it may leave their purposes open.
        if !signer
            .parse()?
            .extended_key_usage()
            .ok()
            .flatten()
            .is_some_and(|usage| usage.value.time_stamping)
        {
            return Err(Error::refused("its signer's certificate is not for timestamps"));
        }
        signer.check_usage(
            KeyUsage::required_if_present(TIME_STAMPING),
            &known,
            &[own(&authority.root)],
            self.time,
        )
    }
}

struct Hash<'a> {
    algorithm: &'static str,
    value: &'a [u8],
}

impl<'a> Hash<'a> {
    fn read(algorithm: Element<'a>, value: Element<'a>) -> Option<Self> {
        let algorithm = match algorithm.at(&[0])?.content {
            [0x60, 0x86, 0x48, 1, 0x65, 3, 4, 2, 1] => "sha256",
            [0x60, 0x86, 0x48, 1, 0x65, 3, 4, 2, 2] => "sha384",
            [0x60, 0x86, 0x48, 1, 0x65, 3, 4, 2, 3] => "sha512",
            _ => return None,
        };
        Some(Self {
            algorithm,
            value: value.content,
        })
    }

    fn is_of(&self, bytes: &[u8]) -> bool {
        let expected = format!("{}:{}", self.algorithm, hex::encode(self.value));
        digest_of(bytes, &expected) == expected
    }
}

/// A value in DER.
#[derive(Clone, Copy)]
struct Element<'a> {
    whole: &'a [u8],
    content: &'a [u8],
}

impl Element<'_> {
    fn children(self) -> Vec<Self> {
        let mut rest = self.content;
        let mut found = Vec::new();
        while let Ok((after, child)) = <Any<'_> as FromDer<'_>>::from_der(rest) {
            found.push(Self {
                whole: rest.get(..rest.len() - after.len()).unwrap_or_default(),
                content: child.data,
            });
            rest = after;
        }
        found
    }

    fn at(self, path: &[usize]) -> Option<Self> {
        path.iter()
            .try_fold(self, |element, index| element.children().get(*index).copied())
    }

    fn has_tag(self, tag: u8) -> bool {
        self.whole.first() == Some(&tag)
    }

    /// Whether its first child is this object identifier.
    fn is_named(self, identifier: &[u8]) -> bool {
        self.at(&[0]).is_some_and(|first| first.content == identifier)
    }
}
