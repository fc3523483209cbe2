//! The API server of a rehearsal. It holds what has been written, and reads everything else from the real cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock};

use anyhow::Context;
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use pintle_admission::preview::ResourceAttributes;
use pintle_background::Id;
use pintle_background::rehearsal::is_bookkeeping;
use pintle_cluster::{Cluster, Config, types};
use pintle_engine::world::Error;
use pintle_engine::{Request, Secrecy};
use pintle_memory_server::{Scope, Server, Setup, Source, Write, defaults, merge, write};
use pintle_policy::PolicySet;
use pintle_policy::matcher::{ApiType, TypePattern};
use pintle_value::{LAST_APPLIED, Str, Value, json};
use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::watch;

use crate::base_cluster::own_types;
use crate::{Admission, BaseCluster, Journal, Role, is_policy_or_exception};

pub struct Overlay {
    pub base: Arc<BaseCluster>,
    pub(crate) server: Server,
    pub(crate) journal: Mutex<Journal>,
    /// The manifests of the files.
    pub(crate) manifests: BTreeMap<Id, Value>,
    /// How many writes the roles have sent.
    pub(crate) writes: AtomicU64,
    policies: OnceLock<watch::Receiver<Arc<PolicySet>>>,
    config: OnceLock<watch::Receiver<Arc<Config>>>,
    /// The time of day, which moves only between the user's steps.
    now: Arc<Mutex<Timestamp>>,
    /// The namespaces that the user's objects are in.
    namespaces: Mutex<BTreeSet<Str>>,
    /// For each object, the masks of the evaluations that read a Secret and wrote the object. They are kept apart from the
    /// journal, because the diff of a later step also shows what an earlier one wrote.
    secrecies: Mutex<BTreeMap<Id, Vec<Secrecy>>>,
    admitted: UnboundedSender<Request>,
}

impl Overlay {
    /// Each write that policies may see is sent to `admitted`.
    pub(crate) fn new(base: BaseCluster, admitted: UnboundedSender<Request>) -> anyhow::Result<Self> {
        let base = Arc::new(base);
        let now = Arc::new(Mutex::new(Timestamp::now()));
        let clock = Arc::clone(&now);
        let source = base.is_live().then(|| Arc::clone(&base) as Arc<dyn Source>);
        let server = Server::new(Setup {
            clock: Box::new(move || *clock.lock()),
            source,
            implies_namespaces: !base.is_live(),
        });
        let mut overlay = Self {
            base,
            server,
            journal: Mutex::default(),
            manifests: BTreeMap::new(),
            writes: AtomicU64::new(0),
            policies: OnceLock::new(),
            config: OnceLock::new(),
            now,
            namespaces: Mutex::default(),
            secrecies: Mutex::default(),
            admitted,
        };
        for (api, listable) in overlay.base.known_types() {
            overlay.serve(api, listable);
        }
        for api in own_types() {
            overlay.serve_with_status(&api);
        }
        for manifest in Arc::clone(&overlay.base).offline.stored.iter() {
            let api = overlay.base.type_of(&manifest.gvk())?;
            let stored = overlay.server.insert(&api, manifest.clone());
            overlay.register(&stored);
            let mut manifest = defaults::complete(manifest.clone(), Value::NULL);
            if !api.namespaced {
                manifest.unset(&["metadata", "namespace"]);
            }
            overlay.manifests.insert(Id::of(&stored), manifest);
        }
        overlay.check_readable()?;
        Ok(overlay)
    }

    /// Fails if something that the roles need to start cannot be read. The roles themselves would retry for ever.
    fn check_readable(&self) -> anyhow::Result<()> {
        let options = &self.base.settings.cluster;
        let kinds = options
            .kinds
            .iter()
            .filter(|kind| !kind.is_native())
            .map(|kind| ApiType::from(*kind));
        let mut required: Vec<_> = kinds.collect();
        if options.exceptions.is_some() {
            required.extend(types::exceptions());
        }
        required.push(types::namespaces());
        for api in required {
            self.list(&api).with_context(|| format!("cannot list {}", api.plural))?;
        }
        let settings = self.get(&types::config_maps(), &options.namespace, &options.config_map);
        settings.map(drop).context("cannot read the ConfigMap of settings")
    }

    /// Takes the policies and the configuration from the roles' own caches.
    pub(crate) fn follow(&self, cluster: &Cluster) {
        self.policies.get_or_init(|| cluster.policies().subscribe());
        self.config.get_or_init(|| cluster.subscribe_config());
    }

    /// The policies in force. A policy or an exception that has not changed is the same `Arc` in every set.
    pub fn policies(&self) -> Arc<PolicySet> {
        self.policies
            .get()
            .map(|policies| Arc::clone(&policies.borrow()))
            .unwrap_or_default()
    }

    pub(crate) fn config(&self) -> Arc<Config> {
        self.config
            .get()
            .map(|config| Arc::clone(&config.borrow()))
            .unwrap_or_default()
    }

    /// The types that match. Files are taken to know any type, so each is served once it has been asked for.
    pub(crate) fn types(&self, pattern: &TypePattern) -> Vec<ApiType> {
        let types = self.base.types(pattern);
        if !self.base.is_live() {
            types
                .iter()
                .filter(|api| !api.kind.is_empty())
                .for_each(|api| self.serve(api.clone(), true));
        }
        types
    }

