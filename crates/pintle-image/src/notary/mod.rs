//! Notary Project signatures, checked as at the level that Notation calls strict, but for revocation.

mod envelope;

use envelope::Envelope;
use jiff::Timestamp;
use pintle_api::meta::StrMap;
use pintle_value::{Value, json};
use sigstore_verify::types::{DerCertificate, TsaAuthority};

use crate::error::Causes;
use crate::pki::{self, Certificate, Scheme};
use crate::registry::Repository;
use crate::{Error, Result};

const ARTIFACT_TYPE: &str = "application/vnd.cncf.notary.signature";

/// One good signature is enough.
pub(crate) async fn signature(verifier: &Verifier<'_>, home: &Repository<'_>, digest: &str) -> Result<()> {
    let mut causes = Causes::default();
    for manifest in home.referrers(digest, |found| found == ARTIFACT_TYPE).await? {
        let layer = manifest.layers().first().unwrap_or(Value::NULL);
        let checked =
            home.blob(layer).await.and_then(|content| verifier.check(layer["mediaType"].text(), &content, digest));
        if causes.sift(checked)?.is_some() {
            return Ok(());
        }
    }
    Err(causes.conclude(format_args!("no signature is associated with {digest}"), "signature verification failed"))
}

pub(crate) struct Verifier<'a> {
    pub(crate) roots: Vec<Certificate>,
    pub(crate) timestamp_roots: Vec<Certificate>,
    pub(crate) annotations: &'a StrMap,
}

impl<'a> Verifier<'a> {
    pub(crate) fn new(roots: &str, timestamp_roots: &str, annotations: &'a StrMap) -> Result<Self> {
        Ok(Self {
            roots: Certificate::from_pem(roots)?,
            timestamp_roots: Certificate::from_pem(timestamp_roots)?,
            annotations,
        })
    }

    pub(crate) fn check(&self, media_type: &str, content: &[u8], digest: &str) -> Result<()> {
        let envelope = Envelope::read(media_type, content)?;
        let (leaf, intermediates) =
            envelope.chain.split_first().ok_or_else(|| Error::refused("the signature has no certificate"))?;
        leaf.key()?.verify(Scheme::Jose(&envelope.algorithm), &envelope.signed, &envelope.signature)?;
        let target = &json::parse(&envelope.payload).map_err(Error::invalid("payload"))?["targetArtifact"];
        if target["digest"] != digest {
            let signed = target["digest"].text();
            return Err(Error::Refused(format!("the signature is for another image: it names {signed}, not {digest}")));
        }
        if let Some(expiry) = envelope.expiry.filter(|expiry| *expiry <= Timestamp::now()) {
            return Err(Error::Refused(format!("the signature expired at {expiry}")));
        }
        let time = self.signed_at(&envelope)?;
        leaf.check_chain(intermediates, &self.roots, time)?;
        intermediates.iter().try_for_each(|certificate| certificate.check_validity(time))?;
        let missing =
            self.annotations.iter().find(|(key, value)| target["annotations"][key.as_str()] != value.as_str());
        missing
            .map_or(Ok(()), |(key, value)| Err(Error::Refused(format!("annotations mismatch: {key} is not {value}"))))
    }

    /// The time that a trusted authority vouches for if there is one, and else now.
    fn signed_at(&self, envelope: &Envelope) -> Result<Timestamp> {
        if self.timestamp_roots.is_empty() {
            return Ok(Timestamp::now());
        }
        let token = envelope.timestamp.as_ref().ok_or_else(|| Error::refused("the signature has no timestamp"))?;
        let all: Vec<_> = self.timestamp_roots.iter().map(|it| DerCertificate::from_bytes(&it.0)).collect();
        let authority = |root: &DerCertificate| TsaAuthority::new(root.clone(), all.clone(), root.clone(), None);
        pki::stamped_at(token, &envelope.signature, &all.iter().map(authority).collect::<Vec<_>>())
    }
}
