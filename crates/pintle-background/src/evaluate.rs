//! Runs the engine in a world that notes what a rule reads, and whose randomness and clock can be repeated.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use pintle_engine::world::{self, ApiPath, HttpAnswer, HttpCall, Options, Roles};
use pintle_engine::{Outcome, Request, Status, World};
use pintle_policy::matcher::{ApiType, Selector, TypePattern};
use pintle_policy::{Entry, Phase};
use pintle_value::{Gvk, Str, Value};
use tokio::time::Instant;

use crate::Id;
use crate::api::Api;
use crate::follow::{Follows, Read};
use crate::store::{Error, Query, Reason, remedy};

/// Where objects are read from.
#[derive(Clone)]
pub(crate) enum Reach {
    /// Nowhere: only what the world holds in memory can be read.
    Memory,
    Server,
    /// Followed sources from memory, and the rest from the server.
    Sources(Arc<Follows>),
    /// Watched lists from memory, and the rest from the server.
    Targets(Arc<Follows>),
}

/// What would otherwise differ between two evaluations. With the same, work that is done twice writes nothing new.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Chance {
    pub(crate) seed: u128,
    /// The real time if absent.
    pub(crate) clock: Option<Timestamp>,
}

/// What a rule came to, and on what grounds.
#[derive(Debug, Default)]
pub(crate) struct Evaluated {
    pub(crate) outcomes: Vec<Outcome>,
    pub(crate) reads: Vec<Read>,
    /// Whether it depended on anything but the request and the trigger's Namespace.
    pub(crate) outside: bool,
    /// A read that failed and may yet succeed. The rule may have carried on with a default.
    pub(crate) trouble: Option<String>,
    pub(crate) elapsed: Duration,
    pub(crate) seed: u128,
    /// The time that it was told, if it asked.
    pub(crate) clock: Option<Timestamp>,
}

impl Evaluated {
    pub(crate) fn passed(&self) -> bool {
        self.outcomes.iter().any(|outcome| outcome.status() == Status::Pass)
    }

    /// The first error of the rule, as worth retrying only if a read failed.
    pub(crate) fn error(&self) -> Option<Error> {
        self.first(&[Status::Error])
    }

    /// For a rule that changes things, `fail` also means that it could not.
    pub(crate) fn failure(&self) -> Result<(), Error> {
        self.first(&[Status::Error, Status::Fail]).map_or(Ok(()), Err)
    }

    fn first(&self, statuses: &[Status]) -> Option<Error> {
        let outcome = self.outcomes.iter().find(|outcome| statuses.contains(&outcome.status()))?;
        let reason = if self.trouble.is_some() { Reason::Unavailable } else { Reason::Invalid };
        Some(Error::new(reason, outcome.verdict.message.as_str()))
    }

    /// The objects that it asked for by name, and that do not exist.
    pub(crate) fn missing(&self) -> impl Iterator<Item = Id> {
        self.reads.iter().filter(|read| read.objects.is_empty()).filter_map(|read| read.query.id())
    }
}

pub(crate) async fn evaluate(
    api: &Api,
    entry: &Arc<Entry>,
    request: &Request,
    reach: Reach,
    chance: Chance,
) -> Result<Evaluated, Error> {
    let (entry, request, started) = (Arc::clone(entry), request.clone(), Instant::now());
    let (sender, receiver) = tokio::sync::oneshot::channel();
    api.evaluate(Box::new(move |world| {
        let observed = Observed::new(world, &entry, reach, chance);
        let outcomes = pintle_engine::evaluate([&*entry], &request, &observed).outcomes;
        let _ = sender.send(Evaluated { outcomes, ..observed.seen.into_inner() });
    }))
    .await;
    let evaluated = receiver.await.map_err(|_| Error::new(Reason::Unavailable, "the evaluation was cut short"))?;
    Ok(Evaluated { elapsed: started.elapsed(), seed: chance.seed, ..evaluated })
}

/// Whether a rule may have work to do for a request, as far as can be told without waiting for anything.
pub(crate) fn may_apply(entry: &Entry, request: &Request, world: &dyn World) -> bool {
    let observed = Observed::new(world, entry, Reach::Memory, Chance::default());
    let outcomes = pintle_engine::probe([entry], request, &observed);
    let reported = |outcome: &Outcome| outcome.status() != Status::Skip || !outcome.verdict.exceptions.is_empty();
    outcomes.iter().any(reported) || observed.seen.borrow().outside
}

