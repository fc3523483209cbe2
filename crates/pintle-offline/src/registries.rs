//! Image registries, as the CLI reaches them. Nothing starts until a policy asks.

use std::sync::LazyLock;

use pintle_api::classic::CredentialProvider;
use pintle_cluster::registries::Answer;
use pintle_cluster::types;
use pintle_engine::world::{Error, Finding, Verification};
use pintle_image::{Environment, Images, Options, Secrets};
use pintle_policy::signing::{Access, Proof};
use pintle_value::Value;
use pintle_value::image::Reference;

use crate::network;
use crate::world::View;

static IMAGES: LazyLock<Images> = LazyLock::new(|| {
    Images::new(Options {
        environment: Environment::of_process(),
        ..Options::default()
    })
});

pub(crate) fn image(view: &View<'_>, reference: &str, access: &Access) -> Result<Value, Error> {
    let (access, secrets) = prepare(view, access, None);
    network::wait(async { Ok(IMAGES.session(&access, &secrets).data(reference).await?) })
}

pub(crate) fn digest(view: &View<'_>, image: &Reference, access: &Access) -> Result<String, Error> {
    let (access, secrets) = prepare(view, access, None);
    network::wait(async { Ok(IMAGES.session(&access, &secrets).digest(image).await?) })
}

pub(crate) fn verify(view: &View<'_>, verification: &Verification) -> Result<Finding, Error> {
    let key = if let Proof::Key { source, .. } = &verification.signer.proof {
        source.strip_prefix("k8s://")
    } else {
        None
    };
    let (access, secrets) = prepare(view, &verification.access, key);
    // Two tests in one run may give a Secret of one name different content.
    let use_cache = verification.use_cache && secrets.0.is_empty();
    network::wait(IMAGES.verify(
        &Verification {
            access,
            use_cache,
            ..verification.clone()
        },
        &secrets,
    ))
}

/// Adds Docker's credentials if they are to be used, and reads the Secrets beforehand, since the world may block.
fn prepare(view: &View<'_>, access: &Access, key: Option<&str>) -> (Access, Known) {
    let mut access = access.clone();
    access
        .providers
        .extend(view.scene.registry.then_some(CredentialProvider::Default));
    let home = Options::default().namespace;
    let secrets = access
        .secrets
        .iter()
        .map(|name| name.as_str())
        .chain(key)
        .map(|reference| {
            let (namespace, name) = reference.split_once('/').unwrap_or((&home, reference));
            (
                format!("{namespace}/{name}"),
                view.find(&types::secrets(), namespace, name),
            )
        });
    let secrets = Known(secrets.collect());
    (access, secrets)
}

struct Known(Vec<(String, Result<Option<Value>, Error>)>);

impl Secrets for Known {
    fn get<'a>(&'a self, namespace: &'a str, name: &'a str) -> Answer<'a, Option<Value>> {
        let found = self
            .0
            .iter()
            .find(|(known, _)| known.split_once('/') == Some((namespace, name)));
        Box::pin(std::future::ready(found.map_or(Ok(None), |(_, secret)| secret.clone())))
    }
}
