//! A client for the OCI distribution API. Whatever it fetches by digest is checked against that digest.

mod challenge;
mod credentials;
mod docker;
mod push;
mod referrers;
mod transport;

use aws_lc_rs::digest;
pub(crate) use credentials::Login;
use pintle_value::image::Reference;
use pintle_value::{Str, Value, json};
pub(crate) use push::push;
pub(crate) use referrers::referrers;
use reqwest::header::ACCEPT;
use reqwest::{Method, StatusCode};
pub(crate) use transport::AuthHeader;

use crate::http::{Answer, MAX_DOCUMENT};
use crate::{Error, Result, Session};

/// The most bytes in a signature, an attestation or a configuration, and in all the layers of an artifact.
pub(crate) const MAX_BLOB: usize = 32 << 20;
/// The most signatures or attestations of one image that are looked at in one place.
pub(crate) const MAX_SIGNATURES: usize = 100;
const MANIFEST_TYPES: &str = "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, application/vnd.docker.distribution.manifest.v2+json, \
    application/vnd.oci.artifact.manifest.v1+json";
const DOCKER_HUB: &str = "index.docker.io";

/// A part of an artifact.
#[derive(Clone, Debug)]
pub struct Layer {
    pub media_type: Str,
    pub annotations: Value,
    pub content: Vec<u8>,
}

/// An artifact's or an image's manifest, as the registry has it.
pub struct Manifest {
    pub digest: String,
    pub content: Value,
}

impl Manifest {
    pub(crate) fn layers(&self) -> &[Value] {
        self.content.get("layers").unwrap_or(&self.content["blobs"]).items()
    }

    pub(crate) fn created(&self) -> Option<jiff::Timestamp> {
        self.content["annotations"]["org.opencontainers.image.created"]
            .text()
            .parse()
            .ok()
    }

    pub(crate) fn artifact_type(&self) -> &str {
        self.content["artifactType"]
            .as_str()
            .unwrap_or(self.content["config"]["mediaType"].text())
    }
}

pub(crate) struct Repository<'a> {
    pub(crate) session: Session<'a>,
    pub(crate) host: String,
    pub(crate) path: String,
}

/// The digest of some bytes, by the algorithm that `like` names, or else by SHA-256.
pub(crate) fn digest_of(bytes: &[u8], like: &str) -> String {
    let (name, algorithm) = match like.split_once(':') {
        Some(("sha512", _)) => ("sha512", &digest::SHA512),
        Some(("sha384", _)) => ("sha384", &digest::SHA384),
        _ => ("sha256", &digest::SHA256),
    };
    format!("{name}:{}", hex::encode(digest::digest(algorithm, bytes)))
}

/// Checks a digest from a registry, before it goes into a URL or an object.
fn validate_digest(digest: &str) -> Result<&str> {
    let parsed = Reference::parse_exact(&format!("x@{digest}"))
        .ok()
        .and_then(|reference| reference.digest);
    if parsed.as_deref() != Some(digest) {
        return Err(Error::Refused(format!("{digest:?} is not a digest")));
    }
    Ok(digest)
}

fn checked(bytes: Vec<u8>, expected: &str) -> Result<Vec<u8>> {
    match digest_of(&bytes, expected) {
        found if found == expected => Ok(bytes),
        found => Err(Error::Refused(format!(
            "content was tampered with: its digest is {found}, not {expected}"
        ))),
    }
}

impl<'a> Repository<'a> {
    pub(crate) fn new(session: Session<'a>, image: &Reference) -> Self {
        let host = docker::canonical_host(&image.registry).to_owned();
        let is_official = host == DOCKER_HUB && !image.path.contains('/');
        Self {
            session,
            host,
            path: if is_official {
                format!("library/{}", image.path)
            } else {
                image.path.clone()
            },
        }
    }

    async fn ask(&self, method: Method, target: &str) -> Result<Answer> {
        transport::send(self, method, target, MAX_DOCUMENT, &|request| {
            request.header(ACCEPT, MANIFEST_TYPES)
        })
        .await
    }

    /// Asks with HEAD, which registries do not count as a pull.
    pub(crate) async fn digest(&self, tag: &str) -> Result<String> {
        let answer = self.ask(Method::HEAD, &format!("manifests/{tag}")).await?;
        match answer.header("docker-content-digest") {
            Some(digest) if answer.status.is_success() => Ok(validate_digest(digest)?.into()),
            _ => Ok(self.manifest(tag).await?.digest),
        }
    }

    /// `identifier` is a tag or a digest.
    pub(crate) async fn manifest(&self, identifier: &str) -> Result<Manifest> {
        read_manifest(self.request_manifest(identifier).await?, identifier)
    }

    pub(crate) async fn manifest_if_any(&self, tag: &str) -> Result<Option<Manifest>> {
        let answer = self.request_manifest(tag).await?;
        if answer.status == StatusCode::NOT_FOUND {
            Ok(None)
        } else {
            read_manifest(answer, tag).map(Some)
        }
    }

    async fn request_manifest(&self, identifier: &str) -> Result<Answer> {
        let is_tag = identifier
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte));
        let identifier = if is_tag {
            identifier
        } else {
            validate_digest(identifier)?
        };
        self.ask(Method::GET, &format!("manifests/{identifier}")).await
    }

    pub(crate) async fn blob(&self, descriptor: &Value) -> Result<Vec<u8>> {
        let digest = validate_digest(descriptor["digest"].text())?;
        let target = format!("blobs/{digest}");
        let answer = transport::send(self, Method::GET, &target, MAX_BLOB, &|request| request).await?;
        checked(answer.success()?, digest)
    }

    pub(crate) async fn layers(&self, identifier: &str, is_wanted: impl Fn(&str) -> bool) -> Result<Vec<Layer>> {
        let manifest = self.manifest(identifier).await?;
        let mut layers = Vec::new();
        let mut size = 0;
        for descriptor in manifest.layers() {
            let media_type = Str::new(descriptor["mediaType"].text());
            if is_wanted(&media_type) {
                let content = self.blob(descriptor).await?;
                size += content.len();
                if size > MAX_BLOB {
                    return Err(Error::Refused(format!(
                        "the layers are larger than the limit of {MAX_BLOB} bytes"
                    )));
                }
                layers.push(Layer {
                    media_type,
                    annotations: descriptor["annotations"].clone(),
                    content,
                });
            }
        }
        Ok(layers)
    }
}

pub(crate) fn check_count(signatures: usize) -> Result<()> {
    if signatures > MAX_SIGNATURES {
        return Err(Error::Refused(format!(
            "the image has {signatures} signatures, more than the limit of {MAX_SIGNATURES}"
        )));
    }
    Ok(())
}

fn read_manifest(answer: Answer, identifier: &str) -> Result<Manifest> {
    let bytes = answer.success()?;
    let bytes = if identifier.contains(':') {
        checked(bytes, identifier)?
    } else {
        bytes
    };
    Ok(Manifest {
        digest: digest_of(&bytes, identifier),
        content: json::parse(&bytes).map_err(Error::invalid("manifest"))?,
    })
}
