//! The flags about images, and the adapters that give the registry client the cluster's Secrets and blocklist.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use pintle_api::classic::CredentialProvider;
use pintle_cluster::outbound::Guard;
use pintle_cluster::registries::{Answer, Registries};
use pintle_cluster::{Client, types};
use pintle_engine::world::{Finding, Verification};
use pintle_image::{Blocklist, Environment, Options, Secrets, Url};
use pintle_policy::signing::{Access, Root};
use pintle_value::image::Reference;
use pintle_value::{Str, Value, json};

use super::reporting::words;
use crate::commands::flags::duration;

#[derive(Debug, clap::Args)]
#[command(rename_all = "camelCase")]
pub(super) struct Images {
    /// Pull Secrets in Pintle's namespace that every policy may use
    #[arg(long, value_parser = names, default_value = "", value_name = "NAMES")]
    image_pull_secrets: Box<[Str]>,
    /// Let every policy use plain HTTP with a registry that has no HTTPS
    #[arg(long)]
    allow_insecure_registry: bool,
    /// Where else to find credentials for registries
    #[arg(long, value_parser = providers, default_value = "default,google,amazon,azure,github", value_name = "PROVIDERS")]
    registry_credential_helpers: Box<[CredentialProvider]>,
    /// Remember which images have been verified
    #[arg(long, default_value = "true")]
    image_verify_cache_enabled: bool,
    /// How many verifications are remembered; 0 for the default
    #[arg(long, default_value = "1000")]
    image_verify_cache_max_size: u64,
    /// How long a verification is remembered; 0 for the default
    #[arg(long = "imageVerifyCacheTTLDuration", value_parser = duration, default_value = "60m")]
    image_verify_cache_lifetime: Duration,
    /// Fetch Sigstore's trusted root through TUF, in place of the one that is built in
    #[arg(long)]
    enable_tuf: bool,
    /// The TUF repository [default: Sigstore's public one]
    #[arg(long, value_name = "URL")]
    tuf_mirror: Option<Str>,
    /// The file or URL of that repository's first root.json
    #[arg(long, value_name = "PATH")]
    tuf_root: Option<Str>,
    /// The content of that root.json, in place of --tufRoot
    #[arg(long, value_name = "JSON")]
    tuf_root_raw: Option<Str>,
}

impl Images {
    pub(super) fn registries(&self, namespace: &str, guard: Arc<Guard>, cache_bytes: usize) -> impl Registries + use<> {
        let default = Options::default();
        let [mirror, path, data] =
            [&self.tuf_mirror, &self.tuf_root, &self.tuf_root_raw].map(|flag| flag.clone().unwrap_or_default());
        RegistryClient(pintle_image::Images::new(Options {
            namespace: namespace.into(),
            access: Access {
                secrets: self.image_pull_secrets.to_vec(),
                providers: self.registry_credential_helpers.to_vec(),
                insecure: self.allow_insecure_registry,
                confined: false,
            },
            root: if self.enable_tuf {
                Root::Tuf { mirror, path, data }
            } else {
                Root::Installed
            },
            cache_size: match self.image_verify_cache_max_size {
                _ if !self.image_verify_cache_enabled => 0,
                0 => default.cache_size,
                size => size,
            },
            cache_lifetime: Some(self.image_verify_cache_lifetime)
                .filter(|it| !it.is_zero())
                .unwrap_or(default.cache_lifetime),
            cache_bytes,
            environment: Environment::of_process(),
            blocklist: Some(Arc::new(GuardBlocklist(guard))),
        }))
    }
}

fn names(list: &str) -> Result<Box<[Str]>, String> {
    words(list, |name| Some(name.into()))
}

fn providers(list: &str) -> Result<Box<[CredentialProvider]>, String> {
    words(list, |word| json::from_value(&word.into()).ok())
}

#[derive(Debug)]
struct GuardBlocklist(Arc<Guard>);

impl Blocklist for GuardBlocklist {
    fn blocks_host(&self, url: &Url) -> bool {
        self.0.blocks_host(url)
    }

    fn blocks_address(&self, address: IpAddr) -> bool {
        self.0.blocks_address(address)
    }
}

#[derive(Debug)]
struct RegistryClient(pintle_image::Images);

impl Registries for RegistryClient {
    fn image<'a>(&'a self, reference: &'a str, access: &'a Access, client: &'a Client) -> Answer<'a, Value> {
        Box::pin(async move { Ok(self.0.session(access, &ClusterSecrets(client)).data(reference).await?) })
    }

    fn digest<'a>(&'a self, image: &'a Reference, access: &'a Access, client: &'a Client) -> Answer<'a, String> {
        Box::pin(async move { Ok(self.0.session(access, &ClusterSecrets(client)).digest(image).await?) })
    }

    fn verify<'a>(&'a self, verification: &'a Verification, client: &'a Client) -> Answer<'a, Finding> {
        Box::pin(async move { self.0.verify(verification, &ClusterSecrets(client)).await })
    }
}

struct ClusterSecrets<'a>(&'a Client);

impl Secrets for ClusterSecrets<'_> {
    fn get<'a>(&'a self, namespace: &'a str, name: &'a str) -> Answer<'a, Option<Value>> {
        Box::pin(async move { Ok(self.0.get(&types::secrets(), namespace, name).await?) })
    }
}
