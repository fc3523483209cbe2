//! Functions that encode, decode and hash strings.

use base64::Engine;
use base64::engine::{GeneralPurpose, GeneralPurposeConfig};
use pintle_builtins::{hash, x509};
use pintle_value::{Value, json, yaml};

use super::types::*;
use super::{Arguments, Function};
use crate::Error;

/// Go's standard encoding, which does not mind stray bits in the last character.
const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true),
);

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("base64_decode", &[STRING], STRING, base64_decode)
        .doc("The text that the base64 encodes. Line breaks are skipped, and bytes that are not UTF-8 become U+FFFD.")
        .example("base64_decode('YWRtaW4=')", r#""admin""#),
    Function::new("base64_encode", &[STRING], STRING, |args| {
        Ok(BASE64.encode(args.text(0)).into())
    })
    .doc("The string in base64.")
    .example("base64_encode('admin')", r#""YWRtaW4=""#),
    Function::new("md5", &[STRING], STRING, |args| {
        Ok(hash::md5(args.text(0).as_bytes()).into())
    })
    .doc("The MD5 digest, as 32 hexadecimal digits.")
    .example("truncate(md5('abc'), `8`)", r#""90015098""#),
    Function::new("parse_json", &[STRING], ANY, |args| {
        parse(args, |text| json::parse(text))
    })
    .doc("The value of a JSON document.")
    .example("parse_json('[80, 443]')", "[80, 443]"),
    Function::new("parse_yaml", &[STRING], ANY, |args| parse(args, yaml::parse))
        .doc("The value of a YAML document, read as Kubernetes reads it.")
        .example("parse_yaml('debug: yes')", r#"{"debug": true}"#),
    Function::new("sha1", &[STRING], STRING, |args| {
        Ok(hash::sha1(args.text(0).as_bytes()).into())
    })
    .doc("The SHA-1 digest, as 40 hexadecimal digits.")
    .example("truncate(sha1('abc'), `8`)", r#""a9993e36""#),
    Function::new("sha256", &[STRING], STRING, |args| {
        Ok(hash::sha256(args.text(0).as_bytes()).into())
    })
    .doc("The SHA-256 digest, as 64 hexadecimal digits.")
    .example("truncate(sha256('abc'), `8`)", r#""ba7816bf""#),
    Function::new("x509_decode", &[STRING], OBJECT, |args| parse(args, x509::decode))
        .doc(
            "The fields of a PEM certificate or signing request, under Go's names: `Subject`, `Issuer`, `NotBefore`, \
             `NotAfter`, `DNSNames`, `IsCA`, `PublicKey` (RSA only) and the rest.",
        )
        .example("x509_decode(certificate).Subject.CommonName", r#""app.example""#),
];

fn base64_decode(args: &Arguments) -> Result<Value, Error> {
    let bytes = args.check(BASE64.decode(args.text(0).replace(['\r', '\n'], "")))?;
    Ok(String::from_utf8_lossy(&bytes).as_ref().into())
}

/// Accounts for the most that a document can hold: a value for every two bytes.
pub(super) fn parse<E: Into<crate::LoadError>>(
    args: &Arguments,
    parse: fn(&str) -> Result<Value, E>,
) -> Result<Value, Error> {
    args.budget().allocate_items(args.text(0).len() / 2)?;
    let value = args.check(parse(args.text(0)))?;
    args.budget().walk(&value).map(|()| value)
}
