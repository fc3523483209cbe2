//! The world in which the engine evaluates policies on a real cluster.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures::{FutureExt, Stream, TryStreamExt, future, stream};
use jiff::Timestamp;
use parking_lot::Mutex;
use pintle_engine::trace::Trace;
use pintle_engine::world::{
    ApiPath, Error, Finding, HttpAnswer, HttpCall, Names, Options, Roles, Verification, verifiers_in,
};
use pintle_engine::{Request, World};
use pintle_policy::matcher::{ApiType, Selector, TypePattern};
use pintle_policy::signing::Access;
use pintle_policy::{Entry, Id};
use pintle_value::image::Reference;
use pintle_value::{Gvk, Value};
use tokio::time::Instant;

use crate::budget::Reservation;
use crate::registries::{Answer, Registries};
use crate::{Cluster, Config, Query, types};

/// The cluster as one evaluation sees it. What is not in memory is waited for on the calling thread, up to a deadline.
pub struct Live {
    cluster: Cluster,
    config: Arc<Config>,
    deadline: Instant,
    /// The first Namespace that was asked for, which each rule may ask for again.
    namespace: OnceLock<Value>,
    pub(crate) waiting: Waiting,
    /// The policy that is looking things up.
    policy: Mutex<Option<Id>>,
    /// For the answers so far, which the engine remembers until the evaluation ends.
    memory: Mutex<Vec<Arc<Reservation>>>,
    trace: Option<Trace>,
}

/// How an evaluation waits for a look-up.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Waiting {
    OnThread,
    /// The API server is in memory and answers at once. The runtime may have only this thread.
    Never,
}

impl Live {
    pub(crate) fn new(cluster: Cluster, timeout: Duration, waiting: Waiting) -> Self {
        let deadline = Instant::now() + timeout;
        let (namespace, policy, memory) = Default::default();
        Self {
            config: cluster.config(),
            cluster,
            deadline,
            namespace,
            waiting,
            policy,
            memory,
            trace: None,
        }
    }

    /// From now on, records the steps of the rules that are evaluated.
    pub fn start_trace(&mut self) {
        self.trace = Some(Trace::default());
    }

    /// The configuration as it was when the evaluation began.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// Blocks until the call ends or the deadline passes. On a thread of the async runtime, the runtime first moves that
    /// thread's other tasks to another one.
    pub(crate) fn wait<T, E: Into<Error>>(&self, call: impl Future<Output = Result<T, E>>) -> Result<T, Error> {
        let shared = &self.cluster.shared;
        if self.waiting == Waiting::Never {
            let _runtime = shared.runtime.enter();
            let answer = tokio::task::unconstrained(call).now_or_never();
            return answer
                .ok_or_else(|| Error::Failed("the answer to a look-up is not ready".into()))?
                .map_err(Into::into);
        }
        let _slot = self.cluster.look_ups.slots.take(self.policy.lock().as_ref())?;
        let deadline = self.deadline.min(Instant::now() + shared.options.call_timeout);
        let call = async { tokio::time::timeout_at(deadline, call).await };
        tokio::task::block_in_place(|| shared.runtime.block_on(call))
            .map_err(|_| Error::Deadline)?
            .map_err(Into::into)
    }

    /// Reads from the API server, together with the evaluations that have the same `key`.
    fn read<S>(&self, key: String, open: impl Fn() -> S) -> Result<Vec<Value>, Error>
    where
        S: Stream<Item = Result<Value, crate::Error>>,
    {
        let answer = self.wait(self.cluster.look_ups.read(key, open))?;
        self.hold(answer.memory);
        Ok(Arc::unwrap_or_clone(answer.values))
    }

    /// Charges an answer that no other evaluation shares.
    async fn charge(&self, answer: &Value) -> Result<(), Error> {
        self.hold(Arc::new(self.cluster.look_ups.charge(answer).await?));
        Ok(())
    }

    fn hold(&self, memory: Arc<Reservation>) {
        if memory.bytes() > 0 {
            self.memory.lock().push(memory);
        }
    }

    /// Stays on this thread if the answer is in memory.
    fn ask_registries<'a, T>(&'a self, ask: impl FnOnce(&'a dyn Registries) -> Answer<'a, T>) -> Result<T, Error> {
        let registries = self.cluster.options().registries.as_deref();
        let mut answer = ask(registries.ok_or(Error::Unavailable("the image registry"))?);
        let ready = {
            let _runtime = self.cluster.shared.runtime.enter();
            (&mut answer).now_or_never()
        };
        ready.unwrap_or_else(|| self.wait(answer))
    }
}

impl World for Live {
    fn now(&self) -> Timestamp {
        self.cluster.client().now()
    }

    fn random_seed(&self) -> u64 {
        rand::random()
    }

    fn options(&self) -> &Options {
        &self.config.options
    }

    fn trace(&self) -> Option<&Trace> {
        self.trace.as_ref()
    }

    fn check_deadline(&self) -> Result<(), Error> {
        if Instant::now() < self.deadline {
            Ok(())
        } else {
            Err(Error::Deadline)
        }
    }

    fn attribute_to(&self, policy: &Id) {
        *self.policy.lock() = Some(policy.clone());
    }

