//! TLS 1.2 and 1.3, and clients' certificates.

use std::io;
use std::path::Path;
use std::sync::Arc;

use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::server::danger::ClientCertVerifier;
use rustls::server::{ResolvesServerCert, WebPkiClientVerifier};
use rustls::{RootCertStore, ServerConfig};
use tokio_rustls::TlsAcceptor;

/// An extension of each request whose client has shown a certificate from the [`ClientAuthorities`].
#[derive(Clone, Copy)]
pub(crate) struct CertifiedClient;

/// The authorities that vouch for the API server. A client may connect without a certificate, as the kubelet's probes
/// do, but not with one from anyone else.
pub struct ClientAuthorities(Arc<dyn ClientCertVerifier>);

impl ClientAuthorities {
    /// Reads a file of PEM certificates.
    pub fn read(file: &Path) -> io::Result<Self> {
        let mut roots = RootCertStore::empty();
        for certificate in CertificateDer::pem_slice_iter(&std::fs::read(file)?) {
            roots
                .add(certificate.map_err(io::Error::other)?)
                .map_err(io::Error::other)?;
        }
        if roots.is_empty() {
            return Err(io::Error::other("it holds no PEM certificate"));
        }
        let builder = WebPkiClientVerifier::builder_with_provider(roots.into(), default_provider().into());
        builder
            .allow_unauthenticated()
            .build()
            .map(Self)
            .map_err(io::Error::other)
    }
}

pub(crate) fn tls(
    certificates: Arc<dyn ResolvesServerCert>,
    clients: Option<ClientAuthorities>,
) -> Result<TlsAcceptor, rustls::Error> {
    let verifier = clients.map_or_else(WebPkiClientVerifier::no_client_auth, |clients| clients.0);
    let builder =
        ServerConfig::builder_with_provider(default_provider().into()).with_safe_default_protocol_versions()?;
    let mut tls = builder
        .with_client_cert_verifier(verifier)
        .with_cert_resolver(certificates);
    tls.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(Arc::new(tls).into())
}
