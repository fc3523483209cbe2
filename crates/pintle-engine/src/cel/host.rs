//! Answers the CEL functions that reach beyond the request, such as `resource.Get` and `http.Get`. Every call goes
//! through `PolicyAccess`, which keeps a namespaced policy within its namespace and permissions.

use std::cell::{OnceCell, RefCell};

use pintle_cel::{Arena, Call};
use pintle_policy::Guard;
use pintle_policy::matcher::{ApiType, Selector, TypePattern};
use pintle_value::{Str, Value, json};

use super::generate;
use super::verify_images::Session;
use crate::context::Context;
use crate::exemption::Exemption;
use crate::world::{ApiPath, Error, HttpAnswer, HttpCall};
use crate::{Generated, PartlyGenerated, Reason, Request, Status, Verdict};

pub(super) struct Host<'a> {
    pub(super) cx: Context<'a>,
    /// The source of `object`, `oldObject` and `namespaceObject`. It is `cx.request`, except when a target is mutated.
    pub(super) subject: &'a Request,
    pub(super) arena: Arena,
    /// Set once an ImageValidatingPolicy has come to its images.
    pub(super) images: OnceCell<Session>,
    partial_exceptions: OnceCell<Exemption>,
    generated: RefCell<Vec<Generated>>,
    missing: RefCell<Vec<Value>>,
    /// The objects that `resource.Get` has found.
    fetched: RefCell<Vec<Value>>,
    /// The last look-up that failed. CEL's own errors keep only its text.
    last_look_up_error: RefCell<Option<Reason>>,
}

impl<'a> Host<'a> {
    pub(super) fn new(cx: Context<'a>, subject: &'a Request) -> Self {
        Self {
            cx,
            subject,
            arena: Arena::new(),
            images: OnceCell::new(),
            partial_exceptions: OnceCell::new(),
            generated: RefCell::default(),
            missing: RefCell::default(),
            fetched: RefCell::default(),
            last_look_up_error: RefCell::default(),
        }
    }

    /// Sets what `exceptions` holds. It must not have been read yet.
    pub(super) fn set_partial_exceptions(&self, exemption: Exemption) {
        self.partial_exceptions.get_or_init(|| exemption);
    }

    pub(super) fn generate(&self, namespace: &str, resources: &Value) -> Result<(), generate::Error> {
        for object in generate::objects(resources) {
            let mut placed = generate::in_namespace(object, namespace, self.cx.policy_access)?;
            // A clone may have been given another name. As in Kyverno, its source is the object that has its UID.
            if let Some(source) = &mut placed.source
                && !source.uid().is_empty()
                && let Some(original) = self.fetched.borrow().iter().find(|it| it.uid() == source.uid())
            {
                *source = original.clone();
            }
            self.generated.borrow_mut().push(placed);
        }
        let is_given_null = resources.is_null() || resources.items().iter().any(Value::is_null);
        if is_given_null && !self.missing.borrow().is_empty() {
            return Err(generate::Error::NothingToCopy);
        }
        Ok(())
    }

    pub(super) fn take_generated(&self) -> Vec<Generated> {
        self.generated.take()
    }

    /// If the verdict is an error and a look-up has failed, gives that as its reason.
    pub(super) fn with_look_up_reason(&self, verdict: Verdict) -> Verdict {
        match self.last_look_up_error.take() {
            Some(reason) if verdict.status == Status::Error => verdict.because(reason),
            _ => verdict,
        }
    }

    fn note_failure(&self, error: &Error) -> String {
        self.last_look_up_error.replace(Some(Reason::from(error)));
        error.to_string()
    }

    /// The objects that `resource.Get` has not found.
    pub(super) fn missing(&self) -> Vec<Value> {
        self.missing.borrow().clone()
    }

    fn exceptions_variable(&self) -> Value {
        let mut images = Vec::new();
        let mut values = Vec::new();
        for guard in self.partial_exceptions.get().into_iter().flat_map(Exemption::guards) {
            if let Guard::Cel(guard) = guard {
                images.extend(&guard.images);
                values.extend(&guard.values);
            }
        }
        Value::object([
            ("allowedImages", Value::array(images)),
            ("allowedValues", Value::array(values)),
        ])
    }

    /// `resource` may have a subresource after a slash.
    fn resolve(&self, api_version: &str, resource: &str) -> Result<ApiType, Error> {
        let (plural, subresource) = resource.split_once('/').unwrap_or((resource, ""));
        Ok(self
            .cx
            .policy_access
            .resolve(&TypePattern::plural(api_version, plural))?
            .with_subresource(subresource))
    }

