//! A cluster in memory, with Pintle's processes on it.

mod connection;
mod server;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use connection::{Connection, merged};
use jiff::Timestamp;
use parking_lot::Mutex;
use pintle_background::store::{Error, Reason};
use pintle_background::{Handover, Id, Options, Recorder, run_background, run_cleanup};
use pintle_engine::Request;
use pintle_policy::matcher::{ApiType, Operation};
use pintle_policy::{Policy, PolicySet};
use pintle_value::{Str, Value, json, yaml};
use server::Server;
pub(crate) use server::Written;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

pub(crate) const BACKGROUND: &str = "system:serviceaccount:kyverno:kyverno-background-controller";
const TYPES: [(&str, &str, &str); 3] =
    [("v1", "ConfigMap", "configmaps"), ("v1", "Secret", "secrets"), ("example.com/v1", "Board", "boards")];

pub(crate) struct Cluster {
    pub(crate) server: Mutex<Server>,
    pub(crate) weather: Mutex<Weather>,
    /// The messages of the events that tell of failures.
    pub(crate) failures: Mutex<Vec<String>>,
    pub(crate) options: Mutex<Options>,
    policies: watch::Sender<Arc<PolicySet>>,
    webhook: Mutex<Option<(Recorder, Connection)>>,
    leader: Mutex<Option<(AbortOnDropHandle<()>, Connection)>>,
    handover: Handover,
    /// Wakes the watches in the order in which they began to wait, which keeps a history repeatable.
    changed: Notify,
    began: Instant,
    uids: AtomicU64,
}

/// What goes wrong between Pintle and the API server.
pub(crate) struct Weather {
    pub(crate) rng: fastrand::Rng,
    /// The chance, in percent, that a call fails, that its answer is lost, and that a watch breaks.
    pub(crate) faults: u8,
    pub(crate) longest_latency_ms: u64,
    pub(crate) watch_lag: Duration,
    /// Verbs and kinds.
    pub(crate) denied: Vec<(&'static str, &'static str)>,
    /// Failures for the next calls with these verbs and kinds.
    pub(crate) scripted: Vec<(&'static str, &'static str, Reason)>,
    /// Whether a later webhook refuses users' writes.
    pub(crate) refusing: bool,
    pub(crate) calls: BTreeMap<(&'static str, Str), usize>,
}

impl Weather {
    fn strikes(&mut self) -> bool {
        self.faults > 0 && self.rng.u8(..100) < self.faults
    }
}

/// What the webhook made of a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Admission {
    Recorded,
    Delayed,
    Unseen,
}

impl Cluster {
    /// With no process running yet.
    pub(crate) fn new(seed: u64) -> Arc<Self> {
        // For the jitter of retries.
        fastrand::seed(seed);
        let weather = Weather {
            rng: fastrand::Rng::with_seed(seed),
            faults: 0,
            longest_latency_ms: 2,
            watch_lag: Duration::ZERO,
            denied: Vec::new(),
            scripted: Vec::new(),
            refusing: false,
            calls: BTreeMap::new(),
        };
        // With a fixed key, names and so the order of lists depend on the seed alone.
        let mut key = object("Secret", "kyverno/pintle-background-key", json!({"data": {"key": "A".repeat(44)}}));
        key.set(&["metadata", "uid"], "key");
        let mut server = Server::default();
        server.objects.insert(Id::of(&key), key);
        Arc::new(Self {
            server: Mutex::new(server),
            weather: Mutex::new(weather),
            failures: Mutex::default(),
            options: Mutex::default(),
            policies: watch::Sender::default(),
            webhook: Mutex::default(),
            leader: Mutex::default(),
            handover: Handover::default(),
            changed: Notify::new(),
            began: Instant::now(),
            uids: AtomicU64::new(1),
        })
    }

    /// With one process running, and these documents applied.
    pub(crate) async fn with(documents: &str) -> Arc<Self> {
        let cluster = Self::new(0);
        cluster.start_webhook(true);
        cluster.start_leader();
        cluster.load(documents).await;
        cluster
    }

