//! The two envelopes of a Notary signature, JWS and COSE.

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use coset::cbor::Value as Cbor;
use coset::iana::Algorithm;
use coset::{CoseSign1, Header, Label, RegisteredLabel, RegisteredLabelWithPrivate, TaggedCborSerializable};
use jiff::Timestamp;
use pintle_value::{Value, json};

use crate::pki::Certificate;
use crate::{Error, Result};

const SCHEME: &str = "io.cncf.notary.signingScheme";
const EXPIRY: &str = "io.cncf.notary.expiry";
const TIMESTAMP: &str = "io.cncf.notary.timestampSignature";
const PAYLOAD_TYPE: &str = "application/vnd.cncf.notary.payload.v1+json";
/// The COSE header that holds the certificates.
const X5CHAIN: i64 = 33;

pub(super) struct Envelope {
    /// By its name in JOSE.
    pub(super) algorithm: String,
    /// The bytes that the signature covers.
    pub(super) signed: Vec<u8>,
    pub(super) signature: Vec<u8>,
    pub(super) payload: Vec<u8>,
    /// The signer's certificate first.
    pub(super) chain: Vec<Certificate>,
    pub(super) expiry: Option<Timestamp>,
    /// An RFC 3161 token for the signature.
    pub(super) timestamp: Option<Vec<u8>>,
}

fn malformed(cause: impl std::fmt::Display) -> Error {
    Error::invalid("signature envelope")(cause)
}

/// Refuses what needs a signing authority's trust store, a plugin or anything else that is unknown.
fn check_headers<'a>(scheme: &str, content_type: &str, mut critical: impl Iterator<Item = &'a str>) -> Result<()> {
    if scheme != "notary.x509" {
        return Err(Error::Refused(format!("the signing scheme {scheme:?} is not trusted")));
    }
    match critical.find(|name| ![SCHEME, EXPIRY].contains(name)) {
        Some(unknown) => Err(Error::Refused(format!(
            "the signature needs {unknown:?}, which is not supported"
        ))),
        None if content_type != PAYLOAD_TYPE => Err(malformed(format_args!("its content is {content_type:?}"))),
        None => Ok(()),
    }
}

impl Envelope {
    pub(super) fn read(media_type: &str, content: &[u8]) -> Result<Self> {
        match media_type {
            "application/jose+json" => Self::jws(&json::parse(content).map_err(malformed)?),
            "application/cose" => Self::cose(CoseSign1::from_tagged_slice(content).map_err(malformed)?),
            other => Err(malformed(format_args!("its media type is {other:?}"))),
        }
    }

    fn jws(envelope: &Value) -> Result<Self> {
        let part = |name: &str| BASE64_URL_SAFE_NO_PAD.decode(envelope[name].text()).map_err(malformed);
        let binary = |field: &Value| BASE64_STANDARD.decode(field.text()).map_err(malformed);
        let protected = json::parse(part("protected")?).map_err(malformed)?;
        let header = &envelope["header"];
        check_headers(
            protected[SCHEME].text(),
            protected["cty"].text(),
            protected["crit"].items().iter().map(Value::text),
        )?;
        Ok(Self {
            algorithm: protected["alg"].text().into(),
            signed: format!("{}.{}", envelope["protected"].text(), envelope["payload"].text()).into(),
            signature: part("signature")?,
            payload: part("payload")?,
            chain: header["x5c"]
                .items()
                .iter()
                .map(|it| binary(it).map(Certificate))
                .collect::<Result<_>>()?,
            expiry: protected
                .get(EXPIRY)
                .map(|time| time.text().parse().map_err(malformed))
                .transpose()?,
            timestamp: header.get(TIMESTAMP).map(binary).transpose()?,
        })
    }

    fn cose(envelope: CoseSign1) -> Result<Self> {
        fn find(header: &Header, label: Label) -> Option<&Cbor> {
            header
                .rest
                .iter()
                .find(|(known, _)| *known == label)
                .map(|(_, value)| value)
        }
        let protected = &envelope.protected.header;
        let named = |name: &str| Label::Text(name.into());
        let content_type = if let Some(RegisteredLabel::Text(text)) = &protected.content_type {
            text
        } else {
            ""
        };
        let critical = protected.crit.iter().map(|label| match label {
            RegisteredLabelWithPrivate::Text(name) => name.as_str(),
            _ => "a numbered header",
        });
        check_headers(
            find(protected, named(SCHEME))
                .and_then(Cbor::as_text)
                .unwrap_or_default(),
            content_type,
            critical,
        )?;
        let algorithm: Algorithm = match protected.alg {
            Some(RegisteredLabelWithPrivate::Assigned(algorithm)) => algorithm,
            _ => return Err(malformed("it names no known algorithm")),
        };
        let chain = find(&envelope.unprotected, Label::Int(X5CHAIN));
        let chain = chain
            .into_iter()
            .flat_map(|chain| chain.as_array().map_or(std::slice::from_ref(chain), Vec::as_slice));
        let time = |tagged: &Cbor| Timestamp::from_second(tagged.as_tag()?.1.as_integer()?.try_into().ok()?).ok();
        let expiry =
            find(protected, named(EXPIRY)).map(|expiry| time(expiry).ok_or_else(|| malformed("its expiry is no time")));
        Ok(Self {
            // COSE and JOSE give these algorithms the same names.
            algorithm: format!("{algorithm:?}"),
            signed: envelope.tbs_data(&[]),
            chain: chain.filter_map(Cbor::as_bytes).cloned().map(Certificate).collect(),
            expiry: expiry.transpose()?,
            timestamp: find(&envelope.unprotected, named(TIMESTAMP))
                .and_then(Cbor::as_bytes)
                .cloned(),
            payload: envelope.payload.unwrap_or_default(),
            signature: envelope.signature,
        })
    }
}
