//! The request that policies are evaluated against, whether it comes from admission, a scan or a file.

use pintle_policy::matcher::{ApiType, Operation, Payload};
use pintle_policy::{Address, Entry, Phase, PolicySet};
use pintle_value::{Gvk, Str, Value};

use crate::{Outcome, Secrecy};

/// Where a request comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// A write, as the API server or the CLI presents it, or as it was recorded.
    Admission,
    /// An object that is already stored.
    Existing,
    /// A bare document.
    Payload(Payload),
}

/// Which part of admission an evaluation stands for. Rules that verify images have work in both webhooks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// The object may still change, here and in later webhooks.
    Mutating,
    /// The object is final.
    Validating,
    /// Both at once, as in the CLI.
    Whole,
}

/// What policies are evaluated against. Cloning it takes constant time.
#[derive(Clone, Debug)]
pub struct Request {
    pub origin: Origin,
    pub stage: Stage,
    /// Masks messages if an earlier mutation may have put a Secret's data into the object.
    pub secrecy: Secrecy,
    api: ApiType,
    operation: Operation,
    object: Value,
    /// The `request` member of an AdmissionReview; its `object` is kept the same as ours.
    review: Value,
}

/// Why a value is not an admission request.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ReviewError {
    #[error("request.{0} is missing or is not a string")]
    Missing(&'static str),
    #[error("request.operation {0:?} is not one of CREATE, UPDATE, DELETE and CONNECT")]
    Operation(Str),
}

impl Request {
    /// Reads the `request` member of an AdmissionReview. For a subresource a review names only the kind of its
    /// body, such as `Scale`: give the parent's with [`Request::with_parent_kind`].
    pub fn from_review(review: Value) -> Result<Self, ReviewError> {
        let required = |value: &Value, name| value.as_str().map(Str::new).ok_or(ReviewError::Missing(name));
        let operation = required(&review["operation"], "operation")?;
        let operation = Operation::named(&operation).ok_or(ReviewError::Operation(operation))?;
        let resource = &review["resource"];
        let mut api = ApiType {
            group: resource["group"].text().into(),
            version: required(&resource["version"], "resource.version")?,
            kind: required(&review["kind"]["kind"], "kind.kind")?,
            plural: required(&resource["resource"], "resource.resource")?,
            subresource: review["subResource"].text().into(),
            namespaced: false,
        };
        // A request about a Namespace carries that Namespace's own name here.
        api.namespaced = !review["namespace"].text().is_empty() && !api.is_namespace();
        Ok(Self {
            origin: Origin::Admission,
            stage: Stage::Whole,
            secrecy: Secrecy::default(),
            api,
            operation,
            object: review["object"].clone(),
            review,
        })
    }

    /// A write without a user. For a delete, `object` becomes the old object.
    pub fn new(operation: Operation, api: ApiType, object: Value) -> Self {
        let group_version = [("group", &api.group), ("version", &api.version)];
        let resource = Value::object(group_version.into_iter().chain([("resource", &api.plural)]));
        let Gvk { group, version, kind } = if api.subresource.is_empty() {
            api.gvk()
        } else {
            object.gvk()
        };
        let kind = Value::object([("group", group), ("version", version), ("kind", kind)]);
        let name = Value::from(object.name());
        let namespace = Value::from(object.namespace());
        let (object, old) = if operation == Operation::Delete {
            (Value::Null, object)
        } else {
            (object, Value::Null)
        };
        let mut review = Value::object([
            ("uid", "".into()),
            ("kind", kind.clone()),
            ("resource", resource.clone()),
            ("requestKind", kind),
            ("requestResource", resource),
            ("name", name),
            ("namespace", namespace),
            ("operation", operation.as_str().into()),
            ("userInfo", Value::Object(Default::default())),
            ("object", object.clone()),
            ("oldObject", old),
            ("dryRun", false.into()),
            ("options", Value::Null),
        ]);
        if !api.subresource.is_empty() {
            review.set(&["subResource"], &api.subresource);
            review.set(&["requestSubResource"], &api.subresource);
        }
        Self {
            origin: Origin::Admission,
            stage: Stage::Whole,
            secrecy: Secrecy::default(),
            api,
            operation,
            object,
            review,
        }
    }

    /// A stored object, as scans, cleanup and rules that run on existing triggers see it: as if it were created.
    pub fn existing(api: ApiType, object: Value) -> Self {
        Self {
            origin: Origin::Existing,
            ..Self::new(Operation::Create, api, object)
        }
    }

