//! The transport on real sockets, against a server that answers every call with the same few bytes.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http_body_util::StreamBody;
use hyper::body::{Frame, Incoming};
use hyper_util::rt::{TokioExecutor, TokioIo};
use parking_lot::Mutex;
use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair};
use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;
use tokio::time::Instant;

use super::*;
use crate::{Client, Query, types};

const LIST: &str =
    r#"{"items": [{"metadata": {"name": "a"}}, {"bad": 01}, {"metadata": {"name": "b"}}], "metadata": {}}"#;

struct Server {
    address: SocketAddr,
    /// In PEM. It is its own authority, as `openssl req -x509` makes it.
    certificate: String,
}

async fn listen() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

impl Server {
    /// Like the API server, it takes 100 calls at once on an HTTP/2 connection. Its watches stay open and quiet.
    async fn start(protocol: &str) -> Self {
        let key = KeyPair::generate().unwrap();
        let mut params = CertificateParams::new(["api.test".into()]).unwrap();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let certificate = params.self_signed(&key).unwrap();
        let key = PrivatePkcs8KeyDer::from(key.serialize_der()).into();
        let tls = ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
        let tls = tls.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let mut tls = tls.with_single_cert(vec![certificate.der().clone()], key).unwrap();
        tls.alpn_protocols = vec![protocol.into()];
        let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(tls));
        let (listener, address) = listen().await;
        let answer = async |request: Request<Incoming>| {
            let body = match request.uri().query().unwrap_or_default().contains("watch=true") {
                true => stream::pending().boxed(),
                false => stream::iter(LIST.as_bytes().chunks(9).map(Bytes::from_static)).boxed(),
            };
            Ok::<_, Infallible>(Response::new(StreamBody::new(
                body.map(Frame::data).map(Ok::<_, Infallible>),
            )))
        };
        tokio::spawn(async move {
            loop {
                let handshake = acceptor.accept(listener.accept().await.unwrap().0);
                tokio::spawn(async move {
                    let mut server = hyper_util::server::conn::auto::Builder::new(TokioExecutor::new());
                    server.http2().max_concurrent_streams(100);
                    let stream = TokioIo::new(handshake.await.ok()?);
                    server
                        .serve_connection(stream, hyper::service::service_fn(answer))
                        .await
                        .ok()
                });
            }
        });
        Self {
            address,
            certificate: certificate.pem(),
        }
    }

    async fn client(&self, proxy: Option<String>, user: Value) -> Result<Client, Error> {
        let cluster = json!({
            "server": format!("https://{}", self.address),
            "tls-server-name": "api.test",
            "certificate-authority-data": BASE64_STANDARD.encode(&self.certificate),
            "proxy-url": proxy,
        });
        let kubeconfig = json!({
            "current-context": "a",
            "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
            "clusters": [{"name": "a", "cluster": cluster}],
            "users": [{"name": "a", "user": user}],
        });
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, kubeconfig.to_string()).unwrap();
        Client::connect(&Connection {
            kubeconfig: Some(file.path().into()),
            ..Connection::default()
        })
        .await
    }
}

/// An HTTP proxy to the server.
#[derive(Default)]
struct Tunnels {
    requests: Mutex<Vec<String>>,
    /// Makes the tunnels that are open carry nothing more, without closing them.
    silence: Notify,
}

impl Tunnels {
    async fn start(server: SocketAddr) -> (Arc<Self>, SocketAddr) {
        let tunnels = Arc::<Self>::default();
        let (listener, address) = listen().await;
        let shared = Arc::clone(&tunnels);
        tokio::spawn(async move {
            loop {
                tokio::spawn(Arc::clone(&shared).carry(listener.accept().await.unwrap().0, server));
            }
        });
        (tunnels, address)
    }

