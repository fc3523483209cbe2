//! The control plane's keys and tokens, which are made afresh for each run.

use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::KeyPair;
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::Result;

pub(crate) const CERTIFICATE: &str = "server.crt";
pub(crate) const KEY: &str = "server.key";
pub(crate) const TOKENS: &str = "tokens.csv";

pub(crate) struct Credentials {
    /// Self-signed, in PEM. Its key also signs ServiceAccount tokens.
    pub(crate) certificate: String,
    pub(crate) admin_token: String,
    pub(crate) manager_token: String,
}

impl Credentials {
    /// Writes the files named above.
    pub(crate) fn issue(folder: &Path) -> Result<Self> {
        let key = KeyPair::generate()?;
        let certificate = rcgen::CertificateParams::new(["127.0.0.1".to_owned()])?
            .self_signed(&key)?
            .pem();
        let token = |user: &str| {
            hex::encode(
                Sha256::new()
                    .chain_update(key.serialized_der())
                    .chain_update(user)
                    .finalize(),
            )
        };
        let admin_token = token("admin");
        let manager_token = token("manager");
        let tokens = format!(
            "{admin_token},kubernetes-admin,1,system:masters\n{manager_token},system:kube-controller-manager,2\n"
        );
        fs::write(folder.join(CERTIFICATE), &certificate)?;
        fs::write(folder.join(KEY), key.serialize_pem())?;
        fs::write(folder.join(TOKENS), tokens)?;
        Ok(Self {
            certificate,
            admin_token,
            manager_token,
        })
    }

    pub(crate) fn write_kubeconfig(&self, path: PathBuf, server: SocketAddr, token: &str) -> Result<PathBuf> {
        let authority = BASE64_STANDARD.encode(&self.certificate);
        let cluster = json!({ "server": format!("https://{server}"), "certificate-authority-data": authority });
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "sandbox",
            "clusters": [{ "name": "sandbox", "cluster": cluster }],
            "users": [{ "name": "sandbox", "user": { "token": token } }],
            "contexts": [{ "name": "sandbox", "context": { "cluster": "sandbox", "user": "sandbox" } }],
        });
        fs::write(&path, config.to_string())?;
        Ok(path)
    }
}
