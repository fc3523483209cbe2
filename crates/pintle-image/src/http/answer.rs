//! Answers of a bounded size, what their status means, and when to ask again.

use std::time::Duration;

use pintle_value::{Value, json};
use reqwest::header::{AsHeaderName, HeaderMap, RETRY_AFTER};
use reqwest::{Response, StatusCode};
use tokio::time::Instant;
use url::Url;

use crate::{Error, Result};

const MAX_ERROR_DETAILS: usize = 300;
/// The waits before the second and the third attempt. They are short, since a webhook has ten seconds in all.
const BACKOFF: [Duration; 2] = [Duration::from_millis(100), Duration::from_millis(400)];
/// No attempt starts later than this after the first.
const RETRY_WINDOW: Duration = Duration::from_secs(3);
/// The codes by which AWS, with 400, and Google, with 403, say that they are overloaded or could not find out.
const TRANSIENT_CODES: [&str; 5] = [
    "throttl",
    "limitexceeded",
    "toomanyrequests",
    "idpcommunicationerror",
    "resource_exhausted",
];

/// A response of any status, read to its end.
pub(crate) struct Answer {
    pub(crate) status: StatusCode,
    /// Where it came from, after any redirects.
    pub(crate) url: Url,
    pub(crate) headers: HeaderMap,
    body: Vec<u8>,
}

impl Answer {
    /// A success with more than `limit` bytes is refused.
    pub(crate) async fn read(mut response: Response, limit: usize) -> Result<Self> {
        let headers = response.headers().clone();
        let mut answer = Self {
            status: response.status(),
            url: response.url().clone(),
            headers,
            body: Vec::new(),
        };
        let mut is_too_large = response.content_length().is_some_and(|length| length > limit as u64);
        while !is_too_large && let Some(chunk) = response.chunk().await? {
            answer.body.extend_from_slice(&chunk);
            is_too_large = answer.body.len() > limit;
        }
        if is_too_large && answer.status.is_success() {
            return Err(Error::Refused(format!(
                "{} is larger than the limit of {limit} bytes",
                answer.location()
            )));
        }
        Ok(answer)
    }

    pub(crate) fn header(&self, name: impl AsHeaderName) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The body of a success.
    pub(crate) fn success(self) -> Result<Vec<u8>> {
        if self.status.is_success() {
            return Ok(self.body);
        }
        let kind = if self.is_outage() {
            Error::Outage
        } else {
            Error::Refused
        };
        Err(kind(format!(
            "{} answered {}{}",
            self.location(),
            self.status,
            self.error_details()
        )))
    }

    /// Whether it says only that the server could not answer.
    pub(crate) fn is_outage(&self) -> bool {
        match self.status {
            StatusCode::TOO_MANY_REQUESTS | StatusCode::REQUEST_TIMEOUT => true,
            StatusCode::BAD_REQUEST | StatusCode::FORBIDDEN => self.has_transient_code(),
            status => status.is_server_error(),
        }
    }

    fn has_transient_code(&self) -> bool {
        let body = json::parse(&self.body).unwrap_or_default();
        let google = &body["error"];
        let codes = [
            &body["__type"],
            &body["Error"]["Code"],
            &google["status"],
            &google["errors"][0]["reason"],
        ];
        let codes = codes.map(|code| code.text().to_lowercase());
        codes
            .iter()
            .any(|code| TRANSIENT_CODES.iter().any(|transient| code.contains(transient)))
    }

    /// Without the query, which may hold a credential.
    fn location(&self) -> String {
        format!("{}{}", self.url.authority(), self.url.path())
    }

    /// What a registry's or a cloud's error says. Any other body is not repeated, since it may be a private service's.
    fn error_details(&self) -> String {
        let body = json::parse(&self.body).unwrap_or_default();
        let first = &body["errors"][0];
        let parts = [
            &first["code"],
            &first["message"],
            first,
            &body["error"]["message"],
            &body["error_description"],
            &body["__type"],
            &body["Error"]["Code"],
        ];
        let said = parts
            .into_iter()
            .filter_map(Value::as_str)
            .flat_map(|text| ": ".chars().chain(text.chars()));
        said.take(MAX_ERROR_DETAILS).collect()
    }
}

/// Makes another attempt after an outage, such as a 503 or a reset connection, and no sooner than the server asks.
pub(crate) async fn retrying<F: Future<Output = Result<Answer>>>(attempt: impl Fn() -> F) -> Result<Answer> {
    let started = Instant::now();
    for backoff in BACKOFF {
        let outcome = attempt().await;
        let wait = match &outcome {
            Ok(answer) if answer.is_outage() => {
                let seconds = answer.header(RETRY_AFTER).and_then(|seconds| seconds.parse().ok());
                backoff.max(Duration::from_secs(seconds.unwrap_or_default()))
            }
            Err(Error::Outage(_)) => backoff,
            _ => return outcome,
        };
        if wait > RETRY_WINDOW.saturating_sub(started.elapsed()) {
            return outcome;
        }
        tokio::time::sleep(wait).await;
    }
    attempt().await
}
