//! Gets a request to a registry: finds its scheme, answers its challenge, and tries again after an outage.

use reqwest::header::{AUTHORIZATION, HeaderValue};
use reqwest::{Method, RequestBuilder, StatusCode};
use url::Url;

use super::challenge::Challenge;
use super::{Repository, credentials};
use crate::http::{self, Answer};
use crate::{Error, Result};

/// An `Authorization` header that a repository has accepted.
pub(crate) type Ticket = HeaderValue;

/// Adds headers and a body. It is called again for each attempt.
pub(super) type Shape<'a> = dyn Fn(RequestBuilder) -> RequestBuilder + Sync + 'a;

/// What is the same in every attempt at a request.
struct Call<'a> {
    method: Method,
    /// The most bytes in the answer.
    limit: usize,
    shape: &'a Shape<'a>,
}

impl Repository<'_> {
    /// `target` is a URL, relative to the repository's own. An answer with any status is a success here.
    pub(super) async fn send(&self, method: Method, target: &str, limit: usize, shape: &Shape<'_>) -> Result<Answer> {
        let call = Call { method, limit, shape };
        let answer = self.send_to_registry(&call, target).await?;
        if answer.status == StatusCode::UNAUTHORIZED && !self.is_own(&answer.url) {
            return self.send_to_other_host(&call, answer).await;
        }
        Ok(answer)
    }

    async fn send_to_registry(&self, call: &Call<'_>, target: &str) -> Result<Answer> {
        let tickets = &self.session.images.tickets;
        let actions = if matches!(call.method, Method::GET | Method::HEAD) {
            "pull"
        } else {
            "pull,push"
        };
        let scope = format!("repository:{}:{actions}", self.path);
        let key = (format!("{} {scope}", self.host), self.session.access.clone());
        let known = tickets.get(&key).await;
        let refusal = http::retrying(|| self.deliver(call, target, known.as_ref())).await?;
        if refusal.status != StatusCode::UNAUTHORIZED || !self.is_own(&refusal.url) {
            return Ok(refusal);
        }
        let (login, unread) = credentials::find(self.session, &self.host, &self.path).await?;
        let challenge = Challenge::read(&refusal, Some(&scope));
        let ticket = self
            .ticket(challenge.as_ref(), login)
            .await
            .map_err(|error| explain(error, &unread))?;
        let answer = http::retrying(|| self.deliver(call, target, Some(&ticket))).await?;
        // Some registries answer 403 or 404 to a ticket that a later login would better.
        let is_denied = matches!(answer.status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN);
        let is_absent = answer.status == StatusCode::NOT_FOUND;
        if answer.status.is_success() || !self.is_own(&answer.url) || (is_absent && unread.is_empty()) {
            tickets.insert(key, ticket).await;
        } else if is_denied && !unread.is_empty() {
            let denial = Error::Refused(format!("{} does not give access to {}", self.host, self.path));
            return Err(explain(denial, &unread));
        }
        Ok(answer)
    }

    /// A redirect has led to a host with a challenge of its own. That host gets an anonymous token, and no credentials.
    async fn send_to_other_host(&self, call: &Call<'_>, refusal: Answer) -> Result<Answer> {
        let Some(challenge) = Challenge::read(&refusal, None) else {
            return Ok(refusal);
        };
        let images = self.session.images;
        let url = &refusal.url;
        let attempt = |ticket: Ticket| {
            http::retrying(move || {
                let request = self.request(call, url.clone(), Some(&ticket));
                async move { Answer::read(request?.send().await?, call.limit).await }
            })
        };
        let place = format!(
            "{} {}",
            refusal.url.origin().ascii_serialization(),
            challenge.scopes.join(" ")
        );
        let key = (place, self.session.access.clone());
        if let Some(ticket) = images.tickets.get(&key).await {
            let answer = attempt(ticket).await?;
            if answer.status != StatusCode::UNAUTHORIZED {
                return Ok(answer);
            }
        }
        let ticket = self.ticket(Some(&challenge), None).await?;
        images.tickets.insert(key, ticket.clone()).await;
        attempt(ticket).await
    }

    fn base(&self, scheme: &str) -> Result<Url> {
        Url::parse(&format!("{scheme}://{}/v2/{}/", self.host, self.path)).map_err(Error::invalid("registry"))
    }

    fn is_own(&self, url: &Url) -> bool {
        self.base(url.scheme()).is_ok_and(|base| base.origin() == url.origin())
            && (url.scheme() == "https" || self.may_be_plain())
    }

    pub(super) fn may_be_plain(&self) -> bool {
        let is_local =
            |url: Url| url.domain() == Some("localhost") || http::address(&url).is_some_and(|it| it.is_loopback());
        self.session.access.insecure
            || self.session.images.options.access.insecure
            || self.base("http").is_ok_and(is_local)
    }

    fn request(&self, call: &Call<'_>, url: Url, ticket: Option<&Ticket>) -> Result<RequestBuilder> {
        let headers = ticket
            .into_iter()
            .map(|ticket| (AUTHORIZATION, ticket.clone()))
            .collect();
        Ok((call.shape)(
            self.session
                .http()
                .to(&url)?
                .request(call.method.clone(), url)
                .headers(headers),
        ))
    }

    /// Tries HTTPS, and then plain HTTP where that is allowed.
    async fn deliver(&self, call: &Call<'_>, target: &str, ticket: Option<&Ticket>) -> Result<Answer> {
        let plain_hosts = &self.session.images.plain_hosts;
        let request = |scheme| {
            let url = self.base(scheme)?.join(target).map_err(Error::invalid("URL"))?;
            let ticket = if self.is_own(&url) { ticket } else { None };
            self.request(call, url, ticket)
        };
        if !(self.may_be_plain() && plain_hosts.contains_key(&self.host)) {
            match request("https")?.send().await {
                Err(error) if error.is_connect() && self.may_be_plain() => {}
                response => return Answer::read(response?, call.limit).await,
            }
        }
        let response = request("http")?.send().await?;
        plain_hosts.get_with_by_ref(&self.host, async {}).await;
        Answer::read(response, call.limit).await
    }
}

/// Adds why some credentials could not be had. If a provider was down, the refusal says nothing about the image.
fn explain(error: Error, unread: &[Error]) -> Error {
    if unread.is_empty() {
        return error;
    }
    let causes: Vec<_> = unread.iter().map(Error::to_string).collect();
    match error.during(causes.join(", ")) {
        Error::Refused(text) if unread.iter().any(|cause| matches!(cause, Error::Outage(_))) => Error::Outage(text),
        error => error,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_denial_is_an_outage_if_a_provider_was_down() {
        let denial = || Error::refused("denied");
        let (absent, down) = (Error::refused("no Secret"), Error::Outage("throttled".into()));
        assert_eq!(
            explain(denial(), std::slice::from_ref(&absent)),
            Error::refused("no Secret: denied")
        );
        assert_eq!(
            explain(denial(), &[absent, down]),
            Error::Outage("no Secret, throttled: denied".into())
        );
    }
}
