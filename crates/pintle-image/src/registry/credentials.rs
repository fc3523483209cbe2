//! Finds the credentials for a repository that has asked for them.

use base64::prelude::{BASE64_STANDARD, Engine};
use pintle_api::classic::CredentialProvider;
use pintle_value::{Value, json};

use super::docker;
use crate::cloud::Cloud;
use crate::{Error, Result, Session};

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Login {
    Password {
        user: String,
        password: String,
    },
    /// For the registry's token service to exchange.
    Refresh(String),
    /// For the registry itself.
    Bearer(String),
}

impl Login {
    /// Reads `user:password` in base64.
    pub(crate) fn decode(encoded: &str) -> Option<Self> {
        let text = String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok()?;
        text.split_once(':').map(|(user, password)| Self::Password {
            user: user.into(),
            password: password.into(),
        })
    }
}

/// The policy's Secrets come first, then the installation's, then the providers. A source that fails is passed over,
/// since the image may be public; what was wrong with it is given for when it is not.
pub(super) async fn find(session: Session<'_>, host: &str, path: &str) -> Result<(Option<Login>, Vec<Error>)> {
    let mut unread = Vec::new();
    for name in session.pull_secrets() {
        match session
            .secret(name)
            .await
            .map(|secret| docker::stored_login(&auths(&secret), host, path))
        {
            Ok(None) => {}
            Ok(login) => return Ok((login, Vec::new())),
            Err(refusal @ Error::Refused(_)) => unread.push(refusal),
            Err(outage) => return Err(outage),
        }
    }
    let (cloud, environment) = (Cloud::new(session.images), session.environment());
    for provider in session.providers() {
        let login = match provider {
            CredentialProvider::Default => docker::login(environment, host, path).await,
            CredentialProvider::Amazon => cloud.ecr_login(host).await,
            CredentialProvider::Azure => cloud.acr_login(host).await,
            CredentialProvider::Google => cloud.gcr_login(host).await,
            CredentialProvider::Github => {
                Ok(environment
                    .get("GITHUB_TOKEN")
                    .filter(|_| host == "ghcr.io")
                    .map(|token| Login::Password {
                        user: environment.get("GITHUB_ACTOR").unwrap_or("unset").into(),
                        password: token.into(),
                    }))
            }
        };
        match login {
            Ok(None) => {}
            Ok(login) => return Ok((login, Vec::new())),
            Err(error) => unread.push(error.during(format_args!("no credentials from the provider {provider:?}"))),
        }
    }
    Ok((None, unread))
}

/// A pull Secret's logins by registry. Any credential helper that it names is ignored.
fn auths(secret: &Value) -> Value {
    let read = |key: &str| json::parse(BASE64_STANDARD.decode(secret["data"][key].as_str()?).ok()?).ok();
    read(".dockerconfigjson")
        .map(|config| config["auths"].clone())
        .or_else(|| read(".dockercfg"))
        .unwrap_or_default()
}
