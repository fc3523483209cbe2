//! The crate's front: settings, caches, and the sharing of work between requests.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use moka::future::Cache;
use moka::policy::EvictionPolicy;
use pintle_api::classic::CredentialProvider;
use pintle_engine::world::{self, Finding, Verification};
use pintle_policy::signing::{Access, Root};
use pintle_value::image::Reference;
use pintle_value::{Str, Value};

use crate::http::{Blocklist, Clients, Guarded};
use crate::notary::{Issued, Status};
use crate::registry::{Layer, Repository, Ticket};
use crate::{Error, Result, data, verify};

/// A cached verification counts as one more entry for each so many bytes of the documents that it holds.
const BYTES_PER_ENTRY: usize = 64 << 10;
/// How long tokens, keys from a KMS, the status of a certificate and the scheme of a registry are remembered.
const BRIEFLY: Duration = Duration::from_secs(5 * 60);
const ROOT_LIFETIME: Duration = Duration::from_secs(60 * 60);

#[derive(Clone, Debug)]
pub struct Options {
    /// Where a Secret is that is named without a namespace.
    pub namespace: Str,
    /// What every policy has besides its own.
    pub access: Access,
    /// What [`Root::Installed`] stands for. If it is that itself, it is Sigstore's public root as it was built in.
    pub root: Root,
    /// How many successes are kept, and for how long. Zero keeps none.
    pub cache_size: u64,
    pub cache_lifetime: Duration,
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
            .map(|home| PathBuf::from(home).join(path))
    }
}

impl std::fmt::Debug for Environment {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.0.keys()).finish()
    }
}

/// Reads Secrets, with the rights of whoever asks.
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

/// One for a process. Concurrent requests with the same question share one answer.
pub struct Images {
    pub(crate) options: Options,
    pub(crate) clients: Clients,
    /// Successes alone. A refusal is shared with those who wait for it, and then forgotten.
    verified: Cache<Verification, Value>,
    /// A tag can move at any time, so its digest is shared only while it is being fetched.
    resolving: Cache<(Reference, Access), String>,
    /// By digest.
    pub(crate) data: Cache<(Reference, Access), Value>,
    pub(crate) tickets: Cache<(String, Access), Ticket>,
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
        fn weight<K>(_: &K, documents: &Value) -> u32 {
            u32::try_from(1 + documents.to_string().len() / BYTES_PER_ENTRY).unwrap_or(u32::MAX)
        }
        fn cache<K, V>(size: u64, lifetime: Duration) -> moka::future::CacheBuilder<K, V, Cache<K, V>>
        where
            K: std::hash::Hash + Eq + Send + Sync + 'static,
            V: Clone + Send + Sync + 'static,
        {
            Cache::builder()
                .eviction_policy(EvictionPolicy::lru())
                .max_capacity(size)
                .time_to_live(lifetime)
        }
        // The cache takes lifetimes of up to a thousand years.
        let lifetime = options.cache_lifetime.min(Duration::from_secs(365 * 24 * 60 * 60));
        Self {
            clients: Clients::new(options.blocklist.clone()),
            verified: cache(options.cache_size, lifetime).weigher(weight).build(),
            resolving: cache(0, BRIEFLY).build(),
            data: cache(200, BRIEFLY).weigher(weight).build(),
            tickets: cache(1000, BRIEFLY).build(),
            plain_hosts: cache(1000, BRIEFLY).build(),
            keys: cache(1000, BRIEFLY).build(),
            revocations: cache(1000, BRIEFLY).build(),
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
        Repository::new(self, image)
            .push(image.identifier(), config, layers, annotations)
            .await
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
