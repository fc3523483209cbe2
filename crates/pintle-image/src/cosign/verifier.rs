//! Decides whether a signature in the classic layout is a signer's.

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use pintle_policy::signing::{Proof, Signer};
use pintle_value::{Value, json};
use sigstore_trust_root::TrustedRoot;

use super::{identity, rekor, root, sct};
use crate::http::Guarded;
use crate::pki::{self, Certificate, Key, Scheme};
use crate::{Error, Result, Session, keys};

/// A signer, with its keys and authorities at hand.
pub(crate) struct Verifier<'a> {
    pub(super) signer: &'a Signer,
    /// The key that the policy names, unless signatures bring their own certificate.
    pub(super) key: Option<Key>,
    /// The certificate that the policy names.
    pub(super) leaf: Option<Certificate>,
    pub(super) root: TrustedRoot,
    http: &'a Guarded,
}

/// What comes with a signature. A part that is absent is empty.
#[derive(Clone, Copy)]
pub(crate) struct Evidence<'a> {
    /// In PEM.
    pub(crate) certificate: &'a str,
    pub(crate) chain: &'a str,
    /// In JSON.
    pub(crate) log_entry: &'a str,
    pub(crate) timestamp: &'a str,
}

impl<'a> Evidence<'a> {
    pub(super) fn of(annotations: &'a Value) -> Self {
        Self {
            certificate: annotations["dev.sigstore.cosign/certificate"].text(),
            chain: annotations["dev.sigstore.cosign/chain"].text(),
            log_entry: annotations["dev.sigstore.cosign/bundle"].text(),
            timestamp: annotations["dev.sigstore.cosign/rfc3161timestamp"].text(),
        }
    }
}

/// A signature, and what logs and timestamp authorities were shown of it.
#[derive(Clone, Copy)]
pub(super) struct Signed<'a> {
    message: &'a [u8],
    pub(super) signature: &'a [u8],
    /// The layer's content.
    pub(super) logged: &'a [u8],
    stamped: &'a [u8],
}

impl Signed<'_> {
    /// Whether the layer wraps the message, and is not itself what was signed.
    pub(super) fn is_envelope(self) -> bool {
        self.logged != self.message
    }
}

impl<'a> Verifier<'a> {
    pub(crate) async fn new(session: Session<'a>, signer: &'a Signer) -> Result<Self> {
        let (key, leaf) = match &signer.proof {
            Proof::Key { source, .. } => (Some(keys::load(session, source).await?), None),
            Proof::Certificate { leaf, chain } if leaf.is_empty() && chain.is_empty() => {
                return Err(Error::refused("the attestor gives no certificate"));
            }
            Proof::Certificate { leaf, .. } if !leaf.is_empty() => {
                let leaf = Certificate(pki::first_block(leaf.as_bytes(), "certificate")?);
                (Some(leaf.key()?), Some(leaf))
            }
            _ => (None, None),
        };
        Ok(Self {
            signer,
            key,
            leaf,
            root: root::of(session, signer).await?,
            http: session.http(),
        })
    }

    /// Checks a signature, in base64, over `message`.
    pub(crate) async fn message(&self, message: &[u8], signature: &str, evidence: Evidence<'_>) -> Result<()> {
        // The `base64` command wraps its lines, and cosign takes that as it is.
        let signature = &BASE64_STANDARD
            .decode(signature.replace(['\r', '\n'], ""))
            .map_err(Error::invalid("signature"))?;
        self.check(
            Signed {
                message,
                signature,
                logged: message,
                stamped: signature,
            },
            evidence,
        )
        .await
    }

    /// Checks a DSSE envelope, and gives its in-toto statement.
    pub(super) async fn envelope(&self, content: &[u8], evidence: Evidence<'_>) -> Result<Value> {
        let envelope = json::parse(content).map_err(Error::invalid("envelope"))?;
        let decode = |field: &Value| BASE64_STANDARD.decode(field.text()).map_err(Error::invalid("envelope"));
        let payload = decode(&envelope["payload"])?;
        let signature = &decode(&envelope["signatures"][0]["sig"])?;
        let message = &sigstore_verify::types::pae("application/vnd.in-toto+json", &payload);
        self.check(
            Signed {
                message,
                signature,
                logged: content,
                stamped: content,
            },
            evidence,
        )
        .await?;
        json::parse(payload).map_err(Error::invalid("statement"))
    }

