//! The transit engine of Vault and OpenBao.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{Cloud, is_plain, required};
use crate::{Error, Result, http, pki};

/// The start of the `SubjectPublicKeyInfo` of any Ed25519 key.
const ED25519_PREFIX: [u8; 12] = [0x30, 0x2a, 0x30, 5, 6, 3, 0x2b, 0x65, 0x70, 3, 0x21, 0];

impl Cloud<'_> {
    /// The latest version of `hashivault://NAME`.
    pub(crate) async fn vault_key(self, name: &str) -> Result<Vec<u8>> {
        if !is_plain(name) {
            return Err(Error::refused("expected hashivault://NAME"));
        }
        let setting =
            |name| self.environment.get(&format!("VAULT_{name}")).or(self.environment.get(&format!("BAO_{name}")));
        let address = setting("ADDR").ok_or_else(|| Error::refused("VAULT_ADDR is not set"))?.trim_end_matches('/');
        let saved = || std::fs::read_to_string(self.environment.in_home(".vault-token")?).ok();
        let token = setting("TOKEN")
            .map(str::to_owned)
            .or_else(saved)
            .ok_or_else(|| Error::refused("VAULT_TOKEN is not set"))?;
        let engine = self.environment.get("TRANSIT_SECRET_ENGINE_PATH").unwrap_or("transit");
        let mut request = self
            .clients
            .plain()?
            .get(format!("{address}/v1/{engine}/keys/{name}"))
            .header("X-Vault-Token", token.trim());
        if let Some(namespace) = setting("NAMESPACE") {
            request = request.header("X-Vault-Namespace", namespace);
        }
        let data = &http::json(request).await?["data"];
        let key = required(&data["keys"][data["latest_version"].to_string().as_str()], "public_key")?;
        if data["type"] == "ed25519" {
            return Ok(
                [&ED25519_PREFIX[..], &BASE64_STANDARD.decode(key).map_err(Error::invalid("public key"))?].concat()
            );
        }
        pki::first_block(key.as_bytes(), "public key")
    }
}
