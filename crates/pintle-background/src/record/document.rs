//! The UpdateRequest, as Pintle writes it and as either Pintle or Kyverno wrote it.

use jiff::Timestamp;
use pintle_engine::{Request, Secrecy};
use pintle_policy::matcher::Operation;
use pintle_policy::{Kind, Phase};
use pintle_value::{Gvk, Str, Value, format_str, json};

use super::Changes;
use crate::api::Selection;
use crate::generated::labels;
use crate::id::{Id, creation_time, slim, stub};
use crate::keys::Keys;

const API_VERSION: &str = "kyverno.io/v2";
const KIND: &str = "UpdateRequest";
const REQUEST_KIND: &str = "updaterequest.kyverno.io/occasion";
const CHANGES: &str = "updaterequest.kyverno.io/changes";
const POLICY_VERSION: &str = "updaterequest.kyverno.io/policy-version";
/// The message of a request that is not to be confirmed by a later write.
pub(crate) const NOT_STORED: &str = "the API server did not store the write";
const MUTATE_LABELS: &str = "mutate.updaterequest.kyverno.io";
/// Holds the rest of an object that is stored by name alone. It is empty if that was too large to keep.
const SEALED: &str = "sealedContent";
/// The limit for the object and for the old object, so that both together stay below etcd's limit of 1.5 MiB.
const LARGEST_OBJECT: usize = 700 << 10;

const CEL_MUTATE: &str = "cel-mutate";

/// What an admitted request means to a policy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RequestKind {
    Trigger,
    /// A trigger is written back as it was.
    Unchanged,
    /// An object that the policy generated is edited or deleted.
    Copy,
}

/// One policy's work of one phase, for one object.
#[derive(Clone, Debug)]
pub(crate) struct Record {
    /// The same however often the API server repeats the request.
    pub(crate) name: Str,
    pub(crate) policy: pintle_policy::Id,
    pub(crate) phase: Phase,
    pub(crate) request_kind: RequestKind,
    /// The rules that it triggers. The objects that the trigger already has are brought up to date in any case.
    pub(crate) rules: Vec<Str>,
    pub(crate) subject: Id,
    /// Empty if the request does not show it.
    pub(crate) uid: Str,
    /// The fields that an update changes.
    pub(crate) changes: Changes,
    /// The [version](crate::policy_version::version_label) of the policy whose generate rules applied to the write.
    /// Empty if that is not known.
    pub(crate) admitted_under: Str,
    pub(crate) time: Timestamp,
    /// Whether it has been tried before by an engine that leaves no receipts.
    pub(crate) lacks_receipts: bool,
    /// With its objects as they are stored: sealed, or cut down. Null if Kyverno asks for a run on an existing object.
    pub(crate) review: Value,
}

impl RequestKind {
    const ALL: [Self; 3] = [Self::Trigger, Self::Unchanged, Self::Copy];

    pub(super) fn as_str(self) -> &'static str {
        match self {
            Self::Trigger => "trigger",
            Self::Unchanged => "unchanged",
            Self::Copy => "copy",
        }
    }
}

pub(crate) fn selection(install_namespace: &str) -> Selection {
    Selection::new(Gvk::new(API_VERSION, KIND), install_namespace)
}

/// The requests of one phase, for policies of this name.
pub(crate) fn selection_for(install_namespace: &str, policy: &pintle_policy::Id, phase: Phase) -> Selection {
    let labels = match phase {
        Phase::Generate => labels::selector(policy),
        _ => format_str!("{MUTATE_LABELS}/policy-name={}", labels::value(&policy.name)),
    };
    Selection {
        labels,
        metadata_only: true,
        ..selection(install_namespace)
    }
}

/// The requests of all policies' generate rules.
pub(crate) fn selection_for_generation(install_namespace: &str) -> Selection {
    Selection {
        labels: labels::POLICY_NAME.into(),
        metadata_only: true,
        ..selection(install_namespace)
    }
}

/// Whether a recorded object lacks its content, which was too large or is sealed with a key that has been lost.
pub(crate) fn is_withheld(object: &Value) -> bool {
    object.get(SEALED).is_some()
}

