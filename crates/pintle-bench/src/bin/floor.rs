//! A webhook that reads a review and allows it unseen, on the runtime, allocator, TLS and HTTP of `pintle serve`.
//! What it costs is the least that a review can.

use std::sync::Arc;

use anyhow::{Result, bail};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const ALLOWED: &[u8] = br#"{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{"allowed":true}}"#;

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [address, certificate, key] = arguments.as_slice() else {
        bail!("usage: floor ADDRESS CERTIFICATE KEY")
    };
    let tls = rustls::ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(
            vec![CertificateDer::from_pem_file(certificate)?],
            PrivateKeyDer::from_pem_file(key)?,
        )?;
    let acceptor = TlsAcceptor::from(Arc::new(tls));
    tokio::runtime::Builder::new_multi_thread()
        .enable_all()
        .build()?
        .block_on(async {
            let listener = TcpListener::bind(address).await?;
            loop {
                tokio::spawn(serve(listener.accept().await?.0, acceptor.clone()));
            }
        })
}

async fn serve(stream: TcpStream, acceptor: TlsAcceptor) -> Result<()> {
    stream.set_nodelay(true)?;
    let stream = TokioIo::new(acceptor.accept(stream).await?);
    Ok(http1::Builder::new()
        .auto_date_header(false)
        .serve_connection(stream, service_fn(allow))
        .await?)
}

async fn allow(mut request: Request<Incoming>) -> Result<Response<Full<Bytes>>> {
    while request.frame().await.transpose()?.is_some() {}
    Ok(Response::builder()
        .header("content-type", "application/json")
        .body(Bytes::from_static(ALLOWED).into())?)
}
