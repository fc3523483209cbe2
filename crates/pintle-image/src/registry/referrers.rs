//! Finds the artifacts that are attached to an image: by the referrers API, or else in the index under a tag.

use pintle_value::{Value, json};
use reqwest::header::LINK;
use reqwest::{Method, StatusCode};

use super::{Manifest, Repository, check_count, validate_digest};
use crate::http::MAX_DOCUMENT;
use crate::{Error, Result};

const MAX_PAGES: usize = 10;

/// The artifacts of the wanted types that name `digest` as their subject.
pub(crate) async fn referrers(
    repository: &Repository<'_>,
    digest: &str,
    is_wanted: impl Fn(&str) -> bool,
) -> Result<Vec<Manifest>> {
    let (listed, outage) = match list_by_api(repository, digest).await {
        Ok(Some(listed)) => (listed, None),
        Ok(None) => (list_by_tag(repository, digest).await?, None),
        Err(outage @ Error::Outage(_)) => (list_by_tag(repository, digest).await.unwrap_or_default(), Some(outage)),
        Err(refusal) => return Err(refusal),
    };
    let found = fetch_referrers(repository, listed, digest, is_wanted).await?;
    match outage {
        // The API may have had what the tag lacks.
        Some(outage) if found.is_empty() => Err(outage),
        _ => Ok(found),
    }
}

async fn fetch_referrers(
    repository: &Repository<'_>,
    mut listed: Vec<Value>,
    digest: &str,
    is_wanted: impl Fn(&str) -> bool,
) -> Result<Vec<Manifest>> {
    // Some clients list an artifact under the type of its empty configuration, or under none.
    listed.retain(|it| {
        matches!(it["artifactType"].text(), "" | "application/vnd.oci.empty.v1+json")
            || is_wanted(it["artifactType"].text())
    });
    check_count(listed.len())?;
    let mut found = Vec::new();
    let mut size = 0;
    for descriptor in &listed {
        let manifest = repository
            .manifest_if_any(validate_digest(descriptor["digest"].text())?)
            .await?;
        size += manifest.as_ref().map_or(0, |it| it.content.to_string().len());
        if size > MAX_DOCUMENT {
            return Err(Error::Refused(format!(
                "the referrers are larger than the limit of {MAX_DOCUMENT} bytes"
            )));
        }
        found.extend(manifest.filter(|it| is_wanted(it.artifact_type()) && it.content["subject"]["digest"] == digest));
    }
    Ok(found)
}

/// `None` if the registry lacks the API. It says so in many ways: with any refusal, or with its home page.
async fn list_by_api(repository: &Repository<'_>, digest: &str) -> Result<Option<Vec<Value>>> {
    let mut listed = Vec::new();
    let mut target = format!("referrers/{}", validate_digest(digest)?);
    for number in 0..MAX_PAGES {
        let answer = repository.ask(Method::GET, &target).await?;
        let is_unsupported = answer.status == StatusCode::NOT_IMPLEMENTED || !answer.is_outage();
        let link = answer
            .header(LINK)
            .and_then(|link| link.strip_prefix('<')?.split_once('>'));
        let next = link.map(|(next, _)| next.to_owned());
        match answer.success().and_then(|page| descriptors(&page)) {
            Ok(page) => listed.extend(page),
            Err(_) if number == 0 && is_unsupported => return Ok(None),
            Err(error) => return Err(error),
        }
        let Some(next) = next else { return Ok(Some(listed)) };
        target = next;
    }
    Err(Error::Refused(format!(
        "the list of referrers has more than {MAX_PAGES} pages"
    )))
}

async fn list_by_tag(repository: &Repository<'_>, digest: &str) -> Result<Vec<Value>> {
    let index = repository.manifest_if_any(&digest.replace(':', "-")).await?;
    Ok(index
        .map(|index| index.content["manifests"].items().to_vec())
        .unwrap_or_default())
}

fn descriptors(page: &[u8]) -> Result<Vec<Value>> {
    let page = json::parse(page).map_err(Error::invalid("list of referrers"))?;
    if page.get("manifests").is_none() && page.get("schemaVersion").is_none() {
        return Err(Error::refused("invalid list of referrers: it is not an image index"));
    }
    Ok(page["manifests"].items().to_vec())
}
