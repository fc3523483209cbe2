//! The errors of classic rules.

use pintle_jmespath::SyntaxError;
use pintle_value::{Str, patch};

use crate::{Reason, Verdict, world};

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
    /// A plain path leads to a key that its object does not have.
    #[error("failed to resolve {expression}: {cause}")]
    MissingKey { expression: Str, cause: String },
    /// A context entry that reads from outside could not say what to read, or what to take from the answer.
    #[error(transparent)]
    Source(Box<Error>),
    #[error("it evaluated to null, and has no default")]
    Null,
    #[error("expected {expected}, found {found}")]
    Type {
        expected: &'static str,
        found: &'static str,
    },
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
        Self::Expression {
            expression: expression.into(),
            cause: cause.to_string(),
        }
    }

    /// Keeps the error of a variable that could not be loaded as it is, so that its kind can still be told.
    pub(super) fn evaluation(expression: &str, cause: pintle_jmespath::Error) -> Self {
        match &cause {
            pintle_jmespath::Error::Load(load) if let Some(error) = load.downcast_ref::<Self>() => error.clone(),
            pintle_jmespath::Error::Budget(limit) => Self::Budget(limit),
            pintle_jmespath::Error::UnknownKey(_) => Self::MissingKey {
                expression: expression.into(),
                cause: cause.to_string(),
            },
            _ => Self::Expression {
                expression: expression.into(),
                cause: cause.to_string(),
            },
        }
    }

    /// For `map_err`, where the budget is drawn on outside an expression.
    pub(super) fn spent(cause: pintle_jmespath::Error) -> Self {
        Self::evaluation("", cause)
    }

    /// What went wrong, without what was being done.
    fn root(&self) -> &Self {
        match self {
            Self::During(_, cause) | Self::Entry(_, cause) | Self::Source(cause) => cause.root(),
            _ => self,
        }
    }

    /// Whether a plain path leads to a key that is not there.
    pub(super) fn is_absent_field(&self) -> bool {
        match self {
            Self::During(_, cause) | Self::Entry(_, cause) => cause.is_absent_field(),
            other => matches!(other, Self::MissingKey { .. }),
        }
    }

    /// Whether the rule has no steps or time left for anything else.
    pub(super) fn is_over_limit(&self) -> bool {
        matches!(
            self.root(),
            Self::Limit(..) | Self::Budget(_) | Self::World(world::Error::Deadline)
        )
    }

    /// Whether the data could not be reached, as opposed to being absent or wrong. A variable's `default` does not hide this.
    pub(super) fn is_outage(&self) -> bool {
        match self.root() {
            Self::World(error) => !matches!(error, world::Error::NotFound(_)),
            _ => self.is_over_limit(),
        }
    }

    pub(super) fn verdict(self) -> Verdict {
        match self.root() {
            Self::World(error) => Verdict::error(&self).because(Reason::from(error)),
            _ => Verdict::error(self),
        }
    }
}
