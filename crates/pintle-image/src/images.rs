//! The crate's entry point: settings, caches, and the sharing of work between requests.

use std::collections::BTreeMap;
use std::hash::Hash;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use moka::future::{Cache, CacheBuilder};
use moka::policy::EvictionPolicy;
use pintle_api::classic::CredentialProvider;
use pintle_engine::world::{self, Finding, Verification};
use pintle_policy::signing::{Access, Root};
use pintle_value::image::Reference;
use pintle_value::{Str, Value};

use crate::http::{Blocklist, Clients, Guarded};
use crate::notary::{Issued, Status};
use crate::registry::{self, AuthHeader, Layer, Repository};
use crate::{Error, Result, data, verify};

/// The most images whose manifests and configurations are cached.
const MAX_IMAGES: u64 = 200;
/// How long tokens, keys from a KMS, the status of a certificate and the scheme of a registry are remembered.
const SHORT_LIFETIME: Duration = Duration::from_secs(5 * 60);
const ROOT_LIFETIME: Duration = Duration::from_secs(60 * 60);

#[derive(Clone, Debug)]
pub struct Options {
    /// The namespace of Secrets that are named without one.
    pub namespace: Str,
    /// The credentials and settings that apply to every policy, besides its own.
    pub access: Access,
    /// The trusted root of policies that name none. [`Root::Installed`] here means Sigstore's built-in public root.
    pub root: Root,
    /// How many successes are kept, and for how long. Zero keeps none.
    pub cache_size: u64,
    pub cache_lifetime: Duration,
    /// The most memory for cached attestations, manifests and configurations.
    pub cache_bytes: usize,
    pub environment: Environment,
    /// What namespaced policies may not call.
    pub blocklist: Option<Arc<dyn Blocklist>>,
}

impl Default for Options {
    /// Without any credentials.
    fn default() -> Self {
        Self {
            namespace: "kyverno".into(),
            access: Access::default(),
            root: Root::Installed,
            cache_size: 1000,
            cache_lifetime: Duration::from_secs(60 * 60),
            cache_bytes: 32 << 20,
            environment: Environment::default(),
            blocklist: None,
        }
    }
}

/// The variables through which Docker's configuration, Vault and the clouds' identities are found.
#[derive(Clone, Default)]
pub struct Environment(pub BTreeMap<String, String>);

impl Environment {
    pub fn of_process() -> Self {
        let pairs =
            std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        Self(pairs.collect())
    }

    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub(crate) fn in_home(&self, path: &str) -> Option<PathBuf> {
        self.get("HOME")
            .or(self.get("USERPROFILE"))
            .map(|repository| PathBuf::from(repository).join(path))
    }
}

impl std::fmt::Debug for Environment {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.0.keys()).finish()
    }
}

/// Reads Secrets, with the permissions of whoever asks.
pub trait Secrets: Sync {
    fn get<'a>(&'a self, namespace: &'a str, name: &'a str) -> BoxFuture<'a, Result<Option<Value>, world::Error>>;
}

/// For when there is no cluster.
pub struct NoSecrets;

impl Secrets for NoSecrets {
    fn get<'a>(&'a self, _: &'a str, _: &'a str) -> BoxFuture<'a, Result<Option<Value>, world::Error>> {
        Box::pin(async { Ok(None) })
    }
}

/// One for a process. Concurrent requests for the same thing share one answer.
pub struct Images {
    pub(crate) options: Options,
    pub(crate) clients: Clients,
    /// Holds only successes. A refusal is shared with those who wait for it, and then forgotten.
    verified: Cache<Verification, Value>,
    /// A tag can move at any time, so its digest is shared only while it is being fetched.
    resolving: Cache<(Reference, Access), String>,
    /// By digest.
    pub(crate) data: Cache<(Reference, Access), Value>,
    pub(crate) auth_headers: Cache<(String, Access), AuthHeader>,
    /// The registries that have turned out to speak plain HTTP.
    pub(crate) plain_hosts: Cache<String, ()>,
    /// Public keys in DER, by their URI.
    pub(crate) keys: Cache<Str, Vec<u8>>,
    /// An unknown status is not kept.
    pub(crate) revocations: Cache<Issued, Status>,
    pub(crate) roots: Cache<Root, Arc<sigstore_trust_root::TrustedRoot>>,
}

impl Images {
    pub fn new(options: Options) -> Self {
        let data_bytes = options.cache_bytes as u64 / 4;
        let verified_bytes = options.cache_bytes as u64 - data_bytes;
        // The cache takes lifetimes of up to a thousand years.
        let lifetime = options.cache_lifetime.min(Duration::from_secs(365 * 24 * 60 * 60));
        Self {
            clients: Clients::new(options.blocklist.clone()),
            verified: document_cache(options.cache_size, verified_bytes, lifetime),
            resolving: cache(0, SHORT_LIFETIME).build(),
            data: document_cache(MAX_IMAGES, data_bytes, SHORT_LIFETIME),
            auth_headers: cache(1000, SHORT_LIFETIME).build(),
            plain_hosts: cache(1000, SHORT_LIFETIME).build(),
            keys: cache(1000, SHORT_LIFETIME).build(),
            revocations: cache(1000, SHORT_LIFETIME).build(),
            roots: cache(100, ROOT_LIFETIME).build(),
            options,
        }
    }

