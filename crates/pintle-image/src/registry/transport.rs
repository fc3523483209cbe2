//! Gets a request to a registry: finds its scheme, answers its challenge, and tries again after an outage.

use reqwest::header::{AUTHORIZATION, HeaderValue};
use reqwest::{Method, RequestBuilder, StatusCode};
use url::Url;

use super::challenge::{Challenge, authenticate};
use super::{Repository, credentials};
use crate::http::{self, Answer};
use crate::{Error, Result};

/// An `Authorization` header that a repository has accepted.
pub(crate) type AuthHeader = HeaderValue;

/// Adds headers and a body. It is called again for each attempt.
pub(super) type Customize<'a> = dyn Fn(RequestBuilder) -> RequestBuilder + Sync + 'a;

/// What is the same in every attempt at a request.
struct Call<'a> {
    method: Method,
    /// The most bytes in the answer.
    limit: usize,
    customize: &'a Customize<'a>,
}

/// `target` is a URL, relative to the repository's own. An answer with any status is a success here.
pub(super) async fn send(
    repository: &Repository<'_>,
    method: Method,
    target: &str,
    limit: usize,
    customize: &Customize<'_>,
) -> Result<Answer> {
    let call = Call {
        method,
        limit,
        customize,
    };
    let answer = send_to_registry(repository, &call, target).await?;
    if answer.status == StatusCode::UNAUTHORIZED && !is_own(repository, &answer.url) {
        return send_to_other_host(repository, &call, answer).await;
    }
    Ok(answer)
}

async fn send_to_registry(repository: &Repository<'_>, call: &Call<'_>, target: &str) -> Result<Answer> {
    let auth_headers = &repository.session.images.auth_headers;
    let actions = if matches!(call.method, Method::GET | Method::HEAD) {
        "pull"
    } else {
        "pull,push"
    };
    let scope = format!("repository:{}:{actions}", repository.path);
    let key = (
        format!("{} {scope}", repository.host),
        repository.session.access.clone(),
    );
    let known = auth_headers.get(&key).await;
    let refusal = http::retrying(|| send_with_any_scheme(repository, call, target, known.as_ref())).await?;
    if refusal.status != StatusCode::UNAUTHORIZED || !is_own(repository, &refusal.url) {
        return Ok(refusal);
    }
    let (login, source_errors) = credentials::find(repository.session, &repository.host, &repository.path).await?;
    let challenge = Challenge::read(&refusal, Some(&scope));
    let auth_header = authenticate(repository, challenge.as_ref(), login)
        .await
        .map_err(|error| with_source_errors(error, &source_errors))?;
    let answer = http::retrying(|| send_with_any_scheme(repository, call, target, Some(&auth_header))).await?;
    // Some registries answer 403 or 404 to a token that lacks access. Such a token is not cached if a source
    // of credentials has failed, since that source may work next time.
    let is_denied = matches!(answer.status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN);
    let is_absent = answer.status == StatusCode::NOT_FOUND;
    if answer.status.is_success() || !is_own(repository, &answer.url) || (is_absent && source_errors.is_empty()) {
        auth_headers.insert(key, auth_header).await;
    } else if is_denied && !source_errors.is_empty() {
        let denial = Error::Refused(format!(
            "{} does not give access to {}",
            repository.host, repository.path
        ));
        return Err(with_source_errors(denial, &source_errors));
    }
    Ok(answer)
}

