//! A Service's certificates: watching their Secrets, serving with them, and renewing those that are ours.
//!
//! A Secret without our label is never written. Every write is conditional, so replicas cannot undo each other's
//! renewals. If the Secret is deleted or unusable, the last good certificate stays in use.

mod issue;
mod trust;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwapOption;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use issue::{Pem, Profile};
use jiff::Timestamp;
use pintle_cluster::metrics::names;
use pintle_cluster::{Client, Cluster, Metrics, Mirror, Query, types};
use pintle_value::{Value, json};
use rustls::pki_types::CertificateDer;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio::sync::watch;
use tokio::task::spawn_blocking;
use tokio_util::task::AbortOnDropHandle;
pub(crate) use trust::Trust;

use crate::options::{Options, Service};

const MANAGED_BY: &str = "cert.kyverno.io/managed-by";
/// A replica goes on with its certificate for this long after a new one arrives, while the API server learns of the
/// authority behind it.
const SWITCH_DELAY: Duration = Duration::from_secs(3);

/// How often certificates are checked for renewal if nothing else happens.
pub(crate) const RENEWAL_CHECK_PERIOD: Duration = Duration::from_secs(60);

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("cannot issue a certificate: {0}")]
    Issue(#[from] rcgen::Error),
    #[error("cannot issue a certificate: {0}")]
    Interrupted(#[from] tokio::task::JoinError),
    #[error("cannot store a certificate: {0}")]
    Store(#[from] pintle_cluster::Error),
}

/// Follows the two Secrets of a Service until it is dropped.
pub struct Certificates {
    client: Client,
    options: Arc<Options>,
    pub(crate) service: Service,
    authority: Mirror,
    serving: Mirror,
    current: Arc<ArcSwapOption<CertifiedKey>>,
    _task: AbortOnDropHandle<()>,
}

impl Certificates {
    pub fn start(cluster: &Cluster, options: Arc<Options>, service: Service) -> Self {
        let client = cluster.client().unthrottled();
        let follow = |name: &str| Mirror::start(&client, &types::secrets(), &options.namespace, Query::named(name));
        let authority = follow(&service.authority_secret);
        let serving = follow(&service.serving_secret);
        let current = Arc::default();
        let task = tokio::spawn(load(serving.clone(), Arc::clone(&current), cluster.metrics().clone()));
        Self {
            client,
            options,
            service,
            authority,
            serving,
            current,
            _task: AbortOnDropHandle::new(task),
        }
    }

    pub(crate) fn is_loaded(&self) -> bool {
        self.current.load().is_some()
    }

    /// What this replica serves with; empty if nothing yet.
    pub(crate) fn chain(&self) -> Vec<CertificateDer<'static>> {
        self.current
            .load()
            .as_ref()
            .map(|current| current.cert.clone())
            .unwrap_or_default()
    }

    pub(crate) fn subscribe(&self) -> [watch::Receiver<bool>; 2] {
        [self.authority.subscribe(), self.serving.subscribe()]
    }

    /// The PEM certificates that the API server is to trust, as last seen.
    pub(crate) async fn authority(&self) -> Vec<u8> {
        self.authority.synced().await;
        read(&self.authority.all().pop().unwrap_or_default()).certificates
    }

    /// Renews the authority if that is due. Its Secret's watch then brings the new one.
    pub(crate) async fn renew_authority(&self) -> Result<(), Error> {
        let Some(([authority, _], profile)) = self.managed().await else {
            return Ok(());
        };
        // Making an RSA key takes long, and this task also renews the Lease.
        let current = read(&authority);
        match spawn_blocking(move || profile.renew_authority(&current)).await?? {
            Some(renewed) => self.store(&self.service.authority_secret, &authority, &renewed).await,
            None => Ok(()),
        }
    }

    /// Renews the serving certificate if that is due, and if the API server has been told of the authority.
    pub(crate) async fn renew_serving(&self, published: &[u8]) -> Result<(), Error> {
        let Some(([authority, serving], profile)) = self.managed().await else {
            return Ok(());
        };
        let authority = read(&authority);
        if authority.certificates != published || !profile.can_sign(&authority) {
            return Ok(());
        }
        let current = read(&serving);
        match spawn_blocking(move || profile.renew_serving(&authority, &current)).await?? {
            Some(renewed) => self.store(&self.service.serving_secret, &serving, &renewed).await,
            None => Ok(()),
        }
    }

    /// Renews certificates whose authority is in no `caBundle`. Any number of replicas may do so at once.
    pub(crate) async fn keep_renewed(&self) -> Infallible {
        let [mut authority, mut serving] = self.subscribe();
        loop {
            let renewal = async {
                self.renew_authority()
                    .await
                    .and(self.renew_serving(&self.authority().await).await)
            };
            if let Err(error) = renewal.await {
                tracing::warn!("{error}; trying again");
            }
            tokio::select! {
                _ = authority.changed() => {}
                _ = serving.changed() => {}
                () = tokio::time::sleep(RENEWAL_CHECK_PERIOD) => {}
            }
        }
    }

    /// Both Secrets, null where absent, unless either is someone else's to renew.
    async fn managed(&self) -> Option<([Value; 2], Profile)> {
        let issuing = self.options.issuing?;
        tokio::join!(self.authority.synced(), self.serving.synced());
        let secrets = [&self.authority, &self.serving].map(|mirror| mirror.all().pop().unwrap_or_default());
        let service = &self.service.name;
        let namespace = &self.options.namespace;
        let mut names = vec![
            self.options.host(&self.service),
            format!("{service}.{namespace}"),
            service.clone(),
        ];
        let address = self
            .options
            .address
            .as_ref()
            .and_then(|address| address.parse::<http::uri::Authority>().ok());
        names.extend(address.map(|address| address.host().trim_matches(['[', ']']).to_owned()));
        let is_ours = |secret: &Value| secret.is_null() || secret.labels()[MANAGED_BY] == "kyverno";
        if !secrets.iter().all(is_ours) {
            return None;
        }
        Some((
            secrets,
            Profile {
                names,
                issuing,
                now: Timestamp::now(),
            },
        ))
    }

    /// The write is conditional on `before`, so a copy that is out of date cannot undo a renewal.
    async fn store(&self, name: &str, before: &Value, pem: &Pem) -> Result<(), Error> {
        let new = || {
            json!({
                "apiVersion": "v1", "kind": "Secret", "type": "kubernetes.io/tls",
                "metadata": { "namespace": self.options.namespace, "name": name, "labels": { MANAGED_BY: "kyverno" } },
            })
        };
        let mut secret = if before.is_null() { new() } else { before.clone() };
        secret.set(&["data", "tls.crt"], BASE64_STANDARD.encode(&pem.certificates));
        secret.set(&["data", "tls.key"], BASE64_STANDARD.encode(&pem.key));
        let client = &self.client;
        let api = types::secrets();
        let written = if before.is_null() {
            client.create(&api, &secret).await
        } else {
            client.replace(&api, &secret).await
        };
        match written {
            Ok(_) => tracing::info!(secret = name, "issued a certificate"),
            Err(error) if error.is_conflict() || error.is_already_exists() => {}
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }
}

/// Older installations, and users who follow Kyverno's manual, keep the authority under `rootCA.crt`.
fn read(secret: &Value) -> Pem {
    let field = |key: &str| {
        BASE64_STANDARD
            .decode(secret["data"][key].text())
            .ok()
            .filter(|bytes| !bytes.is_empty())
    };
    let certificates = field("tls.crt").or_else(|| field("rootCA.crt"));
    Pem {
        certificates: certificates.unwrap_or_default(),
        key: field("tls.key").unwrap_or_default(),
    }
}

/// Keeps `current` in step with the Secret. One that is deleted or unusable leaves the last good certificate in use.
async fn load(secrets: Mirror, current: Arc<ArcSwapOption<CertifiedKey>>, metrics: Metrics) {
    let provider = rustls::crypto::aws_lc_rs::default_provider();
    let mut changes = secrets.subscribe();
    secrets.synced().await;
    loop {
        changes.mark_unchanged();
        if let Some(secret) = secrets.all().pop() {
            let pem = read(&secret);
            let key = pem
                .private_key()
                .ok_or_else(|| rustls::Error::General("tls.key is not a PEM key".into()));
            match key.and_then(|key| CertifiedKey::from_der(pem.chain(), key, &provider)) {
                Ok(certified) => {
                    current.store(Some(Arc::new(certified)));
                    let expiry = pem.expiry().unwrap_or_default();
                    metrics.set(
                        &names::CERTIFICATE_EXPIRY,
                        &[("secret", secret.name())],
                        expiry.as_second() as f64,
                    );
                    tracing::info!(secret = secret.name(), %expiry, "serving with a certificate");
                }
                Err(error) => tracing::error!(secret = secret.name(), %error, "cannot serve with a certificate"),
            }
        }
        _ = changes.changed().await;
        if current.load().is_some() {
            tokio::time::sleep(SWITCH_DELAY).await;
        }
    }
}

/// Chooses the certificate of the Service that the client names, or else the first.
pub(crate) struct Resolver(pub(crate) Vec<Arc<Certificates>>);

impl ResolvesServerCert for Resolver {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let service = hello.server_name().and_then(|host| host.split('.').next());
        self.0
            .iter()
            .find(|it| Some(it.service.name.as_str()) == service)
            .or(self.0.first())?
            .current
            .load_full()
    }
}

impl std::fmt::Debug for Resolver {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list()
            .entries(self.0.iter().map(|it| &it.service.name))
            .finish()
    }
}
