//! Copies what is not a local file to a temporary folder: a pipe, a URL, a Git repository or an OCI artifact.

use std::fs::{self, File};
use std::io::{self, Read};
use std::sync::Arc;
use std::time::Duration;

use pintle_bundle::Registry;
use pintle_value::image::{DEFAULT_REGISTRY, Reference};

use crate::Source;
use crate::git::{self, GitOptions};
use crate::source::cannot_read;

/// The most bytes that are taken from one pipe or URL.
const MAX_COPIED_BYTES: u64 = 1 << 30;
const OCI: &str = "oci://";
const TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("{}", cannot_read(.0))]
    Read(#[from] io::Error),
    #[error("cannot download it: {0:#}")]
    Download(anyhow::Error),
    #[error("cannot pull it: {0:#}")]
    Pull(anyhow::Error),
    #[error(transparent)]
    Git(#[from] git::Error),
    #[error("it is larger than the limit of {} GiB for a pipe or a URL", MAX_COPIED_BYTES >> 30)]
    TooLarge,
}

impl From<reqwest::Error> for Error {
    fn from(error: reqwest::Error) -> Self {
        Self::Download(error.without_url().into())
    }
}

pub(crate) fn is_url(argument: &str) -> bool {
    let schemes = ["http://", "https://", "ssh://", "file://", "git@", OCI];
    schemes.iter().any(|scheme| argument.starts_with(scheme))
}

/// A URL that is safe to print. A token may be in its user information or in its query, so both are left out.
pub(crate) fn without_credentials(url: &str) -> String {
    let Some((scheme, rest)) = url.split_once("://") else {
        return url.to_owned();
    };
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    let host = authority.rsplit('@').next().unwrap_or(authority);
    without_query(&format!("{scheme}://{host}{path}")).to_owned()
}

fn without_query(url: &str) -> &str {
    url.split(['?', '#']).next().unwrap_or(url)
}

pub(crate) fn url(url: &str, name: &Arc<str>, options: &GitOptions) -> Result<Source, Error> {
    if let Some(reference) = url.strip_prefix(OCI) {
        return pull(reference, name).map_err(Error::Pull);
    }
    let names_file = [".yaml", ".yml", ".json"]
        .iter()
        .any(|extension| without_query(url).ends_with(extension));
    if names_file && url.starts_with("http") && !options.is_asked_for(url) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        return temporary_file(name, |file| runtime.block_on(get(url, file)));
    }
    let folder = tempfile::tempdir()?;
    let path = git::clone(url, options, folder.path())?;
    fs::metadata(&path)?;
    Ok(Source::temporary(name, path, folder))
}

pub(crate) fn pipe(pipe: impl Read, name: &Arc<str>) -> Result<Source, Error> {
    temporary_file(name, |file| Ok(io::copy(&mut pipe.take(MAX_COPIED_BYTES + 1), file)?))
}

fn pull(reference: &str, name: &Arc<str>) -> anyhow::Result<Source> {
    let image = Reference::parse(reference, DEFAULT_REGISTRY)?;
    let folder = tempfile::tempdir()?;
    Registry::new()?.pull(&image)?.write(folder.path())?;
    Ok(Source::temporary(name, folder.path().to_owned(), folder))
}

async fn get(url: &str, file: &mut File) -> Result<u64, Error> {
    let client = reqwest::Client::builder().timeout(TIMEOUT).build()?;
    let mut response = client.get(url).send().await?.error_for_status()?;
    let mut length = 0;
    while length <= MAX_COPIED_BYTES
        && let Some(chunk) = response.chunk().await?
    {
        length += io::copy(&mut &*chunk, file)?;
    }
    Ok(length)
}

/// `fill` gives the number of bytes that it wrote, and may stop once that is past the limit.
fn temporary_file(name: &Arc<str>, fill: impl FnOnce(&mut File) -> Result<u64, Error>) -> Result<Source, Error> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("input");
    if fill(&mut File::create(&path)?)? > MAX_COPIED_BYTES {
        return Err(Error::TooLarge);
    }
    Ok(Source::temporary(name, path, folder))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_not_printed() {
        assert_eq!(without_credentials("https://me:secret@h/o/r@1"), "https://h/o/r@1");
        assert_eq!(
            without_credentials("https://h/policy.yaml?token=secret"),
            "https://h/policy.yaml"
        );
    }
}