impl Record {
    pub(super) fn document(&self, install_namespace: &str) -> Value {
        let mut resource = json!(self.subject);
        resource.set(&["uid"], &self.uid);
        let first_rule = match self.rules.first() {
            Some(rule) if self.phase == Phase::MutateExisting => rule.as_str(),
            _ => "",
        };
        let rule = |rule| json!({"rule": rule, "trigger": resource, "deleteDownstream": false});
        let mut spec = json!({
            "requestType": self.policy.kind.update_request_type(self.phase),
            "policy": self.policy.key(),
            "rule": first_rule,
            "resource": resource,
            "ruleContext": self.rules.iter().map(rule).collect::<Vec<_>>(),
            "deleteDownstream": false,
            "context": {"userInfo": {"userInfo": self.review["userInfo"]}},
        });
        let admitted = Value::object([
            ("operation", &self.review["operation"]),
            ("admissionRequest", &self.review),
        ]);
        spec.set(&["context", "admissionRequestInfo"], admitted);
        let mut document = Id::new(API_VERSION, KIND, install_namespace, &self.name).object();
        document.set(&["metadata", "labels"], self.labels());
        if self.request_kind != RequestKind::Trigger {
            document.set(&["metadata", "annotations", REQUEST_KIND], self.request_kind.as_str());
        }
        if !self.changes.is_empty() {
            document.set(&["metadata", "annotations", CHANGES], json!(self.changes).to_string());
        }
        if !self.admitted_under.is_empty() {
            document.set(&["metadata", "annotations", POLICY_VERSION], &self.admitted_under);
        }
        document.set(&["spec"], spec);
        document
    }

    fn labels(&self) -> Value {
        if self.phase == Phase::Generate {
            return Value::object([(labels::POLICY_NAME, labels::value(&self.policy.name))]);
        }
        let Id {
            api_version,
            kind,
            namespace,
            name,
        } = &self.subject;
        let parts = [
            ("policy-name", &self.policy.name),
            ("trigger-name", name),
            ("trigger-namespace", namespace),
            ("trigger-kind", kind),
            ("trigger-apiversion", api_version),
        ];
        Value::object(parts.map(|(key, text)| (format!("{MUTATE_LABELS}/{key}"), labels::value(text))))
    }

    /// One record for each trigger that the document names. None if there is nothing left to do.
    pub(crate) fn read(document: &Value) -> Vec<Self> {
        let Some(common) = Self::read_common(document) else {
            return Vec::new();
        };
        let spec = &document["spec"];
        let listed = spec["ruleContext"]
            .items()
            .iter()
            .map(|entry| (&entry["trigger"], entry));
        let mut records = std::collections::BTreeMap::new();
        for (trigger, entry) in listed.chain([(&spec["resource"], spec)]) {
            let Some(subject) = json::from_value::<Id>(trigger).ok().filter(|id| !id.name.is_empty()) else {
                continue;
            };
            let record = records
                .entry(subject.clone())
                .or_insert_with(|| common.about(subject, trigger["uid"].text()));
            let rule = Str::new(entry["rule"].text());
            if !rule.is_empty() && entry["deleteDownstream"] != Value::Bool(true) && !record.rules.contains(&rule) {
                record.rules.push(rule);
            }
        }
        // Kyverno's requests for a MutatingPolicy name no rule, and their trigger only in the review.
        if spec["requestType"] == CEL_MUTATE {
            if records.is_empty()
                && let Ok(request) = Request::from_review(common.review.clone())
            {
                let subject = Id::of_request(&request);
                records.insert(subject.clone(), common.about(subject, request.subject().uid()));
            }
            for record in records.values_mut() {
                record.rules = vec![common.policy.name.clone()];
            }
        }
        records.into_values().collect()
    }

    fn read_common(document: &Value) -> Option<Self> {
        let spec = &document["spec"];
        let request_type = spec["requestType"].as_str()?;
        let (namespace, name) = spec["policy"]
            .text()
            .rsplit_once('/')
            .unwrap_or(("", spec["policy"].text()));
        let (kind, phase) = Kind::ALL
            .into_iter()
            .filter(|kind| kind.namespaced != namespace.is_empty())
            .flat_map(|kind| [(kind, Phase::MutateExisting), (kind, Phase::Generate)])
            .find(|(kind, phase)| kind.update_request_type(*phase) == Some(request_type))?;
        let request_kind = RequestKind::ALL
            .into_iter()
            .find(|it| document.annotations()[REQUEST_KIND] == it.as_str());
        let status = &document["status"];
        if matches!(status["state"].text(), "Completed" | "Skip") || status["message"] == NOT_STORED {
            return None;
        }
        Some(Self {
            name: document.name().into(),
            policy: pintle_policy::Id {
                kind,
                namespace: namespace.into(),
                name: name.into(),
            },
            phase,
            request_kind: request_kind.unwrap_or(RequestKind::Trigger),
            rules: Vec::new(),
            subject: Id::default(),
            uid: Str::default(),
            changes: serde_json::from_str(document.annotations()[CHANGES].text()).unwrap_or_default(),
            admitted_under: document.annotations()[POLICY_VERSION].text().into(),
            lacks_receipts: !status["message"].is_null() && document.annotations().get(CHANGES).is_none(),
            time: creation_time(document).unwrap_or_default(),
            review: spec["context"]["admissionRequestInfo"]["admissionRequest"].clone(),
        })
    }

