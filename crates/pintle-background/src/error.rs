//! Why a piece of work failed, and whether it is worth trying again.

use std::time::Duration;

use pintle_engine::Secrecy;

use crate::{Hold, Id};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("cannot {} {}: {}{}", .0.verb, .0.subject, .0.answer, .0.remedy)]
    Call(Box<FailedCall>),
    #[error("the cluster does not serve {0}")]
    UnknownType(String),
    /// Something that a rule needs is missing or cannot be read just now.
    #[error("{0}")]
    Unavailable(String),
    /// The policy or an object is at fault, so that the same attempt would fail again.
    #[error("{0}")]
    Invalid(String),
    /// What the work was based on is out of date.
    #[error("{0} has just changed")]
    Stale(String),
    /// An object belongs to a user or to another policy.
    #[error("conflict over {}: {}; {}", .0.object, .0.cause, .0.remedy)]
    Conflict(Box<Conflict>),
    #[error("background work is paused")]
    Paused,
    /// The scheduler does not let a restart go yet.
    #[error("{0}")]
    Held(Box<Hold>),
    /// An annotation that a user wrote cannot be followed.
    #[error("bad annotation: {0}")]
    Annotation(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Conflict {
    object: Id,
    pub(crate) cause: String,
    pub(crate) remedy: String,
}

#[derive(Clone, Debug)]
pub struct FailedCall {
    pub(crate) verb: &'static str,
    pub(crate) subject: String,
    pub(crate) cause: pintle_cluster::Error,
    /// The text of `cause` that may be shown.
    pub(crate) answer: String,
    /// Empty unless a permission is missing.
    pub(crate) remedy: String,
    /// Masks what the rule that asked for the call may have taken from a Secret.
    pub(crate) secrecy: Secrecy,
}

/// Leaves out the secrecy, so that the same failure of two evaluations is equal.
impl PartialEq for FailedCall {
    fn eq(&self, other: &Self) -> bool {
        self.verb == other.verb
            && self.subject == other.subject
            && self.cause == other.cause
            && self.remedy == other.remedy
    }
}

impl Eq for FailedCall {}

impl Error {
    /// Neither text names the object, so that equal conflicts can be grouped.
    pub(crate) fn conflict(object: &Id, cause: String, remedy: String) -> Self {
        Self::Conflict(Box::new(Conflict {
            object: object.clone(),
            cause,
            remedy,
        }))
    }

    /// Whether this is a failed call whose cause passes `test`.
    pub(crate) fn is(&self, test: impl Fn(&pintle_cluster::Error) -> bool) -> bool {
        matches!(self, Self::Call(call) if test(&call.cause))
    }

    pub(crate) fn is_forbidden(&self) -> bool {
        self.is(pintle_cluster::Error::is_forbidden)
    }

    pub(crate) fn is_unserved(&self) -> bool {
        matches!(self, Self::UnknownType(_)) || self.is(pintle_cluster::Error::is_not_served)
    }

    /// Whether somebody else wrote at the same time.
    pub(crate) fn is_race(&self) -> bool {
        matches!(self, Self::Stale(_)) || self.is(|cause| cause.is_conflict() || cause.is_already_exists())
    }

    pub(crate) fn is_transient(&self) -> bool {
        matches!(self, Self::Unavailable(_) | Self::Paused | Self::Held(_))
            || self.is_race()
            || self.is(pintle_cluster::Error::is_transient)
    }

    /// Whether nothing has failed, and the work only waits until it may go on. It is never given up.
    pub(crate) fn is_waiting(&self) -> bool {
        matches!(self, Self::Paused | Self::Held(_))
    }

    pub(crate) fn is_permanent(&self) -> bool {
        matches!(self, Self::Invalid(_) | Self::Conflict(_)) || self.is(pintle_cluster::Error::is_invalid)
    }

    /// How long the server asked us to wait.
    pub(crate) fn retry_after(&self) -> Duration {
        if let Self::Call(call) = self {
            call.cause.retry_after().unwrap_or_default()
        } else {
            Duration::ZERO
        }
    }

    /// The server quotes a value that it refuses, and a rule may have taken that, or the object's name, from a Secret.
    pub(crate) fn masked(mut self, object: &Id, secrecy: &Secrecy) -> Self {
        let mask_name = |text: &str| text.replace(&object.to_string(), &object.clone().masked(secrecy).to_string());
        match &mut self {
            Self::Call(call) => {
                call.subject = mask_name(&call.subject);
                call.answer = secrecy.mask_refusal(&call.answer);
                call.secrecy = secrecy.clone();
            }
            Self::Invalid(text) | Self::Stale(text) => *text = mask_name(text),
            _ => {}
        }
        self
    }

    /// Of the results of two steps that do not depend on each other, the one that calls for more retries.
    pub(crate) fn worse(so_far: Result<(), Self>, next: Result<(), Self>) -> Result<(), Self> {
        match so_far {
            Err(error) if !error.is_waiting() && next.as_ref().is_err_and(Self::is_waiting) => next,
            Err(error) if !error.is_permanent() || next.is_ok() => Err(error),
            _ => next,
        }
    }
}