    async fn carry(self: Arc<Self>, client: TcpStream, server: SocketAddr) {
        let mut client = BufReader::new(client);
        let mut request = String::new();
        while !request.ends_with("\r\n\r\n") {
            assert!(client.read_line(&mut request).await.unwrap() > 0);
        }
        self.requests.lock().push(request);
        let mut server = TcpStream::connect(server).await.unwrap();
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
        tokio::select! {
            biased;
            () = self.silence.notified() => std::future::pending().await,
            _ = copy_bidirectional(&mut client, &mut server) => {}
        }
    }
}

async fn names(client: &Client) -> Result<String, Error> {
    Ok(client
        .list(&types::pods(), "", &Query::default())
        .await?
        .iter()
        .map(Value::name)
        .collect())
}

async fn watch(client: &Client) -> Changes {
    client
        .changes(&types::pods(), "", &Query::default(), "1")
        .await
        .unwrap()
}

#[tokio::test]
async fn a_connection_that_goes_silent_is_given_up_and_replaced() {
    for protocol in ["h2", "http/1.1"] {
        let server = Server::start(protocol).await;
        let (tunnels, proxy) = Tunnels::start(server.address).await;
        let client = server.client(Some(format!("http://{proxy}")), json!({})).await.unwrap();
        assert_eq!(names(&client).await.unwrap(), "ab");
        let mut changes = watch(&client).await;
        tunnels.silence.notify_waiters();
        tokio::time::pause();
        let silent_since = Instant::now();
        assert!(!matches!(changes.next().await, Some(Ok(_))));
        assert!(
            silent_since.elapsed() < Duration::from_secs(45),
            "{protocol}: {:?}",
            silent_since.elapsed()
        );
        tokio::time::resume();
        drop(changes);
        assert_eq!(names(&client).await.unwrap(), "ab");
    }
}

#[tokio::test]
async fn calls_do_not_queue_behind_many_watches() {
    let client = Server::start("h2").await.client(None, json!({})).await.unwrap();
    let mut watches = Vec::new();
    for _ in 0..120 {
        watches.push(watch(&client).await);
    }
    assert_eq!(names(&client).await.unwrap(), "ab");
}

#[tokio::test]
async fn a_proxy_gets_its_credentials_and_is_named_when_it_fails() {
    let server = Server::start("h2").await;
    let (tunnels, proxy) = Tunnels::start(server.address).await;
    let client = server
        .client(Some(format!("http://me:p%40ss@{proxy}")), json!({}))
        .await
        .unwrap();
    assert_eq!(names(&client).await.unwrap(), "ab");
    let request = tunnels.requests.lock().remove(0);
    assert!(
        request.starts_with(&format!("CONNECT {} ", server.address)),
        "{request}"
    );
    assert!(
        request.contains(&format!("Basic {}", BASE64_STANDARD.encode("me:p@ss"))),
        "{request}"
    );

    // The server speaks TLS, and so is no plain proxy.
    let client = server
        .client(Some(format!("http://{}", server.address)), json!({}))
        .await
        .unwrap();
    assert!(
        names(&client)
            .await
            .unwrap_err()
            .to_string()
            .contains("the proxy failed")
    );
}

#[tokio::test]
async fn a_client_certificate_may_be_of_version_1() {
    let key = KeyPair::generate().unwrap();
    let mut der = CertificateParams::default().self_signed(&key).unwrap().der().to_vec();
    let version = der.windows(5).position(|bytes| bytes == [0xa0, 3, 2, 1, 2]).unwrap() + 4;
    der[version] = 0;
    let pem = format!(
        "-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n",
        BASE64_STANDARD.encode(der)
    );
    let [certificate, key] = [pem, key.serialize_pem()].map(|text| BASE64_STANDARD.encode(text));
    let server = Server::start("h2").await;
    let user = json!({"client-certificate-data": certificate, "client-key-data": key});
    assert_eq!(names(&server.client(None, user).await.unwrap()).await.unwrap(), "ab");
    let refusal = server
        .client(None, json!({"client-certificate-data": certificate}))
        .await
        .err()
        .unwrap();
    assert!(
        refusal.to_string().ends_with("a client certificate and no key"),
        "{refusal}"
    );
}
