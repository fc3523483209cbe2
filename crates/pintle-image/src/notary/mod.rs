//! Notary Project signatures, checked as at the level that Notation calls strict.

mod envelope;
mod revocation;

use envelope::Envelope;
use jiff::Timestamp;
use pintle_api::meta::StrMap;
use pintle_value::{Value, json};
pub(crate) use revocation::{Issued, Status};
use sigstore_verify::types::{DerCertificate, TsaAuthority};

use crate::error::Causes;
use crate::pki::{self, Certificate, Scheme, VerifiedTimestamp};
use crate::registry::{self, Repository};
use crate::{Error, Result};

const ARTIFACT_TYPE: &str = "application/vnd.cncf.notary.signature";

/// One good signature is enough.
pub(crate) async fn signature(verifier: &Verifier<'_>, repository: &Repository<'_>, digest: &str) -> Result<()> {
    let mut causes = Causes::default();
    let mut undecided = None;
    for manifest in registry::referrers(repository, digest, |found| found == ARTIFACT_TYPE).await? {
        let layer = manifest.layers().first().unwrap_or(Value::NULL);
        let checked = async {
            let certificates = verifier.check(layer["mediaType"].text(), &repository.blob(layer).await?, digest)?;
            revocation::check(repository.session, &certificates).await
        };
        match causes.record(checked.await) {
            Ok(Some(())) => return Ok(()),
            Ok(None) => {}
            Err(outage) => undecided = Some(outage),
        }
    }
    let absent = format!("no signature is associated with {digest}");
    Err(undecided.unwrap_or_else(|| causes.into_error(absent, "signature verification failed")))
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

    /// Checks all but revocation, and gives the certificates that must not be revoked.
    pub(crate) fn check(&self, media_type: &str, content: &[u8], digest: &str) -> Result<Vec<Issued>> {
        let envelope = Envelope::read(media_type, content)?;
        let (leaf, intermediates) = envelope
            .chain
            .split_first()
            .ok_or_else(|| Error::refused("the signature has no certificate"))?;
        leaf.key()?
            .verify(Scheme::Jose(&envelope.algorithm), &envelope.signed, &envelope.signature)?;
        let target = &json::parse(&envelope.payload).map_err(Error::invalid("payload"))?["targetArtifact"];
        if target["digest"] != digest {
            let signed = target["digest"].text();
            return Err(Error::Refused(format!(
                "the signature is for another image: it names {signed}, not {digest}"
            )));
        }
        if let Some(expiry) = envelope.expiry.filter(|expiry| *expiry <= Timestamp::now()) {
            return Err(Error::Refused(format!("the signature expired at {expiry}")));
        }
        let VerifiedTimestamp { time, path: authority } = self.signed_at(&envelope)?;
        let path = leaf.check_chain(intermediates, &self.roots, time)?;
        intermediates
            .iter()
            .try_for_each(|certificate| certificate.check_validity(time))?;
        let missing = self
            .annotations
            .iter()
            .find(|(key, value)| target["annotations"][key.as_str()] != value.as_str());
        if let Some((key, value)) = missing {
            return Err(Error::Refused(format!("annotations mismatch: {key} is not {value}")));
        }
        let mut revocable: Vec<_> = Issued::along(&path).chain(Issued::along(&authority)).collect();
        // A policy may trust the signer's own certificate, which its issuer can revoke all the same.
        if path.len() == 1 && !leaf.has_issued(leaf) {
            let issuer = intermediates
                .iter()
                .chain(&self.roots)
                .find(|other| other.has_issued(leaf));
            revocable.push(Issued {
                certificate: leaf.clone(),
                issuer: issuer.cloned(),
            });
        }
        Ok(revocable)
    }

    /// The time that a trusted authority vouches for if there is one, and else now.
    fn signed_at(&self, envelope: &Envelope) -> Result<VerifiedTimestamp> {
        if self.timestamp_roots.is_empty() {
            return Ok(VerifiedTimestamp {
                time: Timestamp::now(),
                path: Vec::new(),
            });
        }
        let token = envelope
            .timestamp
            .as_ref()
            .ok_or_else(|| Error::refused("the signature has no timestamp"))?;
        let all: Vec<_> = self
            .timestamp_roots
            .iter()
            .map(|it| DerCertificate::from_bytes(&it.0))
            .collect();
        let authority = |root: &DerCertificate| TsaAuthority::new(root.clone(), all.clone(), root.clone(), None);
        pki::stamped_at(
            token,
            &envelope.signature,
            &all.iter().map(authority).collect::<Vec<_>>(),
        )
    }
}