    /// A document that is not a Kubernetes object.
    pub fn payload(form: Payload, document: Value) -> Self {
        Self {
            origin: Origin::Payload(form),
            ..Self::new(Operation::Create, ApiType::default(), document)
        }
    }

    #[must_use]
    pub fn with_parent_kind(mut self, kind: Str) -> Self {
        self.api.kind = kind;
        self
    }

    #[must_use]
    pub fn with_object(mut self, object: Value) -> Self {
        self.review.set(&["object"], &object);
        Self { object, ..self }
    }

    /// The request as a later evaluation is to see it, with the object that these outcomes have made.
    #[must_use]
    pub fn mutated(mut self, object: Value, outcomes: &[Outcome]) -> Self {
        self.secrecy = self.secrecy.union(&Secrecy::of_patches(outcomes));
        self.with_object(object)
    }

    #[must_use]
    pub fn with_old_object(mut self, object: Value) -> Self {
        self.review.set(&["oldObject"], object);
        self
    }

    #[must_use]
    pub fn with_operation(mut self, operation: Operation) -> Self {
        self.review.set(&["operation"], operation.as_str());
        Self { operation, ..self }
    }

    /// Takes Kubernetes' `UserInfo`: `{username, uid, groups, extra}`.
    #[must_use]
    pub fn with_user(mut self, user: Value) -> Self {
        self.review.set(&["userInfo"], user);
        self
    }

    /// The same request, but about a Pod. It stays in the same namespace, whatever the Pod says.
    pub(crate) fn for_pod(&self, pod: Value, old_pod: Value) -> Self {
        let api = ApiType::new("v1", "Pod", "pods", true);
        let model = Self::new(
            Operation::Create,
            api.clone(),
            if pod.is_null() { &old_pod } else { &pod }.clone(),
        );
        let mut request = Self { api, ..self.clone() }.with_object(pod).with_old_object(old_pod);
        for field in ["kind", "resource", "requestKind", "requestResource", "name"] {
            request.review.set(&[field], &model.review[field]);
        }
        request
    }

    /// The rules of a phase that may match.
    pub fn candidates<'a>(
        &self,
        policies: &'a PolicySet,
        phase: Phase,
    ) -> impl Iterator<Item = &'a Entry> + Clone + use<'a> {
        policies.candidates(phase, &self.api, self.address())
    }

    pub(crate) fn address(&self) -> Address<'_> {
        let name = self.name();
        Address {
            namespace: if self.api.is_namespace() {
                name
            } else {
                self.namespace()
            },
            name: if name.is_empty() {
                self.subject()["metadata"]["generateName"].text()
            } else {
                name
            },
        }
    }

    /// Whether a change to the object would be kept.
    pub(crate) fn may_be_patched(&self) -> bool {
        self.origin == Origin::Admission && self.stage != Stage::Validating
    }

    pub fn api(&self) -> &ApiType {
        &self.api
    }

    pub fn operation(&self) -> Operation {
        self.operation
    }

    /// The whole request, as policies see it under the name `request`.
    pub fn review(&self) -> &Value {
        &self.review
    }

    /// Null for a delete.
    pub fn object(&self) -> &Value {
        &self.object
    }

    /// Null for a create.
    pub fn old_object(&self) -> &Value {
        &self.review["oldObject"]
    }

    /// The object, or the old one if it is being deleted.
    pub fn subject(&self) -> &Value {
        if self.object.is_null() {
            self.old_object()
        } else {
            &self.object
        }
    }

    /// Empty while the API server has yet to generate it.
    pub fn name(&self) -> &str {
        match self.review["name"].text() {
            "" => self.subject().name(),
            name => name,
        }
    }

    /// The namespace that the object is in; empty for a Namespace and other cluster-scoped objects.
    pub fn namespace(&self) -> &str {
        if self.api.is_namespace() {
            ""
        } else {
            self.review["namespace"].text()
        }
    }

    pub fn uid(&self) -> &str {
        self.review["uid"].text()
    }

    pub fn user(&self) -> &Value {
        &self.review["userInfo"]
    }

    pub fn username(&self) -> &str {
        self.user()["username"].text()
    }

    pub fn is_dry_run(&self) -> bool {
        self.review["dryRun"].as_bool().unwrap_or_default()
    }
}
