//! Decodes certificates and signing requests into the JSON that Go gives for its `crypto/x509` types, which is what
//! policies query: bytes are base64, an empty list is null, and enumerations are Go's numbers.

mod extensions;

use base64::prelude::{BASE64_STANDARD, Engine};
use pintle_value::{Object, Value};
use x509_parser::asn1_rs::{FromDer, Oid};
use x509_parser::certificate::X509Certificate;
use x509_parser::certification_request::X509CertificationRequest;
use x509_parser::cri_attributes::ParsedCriAttribute;
use x509_parser::error::{PEMError, X509Error};
use x509_parser::num_bigint::BigUint;
use x509_parser::pem::Pem;
use x509_parser::public_key::PublicKey;
use x509_parser::time::ASN1Time;
use x509_parser::x509::{AlgorithmIdentifier, SubjectPublicKeyInfo, X509Name};

const MAX_DER_BYTES: usize = 64 << 10;
/// Signature algorithms, and Go's number for each.
const SIGNATURE_ALGORITHMS: [(&str, i64); 12] = [
    ("1.2.840.113549.1.1.4", 2),
    ("1.2.840.113549.1.1.5", 3),
    ("1.2.840.113549.1.1.11", 4),
    ("1.2.840.113549.1.1.12", 5),
    ("1.2.840.113549.1.1.13", 6),
    ("1.2.840.10040.4.3", 7),
    ("2.16.840.1.101.3.4.3.2", 8),
    ("1.2.840.10045.4.1", 9),
    ("1.2.840.10045.4.3.2", 10),
    ("1.2.840.10045.4.3.3", 11),
    ("1.2.840.10045.4.3.4", 12),
    ("1.3.101.112", 16),
];
const KEY_ALGORITHMS: [(&str, i64); 4] = [
    ("1.2.840.113549.1.1.1", 1),
    ("1.2.840.10040.4.1", 2),
    ("1.2.840.10045.2.1", 3),
    ("1.3.101.112", 4),
];

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("failed to decode PEM block")]
    Pem(#[source] PEMError),
    #[error("PEM block neither contains a CERTIFICATE or CERTIFICATE REQUEST")]
    Label,
    #[error("the PEM block is larger than 64 KiB")]
    TooLarge,
    #[error("x509: malformed certificate or request: {0}")]
    Der(#[from] x509_parser::nom::Err<X509Error>),
}

/// Decodes the first PEM block of `text`. No signature is checked. `PublicKey` is null for keys other than RSA.
pub fn decode(text: &str) -> Result<Value, Error> {
    let (block, _) = Pem::read(std::io::Cursor::new(text)).map_err(Error::Pem)?;
    if block.contents.len() > MAX_DER_BYTES {
        return Err(Error::TooLarge);
    }
    match block.label.as_str() {
        "CERTIFICATE" => Ok(certificate(&X509Certificate::from_der(&block.contents)?.1).into()),
        "CERTIFICATE REQUEST" | "NEW CERTIFICATE REQUEST" => {
            Ok(request(&X509CertificationRequest::from_der(&block.contents)?.1).into())
        }
        _ => Err(Error::Label),
    }
}

fn certificate(certificate: &X509Certificate) -> Object {
    let time = |time: ASN1Time| {
        let instant = jiff::Timestamp::from_second(time.timestamp()).unwrap_or(jiff::Timestamp::MAX);
        crate::time::Time::utc(instant).to_string()
    };
    let mut fields = subject(
        &certificate.subject,
        &certificate.subject_pki,
        &certificate.signature_algorithm,
    );
    fields.insert("Raw", bytes(certificate.as_raw()));
    fields.insert("RawTBSCertificate", bytes(certificate.tbs_certificate.as_ref()));
    fields.insert("RawIssuer", bytes(certificate.issuer.as_raw()));
    fields.insert("Signature", bytes(&certificate.signature_value.data));
    fields.insert("Version", i64::from(certificate.version.0) + 1);
    fields.insert(
        "SerialNumber",
        pintle_value::json::parse(certificate.serial.to_string()).unwrap_or_default(),
    );
    fields.insert("Issuer", name(&certificate.issuer));
    fields.insert("NotBefore", time(certificate.validity.not_before));
    fields.insert("NotAfter", time(certificate.validity.not_after));
    extensions::add_common(&mut fields, certificate.extensions());
    extensions::add_certificate(&mut fields, certificate.extensions());
    fields
}

fn request(request: &X509CertificationRequest) -> Object {
    let info = &request.certification_request_info;
    let requested = info
        .iter_attributes()
        .find_map(|attribute| match attribute.parsed_attribute() {
            ParsedCriAttribute::ExtensionRequest(request) => Some(request.extensions.as_slice()),
            _ => None,
        });
    let mut fields = subject(&info.subject, &info.subject_pki, &request.signature_algorithm);
    fields.insert("Raw", bytes(request.as_raw()));
    fields.insert("RawTBSCertificateRequest", bytes(info.raw));
    fields.insert("Signature", bytes(&request.signature_value.data));
    fields.insert("Version", i64::from(info.version.0));
    fields.insert("Attributes", Value::Null);
    extensions::add_common(&mut fields, requested.unwrap_or_default());
    fields
}

/// The fields about the subject and its key, which certificates and requests share.
fn subject(subject: &X509Name, key: &SubjectPublicKeyInfo, signature: &AlgorithmIdentifier) -> Object {
    let number = |table: &[(&str, i64)], algorithm: &AlgorithmIdentifier| {
        let id = algorithm.algorithm.to_id_string();
        table
            .iter()
            .find(|(known, _)| *known == id)
            .map_or(0, |(_, number)| *number)
    };
    let public_key = match key.parsed() {
        Ok(PublicKey::RSA(rsa)) => Value::object([
            ("E", rsa.try_exponent().map(Value::from).unwrap_or_default()),
            ("N", BigUint::from_bytes_be(rsa.modulus).to_string().into()),
        ]),
        _ => Value::Null,
    };
    let mut fields = Object::new();
    fields.insert("Subject", name(subject));
    fields.insert("RawSubject", bytes(subject.as_raw()));
    fields.insert("RawSubjectPublicKeyInfo", bytes(key.raw));
    fields.insert("PublicKey", public_key);
    fields.insert("PublicKeyAlgorithm", number(&KEY_ALGORITHMS, &key.algorithm));
    fields.insert("SignatureAlgorithm", number(&SIGNATURE_ALGORITHMS, signature));
    fields
}

fn name(name: &X509Name) -> Value {
    let attributes = || {
        name.iter_attributes()
            .map(|part| (part.attr_type(), String::from_utf8_lossy(part.as_slice())))
    };
    let all = |arc: u8| {
        attributes()
            .filter(move |(id, _)| id.as_bytes() == [0x55, 4, arc])
            .map(|(_, text)| Value::from(&*text))
    };
    let last = |arc| all(arc).last().unwrap_or("".into());
    Value::object([
        ("CommonName", last(3)),
        ("Country", list(all(6))),
        ("ExtraNames", Value::Null),
        ("Locality", list(all(7))),
        (
            "Names",
            list(attributes().map(|(id, text)| Value::object([("Type", arcs(id)), ("Value", (&*text).into())]))),
        ),
        ("Organization", list(all(10))),
        ("OrganizationalUnit", list(all(11))),
        ("PostalCode", list(all(17))),
        ("Province", list(all(8))),
        ("SerialNumber", last(5)),
        ("StreetAddress", list(all(9))),
    ])
}

fn bytes(bytes: &[u8]) -> Value {
    BASE64_STANDARD.encode(bytes).into()
}

fn arcs(id: &Oid) -> Value {
    list(id.iter().into_iter().flatten().map(Value::from))
}

fn list(items: impl IntoIterator<Item = Value>) -> Value {
    Some(Value::array(items))
        .filter(|list| !list.items().is_empty())
        .unwrap_or_default()
}