    /// Applies documents, and lets the work settle.
    pub(crate) async fn load(&self, documents: &str) {
        for document in yaml::parse_all(documents).unwrap() {
            self.apply(&document).await;
        }
        pass(5).await;
    }

    pub(crate) fn start_webhook(self: &Arc<Self>, beside_leader: bool) {
        let connection = Connection::new(self, "admission");
        let handover = if beside_leader { self.handover.clone() } else { Handover::default() };
        let recorder = Recorder::new(Arc::new(connection.clone()), self.options.lock().clone(), handover);
        self.kill_webhook();
        *self.webhook.lock() = Some((recorder, connection));
    }

    pub(crate) fn start_leader(self: &Arc<Self>) {
        let (connection, options) = (Connection::new(self, BACKGROUND), self.options.lock().clone());
        let work =
            run_background(Arc::new(connection.clone()), self.policies.subscribe(), options, self.handover.clone());
        self.kill_leader();
        *self.leader.lock() = Some((AbortOnDropHandle::new(tokio::spawn(work)), connection));
    }

    pub(crate) fn start_cleanup(self: &Arc<Self>) -> AbortOnDropHandle<()> {
        let store = Arc::new(Connection::new(self, "cleanup"));
        AbortOnDropHandle::new(tokio::spawn(run_cleanup(store, self.policies.subscribe(), self.options.lock().clone())))
    }

    pub(crate) fn kill_webhook(&self) {
        self.webhook.lock().take().inspect(|(_, connection)| connection.dead.store(true, Ordering::Relaxed));
    }

    pub(crate) fn kill_leader(&self) {
        self.leader.lock().take().inspect(|(_, connection)| connection.dead.store(true, Ordering::Relaxed));
    }

    pub(crate) fn get(&self, id: &Id) -> Option<Value> {
        self.server.lock().objects.get(id).cloned()
    }

    /// Null if there is none.
    pub(crate) fn read(&self, kind: &str, path: &str) -> Value {
        self.get(&id(kind, path)).into()
    }

    pub(crate) fn all(&self, kind: &str) -> Vec<Value> {
        self.server.lock().objects.values().filter(|object| object.kind() == kind).cloned().collect()
    }

    pub(crate) fn calls(&self, verb: &'static str, kind: &str) -> usize {
        self.weather.lock().calls.get(&(verb, kind.into())).copied().unwrap_or_default()
    }

    /// Creates an object, or merges the document into it.
    pub(crate) async fn apply(&self, document: &Value) -> Admission {
        self.edit("user", &Id::of(document), |old| Some(merged(old.into(), document))).await
    }

    pub(crate) async fn delete(&self, id: &Id) -> Admission {
        self.edit("user", id, |_| None).await
    }

    /// As the API server does, starts again from admission if the object changes meanwhile.
    pub(crate) async fn edit(
        &self,
        user: &'static str,
        id: &Id,
        edit: impl Fn(Option<Value>) -> Option<Value>,
    ) -> Admission {
        loop {
            let old = self.get(id);
            match self.write(user, id.clone(), old.clone(), edit(old), false).await {
                Ok((_, admission)) => return admission,
                Err(error) if error.reason == Reason::Invalid => return Admission::Unseen,
                Err(_) => {}
            }
        }
    }

    async fn write(
        &self,
        user: &'static str,
        id: Id,
        old: Option<Value>,
        new: Option<Value>,
        dry_run: bool,
    ) -> Result<(Value, Admission), Error> {
        let new = new.map(|new| self.complete(new, old.as_ref()));
        if dry_run {
            return Ok((new.into(), Admission::Unseen));
        }
        let written = Written { user, id, old, new };
        let admission = self.admit(&written).await;
        if user == "user" && self.weather.lock().refusing {
            return Err(Error::new(Reason::Invalid, "refused"));
        }
        let is_policy = written.id.kind.ends_with("Policy");
        let stored = self.server.lock().commit(written)?;
        self.changed.notify_waiters();
        if is_policy {
            self.publish();
        }
        Ok((stored, admission))
    }

