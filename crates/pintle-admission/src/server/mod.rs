//! The HTTPS server: connections, their limits, and draining.
//!
//! It speaks HTTP/1.1 alone, as the API server does to a Service so that its calls spread over the replicas.

mod body;
mod tls;

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderValue, Request, Response, StatusCode, header};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::either::Either;
use tokio_util::sync::CancellationToken;

pub(crate) use body::{Budget, ReadError};
pub use tls::ClientAuthorities;
pub(crate) use tls::{CertifiedClient, tls};

const MAX_CONNECTIONS: usize = 2048;
/// Connections whose caller has not been authenticated. The oldest is closed when a new one arrives, so that other
/// clients cannot keep the API server out, whatever they send.
const MAX_UNAUTHENTICATED: usize = 256;
const FIRST_REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// Longer than the API server's own 90 s: it does not repeat a call that met a connection as we closed it.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
/// Room for a path that names a few thousand policies.
const MAX_HEAD_BYTES: usize = 256 << 10;
const DRAIN_TIMEOUT: Duration = Duration::from_secs(20);
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

pub(crate) type Reply = Response<Full<Bytes>>;

pub(crate) fn reply(status: StatusCode, content_type: &'static str, body: impl Into<Bytes>) -> Reply {
    let mut reply = Reply::new(body.into().into());
    *reply.status_mut() = status;
    reply
        .headers_mut()
        .insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    reply
}

pub(crate) trait Handler: Send + Sync + 'static {
    fn handle(&self, request: Request<Incoming>, caller: &Caller) -> impl Future<Output = Reply> + Send;
}

/// The other end of one connection.
#[derive(Default)]
pub(crate) struct Caller {
    has_sent_request: AtomicBool,
    is_authenticated: AtomicBool,
}

impl Caller {
    /// From now on the connection is not closed to make room for others.
    pub(crate) fn mark_authenticated(&self) {
        self.is_authenticated.store(true, Ordering::Relaxed);
    }
}

/// The two steps of a clean stop.
#[derive(Clone, Default)]
pub struct Shutdown {
    /// The replica turns unready and asks clients to reconnect, but answers as before.
    pub announced: CancellationToken,
    /// No connection is accepted any more, and the open ones end after their current request.
    pub closing: CancellationToken,
}

/// Serves, in clear if there is no acceptor, until `shutdown.closing`, then waits for the requests in progress.
pub(crate) async fn run(
    listener: TcpListener,
    acceptor: Option<TlsAcceptor>,
    handler: Arc<impl Handler>,
    shutdown: Shutdown,
) {
    let mut connections = JoinSet::new();
    let mut unauthenticated = UnauthenticatedConnections::default();
    loop {
        tokio::select! {
            () = shutdown.closing.cancelled() => break,
            Some(_) = connections.join_next() => {}
            accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => match accepted {
                Ok((stream, _)) => {
                    let caller = Arc::new(Caller::default());
                    let serving = serve(stream, acceptor.clone(), handler.clone(), shutdown.clone(), caller.clone());
                    unauthenticated.add(caller, connections.spawn(serving));
                }
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    sleep(ACCEPT_RETRY).await;
                }
            },
        }
    }
    drop(listener);
    let drained = async { while connections.join_next().await.is_some() {} };
    if timeout(DRAIN_TIMEOUT, drained).await.is_err() {
        tracing::warn!(connections = connections.len(), "stopping with requests unanswered");
    }
}

#[derive(Default)]
struct UnauthenticatedConnections(VecDeque<(Arc<Caller>, AbortHandle)>);

impl UnauthenticatedConnections {
    fn add(&mut self, caller: Arc<Caller>, connection: AbortHandle) {
        self.0.retain(|(caller, connection)| {
            !caller.is_authenticated.load(Ordering::Relaxed) && !connection.is_finished()
        });
        if self.0.len() >= MAX_UNAUTHENTICATED
            && let Some((_, oldest)) = self.0.pop_front()
        {
            oldest.abort();
        }
        self.0.push_back((caller, connection));
    }
}

async fn serve(
    stream: TcpStream,
    acceptor: Option<TlsAcceptor>,
    handler: Arc<impl Handler>,
    shutdown: Shutdown,
    caller: Arc<Caller>,
) {
    let announced = shutdown.announced.child_token();
    let closing = shutdown.closing.child_token();
    let serving = async {
        stream.set_nodelay(true)?;
        let stream = match acceptor {
            Some(acceptor) => Either::Left(acceptor.accept(stream).await?),
            None => Either::Right(stream),
        };
        let is_certified = matches!(&stream, Either::Left(tls) if tls.get_ref().1.peer_certificates().is_some());
        let service = service_fn(|mut request: Request<Incoming>| async {
            if is_certified {
                request.extensions_mut().insert(CertifiedClient);
            }
            caller.has_sent_request.store(true, Ordering::Relaxed);
            let mut reply = handler.handle(request, &caller).await;
            if announced.is_cancelled() {
                reply
                    .headers_mut()
                    .insert(header::CONNECTION, HeaderValue::from_static("close"));
            }
            Ok::<_, Infallible>(reply)
        });
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(IDLE_TIMEOUT)
            .max_buf_size(MAX_HEAD_BYTES)
            .auto_date_header(false)
            .serve_connection(TokioIo::new(stream), service);
        tokio::pin!(connection);
        tokio::select! {
            biased;
            ended = connection.as_mut() => return ended.map_err(std::io::Error::other),
            () = closing.cancelled() => connection.as_mut().graceful_shutdown(),
        }
        connection.await.map_err(std::io::Error::other)
    };
    tokio::pin!(serving);
    let ended = match timeout(FIRST_REQUEST_TIMEOUT, serving.as_mut()).await {
        Ok(ended) => ended,
        Err(_) if caller.has_sent_request.load(Ordering::Relaxed) => serving.await,
        Err(stalled) => Err(stalled.into()),
    };
    if let Err(error) = ended {
        tracing::debug!(%error, "a connection ended badly");
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    struct AuthenticatesPosts;

    impl Handler for AuthenticatesPosts {
        async fn handle(&self, request: Request<Incoming>, caller: &Caller) -> Reply {
            if request.method() == http::Method::POST {
                caller.mark_authenticated();
            }
            Reply::default()
        }
    }

    /// Gives whether the request was answered.
    async fn ask(stream: &mut TcpStream, method: &str) -> bool {
        _ = stream
            .write_all(format!("{method} / HTTP/1.1\r\nHost: a\r\n\r\n").as_bytes())
            .await;
        stream.read(&mut [0; 1024]).await.is_ok_and(|length| length > 0)
    }

    #[tokio::test]
    async fn only_authentication_keeps_a_connection_from_being_closed() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(run(listener, None, Arc::new(AuthenticatesPosts), Shutdown::default()));
        let mut streams = Vec::new();
        for method in std::iter::once("POST").chain(["GET"; MAX_UNAUTHENTICATED + 1]) {
            let mut stream = TcpStream::connect(address).await.unwrap();
            assert!(ask(&mut stream, method).await);
            streams.push(stream);
        }
        let mut answered = Vec::new();
        for stream in &mut streams[..3] {
            answered.push(ask(stream, "GET").await);
        }
        assert_eq!(answered, [true, false, true]);
    }
}