    fn answer(&self, call: Call<'_>) -> Result<Value, Error> {
        let policy_access = self.cx.policy_access;
        let session = || self.images.get().ok_or(Error::Unavailable("image verification"));
        match call {
            Call::GetResource {
                api_version,
                resource,
                namespace,
                name,
            } => {
                let api = self.resolve(api_version, resource)?;
                let found = policy_access.get(&api, namespace, name)?;
                if found.is_none() {
                    self.missing.borrow_mut().push(PartlyGenerated::name(
                        &api,
                        policy_access.confine(&api, namespace)?,
                        name,
                    ));
                }
                self.fetched.borrow_mut().extend(found.clone());
                Ok(found.unwrap_or_default())
            }
            Call::ListResources {
                api_version,
                resource,
                namespace,
                labels,
            } => {
                let api = self.resolve(api_version, resource)?;
                let items = policy_access.list(&api, namespace, &Selector::labels(&labels.unwrap_or_default()))?;
                let kind = format!("{}List", api.kind);
                Ok(Value::object([
                    ("apiVersion", api_version.into()),
                    ("kind", kind.into()),
                    ("items", items),
                ]))
            }
            Call::PostResource {
                api_version,
                resource,
                namespace,
                body,
            } => {
                let api = self.resolve(api_version, resource)?;
                let name = if api.subresource.is_empty() { "" } else { body.name() };
                policy_access.call(
                    &ApiPath::of(&api, policy_access.confine(&api, namespace)?, name)?,
                    Some(&body),
                )
            }
            Call::ResourceName { api_version, kind } => Ok(policy_access
                .resolve(&TypePattern::kind(api_version, kind))?
                .plural
                .into()),
            Call::Http {
                method,
                url,
                body,
                headers,
                ca_bundle,
            } => {
                let headers = headers.unwrap_or_default();
                let headers = headers
                    .entries()
                    .map(|(name, value)| (name.clone(), value.text().into()))
                    .collect();
                let ca_bundle = ca_bundle.map(Str::new);
                let call = HttpCall {
                    url: url.into(),
                    put: method == "PUT",
                    headers,
                    body,
                    ca_bundle,
                    send_token: false,
                };
                policy_access.http(&call).map(with_status)
            }
            Call::GlobalContext { name, projection } => match policy_access.global_context(name, projection) {
                Err(Error::NotFound(_)) => Ok(Value::Null),
                answer => answer,
            },
            Call::ImageMetadata { image } => policy_access.image(
                image,
                self.images.get().map_or(&Default::default(), Session::credentials),
            ),
            Call::Authorize { service_account, check } => policy_access.authorize(&self.review(service_account, check)),
            Call::Generate { namespace, resources } => self
                .generate(namespace, &resources)
                .map(|()| Value::Null)
                .map_err(|it| Error::Failed(it.to_string())),
            Call::Random { pattern } => pintle_builtins::random::matching(pattern, policy_access.world().random_seed())
                .map(Value::from)
                .map_err(|error| Error::Failed(error.to_string())),
            Call::VerifyImageSignatures { image, attestors } => session()?.count(self, image, None, &attestors),
            Call::VerifyAttestationSignatures {
                image,
                attestation,
                attestors,
            } => session()?.count(self, image, Some(attestation), &attestors),
            Call::ExtractPayload { image, attestation } => session()?.payload(image, attestation),
        }
    }

    /// Completes a SubjectAccessReview's spec with its subject.
    fn review(&self, service_account: Option<(&str, &str)>, mut spec: Value) -> Value {
        let user = service_account.map_or_else(
            || self.cx.request.user().clone(),
            |(namespace, name)| {
                let groups = [
                    "system:serviceaccounts".to_owned(),
                    format!("system:serviceaccounts:{namespace}"),
                ];
                json!({"username": format!("system:serviceaccount:{namespace}:{name}"), "groups": groups})
            },
        );
        for (field, value) in user.entries() {
            spec.set(&[if field == "username" { "user" } else { field }], value);
        }
        spec
    }
}

/// The API server leaves an empty name or namespace out, so scans and the CLI must too for their results to agree.
fn without_empty_names(review: &Value) -> Value {
    let mut sent = review.clone();
    for field in ["name", "namespace"].into_iter().filter(|field| review[*field] == "") {
        sent.unset(&[field]);
    }
    sent
}

/// Gives `statusCode` and `body`. The members of a body that is an object can also be selected directly, and win over
/// the name `body`.
fn with_status(HttpAnswer { status, body }: HttpAnswer) -> Value {
    let members = body.entries().map(|(name, member)| (name.clone(), member.clone()));
    let mut answer = Value::object([(Str::new_inline("body"), body.clone())].into_iter().chain(members));
    answer.set(&["statusCode"], i64::from(status));
    answer
}

impl pintle_cel::Host for Host<'_> {
    fn call(&self, call: Call<'_>) -> Result<Value, String> {
        let is_look_up = !matches!(call, Call::Generate { .. } | Call::Random { .. });
        self.answer(call).map_err(|error| {
            if is_look_up {
                self.note_failure(&error)
            } else {
                error.to_string()
            }
        })
    }

    /// Only `object` is bound beforehand, so an input that no expression reads costs nothing.
    fn variable(&self, name: &str) -> Result<Value, String> {
        match (name, self.subject.namespace()) {
            ("oldObject", _) => Ok(self.subject.old_object().clone()),
            ("images" | "attestors" | "attestations", _) => Ok(self.images.get().map(|it| it.variable(name)).into()),
            ("request", _) => Ok(without_empty_names(self.cx.request.review())),
            ("exceptions", _) => Ok(self.exceptions_variable()),
            ("namespaceObject", namespace) if !namespace.is_empty() => self
                .cx
                .policy_access
                .world()
                .namespace(namespace)
                .map_err(|error| self.note_failure(&error)),
            _ => Ok(Value::Null),
        }
    }

    fn now(&self) -> jiff::Timestamp {
        self.cx.policy_access.world().now()
    }

    fn watcher(&self) -> Option<&dyn pintle_cel::Watcher> {
        Some(self.cx.trace.0?)
    }
}
