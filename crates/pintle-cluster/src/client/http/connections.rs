//! The connections to one API server.
//!
//! Calls share HTTP/2 connections, and pings find out when one has gone silent: all its calls and watches then fail,
//! and the next call connects again. TCP's own keepalive would not do, since a load balancer answers it for a server
//! that is gone.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response, Uri};
use http_body_util::BodyExt;
use http_body_util::combinators::UnsyncBoxBody;
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder, MaybeHttpsStream};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use kube::client::Body;
use parking_lot::Mutex;
use rustls::ClientConfig;
use tokio::net::TcpStream;
use tower::timeout::Timeout;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, ServiceExt};

use super::proxy::Proxy;
use crate::client::root_cause;

/// For TCP, a proxy and TLS together.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// After this much silence a ping is sent.
const PING_INTERVAL: Duration = Duration::from_secs(10);
const PING_TIMEOUT: Duration = Duration::from_secs(15);
/// Over HTTP/1.1 an idle connection is not checked, so it is not trusted for long.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
/// Half of what the API server allows. Past its limit a call would wait for a watch to end.
const CALLS_PER_CONNECTION: usize = 50;
/// The most that is buffered of an answer that is not being read.
const STREAM_WINDOW: u32 = 512 << 10;
/// So large that watches which are not being read never hold up other calls.
const CONNECTION_WINDOW: u32 = 1 << 30;

/// To the API server, directly or through a proxy.
type Stream = MaybeHttpsStream<TokioIo<TcpStream>>;
type Dialer = BoxCloneSyncService<Uri, Stream, BoxError>;
/// Adds TLS with the API server.
type Connector = BoxCloneSyncService<Uri, MaybeHttpsStream<Stream>, BoxError>;

pub(super) struct Connections {
    connector: Connector,
    /// Each has one HTTP/2 connection, and a call holds a clone until its answer has been read.
    clients: Mutex<Vec<Arc<Client<Connector, Body>>>>,
}

impl Connections {
    pub(super) fn new(tls: ClientConfig, server_name: Option<&str>, proxy: Option<Proxy>) -> Result<Self, BoxError> {
        let dialer = dialer(&tls, proxy);
        let mut https = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
        if let Some(name) = server_name {
            let name = name
                .to_owned()
                .try_into()
                .map_err(|_| format!("tls-server-name {name:?} is not a host name"))?;
            https = https.with_server_name_resolver(FixedServerNameResolver::new(name));
        }
        let connector = Timeout::new(https.enable_all_versions().wrap_connector(dialer), CONNECT_TIMEOUT);
        Ok(Self {
            connector: Connector::new(connector),
            clients: Mutex::default(),
        })
    }

    pub(super) async fn send(
        self: Arc<Self>,
        request: Request<Body>,
    ) -> Result<Response<UnsyncBoxBody<Bytes, hyper::Error>>, BoxError> {
        let client = self.client();
        let response = client.request(request).await?;
        let holding_the_client = move |frame| {
            let _ = &client;
            frame
        };
        Ok(response.map(|body| body.map_frame(holding_the_client).boxed_unsync()))
    }

    fn client(&self) -> Arc<Client<Connector, Body>> {
        let mut clients = self.clients.lock();
        if let Some(client) = clients
            .iter()
            .find(|client| Arc::strong_count(client) <= CALLS_PER_CONNECTION)
        {
            return Arc::clone(client);
        }
        let client = Client::builder(TokioExecutor::new())
            .timer(TokioTimer::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(IDLE_TIMEOUT)
            .http2_keep_alive_interval(PING_INTERVAL)
            .http2_keep_alive_timeout(PING_TIMEOUT)
            .http2_keep_alive_while_idle(true)
            .http2_initial_stream_window_size(STREAM_WINDOW)
            .http2_initial_connection_window_size(CONNECTION_WINDOW)
            .build(self.connector.clone());
        let client = Arc::new(client);
        clients.push(Arc::clone(&client));
        client
    }
}

/// As with kubectl, an HTTPS proxy is verified by the kubeconfig's authority.
fn dialer(tls: &ClientConfig, proxy: Option<Proxy>) -> Dialer {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    let Some(Proxy(proxy)) = proxy else {
        return Dialer::new(tcp.map_response(MaybeHttpsStream::Http).map_err(BoxError::from));
    };
    let address = proxy.uri().clone();
    if matches!(address.scheme_str(), Some("socks5" | "socks5h")) {
        let mut socks = SocksV5::new(address, tcp);
        if let Some((user, password)) = proxy.raw_auth() {
            socks = socks.with_auth(user.into(), password.into());
        }
        return Dialer::new(socks.map_response(MaybeHttpsStream::Http).map_err(proxy_failed));
    }
    let to_proxy = HttpsConnectorBuilder::new()
        .with_tls_config(tls.clone())
        .https_or_http()
        .enable_http1();
    let mut tunnel = Tunnel::new(address, to_proxy.wrap_connector(tcp));
    if let Some(credentials) = proxy.basic_auth() {
        tunnel = tunnel.with_auth(credentials.clone());
    }
    Dialer::new(tunnel.map_err(proxy_failed))
}

/// Only an error's last cause is shown, and that alone would blame the API server.
fn proxy_failed(error: impl std::error::Error + 'static) -> BoxError {
    format!("the proxy failed: {}", root_cause(&error)).into()
}
