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
use crate::world::PolicyWorld;

static IMAGES: LazyLock<Images> = LazyLock::new(|| {
    Images::new(Options {
        environment: Environment::of_process(),
        ..Options::default()
    })
});

pub(crate) fn image(world: &PolicyWorld<'_>, reference: &str, access: &Access) -> Result<Value, Error> {
    let (access, secrets) = prepare(world, access, None);
    network::wait(async { Ok(IMAGES.session(&access, &secrets).data(reference).await?) })
}

pub(crate) fn digest(world: &PolicyWorld<'_>, image: &Reference, access: &Access) -> Result<String, Error> {
    let (access, secrets) = prepare(world, access, None);
    network::wait(async { Ok(IMAGES.session(&access, &secrets).digest(image).await?) })
}

pub(crate) fn verify(world: &PolicyWorld<'_>, verification: &Verification) -> Result<Finding, Error> {
    let key = if let Proof::Key { source, .. } = &verification.signer.proof {
        source.strip_prefix("k8s://")
    } else {
        None
    };
    let (access, secrets) = prepare(world, &verification.access, key);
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
fn prepare(world: &PolicyWorld<'_>, access: &Access, key: Option<&str>) -> (Access, ReadSecrets) {
    let mut access = access.clone();
    access
        .providers
        .extend(world.offline.registry.then_some(CredentialProvider::Default));
    let own_namespace = Options::default().namespace;
    let secrets = access
        .secrets
        .iter()
        .map(|name| name.as_str())
        .chain(key)
        .map(|reference| {
            let (namespace, name) = reference.split_once('/').unwrap_or((&own_namespace, reference));
            (
                format!("{namespace}/{name}"),
                world.find(&types::secrets(), namespace, name),
            )
        });
    let secrets = ReadSecrets(secrets.collect());
    (access, secrets)
}

/// The result of reading each Secret, by `namespace/name`.
struct ReadSecrets(Vec<(String, Result<Option<Value>, Error>)>);

impl Secrets for ReadSecrets {
    fn get<'a>(&'a self, namespace: &'a str, name: &'a str) -> Answer<'a, Option<Value>> {
        let found = self
            .0
            .iter()
            .find(|(known, _)| known.split_once('/') == Some((namespace, name)));
        Box::pin(std::future::ready(found.map_or(Ok(None), |(_, secret)| secret.clone())))
    }
}
