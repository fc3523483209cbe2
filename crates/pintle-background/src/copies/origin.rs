//! The annotation in which a copy carries all that is needed to make it again.

use std::sync::Arc;

use jiff::Timestamp;
use pintle_engine::Request;
use pintle_policy::Reads;
use pintle_policy::matcher::{ApiType, Operation};
use pintle_value::{Str, Value, json};
use serde::{Deserialize, Serialize};

use crate::Id;
use crate::keys::Keys;
use crate::plan::Rule;

const ORIGIN: &str = "generate.kyverno.io/origin";
const SIGNATURE: &str = "generate.kyverno.io/origin-signature";

/// It is signed, since whoever may edit a copy could otherwise have its rule run in another user's name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Origin {
    /// The copy itself, which tells it from a duplicate that someone made by hand.
    pub(super) copy: Str,
    pub(super) policy: Str,
    pub(super) rule: Str,
    /// See [`Rule::definition`].
    pub(crate) definition: Str,
    pub(crate) trigger: Id,
    #[serde(rename = "triggerUID")]
    pub(super) trigger_uid: Str,
    pub(crate) cause: Cause,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) source: Option<Id>,
    /// The keys of the labels and of the annotations that the rule asked for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) labels: Vec<Str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) annotations: Vec<Str>,
}

/// What a rule's result depends on besides its trigger.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Cause {
    /// Empty for a trigger that already existed.
    operation: Str,
    #[serde(skip_serializing_if = "Str::is_empty")]
    subresource: Str,
    /// For a subresource, the API version and kind of the request's body.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) body: Option<[Str; 2]>,
    /// Only if the rule reads it.
    #[serde(skip_serializing_if = "Value::is_null")]
    user: Value,
    /// Only if the rule read the clock.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) time: Option<Timestamp>,
}

/// What an object's annotations say.
pub(super) enum Annotated {
    Signed(Arc<Origin>),
    Duplicate,
    /// Nothing that can be believed.
    Silent,
}

impl Origin {
    pub(super) fn read(object: &Value, keys: &Keys) -> Annotated {
        let (text, signature) = (object.annotations()[ORIGIN].text(), object.annotations()[SIGNATURE].text());
        match serde_json::from_str::<Self>(text) {
            Ok(origin) if origin.copy != Id::of(object).to_string() => Annotated::Duplicate,
            Ok(origin) if keys.verify(&["origin", text], signature) => Annotated::Signed(Arc::new(origin)),
            _ => Annotated::Silent,
        }
    }

    pub(super) fn stamp(&self, object: &mut Value, keys: &Keys) {
        let text = json::to_value(self).unwrap_or_default().to_string();
        object.set(&["metadata", "annotations", SIGNATURE], keys.sign(&["origin", &text]));
        object.set(&["metadata", "annotations", ORIGIN], text);
    }

    /// Whether the two differ at most in their cause, which is no reason to write.
    pub(super) fn agrees(&self, other: &Self) -> bool {
        (&self.rule, &self.definition, &self.trigger_uid, &self.source, self.keys())
            == (&other.rule, &other.definition, &other.trigger_uid, &other.source, other.keys())
    }

    pub(super) fn keys(&self) -> [&[Str]; 2] {
        [&self.labels, &self.annotations]
    }
}

impl Cause {
    pub(crate) fn of(request: &Request, rule: &Rule) -> Self {
        if request.origin == pintle_engine::Origin::Existing {
            return Self::default();
        }
        let user = if rule.reads(Reads::USER) { request.user().clone() } else { Value::Null };
        let (subresource, sent) = (request.api().subresource.clone(), request.subject());
        Self {
            operation: request.operation().as_str().into(),
            body: (!subresource.is_empty()).then(|| [sent.api_version().into(), sent.kind().into()]),
            subresource,
            user,
            time: None,
        }
    }

    pub(crate) fn at(self, time: Option<Timestamp>) -> Self {
        Self { time, ..self }
    }

    /// What may have caused a copy that does not say.
    pub(crate) fn guesses() -> [Self; 3] {
        ["CREATE", "UPDATE", ""].map(|operation| Self { operation: operation.into(), ..Self::default() })
    }

    /// Whether it was something that happened once, rather than a state of the trigger that copies can follow.
    pub(crate) fn is_event(&self) -> bool {
        !self.subresource.is_empty() || matches!(self.operation.as_str(), "DELETE" | "CONNECT")
    }

    /// The same request again, for the trigger as it is now. `None` if the rule reads a user that was not kept.
    pub(crate) fn replay(&self, rule: &Rule, api: &ApiType, trigger: &Value) -> Option<Request> {
        let Some(operation) = Operation::named(&self.operation) else {
            return Some(Request::existing(api.clone(), trigger.clone()));
        };
        let mut review = Request::new(operation, api.clone(), trigger.clone()).review().clone();
        if api.is_namespace() {
            // As the API server has it.
            review.set(&["namespace"], trigger.name());
        }
        let request = Request::from_review(review).ok()?;
        match &self.user {
            Value::Null => (!rule.reads(Reads::USER)).then_some(request),
            user => Some(request.with_user(user.clone())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_origin_that_was_edited_or_moved_is_not_believed() {
        let (keys, id) = (Keys::fixed(1), Id::new("v1", "Secret", "shop", "token"));
        let cause = Cause { user: json!({"username": "nancy"}), ..Cause::default() };
        let origin = Origin { copy: id.to_string().into(), cause, ..Origin::default() };
        let mut object = id.object();
        origin.stamp(&mut object, &keys);
        assert!(matches!(Origin::read(&object, &keys), Annotated::Signed(read) if *read == origin));

        let mut moved = object.clone();
        moved.set(&["metadata", "namespace"], "elsewhere");
        assert!(matches!(Origin::read(&moved, &keys), Annotated::Duplicate));

        let forged = object.annotations()[ORIGIN].text().replace("nancy", "admin");
        object.set(&["metadata", "annotations", ORIGIN], forged);
        assert!(matches!(Origin::read(&object, &keys), Annotated::Silent));
    }
}
