//! The one way in which policies and global context entries call services.

mod guard;

use std::path::PathBuf;
use std::sync::Arc;

use foldhash::HashMap;
pub use guard::{DEFAULT_BLOCKLIST, Guard, ListError};
use guard::{Refusal, Resolver};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use parking_lot::Mutex;
use pintle_engine::world::{self, HttpAnswer, HttpCall};
use pintle_tls::Roots;
use pintle_value::{Str, Value, json};
use reqwest::{Client, redirect};
use url::Url;

use crate::client::root_cause;

const MAX_REDIRECTS: usize = 10;
/// Each set of trusted certificates has a client, and so a pool of connections, of its own.
const MAX_CLIENTS: usize = 32;

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("the URL is not valid: {0}")]
    Url(#[from] url::ParseError),
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("caBundle holds no certificate")]
    Bundle,
    #[error(transparent)]
    Tls(#[from] pintle_tls::Error),
    #[error("cannot read the scoped token: {0}")]
    Token(#[source] std::io::Error),
    #[error("{}", root_cause(.0))]
    Transport(#[from] reqwest::Error),
    #[error("the answer is longer than {0} bytes (--maxAPICallResponseLength)")]
    TooLong(usize),
    #[error("the answer was cut short: {0}")]
    Truncated(#[source] Box<dyn std::error::Error + Send + Sync>),
}

#[derive(Debug)]
pub struct Options {
    pub guard: Arc<Guard>,
    /// The file of the audience-scoped token. While there is none, calls carry no token.
    pub token: Option<PathBuf>,
    pub max_answer_bytes: Option<usize>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            guard: Guard::new(DEFAULT_BLOCKLIST, "").unwrap_or_default().into(),
            token: None,
            max_answer_bytes: None,
        }
    }
}

/// Makes calls that pass the [`Guard`] at the first URL, at each redirect and at each address. No proxy is used, since
/// it would resolve names where the guard cannot check them.
#[derive(Debug, Default)]
pub struct Outbound {
    options: Options,
    clients: Mutex<HashMap<Option<Str>, Client>>,
}

impl Outbound {
    pub fn new(options: Options) -> Self {
        Self {
            options,
            clients: Mutex::default(),
        }
    }

    /// The caller sets the time limit. An answer with any status is a success.
    /// An error names the URL without its query or credentials.
    pub async fn call(&self, call: &HttpCall) -> Result<HttpAnswer, world::Error> {
        self.send(call).await.map_err(|error| {
            let target =
                Url::parse(&call.url).map(|url| format!("{}{}", url.origin().ascii_serialization(), url.path()));
            world::Error::Failed(format!(
                "cannot call {}: {error}",
                target.as_deref().unwrap_or("a service")
            ))
        })
    }

    async fn send(&self, call: &HttpCall) -> Result<HttpAnswer, Error> {
        let url = Url::parse(&call.url)?;
        self.options.guard.check(&url)?;
        let authorized = !url.username().is_empty()
            || call
                .headers
                .iter()
                .any(|(name, _)| name.eq_ignore_ascii_case("authorization"));
        let client = self.client(&call.ca_bundle)?;
        let request = match call.body {
            Some(_) if call.put => client.put(url),
            Some(_) => client.post(url),
            None => client.get(url),
        };
        let mut request = call
            .headers
            .iter()
            .fold(request, |request, (name, value)| request.header(&**name, &**value));
        if let Some(body) = &call.body {
            request = request.json(body);
        }
        if call.send_token
            && !authorized
            && let Some(token) = self.token().await?
        {
            request = request.bearer_auth(token.trim());
        }
        let answer = http::Response::from(request.send().await?);
        let status = answer.status().as_u16();
        let limit = self.options.max_answer_bytes.unwrap_or(usize::MAX);
        let read_error = |cause: Box<dyn std::error::Error + Send + Sync>| {
            if cause.is::<LengthLimitError>() {
                Error::TooLong(limit)
            } else {
                Error::Truncated(cause)
            }
        };
        let bytes = Limited::new(answer.into_body(), limit)
            .collect()
            .await
            .map_err(read_error)?
            .to_bytes();
        let body = json::parse(&bytes).unwrap_or_else(|_| Value::from(&*String::from_utf8_lossy(&bytes)));
        Ok(HttpAnswer { status, body })
    }

    /// Read at each call, as the kubelet rotates it.
    async fn token(&self) -> Result<Option<String>, Error> {
        let Some(path) = &self.options.token else {
            return Ok(None);
        };
        match tokio::fs::read_to_string(path).await {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(None),
            read => read.map(Some).map_err(Error::Token),
        }
    }

    fn client(&self, bundle: &Option<Str>) -> Result<Client, Error> {
        if let Some(client) = self.clients.lock().get(bundle) {
            return Ok(client.clone());
        }
        let guard = self.options.guard.clone();
        let redirects = redirect::Policy::custom(move |attempt| match guard.check(attempt.url()) {
            Ok(()) => redirect::Policy::limited(MAX_REDIRECTS).redirect(attempt),
            Err(refusal) => attempt.error(refusal),
        });
        let resolver = Resolver(self.options.guard.clone());
        let builder = match bundle {
            None => pintle_tls::system_client()?,
            Some(pem) => Roots::from_pem(pem.as_bytes()).map_err(|_| Error::Bundle)?.client()?,
        };
        let client = builder
            .no_proxy()
            .referer(false)
            .redirect(redirects)
            .dns_resolver(resolver)
            .build()?;
        let mut clients = self.clients.lock();
        if clients.len() >= MAX_CLIENTS {
            clients.clear();
        }
        clients.insert(bundle.clone(), client.clone());
        Ok(client)
    }
}

#[cfg(test)]
mod tests;
