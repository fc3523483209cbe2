//! One process's connection to the cluster, with all that can go wrong with it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, stream};
use jiff::Timestamp;
use pintle_background::store::{Call, Changes, Error, Evaluation, Page, Query, Reason};
use pintle_background::{Id, Notice, Store};
use pintle_engine::{World, world};
use pintle_policy::matcher::{ApiType, Selector, TypePattern};
use pintle_value::{Value, json};

use super::{Cluster, TYPES};

#[derive(Clone)]
pub(crate) struct Connection {
    cluster: Arc<Cluster>,
    user: &'static str,
    /// Once the process is killed, nothing that it still tries reaches the server.
    pub(super) dead: Arc<AtomicBool>,
    options: world::Options,
}

impl Connection {
    pub(super) fn new(cluster: &Arc<Cluster>, user: &'static str) -> Self {
        Self { cluster: Arc::clone(cluster), user, dead: Arc::default(), options: world::Options::default() }
    }

    async fn travel(&self) {
        self.cluster.latency().await;
        if self.dead.load(Ordering::Relaxed) {
            std::future::pending::<()>().await;
        }
    }

    /// Lets a call through or fails it, and notes it.
    fn gate(&self, verb: &'static str, kind: &str) -> Result<(), Error> {
        let mut weather = self.cluster.weather.lock();
        *weather.calls.entry((verb, kind.into())).or_default() += 1;
        if weather.denied.iter().any(|denied| (denied.0, denied.1) == (verb, kind)) {
            return Err(Error::new(Reason::Forbidden, format!("may not {verb} {kind}")));
        }
        if let Some(position) = weather.scripted.iter().position(|next| (next.0, next.1) == (verb, kind)) {
            return Err(Error::new(weather.scripted.remove(position).2, "scripted"));
        }
        match weather.strikes().then(|| weather.rng.u8(..4)) {
            Some(0) => Err(Error::new(Reason::Throttled(Duration::from_secs(1)), "429")),
            Some(1) if verb == "update" => Err(Error::new(Reason::Conflict, "409")),
            Some(_) => Err(Error::new(Reason::Unavailable, "500")),
            None => Ok(()),
        }
    }

    async fn perform(&self, call: Call<'_>) -> Result<Value, Error> {
        let (id, (verb, _)) = (call.id(), call.right());
        self.gate(verb, if id.name == "pintle-background-key" { "Key" } else { &id.kind })?;
        if let (Call::Create(review), "SelfSubjectAccessReview") = (call, id.kind.as_str()) {
            let asked = &review["spec"]["resourceAttributes"];
            let kind = TYPES.iter().find(|served| asked["resource"] == served.2).unwrap().1;
            let denied = self.cluster.weather.lock().denied.iter().any(|it| asked["verb"] == it.0 && it.1 == kind);
            return Ok(json!({"status": {"allowed": !denied}}));
        }
        let old = self.cluster.get(&id);
        let stored = || old.clone().ok_or_else(|| Error::new(Reason::NotFound, format!("{id} does not exist")));
        let expect = |uid: Option<&str>, version: Option<&str>| {
            let stored = stored()?;
            let holds =
                uid.is_none_or(|it| it == stored.uid()) && version.is_none_or(|it| it == stored.resource_version());
            if holds { Ok(()) } else { Err(Error::new(Reason::Conflict, format!("{id} has changed"))) }
        };
        let (old, new, dry_run) = match call {
            Call::Get(_) => return stored(),
            Call::Create(object) => (None, Some(object.clone()), false),
            Call::Replace { object, dry_run, .. } => {
                expect(object["metadata"]["uid"].as_str(), Some(object.resource_version()))?;
                (old, Some(object.clone()), dry_run)
            }
            Call::Apply { object, dry_run } => (old.clone(), Some(merged(old.into(), object)), dry_run),
            Call::PatchStatus { patch, .. } => (old.clone(), Some(merged(stored()?, patch)), false),
            Call::Delete { uid, version, .. } => expect(uid, version).map(|()| (old, None, false))?,
        };
        Ok(self.cluster.write(self.user, id, old, new, dry_run).await?.0)
    }

    fn read<T>(&self, verb: &'static str, api: &ApiType, read: impl FnOnce() -> T) -> Result<T, world::Error> {
        self.gate(verb, &api.kind).map(|()| read()).map_err(|error| match error.reason {
            Reason::Forbidden => world::Error::Forbidden(error.message),
            _ => world::Error::Failed(error.message),
        })
    }
}

