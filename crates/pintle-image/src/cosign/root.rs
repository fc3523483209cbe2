//! The authorities and logs that a signer's signatures are checked against.

use std::sync::Arc;

use aws_lc_rs::digest::{SHA256, digest};
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use pintle_policy::signing::{Proof, Root, Signer};
use serde_json::{Value, json};
use sigstore_trust_root::{SigstoreInstance, TrustedRoot, TufBootstrap, TufConfig};

use crate::http::Guarded;
use crate::pki::{self, Certificate};
use crate::{Error, Result, Session, http};

const PUBLIC: SigstoreInstance = SigstoreInstance::PublicGood;

/// The signer's trusted root, with the keys and certificates that the policy gives in place of the root's own.
pub(super) async fn of(session: Session<'_>, signer: &Signer) -> Result<TrustedRoot> {
    let images = session.images;
    let trust = &signer.trust;
    let installed = &images.options.root;
    let source = match &trust.root {
        _ if trust.ignore_log && matches!(signer.proof, Proof::Key { .. }) => &Root::Installed,
        Root::Installed => installed,
        own => own,
    };
    let guarded = images.clients.guarded(session.access.confined && source != installed);
    let loaded = images
        .roots
        .try_get_with_by_ref(source, Box::pin(load(guarded, source)))
        .await;
    let mut root = Arc::unwrap_or_clone(loaded.map_err(Arc::unwrap_or_clone)?);
    if !trust.log_keys.is_empty() {
        root.tlogs = logs(&trust.log_keys)?;
    }
    if !trust.ct_keys.is_empty() {
        root.ctlogs = logs(&trust.ct_keys)?;
    }
    if !trust.timestamp_chain.is_empty() {
        root.timestamp_authorities = vec![authority(&trust.timestamp_chain)?];
    }
    if let Proof::Keyless { roots: given, .. } | Proof::Certificate { chain: given, .. } = &signer.proof
        && !given.is_empty()
    {
        root.certificate_authorities = vec![authority(given)?];
    }
    Ok(root)
}

/// The certificates under which one could be issued at `time`.
pub(super) fn authorities(root: &TrustedRoot, time: Timestamp) -> Vec<Certificate> {
    let current = root.certificate_authorities.iter().filter(|it| {
        it.valid_for
            .is_none_or(|range| pki::convert(time).is_ok_and(|time| range.contains(time)))
    });
    current
        .flat_map(|it| &it.cert_chain.certificates)
        .map(|it| Certificate(it.raw_bytes.as_bytes().into()))
        .collect()
}

async fn load(guarded: &Guarded, source: &Root) -> Result<Arc<TrustedRoot>> {
    let root = match source {
        Root::Installed => TrustedRoot::from_embedded(PUBLIC).map_err(Error::invalid("trusted root"))?,
        Root::Json(text) => TrustedRoot::from_json(text).map_err(Error::invalid("trusted root"))?,
        Root::Tuf { mirror, path, data } => {
            let mirror = if mirror.is_empty() { PUBLIC.tuf_url() } else { mirror };
            let client = guarded.to(&mirror.parse().map_err(Error::invalid("TUF mirror"))?)?;
            let first = TufBootstrap::trusted(first_root(guarded, path, data).await?);
            let config = TufConfig::custom(mirror, first)
                .without_cache()
                .with_http_client(client.clone());
            let failed = |cause| Error::Outage(format!("the trusted root could not be fetched from {mirror}: {cause}"));
            TrustedRoot::from_tuf(config).await.map_err(failed)?
        }
    };
    Ok(Arc::new(root))
}

async fn first_root(guarded: &Guarded, path: &str, data: &str) -> Result<Vec<u8>> {
    match url::Url::parse(path) {
        _ if data.trim_start().starts_with('{') => Ok(data.into()),
        _ if !data.is_empty() => BASE64_STANDARD
            .decode(data.split_whitespace().collect::<String>())
            .map_err(Error::invalid("TUF root")),
        _ if path.is_empty() => Ok(PUBLIC.tuf_root().into()),
        Ok(url) => Ok(http::text(guarded.to(&url)?.get(url)).await?.into()),
        Err(_) => tokio::fs::read(path)
            .await
            .map_err(|cause| Error::Refused(format!("{path}: {cause}"))),
    }
}

fn logs<T: serde::de::DeserializeOwned>(keys: &str) -> Result<Vec<T>> {
    let entries = pki::blocks(keys.as_bytes(), "log key")?.into_iter().map(|key| {
        json!({
            "baseUrl": "",
            "hashAlgorithm": "SHA2_256",
            "logId": {"keyId": BASE64_STANDARD.encode(digest(&SHA256, &key))},
            "publicKey": {"rawBytes": BASE64_STANDARD.encode(&key), "keyDetails": "PKIX_ECDSA_P256_SHA_256"},
        })
    });
    serde_json::from_value(entries.collect()).map_err(Error::invalid("log key"))
}

/// A trusted root lists a chain from its leaf to its root, and a policy in any order.
fn authority<T: serde::de::DeserializeOwned>(chain: &str) -> Result<T> {
    let mut chain = Certificate::from_pem(chain)?;
    chain.sort_by_key(|it| {
        it.parse()
            .map(|it| (it.is_ca(), it.subject() == it.issuer()))
            .unwrap_or_default()
    });
    let certificates: Value = chain
        .iter()
        .map(|it| json!({"rawBytes": BASE64_STANDARD.encode(&it.0)}))
        .collect();
    serde_json::from_value(json!({"uri": "", "certChain": {"certificates": certificates}}))
        .map_err(Error::invalid("certificate"))
}
