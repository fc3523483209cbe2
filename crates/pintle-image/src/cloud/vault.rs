//! The transit engine of Vault and OpenBao.

use base64::prelude::{BASE64_STANDARD, Engine};
use pintle_tls::Roots;
use reqwest::Client;

use super::{Cloud, is_plain, required};
use crate::{Error, Result, http, pki};

/// The start of the `SubjectPublicKeyInfo` of any Ed25519 key.
const ED25519_PREFIX: [u8; 12] = [0x30, 0x2a, 0x30, 5, 6, 3, 0x2b, 0x65, 0x70, 3, 0x21, 0];

/// The latest version of `hashivault://NAME`.
pub(crate) async fn public_key(cloud: Cloud<'_>, name: &str) -> Result<Vec<u8>> {
    if !is_plain(name) {
        return Err(Error::refused("expected hashivault://NAME"));
    }
    let setting = |name| vault_setting(cloud, name);
    let address = setting("ADDR")
        .ok_or_else(|| Error::refused("VAULT_ADDR is not set"))?
        .trim_end_matches('/');
    let saved = || std::fs::read_to_string(cloud.environment.in_home(".vault-token")?).ok();
    let token = setting("TOKEN")
        .map(str::to_owned)
        .or_else(saved)
        .ok_or_else(|| Error::refused("VAULT_TOKEN is not set"))?;
    let engine = cloud.environment.get("TRANSIT_SECRET_ENGINE_PATH").unwrap_or("transit");
    let url = format!("{address}/v1/{engine}/keys/{name}");
    let mut request = vault_client(cloud)?.get(url).header("X-Vault-Token", token.trim());
    if let Some(namespace) = setting("NAMESPACE") {
        request = request.header("X-Vault-Namespace", namespace);
    }
    let data = &http::json(request).await?["data"];
    let key = required(&data["keys"][data["latest_version"].to_string().as_str()], "public_key")?;
    if data["type"] == "ed25519" {
        return Ok([
            &ED25519_PREFIX[..],
            &BASE64_STANDARD.decode(key).map_err(Error::invalid("public key"))?,
        ]
        .concat());
    }
    pki::first_block(key.as_bytes(), "public key")
}

fn vault_setting<'a>(cloud: Cloud<'a>, name: &str) -> Option<&'a str> {
    cloud
        .environment
        .get(&format!("VAULT_{name}"))
        .or(cloud.environment.get(&format!("BAO_{name}")))
}

/// Vault's own authorities replace the system's.
fn vault_client(cloud: Cloud<'_>) -> Result<Client> {
    let (name, roots) = if let Some(file) = vault_setting(cloud, "CACERT") {
        let text = std::fs::read(file).map_err(|cause| Error::Refused(format!("VAULT_CACERT: {file}: {cause}")))?;
        ("VAULT_CACERT", Roots::from_pem(&text))
    } else if let Some(text) = vault_setting(cloud, "CACERT_BYTES") {
        ("VAULT_CACERT_BYTES", Roots::from_pem(text.as_bytes()))
    } else if let Some(folder) = vault_setting(cloud, "CAPATH") {
        ("VAULT_CAPATH", Roots::from_folder(folder.as_ref()))
    } else {
        return cloud.clients.plain().cloned();
    };
    http::trusting(roots.map_err(Error::invalid(name))?)
}
