//! The stage, as a rule reads it.

use std::cell::Cell;
use std::net::IpAddr;
use std::ops::Deref;
use std::sync::Arc;

use jiff::Timestamp;
use pintle_admission::preview::Right;
use pintle_cluster::{Config, Worlds};
use pintle_engine::world::{ApiPath, Error, Finding, HttpAnswer, HttpCall, Options, Roles, Verification};
use pintle_engine::{Request, World};
use pintle_memory_server::{Scope, scale};
use pintle_offline::{api, global_context};
use pintle_policy::matcher::{ApiType, Selector, TypePattern};
use pintle_policy::signing::Access;
use pintle_policy::{Entry, Phase, PolicySet};
use pintle_value::image::Reference;
use pintle_value::{Gvk, Value};

use crate::{Role, Stage};

/// Gives a role's evaluations their views, under the policies in force.
pub(crate) struct Views {
    pub(crate) stage: Arc<Stage>,
    pub(crate) role: Role,
}

impl Worlds for Views {
    fn world(&self) -> Box<dyn World + '_> {
        Box::new(View::new(&self.stage, self.stage.policies(), Some(self.role)))
    }
}

/// The views of one step tell the same time, and each draws the same random values, so that two evaluations can be compared.
pub(crate) struct View<'a, P> {
    stage: &'a Stage,
    policies: P,
    config: Arc<Config>,
    /// Whose rights the reads take.
    role: Option<Role>,
    draws: Cell<u64>,
}

impl<'a, P> View<'a, P> {
    pub(crate) fn new(stage: &'a Stage, policies: P, role: Option<Role>) -> Self {
        Self {
            stage,
            policies,
            config: stage.config(),
            role,
            draws: Cell::new(0),
        }
    }

    fn need(&self, verb: &'static str, api: &ApiType, namespace: &str, name: &str) {
        self.role
            .inspect(|role| self.stage.need(*role, Right::new(verb, api, namespace, name)));
    }
}

impl<P: Deref<Target = PolicySet>> World for View<'_, P> {
    fn now(&self) -> Timestamp {
        self.stage.server.now()
    }

    fn random_seed(&self) -> u64 {
        self.draws.replace(self.draws.get() + 1)
    }

    fn options(&self) -> &Options {
        &self.config.options
    }

    fn types(&self, pattern: &TypePattern) -> Result<Vec<ApiType>, Error> {
        Ok(self.stage.types(pattern))
    }

    fn schema(&self, kind: &Gvk) -> Result<Option<Value>, Error> {
        self.stage.ground.schema(kind)
    }

    fn namespace(&self, name: &str) -> Result<Value, Error> {
        self.stage.namespace(name)
    }

    fn roles(&self, user: &Value) -> Result<Roles, Error> {
        self.stage.ground.roles(user)
    }

    fn get(&self, api: &ApiType, namespace: &str, name: &str) -> Result<Option<Value>, Error> {
        let namespace = if api.namespaced { namespace } else { "" };
        self.need("get", api, namespace, name);
        let object = match api.is_namespace() && self.stage.is_used(name) {
            true => self.stage.namespace(name)?,
            false => self.stage.get(api, namespace, name)?,
        };
        Ok(match object {
            Value::Null => None,
            object if api.subresource == "scale" => Some(scale(&object)),
            object => Some(object),
        })
    }

    fn list(&self, api: &ApiType, namespace: &str, selector: &Selector) -> Result<Vec<Value>, Error> {
        let namespace = if api.namespaced { namespace } else { "" };
        self.need("list", api, namespace, "");
        let scope = Scope {
            namespace: namespace.into(),
            labels: selector.query().into(),
            ..Scope::default()
        };
        let mut objects = self.stage.server.list(api, scope)?;
        objects.retain(|object| selector.matches(object.labels()));
        Ok(objects)
    }

    fn call(&self, path: &ApiPath, body: Option<&Value>) -> Result<Value, Error> {
        match body.is_none().then(|| api::get(self, path)) {
            None | Some(Err(Error::Unavailable(_))) => self.stage.ground.ask(|world| world.call(path, body)),
            Some(answer) => answer,
        }
    }

    fn authorize(&self, spec: &Value) -> Result<Value, Error> {
        self.stage.ground.ask(|world| world.authorize(spec))
    }

    fn http(&self, call: &HttpCall) -> Result<HttpAnswer, Error> {
        self.stage.ground.ask(|world| world.http(call))
    }

    fn addresses(&self, host: &str) -> Result<Vec<IpAddr>, Error> {
        self.stage.ground.ask(|world| world.addresses(host))
    }

    fn global_context(&self, name: &str, projection: &str) -> Result<Value, Error> {
        // The server fetches an entry apart from any rule, so that its reads are no rule's.
        global_context::look_up(&View::new(self.stage, &*self.policies, None), name, projection)
    }

    fn image(&self, reference: &str, access: &Access) -> Result<Value, Error> {
        self.stage.ground.ask(|world| world.image(reference, access))
    }

    fn digest(&self, image: &Reference, access: &Access) -> Result<String, Error> {
        self.stage.ground.ask(|world| world.digest(image, access))
    }

    fn verify(&self, verification: &Verification) -> Result<Finding, Error> {
        self.stage.ground.ask(|world| world.verify(verification))
    }

    fn verifiers(&self, request: &Request) -> Vec<Entry> {
        request
            .candidates(&self.policies, Phase::VerifyImages)
            .cloned()
            .collect()
    }
}
