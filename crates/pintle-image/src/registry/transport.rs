//! Gets a request to a registry: finds its scheme, and answers its challenge.

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::header::{AUTHORIZATION, HeaderValue, WWW_AUTHENTICATE};
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use url::Url;

use super::{Login, Repository, credentials};
use crate::{Error, Result, http};

/// An `Authorization` header that a repository has accepted.
pub(crate) type Ticket = HeaderValue;

/// Adds headers and a body. It is called again for each attempt.
pub(super) type Shape<'a> = dyn Fn(RequestBuilder) -> RequestBuilder + Sync + 'a;

impl Repository<'_> {
    /// `target` is a URL, relative to the repository's own. An answer with any status is a success here.
    pub(super) async fn send(&self, method: Method, target: &str, shape: &Shape<'_>) -> Result<Response> {
        let images = self.session.images;
        let actions = if matches!(method, Method::GET | Method::HEAD) { "pull" } else { "pull,push" };
        let scope = format!("repository:{}:{actions}", self.path);
        let key = (format!("{} {scope}", self.host), self.session.access.clone());
        let response = self.deliver(&method, target, shape, images.tickets.get(&key).await).await?;
        // A challenge from where a redirect has led is not the registry's, and gets no credentials.
        if response.status() != StatusCode::UNAUTHORIZED || !self.is_own(response.url()) {
            return Ok(response);
        }
        let (login, unread) = credentials::find(self.session, &self.host, &self.path).await?;
        let explain = |error: Error| if unread.is_empty() { error } else { error.during(unread.join(", ")) };
        let ticket = self.answer(&response, login, &scope).await.map_err(explain)?;
        let response = self.deliver(&method, target, shape, Some(ticket.clone())).await?;
        // Some registries answer 403 or 404 to a ticket that a later login would better.
        let status = response.status();
        if status.is_success() || (status == StatusCode::NOT_FOUND && unread.is_empty()) {
            images.tickets.insert(key, ticket).await;
        } else if status == StatusCode::UNAUTHORIZED && !unread.is_empty() {
            return Err(explain(Error::Refused(format!("{} does not give access to {}", self.host, self.path))));
        }
        Ok(response)
    }

    fn base(&self, scheme: &str) -> Result<Url> {
        Url::parse(&format!("{scheme}://{}/v2/{}/", self.host, self.path)).map_err(Error::invalid("registry"))
    }

    fn is_own(&self, url: &Url) -> bool {
        self.base(url.scheme()).is_ok_and(|base| base.origin() == url.origin())
            && (url.scheme() == "https" || self.may_be_plain())
    }

    fn may_be_plain(&self) -> bool {
        let is_local =
            |url: Url| url.domain() == Some("localhost") || http::address(&url).is_some_and(|it| it.is_loopback());
        self.session.access.insecure
            || self.session.images.options.access.insecure
            || self.base("http").is_ok_and(is_local)
    }

    /// Tries HTTPS, and then plain HTTP where that is allowed.
    async fn deliver(
        &self,
        method: &Method,
        target: &str,
        shape: &Shape<'_>,
        ticket: Option<Ticket>,
    ) -> Result<Response> {
        let images = self.session.images;
        let request = |scheme| {
            let url = self.base(scheme)?.join(target).map_err(Error::invalid("URL"))?;
            http::check(&url)?;
            let ticket =
                ticket.iter().filter(|_| self.is_own(&url)).map(|ticket| (AUTHORIZATION, ticket.clone())).collect();
            Ok::<_, Error>(shape(images.clients.guarded()?.request(method.clone(), url).headers(ticket)))
        };
        if !(self.may_be_plain() && images.plain_hosts.contains_key(&self.host)) {
            match request("https")?.send().await {
                Err(error) if error.is_connect() && self.may_be_plain() => {}
                answer => return Ok(answer?),
            }
        }
        let response = request("http")?.send().await?;
        images.plain_hosts.get_with_by_ref(&self.host, async {}).await;
        Ok(response)
    }

    async fn answer(&self, refusal: &Response, login: Option<Login>, scope: &str) -> Result<Ticket> {
        let headers = refusal.headers().get_all(WWW_AUTHENTICATE).iter().filter_map(|header| header.to_str().ok());
        let challenges: Vec<_> =
            headers.filter_map(|header| http_auth::parse_challenges(header).ok()).flatten().collect();
        let bearer = challenges.iter().find(|challenge| challenge.scheme.eq_ignore_ascii_case("bearer"));
        let header = match (bearer, login) {
            (_, Some(Login::Bearer(token))) => format!("Bearer {token}"),
            (Some(challenge), login) => {
                let find = |name| challenge.params.iter().find(|(key, _)| key.eq_ignore_ascii_case(name));
                let [realm, service] =
                    ["realm", "service"].map(|name| find(name).map(|it| it.1.to_unescaped()).unwrap_or_default());
                format!("Bearer {}", self.token(&realm, [("service", &service), ("scope", scope)], login).await?)
            }
            (None, Some(Login::Password { user, password })) => {
                format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")))
            }
            (None, _) => {
                return Err(Error::Refused(format!("{} needs credentials, and there are none for it", self.host)));
            }
        };
        let mut ticket = Ticket::from_str(&header).map_err(Error::invalid("token"))?;
        ticket.set_sensitive(true);
        Ok(ticket)
    }

    async fn token(&self, realm: &str, wanted: [(&str, &str); 2], login: Option<Login>) -> Result<String> {
        let realm = Url::parse(realm).map_err(Error::invalid("token service"))?;
        http::check(&realm)?;
        if realm.scheme() != "https" && !self.may_be_plain() {
            return Err(Error::Refused(format!("the token service of {} does not use HTTPS", self.host)));
        }
        let client = self.session.images.clients.guarded()?;
        let request = match login {
            Some(Login::Refresh(token)) => {
                let grant =
                    [("grant_type", "refresh_token"), ("refresh_token", token.as_str()), ("client_id", "pintle")];
                client.post(realm).form(&[&grant[..], &wanted[..]].concat())
            }
            Some(Login::Password { user, password }) => {
                client.get(realm).query(&wanted).basic_auth(user, Some(password))
            }
            _ => client.get(realm).query(&wanted),
        };
        let answer = http::json(request).await?;
        Ok(answer["token"].as_str().filter(|token| !token.is_empty()).unwrap_or(answer["access_token"].text()).into())
    }
}
