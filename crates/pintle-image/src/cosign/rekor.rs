//! The promise of a transparency log that comes with a classic signature.

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use pintle_value::{Value, json};
use sigstore_trust_root::TrustedRoot;
use sigstore_verify::types::{Sha256Hash, SignatureBytes};

use super::verifier::Signed;
use crate::pki::{self, Certificate, Key};
use crate::registry::digest_of;
use crate::{Error, Result};

const ENTRY: &str = "transparency log entry";

/// When a trusted log took in this very signature.
pub(super) fn logged_at(annotation: &str, signed: Signed<'_>, key: &Key, root: &TrustedRoot) -> Result<Timestamp> {
    if annotation.is_empty() {
        return Err(Error::refused("signature not found in transparency log"));
    }
    let bundle = json::parse(annotation).map_err(Error::invalid(ENTRY))?;
    let entry = &bundle["Payload"];
    let time =
        Timestamp::from_second(entry["integratedTime"].as_i64().unwrap_or_default()).map_err(Error::invalid(ENTRY))?;
    let log = hex::decode(entry["logID"].text()).map_err(Error::invalid(ENTRY))?;
    let log = Sha256Hash::try_from(log.as_slice()).map_err(Error::invalid(ENTRY))?;
    let promised = Value::object(["body", "integratedTime", "logID", "logIndex"].map(|field| (field, &entry[field])));
    let promise = SignatureBytes::new(decode(&bundle["SignedEntryTimestamp"])?);
    let logs = root.rekor_keys().map_err(Error::invalid("trusted root"))?;
    logs.verify_with_key_id_at(&log, pki::convert(time)?, promised.to_string().as_bytes(), &promise)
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
        "hashedrekord" | "rekord" => {
            (&spec["data"]["hash"], &spec["signature"]["publicKey"]["content"], Some(&spec["signature"]["content"]))
        }
        "intoto" if body["apiVersion"] == "0.0.1" => (&spec["content"]["hash"], &spec["publicKey"], None),
        "intoto" => (&spec["content"]["hash"], &spec["content"]["envelope"]["signatures"][0]["publicKey"], None),
        "dsse" => (&spec["envelopeHash"], &spec["signatures"][0]["verifier"], None),
        other => return Err(Error::invalid(ENTRY)(format!("its kind {other:?} is unknown"))),
    };
    let hash = format!("{}:{}", hash["algorithm"].text(), hash["value"].text());
    let signer = pki::first_block(&decode(signer)?, ENTRY)?;
    Ok(hash == digest_of(signed.logged, &hash)
        && signature.map(decode).transpose()?.is_none_or(|logged| logged == signed.signature)
        && (signer == key.der.as_bytes() || Certificate(signer).key().is_ok_and(|logged| logged.der == key.der)))
}

fn decode(field: &Value) -> Result<Vec<u8>> {
    BASE64_STANDARD.decode(field.text()).map_err(Error::invalid(ENTRY))
}
