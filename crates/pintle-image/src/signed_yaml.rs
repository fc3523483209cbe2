//! The signatures that `kubectl sigstore sign` puts into an object's annotations.

use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::GzDecoder;
use pintle_policy::signing::{Proof, Signer};
use pintle_value::{Str, Value, yaml};

use crate::cosign::{Evidence, Verifier};
use crate::error::Causes;
use crate::registry::MAX_SIGNATURES;
use crate::{Error, Result, Session};

/// The most bytes that an annotation or a layer may unpack to.
const MAX_UNPACKED: u64 = 8 << 20;
const GZIP: [u8; 2] = [0x1f, 0x8b];

/// Gives the objects of the message, if one of its signatures is the signer's.
pub(crate) async fn verify(session: Session<'_>, signer: &Signer, annotations: &[(Str, Str)]) -> Result<Vec<Value>> {
    let find = |name: &str| {
        annotations
            .iter()
            .find(|(key, _)| key == name)
            .map(|(_, value)| value.trim())
    };
    let unpacked = |name: &str| {
        let packed = find(name).map(|text| BASE64_STANDARD.decode(text).map_err(Error::invalid("annotation")));
        packed.map(|bytes| gunzip(&bytes?)).transpose()
    };
    let message = unpacked("message")?.ok_or_else(|| Error::refused("signature not found"))?;
    // The tool logs only keyless signatures.
    let mut signer = signer.clone();
    signer.trust.ignore_log |= !matches!(signer.proof, Proof::Keyless { .. });
    let verifier = Verifier::new(session, &signer).await?;
    let mut causes = Causes::default();
    let suffixes: Vec<_> = annotations
        .iter()
        .filter_map(|(key, _)| key.strip_prefix("signature"))
        .collect();
    for suffix in suffixes.into_iter().take(MAX_SIGNATURES) {
        let check = async {
            let text = |name| {
                Ok::<_, Error>(
                    String::from_utf8_lossy(&unpacked(&format!("{name}{suffix}"))?.unwrap_or_default()).into_owned(),
                )
            };
            let certificate = text("certificate")?;
            let log_entry = text("bundle")?;
            let evidence = Evidence {
                certificate: &certificate,
                log_entry: &log_entry,
                chain: "",
                timestamp: "",
            };
            verifier
                .message(
                    &message,
                    find(&format!("signature{suffix}")).unwrap_or_default(),
                    evidence,
                )
                .await
        };
        if causes.record(check.await)?.is_some() {
            return objects(&message);
        }
    }
    Err(causes.into_error("signature not found", "failed to verify signature"))
}

/// The objects in YAML, or in a gzipped archive of YAML files.
pub(crate) fn objects(content: &[u8]) -> Result<Vec<Value>> {
    let parse = |text: &[u8]| yaml::parse_all(&String::from_utf8_lossy(text));
    if !content.starts_with(&GZIP) {
        return parse(content).map_err(Error::invalid("signed manifest"));
    }
    let archive = gunzip(content)?;
    let mut objects = Vec::new();
    for entry in tar::Archive::new(archive.as_slice())
        .entries()
        .map_err(Error::invalid("archive"))?
    {
        let mut text = Vec::new();
        entry
            .and_then(|entry| entry.take(MAX_UNPACKED).read_to_end(&mut text))
            .map_err(Error::invalid("archive"))?;
        // A signed folder may hold other files too.
        objects.extend(parse(&text).unwrap_or_default());
    }
    Ok(objects)
}

fn gunzip(packed: &[u8]) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    GzDecoder::new(packed)
        .take(MAX_UNPACKED + 1)
        .read_to_end(&mut bytes)
        .map_err(Error::invalid("gzip data"))?;
    if bytes.len() as u64 > MAX_UNPACKED {
        return Err(Error::Refused(format!(
            "the signed data unpacks to more than the limit of {MAX_UNPACKED} bytes"
        )));
    }
    Ok(bytes)
}