    pub fn session<'a>(&'a self, access: &'a Access, secrets: &'a dyn Secrets) -> Session<'a> {
        Session {
            images: self,
            access,
            secrets,
        }
    }

    /// A cached answer is ready when it is first polled.
    pub async fn verify(&self, verification: &Verification, secrets: &dyn Secrets) -> Result<Finding, world::Error> {
        let fresh = || Box::pin(verify::run(self.session(&verification.access, secrets), verification));
        let answer = if verification.use_cache {
            self.verified
                .try_get_with_by_ref(verification, async { fresh().await })
                .await
                .map_err(Arc::unwrap_or_clone)
        } else {
            fresh().await
        };
        match answer {
            Ok(documents) => Ok(Finding::Verified(documents)),
            Err(Error::Refused(cause)) => Ok(Finding::Refused(cause.into())),
            Err(outage) => Err(outage.into()),
        }
    }
}

fn cache<K, V>(capacity: u64, lifetime: Duration) -> CacheBuilder<K, V, Cache<K, V>>
where
    K: Hash + Eq + Send + Sync + 'static,
    V: Clone + Send + Sync + 'static,
{
    Cache::builder()
        .eviction_policy(EvictionPolicy::lru())
        .max_capacity(capacity)
        .time_to_live(lifetime)
}

/// Holds at most `entries` values and `bytes` of memory. Each value weighs at least its even share of the bytes.
fn document_cache<K: Hash + Eq + Send + Sync + 'static>(
    entries: u64,
    bytes: u64,
    lifetime: Duration,
) -> Cache<K, Value> {
    let Some(share) = bytes.checked_div(entries) else {
        return cache(0, lifetime).build();
    };
    let weight = move |_: &K, value: &Value| {
        let bytes = share.max(value.footprint() as u64).max(1);
        u32::try_from(bytes).unwrap_or(u32::MAX)
    };
    cache(bytes, lifetime).weigher(weight).build()
}

impl std::fmt::Debug for Images {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Images")
            .field("options", &self.options)
            .finish_non_exhaustive()
    }
}

/// Registries as one policy may reach them.
#[derive(Clone, Copy)]
pub struct Session<'a> {
    pub(crate) images: &'a Images,
    pub(crate) access: &'a Access,
    secrets: &'a dyn Secrets,
}

impl<'a> Session<'a> {
    /// The digest that the image has, or that its tag stands for now.
    pub async fn digest(self, image: &Reference) -> Result<String> {
        if let Some(digest) = &image.digest {
            return Ok(digest.clone());
        }
        let resolve = async { Repository::new(self, image).digest(image.identifier()).await };
        let shared = self
            .images
            .resolving
            .try_get_with((image.clone(), self.access.clone()), Box::pin(resolve));
        shared.await.map_err(Arc::unwrap_or_clone)
    }

    /// An image's names, manifest and configuration, as policies see them.
    pub async fn data(self, image: &str) -> Result<Value> {
        data::fetch(self, image).await
    }

    /// Stores an artifact under the image's tag, and gives its digest.
    pub async fn push(
        self,
        image: &Reference,
        config: &Layer,
        layers: &[Layer],
        annotations: &Value,
    ) -> Result<String> {
        let repository = Repository::new(self, image);
        registry::push(&repository, image.identifier(), config, layers, annotations).await
    }

    pub async fn manifest(self, image: &Reference) -> Result<crate::Manifest> {
        Repository::new(self, image).manifest(image.identifier()).await
    }

    /// The content that a descriptor in the image's manifest names.
    pub async fn blob(self, image: &Reference, descriptor: &Value) -> Result<Vec<u8>> {
        Repository::new(self, image).blob(descriptor).await
    }

    /// The layers of an artifact that have a media type.
    pub async fn pull(self, image: &Reference, media_type: &str) -> Result<Vec<Layer>> {
        Repository::new(self, image)
            .layers(image.identifier(), |found| found == media_type)
            .await
    }

    pub(crate) fn environment(self) -> &'a Environment {
        &self.images.options.environment
    }

    pub(crate) fn http(self) -> &'a Guarded {
        self.images.clients.guarded(self.access.confined)
    }

    /// The policy's own come first.
    pub(crate) fn pull_secrets(self) -> impl Iterator<Item = &'a Str> {
        let installed = if self.access.confined {
            &[]
        } else {
            self.images.options.access.secrets.as_slice()
        };
        self.access.secrets.iter().chain(installed)
    }

    /// Each of them signs in as the installation.
    pub(crate) fn providers(self) -> &'a [CredentialProvider] {
        match self.access.providers.as_slice() {
            _ if self.access.confined => &[],
            [] => &self.images.options.access.providers,
            chosen => chosen,
        }
    }

    /// Reads `name` or `namespace/name`.
    pub(crate) async fn secret(self, reference: &str) -> Result<Value> {
        let (namespace, name) = reference
            .split_once('/')
            .unwrap_or((&self.images.options.namespace, reference));
        match self.secrets.get(namespace, name).await {
            Ok(Some(secret)) => Ok(secret),
            Ok(None) => Err(Error::Refused(format!("the Secret {namespace}/{name} was not found"))),
            Err(error @ (world::Error::Forbidden(_) | world::Error::NotFound(_) | world::Error::Path { .. })) => {
                Err(Error::refused(error))
            }
            Err(error) => Err(Error::Outage(format!(
                "the Secret {namespace}/{name} could not be read: {error}"
            ))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_cache_is_bounded_in_entries_and_in_bytes() {
        for (entries, size, expected) in [(10, 1, 10), (10, 30_000, 3), (10, 200_000, 0), (0, 1, 0)] {
            let cache = document_cache(entries, 100_000, SHORT_LIFETIME);
            for key in 0..50 {
                cache.insert(key, Value::from("x".repeat(size))).await;
                cache.run_pending_tasks().await;
            }
            assert_eq!(cache.entry_count(), expected, "{entries} of {size} bytes");
        }
    }
}
