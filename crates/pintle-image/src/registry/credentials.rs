//! Finds the credentials for a repository that has asked for them.

use base64::prelude::{BASE64_STANDARD, Engine};
use pintle_api::classic::CredentialProvider;
use pintle_value::{Value, json};

use super::docker;
use crate::cloud::{Cloud, aws, azure, google};
use crate::{Environment, Error, Result, Session};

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
/// since the image may be public; the errors are returned too, to explain a later refusal.
pub(super) async fn find(session: Session<'_>, host: &str, path: &str) -> Result<(Option<Login>, Vec<Error>)> {
    let mut source_errors = Vec::new();
    for name in session.pull_secrets() {
        match session
            .secret(name)
            .await
            .map(|secret| docker::stored_login(&auths(&secret), host, path))
        {
            Ok(None) => {}
            Ok(login) => return Ok((login, Vec::new())),
            Err(refusal @ Error::Refused(_)) => source_errors.push(refusal),
            Err(outage) => return Err(outage),
        }
    }
    let cloud = Cloud::new(session.images);
    let environment = session.environment();
    for provider in session.providers() {
        let login = match provider {
            CredentialProvider::Default => docker::login(environment, host, path).await,
            CredentialProvider::Amazon => aws::ecr_login(cloud, host).await,
            CredentialProvider::Azure => azure::acr_login(cloud, host).await,
            CredentialProvider::Google => google::gcr_login(cloud, host).await,
            CredentialProvider::Github => Ok(github_login(environment, host)),
        };
        match login {
            Ok(None) => {}
            Ok(login) => return Ok((login, Vec::new())),
            Err(error) => {
                source_errors.push(error.during(format_args!("no credentials from the provider {provider:?}")))
            }
        }
    }
    Ok((None, source_errors))
}

fn github_login(environment: &Environment, host: &str) -> Option<Login> {
    if host != "ghcr.io" {
        return None;
    }
    Some(Login::Password {
        user: environment.get("GITHUB_ACTOR").unwrap_or("unset").into(),
        password: environment.get("GITHUB_TOKEN")?.into(),
    })
}

/// A pull Secret's logins by registry. Any credential helper that it names is ignored.
fn auths(secret: &Value) -> Value {
    let read = |key: &str| json::parse(BASE64_STANDARD.decode(secret["data"][key].as_str()?).ok()?).ok();
    read(".dockerconfigjson")
        .map(|config| config["auths"].clone())
        .or_else(|| read(".dockercfg"))
        .unwrap_or_default()
}
