//! A world that notes what a rule reads, and whose randomness and clock can be repeated.

use std::cell::RefCell;

use jiff::Timestamp;
use pintle_cluster::types;
use pintle_engine::world::{self, ApiPath, HttpAnswer, HttpCall, Names, Options, Roles};
use pintle_engine::{Request, World};
use pintle_policy::Entry;
use pintle_policy::matcher::{ApiType, Selector, TypePattern};
use pintle_value::{Gvk, Value};

use super::{Chance, Evaluated, Evaluator, Reach, Read};
use crate::api::{Selection, remedy};

type Answer<T> = Result<T, world::Error>;

pub(super) struct Observed<'a> {
    evaluator: &'a Evaluator<'a>,
    world: &'a dyn World,
    chance: Chance,
    pub(super) seen: RefCell<Evaluated>,
}

impl<'a> Observed<'a> {
    pub(super) fn new(evaluator: &'a Evaluator<'a>, chance: Chance) -> Self {
        Self {
            evaluator,
            world: evaluator.world,
            chance,
            seen: RefCell::default(),
        }
    }

    fn note<T>(&self, answer: Answer<T>) -> Answer<T> {
        use world::Error::{Confined, NotFound, Path};
        match &answer {
            Ok(_) | Err(NotFound(_) | Confined { .. } | Path { .. }) => {}
            Err(error) => self.seen.borrow_mut().trouble = Some(error.to_string()),
        }
        answer
    }

    fn remote<T>(&self, ask: impl FnOnce() -> Answer<T>) -> Answer<T> {
        self.seen.borrow_mut().read_outside = true;
        self.note(match self.evaluator.reach {
            Reach::Memory => Err(world::Error::Unavailable("the network")),
            _ => ask(),
        })
    }

    fn read(
        &self,
        api: &ApiType,
        selection: Selection,
        ask: impl FnOnce() -> Answer<Vec<Value>>,
    ) -> Answer<Vec<Value>> {
        let cached = if let Reach::Cache { cache, .. } = &self.evaluator.reach {
            cache(&selection)
        } else {
            None
        };
        let is_cached = cached.is_some();
        let verb = if selection.name.is_empty() { "list" } else { "get" };
        let explain = |error| match error {
            world::Error::Forbidden(cause) => {
                world::Error::Forbidden(format!("{cause}; {}", remedy(self.evaluator.role, verb, api)))
            }
            // It is the type that was not found, which says nothing about its objects.
            world::Error::NotFound(cause) => world::Error::Failed(cause),
            error => error,
        };
        let objects = self.remote(|| cached.map_or_else(|| ask().map_err(explain), Ok))?;
        self.seen.borrow_mut().reads.push(Read {
            selection,
            objects: objects.clone(),
            is_cached,
        });
        Ok(objects)
    }
}

impl World for Observed<'_> {
    fn now(&self) -> Timestamp {
        self.seen.borrow_mut().read_clock = true;
        self.chance.clock
    }

    fn random_seed(&self) -> u64 {
        let mut seen = self.seen.borrow_mut();
        let input = [self.chance.seed.to_be_bytes().as_slice(), &seen.draws.to_be_bytes()].concat();
        seen.draws += 1;
        let digest = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, &input);
        digest
            .as_ref()
            .first_chunk()
            .copied()
            .map(u64::from_be_bytes)
            .unwrap_or_default()
    }

    fn options(&self) -> &Options {
        self.world.options()
    }

    fn check_deadline(&self) -> Answer<()> {
        self.note(self.world.check_deadline())
    }

    fn attribute_to(&self, policy: &pintle_policy::Id) {
        self.world.attribute_to(policy);
    }

    fn types(&self, pattern: &TypePattern) -> Answer<Vec<ApiType>> {
        let types = self.note(self.world.types(pattern))?;
        if types.is_empty() {
            self.seen.borrow_mut().trouble = Some(world::Error::UnknownType(pattern.to_string()).to_string());
        }
        Ok(types)
    }

    fn schema(&self, kind: &Gvk) -> Answer<Option<Value>> {
        self.note(self.world.schema(kind))
    }

    fn namespace(&self, name: &str) -> Answer<Value> {
        self.note(match self.evaluator.reach {
            Reach::Memory | Reach::Cache { namespaces: true, .. } => self.world.namespace(name),
            _ => self.world.get(&types::namespaces(), "", name).map(Value::from),
        })
    }

    fn roles(&self, user: &Value) -> Answer<Roles> {
        self.note(self.world.roles(user))
    }

    fn get(&self, api: &ApiType, namespace: &str, name: &str) -> Answer<Option<Value>> {
        if !api.subresource.is_empty() || name.is_empty() {
            return self.remote(|| self.world.get(api, namespace, name));
        }
        let selection = Selection {
            name: name.into(),
            ..Selection::new(api.gvk(), namespace)
        };
        Ok(self
            .read(api, selection, || {
                Ok(self.world.get(api, namespace, name)?.into_iter().collect())
            })?
            .pop())
    }

    fn config_map(&self, namespace: &str, name: &str) -> Answer<Option<Value>> {
        self.remote(|| match self.evaluator.reach {
            Reach::Server => self.world.get(&types::config_maps(), namespace, name),
            _ => self.world.config_map(namespace, name),
        })
    }

    fn list(&self, api: &ApiType, namespace: &str, selector: &Selector) -> Answer<Vec<Value>> {
        self.list_named(api, namespace, selector, &Names::default())
    }

    fn list_named(&self, api: &ApiType, namespace: &str, selector: &Selector, names: &Names) -> Answer<Vec<Value>> {
        let list = || self.world.list_named(api, namespace, selector, names);
        if !api.subresource.is_empty() {
            return self.remote(list);
        }
        let (labels, names) = (selector.query().into(), names.clone());
        let mut objects = self.read(
            api,
            Selection {
                labels,
                names,
                ..Selection::new(api.gvk(), namespace)
            },
            list,
        )?;
        objects.retain(|object| selector.matches(object.labels()));
        Ok(objects)
    }

    fn call(&self, path: &ApiPath, body: Option<&Value>) -> Answer<Value> {
        self.remote(|| self.world.call(path, body))
    }

    fn authorize(&self, spec: &Value) -> Answer<Value> {
        self.remote(|| self.world.authorize(spec))
    }

    fn http(&self, call: &HttpCall) -> Answer<HttpAnswer> {
        self.remote(|| self.world.http(call))
    }

    fn addresses(&self, host: &str) -> Answer<Vec<std::net::IpAddr>> {
        self.remote(|| self.world.addresses(host))
    }

    fn global_context(&self, name: &str, projection: &str) -> Answer<Value> {
        self.remote(|| self.world.global_context(name, projection))
    }

    fn image(&self, reference: &str, access: &pintle_policy::signing::Access) -> Answer<Value> {
        self.remote(|| self.world.image(reference, access))
    }

    fn verifiers(&self, request: &Request) -> Vec<Entry> {
        self.world.verifiers(request)
    }
}
