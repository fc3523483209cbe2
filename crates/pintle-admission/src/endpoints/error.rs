//! The ways in which a call can end without a verdict.

use http::StatusCode;
use pintle_engine::{ReviewError, world};
use pintle_value::json;

use crate::server::ReadError;

/// Why a request got no verdict. The API server applies the webhook's failure policy.
#[derive(Debug, thiserror::Error)]
pub(super) enum CallError {
    /// With what the caller lacks.
    #[error("only the API server may call this webhook, and the call has no valid {0}")]
    Unauthenticated(&'static str),
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error("the body is not JSON that Pintle can read: {0}")]
    Json(#[from] json::Error),
    #[error("the body is not an AdmissionReview: {0}")]
    Review(#[from] ReviewError),
    #[error("no webhook has this path")]
    Path,
    #[error("this replica has not read its policies yet")]
    Unready,
    #[error("the request cannot be decided: {0}")]
    Cluster(#[from] world::Error),
}

impl CallError {
    pub(super) fn status(&self) -> StatusCode {
        match self {
            Self::Unauthenticated(_) => StatusCode::FORBIDDEN,
            Self::Read(error) => error.status(),
            Self::Json(_) | Self::Review(_) => StatusCode::BAD_REQUEST,
            Self::Path => StatusCode::NOT_FOUND,
            Self::Unready | Self::Cluster(_) => StatusCode::SERVICE_UNAVAILABLE,
        }
    }
}
