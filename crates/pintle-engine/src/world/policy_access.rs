//! The handle through which a policy reads the world.
//!
//! It guarantees that a namespaced policy reads only in its own namespace, and only what its author was checked for.
//! It assumes that front ends do not use the [`World`] behind it for anything that a policy names.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;

use pintle_policy::Entry;
use pintle_policy::matcher::{ApiType, Selector, TypePattern};
use pintle_policy::permissions::Permission;
use pintle_policy::signing::{Access, Proof, Root};
use pintle_value::image::Reference;
use pintle_value::{Str, Value};

use super::{ApiPath, Error, Finding, HttpAnswer, HttpCall, Names, Verification, World};
use crate::images::VerifiedImages;
use crate::secrecy::RuleReads;

const ACCESS_REVIEWS: &str = "localsubjectaccessreviews";

/// The answers that one evaluation has had, by their question.
#[derive(Default)]
pub(crate) struct EvaluationCache {
    values: Answers<Value>,
    http: Answers<HttpAnswer>,
    digests: Answers<String>,
    pub(crate) verified_images: VerifiedImages,
    /// Those of the rule that is running.
    pub(crate) reads: RefCell<RuleReads>,
}

type Answers<T> = RefCell<BTreeMap<String, Result<T, Error>>>;

/// One policy's handle on the world. Every read that could leave a namespaced policy's namespace, or go beyond its
/// permissions, is checked here and nowhere else.
#[derive(Clone, Copy)]
pub(crate) struct PolicyAccess<'a> {
    world: &'a dyn World,
    cache: &'a EvaluationCache,
    entry: &'a Entry,
    /// The policy's own namespace; empty for a cluster-wide policy.
    policy_namespace: &'a str,
}

impl<'a> PolicyAccess<'a> {
    pub(crate) fn new(world: &'a dyn World, cache: &'a EvaluationCache, entry: &'a Entry) -> Self {
        Self {
            world,
            cache,
            entry,
            policy_namespace: &entry.policy.id.namespace,
        }
    }