    /// Fills in what the server assigns and defaults.
    fn complete(&self, mut new: Value, old: Option<&Value>) -> Value {
        let fresh = json!({"metadata": {"uid": format!("uid-{}", self.uids.fetch_add(1, Ordering::Relaxed)), "creationTimestamp": format!("{:.0}", self.now())}});
        let before = old.unwrap_or(&fresh);
        for key in ["uid", "creationTimestamp"] {
            new.set(&["metadata", key], &before["metadata"][key]);
        }
        if !new["spec"].is_null() {
            new.set(&["metadata", "generation"], before.generation() + i64::from(before["spec"] != new["spec"]));
        }
        if new.kind() == "Secret" && new["type"].is_null() {
            new.set(&["type"], "Opaque");
        }
        for map in ["labels", "annotations"] {
            if new["metadata"][map].entries().len() == 0 {
                new.unset(&["metadata", map]);
            }
        }
        new
    }

    async fn admit(&self, Written { user, id, old, new }: &Written) -> Admission {
        let served = TYPES.iter().find(|served| served.1 == id.kind && id.namespace != "kyverno");
        let (Some(served), Some((recorder, world))) = (served, self.webhook.lock().clone()) else {
            return Admission::Unseen;
        };
        let api = ApiType::new(served.0, served.1, served.2, true);
        let request = match (old.clone(), new.clone()) {
            (None, None) => return Admission::Unseen,
            (None, Some(new)) => Request::new(Operation::Create, api, new),
            (Some(old), Some(new)) => Request::new(Operation::Update, api, new).with_old_object(old),
            (Some(old), None) => Request::new(Operation::Delete, api, old),
        };
        let policies = Arc::clone(&self.policies.borrow());
        let work = recorder.select(&policies, &request.with_user(json!({"username": user})), &world);
        let warning = match work {
            Some(work) => recorder.record(work).await,
            None => None,
        };
        self.latency().await;
        if warning.is_some() { Admission::Delayed } else { Admission::Recorded }
    }

    fn publish(&self) {
        let (server, known) = (self.server.lock(), Arc::clone(&self.policies.borrow()));
        let compile = |document: &Value| {
            let same = |policy: &&Arc<Policy>| {
                (policy.source.uid(), policy.source.generation()) == (document.uid(), document.generation())
            };
            known.policies().iter().find(same).cloned().or_else(|| Policy::compile(document).map(Arc::new))
        };
        let policies = server.objects.values().filter(|object| object.kind().ends_with("Policy")).filter_map(compile);
        self.policies.send_replace(Arc::new(PolicySet::new(policies.collect(), Vec::new())));
    }

    async fn latency(&self) {
        let milliseconds = {
            let weather = &mut *self.weather.lock();
            weather.rng.u64(..=weather.longest_latency_ms)
        };
        sleep(Duration::from_millis(milliseconds)).await;
    }

    fn now(&self) -> Timestamp {
        "2026-03-01T10:00:10Z".parse::<Timestamp>().unwrap() + self.began.elapsed()
    }
}

pub(crate) async fn pass(seconds: u64) {
    sleep(Duration::from_secs(seconds)).await;
}

/// `path` is `namespace/name`, or the name of a cluster-wide policy.
pub(crate) fn id(kind: &str, path: &str) -> Id {
    let (namespace, name) = path.split_once('/').unwrap_or(("", path));
    let policy = pintle_policy::Kind::named(kind).map(pintle_policy::Kind::api_version);
    Id::new(policy.or(TYPES.iter().find(|it| it.1 == kind).map(|it| it.0)).unwrap(), kind, namespace, name)
}

pub(crate) fn object(kind: &str, path: &str, content: Value) -> Value {
    let Id { api_version, kind, namespace, name } = id(kind, path);
    merged(
        json!({"apiVersion": api_version, "kind": kind, "metadata": {"namespace": namespace, "name": name}}),
        &content,
    )
}
