//! The two kinds of failure. A refusal makes a rule fail, and an outage gives `error`.

use std::fmt::Display;

use pintle_engine::world;

/// Why an image or its signature was not accepted.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The answer is no, and asking again would not change it.
    #[error("{0}")]
    Refused(String),
    /// A server is down, slow or overloaded, so there is no answer.
    #[error("{0}")]
    Outage(String),
}

impl Error {
    pub(crate) fn refused(cause: impl Display) -> Self {
        Self::Refused(cause.to_string())
    }

    /// For `map_err`: something that was read is not what it should be.
    pub(crate) fn invalid<E: Display>(what: &'static str) -> impl Fn(E) -> Self {
        move |cause| Self::Refused(format!("invalid {what}: {cause}"))
    }

    /// Says what was being done.
    pub(crate) fn during(self, step: impl Display) -> Self {
        match self {
            Self::Refused(cause) => Self::Refused(format!("{step}: {cause}")),
            Self::Outage(cause) => Self::Outage(format!("{step}: {cause}")),
        }
    }
}

impl From<reqwest::Error> for Error {
    /// Names the host alone, since a URL's query may hold a credential.
    fn from(error: reqwest::Error) -> Self {
        let host = error.url().map(|url| url.authority().to_owned()).unwrap_or_default();
        let kind = if error.is_redirect() || error.is_builder() {
            Self::Refused
        } else {
            Self::Outage
        };
        let error = error.without_url();
        let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
        kind(format!(
            "no answer from {host}: {}",
            causes.last().map(ToString::to_string).unwrap_or_default()
        ))
    }
}

impl From<Error> for world::Error {
    fn from(error: Error) -> Self {
        match error {
            Error::Refused(cause) => Self::NotFound(cause),
            Error::Outage(cause) => Self::Failed(cause),
        }
    }
}

/// The reasons why candidates were turned down, each once.
#[derive(Default)]
pub(crate) struct Causes(Vec<String>);

impl Causes {
    /// Records a refusal and gives `None` for it. An outage stays an error.
    pub(crate) fn record<T>(&mut self, result: Result<T, Error>) -> Result<Option<T>, Error> {
        match result {
            Ok(accepted) => Ok(Some(accepted)),
            Err(Error::Refused(cause)) if self.0.contains(&cause) => Ok(None),
            Err(Error::Refused(cause)) => {
                self.0.push(cause);
                Ok(None)
            }
            Err(outage) => Err(outage),
        }
    }

    /// `absent` is what to say if there was no candidate, and `prefix` what to say before the reasons.
    pub(crate) fn into_error(self, absent: impl Display, prefix: &str) -> Error {
        if self.0.is_empty() {
            Error::refused(absent)
        } else {
            Error::Refused(format!("{prefix}: {}", self.0.join("; ")))
        }
    }
}