    fn types(&self, pattern: &TypePattern) -> Result<Vec<ApiType>, Error> {
        let known = self.cluster.discovery().types(pattern);
        if known.is_empty() && self.waiting == Waiting::OnThread {
            return self.wait(self.cluster.discovery().resolve(pattern));
        }
        Ok(known)
    }

    fn schema(&self, kind: &Gvk) -> Result<Option<Value>, Error> {
        // A CRD's group always has a dot.
        if !kind.group.contains('.') {
            return Ok(None);
        }
        let Some(api) = self.types(&TypePattern::kind(&kind.api_version(), &kind.kind))?.pop() else {
            return Ok(None);
        };
        self.wait(self.cluster.discovery().schema(&api))
    }

    fn addresses(&self, host: &str) -> Result<Vec<std::net::IpAddr>, Error> {
        self.wait(async {
            let found = tokio::net::lookup_host((host, 0)).await;
            let found = found.map_err(|cause| Error::Failed(format!("lookup {host}: {cause}")))?;
            Ok::<_, Error>(found.map(|address| address.ip()).collect())
        })
    }

    fn namespace(&self, name: &str) -> Result<Value, Error> {
        if let Some(known) = self.namespace.get().filter(|known| known.name() == name) {
            return Ok(known.clone());
        }
        match self
            .cluster
            .namespaces()
            .get("", name)
            .map(|serialized| serialized.unpack())
        {
            Some(namespace) => {
                self.namespace.get_or_init(|| namespace.clone());
                Ok(namespace)
            }
            // It may have been made a moment ago.
            None => self.get(&types::namespaces(), "", name).map(Value::from),
        }
    }

    fn roles(&self, user: &Value) -> Result<Roles, Error> {
        if user.entries().len() == 0 {
            return Ok(Roles::default());
        }
        let bindings = self.cluster.shared.bindings();
        if !bindings.is_synced() {
            self.wait(async {
                bindings.synced().await;
                Ok::<_, Error>(())
            })?;
        }
        Ok(bindings.roles(user))
    }

    fn get(&self, api: &ApiType, namespace: &str, name: &str) -> Result<Option<Value>, Error> {
        let get = || stream::once(self.cluster.client().get(api, namespace, name)).map_ok(Value::from);
        let found = self.read(format!("get {api:?} {namespace:?} {name:?}"), get)?.pop();
        Ok(found.filter(|object| !object.is_null()))
    }

    fn config_map(&self, namespace: &str, name: &str) -> Result<Option<Value>, Error> {
        let shared = &self.cluster.shared;
        if shared.options.cache_config_maps
            && let Some(cached) = shared.config_maps().get(namespace, name).flatten()
        {
            return Ok(Some(cached.object));
        }
        self.get(&types::config_maps(), namespace, name)
    }

    fn list_named(
        &self,
        api: &ApiType,
        namespace: &str,
        selector: &Selector,
        names: &Names,
    ) -> Result<Vec<Value>, Error> {
        let query = Query::labelled(selector.query());
        let is_wanted = |object: &Value| future::ready(names.matches(object) && selector.matches(object.labels()));
        let list = || {
            self.cluster
                .client()
                .stream(api, namespace, &query)
                .try_filter(is_wanted)
        };
        self.read(format!("list {api:?} {namespace:?} {selector:?} {names:?}"), list)
    }

    fn call(&self, path: &ApiPath, body: Option<&Value>) -> Result<Value, Error> {
        let call = || {
            self.cluster
                .client()
                .call(path, body, self.cluster.options().max_response)
        };
        if body.is_none() {
            return Ok(self
                .read(format!("call {path}"), || stream::once(call()))?
                .pop()
                .unwrap_or_default());
        }
        self.wait(async {
            let answer = call().await?;
            self.charge(&answer).await.map(|()| answer)
        })
    }

    fn http(&self, call: &HttpCall) -> Result<HttpAnswer, Error> {
        self.wait(async {
            let answer = self.cluster.options().outbound.call(call).await?;
            self.charge(&answer.body).await.map(|()| answer)
        })
    }

    fn global_context(&self, name: &str, projection: &str) -> Result<Value, Error> {
        let read = || self.cluster.global_context().get(name, projection);
        read().now_or_never().unwrap_or_else(|| self.wait(read()))
    }

    fn image(&self, reference: &str, access: &Access) -> Result<Value, Error> {
        self.ask_registries(|registries| registries.image(reference, access, self.cluster.client()))
    }

    fn digest(&self, image: &Reference, access: &Access) -> Result<String, Error> {
        self.ask_registries(|registries| registries.digest(image, access, self.cluster.client()))
    }

    fn verify(&self, verification: &Verification) -> Result<Finding, Error> {
        self.ask_registries(|registries| registries.verify(verification, self.cluster.client()))
    }

    fn verifiers(&self, request: &Request) -> Vec<Entry> {
        verifiers_in(&self.cluster.policies().current(), request)
    }

    fn authorize(&self, spec: &Value) -> Result<Value, Error> {
        let review = self.wait(
            self.cluster
                .client()
                .create(&types::access_reviews(), &Value::object([("spec", spec)])),
        )?;
        Ok(review["status"].clone())
    }
}
