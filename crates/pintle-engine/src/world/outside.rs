use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::Display;

use pintle_policy::matcher::{ApiType, Selector, TypePattern};
use pintle_value::Value;

use super::{ApiPath, Error, HttpAnswer, HttpCall, World};

/// The answers that one evaluation has had, by their question.
#[derive(Default)]
pub(crate) struct Memory {
    values: Answers<Value>,
    http: Answers<HttpAnswer>,
}

impl Memory {
    /// Everything that was read from the cluster.
    pub(crate) fn into_values(self) -> Vec<Value> {
        self.values.into_inner().into_values().flatten().collect()
    }
}

type Answers<T> = RefCell<BTreeMap<String, Result<T, Error>>>;

/// One policy's handle on the world. Every read that could leave a namespaced policy's namespace is checked here, and
/// nowhere else.
#[derive(Clone, Copy)]
pub(crate) struct Outside<'a> {
    world: &'a dyn World,
    memory: &'a Memory,
    /// Empty for a cluster-wide policy.
    home: &'a str,
}

impl<'a> Outside<'a> {
    pub(crate) fn new(world: &'a dyn World, memory: &'a Memory, home: &'a str) -> Self {
        Self { world, memory, home }
    }

    /// For what needs no confinement: the clock, options, schemas, and the request's own Namespace and roles.
    pub(crate) fn world(self) -> &'a dyn World {
        self.world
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
        let found = self.recall(&self.memory.values, question, || ask().map(Value::from))?;
        Ok((!found.is_null()).then_some(found))
    }

    /// Gives an array.
    pub(crate) fn list(self, api: &ApiType, namespace: &str, selector: &Selector) -> Result<Value, Error> {
        let namespace = self.confine(api, namespace)?;
        let question = format!("list {api} {namespace:?} {selector:?}");
        self.recall(&self.memory.values, question, || self.world.list(api, namespace, selector).map(Value::from))
    }

    /// A GET, or with a body a POST.
    pub(crate) fn call(self, path: &ApiPath, body: Option<&Value>) -> Result<Value, Error> {
        if !self.home.is_empty() && path.namespace() != Some(self.home) {
            return Err(self.refuse(path));
        }
        self.recall(&self.memory.values, format!("call {path} {body:?}"), || self.world.call(path, body))
    }

    pub(crate) fn authorize(self, spec: &Value) -> Result<Value, Error> {
        if !self.home.is_empty() && spec["resourceAttributes"]["namespace"] != self.home {
            return Err(self.refuse("the authorizer about anything outside it"));
        }
        self.recall(&self.memory.values, format!("authorize {spec}"), || self.world.authorize(spec))
    }

    pub(crate) fn http(self, call: &HttpCall) -> Result<HttpAnswer, Error> {
        if !self.home.is_empty() && !self.world.options().http_in_namespaced_policies {
            return Err(self.refuse("any URL unless --allowHTTPInNamespacedPolicies is set"));
        }
        self.recall(&self.memory.http, format!("{call:?}"), || self.world.http(call))
    }

    pub(crate) fn global_context(self, name: &str, projection: &str) -> Result<Value, Error> {
        if !self.home.is_empty() {
            return Err(self.refuse(format_args!("the global context entry {name}, which is cluster-scoped")));
        }
        let question = format!("globalContext {name:?} {projection:?}");
        self.recall(&self.memory.values, question, || self.world.global_context(name, projection))
    }

    /// A namespaced policy's pull secrets are those of its own namespace.
    pub(crate) fn image(self, reference: &str, credentials: &Value) -> Result<Value, Error> {
        let mut credentials = credentials.clone();
        if let Some(secrets) = credentials.get_mut("secrets") {
            let confined = secrets.items().iter().map(|secret| self.secret(secret.text()).map(Value::from));
            *secrets = confined.collect::<Result<Vec<_>, _>>()?.into();
        }
        let question = format!("image {reference:?} {credentials}");
        self.recall(&self.memory.values, question, || self.world.image(reference, &credentials))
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

    fn recall<T: Clone>(
        self,
        answers: &Answers<T>,
        question: String,
        ask: impl FnOnce() -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.world.check_deadline()?;
        answers.borrow_mut().entry(question).or_insert_with(ask).clone()
    }
}
