//! Gets the public key that a policy names.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use pintle_value::Str;

use crate::cloud::{Cloud, aws, azure, google, vault};
use crate::pki::{self, Key};
use crate::{Error, Result, Session};

/// `source` is PEM, or the URI of a Secret or of a key in a KMS.
pub(crate) async fn load(session: Session<'_>, source: &Str) -> Result<Key> {
    let (scheme, name) = match source.split_once("://") {
        Some(uri) if !source.contains("-----BEGIN") => uri,
        _ => return Key::new(pki::first_block(source.as_bytes(), "public key")?),
    };
    let cloud = Cloud::new(session.images);
    let fetch = async {
        match scheme {
            "awskms" => aws::public_key(cloud, name).await,
            "azurekms" => azure::public_key(cloud, name).await,
            "gcpkms" => google::public_key(cloud, name).await,
            "hashivault" | "openbao" => vault::public_key(cloud, name).await,
            _ => Err(Error::refused(
                "expected PEM, or one of k8s://, awskms://, azurekms://, gcpkms://, hashivault://",
            )),
        }
    };
    let der = match scheme {
        "k8s" => from_secret(session, name).await,
        _ if session.access.confined => Err(Error::refused(
            "a namespaced policy cannot sign in to a KMS as the installation",
        )),
        _ => session
            .images
            .keys
            .try_get_with_by_ref(source, Box::pin(fetch))
            .await
            .map_err(Arc::unwrap_or_clone),
    };
    der.and_then(Key::new)
        .map_err(|error| error.during(format_args!("failed to load public key from {source}")))
}

async fn from_secret(session: Session<'_>, name: &str) -> Result<Vec<u8>> {
    let secret = session.secret(name).await?;
    let encoded = secret["data"]["cosign.pub"]
        .as_str()
        .ok_or_else(|| Error::refused("the Secret has no cosign.pub"))?;
    pki::first_block(
        &BASE64_STANDARD.decode(encoded).map_err(Error::invalid("Secret"))?,
        "public key",
    )
}
