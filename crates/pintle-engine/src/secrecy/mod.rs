//! Keeps Secrets' data out of all of Pintle's messages, logs and other output.
//!
//! A rule can cut, join, hash or re-encode a value, and an error or the API server can quote any part of the result, so
//! no search for the value finds every form of it. This module works the other way round:
//!
//! 1. The [`Tracker`] notes where each rule's inputs came from. Most rules read no Secret, and nothing more is done.
//! 2. A rule that could have read a Secret's data gets a [`Secrecy`], which holds those inputs.
//! 3. Text from that rule keeps only the words that can be traced to a public source: the policy, the inputs less
//!    Secrets' data, or the fixed wording of Pintle and Kubernetes. Every other word is masked.
//! 4. A mutation hands its `Secrecy` on with the request, to the later rules and the later evaluations.
//!
//! The time is linear in the inputs and the text. What a rule decides is not hidden, so whoever writes a policy that
//! reads a Secret can still learn its value from passes and failures.

mod sources;
mod text;
mod tracker;
mod unseen;

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use pintle_policy::PolicySet;
use pintle_value::{Str, Value};
use sources::Sources;
pub(crate) use tracker::{RuleReads, Tracker, note_expression};

use crate::{Effect, Outcome, Request, Verdict, World};

/// What stands for text that may come from a Secret.
pub const MASK: &str = "**REDACTED**";

/// Masks what may derive from the Secrets that a rule has read. The default masks nothing. Cloning is O(1).
#[derive(Clone, Default)]
pub struct Secrecy(Option<Arc<[Arc<Sources>]>>);

impl Secrecy {
    /// For text about an object, or about a review of one, that no rule produced. It masks nothing unless that is a
    /// Secret.
    pub fn of_object(object: &Value) -> Self {
        let subjects = [object, &object["object"], &object["oldObject"]];
        if !subjects.into_iter().any(sources::holds_secrets) {
            return Self::default();
        }
        Sources::read(vec![object.clone()]).into()
    }

