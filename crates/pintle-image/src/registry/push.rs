//! Stores artifacts.

use pintle_value::{Value, json};
use reqwest::Method;
use reqwest::header::{CONTENT_LENGTH, CONTENT_TYPE, LOCATION};

use super::transport::send;
use super::{Layer, Repository, digest_of};
use crate::http::MAX_DOCUMENT;
use crate::{Error, Result};

const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";

pub(crate) async fn push(
    repository: &Repository<'_>,
    tag: &str,
    config: &Layer,
    layers: &[Layer],
    annotations: &Value,
) -> Result<String> {
    let mut descriptors = Vec::new();
    for layer in layers {
        descriptors.push(upload(repository, layer).await?);
    }
    let mut manifest = json!({"schemaVersion": 2, "mediaType": MANIFEST});
    manifest.set(&["config"], upload(repository, config).await?);
    manifest.set(&["layers"], descriptors);
    if !annotations.is_null() {
        manifest.set(&["annotations"], annotations);
    }
    let manifest = manifest.to_string();
    put(repository, &format!("manifests/{tag}"), MANIFEST, manifest.as_bytes()).await?;
    Ok(digest_of(manifest.as_bytes(), ""))
}

/// Gives the layer's descriptor.
async fn upload(repository: &Repository<'_>, layer: &Layer) -> Result<Value> {
    let digest = digest_of(&layer.content, "");
    let empty = |request: reqwest::RequestBuilder| request.header(CONTENT_LENGTH, 0);
    let opened = send(repository, Method::POST, "blobs/uploads/", MAX_DOCUMENT, &empty).await?;
    let location = opened
        .header(LOCATION)
        .and_then(|location| opened.url.join(location).ok());
    opened.success()?;
    let mut location = location.ok_or_else(|| Error::refused("the registry did not say where to upload"))?;
    location.query_pairs_mut().append_pair("digest", &digest);
    put(
        repository,
        location.as_str(),
        "application/octet-stream",
        &layer.content,
    )
    .await?;
    let mut descriptor = json!({"mediaType": layer.media_type, "size": layer.content.len(), "digest": digest});
    if !layer.annotations.is_null() {
        descriptor.set(&["annotations"], &layer.annotations);
    }
    Ok(descriptor)
}

async fn put(repository: &Repository<'_>, target: &str, media_type: &str, content: &[u8]) -> Result<()> {
    let customize = |request: reqwest::RequestBuilder| request.header(CONTENT_TYPE, media_type).body(content.to_vec());
    send(repository, Method::PUT, target, MAX_DOCUMENT, &customize)
        .await?
        .success()
        .map(drop)
}
