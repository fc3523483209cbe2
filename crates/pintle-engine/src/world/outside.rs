use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;

use pintle_policy::Id;
use pintle_policy::matcher::{ApiType, Selector, TypePattern};
use pintle_policy::signing::{Access, Proof, Root};
use pintle_value::image::Reference;
use pintle_value::{Str, Value};

use super::{ApiPath, Error, Finding, HttpAnswer, HttpCall, Names, Verification, World};
use crate::images::Ledger;
use crate::secrecy::RuleReads;

/// The answers that one evaluation has had, by their question.
#[derive(Default)]
pub(crate) struct Memory {
    values: Answers<Value>,
    http: Answers<HttpAnswer>,
    digests: Answers<String>,
    pub(crate) ledger: Ledger,
    /// Those of the rule that is running.
    pub(crate) reads: RefCell<RuleReads>,
}

type Answers<T> = RefCell<BTreeMap<String, Result<T, Error>>>;

/// One policy's handle on the world. Every read that could leave a namespaced policy's namespace is checked here, and
/// nowhere else.
#[derive(Clone, Copy)]
pub(crate) struct Outside<'a> {
    world: &'a dyn World,
    memory: &'a Memory,
    policy: &'a Id,
    /// Empty for a cluster-wide policy.
    home: &'a str,
}

impl<'a> Outside<'a> {
    pub(crate) fn new(world: &'a dyn World, memory: &'a Memory, policy: &'a Id) -> Self {
        Self { world, memory, policy, home: &policy.namespace }
    }

