//! The [`World`] in which a rehearsal's rules do their look-ups.

use std::cell::Cell;
use std::net::IpAddr;
use std::ops::Deref;
use std::sync::Arc;

use jiff::Timestamp;
use pintle_admission::preview::ResourceAttributes;
use pintle_cluster::{Config, WorldFactory};
use pintle_engine::world::{
    ApiPath, Error, Finding, HttpAnswer, HttpCall, Names, Options, Roles, Verification, verifiers_in,
};
use pintle_engine::{Request, World};
use pintle_memory_server::{Scope, scale};
use pintle_offline::{api, global_context};
use pintle_policy::matcher::{ApiType, Selector, TypePattern};
use pintle_policy::signing::Access;
use pintle_policy::{Entry, PolicySet};
use pintle_value::image::Reference;
use pintle_value::{Gvk, Value};

use crate::{Overlay, Role};

/// Gives a role's evaluations their worlds, under the policies in force.
pub(crate) struct RoleWorldFactory {
    pub(crate) overlay: Arc<Overlay>,
    pub(crate) role: Role,
}

impl WorldFactory for RoleWorldFactory {
    fn world(&self) -> Box<dyn World + '_> {
        Box::new(OverlayWorld::new(
            &self.overlay,
            self.overlay.policies(),
            Some(self.role),
        ))
    }
}

/// Within one step, every world has the same time and the same random values, so that evaluations can be compared.
pub(crate) struct OverlayWorld<'a, P> {
    overlay: &'a Overlay,
    policies: P,
    config: Arc<Config>,
    /// The role whose permissions the reads require.
    role: Option<Role>,
    draws: Cell<u64>,
}

impl<'a, P> OverlayWorld<'a, P> {
    pub(crate) fn new(overlay: &'a Overlay, policies: P, role: Option<Role>) -> Self {
        Self {
            overlay,
            policies,
            config: overlay.config(),
            role,
            draws: Cell::new(0),
        }
    }

    fn require(&self, verb: &'static str, api: &ApiType, namespace: &str, name: &str) {
        if let Some(role) = self.role {
            self.overlay
                .require(role, ResourceAttributes::new(verb, api, namespace, name));
        }
    }
}

impl<P: Deref<Target = PolicySet>> World for OverlayWorld<'_, P> {
    fn now(&self) -> Timestamp {
        self.overlay.server.now()
    }

    fn random_seed(&self) -> u64 {
        self.draws.replace(self.draws.get() + 1)
    }

    fn options(&self) -> &Options {
        &self.config.options
    }

    fn types(&self, pattern: &TypePattern) -> Result<Vec<ApiType>, Error> {
        Ok(self.overlay.types(pattern))
    }

    fn schema(&self, kind: &Gvk) -> Result<Option<Value>, Error> {
        self.overlay.base.schema(kind)
    }

    fn namespace(&self, name: &str) -> Result<Value, Error> {
        self.overlay.namespace(name)
    }

    fn roles(&self, user: &Value) -> Result<Roles, Error> {
        self.overlay.base.roles(user)
    }

    fn get(&self, api: &ApiType, namespace: &str, name: &str) -> Result<Option<Value>, Error> {
        let namespace = if api.namespaced { namespace } else { "" };
        self.require("get", api, namespace, name);
        let object = if api.is_namespace() && self.overlay.is_used(name) {
            self.overlay.namespace(name)?
        } else {
            self.overlay.get(api, namespace, name)?
        };
        Ok(match object {
            Value::Null => None,
            object if api.subresource == "scale" => Some(scale(&object)),
            object => Some(object),
        })
    }

    fn list_named(
        &self,
        api: &ApiType,
        namespace: &str,
        selector: &Selector,
        names: &Names,
    ) -> Result<Vec<Value>, Error> {
        let namespace = if api.namespaced { namespace } else { "" };
        self.require("list", api, namespace, "");
        let scope = Scope {
            namespace: namespace.into(),
            labels: selector.query().into(),
            ..Scope::default()
        };
        let mut objects = self.overlay.server.list(api, scope)?;
        objects.retain(|object| names.matches(object) && selector.matches(object.labels()));
        Ok(objects)
    }

    fn call(&self, path: &ApiPath, body: Option<&Value>) -> Result<Value, Error> {
        if body.is_none() {
            let answer = api::get(self, path);
            if !matches!(answer, Err(Error::Unavailable(_))) {
                return answer;
            }
        }
        self.overlay.base.with_world(|world| world.call(path, body))
    }

    fn authorize(&self, spec: &Value) -> Result<Value, Error> {
        self.overlay.base.with_world(|world| world.authorize(spec))
    }

    fn http(&self, call: &HttpCall) -> Result<HttpAnswer, Error> {
        self.overlay.base.with_world(|world| world.http(call))
    }

    fn addresses(&self, host: &str) -> Result<Vec<IpAddr>, Error> {
        self.overlay.base.with_world(|world| world.addresses(host))
    }

    fn global_context(&self, name: &str, projection: &str) -> Result<Value, Error> {
        // The server fetches an entry apart from any rule, so that its reads are no rule's.
        global_context::look_up(
            &OverlayWorld::new(self.overlay, &*self.policies, None),
            name,
            projection,
        )
    }

    fn image(&self, reference: &str, access: &Access) -> Result<Value, Error> {
        self.overlay.base.with_world(|world| world.image(reference, access))
    }

    fn digest(&self, image: &Reference, access: &Access) -> Result<String, Error> {
        self.overlay.base.with_world(|world| world.digest(image, access))
    }

    fn verify(&self, verification: &Verification) -> Result<Finding, Error> {
        self.overlay.base.with_world(|world| world.verify(verification))
    }

    fn verifiers(&self, request: &Request) -> Vec<Entry> {
        verifiers_in(&self.policies, request)
    }
}
