//! The Online Certificate Status Protocol (RFC 6960).

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use jiff::Timestamp;
use reqwest::header::CONTENT_TYPE;
use x509_cert::der::asn1::{ObjectIdentifier, OctetString};
use x509_cert::der::{self, Any, Decode, Encode};
use x509_cert::serial_number::SerialNumber;
use x509_cert::spki::AlgorithmIdentifierOwned;
use x509_ocsp::{
    BasicOcspResponse, CertId, CertStatus, OcspGeneralizedTime, OcspRequest, OcspResponse, OcspResponseStatus, Request,
    TbsRequest, Version,
};

use super::{OCSP_TIMEOUT, Status, check_current, checked_url, download, time};
use crate::http::Guarded;
use crate::http::MAX_DOCUMENT;
use crate::pki::Certificate;
use crate::{Error, Result};

/// The only hash that every responder knows. It names the issuer, and protects nothing.
const SHA1: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.14.3.2.26");
/// How long an answer counts that gives no end of its own. Without one, an old "good" could be replayed for ever.
const DEFAULT_LIFETIME_SECONDS: i64 = 60 * 60;

pub(super) async fn status(
    http: &Guarded,
    url: &str,
    certificate: &Certificate,
    issuer: &Certificate,
) -> Result<Status> {
    let id = identify(certificate, issuer)?;
    let url = checked_url(url)?;
    let request = http
        .to(&url)?
        .post(url)
        .header(CONTENT_TYPE, "application/ocsp-request");
    let request = request.body(question(id.clone()).map_err(Error::invalid("certificate"))?);
    read(&download(request, OCSP_TIMEOUT, MAX_DOCUMENT).await?, &id, issuer)
}

fn identify(certificate: &Certificate, issuer: &Certificate) -> Result<CertId> {
    let certificate = certificate.parse()?;
    let issuer = issuer.parse()?;
    let hash = |bytes: &[u8]| OctetString::new(digest(&SHA1_FOR_LEGACY_USE_ONLY, bytes).as_ref());
    let id = || {
        Ok::<_, der::Error>(CertId {
            hash_algorithm: AlgorithmIdentifierOwned {
                oid: SHA1,
                parameters: Some(Any::null()),
            },
            issuer_name_hash: hash(certificate.issuer().as_raw())?,
            issuer_key_hash: hash(&issuer.public_key().subject_public_key.data)?,
            serial_number: SerialNumber::from_der(&Any::new(der::Tag::Integer, certificate.raw_serial())?.to_der()?)?,
        })
    };
    id().map_err(Error::invalid("certificate"))
}

fn question(id: CertId) -> der::Result<Vec<u8>> {
    let request_list = vec![Request {
        req_cert: id,
        single_request_extensions: None,
    }];
    let tbs_request = TbsRequest {
        version: Version::V1,
        requestor_name: None,
        request_list,
        request_extensions: None,
    };
    OcspRequest {
        tbs_request,
        optional_signature: None,
    }
    .to_der()
}

fn read(answer: &[u8], id: &CertId, issuer: &Certificate) -> Result<Status> {
    let answer = OcspResponse::from_der(answer).map_err(Error::invalid("answer"))?;
    let (OcspResponseStatus::Successful, Some(content)) = (answer.response_status, &answer.response_bytes) else {
        return Err(Error::Refused(format!(
            "the responder answered {:?}",
            answer.response_status
        )));
    };
    let answer = BasicOcspResponse::from_der(content.response.as_bytes()).map_err(Error::invalid("answer"))?;
    check_signature(&answer, issuer)?;

    let is_asked = |other: &CertId| {
        (&other.serial_number, &other.issuer_key_hash, &other.issuer_name_hash)
            == (&id.serial_number, &id.issuer_key_hash, &id.issuer_name_hash)
    };
    let single = answer
        .tbs_response_data
        .responses
        .iter()
        .find(|single| is_asked(&single.cert_id));
    let single = single.ok_or_else(|| Error::refused("the answer is about another certificate"))?;
    let this_update = seconds(single.this_update);
    check_current(
        this_update,
        single
            .next_update
            .map_or(this_update + DEFAULT_LIFETIME_SECONDS, seconds),
    )?;
    match single.cert_status {
        CertStatus::Good(_) => Ok(Status::Good),
        CertStatus::Revoked(revoked) => Ok(Status::Revoked(time(seconds(revoked.revocation_time)))),
        CertStatus::Unknown(_) => Err(Error::refused("the responder does not know the certificate")),
    }
}

/// The issuer signs an answer itself, or has issued a certificate for that purpose to the responder.
fn check_signature(answer: &BasicOcspResponse, issuer: &Certificate) -> Result<()> {
    let signed = answer.tbs_response_data.to_der().map_err(Error::invalid("answer"))?;
    let algorithm = answer.signature_algorithm.oid.as_bytes();
    let has_signed = |signer: &Certificate| signer.has_signed(algorithm, &signed, answer.signature.raw_bytes());
    let mut responders = answer
        .certs
        .iter()
        .flatten()
        .filter_map(|certificate| certificate.to_der().ok().map(Certificate));
    if has_signed(issuer) || responders.any(|responder| has_signed(&responder) && is_delegate(&responder, issuer)) {
        return Ok(());
    }
    Err(Error::refused(
        "the answer is not signed by the certificate's issuer, or by a responder of the issuer's",
    ))
}

fn is_delegate(responder: &Certificate, issuer: &Certificate) -> bool {
    let Ok(parsed) = responder.parse() else { return false };
    let is_for_ocsp = parsed
        .extended_key_usage()
        .ok()
        .flatten()
        .is_some_and(|usage| usage.value.ocsp_signing);
    is_for_ocsp && issuer.has_issued(responder) && responder.check_validity(Timestamp::now()).is_ok()
}

fn seconds(time: OcspGeneralizedTime) -> i64 {
    time.0.to_unix_duration().as_secs().cast_signed()
}
