//! Whether a certificate has been revoked, asked of the services that it names.
//!
//! 1. A certificate that names no OCSP responder and no CRL cannot be revoked.
//! 2. The first responder that says "good" or "revoked" decides.
//! 3. Otherwise the CRLs decide: one that lists the certificate is enough, and else all of them must have been read.
//! 4. Without a decision the status is unknown. That is an outage, and never a pass.
//!
//! An answer counts only if it is current and the issuer's key vouches for it, so it may come over plain HTTP. Only
//! certificates on a verified path are asked about, so the URLs are those of an authority that the policy trusts.

mod crl;
mod ocsp;

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use jiff::Timestamp;
use reqwest::RequestBuilder;
use url::Url;
use x509_parser::prelude::{DistributionPointName, GeneralName, ParsedExtension};

use crate::http::{Answer, Guarded};
use crate::pki::Certificate;
use crate::{Error, Result, Session};

/// A responder that hangs must leave time for the CRL within a webhook's ten seconds.
const OCSP_TIMEOUT: Duration = Duration::from_secs(2);
const CRL_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_CRL: usize = 32 << 20;
/// How far an authority's clock may be ahead of ours.
const CLOCK_SKEW_SECONDS: i64 = 5 * 60;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Status {
    Good,
    Revoked(Timestamp),
}

/// A certificate with its issuer, who is unknown for one that the policy trusts by itself.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Issued {
    pub(crate) certificate: Certificate,
    pub(crate) issuer: Option<Certificate>,
}

impl Issued {
    /// Every certificate of a verified path but its anchor.
    pub(crate) fn along(path: &[Certificate]) -> impl Iterator<Item = Self> {
        let issued = |(certificate, issuer): (&Certificate, &Certificate)| Self {
            certificate: certificate.clone(),
            issuer: Some(issuer.clone()),
        };
        path.iter().zip(path.iter().skip(1)).map(issued)
    }
}

/// Refuses if any certificate is revoked, even if the status of another is unknown.
pub(super) async fn check(session: Session<'_>, certificates: &[Issued]) -> Result<()> {
    let cached = |issued| {
        session
            .images
            .revocations
            .try_get_with_by_ref(issued, status(session.http(), issued))
    };
    let statuses = join_all(certificates.iter().map(cached)).await;
    let mut outcome = Ok(());
    for (issued, status) in certificates.iter().zip(statuses) {
        let subject = issued.certificate.parse()?.subject().to_string();
        match status.map_err(Arc::unwrap_or_clone) {
            Ok(Status::Good) => {}
            Ok(Status::Revoked(time)) => {
                return Err(Error::Refused(format!(
                    "the certificate of {subject:?} was revoked at {time}"
                )));
            }
            Err(cause) => {
                let unknown = format!("it is unknown whether the certificate of {subject:?} is revoked: {cause}");
                outcome = Err(Error::Outage(unknown));
            }
        }
    }
    outcome
}

async fn status(http: &Guarded, issued: &Issued) -> Result<Status> {
    let Services { responders, lists } = Services::of(&issued.certificate)?;
    if responders.is_empty() && lists.is_empty() {
        return Ok(Status::Good);
    }
    let issuer = issued
        .issuer
        .as_ref()
        .ok_or_else(|| Error::refused("the signature lacks its issuer's certificate"))?;
    let mut faults = Vec::new();
    for url in &responders {
        match ocsp::status(http, url, &issued.certificate, issuer).await {
            Ok(status) => return Ok(status),
            Err(fault) => faults.push(format!("OCSP: {fault}")),
        }
    }
    let mut lists_read = 0;
    for urls in &lists {
        match crl::status(http, urls, &issued.certificate, issuer).await {
            Ok(Status::Good) => lists_read += 1,
            Ok(revoked) => return Ok(revoked),
            Err(fault) => faults.push(format!("CRL: {fault}")),
        }
    }
    if lists_read > 0 && lists_read == lists.len() {
        Ok(Status::Good)
    } else {
        Err(Error::Outage(faults.join("; ")))
    }
}

/// Where a certificate says that its status can be had.
#[derive(Default)]
struct Services {
    responders: Vec<String>,
    /// For each CRL, the URLs that all give it.
    lists: Vec<Vec<String>>,
}

impl Services {
    fn of(certificate: &Certificate) -> Result<Self> {
        let mut services = Self::default();
        for extension in certificate.parse()?.extensions() {
            match extension.parsed_extension() {
                ParsedExtension::AuthorityInfoAccess(access) => {
                    let is_ocsp = |method| method == &x509_parser::oid_registry::OID_PKIX_ACCESS_DESCRIPTOR_OCSP;
                    let responders = access.iter().filter(|it| is_ocsp(&it.access_method));
                    services
                        .responders
                        .extend(responders.filter_map(|it| uri(&it.access_location)));
                }
                ParsedExtension::CRLDistributionPoints(points) => {
                    services
                        .lists
                        .extend(points.iter().map(|point| uris(point.distribution_point.as_ref())));
                }
                _ => {}
            }
        }
        // Active Directory often names one list twice, for LDAP and for HTTP.
        let is_fetchable = |urls: &Vec<String>| urls.iter().any(|url| url.starts_with("http"));
        if services.lists.iter().any(is_fetchable) {
            services.lists.retain(is_fetchable);
        }
        Ok(services)
    }
}

fn uri(name: &GeneralName<'_>) -> Option<String> {
    if let GeneralName::URI(uri) = name {
        Some((*uri).to_owned())
    } else {
        None
    }
}

fn uris(point: Option<&DistributionPointName<'_>>) -> Vec<String> {
    match point {
        Some(DistributionPointName::FullName(names)) => names.iter().filter_map(uri).collect(),
        _ => Vec::new(),
    }
}

fn checked_url(url: &str) -> Result<Url> {
    let parsed = Url::parse(url).map_err(Error::invalid("URL"))?;
    if !matches!(parsed.scheme(), "http" | "https") {
        return Err(Error::Refused(format!("{url:?} is not an HTTP URL")));
    }
    Ok(parsed)
}

async fn download(request: RequestBuilder, timeout: Duration, limit: usize) -> Result<Vec<u8>> {
    Answer::read(request.timeout(timeout).send().await?, limit)
        .await?
        .success()
}

/// The bounds are in seconds since the epoch.
fn check_current(this_update: i64, next_update: i64) -> Result<()> {
    let now = Timestamp::now().as_second();
    if this_update > now + CLOCK_SKEW_SECONDS {
        return Err(Error::Refused(format!(
            "the answer is not valid before {}",
            time(this_update)
        )));
    }
    if next_update < now {
        return Err(Error::Refused(format!("the answer expired at {}", time(next_update))));
    }
    Ok(())
}

fn time(seconds: i64) -> Timestamp {
    Timestamp::from_second(seconds).unwrap_or_default()
}
