//! What a signed payload must say.

use pintle_api::meta::StrMap;
use pintle_value::{Value, Wildcard};

use crate::{Error, Result};

pub(super) fn other_image(signed: &str, digest: &str) -> Error {
    Error::Refused(format!(
        "the signature is for another image: it names {signed}, not {digest}"
    ))
}

/// Checks a payload in the simple signing format.
pub(super) fn check_payload(payload: &Value, digest: &str, annotations: &StrMap) -> Result<()> {
    match payload["critical"]["image"]["docker-manifest-digest"].text() {
        signed if signed == digest => check_annotations(&payload["optional"], annotations),
        signed => Err(other_image(signed, digest)),
    }
}

pub(super) fn check_statement(statement: Value, digest: &str) -> Result<Value> {
    if statement["subject"]
        .items()
        .iter()
        .any(|subject| names(subject, digest))
    {
        return Ok(statement);
    }
    Err(other_image(
        &format!("sha256:{}", statement["subject"][0]["digest"]["sha256"].text()),
        digest,
    ))
}

/// Checks the annotations that a statement gives its subject.
pub(super) fn check_subject(statement: &Value, digest: &str, annotations: &StrMap) -> Result<()> {
    let subject = statement["subject"]
        .items()
        .iter()
        .find(|subject| names(subject, digest));
    check_annotations(&subject.unwrap_or(Value::NULL)["annotations"], annotations)
}

/// Whether an in-toto subject has this digest.
fn names(subject: &Value, digest: &str) -> bool {
    digest
        .split_once(':')
        .is_some_and(|(algorithm, hex)| subject["digest"][algorithm] == hex)
}

fn check_annotations(signed: &Value, expected: &StrMap) -> Result<()> {
    let fits = |key: &str, pattern| signed[key].as_str().is_some_and(|found| Wildcard::test(pattern, found));
    expected
        .iter()
        .find(|(key, pattern)| !fits(key, pattern))
        .map_or(Ok(()), |(key, pattern)| {
            let found = signed[key.as_str()].text();
            Err(Error::Refused(format!(
                "annotations mismatch: {found} does not match expected value {pattern} for key {key}"
            )))
        })
}
