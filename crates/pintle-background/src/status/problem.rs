//! Why one object is not as it should be, worded without its name so that equal causes can be grouped.

use std::sync::Arc;

use pintle_value::Str;
use serde::{Deserialize, Serialize};

use crate::{Error, Hold, Id};

const LONGEST_CAUSE: usize = 600;

/// The worst comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum State {
    Failing,
    /// The object belongs to a user or to another policy.
    Conflict,
    Pending,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub object: Arc<Id>,
    /// The object's id with any part masked that may come from a Secret.
    pub shown: Arc<Id>,
    pub state: State,
    pub cause: Str,
    /// Empty if there is nothing to do but wait.
    pub remedy: Str,
}

impl Problem {
    pub(crate) fn new(object: Arc<Id>, state: State, cause: &str, remedy: &str) -> Self {
        Self {
            shown: Arc::clone(&object),
            object,
            state,
            cause: format!("{cause:.LONGEST_CAUSE$}").into(),
            remedy: remedy.into(),
        }
    }

    pub(crate) fn of(object: Arc<Id>, error: &Error) -> Self {
        let (state, cause, remedy) = match error {
            Error::Paused => (State::Pending, error.to_string(), "run `pintle resume`"),
            Error::Held(hold) if matches!(**hold, Hold::Halted(_)) => (
                State::Failing,
                error.to_string(),
                "fix that workload or its source, or run `pintle resume`",
            ),
            Error::Held(_) => (State::Pending, error.to_string(), ""),
            Error::Annotation(_) => (State::Failing, error.to_string(), "correct the annotation"),
            _ if error.is_race() => (State::Pending, "something else is writing or deleting it".into(), ""),
            Error::Conflict(conflict) => (State::Conflict, conflict.cause.clone(), conflict.remedy.as_str()),
            Error::Call(call) => {
                let kind = call.subject.split(' ').next().unwrap_or_default();
                let answer = if call.remedy.is_empty() {
                    &call.answer
                } else {
                    "the permission is missing"
                };
                let remedy = call.remedy.strip_prefix("; ").unwrap_or_else(|| advice(error));
                (State::Failing, format!("cannot {} {kind}: {answer}", call.verb), remedy)
            }
            _ => (State::Failing, error.to_string(), advice(error)),
        };
        let cause = without_object_name(&cause, &object);
        let mut problem = Self::new(object, state, &cause, remedy);
        if let Error::Call(call) = error {
            problem.shown = Arc::new(Id::clone(&problem.object).masked(&call.secrecy));
        }
        problem
    }
}

fn advice(error: &Error) -> &'static str {
    match error {
        _ if error.is_unserved() => "install the kind's CRD, or correct the rule",
        _ if error.is_transient() => "",
        Error::Call(_) => "correct the rule, or lift the quota or the admission policy that refuses the write",
        _ => "correct the rule or the trigger; `pintle explain` shows the evaluation",
    }
}

fn without_object_name(text: &str, object: &Id) -> String {
    let text = text.replace(&object.to_string(), &format!("the {}", object.kind));
    match object.namespace.as_str() {
        "" => text,
        namespace => text.replace(&format!("{namespace:?}"), "\"*\""),
    }
}