    /// For what needs no confinement: the clock, options, schemas, and the request's own Namespace and roles.
    pub(crate) fn world(self) -> &'a dyn World {
        self.world
    }

    pub(crate) fn memory(self) -> &'a Memory {
        self.memory
    }

    /// The one served type that a pattern names.
    pub(crate) fn resolve(self, pattern: &TypePattern) -> Result<ApiType, Error> {
        self.world.types(pattern)?.into_iter().next().ok_or_else(|| Error::UnknownType(pattern.to_string()))
    }

    /// The namespace in which the policy may read or write objects of a type when it asks for `namespace`. For a
    /// namespaced policy, none stands for its own.
    pub(crate) fn confine<'n>(self, api: &ApiType, namespace: &'n str) -> Result<&'n str, Error>
    where
        'a: 'n,
    {
        match (api.namespaced, self.home) {
            (true, "") => Ok(namespace),
            (false, "") => Ok(""),
            (true, home) if namespace.is_empty() || namespace == home => Ok(home),
            (true, _) => Err(self.refuse(format_args!("{} in namespace {namespace}", api.plural))),
            (false, _) => Err(self.refuse(format_args!("{}, which are cluster-scoped", api.plural))),
        }
    }

    pub(crate) fn get(self, api: &ApiType, namespace: &str, name: &str) -> Result<Option<Value>, Error> {
        let namespace = self.confine(api, namespace)?;
        self.recall_object(format!("get {api} {namespace:?} {name:?}"), || self.world.get(api, namespace, name))
    }

    pub(crate) fn config_map(self, namespace: &str, name: &str) -> Result<Option<Value>, Error> {
        let namespace = self.confine(&super::config_maps(), namespace)?;
        self.recall_object(format!("configMap {namespace:?} {name:?}"), || self.world.config_map(namespace, name))
    }

    fn recall_object(
        self,
        question: String,
        ask: impl FnOnce() -> Result<Option<Value>, Error>,
    ) -> Result<Option<Value>, Error> {
        let found = self.read(question, || ask().map(Value::from))?;
        Ok((!found.is_null()).then_some(found))
    }

    /// Gives an array.
    pub(crate) fn list(self, api: &ApiType, namespace: &str, selector: &Selector) -> Result<Value, Error> {
        let namespace = self.confine(api, namespace)?;
        let question = format!("list {api} {namespace:?} {selector:?}");
        self.read(question, || self.world.list(api, namespace, selector).map(Value::from))
    }

    /// As [`Outside::list`], for the objects with these names.
    pub(crate) fn list_named(
        self,
        api: &ApiType,
        namespace: &str,
        selector: &Selector,
        names: &Names,
    ) -> Result<Value, Error> {
        let namespace = self.confine(api, namespace)?;
        let question = format!("list {api} {namespace:?} {selector:?} {names:?}");
        self.read(question, || self.world.list_named(api, namespace, selector, names).map(Value::from))
    }

    /// A GET, or with a body a POST.
    pub(crate) fn call(self, path: &ApiPath, body: Option<&Value>) -> Result<Value, Error> {
        if !self.home.is_empty() {
            self.check_path(path, body.is_some())?;
        }
        let question = format!("call {path} {body:?}");
        if body.is_none() {
            return self.read(question, || self.world.call(path, None));
        }
        self.recall(&self.memory.values, question, || self.world.call(path, body))
    }

    fn check_path(self, path: &ApiPath, is_post: bool) -> Result<(), Error> {
        let Some((group, _, [_, _, within @ ..])) = path.split().filter(|_| path.namespace() == Some(self.home)) else {
            return Err(self.refuse(path));
        };
        match (group, within) {
            ("authorization.k8s.io", [reviews]) if reviews == "localsubjectaccessreviews" => Ok(()),
            _ if is_post => Err(self.refuse(format_args!("{path} with POST, which is only for access reviews"))),
            // A variable in a name can lead on to a Pod's logs or to a proxy, which its author was not asked about.
            ("", [_, _, subresource, ..]) if subresource != "status" && subresource != "scale" => {
                Err(self.refuse(path))
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn authorize(self, spec: &Value) -> Result<Value, Error> {
        if !self.home.is_empty() && spec["resourceAttributes"]["namespace"] != self.home {
            return Err(self.refuse("the authorizer about anything outside it"));
        }
        self.recall(&self.memory.values, format!("authorize {spec}"), || self.world.authorize(spec))
    }

    pub(crate) fn http(self, call: &HttpCall) -> Result<HttpAnswer, Error> {
        self.check_http()?;
        self.recall(&self.memory.http, format!("{call:?}"), || self.world.http(call))
    }

    pub(crate) fn global_context(self, name: &str, projection: &str) -> Result<Value, Error> {
        if !self.home.is_empty() {
            return Err(self.refuse(format_args!("the global context entry {name}, which is cluster-scoped")));
        }
        if !projection.is_empty() {
            // A projection no longer shows whether it was made from Secrets.
            self.memory.reads.borrow_mut().objects.extend(self.world.global_context(name, ""));
        }
        let question = format!("globalContext {name:?} {projection:?}");
        let ask = || self.world.global_context(name, projection);
        if projection.is_empty() { self.read(question, ask) } else { self.recall(&self.memory.values, question, ask) }
    }

    pub(crate) fn image(self, reference: &str, access: &Access) -> Result<Value, Error> {
        let access = self.access(access.clone())?;
        let question = format!("image {reference:?} {access:?}");
        self.recall(&self.memory.values, question, || self.world.image(reference, &access))
    }

    pub(crate) fn digest(self, image: &Reference, access: &Access) -> Result<String, Error> {
        let access = self.access(access.clone())?;
        self.recall(&self.memory.digests, format!("{image} {access:?}"), || self.world.digest(image, &access))
    }

    /// A namespaced policy's keys are in its own namespace, and it names no file and no server for Pintle to read.
    pub(crate) fn verify(self, mut verification: Verification) -> Result<Finding, Error> {
        self.world.check_deadline()?;
        self.world.attribute_to(self.policy);
        if !self.home.is_empty() {
            if let Proof::Key { source, .. } = &verification.signer.proof {
                source.strip_prefix("k8s://").map(|secret| self.key_secret(secret)).transpose()?;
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
        self.world.verify(&Verification { access: self.access(verification.access)?, ..verification })
    }

    fn key_secret(self, reference: &str) -> Result<(), Error> {
        let is_own = reference.split_once('/').is_some_and(|(namespace, _)| namespace == self.home);
        if is_own { Ok(()) } else { Err(self.refuse(format_args!("the Secret {reference}"))) }
    }

    /// A namespaced policy's pull secrets are those of its own namespace.
    fn access(self, mut access: Access) -> Result<Access, Error> {
        access.confined = !self.home.is_empty();
        for secret in &mut access.secrets {
            *secret = self.secret(secret)?.into();
        }
        Ok(access)
    }

    fn check_http(self) -> Result<(), Error> {
        if !self.home.is_empty() && !self.world.options().http_in_namespaced_policies {
            return Err(self.refuse("any URL unless --allowHTTPInNamespacedPolicies is set"));
        }
        Ok(())
    }

    /// Confines a reference to a Secret, `name` or `namespace/name`.
    fn secret(self, reference: &str) -> Result<String, Error> {
        match reference.split_once('/') {
            _ if self.home.is_empty() => Ok(reference.into()),
            None => Ok(format!("{}/{reference}", self.home)),
            Some((namespace, _)) if namespace == self.home => Ok(reference.into()),
            Some(_) => Err(self.refuse(format_args!("the Secret {reference}"))),
        }
    }

    fn refuse(self, what: impl Display) -> Error {
        Error::Confined { namespace: self.home.into(), what: what.to_string() }
    }

    /// For a question whose answer is stored objects, and so never repeats what was asked.
    fn read(self, question: String, ask: impl FnOnce() -> Result<Value, Error>) -> Result<Value, Error> {
        let answer = self.recall(&self.memory.values, question, ask)?;
        self.memory.reads.borrow_mut().objects.push(answer.clone());
        Ok(answer)
    }

    fn recall<T: Clone>(
        self,
        answers: &Answers<T>,
        question: String,
        ask: impl FnOnce() -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.world.check_deadline()?;
        self.world.attribute_to(self.policy);
        answers.borrow_mut().entry(question).or_insert_with(ask).clone()
    }
}