    /// For what the rules behind these outcomes have made together.
    pub fn of_outcomes<'a>(outcomes: impl IntoIterator<Item = &'a Outcome>) -> Self {
        outcomes
            .into_iter()
            .fold(Self::default(), |all, outcome| all.union(&outcome.secrecy))
    }

    /// For the object that these outcomes have mutated.
    pub fn of_patches<'a>(outcomes: impl IntoIterator<Item = &'a Outcome>) -> Self {
        Self::of_outcomes(
            outcomes
                .into_iter()
                .filter(|outcome| matches!(outcome.verdict.effect, Effect::Patched(_))),
        )
    }

    /// For a request that other webhooks may have mutated under these policies. If one of their rules could have copied
    /// a Secret's data, only the object's keys and its identity are public.
    pub fn of_unseen_mutations(policies: &PolicySet, request: &Request, world: &dyn World) -> Self {
        let documents = unseen::copying_mutations(policies, request, world);
        if documents.is_empty() {
            return Self::default();
        }
        Self::of_outline(request, documents)
    }

    /// For a request that background work has made under these policies. If one of their rules could have copied a
    /// Secret's data, this is [`Secrecy::of_background_write`].
    pub fn of_unseen_background_work(policies: &PolicySet, request: &Request) -> Self {
        let documents = unseen::copying_background_work(policies, request.api());
        if documents.is_empty() {
            return Self::default();
        }
        Self::of_background_write(request, documents)
    }

    /// For a request in which any value may derive from a Secret, other than those that these policies spell out.
    pub fn of_outline(request: &Request, policies: Vec<Value>) -> Self {
        Sources::spelled_by(policies, unseen::outline_of_review(request)).into()
    }

    /// Like [`Secrecy::of_outline`], and the name of a new object may derive from a Secret too.
    pub fn of_background_write(request: &Request, policies: Vec<Value>) -> Self {
        Sources::spelled_by(policies, unseen::outline_of_background_write(request)).into()
    }

    /// Whether a Secret was read at all.
    pub fn is_active(&self) -> bool {
        self.0.is_some()
    }

    /// For text that may come from either rule.
    #[must_use]
    pub fn union(&self, other: &Self) -> Self {
        let (Some(own), Some(others)) = (&self.0, &other.0) else {
            return Self(self.0.clone().or(other.0.clone()));
        };
        let added = others
            .iter()
            .filter(|other| !own.iter().any(|own| Arc::ptr_eq(own, other)));
        Self(Some(own.iter().chain(added).cloned().collect()))
    }

    /// The text with [`MASK`] for each run of words that no public source accounts for.
    pub fn mask<'t>(&self, text: &'t str) -> Cow<'t, str> {
        match &self.0 {
            Some(sources) => text::mask(text, |word| sources::origin(sources, word)).into(),
            None => text.into(),
        }
    }

    /// Masks the API server's refusal of a write, but for the name of the quota, webhook or policy that refused it.
    pub fn mask_refusal(&self, text: &str) -> String {
        match text::split_at_denier(text) {
            Some([before, denier, after]) => format!("{}{denier}{}", self.mask(before), self.mask(after)),
            None => self.mask(text).into_owned(),
        }
    }

    /// Masks each key, string and number. The data of a Secret is masked whole, whatever `self` is.
    pub fn mask_value(&self, value: &Value) -> Value {
        if self.is_active() || sources::holds_secrets(value) {
            self.mask_part(value, false)
        } else {
            value.clone()
        }
    }

    /// Like [`Secrecy::mask_value`], and adds `note` to each masked value that differs from the one in its place in
    /// `other`, so that a diff still shows the change.
    pub fn mask_beside(&self, value: &Value, other: &Value, note: &str) -> Value {
        Self::mask_in_turn(std::slice::from_ref(self), value, other, note)
    }

    /// [`Secrecy::mask_beside`] for an object that separate evaluations have written. One may have read what another
    /// derived and taken it for public, so a word is kept only if all of them keep it.
    pub fn mask_in_turn(all: &[Self], value: &Value, other: &Value, note: &str) -> Value {
        let masked = all.iter().fold(Self::default().mask_value(value), |masked, secrecy| {
            secrecy.mask_value(&masked)
        });
        noted(masked, value, other, note)
    }

    fn mask_part(&self, value: &Value, is_listed_secret: bool) -> Value {
        match value {
            Value::Null | Value::Bool(_) => value.clone(),
            Value::String(text) => Value::from(&*self.mask(text)),
            Value::Int(_) | Value::Float(_) if self.mask(&value.to_string()) == MASK => MASK.into(),
            Value::Int(_) | Value::Float(_) => value.clone(),
            Value::Array(items) => Value::array(items.iter().map(|item| self.mask_part(item, is_listed_secret))),
            Value::Object(_) => {
                let shown = if is_listed_secret || value.kind() == "Secret" {
                    &sources::without_data(value)
                } else {
                    value
                };
                let member = |(key, member): (&Str, &Value)| {
                    let lists_secrets = key == "items" && value.kind() == "SecretList";
                    (Str::from(self.mask(key)), self.mask_part(member, lists_secrets))
                };
                Value::object(shown.entries().map(member))
            }
        }
    }

    pub(crate) fn mask_verdict(&self, verdict: &mut Verdict) {
        if !self.is_active() {
            return;
        }
        let properties = verdict.properties.iter_mut().map(|(_, text)| text);
        for text in properties.chain([&mut verdict.message]) {
            *text = Str::from(&*self.mask(text));
        }
        if let Some(violation) = &mut verdict.violation {
            violation.expected = self.mask_value(&violation.expected);
            violation.actual = self.mask_value(&violation.actual);
        }
    }
}

fn noted(masked: Value, value: &Value, other: &Value, note: &str) -> Value {
    match &masked {
        _ if other.is_null() || value == other || masked == *value => masked,
        Value::Array(items) => Value::array(
            items
                .iter()
                .enumerate()
                .map(|(at, item)| noted(item.clone(), &value[at], &other[at], note)),
        ),
        Value::Object(members) => Value::object(members.iter().map(|(key, member)| {
            (
                key.clone(),
                noted(member.clone(), &value[key.as_str()], &other[key.as_str()], note),
            )
        })),
        _ => format!("{} ({note})", masked.text()).into(),
    }
}

impl From<Sources> for Secrecy {
    fn from(sources: Sources) -> Self {
        Self(Some([Arc::new(sources)].into()))
    }
}

/// Shows none of the inputs.
impl fmt::Debug for Secrecy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Secrecy").field(&self.is_active()).finish()
    }
}
