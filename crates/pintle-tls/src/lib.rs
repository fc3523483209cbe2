//! Which servers' certificates an HTTPS client accepts.
//!
//! Users' certificates were made for programs written in Go, so these rules are Go's where rustls has stricter ones:
//!
//! - The system's authorities are those of a file and those of some folders. `SSL_CERT_FILE` replaces only the file,
//!   and `SSL_CERT_DIR` only the folders.
//! - A server may present a certificate that is itself trusted, even if it is an authority's or its issuer is unknown.
//! - A client may present a certificate of X.509 version 1.
//!
//! A certificate's names, dates and purposes are always checked, and so is the server's proof that it has the key. The
//! authorities that the caller or the system supplies are assumed to be trustworthy.
//!
//! Internal to Pintle: this crate is not a stable API.

mod verifier;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use reqwest::ClientBuilder;
use rustls::ClientConfig;
use rustls::client::ResolvesClientCert;
use rustls::client::danger::ServerCertVerifier;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls_native_certs::{load_certs_from_paths, load_native_certs};
use verifier::Verifier;

const SYSTEM_FILES: [&str; 3] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/cert.pem",
];
const SYSTEM_FOLDERS: [&str; 2] = ["/etc/ssl/certs", "/etc/pki/tls/certs"];

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("it holds no certificate in PEM")]
    NoCertificate,
    #[error("the client {0} is not in PEM")]
    Identity(&'static str),
    #[error("cannot set up TLS: {0}")]
    Setup(#[from] rustls::Error),
}

/// The certificates that a client trusts.
#[derive(Clone, Debug)]
pub struct Roots(Vec<CertificateDer<'static>>);

impl Roots {
    /// Blocks that are not certificates are passed over.
    pub fn from_pem(text: &[u8]) -> Result<Self, Error> {
        Self::at_least_one(CertificateDer::pem_slice_iter(text).flatten().collect())
    }

    pub fn from_der(certificates: impl IntoIterator<Item = Vec<u8>>) -> Result<Self, Error> {
        Self::at_least_one(certificates.into_iter().map(Into::into).collect())
    }

    /// Those of every file in a folder.
    pub fn from_folder(folder: &Path) -> Result<Self, Error> {
        Self::at_least_one(load_certs_from_paths(None, Some(folder)).certs)
    }

    fn at_least_one(certificates: Vec<CertificateDer<'static>>) -> Result<Self, Error> {
        if certificates.is_empty() {
            Err(Error::NoCertificate)
        } else {
            Ok(Self(certificates))
        }
    }

    /// `file` and `folders` are the values of `SSL_CERT_FILE` and `SSL_CERT_DIR`.
    fn of_system(file: Option<OsString>, folders: Option<OsString>, default_folders: &[&str]) -> Self {
        let default_file = || SYSTEM_FILES.iter().map(PathBuf::from).find(|path| path.exists());
        let file = file.map(PathBuf::from).or_else(default_file);
        let mut certificates = match file {
            Some(file) => load_certs_from_paths(Some(&file), None).certs,
            None => load_native_certs().certs,
        };
        let folders: Vec<PathBuf> = match folders {
            Some(list) => std::env::split_paths(&list).collect(),
            None => default_folders.iter().map(PathBuf::from).collect(),
        };
        for folder in folders {
            certificates.extend(load_certs_from_paths(None, Some(&folder)).certs);
        }
        certificates.sort_unstable_by(|left, right| left.as_ref().cmp(right.as_ref()));
        certificates.dedup();
        Self(certificates)
    }

    /// Accepts the servers that these certificates vouch for, and no others.
    pub fn verifier(self) -> Arc<dyn ServerCertVerifier> {
        let algorithms = rustls::crypto::aws_lc_rs::default_provider().signature_verification_algorithms;
        Arc::new(Verifier::new(self.0, algorithms))
    }

    /// A client that trusts these certificates and no others.
    pub fn client(self) -> Result<ClientBuilder, Error> {
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
        let mut config = builder
            .dangerous()
            .with_custom_certificate_verifier(self.verifier())
            .with_no_client_auth();
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Ok(ClientBuilder::new().tls_backend_preconfigured(config))
    }
}

/// What a client presents, from a chain and a key in PEM. The chain is for the server to judge, and is not parsed.
pub fn identity(chain: &[u8], key: &[u8]) -> Result<Arc<dyn ResolvesClientCert>, Error> {
    let Roots(chain) = Roots::from_pem(chain).map_err(|_| Error::Identity("certificate"))?;
    let key = PrivateKeyDer::from_pem_slice(key).map_err(|_| Error::Identity("key"))?;
    let key = rustls::crypto::aws_lc_rs::default_provider()
        .key_provider
        .load_private_key(key)?;
    Ok(Arc::new(SingleCertAndKey::from(CertifiedKey::new(chain, key))))
}

/// A client that trusts the system's authorities. This reads them from disk, so keep the client.
pub fn system_client() -> Result<ClientBuilder, Error> {
    // macOS and Windows verify certificates themselves.
    if !cfg!(target_os = "linux") {
        return Ok(ClientBuilder::new());
    }
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
    Roots::of_system(variable("SSL_CERT_FILE"), variable("SSL_CERT_DIR"), &SYSTEM_FOLDERS).client()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_variable_replaces_only_its_own_part() {
        let home = tempfile::tempdir().unwrap();
        let [bundle, mounted, chosen] = ["bundle", "mounted", "chosen"].map(|name| {
            let certificate = rcgen::generate_simple_self_signed([name.to_owned()]).unwrap().cert;
            std::fs::create_dir(home.path().join(name)).unwrap();
            std::fs::write(home.path().join(name).join("company.crt"), certificate.pem()).unwrap();
            certificate.der().clone()
        });
        let file = home.path().join("bundle/company.crt");
        let default_folder = home.path().join("mounted");
        let trusted = |folders: Option<PathBuf>| {
            let defaults = [default_folder.to_str().unwrap()];
            let roots = Roots::of_system(Some(file.clone().into()), folders.map(Into::into), &defaults);
            [&bundle, &mounted, &chosen].map(|certificate| roots.0.contains(certificate))
        };
        assert_eq!(trusted(None), [true, true, false]);
        assert_eq!(trusted(Some(home.path().join("chosen"))), [true, false, true]);
    }
}
