//! Stores artifacts.

use pintle_value::{Value, json};
use reqwest::Method;
use reqwest::header::{CONTENT_LENGTH, CONTENT_TYPE, LOCATION};

use super::{Layer, Repository, digest_of};
use crate::http::MAX_DOCUMENT;
use crate::{Error, Result};

const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";

impl Repository<'_> {
    pub(crate) async fn push(
        &self,
        tag: &str,
        config: &Layer,
        layers: &[Layer],
        annotations: &Value,
    ) -> Result<String> {
        let mut descriptors = Vec::new();
        for layer in layers {
            descriptors.push(self.upload(layer).await?);
        }
        let mut manifest = json!({"schemaVersion": 2, "mediaType": MANIFEST});
        manifest.set(&["config"], self.upload(config).await?);
        manifest.set(&["layers"], descriptors);
        if !annotations.is_null() {
            manifest.set(&["annotations"], annotations);
        }
        let manifest = manifest.to_string();
        self.put(&format!("manifests/{tag}"), MANIFEST, manifest.as_bytes())
            .await?;
        Ok(digest_of(manifest.as_bytes(), ""))
    }

    /// Gives the layer's descriptor.
    async fn upload(&self, layer: &Layer) -> Result<Value> {
        let digest = digest_of(&layer.content, "");
        let empty = |request: reqwest::RequestBuilder| request.header(CONTENT_LENGTH, 0);
        let opened = self.send(Method::POST, "blobs/uploads/", MAX_DOCUMENT, &empty).await?;
        let location = opened
            .header(LOCATION)
            .and_then(|location| opened.url.join(location).ok());
        opened.success()?;
        let mut location = location.ok_or_else(|| Error::refused("the registry did not say where to upload"))?;
        location.query_pairs_mut().append_pair("digest", &digest);
        self.put(location.as_str(), "application/octet-stream", &layer.content)
            .await?;
        let mut descriptor = json!({"mediaType": layer.media_type, "size": layer.content.len(), "digest": digest});
        if !layer.annotations.is_null() {
            descriptor.set(&["annotations"], &layer.annotations);
        }
        Ok(descriptor)
    }

    async fn put(&self, target: &str, media_type: &str, content: &[u8]) -> Result<()> {
        let customize =
            |request: reqwest::RequestBuilder| request.header(CONTENT_TYPE, media_type).body(content.to_vec());
        self.send(Method::PUT, target, MAX_DOCUMENT, &customize)
            .await?
            .success()
            .map(drop)
    }
}
