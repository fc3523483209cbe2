//! Turns a `WWW-Authenticate` challenge into an `Authorization` header.

use base64::prelude::{BASE64_STANDARD, Engine};
use pintle_value::json;
use reqwest::header::WWW_AUTHENTICATE;
use url::Url;

use super::transport::may_be_plain;
use super::{AuthHeader, Login, Repository};
use crate::http::{self, Answer, MAX_DOCUMENT};
use crate::{Error, Result};

/// Where to get a token, and for what.
pub(super) struct Challenge {
    realm: String,
    service: String,
    pub(super) scopes: Vec<String>,
}

impl Challenge {
    /// `None` if the answer asks for no token. The challenge's own scopes come first, since some services read only one.
    pub(super) fn read(refusal: &Answer, own_scope: Option<&str>) -> Option<Self> {
        let headers = refusal
            .headers
            .get_all(WWW_AUTHENTICATE)
            .iter()
            .filter_map(|header| header.to_str().ok());
        let mut challenges = headers
            .filter_map(|header| http_auth::parse_challenges(header).ok())
            .flatten();
        let bearer = challenges.find(|challenge| challenge.scheme.eq_ignore_ascii_case("bearer"))?;
        let [realm, service, scope] = ["realm", "service", "scope"].map(|name| {
            let found = bearer.params.iter().find(|(key, _)| key.eq_ignore_ascii_case(name));
            found.map(|(_, value)| value.to_unescaped()).unwrap_or_default()
        });
        let mut scopes: Vec<_> = scope.split_whitespace().map(str::to_owned).collect();
        if let Some(own) = own_scope
            && !scopes.iter().any(|scope| scope == own)
        {
            scopes.push(own.into());
        }
        Some(Self { realm, service, scopes })
    }
}

pub(super) async fn authenticate(
    repository: &Repository<'_>,
    challenge: Option<&Challenge>,
    login: Option<Login>,
) -> Result<AuthHeader> {
    let header = match (challenge, login) {
        (_, Some(Login::Bearer(token))) => format!("Bearer {token}"),
        (Some(challenge), login) => format!("Bearer {}", fetch_token(repository, challenge, login.as_ref()).await?),
        (None, Some(Login::Password { user, password })) => {
            format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")))
        }
        (None, _) => {
            return Err(Error::Refused(format!(
                "{} needs credentials, and there are none for it",
                repository.host
            )));
        }
    };
    let mut auth_header = AuthHeader::from_str(&header).map_err(Error::invalid("token"))?;
    auth_header.set_sensitive(true);
    Ok(auth_header)
}

async fn fetch_token(repository: &Repository<'_>, challenge: &Challenge, login: Option<&Login>) -> Result<String> {
    let realm = Url::parse(&challenge.realm).map_err(Error::invalid("token service"))?;
    if realm.scheme() != "https" && !may_be_plain(repository) {
        return Err(Error::Refused(format!(
            "the token service of {} does not use HTTPS",
            repository.host
        )));
    }
    let client = repository.session.http().to(&realm)?;
    let service = ("service", challenge.service.as_str());
    let scopes = challenge.scopes.iter().map(|scope| ("scope", scope.as_str()));
    let query: Vec<_> = std::iter::once(service).chain(scopes).collect();
    let request = || match login {
        Some(Login::Refresh(token)) => client.post(realm.clone()).form(&[
            ("grant_type", "refresh_token"),
            ("refresh_token", token.as_str()),
            ("client_id", "pintle"),
            service,
            ("scope", &challenge.scopes.join(" ")),
        ]),
        Some(Login::Password { user, password }) => {
            client.get(realm.clone()).query(&query).basic_auth(user, Some(password))
        }
        _ => client.get(realm.clone()).query(&query),
    };
    let answer = http::retrying(|| async { Answer::read(request().send().await?, MAX_DOCUMENT).await }).await?;
    let answer = json::parse(answer.success()?).map_err(Error::invalid("answer"))?;
    Ok(answer["token"]
        .as_str()
        .filter(|token| !token.is_empty())
        .unwrap_or(answer["access_token"].text())
        .into())
}
