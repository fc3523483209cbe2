//! The annotation in which a generated object carries all that is needed to make it again.

use std::ops::RangeInclusive;

use jiff::Timestamp;
use pintle_engine::Request;
use pintle_policy::Reads;
use pintle_policy::matcher::{ApiType, Operation};
use pintle_value::{Str, Value, json};
use serde::{Deserialize, Serialize};

use crate::id::{Id, creation_time};
use crate::keys::Keys;
use crate::policy_version::Rule;

const ORIGIN: &str = "generate.kyverno.io/origin";
const SIGNATURE: &str = "generate.kyverno.io/origin-signature";
/// How many milliseconds after its origin was signed an object may have been created. The server rounds its time down
/// to the second, and we know its clock to a second.
const CREATION_DELAY: RangeInclusive<i64> = -2_000..=1_000;

/// Says which policy, rule and trigger generated an object. It is signed, since whoever may edit the object could
/// otherwise have its rule run in another user's name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Origin {
    /// The object's own name, which tells it from a duplicate that someone made by hand.
    pub(crate) copy: Str,
    pub(crate) policy: Str,
    pub(crate) rule: Str,
    /// See [`Rule::definition`].
    pub(crate) definition: Str,
    pub(crate) trigger: Id,
    #[serde(rename = "triggerUID")]
    pub(crate) trigger_uid: Str,
    pub(crate) cause: Cause,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) source: Option<Id>,
    /// The keys of the labels and of the annotations that the rule asked for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) labels: Vec<Str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) annotations: Vec<Str>,
    /// The policy's UID, and the generation since which the rule has been in sync. Empty without sync.
    #[serde(skip_serializing_if = "Str::is_empty")]
    pub(crate) epoch: Str,
    /// The object's UID, unless it was created with this origin.
    #[serde(skip_serializing_if = "Str::is_empty")]
    pub(crate) uid: Str,
    /// When it was signed, if the object was created with it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) created: Option<Timestamp>,
    /// For an immutable object, a keyed hash of what the rule asked for. Admission may have made something else of it.
    #[serde(skip_serializing_if = "Str::is_empty")]
    pub(crate) content: Str,
}

/// What a rule's result depends on besides its trigger.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Cause {
    /// Empty for a trigger that already existed.
    #[serde(skip_serializing_if = "Str::is_empty")]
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

impl Origin {
    /// `None` unless the origin is signed, and is about an object of this name.
    pub(crate) fn read(object: &Value, keys: &Keys) -> Option<Self> {
        let text = object.annotations()[ORIGIN].text();
        let signature = object.annotations()[SIGNATURE].text();
        let origin: Self = serde_json::from_str(text).ok()?;
        (origin.copy == Id::of(object).to_string() && keys.verify(&["origin", text], signature)).then_some(origin)
    }

    /// Whether it was signed for this very object. One that is restored from a backup has another UID and a later time.
    pub(crate) fn was_signed_for(&self, object: &Value) -> bool {
        let delay = || Some(creation_time(object)?.as_millisecond() - self.created?.as_millisecond());
        self.uid == object.uid() || delay().is_some_and(|delay| CREATION_DELAY.contains(&delay))
    }

    pub(super) fn stamp(&self, object: &mut Value, keys: &Keys) {
        let text = json::to_value(self).unwrap_or_default().to_string();
        object.set(&["metadata", "annotations", SIGNATURE], keys.sign(&["origin", &text]));
        object.set(&["metadata", "annotations", ORIGIN], text);
    }

    /// Whether the two say the same about who generates the object, and from what.
    pub(crate) fn agrees(&self, other: &Self) -> bool {
        self.policy == other.policy
            && self.rule == other.rule
            && self.definition == other.definition
            && self.trigger_uid == other.trigger_uid
            && self.source == other.source
            && self.keys() == other.keys()
    }

    pub(crate) fn keys(&self) -> [&[Str]; 2] {
        [&self.labels, &self.annotations]
    }
}

impl Cause {
    pub(crate) fn of(request: &Request, rule: &Rule) -> Self {
        if request.origin == pintle_engine::Origin::Existing {
            return Self::default();
        }
        let user = if rule.reads(Reads::USER) {
            request.user().clone()
        } else {
            Value::Null
        };
        let subresource = request.api().subresource.clone();
        let sent = request.subject();
        Self {
            operation: request.operation().as_str().into(),
            body: (!subresource.is_empty()).then(|| [sent.api_version().into(), sent.kind().into()]),
            subresource,
            user,
            time: None,
        }
    }

    pub(crate) fn without_user(&self) -> Self {
        Self {
            user: Value::Null,
            ..self.clone()
        }
    }

    /// The same cause as a creation and as an update, leaving out the one that it is.
    pub(crate) fn with_other_operations(&self) -> impl Iterator<Item = Self> {
        let others = ["CREATE", "UPDATE"]
            .into_iter()
            .filter(|operation| self.operation != *operation);
        others.map(|operation| Self {
            operation: operation.into(),
            ..self.clone()
        })
    }

    /// What may have caused an object that has no origin.
    pub(crate) fn guesses() -> [Self; 3] {
        ["CREATE", "UPDATE", ""].map(|operation| Self {
            operation: operation.into(),
            ..Self::default()
        })
    }

    /// Whether it was something that happened once, rather than a state of the trigger that sync can follow.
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
        let keys = Keys::fixed(1);
        let id = Id::new("v1", "Secret", "shop", "token");
        let cause = Cause {
            user: json!({"username": "nancy"}),
            ..Cause::default()
        };
        let origin = Origin {
            copy: id.to_string().into(),
            cause,
            ..Origin::default()
        };
        let mut object = id.object();
        origin.stamp(&mut object, &keys);
        assert_eq!(Origin::read(&object, &keys), Some(origin));

        let mut moved = object.clone();
        moved.set(&["metadata", "namespace"], "elsewhere");
        assert_eq!(Origin::read(&moved, &keys), None);

        let forged = object.annotations()[ORIGIN].text().replace("nancy", "admin");
        object.set(&["metadata", "annotations", ORIGIN], forged);
        assert_eq!(Origin::read(&object, &keys), None);
    }

    #[test]
    fn a_restored_object_is_told_from_the_one_that_was_signed() {
        let object = |uid, time| json!({"metadata": {"uid": uid, "creationTimestamp": time}});
        let made = object("1", "2026-03-01T10:00:00Z");
        let restored = object("2", "2026-03-01T10:00:02Z");
        let created = Origin {
            created: "2026-03-01T10:00:00.9Z".parse().ok(),
            ..Origin::default()
        };
        for origin in [
            created,
            Origin {
                uid: "1".into(),
                ..Origin::default()
            },
        ] {
            assert_eq!(
                [&made, &restored].map(|object| origin.was_signed_for(object)),
                [true, false]
            );
        }
        assert!(!Origin::default().was_signed_for(&made));
    }
}
