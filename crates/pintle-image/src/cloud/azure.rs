//! Azure: Key Vault, ACR, and the credentials of Workload Identity, of a client secret or of the node.

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::signature::{self as algorithms, ParsedPublicKey, RsaPublicKeyComponents};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use pintle_value::Value;

use super::{Cloud, is_plain, required};
use crate::registry::Login;
use crate::{Error, Result, http};

/// Only these are sent a token, which would open any vault.
const VAULTS: [&str; 4] = [
    "vault.azure.net",
    "managedhsm.azure.net",
    "vault.azure.cn",
    "vault.usgovcloudapi.net",
];
const REGISTRIES: [&str; 3] = [".azurecr.io", ".azurecr.cn", ".azurecr.us"];

/// Reads `VAULT_HOST/KEY[/VERSION]`.
pub(crate) async fn public_key(cloud: Cloud<'_>, name: &str) -> Result<Vec<u8>> {
    let (host, key) = match name.split_once('/') {
        Some(parts) if name.split('/').all(is_plain) => parts,
        _ => ("", ""),
    };
    let domain = host
        .split_once('.')
        .map(|(_, domain)| domain)
        .filter(|domain| VAULTS.contains(domain));
    let domain = domain.ok_or_else(|| Error::refused("expected azurekms://VAULT.vault.azure.net/KEY[/VERSION]"))?;
    key_vault_key(
        cloud,
        &format!("https://{host}/keys/{key}"),
        &format!("https://{domain}"),
    )
    .await
}

pub(crate) async fn key_vault_key(cloud: Cloud<'_>, url: &str, resource: &str) -> Result<Vec<u8>> {
    let request = cloud.clients.plain()?.get(url).query(&[("api-version", "7.4")]);
    from_jwk(&http::json(request.bearer_auth(azure_token(cloud, resource).await?)).await?["key"])
}

pub(crate) async fn acr_login(cloud: Cloud<'_>, host: &str) -> Result<Option<Login>> {
    if !REGISTRIES.iter().any(|domain| host.ends_with(domain)) {
        return Ok(None);
    }
    acr_exchange(cloud, &format!("https://{host}"), host).await.map(Some)
}

pub(crate) async fn acr_exchange(cloud: Cloud<'_>, registry: &str, service: &str) -> Result<Login> {
    let token = azure_token(cloud, "https://containerregistry.azure.net").await?;
    let form = [
        ("grant_type", "access_token"),
        ("service", service),
        ("access_token", &token),
    ];
    let answer = http::json(
        cloud
            .clients
            .plain()?
            .post(format!("{registry}/oauth2/exchange"))
            .form(&form),
    )
    .await?;
    Ok(Login::Refresh(required(&answer, "refresh_token")?))
}

async fn azure_token(cloud: Cloud<'_>, resource: &str) -> Result<String> {
    let variable = |name| cloud.environment.get(name);
    let client = variable("AZURE_CLIENT_ID");
    let scope = format!("{resource}/.default");
    let federated = cloud.file("AZURE_FEDERATED_TOKEN_FILE").await?;
    let mut form = match (&federated, variable("AZURE_CLIENT_SECRET")) {
        (_, Some(secret)) => vec![("client_secret", secret)],
        (Some(token), None) => vec![
            (
                "client_assertion_type",
                "urn:ietf:params:oauth:client-assertion-type:jwt-bearer",
            ),
            ("client_assertion", token),
        ],
        (None, None) => {
            let node = variable("AZURE_POD_IDENTITY_AUTHORITY_HOST").unwrap_or("http://169.254.169.254");
            let mut query = vec![("api-version", "2018-02-01"), ("resource", resource)];
            query.extend(client.map(|client| ("client_id", client)));
            let request = cloud
                .clients
                .local()?
                .get(format!("{node}/metadata/identity/oauth2/token"))
                .query(&query);
            return required(&http::json(request.header("Metadata", "true")).await?, "access_token");
        }
    };
    form.extend([
        ("grant_type", "client_credentials"),
        ("client_id", client.unwrap_or_default()),
        ("scope", &scope),
    ]);
    let authority = variable("AZURE_AUTHORITY_HOST")
        .unwrap_or("https://login.microsoftonline.com")
        .trim_end_matches('/');
    let tenant = variable("AZURE_TENANT_ID").ok_or_else(|| Error::refused("AZURE_TENANT_ID is not set"))?;
    let request = cloud
        .clients
        .plain()?
        .post(format!("{authority}/{tenant}/oauth2/v2.0/token"))
        .form(&form);
    required(&http::json(request).await?, "access_token")
}

/// The `SubjectPublicKeyInfo` of a JSON Web Key.
fn from_jwk(key: &Value) -> Result<Vec<u8>> {
    let number = |name: &str| {
        BASE64_URL_SAFE_NO_PAD
            .decode(key[name].text())
            .map_err(Error::invalid("public key"))
    };
    let curve = match key["crv"].text() {
        "P-256" => &algorithms::ECDSA_P256_SHA256_ASN1,
        "P-384" => &algorithms::ECDSA_P384_SHA384_ASN1,
        "P-521" => &algorithms::ECDSA_P521_SHA512_ASN1,
        _ => {
            let der = RsaPublicKeyComponents {
                n: number("n")?,
                e: number("e")?,
            }
            .as_der();
            return Ok(der.map_err(Error::invalid("public key"))?.as_ref().to_vec());
        }
    };
    let point = ParsedPublicKey::new(curve, [vec![4], number("x")?, number("y")?].concat())
        .map_err(Error::invalid("public key"))?;
    Ok(point.as_der().map_err(Error::invalid("public key"))?.as_ref().to_vec())
}
