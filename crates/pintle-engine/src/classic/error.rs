use pintle_jmespath::SyntaxError;
use pintle_value::{Str, patch};

use crate::world;

/// Why a rule could not be evaluated.
#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum Error {
    /// Says what was being done, in Kyverno's words.
    #[error("{0}: {1}")]
    During(&'static str, Box<Error>),
    #[error("failed to load context entry {0}: {1}")]
    Entry(Str, Box<Error>),
    #[error("failed to resolve {expression}: {cause}")]
    Expression { expression: Str, cause: String },
    #[error("it evaluated to null, and has no default")]
    Null,
    #[error("expected {expected}, found {found}")]
    Type { expected: &'static str, found: &'static str },
    #[error("{0}")]
    Invalid(String),
    #[error("the limit of {0} {1} was passed")]
    Limit(usize, &'static str),
    #[error("the limit of {0} was passed")]
    Budget(&'static str),
    #[error(transparent)]
    Patch(#[from] patch::Error),
    #[error(transparent)]
    World(#[from] world::Error),
}

impl Error {
    /// For `map_err`.
    pub(super) fn during(step: &'static str) -> impl Fn(Self) -> Self {
        move |cause| Self::During(step, Box::new(cause))
    }

    pub(super) fn invalid(cause: impl ToString) -> Self {
        Self::Invalid(cause.to_string())
    }

    pub(super) fn syntax(expression: &str, cause: &SyntaxError) -> Self {
        Self::Expression { expression: expression.into(), cause: cause.to_string() }
    }

    /// Keeps the error of a variable that could not be loaded as it is, so that its kind can still be told.
    pub(super) fn evaluation(expression: &str, cause: pintle_jmespath::Error) -> Self {
        match &cause {
            pintle_jmespath::Error::Load(load) if let Some(error) = load.downcast_ref::<Self>() => error.clone(),
            pintle_jmespath::Error::Budget(limit) => Self::Budget(limit),
            _ => Self::Expression { expression: expression.into(), cause: cause.to_string() },
        }
    }

    /// For `map_err`, where the budget is drawn on outside an expression.
    pub(super) fn spent(cause: pintle_jmespath::Error) -> Self {
        Self::evaluation("", cause)
    }

    /// Whether the fault is not in the data but in getting at it. Where Kyverno passes over an error in the data,
    /// such a fault still counts, or an outage would switch the rule off.
    pub(super) fn is_outage(&self) -> bool {
        match self {
            Self::During(_, cause) | Self::Entry(_, cause) => cause.is_outage(),
            Self::World(error) => !matches!(error, world::Error::NotFound(_)),
            Self::Limit(..) | Self::Budget(_) => true,
            _ => false,
        }
    }
}