struct Observed<'a> {
    world: &'a dyn World,
    role: &'static str,
    reach: Reach,
    chance: Chance,
    draws: Cell<u64>,
    seen: RefCell<Evaluated>,
}

impl<'a> Observed<'a> {
    fn new(world: &'a dyn World, entry: &Entry, reach: Reach, chance: Chance) -> Self {
        let role = if entry.rule.action.phase() == Phase::Delete { "cleanup" } else { "background" };
        Self { world, role, reach, chance, draws: Cell::new(0), seen: RefCell::default() }
    }

    fn note<T>(&self, answer: Result<T, world::Error>) -> Result<T, world::Error> {
        use world::Error::{Confined, NotFound, Path};
        if let Some(error) =
            answer.as_ref().err().filter(|it| !matches!(it, NotFound(_) | Confined { .. } | Path { .. }))
        {
            self.seen.borrow_mut().trouble = Some(error.to_string());
        }
        answer
    }

    fn remote<T>(&self, ask: impl FnOnce() -> Result<T, world::Error>) -> Result<T, world::Error> {
        self.seen.borrow_mut().outside = true;
        self.note(if let Reach::Memory = self.reach { Err(world::Error::Unavailable("the network")) } else { ask() })
    }

    fn read(
        &self,
        api: &ApiType,
        query: Query,
        ask: impl FnOnce() -> Result<Vec<Value>, world::Error>,
    ) -> Answer<Vec<Value>> {
        let read = self.remote(|| {
            let cached = match &self.reach {
                Reach::Sources(follows) => follows.source(&query),
                Reach::Targets(follows) => follows.targets(&query),
                Reach::Memory | Reach::Server => None,
            };
            let verb = if query.name.is_empty() { "list" } else { "get" };
            let explain = |error| match error {
                world::Error::Forbidden(cause) => {
                    world::Error::Forbidden(format!("{cause}; {}", remedy(self.role, verb, api)))
                }
                world::Error::NotFound(cause) => world::Error::Failed(cause),
                error => error,
            };
            cached.map_or_else(|| Ok(Read { objects: ask().map_err(explain)?, query, cached: None }), Ok)
        })?;
        self.seen.borrow_mut().reads.push(read.clone());
        Ok(read.objects)
    }
}

type Answer<T> = Result<T, world::Error>;

impl World for Observed<'_> {
    fn now(&self) -> Timestamp {
        *self.seen.borrow_mut().clock.get_or_insert_with(|| self.chance.clock.unwrap_or_else(|| self.world.now()))
    }

    fn random_seed(&self) -> u64 {
        let draw = self.draws.replace(self.draws.get() + 1);
        let input = [self.chance.seed.to_be_bytes().as_slice(), &draw.to_be_bytes()].concat();
        let digest = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, &input);
        digest.as_ref().first_chunk().copied().map(u64::from_be_bytes).unwrap_or_default()
    }

    fn options(&self) -> &Options {
        self.world.options()
    }

    fn verifiers(&self, request: &pintle_engine::Request) -> Vec<pintle_policy::Entry> {
        self.world.verifiers(request)
    }

    fn check_deadline(&self) -> Answer<()> {
        self.note(self.world.check_deadline())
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
        self.note(self.world.namespace(name))
    }

    fn roles(&self, user: &Value) -> Answer<Roles> {
        self.note(self.world.roles(user))
    }

    fn get(&self, api: &ApiType, namespace: &str, name: &str) -> Answer<Option<Value>> {
        if !api.subresource.is_empty() || name.is_empty() {
            return self.remote(|| self.world.get(api, namespace, name));
        }
        let query = Query { name: name.into(), ..Query::new(api.gvk(), namespace) };
        Ok(self.read(api, query, || Ok(self.world.get(api, namespace, name)?.into_iter().collect()))?.pop())
    }

    fn config_map(&self, namespace: &str, name: &str) -> Answer<Option<Value>> {
        self.remote(|| self.world.config_map(namespace, name))
    }

    fn list(&self, api: &ApiType, namespace: &str, selector: &Selector) -> Answer<Vec<Value>> {
        if !api.subresource.is_empty() {
            return self.remote(|| self.world.list(api, namespace, selector));
        }
        let query = Query { labels: Str::from(selector.query()), ..Query::new(api.gvk(), namespace) };
        let mut objects = self.read(api, query, || self.world.list(api, namespace, selector))?;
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
}
