//! The port that serves metrics.

use std::sync::Arc;

use http::StatusCode;
use hyper::body::Incoming;
use pintle_cluster::Metrics;
use tokio::net::TcpListener;
use tokio::task::block_in_place;

use crate::certificates::Certificates;
use crate::certificates::Resolver;
use crate::server::Shutdown;
use crate::server::{self, Caller, Handler, Reply, reply};

/// The future serves `/metrics` for Prometheus until the shutdown is closing. With certificates it does so over TLS,
/// and keeps them renewed.
pub fn serve_metrics(
    listener: TcpListener,
    metrics: Metrics,
    certificates: Option<Certificates>,
    shutdown: Shutdown,
) -> Result<impl Future<Output = ()>, rustls::Error> {
    let certificates = certificates.map(Arc::new);
    let tls = certificates
        .clone()
        .map(|it| server::tls(Arc::new(Resolver(vec![it])), None))
        .transpose()?;
    Ok(async move {
        let renewing = futures::future::OptionFuture::from(certificates.as_ref().map(|it| it.keep_renewed()));
        tokio::select! {
            () = server::run(listener, tls, Arc::new(metrics), shutdown) => {}
            Some(never) = renewing => match never {},
        }
    })
}

impl Handler for Metrics {
    async fn handle(&self, request: http::Request<Incoming>, _caller: &Caller) -> Reply {
        match request.uri().path() {
            "/metrics" => reply(
                StatusCode::OK,
                "text/plain; version=0.0.4",
                block_in_place(|| self.render()),
            ),
            _ => reply(StatusCode::NOT_FOUND, "text/plain", "not found"),
        }
    }
}