    /// Takes note of the namespace and the type of one of the user's objects.
    pub(crate) fn register(&self, object: &Value) {
        if self.base.is_live() {
            return;
        }
        self.namespaces.lock().insert(object.namespace().into());
        self.types(&TypePattern::kind(object.api_version(), object.kind()));
    }

    fn serve(&self, api: ApiType, listable: bool) {
        if !self.base.is_live() {
            self.serve_with_status(&api.with_subresource(""));
        }
        self.server.serve(api, listable);
    }

    fn serve_with_status(&self, api: &ApiType) {
        self.server.serve(api.clone(), true);
        self.server.serve(api.with_subresource("status"), false);
    }

    pub fn admission(&self) -> Admission<'_> {
        Admission { overlay: self }
    }

    /// What `kubectl apply` would make of a stored object, which may be null. A policy's spec is replaced whole.
    pub fn merged(&self, api: &ApiType, stored: &Value, manifest: &Value) -> Value {
        let known = self.manifests.get(&Id::of(manifest)).cloned();
        let last = known
            .or_else(|| json::parse(stored.annotations()[LAST_APPLIED].text()).ok())
            .unwrap_or_default();
        // kubectl always sends annotations, so it never drops them whole with those that others added.
        let mut given = manifest.clone();
        if given.annotations().is_null() && !stored.annotations().is_null() {
            given.set(&["metadata", "annotations"], json!({}));
        }
        let mut merged = merge::apply(stored, &last, &given);
        if is_policy_or_exception(manifest) {
            merged.set(&["spec"], &manifest["spec"]);
        }
        let schema = if self.base.is_live() {
            self.base.schema(&manifest.gvk()).ok().flatten()
        } else {
            None
        };
        write::inherit(
            &self.server,
            api,
            stored,
            defaults::complete(merged, &schema.unwrap_or_default()),
        )
    }

    /// The user that a role acts as.
    pub fn account(&self, role: Role) -> &str {
        let settings = &self.base.settings;
        match role {
            Role::Admission => &settings.account,
            Role::Background => &settings.background.username,
            Role::Cleanup => settings.admission.accounts.cleanup.as_deref().unwrap_or_default(),
        }
    }

    /// No controller runs here, so a deletion is taken to end at once, whatever finalizers it waits for.
    pub(crate) fn finish_deletion(&self, write: &Write, stored: Value) -> Value {
        if !write.new.is_null() || stored.is_null() {
            return stored;
        }
        self.server.finalize(&write.api, &stored);
        Value::Null
    }

    /// Lets a second pass, so that a rule that writes the time writes another one.
    pub fn tick(&self) {
        *self.now.lock() += SignedDuration::from_secs(1);
    }

    /// Null if there is no such object.
    pub fn get(&self, api: &ApiType, namespace: &str, name: &str) -> Result<Value, Error> {
        Ok(self.server.get(api, namespace, name)?)
    }

    pub fn list(&self, api: &ApiType) -> Result<Vec<Value>, Error> {
        Ok(self.server.list(api, Scope::default())?)
    }

    /// Files need not declare the namespaces that they use.
    pub(crate) fn namespace(&self, name: &str) -> Result<Value, Error> {
        let implied = || json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
        Ok(match self.get(&types::namespaces(), "", name)? {
            Value::Null if !self.base.is_live() => defaults::complete(implied(), Value::NULL),
            stored => stored,
        })
    }

    /// The objects of the files, as they are stored.
    pub(crate) fn objects_of_files(&self) -> Vec<(ApiType, Value)> {
        let stored = |id: &Id| {
            let api = self.base.type_of(&id.gvk()).ok()?;
            let object = self.get(&api, &id.namespace, &id.name).ok()?;
            (!self.is_bookkeeping(id) && !self.config().filters(&api, &id.namespace, &id.name)).then_some((api, object))
        };
        self.manifests.keys().filter_map(stored).collect()
    }

    pub fn is_bookkeeping(&self, id: &Id) -> bool {
        is_bookkeeping(id, &self.base.settings.background.namespace)
    }

    /// Whether any object of the files is in a namespace.
    pub(crate) fn is_used(&self, namespace: &str) -> bool {
        self.namespaces.lock().contains(namespace)
    }

    pub(crate) fn send_to_recorder(&self, request: Request) {
        _ = self.admitted.send(request);
    }

    /// Notes that a role cannot do its work without a permission.
    pub fn require(&self, role: Role, permission: ResourceAttributes) {
        self.journal.lock().permissions.insert((role, permission));
    }

    /// Notes that a rule has written an object, or would.
    pub(crate) fn add_secrecy(&self, object: &Value, secrecy: &Secrecy) {
        if secrecy.is_active() {
            self.secrecies
                .lock()
                .entry(Id::of(object))
                .or_default()
                .push(secrecy.clone());
        }
    }

    /// The masks to apply to everything that is shown of an object.
    pub fn secrecies(&self, id: &Id) -> Vec<Secrecy> {
        self.secrecies.lock().get(id).cloned().unwrap_or_default()
    }
}