    /// The record for one trigger. Kyverno also stores requests about a source or a copy under their trigger's name, so the
    /// review is kept only if it is about the trigger itself.
    fn about(&self, subject: Id, uid: &str) -> Self {
        let review = &self.review;
        let named = review["name"] == &*subject.name || review["object"].name() == subject.name;
        let typed = review["kind"]["kind"] == &*subject.kind || !review["subResource"].text().is_empty();
        let placed = subject.namespace.is_empty() || review["namespace"] == &*subject.namespace;
        let review = if named && typed && placed {
            review.clone()
        } else {
            Value::Null
        };
        Self {
            subject,
            uid: uid.into(),
            review,
            ..self.clone()
        }
    }

    /// The recorded request. Of an object that our keys cannot decrypt, only the name and identity are left.
    pub(crate) fn request(&self, keys: &Keys) -> Option<Request> {
        let mut review = self.review.clone();
        for key in ["object", "oldObject"] {
            if let Some(opened) = review[key][SEALED].as_str().and_then(|sealed| keys.open(sealed)) {
                review.set(&[key], opened);
            }
        }
        // The options of an exec have no metadata, and rules look there for where it happened.
        if review["operation"] == Operation::Connect.as_str() {
            review.set(&["object", "metadata"], &self.subject.object()["metadata"]);
        }
        let mut request = Request::from_review(review)
            .ok()?
            .with_parent_kind(self.subject.kind.clone());
        // Any other kind is sealed because a mutation may have put a Secret's data into it.
        if is_withheld(&self.review["object"]) && self.subject.kind != "Secret" {
            request.secrecy = Secrecy::of_outline(&request, Vec::new());
        }
        Some(request)
    }

    /// `None` for a run on an existing object.
    pub(crate) fn operation(&self) -> Option<Operation> {
        Operation::named(self.review["operation"].text())
    }

    pub(crate) fn subresource(&self) -> &str {
        self.review["subResource"].text()
    }

    pub(crate) fn username(&self) -> &str {
        self.review["userInfo"]["username"].text()
    }

    /// The resourceVersion of the state that the write replaces; 0 if there is none.
    pub(crate) fn replaces(&self) -> u64 {
        self.review["oldObject"].revision()
    }

    /// Leaves only what tells the objects from others, to save memory while the record waits.
    pub(crate) fn unload(&mut self) {
        for key in ["object", "oldObject"] {
            if !self.review[key].is_null() {
                let stub = stub(&self.review[key]);
                self.review.set(&[key], stub);
            }
        }
    }
}

/// The review as it is stored. Unless `old_needed`, only enough of the old object is kept to confirm the write.
pub(super) fn stored_review(request: &Request, request_kind: RequestKind, old_needed: bool, keys: &Keys) -> Value {
    let mut review = request.review().clone();
    let old_needed = old_needed || request.operation() == Operation::Delete;
    for (key, is_needed) in [("object", true), ("oldObject", old_needed)] {
        let object = slim(review.unset(&[key]).unwrap_or_default());
        if object.is_null() {
            continue;
        }
        if is_needed && request_kind != RequestKind::Copy {
            let is_secret = object.kind() == "Secret" || request.secrecy.is_active();
            review.set(&[key], with_content(&object, is_secret, keys));
        } else {
            review.set(&[key], without_content(&object));
        }
    }
    review
}

/// The object as it is stored: whole, encrypted if `is_secret`, or marked as withheld if it is too large.
fn with_content(object: &Value, is_secret: bool, keys: &Keys) -> Value {
    let sealed = |content: String| {
        let mut stored = without_content(object);
        stored.set(&[SEALED], content);
        stored
    };
    let stored = if is_secret {
        sealed(keys.seal(object).unwrap_or_default())
    } else {
        object.clone()
    };
    if stored.to_string().len() > LARGEST_OBJECT {
        sealed(String::new())
    } else {
        stored
    }
}

fn without_content(object: &Value) -> Value {
    let mut stored = stub(object);
    if object.is_terminating() {
        stored.set(
            &["metadata", "deletionTimestamp"],
            &object["metadata"]["deletionTimestamp"],
        );
    }
    stored
}