/// A redirect has led to a host with a challenge of its own. That host gets an anonymous token, and no credentials.
async fn send_to_other_host(repository: &Repository<'_>, call: &Call<'_>, refusal: Answer) -> Result<Answer> {
    let Some(challenge) = Challenge::read(&refusal, None) else {
        return Ok(refusal);
    };
    let images = repository.session.images;
    let url = &refusal.url;
    let attempt = |auth_header: AuthHeader| {
        http::retrying(move || {
            let request = build_request(repository, call, url.clone(), Some(&auth_header));
            async move { Answer::read(request?.send().await?, call.limit).await }
        })
    };
    let origin_and_scopes = format!(
        "{} {}",
        refusal.url.origin().ascii_serialization(),
        challenge.scopes.join(" ")
    );
    let key = (origin_and_scopes, repository.session.access.clone());
    if let Some(auth_header) = images.auth_headers.get(&key).await {
        let answer = attempt(auth_header).await?;
        if answer.status != StatusCode::UNAUTHORIZED {
            return Ok(answer);
        }
    }
    let auth_header = authenticate(repository, Some(&challenge), None).await?;
    images.auth_headers.insert(key, auth_header.clone()).await;
    attempt(auth_header).await
}

fn base_url(repository: &Repository<'_>, scheme: &str) -> Result<Url> {
    Url::parse(&format!("{scheme}://{}/v2/{}/", repository.host, repository.path)).map_err(Error::invalid("registry"))
}

fn is_own(repository: &Repository<'_>, url: &Url) -> bool {
    base_url(repository, url.scheme()).is_ok_and(|base| base.origin() == url.origin())
        && (url.scheme() == "https" || may_be_plain(repository))
}

pub(super) fn may_be_plain(repository: &Repository<'_>) -> bool {
    let is_local =
        |url: Url| url.domain() == Some("localhost") || http::address(&url).is_some_and(|it| it.is_loopback());
    repository.session.access.insecure
        || repository.session.images.options.access.insecure
        || base_url(repository, "http").is_ok_and(is_local)
}

fn build_request(
    repository: &Repository<'_>,
    call: &Call<'_>,
    url: Url,
    auth_header: Option<&AuthHeader>,
) -> Result<RequestBuilder> {
    let headers = auth_header
        .into_iter()
        .map(|auth_header| (AUTHORIZATION, auth_header.clone()))
        .collect();
    Ok((call.customize)(
        repository
            .session
            .http()
            .to(&url)?
            .request(call.method.clone(), url)
            .headers(headers),
    ))
}

/// Tries HTTPS, and then plain HTTP where that is allowed.
async fn send_with_any_scheme(
    repository: &Repository<'_>,
    call: &Call<'_>,
    target: &str,
    auth_header: Option<&AuthHeader>,
) -> Result<Answer> {
    let plain_hosts = &repository.session.images.plain_hosts;
    let request = |scheme| {
        let url = base_url(repository, scheme)?
            .join(target)
            .map_err(Error::invalid("URL"))?;
        let auth_header = if is_own(repository, &url) { auth_header } else { None };
        build_request(repository, call, url, auth_header)
    };
    if !(may_be_plain(repository) && plain_hosts.contains_key(&repository.host)) {
        match request("https")?.send().await {
            Err(error) if error.is_connect() && may_be_plain(repository) => {}
            response => return Answer::read(response?, call.limit).await,
        }
    }
    let response = request("http")?.send().await?;
    plain_hosts.get_with_by_ref(&repository.host, async {}).await;
    Answer::read(response, call.limit).await
}

/// Adds why some credentials could not be read. If a provider was down, the refusal says nothing about the image.
fn with_source_errors(error: Error, source_errors: &[Error]) -> Error {
    if source_errors.is_empty() {
        return error;
    }
    let causes: Vec<_> = source_errors.iter().map(Error::to_string).collect();
    match error.during(causes.join(", ")) {
        Error::Refused(text) if source_errors.iter().any(|cause| matches!(cause, Error::Outage(_))) => {
            Error::Outage(text)
        }
        error => error,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_denial_is_an_outage_if_a_provider_was_down() {
        let denial = || Error::refused("denied");
        let absent = Error::refused("no Secret");
        let down = Error::Outage("throttled".into());
        assert_eq!(
            with_source_errors(denial(), std::slice::from_ref(&absent)),
            Error::refused("no Secret: denied")
        );
        assert_eq!(
            with_source_errors(denial(), &[absent, down]),
            Error::Outage("no Secret, throttled: denied".into())
        );
    }
}