pub(super) fn merged(mut base: Value, patch: &Value) -> Value {
    if patch.as_object().is_none() {
        return patch.clone();
    }
    for (key, value) in patch.entries() {
        match value {
            Value::Null => drop(base.unset(&[key])),
            value => base.set(&[key], merged(base[key.as_str()].clone(), value)),
        }
    }
    base
}

impl Store for Connection {
    fn now(&self) -> Timestamp {
        self.cluster.now()
    }

    fn types<'a>(&'a self, pattern: &'a TypePattern) -> BoxFuture<'a, Result<Vec<ApiType>, Error>> {
        std::future::ready(Ok(World::types(self, pattern).unwrap())).boxed()
    }

    fn call<'a>(&'a self, call: Call<'a>) -> BoxFuture<'a, Result<Value, Error>> {
        Box::pin(async move {
            self.travel().await;
            let answer = self.perform(call).await;
            self.travel().await;
            let lost = self.cluster.weather.lock().strikes();
            if lost { Err(Error::new(Reason::Unavailable, "the answer was lost")) } else { answer }
        })
    }

    fn list<'a>(&'a self, query: &'a Query, after: &'a str) -> BoxFuture<'a, Result<Page, Error>> {
        Box::pin(async move {
            self.travel().await;
            self.gate("list", &query.kind.kind)?;
            let page = self.cluster.server.lock().page(query, after);
            self.travel().await;
            page
        })
    }

    fn watch<'a>(&'a self, query: &'a Query, version: &'a str) -> BoxFuture<'a, Result<Changes, Error>> {
        Box::pin(async move {
            self.travel().await;
            self.gate("watch", &query.kind.kind)?;
            let (revision, server) = (version.parse::<usize>().unwrap(), self.cluster.server.lock());
            if revision < server.compacted {
                return Err(Error::new(Reason::Expired, "the resource version is too old"));
            }
            let state = (self.clone(), query.clone(), revision, server.compacted);
            let changes = stream::unfold(state, async |(this, query, mut revision, compacted)| {
                let change = loop {
                    let changed = this.cluster.changed.notified();
                    let next = this.cluster.server.lock().next_change(&query, &mut revision);
                    match next {
                        Some(change) => break change,
                        None => changed.await,
                    }
                };
                this.travel().await;
                let lag = this.cluster.weather.lock().watch_lag;
                tokio::time::sleep(lag).await;
                let dropped = this.cluster.weather.lock().strikes() || this.cluster.server.lock().compacted > compacted;
                (!dropped).then_some((Ok(change), (this, query, revision, compacted)))
            });
            Ok(changes.boxed())
        })
    }

    fn cached(&self, id: &Id) -> Option<Value> {
        self.cluster.get(id).filter(|_| self.cluster.weather.lock().rng.bool())
    }

    fn evaluate(&self, evaluation: Evaluation) -> BoxFuture<'_, ()> {
        self.travel().map(|()| evaluation(self)).boxed()
    }

    fn is_filtered(&self, _: &ApiType, object: &Value) -> bool {
        object.namespace() == "kube-system"
    }

    fn tell(&self, notice: Notice<'_>) {
        if let Notice::Failed { error, .. } = notice {
            self.cluster.failures.lock().push(error.message.clone());
        }
    }
}

impl World for Connection {
    fn now(&self) -> Timestamp {
        self.cluster.now()
    }

    fn random_seed(&self) -> u64 {
        self.cluster.weather.lock().rng.u64(..)
    }

    fn options(&self) -> &world::Options {
        &self.options
    }

    fn types(&self, pattern: &TypePattern) -> Result<Vec<ApiType>, world::Error> {
        Ok(TYPES.iter().map(|it| ApiType::new(it.0, it.1, it.2, true)).filter(|api| pattern.matches(api)).collect())
    }

    fn get(&self, api: &ApiType, namespace: &str, name: &str) -> Result<Option<Value>, world::Error> {
        self.read("get", api, || self.cluster.get(&Id::new(&api.api_version(), &api.kind, namespace, name)))
    }

    fn list(&self, api: &ApiType, namespace: &str, selector: &Selector) -> Result<Vec<Value>, world::Error> {
        let query = Query { kind: api.gvk(), namespace: namespace.into(), ..Query::default() };
        let mut objects = self.read("list", api, || self.cluster.server.lock().select(&query))?;
        objects.retain(|object| selector.matches(object.labels()));
        Ok(objects)
    }
}
