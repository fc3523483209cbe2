//! From a kubeconfig or the Pod's account to an authenticated client. It accepts the certificates that kubectl does.

use std::path::PathBuf;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::HeaderValue;
use http::header::USER_AGENT;
use kube::Config;
use kube::client::ConfigExt;
use kube::config::{KubeConfigOptions, Kubeconfig};
use pintle_tls::Roots;
use rustls::ClientConfig;
use secrecy::ExposeSecret;
use tower::{BoxError, ServiceBuilder};

use super::connections::Connections;
use super::proxy::Proxy;

/// How to reach a cluster, and as whom.
#[derive(Clone, Debug, Default)]
pub struct Connection {
    /// If absent: `KUBECONFIG`, then `~/.kube/config`, then the Pod's own account.
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    /// The user to act as. Groups are left for the server to add.
    pub impersonate: Option<String>,
    /// Calls a second; 0 leaves the pace to the API server's flow control.
    pub qps: f64,
    pub burst: u32,
}

impl Connection {
    pub(super) async fn client(&self) -> Result<kube::Client, BoxError> {
        let (mut config, proxy) = self.load().await?;
        if self.impersonate.is_some() {
            config.auth_info.impersonate.clone_from(&self.impersonate);
        }
        // The API server names the manager of the fields that we write after the user agent.
        config.headers.push((
            USER_AGENT,
            HeaderValue::from_static(concat!("pintle/", env!("CARGO_PKG_VERSION"))),
        ));
        let connections = Arc::new(Connections::new(
            tls(&config)?,
            config.tls_server_name.as_deref(),
            proxy,
        )?);
        let service = ServiceBuilder::new()
            .layer(config.base_uri_layer())
            .option_layer(config.auth_layer()?)
            .layer(config.extra_headers_layer()?)
            .service_fn(move |request| Arc::clone(&connections).send(request));
        Ok(kube::Client::new(service, config.default_namespace))
    }

    /// A Pod reaches its own API server directly: a proxy in its environment is meant for registries.
    async fn load(&self) -> Result<(Config, Option<Proxy>), BoxError> {
        match self.load_kubeconfig().await {
            Err(cause) if self.kubeconfig.is_none() && self.context.is_none() => match Config::incluster() {
                Ok(config) => Ok((config, None)),
                Err(other) => Err(format!("{cause}; and as a Pod: {other}").into()),
            },
            loaded => loaded,
        }
    }

    async fn load_kubeconfig(&self) -> Result<(Config, Option<Proxy>), BoxError> {
        let file = self
            .kubeconfig
            .as_ref()
            .map_or_else(Kubeconfig::read, Kubeconfig::read_from)?;
        let named_proxy = self.proxy_url(&file).map(str::to_owned);
        let options = KubeConfigOptions {
            context: self.context.clone(),
            ..KubeConfigOptions::default()
        };
        let config = Config::from_custom_kubeconfig(file, &options).await?;
        let proxy = Proxy::choose(&config.cluster_url, named_proxy, |name| std::env::var(name).ok())?;
        Ok((config, proxy))
    }

    /// `Config` does not say whether its proxy came from the kubeconfig or from the environment, and `NO_PROXY` applies
    /// only to the latter.
    fn proxy_url<'a>(&self, file: &'a Kubeconfig) -> Option<&'a str> {
        let context = self.context.as_ref().or(file.current_context.as_ref())?;
        let context = file.contexts.iter().find(|it| it.name == *context)?.context.as_ref()?;
        let cluster = file
            .clusters
            .iter()
            .find(|it| it.name == context.cluster)?
            .cluster
            .as_ref()?;
        cluster.proxy_url.as_deref().filter(|url| !url.is_empty())
    }
}

fn tls(config: &Config) -> Result<ClientConfig, BoxError> {
    // This fails only if there is a provider already.
    _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    // `kube` refuses a client certificate of X.509 version 1, so we load the certificate ourselves.
    let mut anonymous = config.clone();
    let user = &mut anonymous.auth_info;
    let chain = pem(
        user.client_certificate_data.take().as_deref(),
        user.client_certificate.take(),
    )?;
    let key = pem(
        user.client_key_data.take().as_ref().map(ExposeSecret::expose_secret),
        user.client_key.take(),
    )?;
    let mut tls = anonymous.rustls_client_config()?;
    match (chain, key) {
        // A credential plugin has given one.
        _ if tls.client_auth_cert_resolver.has_certs() => {}
        (Some(chain), Some(key)) => tls.client_auth_cert_resolver = pintle_tls::identity(&chain, &key)?,
        (Some(_), None) => return Err("the user has a client certificate and no key".into()),
        (None, _) => {}
    }
    // A Pod's authority is in a file, which `kube` reads again as it is rotated.
    if let (Some(roots), None, false) = (&config.root_cert, &config.root_cert_file, config.accept_invalid_certs) {
        tls.dangerous()
            .set_certificate_verifier(Roots::from_der(roots.iter().cloned())?.verifier());
    }
    Ok(tls)
}

/// A kubeconfig holds PEM text in base64, or else names its file.
fn pem(data: Option<&str>, file: Option<String>) -> Result<Option<Vec<u8>>, BoxError> {
    if let Some(data) = data.filter(|data| !data.is_empty()) {
        let text = BASE64_STANDARD.decode(data.split_whitespace().collect::<String>());
        return Ok(Some(
            text.map_err(|_| "the user's client certificate or key is not base64")?,
        ));
    }
    let Some(file) = file.filter(|file| !file.is_empty()) else {
        return Ok(None);
    };
    Ok(Some(
        std::fs::read(&file).map_err(|cause| format!("cannot read {file}: {cause}"))?,
    ))
}
