//! A world that notes what a rule reads, and whose randomness and clock can be repeated.

use std::cell::RefCell;

use jiff::Timestamp;
use pintle_cluster::types;
use pintle_engine::world::{self, ApiPath, HttpAnswer, HttpCall, Names, Options, Roles};
use pintle_engine::{Request, World};
use pintle_policy::Entry;
use pintle_policy::matcher::{ApiType, Selector, TypePattern};
use pintle_value::{Gvk, Value};

use super::{Evaluated, Evaluator, Read, ReadFrom, SeedAndClock};
use crate::api::{Selection, remedy};

type LookUpResult<T> = Result<T, world::Error>;

pub(super) struct RecordingWorld<'a> {
    evaluator: &'a Evaluator<'a>,
    world: &'a dyn World,
    seed_and_clock: SeedAndClock,
    pub(super) recorded: RefCell<Evaluated>,
}

impl<'a> RecordingWorld<'a> {
    pub(super) fn new(evaluator: &'a Evaluator<'a>, seed_and_clock: SeedAndClock) -> Self {
        Self {
            evaluator,
            world: evaluator.world,
            seed_and_clock,
            recorded: RefCell::default(),
        }
    }

    fn record_failure<T>(&self, answer: LookUpResult<T>) -> LookUpResult<T> {
        use world::Error::{Confined, NotFound, Path};
        match &answer {
            Ok(_) | Err(NotFound(_) | Confined { .. } | Path { .. }) => {}
            Err(error) => self.recorded.borrow_mut().failed_read = Some(error.to_string()),
        }
        answer
    }

    /// A look-up whose answer is not recorded.
    fn remote<T>(&self, ask: impl FnOnce() -> LookUpResult<T>) -> LookUpResult<T> {
        self.recorded.borrow_mut().has_other_look_ups = true;
        self.send(ask)
    }

    fn send<T>(&self, ask: impl FnOnce() -> LookUpResult<T>) -> LookUpResult<T> {
        self.recorded.borrow_mut().read_outside = true;
        self.record_failure(match self.evaluator.read_from {
            ReadFrom::Memory | ReadFrom::Replay(_) => Err(world::Error::Unavailable("the network")),
            _ => ask(),
        })
    }

    fn read(
        &self,
        api: &ApiType,
        selection: Selection,
        ask: impl FnOnce() -> LookUpResult<Vec<Value>>,
    ) -> LookUpResult<Vec<Value>> {
        let cached = match &self.evaluator.read_from {
            ReadFrom::Cache { cache, .. } | ReadFrom::Replay(cache) => cache(&selection),
            _ => None,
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
        let objects = match cached {
            Some(objects) => objects,
            None => self.send(|| ask().map_err(explain))?,
        };
        let mut recorded = self.recorded.borrow_mut();
        recorded.read_outside = true;
        recorded.reads.push(Read {
            selection,
            objects: objects.clone(),
            is_cached,
        });
        Ok(objects)
    }
}

impl World for RecordingWorld<'_> {
    fn now(&self) -> Timestamp {
        self.recorded.borrow_mut().read_clock = true;
        self.seed_and_clock.clock
    }

    fn random_seed(&self) -> u64 {
        let mut recorded = self.recorded.borrow_mut();
        let input = [
            self.seed_and_clock.seed.to_be_bytes().as_slice(),
            &recorded.draws.to_be_bytes(),
        ]
        .concat();
        recorded.draws += 1;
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

    fn check_deadline(&self) -> LookUpResult<()> {
        self.record_failure(self.world.check_deadline())
    }

    fn attribute_to(&self, policy: &pintle_policy::Id) {
        self.world.attribute_to(policy);
    }

    fn types(&self, pattern: &TypePattern) -> LookUpResult<Vec<ApiType>> {
        let types = self.record_failure(self.world.types(pattern))?;
        if types.is_empty() {
            self.recorded.borrow_mut().failed_read = Some(world::Error::UnknownType(pattern.to_string()).to_string());
        }
        Ok(types)
    }

    fn schema(&self, kind: &Gvk) -> LookUpResult<Option<Value>> {
        self.record_failure(self.world.schema(kind))
    }

    fn namespace(&self, name: &str) -> LookUpResult<Value> {
        self.record_failure(match self.evaluator.read_from {
            ReadFrom::Memory | ReadFrom::Replay(_) | ReadFrom::Cache { namespaces: true, .. } => {
                self.world.namespace(name)
            }
            _ => self.world.get(&types::namespaces(), "", name).map(Value::from),
        })
    }

    fn roles(&self, user: &Value) -> LookUpResult<Roles> {
        self.record_failure(self.world.roles(user))
    }

    fn get(&self, api: &ApiType, namespace: &str, name: &str) -> LookUpResult<Option<Value>> {
        if !api.subresource.is_empty() || name.is_empty() {
            return self.remote(|| self.world.get(api, namespace, name));
        }
        let selection = Selection {
            name: name.into(),
            ..Selection::new(api.gvk(), namespace)
        };
        let get = || Ok(self.world.get(api, namespace, name)?.into_iter().collect());
        Ok(self.read(api, selection, get)?.pop())
    }

    fn config_map(&self, namespace: &str, name: &str) -> LookUpResult<Option<Value>> {
        self.remote(|| match self.evaluator.read_from {
            ReadFrom::Server => self.world.get(&types::config_maps(), namespace, name),
            _ => self.world.config_map(namespace, name),
        })
    }

    fn list_named(
        &self,
        api: &ApiType,
        namespace: &str,
        selector: &Selector,
        names: &Names,
    ) -> LookUpResult<Vec<Value>> {
        let list = || self.world.list_named(api, namespace, selector, names);
        if !api.subresource.is_empty() {
            return self.remote(list);
        }
        let selection = Selection {
            labels: selector.query().into(),
            names: names.clone(),
            ..Selection::new(api.gvk(), namespace)
        };
        let mut objects = self.read(api, selection, list)?;
        objects.retain(|object| selector.matches(object.labels()));
        Ok(objects)
    }

    fn call(&self, path: &ApiPath, body: Option<&Value>) -> LookUpResult<Value> {
        self.remote(|| self.world.call(path, body))
    }

    fn authorize(&self, spec: &Value) -> LookUpResult<Value> {
        self.remote(|| self.world.authorize(spec))
    }

    fn http(&self, call: &HttpCall) -> LookUpResult<HttpAnswer> {
        self.remote(|| self.world.http(call))
    }

    fn addresses(&self, host: &str) -> LookUpResult<Vec<std::net::IpAddr>> {
        self.remote(|| self.world.addresses(host))
    }

    fn global_context(&self, name: &str, projection: &str) -> LookUpResult<Value> {
        self.remote(|| self.world.global_context(name, projection))
    }

    fn image(&self, reference: &str, access: &pintle_policy::signing::Access) -> LookUpResult<Value> {
        self.remote(|| self.world.image(reference, access))
    }

    fn verifiers(&self, request: &Request) -> Vec<Entry> {
        self.world.verifiers(request)
    }
}
