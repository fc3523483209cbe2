use std::time::Duration;

use pintle_engine::world;
use pintle_value::{Str, Value};

const NAMESPACE_TERMINATING: &str = "NamespaceTerminating";
/// Our own reason for a 404 that names no object.
const NOT_SERVED: &str = "NotServed";
/// The path of one of our webhooks begins with this prefix, followed by a token of hexadecimal digits.
pub const WEBHOOK_TOKEN_PREFIX: &str = "/token-";
pub const WEBHOOK_TOKEN_DIGITS: usize = 32;

/// Why a call to the API server failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The server answered with a `Status`.
    #[error("{message}")]
    Refused {
        code: u16,
        reason: Str,
        message: String,
        retry_after: Option<Duration>,
    },
    /// A list's continue token has expired. With `token` the list goes on from the same place, at a newer version.
    #[error("{message}")]
    Expired { message: String, token: Str },
    #[error("cannot reach the API server: {0}")]
    Transport(String),
    #[error("the API server's answer is not JSON that Pintle can read: {0}")]
    Decode(String),
    #[error("the API server's answer is larger than the limit of {0} bytes")]
    TooLarge(usize),
    #[error("cannot load the cluster's configuration: {0}")]
    Configuration(String),
    /// An evaluation panicked, or the process is stopping.
    #[error("the evaluation did not finish: {0}")]
    Aborted(String),
    #[error(transparent)]
    Request(#[from] world::Error),
}

impl Error {
    /// From the body of a failed call, or of a watch's `ERROR` event.
    pub fn from_status(code: u16, status: &Value, retry_after: Option<Duration>) -> Self {
        let message = status["message"]
            .as_str()
            .map_or_else(|| format!("the API server answered {code}"), without_tokens);
        if let (410, Some(token)) = (code, status["metadata"]["continue"].as_str()) {
            return Self::Expired {
                message,
                token: token.into(),
            };
        }
        let mut causes = status["details"]["causes"].items().iter().map(|cause| &cause["reason"]);
        let reason = causes
            .find(|reason| **reason == NAMESPACE_TERMINATING)
            .unwrap_or(&status["reason"]);
        let reason = if code == 404 && status["details"]["name"].is_null() {
            NOT_SERVED
        } else {
            reason.text()
        };
        Self::Refused {
            code,
            reason: reason.into(),
            message,
            retry_after,
        }
    }

    pub(crate) fn transport(error: &(dyn std::error::Error + 'static)) -> Self {
        Self::Transport(root_cause(error))
    }

    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Refused { code, .. } => Some(*code),
            Self::Expired { .. } => Some(410),
            _ => None,
        }
    }

    /// The object, its namespace or its whole type is not there.
    pub fn is_not_found(&self) -> bool {
        self.code() == Some(404)
    }

    /// The type is not served, perhaps only for a moment, which says nothing about any object of it.
    pub fn is_not_served(&self) -> bool {
        matches!(self, Self::Refused { reason, .. } if reason == NOT_SERVED)
    }

    /// A permission is missing, or admission refused the write.
    pub fn is_forbidden(&self) -> bool {
        self.code() == Some(403)
    }

    /// A precondition or the resourceVersion no longer holds.
    pub fn is_conflict(&self) -> bool {
        self.code() == Some(409) && !self.is_already_exists()
    }

    pub fn is_already_exists(&self) -> bool {
        matches!(self, Self::Refused { reason, .. } if reason == "AlreadyExists")
    }

    /// Nothing can be created in the namespace, since it is being deleted.
    pub fn is_namespace_terminating(&self) -> bool {
        matches!(self, Self::Refused { reason, .. } if reason == NAMESPACE_TERMINATING)
    }

    /// The request itself is at fault, so that it would fail again.
    pub fn is_invalid(&self) -> bool {
        matches!(
            self,
            Self::Request(_)
                | Self::Refused {
                    code: 400 | 413 | 415 | 422,
                    ..
                }
        )
    }

    /// Whether the same call may well succeed later.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Transport(_) | Self::Refused { code: 429 | 500.., .. })
    }

    /// How long the server asked us to wait.
    pub fn retry_after(&self) -> Option<Duration> {
        if let Self::Refused { retry_after, .. } = self {
            *retry_after
        } else {
            None
        }
    }
}

/// The message of the innermost error. The outer errors of an HTTP client say little, and may quote a URL's query.
pub(crate) fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    causes.last().unwrap_or(error).to_string()
}

/// The server quotes the URL of a webhook that it could not call, and errors go on to logs and events.
fn without_tokens(message: &str) -> String {
    let mut parts = message.split(WEBHOOK_TOKEN_PREFIX);
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |kept, part| match part.split_at_checked(WEBHOOK_TOKEN_DIGITS) {
        Some((digits, rest)) if digits.bytes().all(|digit| digit.is_ascii_hexdigit()) => kept + rest,
        _ => kept + WEBHOOK_TOKEN_PREFIX + part,
    })
}

impl From<Error> for world::Error {
    fn from(error: Error) -> Self {
        match error {
            Error::Request(error) => error,
            error if error.is_not_found() => Self::NotFound(error.to_string()),
            error if error.is_forbidden() => Self::Forbidden(error.to_string()),
            error => Self::Failed(error.to_string()),
        }
    }
}

#[cfg(test)]
mod tests {
    use pintle_value::json;

    use super::*;

    #[test]
    fn only_a_404_that_names_an_object_says_that_it_is_gone() {
        let is_not_served = |status| Error::from_status(404, &status, None).is_not_served();
        assert!(is_not_served(Value::Null) && is_not_served(json!({"reason": "NotFound", "details": {}})));
        assert!(!is_not_served(json!({"reason": "NotFound", "details": {"name": "db"}})));
    }
}
