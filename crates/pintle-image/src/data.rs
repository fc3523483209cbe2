//! What `imageRegistry` entries and CEL's `image.GetMetadata` give.

use std::sync::Arc;

use pintle_value::image::{DEFAULT_REGISTRY, Reference};
use pintle_value::{Value, json};

use crate::registry::Repository;
use crate::{Error, Result, Session};

/// The two languages have different names for the index and the configuration. The answer has both.
pub(crate) async fn fetch(session: Session<'_>, written: &str) -> Result<Value> {
    let image = Reference::parse(written, DEFAULT_REGISTRY).map_err(Error::refused)?;
    let failed = |error: Error| error.during(format_args!("failed to fetch image descriptor for {written}"));
    let repository = Repository::new(session, &image);
    let digest = session.digest(&image).await.map_err(failed)?;
    let key = (
        Reference {
            tag: None,
            digest: Some(digest.clone()),
            ..image.clone()
        },
        session.access.clone(),
    );
    let stored = session
        .images
        .data
        .try_get_with(key, Box::pin(documents(&repository, &digest)))
        .await;
    let stored = stored.map_err(|error| failed(Arc::unwrap_or_clone(error)))?;
    let tag = image.tag.as_ref().map(|tag| format!(":{tag}")).unwrap_or_default();
    let names = [
        ("image", written.to_owned()),
        (
            "resolvedImage",
            format!("{}/{}{tag}@{digest}", repository.host, repository.path),
        ),
        ("registry", repository.host),
        ("repository", repository.path),
        ("identifier", image.identifier().into()),
        ("tag", image.tag.unwrap_or_default()),
        ("digest", digest),
    ];
    let parts = [
        ("manifest", 0),
        ("config", 1),
        ("configData", 1),
        ("imageIndex", 2),
        ("manifestList", 2),
    ];
    let parts = parts.into_iter().map(|(name, index)| (name, stored[index].clone()));
    Ok(Value::object(
        names
            .into_iter()
            .map(|(name, text)| (name, Value::from(text)))
            .chain(parts),
    ))
}

/// The manifest, the configuration and the index, which is null for an image with one platform.
async fn documents(repository: &Repository<'_>, digest: &str) -> Result<Value> {
    let top = repository.manifest(digest).await?.content;
    let (manifest, index) = match top["manifests"].as_array() {
        None => (top, Value::Null),
        Some(children) => {
            let is_usual =
                |child: &&Value| child["platform"]["os"] == "linux" && child["platform"]["architecture"] == "amd64";
            let child = children
                .iter()
                .find(is_usual)
                .or_else(|| children.iter().find(|it| it["platform"]["os"] != "unknown"));
            let child = child.ok_or_else(|| Error::refused("the index lists no image"))?;
            (repository.manifest(child["digest"].text()).await?.content, top)
        }
    };
    let config =
        json::parse(repository.blob(&manifest["config"]).await?).map_err(Error::invalid("image configuration"))?;
    Ok(Value::array([manifest, config, index]))
}
