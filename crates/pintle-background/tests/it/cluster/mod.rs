//! A cluster in memory, with Pintle's processes on it. Users act one at a time.

mod faults;
mod kinds;
mod plane;
mod processes;
mod roles;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use faults::Faults;
pub(crate) use faults::{Crash, throttled, unavailable};
use jiff::Timestamp;
pub(crate) use kinds::{POLICIES, api, id, object};
use parking_lot::Mutex;
use pintle_background::{Id, Options};
use pintle_cluster::client::Deletion;
use pintle_cluster::{Client, Error};
use pintle_memory_server::{Connection, Scope, Server, Setup};
use pintle_policy::PolicySet;
use pintle_value::{Str, Value, json, yaml};
pub(crate) use plane::{Admission, Written};
use processes::{Running, Webhook};
use tokio::time::{Instant, sleep};

pub(crate) const HOME: &str = "kyverno";
pub(crate) const KEY: &str = "pintle-background-key";
pub(crate) const BACKGROUND: &str = "system:serviceaccount:kyverno:kyverno-background-controller";
const ADMISSION: &str = "system:serviceaccount:kyverno:kyverno-admission-controller";
const CLEANUP: &str = "system:serviceaccount:kyverno:kyverno-cleanup-controller";
/// Who reads a process's policies, namespaces and configuration, and always may.
const CACHES: &str = "system:serviceaccount:kyverno:caches";

pub(crate) struct Cluster {
    pub(crate) server: Server,
    pub(crate) faults: Mutex<Faults>,
    pub(crate) log: Mutex<Vec<Written>>,
    /// The messages of the events that tell of failures.
    pub(crate) failures: Arc<Mutex<Vec<String>>>,
    /// The objects that were given an event about why they are not in sync.
    pub(crate) stuck: Arc<Mutex<Vec<Id>>>,
    pub(crate) options: Mutex<Options>,
    /// The namespace whose PolicyExceptions count in the processes that start from now on.
    pub(crate) exceptions: Mutex<Option<Str>>,
    webhook: Mutex<Option<Webhook>>,
    leader: Mutex<Option<Running>>,
    /// What the webhook made of the last write by a user.
    admitted: Mutex<(Admission, Option<Arc<PolicySet>>)>,
    reviews: AtomicU64,
}

impl Cluster {
    /// With no process running yet. Its `resourceFilters` leave out `kube-system`.
    pub(crate) fn new(seed: u64) -> Arc<Self> {
        // For the jitter of retries.
        fastrand::seed(seed);
        let start = "2026-03-01T10:00:10Z".parse::<Timestamp>().unwrap();
        let began = Instant::now();
        let clock = Box::new(move || start + began.elapsed());
        let server = Server::new(Setup {
            clock,
            source: None,
            implies_namespaces: false,
        });
        kinds::serve(&server);
        let cluster = Arc::new(Self {
            server,
            faults: Mutex::new(Faults::new(seed)),
            log: Mutex::default(),
            failures: Arc::default(),
            stuck: Arc::default(),
            options: Mutex::default(),
            exceptions: Mutex::default(),
            webhook: Mutex::default(),
            leader: Mutex::default(),
            admitted: Mutex::new((Admission::Unseen, None)),
            reviews: AtomicU64::new(0),
        });
        // With a fixed key, names and so the order of lists depend on the seed alone.
        cluster.insert(object(
            "Secret",
            &format!("{HOME}/{KEY}"),
            json!({"data": {"key": "A".repeat(43) + "="}}),
        ));
        let filters = json!({"data": {"resourceFilters": "[*/*,kube-system,*] [*/*,kyverno,*]"}});
        cluster.insert(object("ConfigMap", "kyverno/kyverno", filters));
        cluster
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
    pub(crate) async fn load(self: &Arc<Self>, documents: &str) {
        for document in yaml::parse_all(documents).unwrap() {
            self.apply(&document).await;
        }
        pass(5).await;
    }

    /// Stores an object, and its namespace if need be, unseen by the webhook and the log.
    pub(crate) fn insert(&self, object: Value) {
        self.provide_namespace(object.namespace());
        self.server.insert(api(object.kind()), object);
    }

    pub(crate) fn provide_namespace(&self, name: &str) {
        if !name.is_empty() && self.read("Namespace", name).is_null() {
            self.insert(object("Namespace", name, json!({})));
        }
    }

    /// Null if there is none.
    pub(crate) fn get(&self, id: &Id) -> Value {
        self.server.get(api(&id.kind), &id.namespace, &id.name).unwrap()
    }

    pub(crate) fn read(&self, kind: &str, path: &str) -> Value {
        self.get(&id(kind, path))
    }

    pub(crate) fn all(&self, kind: &str) -> Vec<Value> {
        self.server.list(api(kind), Scope::default()).unwrap()
    }

    /// How often the roles have made a call, whatever came of it.
    pub(crate) fn calls(&self, verb: &'static str, kind: &str) -> usize {
        self.faults
            .lock()
            .calls
            .get(&(verb, kind.into()))
            .copied()
            .unwrap_or_default()
    }

    /// How many of the background controller's writes of this kind were stored.
    pub(crate) fn background_writes(&self, kind: &str) -> usize {
        let is_counted = |write: &&Written| write.user == BACKGROUND && write.id.kind == kind;
        self.log.lock().iter().filter(is_counted).count()
    }

    /// Whether an event has told of a failure in these words.
    pub(crate) fn has_failure(&self, words: &str) -> bool {
        self.failures.lock().iter().any(|failure| failure.contains(words))
    }

    /// The ConfigMaps in which sync lists what it has generated.
    pub(crate) fn ledgers(&self) -> Vec<Value> {
        let mut config_maps = self.all("ConfigMap");
        config_maps.retain(|config_map| config_map.name().starts_with("pintle-ledger"));
        config_maps
    }

    /// Makes the watches of a kind this late from now on.
    pub(crate) fn delay_watches(&self, kind: &'static str, lag: Duration) {
        self.faults.lock().watch_lag.insert(kind, lag);
    }

    /// A user's client, which has every right and meets no fault.
    pub(crate) fn client(self: &Arc<Self>, user: &str) -> Client {
        Connection::new(self.clone(), user).client()
    }

    /// Creates an object, in a new namespace if need be, or merges the document into it.
    pub(crate) async fn apply(self: &Arc<Self>, document: &Value) -> Admission {
        self.provide_namespace(document.namespace());
        let client = self.client("user");
        let written = self.write(&client, document).await;
        assert!(written.is_ok() || self.faults.lock().refusing, "{written:?}");
        if !document["status"].is_null() && self.get(&Id::of(document))["status"] != document["status"] {
            let status = api(document.kind()).with_subresource("status");
            client
                .merge(&status, document.namespace(), document.name(), document)
                .await
                .unwrap();
        }
        self.admitted.lock().0
    }

    /// Creates an object, or merges the document into it.
    pub(crate) async fn write(&self, client: &Client, document: &Value) -> Result<Value, Error> {
        let api = api(document.kind());
        let id = Id::of(document);
        match self.get(&id) {
            Value::Null => client.create(api, document).await,
            _ => client.merge(api, &id.namespace, &id.name, document).await,
        }
    }

    pub(crate) async fn delete(self: &Arc<Self>, id: &Id) {
        self.client("user")
            .delete(api(&id.kind), &id.namespace, &id.name, &Deletion::default())
            .await
            .unwrap();
    }
}

fn is_pintle(user: &str) -> bool {
    user.starts_with("system:serviceaccount:kyverno:")
}

pub(crate) async fn pass(seconds: u64) {
    sleep(Duration::from_secs(seconds)).await;
}