    async fn check(&self, signed: Signed<'_>, evidence: Evidence<'_>) -> Result<()> {
        let attached = Certificate::from_pem(evidence.certificate)?.into_iter().next();
        let key = match (&self.key, &attached) {
            (Some(key), _) => key.clone(),
            (None, Some(certificate)) => certificate.key()?,
            (None, None) => return Err(Error::refused("no certificate found on signature")),
        };
        let hash = if let Proof::Key { hash, .. } = &self.signer.proof {
            hash.as_str()
        } else {
            ""
        };
        key.verify(Scheme::Cosign(hash), signed.message, signed.signature)?;
        let mut times = Vec::from_iter(self.stamped_at(signed, evidence.timestamp)?);
        if !self.signer.trust.ignore_log {
            let entries = self.log_entries(signed, evidence, &key, attached.as_ref()).await?;
            times.push(rekor::logged_at(&entries, signed, &key, &self.root)?);
        }
        match (&self.leaf, attached) {
            (Some(leaf), _) => self.check_certificate(leaf, "", &times),
            (None, Some(attached)) if self.key.is_none() => self.check_certificate(&attached, evidence.chain, &times),
            _ => Ok(()),
        }
    }

    /// The log is asked only about the signer's own signatures, so that a stranger's cannot turn a refusal into an
    /// outage.
    async fn log_entries(
        &self,
        signed: Signed<'_>,
        evidence: Evidence<'_>,
        key: &Key,
        attached: Option<&Certificate>,
    ) -> Result<Vec<rekor::Entry>> {
        let url = &self.signer.trust.log_url;
        if url.is_empty() || !evidence.log_entry.is_empty() {
            return rekor::attached(evidence.log_entry);
        }
        if let (None, Some(certificate)) = (&self.key, attached) {
            self.check_certificate(certificate, evidence.chain, &[certificate.valid_from()?])?;
        }
        let signer = match attached {
            Some(certificate) => pem::Pem::new("CERTIFICATE", certificate.0.as_slice()),
            None => pem::Pem::new("PUBLIC KEY", key.der.as_bytes()),
        };
        rekor::search(self.http, url, signed, &signer).await
    }

    /// A timestamp is required if the policy names an authority. Otherwise one counts only if it verifies.
    fn stamped_at(&self, signed: Signed<'_>, annotation: &str) -> Result<Option<Timestamp>> {
        let token = json::parse(annotation)
            .ok()
            .and_then(|it| BASE64_STANDARD.decode(it["SignedRFC3161Timestamp"].as_str()?).ok());
        let token = token.ok_or_else(|| Error::refused(NO_TIMESTAMP));
        let time = token.and_then(|token| pki::stamped_at(&token, signed.stamped, &self.root.tsa_authorities()));
        let time = time.map(|stamp| stamp.time);
        if self.signer.trust.timestamp_chain.is_empty() {
            Ok(time.ok())
        } else {
            time.map(Some)
        }
    }

    /// The certificate must hold at every time that is vouched for, or without one now.
    pub(super) fn check_certificate(&self, certificate: &Certificate, chain: &str, times: &[Timestamp]) -> Result<()> {
        if matches!(&self.signer.proof, Proof::Certificate { chain, .. } if chain.is_empty()) {
            // A certificate without a chain only carries a key.
            return Ok(());
        }
        let intermediates = Certificate::from_pem(chain)?;
        let now = [Timestamp::now()];
        let mut path = Vec::new();
        for time in if times.is_empty() { &now } else { times } {
            path = certificate.check_chain(&intermediates, &root::authorities(&self.root, *time), *time)?;
        }
        if !self.signer.trust.ignore_sct {
            let issuer = path.get(1).map(Certificate::parse).transpose()?;
            sct::check(
                certificate,
                issuer.as_ref().map_or(&[], |issuer| issuer.public_key().raw),
                &self.root,
            )?;
        }
        identity::check(certificate, &self.signer.proof)
    }
}

pub(super) const NO_TIMESTAMP: &str = "the signature has no timestamp";
