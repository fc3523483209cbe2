//! Certificate revocation lists (RFC 5280), with their deltas.

use x509_parser::asn1_rs::Integer;
use x509_parser::num_bigint::BigUint;
use x509_parser::oid_registry::{OID_X509_EXT_DELTA_CRL_INDICATOR, OID_X509_EXT_ISSUER_DISTRIBUTION_POINT};
use x509_parser::prelude::{
    CRLDistributionPoints, CertificateRevocationList, FromDer, ParsedExtension, ReasonCode, X509Certificate,
};

use super::{CRL_TIMEOUT, MAX_CRL, Status, check_current, checked_url, download, time, uris};
use crate::http::Guarded;
use crate::pki::Certificate;
use crate::{Error, Result};

/// The extension 2.5.29.46, which says where a list's delta is.
const FRESHEST_CRL: &[u8] = &[0x55, 0x1d, 46];

/// What one list says of a certificate.
struct CrlEntry {
    /// `None` if it is not listed. A delta lists it as good when a hold has been lifted.
    status: Option<Status>,
    number: Option<BigUint>,
    /// In a delta, the number of the oldest list that it completes.
    base: Option<BigUint>,
    delta_urls: Vec<String>,
}

/// `urls` all give the same list.
pub(super) async fn status(
    http: &Guarded,
    urls: &[String],
    certificate: &Certificate,
    issuer: &Certificate,
) -> Result<Status> {
    let list = read(&fetch(http, urls).await?, urls, certificate, issuer)?;
    if list.base.is_some() {
        return Err(Error::refused("the list is only a delta"));
    }
    if list.delta_urls.is_empty() {
        return Ok(list.status.unwrap_or(Status::Good));
    }
    let delta = match fetch(http, &list.delta_urls).await {
        Ok(delta) => read(&delta, urls, certificate, issuer)?,
        Err(error) => return list.status.ok_or(error),
    };
    if delta.base.is_none() || delta.base > list.number || delta.number < list.number {
        return Err(Error::refused("the delta is for another list"));
    }
    Ok(delta.status.or(list.status).unwrap_or(Status::Good))
}

async fn fetch(http: &Guarded, urls: &[String]) -> Result<Vec<u8>> {
    let mut fault = Error::refused("the certificate gives no URL for it");
    for url in urls {
        let list = async {
            let url = checked_url(url)?;
            download(http.to(&url)?.get(url), CRL_TIMEOUT, MAX_CRL).await
        };
        match list.await {
            Ok(list) => return Ok(list),
            Err(error) => fault = error,
        }
    }
    Err(fault)
}

fn read(der: &[u8], urls: &[String], certificate: &Certificate, issuer: &Certificate) -> Result<CrlEntry> {
    let (_, list) = CertificateRevocationList::from_der(der).map_err(Error::invalid("list"))?;
    let certificate = certificate.parse()?;
    let authority = issuer.parse()?;
    let may_sign = authority
        .key_usage()
        .ok()
        .flatten()
        .is_none_or(|usage| usage.value.crl_sign());
    let algorithm = list.signature_algorithm.algorithm.as_bytes();
    let is_signed = issuer.has_signed(algorithm, list.tbs_cert_list.as_ref(), &list.signature_value.data);
    if list.issuer().as_raw() != certificate.issuer().as_raw() || !may_sign || !is_signed {
        return Err(Error::refused("the list is not signed by the certificate's issuer"));
    }
    let next_update = list
        .next_update()
        .ok_or_else(|| Error::refused("the list does not say when it expires"))?;
    check_current(list.last_update().timestamp(), next_update.timestamp())?;

    let status = entry(&list, &certificate);
    let mut crl_entry = CrlEntry {
        status,
        number: list.crl_number().cloned(),
        base: None,
        delta_urls: Vec::new(),
    };
    for extension in list.extensions() {
        if extension.oid == OID_X509_EXT_ISSUER_DISTRIBUTION_POINT {
            check_scope(extension.parsed_extension(), urls, &certificate)?;
        } else if extension.oid == OID_X509_EXT_DELTA_CRL_INDICATOR {
            let number = Integer::from_der(extension.value).map_err(Error::invalid("delta"))?.1;
            crl_entry.base = Some(BigUint::from_bytes_be(number.as_ref()));
        } else if extension.oid.as_bytes() == FRESHEST_CRL {
            let points = CRLDistributionPoints::from_der(extension.value)
                .map_err(Error::invalid("list"))?
                .1;
            crl_entry
                .delta_urls
                .extend(points.iter().flat_map(|point| uris(point.distribution_point.as_ref())));
        } else if extension.critical {
            return Err(Error::Refused(format!(
                "the list needs the unknown extension {}",
                extension.oid
            )));
        }
    }
    Ok(crl_entry)
}

fn entry(list: &CertificateRevocationList<'_>, certificate: &X509Certificate<'_>) -> Option<Status> {
    let entry = list
        .iter_revoked_certificates()
        .find(|entry| *entry.serial() == certificate.serial)?;
    match entry.reason_code() {
        Some((_, ReasonCode::RemoveFromCRL)) => Some(Status::Good),
        _ => Some(Status::Revoked(time(entry.revocation_date.timestamp()))),
    }
}

/// An issuer may split its list. Whoever is on the network could then answer with a part that lacks the certificate.
fn check_scope(scope: &ParsedExtension<'_>, urls: &[String], certificate: &X509Certificate<'_>) -> Result<()> {
    let ParsedExtension::IssuingDistributionPoint(scope) = scope else {
        return Err(Error::refused("the list's scope cannot be read"));
    };
    let own_urls = uris(scope.distribution_point.as_ref());
    let is_elsewhere = scope.distribution_point.is_some() && !own_urls.iter().any(|url| urls.contains(url));
    let is_for_others = if certificate.is_ca() {
        scope.only_contains_user_certs
    } else {
        scope.only_contains_ca_certs
    };
    if is_elsewhere || is_for_others || scope.only_contains_attribute_certs {
        return Err(Error::refused("the list is for other certificates"));
    }
    if scope.only_some_reasons.is_some() || scope.indirect_crl {
        return Err(Error::refused(
            "lists for some reasons, or for several issuers, are not supported",
        ));
    }
    Ok(())
}