    /// For what needs no confinement: the clock, options, schemas, and the request's own Namespace and roles.
    pub(crate) fn world(self) -> &'a dyn World {
        self.world
    }

    pub(crate) fn cache(self) -> &'a EvaluationCache {
        self.cache
    }

    /// The one served type that a pattern names.
    pub(crate) fn resolve(self, pattern: &TypePattern) -> Result<ApiType, Error> {
        self.world
            .types(pattern)?
            .into_iter()
            .next()
            .ok_or_else(|| Error::UnknownType(pattern.to_string()))
    }

    /// The namespace in which the policy may read or write objects of a type when it asks for `namespace`. For a
    /// namespaced policy, none stands for its own.
    pub(crate) fn confine<'n>(self, api: &ApiType, namespace: &'n str) -> Result<&'n str, Error>
    where
        'a: 'n,
    {
        match (api.namespaced, self.policy_namespace) {
            (true, "") => Ok(namespace),
            (false, "") => Ok(""),
            (true, policy_namespace) if namespace.is_empty() || namespace == policy_namespace => Ok(policy_namespace),
            (true, _) => Err(self.refuse(format_args!("{} in namespace {namespace}", api.plural))),
            (false, _) => Err(self.refuse(format_args!("{}, which are cluster-scoped", api.plural))),
        }
    }

    /// Refuses what a namespaced policy's author was not checked for.
    pub(crate) fn permit(self, verb: &str, api: &ApiType, name: &str) -> Result<(), Error> {
        let covers = |permission: &Permission| permission.covers(verb, api, name);
        if self.policy_namespace.is_empty() || self.entry.policy.permissions.iter().any(covers) {
            return Ok(());
        }
        // Exceptions' conditions run with this handle too. They only read, so their authors' permissions allow no write.
        let is_read = matches!(verb, "get" | "list") || api.plural == ACCESS_REVIEWS;
        let mut of_exceptions = self
            .entry
            .exceptions
            .iter()
            .flat_map(|exception| &exception.permissions);
        if is_read && of_exceptions.any(covers) {
            return Ok(());
        }
        let resource = if api.kind.is_empty() { &api.plural } else { &api.kind };
        let resource = format!("{resource}/{}", api.subresource);
        let resource = resource.trim_end_matches('/');
        Err(self.refuse(format_args!(
            "{resource} with {verb}, since its author was not checked for that"
        )))
    }

    /// Without a name, the API server answers with the whole collection.
    fn permit_read(self, api: &ApiType, name: &str) -> Result<(), Error> {
        match api.subresource.as_str() {
            _ if name.is_empty() => self.permit("list", &api.with_subresource(""), ""),
            // These show nothing that the object does not.
            "status" | "scale" => self
                .permit("get", &api.with_subresource(""), name)
                .or_else(|_| self.permit("get", api, name)),
            _ => self.permit("get", api, name),
        }
    }

    /// Offline, an unknown resource has no kind. It has no objects either, so there is nothing to protect.
    fn permit_look_up(self, api: &ApiType, name: &str) -> Result<(), Error> {
        if api.kind.is_empty() {
            Ok(())
        } else {
            self.permit_read(api, name)
        }
    }

    fn permit_review(self) -> Result<(), Error> {
        self.permit(
            "create",
            &ApiType::new("authorization.k8s.io/v1", "", ACCESS_REVIEWS, true),
            "",
        )
    }

    pub(crate) fn get(self, api: &ApiType, namespace: &str, name: &str) -> Result<Option<Value>, Error> {
        let namespace = self.confine(api, namespace)?;
        self.permit_look_up(api, name)?;
        self.read_object(format!("get {api} {namespace:?} {name:?}"), || {
            self.world.get(api, namespace, name)
        })
    }

    pub(crate) fn config_map(self, namespace: &str, name: &str) -> Result<Option<Value>, Error> {
        let api = super::config_maps();
        let namespace = self.confine(&api, namespace)?;
        self.permit_read(&api, name)?;
        self.read_object(format!("configMap {namespace:?} {name:?}"), || {
            self.world.config_map(namespace, name)
        })
    }

    fn read_object(
        self,
        question: String,
        ask: impl FnOnce() -> Result<Option<Value>, Error>,
    ) -> Result<Option<Value>, Error> {
        let found = self.read(question, || ask().map(Value::from))?;
        Ok((!found.is_null()).then_some(found))
    }

    /// Gives an array.
    pub(crate) fn list(self, api: &ApiType, namespace: &str, selector: &Selector) -> Result<Value, Error> {
        self.list_named(api, namespace, selector, &Names::default())
    }

    /// As [`PolicyAccess::list`], for the objects with these names.
    pub(crate) fn list_named(
        self,
        api: &ApiType,
        namespace: &str,
        selector: &Selector,
        names: &Names,
    ) -> Result<Value, Error> {
        let namespace = self.confine(api, namespace)?;
        self.permit_look_up(api, "")?;
        let question = format!("list {api} {namespace:?} {selector:?} {names:?}");
        self.read(question, || {
            self.world.list_named(api, namespace, selector, names).map(Value::from)
        })
    }

    /// A GET, or with a body a POST.
    pub(crate) fn call(self, path: &ApiPath, body: Option<&Value>) -> Result<Value, Error> {
        if !self.policy_namespace.is_empty() {
            self.check_path(path, body.is_some())?;
        }
        let question = format!("call {path} {body:?}");
        if body.is_none() {
            return self.read(question, || self.world.call(path, None));
        }
        self.cached(&self.cache.values, question, || self.world.call(path, body))
    }

    fn check_path(self, path: &ApiPath, is_post: bool) -> Result<(), Error> {
        if path.namespace() != Some(self.policy_namespace) {
            return Err(self.refuse(path));
        }
        let Some((group, version, [_, _, within @ ..])) = path.split() else {
            return Err(self.refuse(path));
        };
        match (group, within) {
            ("authorization.k8s.io", [reviews]) if reviews == ACCESS_REVIEWS => self.permit_review(),
            _ if is_post => Err(self.refuse(format_args!("{path} with POST, which is only for access reviews"))),
            // A variable in a name can lead on to a Pod's logs or to a proxy, which its author was not asked about.
            ("", [_, _, subresource, ..]) if subresource != "status" && subresource != "scale" => {
                Err(self.refuse(path))
            }
            _ => {
                let segment = |at| within.get(at).cloned().unwrap_or_default();
                let (plural, name) = if within.is_empty() {
                    ("namespaces".into(), self.policy_namespace.into())
                } else {
                    (segment(0), segment(1))
                };
                let group = group.into();
                let version = version.into();
                self.permit_read(
                    &ApiType {
                        group,
                        version,
                        plural,
                        subresource: segment(2),
                        ..ApiType::default()
                    },
                    &name,
                )
            }
        }
    }

    pub(crate) fn authorize(self, spec: &Value) -> Result<Value, Error> {
        if !self.policy_namespace.is_empty() && spec["resourceAttributes"]["namespace"] != self.policy_namespace {
            return Err(self.refuse("the authorizer about anything outside it"));
        }
        self.permit_review()?;
        self.cached(&self.cache.values, format!("authorize {spec}"), || {
            self.world.authorize(spec)
        })
    }

    pub(crate) fn http(self, call: &HttpCall) -> Result<HttpAnswer, Error> {
        self.check_http()?;
        self.cached(&self.cache.http, format!("{call:?}"), || self.world.http(call))
    }

    pub(crate) fn global_context(self, name: &str, projection: &str) -> Result<Value, Error> {
        if !self.policy_namespace.is_empty() {
            return Err(self.refuse(format_args!("the global context entry {name}, which is cluster-scoped")));
        }
        if !projection.is_empty() {
            // A projection no longer shows whether it was made from Secrets.
            self.cache
                .reads
                .borrow_mut()
                .objects
                .extend(self.world.global_context(name, ""));
        }
        let question = format!("globalContext {name:?} {projection:?}");
        let ask = || self.world.global_context(name, projection);
        if projection.is_empty() {
            self.read(question, ask)
        } else {
            self.cached(&self.cache.values, question, ask)
        }
    }

    pub(crate) fn image(self, reference: &str, access: &Access) -> Result<Value, Error> {
        let access = self.access(access.clone())?;
        let question = format!("image {reference:?} {access:?}");
        self.cached(&self.cache.values, question, || self.world.image(reference, &access))
    }

    pub(crate) fn digest(self, image: &Reference, access: &Access) -> Result<String, Error> {
        let access = self.access(access.clone())?;
        self.cached(&self.cache.digests, format!("{image} {access:?}"), || {
            self.world.digest(image, &access)
        })
    }

    /// A namespaced policy's keys are in its own namespace, and it names no file and no server for Pintle to read.
    pub(crate) fn verify(self, mut verification: Verification) -> Result<Finding, Error> {
        self.world.check_deadline()?;
        self.world.attribute_to(&self.entry.policy.id);
        if !self.policy_namespace.is_empty() {
            if let Proof::Key { source, .. } = &verification.signer.proof {
                source
                    .strip_prefix("k8s://")
                    .map(|secret| self.key_secret(secret))
                    .transpose()?;
            }
            if let Root::Tuf { mirror, path, .. } = &verification.signer.trust.root {
                if !path.is_empty() {
                    return Err(self.refuse(format_args!("the file {path}")));
                }
                if !mirror.is_empty() {
                    self.check_http()?;
                }
            }
            // Most policies name a log, and few signatures need it to be asked.
            if !verification.signer.trust.log_url.is_empty() && self.check_http().is_err() {
                Arc::make_mut(&mut verification.signer).trust.log_url = Str::default();
            }
        }
        self.world.verify(&Verification {
            access: self.access(verification.access)?,
            ..verification
        })
    }

    fn key_secret(self, reference: &str) -> Result<(), Error> {
        match reference.split_once('/') {
            Some((namespace, name)) if namespace == self.policy_namespace => {
                self.permit_read(&ApiType::new("v1", "Secret", "secrets", true), name)
            }
            _ => Err(self.refuse(format_args!("the Secret {reference}"))),
        }
    }

    /// A namespaced policy's pull secrets are those of its own namespace.
    fn access(self, mut access: Access) -> Result<Access, Error> {
        access.confined = !self.policy_namespace.is_empty();
        for secret in &mut access.secrets {
            *secret = self.secret(secret)?.into();
        }
        Ok(access)
    }

    fn check_http(self) -> Result<(), Error> {
        if !self.policy_namespace.is_empty() && !self.world.options().http_in_namespaced_policies {
            return Err(self.refuse("any URL unless --allowHTTPInNamespacedPolicies is set"));
        }
        Ok(())
    }

    /// Confines a reference to a Secret, `name` or `namespace/name`.
    fn secret(self, reference: &str) -> Result<String, Error> {
        match reference.split_once('/') {
            _ if self.policy_namespace.is_empty() => Ok(reference.into()),
            None => Ok(format!("{}/{reference}", self.policy_namespace)),
            Some((namespace, _)) if namespace == self.policy_namespace => Ok(reference.into()),
            Some(_) => Err(self.refuse(format_args!("the Secret {reference}"))),
        }
    }

    pub(crate) fn refuse(self, what: impl Display) -> Error {
        Error::Confined {
            namespace: self.policy_namespace.into(),
            what: what.to_string(),
        }
    }

    /// For a look-up of stored objects. They are noted as the rule's inputs, which decide what is masked.
    fn read(self, question: String, ask: impl FnOnce() -> Result<Value, Error>) -> Result<Value, Error> {
        let answer = self.cached(&self.cache.values, question, ask)?;
        self.cache.reads.borrow_mut().objects.push(answer.clone());
        Ok(answer)
    }

    fn cached<T: Clone>(
        self,
        answers: &Answers<T>,
        question: String,
        ask: impl FnOnce() -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.world.check_deadline()?;
        self.world.attribute_to(&self.entry.policy.id);
        answers.borrow_mut().entry(question).or_insert_with(ask).clone()
    }
}
