//! Google Cloud: KMS, Artifact Registry, and the credentials of a key file or of Workload Identity.

mod federation;

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::Timestamp;
use pintle_value::{Value, json};

use self::federation::federated_token;
use super::{Cloud, is_plain, required};
use crate::registry::Login;
use crate::{Error, Result, http, pki};

const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
const KEY_FORM: &str = "expected gcpkms://projects/P/locations/L/keyRings/R/cryptoKeys/K[/versions/V]";

/// Without a version, the latest that is enabled.
pub(crate) async fn public_key(cloud: Cloud<'_>, name: &str) -> Result<Vec<u8>> {
    let parts: Vec<_> = name.split('/').collect();
    let (key, version) = parts.split_at_checked(8).unwrap_or_default();
    let is_key = matches!(key, ["projects", _, "locations", _, "keyRings", _, "cryptoKeys", _]);
    if !is_key || !parts.iter().all(|part| is_plain(part)) {
        return Err(Error::refused(KEY_FORM));
    }
    let endpoint = cloud
        .environment
        .get("CLOUDSDK_API_ENDPOINT_OVERRIDES_CLOUDKMS")
        .unwrap_or("https://cloudkms.googleapis.com");
    let versions = format!(
        "{}/v1/{}/cryptoKeyVersions",
        endpoint.trim_end_matches('/'),
        key.join("/")
    );
    let client = cloud.clients.plain()?;
    let token = google_token(cloud).await?;
    let version = match version {
        ["versions" | "cryptoKeyVersions", version] => (*version).to_owned(),
        [] => {
            let query = [("filter", "state=ENABLED"), ("pageSize", "1000")];
            let listed = http::json(client.get(&versions).query(&query).bearer_auth(&token)).await?;
            let number = |version: &Value| version["name"].text().rsplit('/').next()?.parse::<u64>().ok();
            let latest = listed["cryptoKeyVersions"].items().iter().filter_map(number).max();
            latest
                .ok_or_else(|| Error::refused("the key has no enabled version"))?
                .to_string()
        }
        _ => return Err(Error::refused(KEY_FORM)),
    };
    let answer = http::json(
        client
            .get(format!("{versions}/{version}/publicKey"))
            .bearer_auth(&token),
    )
    .await?;
    pki::first_block(required(&answer, "pem")?.as_bytes(), "public key")
}

pub(crate) async fn gcr_login(cloud: Cloud<'_>, host: &str) -> Result<Option<Login>> {
    if !(host == "gcr.io" || host.ends_with(".gcr.io") || host.ends_with(".pkg.dev")) {
        return Ok(None);
    }
    Ok(Some(Login::Password {
        user: "oauth2accesstoken".into(),
        password: google_token(cloud).await?,
    }))
}

async fn google_token(cloud: Cloud<'_>) -> Result<String> {
    let Some(file) = cloud.file("GOOGLE_APPLICATION_CREDENTIALS").await? else {
        let node = cloud.environment.get("GCE_METADATA_HOST").unwrap_or("169.254.169.254");
        let url = format!("http://{node}/computeMetadata/v1/instance/service-accounts/default/token");
        return required(
            &http::json(cloud.clients.local()?.get(url).header("Metadata-Flavor", "Google")).await?,
            "access_token",
        );
    };
    let file = json::parse(file).map_err(Error::invalid("GOOGLE_APPLICATION_CREDENTIALS"))?;
    if file["type"] == "external_account" {
        return federated_token(cloud, &file).await;
    }
    let endpoint = file["token_uri"]
        .as_str()
        .unwrap_or("https://oauth2.googleapis.com/token");
    let form = match file["type"].text() {
        "service_account" => vec![
            ("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer".into()),
            ("assertion", assertion(&file, endpoint)?),
        ],
        "authorized_user" => {
            let stored =
                ["client_id", "client_secret", "refresh_token"].map(|field| (field, file[field].text().to_owned()));
            stored
                .into_iter()
                .chain([("grant_type", "refresh_token".into())])
                .collect()
        }
        other => {
            return Err(Error::Refused(format!(
                "Google credentials of type {other:?} are not supported"
            )));
        }
    };
    required(
        &http::json(cloud.clients.plain()?.post(endpoint).form(&form)).await?,
        "access_token",
    )
}

/// A JWT by which a service account asks for a token.
fn assertion(file: &Value, audience: &str) -> Result<String> {
    let key = pki::first_block(file["private_key"].text().as_bytes(), "private key")?;
    let key = RsaKeyPair::from_pkcs8(&key).map_err(Error::invalid("private key"))?;
    let now = Timestamp::now().as_second();
    let claims =
        json!({"iss": file["client_email"].text(), "scope": SCOPE, "aud": audience, "iat": now, "exp": now + 600});
    let signed = [json!({"alg": "RS256", "typ": "JWT"}), claims]
        .map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()))
        .join(".");
    let mut signature = vec![0; key.public_modulus_len()];
    key.sign(
        &RSA_PKCS1_SHA256,
        &SystemRandom::new(),
        signed.as_bytes(),
        &mut signature,
    )
    .map_err(Error::invalid("private key"))?;
    Ok(format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature)))
}
