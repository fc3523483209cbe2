//! Rekor's signed entry timestamp (SET) for a signature in the classic layout. It is attached to the signature, or is
//! searched for in the log.

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use pintle_value::{Value, json};
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use sigstore_trust_root::TrustedRoot;
use sigstore_verify::types::{Sha256Hash, SignatureBytes};
use url::Url;

use super::verifier::Signed;
use crate::http::{self, Guarded};
use crate::pki::{self, Certificate, Key};
use crate::registry::digest_of;
use crate::{Error, Result};

const ENTRY: &str = "transparency log entry";

/// A log entry, and its signed entry timestamp in base64.
pub(super) struct Entry {
    fields: Value,
    /// The signed entry timestamp.
    set: Value,
}

/// The entry in a signature's annotation.
pub(super) fn attached(annotation: &str) -> Result<Vec<Entry>> {
    if annotation.is_empty() {
        return Ok(Vec::new());
    }
    let bundle = json::parse(annotation).map_err(Error::invalid(ENTRY))?;
    Ok(vec![Entry {
        fields: bundle["Payload"].clone(),
        set: bundle["SignedEntryTimestamp"].clone(),
    }])
}

/// Asks the Rekor at `url` for the entries that cosign would have made. `signer` is a key or a certificate.
pub(super) async fn search(guarded: &Guarded, url: &str, signed: Signed<'_>, signer: &pem::Pem) -> Result<Vec<Entry>> {
    let url = format!("{}/api/v1/log/entries/retrieve", url.trim_end_matches('/'));
    let url = Url::parse(&url).map_err(Error::invalid("Rekor URL"))?;
    let query = json!({"entries": proposals(signed, &BASE64_STANDARD.encode(pem::encode(signer)))});
    let request = guarded
        .to(&url)?
        .post(url)
        .header(CONTENT_TYPE, "application/json")
        .header(ACCEPT, "application/json");
    let found = http::json(request.body(query.to_string())).await;
    let found = found.map_err(|error| error.during("searching the transparency log"))?;
    let entries = found
        .items()
        .iter()
        .flat_map(Value::entries)
        .map(|(_uuid, fields)| Entry {
            fields: fields.clone(),
            set: fields["verification"]["signedEntryTimestamp"].clone(),
        });
    Ok(entries.collect())
}

fn proposals(signed: Signed<'_>, signer: &str) -> Vec<Value> {
    let proposal = |kind: &str, spec: Value| json!({"apiVersion": "0.0.1", "kind": kind, "spec": spec});
    if signed.is_envelope() {
        let envelope = &*String::from_utf8_lossy(signed.logged);
        return vec![
            proposal(
                "dsse",
                json!({"proposedContent": {"envelope": envelope, "verifiers": [signer]}}),
            ),
            proposal(
                "intoto",
                json!({"content": {"envelope": envelope}, "publicKey": signer}),
            ),
        ];
    }
    let digest = digest_of(signed.logged, "");
    let (algorithm, value) = digest.split_once(':').unwrap_or_default();
    let signature = json!({"content": BASE64_STANDARD.encode(signed.signature), "publicKey": {"content": signer}});
    vec![proposal(
        "hashedrekord",
        json!({"data": {"hash": {"algorithm": algorithm, "value": value}}, "signature": signature}),
    )]
}

/// When a trusted log recorded this signature. One good entry is enough.
pub(super) fn logged_at(entries: &[Entry], signed: Signed<'_>, key: &Key, root: &TrustedRoot) -> Result<Timestamp> {
    let attempts = entries.iter().map(|entry| check(entry, signed, key, root));
    attempts
        .reduce(Result::or)
        .unwrap_or_else(|| Err(Error::refused("signature not found in transparency log")))
}

fn check(Entry { fields: entry, set }: &Entry, signed: Signed<'_>, key: &Key, root: &TrustedRoot) -> Result<Timestamp> {
    let time =
        Timestamp::from_second(entry["integratedTime"].as_i64().unwrap_or_default()).map_err(Error::invalid(ENTRY))?;
    let log = hex::decode(entry["logID"].text()).map_err(Error::invalid(ENTRY))?;
    let log = Sha256Hash::try_from(log.as_slice()).map_err(Error::invalid(ENTRY))?;
    let signed_fields =
        Value::object(["body", "integratedTime", "logID", "logIndex"].map(|field| (field, &entry[field])));
    let set = SignatureBytes::new(decode(set)?);
    let logs = root.rekor_keys().map_err(Error::invalid("trusted root"))?;
    logs.verify_with_key_id_at(&log, pki::convert(time)?, signed_fields.to_string().as_bytes(), &set)
        .map_err(|cause| Error::Refused(format!("the {ENTRY} is not from a trusted log: {cause}")))?;
    let body = json::parse(decode(&entry["body"])?).map_err(Error::invalid(ENTRY))?;
    if is_about(&body, signed, key)? {
        Ok(time)
    } else {
        Err(Error::Refused(format!("the {ENTRY} is for another signature")))
    }
}

fn is_about(body: &Value, signed: Signed<'_>, key: &Key) -> Result<bool> {
    let spec = &body["spec"];
    // The hash of an envelope covers its signature.
    let (hash, signer, signature) = match body["kind"].text() {
        "hashedrekord" | "rekord" => (
            &spec["data"]["hash"],
            &spec["signature"]["publicKey"]["content"],
            Some(&spec["signature"]["content"]),
        ),
        "intoto" if body["apiVersion"] == "0.0.1" => (&spec["content"]["hash"], &spec["publicKey"], None),
        "intoto" => (
            &spec["content"]["hash"],
            &spec["content"]["envelope"]["signatures"][0]["publicKey"],
            None,
        ),
        "dsse" => (&spec["envelopeHash"], &spec["signatures"][0]["verifier"], None),
        other => return Err(Error::invalid(ENTRY)(format!("its kind {other:?} is unknown"))),
    };
    let hash = format!("{}:{}", hash["algorithm"].text(), hash["value"].text());
    let signer = pki::first_block(&decode(signer)?, ENTRY)?;
    Ok(hash == digest_of(signed.logged, &hash)
        && signature
            .map(decode)
            .transpose()?
            .is_none_or(|logged| logged == signed.signature)
        && (signer == key.der.as_bytes() || Certificate(signer).key().is_ok_and(|logged| logged.der == key.der)))
}

fn decode(field: &Value) -> Result<Vec<u8>> {
    BASE64_STANDARD.decode(field.text()).map_err(Error::invalid(ENTRY))
}
