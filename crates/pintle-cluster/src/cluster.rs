//! What a process knows of its cluster, and the task that keeps the policies and the configuration current.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use pintle_engine::{World, world};
use pintle_policy::{Kind, PolicySet, Reads};
use pintle_value::{Str, Value};
use tokio::runtime::RuntimeFlavor;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use crate::bindings::Bindings;
use crate::global_context::GlobalContext;
use crate::live::Waiting;
use crate::look_ups::LookUps;
use crate::metrics::policies::record_policy_changes;
use crate::mirror::Charged;
use crate::outbound::Outbound;
use crate::policies::Loader;
use crate::registries::Registries;
use crate::{
    Budget, Client, Config, Discovery, Error, Events, Live, Metrics, Mirror, Policies, Query, SerializedObject, types,
};

/// How long a policy that reads roles waits for them before it takes effect regardless.
const BINDINGS_WAIT: Duration = Duration::from_secs(5);
/// The webhook configuration that every installation has.
const POLICY_WEBHOOKS: &str = "kyverno-policy-validating-webhook-cfg";

/// What a process reads from the cluster, and the settings that flags give.
#[derive(Clone, Debug)]
pub struct Options {
    /// The namespace that Pintle is installed in.
    pub namespace: Str,
    /// The name of the main ConfigMap there.
    pub config_map: Str,
    pub kinds: Vec<Kind>,
    /// The namespace whose exceptions count, which is empty for all; `None` if exceptions are off.
    pub exceptions: Option<Str>,
    /// Whether ConfigMaps labelled `cache.kyverno.io/enabled` are read from memory.
    pub cache_config_maps: bool,
    /// The most bytes in the answer to a policy's call.
    pub max_response: usize,
    /// The longest that one call by a policy may take.
    pub call_timeout: Duration,
    /// The most GlobalContextEntries that are filled.
    pub max_context_entries: Option<usize>,
    pub budget: Budget,
    pub engine: world::Options,
    pub outbound: Arc<Outbound>,
    /// Without them, every look-up of an image gives an error.
    pub registries: Option<Arc<dyn Registries>>,
    pub events: Events,
    pub metrics: Metrics,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            namespace: "kyverno".into(),
            config_map: "kyverno".into(),
            kinds: Kind::ALL.into_iter().filter(|kind| !kind.is_native()).collect(),
            exceptions: None,
            cache_config_maps: true,
            max_response: 2_000_000,
            call_timeout: Duration::from_secs(30),
            max_context_entries: None,
            budget: Budget::default(),
            engine: world::Options::default(),
            outbound: Arc::default(),
            registries: None,
            events: Events::new(1, Metrics::DISABLED).0,
            metrics: Metrics::DISABLED,
        }
    }
}

/// Gives each evaluation its world, in place of a [`Live`] one.
pub trait WorldFactory: Send + Sync {
    fn world(&self) -> Box<dyn World + '_>;
}

/// One role's view of the cluster: its own client, and the caches that all roles of the process share.
#[derive(Clone)]
pub struct Cluster {
    client: Client,
    pub(crate) look_ups: Arc<LookUps>,
    pub(crate) shared: Arc<Shared>,
    /// In a rehearsal, the discovery that also holds its [`WorldFactory`].
    rehearsed: Option<Arc<Discovery>>,
    _tasks: Arc<[AbortOnDropHandle<()>]>,
}

pub(crate) struct Shared {
    /// The process's own identity, which fills the caches.
    client: Client,
    pub(crate) options: Options,
    discovery: Discovery,
    policies: Policies,
    config: watch::Sender<Arc<Config>>,
    ready: watch::Sender<bool>,
    /// These start when they are first needed.
    namespaces: OnceLock<Mirror<SerializedObject>>,
    bindings: OnceLock<Bindings>,
    config_maps: OnceLock<Mirror<Option<Charged>>>,
    global_context: OnceLock<GlobalContext>,
    pub(crate) runtime: tokio::runtime::Handle,
}

impl Cluster {
    /// Starts following the cluster, until the last clone is dropped. Nothing is known before [`Cluster::ready`].
    /// Needs a multi-threaded runtime, unless the API server is in memory.
    pub fn start(client: Client, options: Options) -> Self {
        let Self {
            client,
            look_ups,
            shared,
            ..
        } = Self::detached(client, options);
        let tasks = [
            tokio::spawn(shared.discovery.clone().follow()),
            tokio::spawn(follow(Arc::clone(&shared))),
        ];
        Self {
            client,
            look_ups,
            shared,
            rehearsed: None,
            _tasks: tasks.map(AbortOnDropHandle::new).into(),
        }
    }

    /// A view that follows no policies or configuration, and is never ready: for a command that brings its own.
    pub fn detached(client: Client, options: Options) -> Self {
        let client = client.paging_within(&options.budget.admission.pages);
        let look_ups = LookUps::new(&options.budget.admission.look_ups).into();
        let shared = Shared {
            discovery: Discovery::new(&client),
            policies: Policies::new(&client),
            config: watch::Sender::new(Arc::new(
                Config::parse(Value::NULL, &options.engine, &Config::default()).0,
            )),
            ready: watch::Sender::new(false),
            namespaces: OnceLock::new(),
            bindings: OnceLock::new(),
            config_maps: OnceLock::new(),
            global_context: OnceLock::new(),
            runtime: tokio::runtime::Handle::current(),
            client: client.unthrottled(),
            options,
        };
        Self {
            client,
            look_ups,
            shared: Arc::new(shared),
            rehearsed: None,
            _tasks: Arc::new([]),
        }
    }

    /// The view of a role that has another identity or rate limit, and works in the background.
    #[must_use]
    pub fn with_client(&self, client: Client) -> Self {
        let share = &self.options().budget.background;
        Self {
            client: client.paging_within(&share.pages),
            look_ups: LookUps::new(&share.look_ups).into(),
            ..self.clone()
        }
    }

    /// A view whose [`Cluster::evaluate`] runs in worlds from this factory, on the caller's thread. It is for a
    /// rehearsal, in which rules reach registries and services by other means than a server's, and files may stand for
    /// any type.
    #[must_use]
    pub fn with_world_factory(self, world_factory: Arc<dyn WorldFactory>) -> Self {
        Self {
            rehearsed: Some(Arc::new(self.discovery().with_world_factory(world_factory))),
            ..self
        }
    }

    /// Waits until every policy, exception and namespace and the configuration have been read.
    pub async fn ready(&self) {
        let _ = self.shared.ready.subscribe().wait_for(|ready| *ready).await;
    }

    pub fn is_ready(&self) -> bool {
        *self.shared.ready.borrow()
    }

    pub fn client(&self) -> &Client {
        &self.client
    }

    /// The namespace that Pintle is installed in.
    pub fn namespace(&self) -> &str {
        &self.shared.options.namespace
    }

    pub fn options(&self) -> &Options {
        &self.shared.options
    }

    pub fn discovery(&self) -> &Discovery {
        self.rehearsed.as_deref().unwrap_or(&self.shared.discovery)
    }

    pub fn policies(&self) -> &Policies {
        &self.shared.policies
    }

    pub fn config(&self) -> Arc<Config> {
        Arc::clone(&self.shared.config.borrow())
    }

    pub fn subscribe_config(&self) -> watch::Receiver<Arc<Config>> {
        self.shared.config.subscribe()
    }

    pub fn namespaces(&self) -> &Mirror<SerializedObject> {
        self.shared.namespaces()
    }

    pub fn events(&self) -> &Events {
        &self.shared.options.events
    }

    pub fn metrics(&self) -> &Metrics {
        &self.shared.options.metrics
    }

    /// Entries are filled, with the process's own permissions, from the first call on.
    pub fn global_context(&self) -> &GlobalContext {
        let shared = &self.shared;
        shared.lazily(&shared.global_context, |client| {
            GlobalContext::start(client, &shared.discovery, &shared.options)
        })
    }

    /// The world for one evaluation, which reads with this role's permissions and runs out of time after `timeout`.
    pub fn world(&self, timeout: Duration) -> Live {
        match self.client.immediate() {
            // This evaluation never blocks, so it must not share look-ups with others.
            Some(client) => Live::new(
                Self {
                    client,
                    look_ups: Arc::default(),
                    ..self.clone()
                },
                timeout,
                Waiting::Never,
            ),
            None => Live::new(self.clone(), timeout, Waiting::OnThread),
        }
    }

    /// Runs an evaluation where it may block: on the blocking pool, or right here if the API server is in memory.
    pub async fn evaluate<T: Send + 'static>(
        &self,
        timeout: Duration,
        evaluation: impl FnOnce(&dyn World) -> T + Send + 'static,
    ) -> Result<T, Error> {
        if let Some(world_factory) = &self.discovery().world_factory {
            return Ok(evaluation(&*world_factory.world()));
        }
        let world = self.world(timeout);
        if world.waiting == Waiting::Never {
            return Ok(evaluation(&world));
        }
        tokio::task::spawn_blocking(move || evaluation(&world))
            .await
            .map_err(|error| Error::Aborted(error.to_string()))
    }
}

impl Shared {
    pub(crate) fn namespaces(&self) -> &Mirror<SerializedObject> {
        self.lazily(&self.namespaces, |client| {
            let required = &self.options.budget.required;
            Mirror::required(
                required,
                client,
                &types::namespaces(),
                SerializedObject::new,
                SerializedObject::bytes,
            )
        })
    }

    pub(crate) fn bindings(&self) -> &Bindings {
        self.lazily(&self.bindings, |client| {
            Bindings::start(client, &self.options.budget.required)
        })
    }

    pub(crate) fn config_maps(&self) -> &Mirror<Option<Charged>> {
        let query = || Query::labelled("cache.kyverno.io/enabled");
        self.lazily(&self.config_maps, |client| {
            Mirror::within(&self.options.budget.caches, client, &types::config_maps(), "", query())
        })
    }

    fn lazily<'a, T>(&self, cache: &'a OnceLock<T>, start: impl FnOnce(&Client) -> T) -> &'a T {
        cache.get_or_init(|| {
            let _runtime = self.runtime.enter();
            start(&self.client)
        })
    }

    /// Loads the roles ahead of the policies that read them, so that those need not wait on an async thread.
    async fn load_bindings_for(&self, set: &PolicySet) {
        if self.bindings.get().is_none() && set.entries().iter().any(|entry| entry.reads.contains(Reads::ROLES)) {
            let _ = tokio::time::timeout(BINDINGS_WAIT, self.bindings().synced()).await;
        }
    }

    /// If the ConfigMap is missing or invalid at the start, takes the exclusions from the stored webhook configuration.
    /// Without them the webhooks would match more than before, and could lock the cluster.
    async fn restore_exclusions(&self, config_map: &Mirror) {
        let Options { namespace, engine, .. } = &self.options;
        let stored = config_map.get(namespace, &self.options.config_map);
        if stored
            .as_ref()
            .is_some_and(|stored| Config::parse(&stored["data"], engine, &Config::default()).1.is_empty())
        {
            return;
        }
        let api = types::validating_webhook_configurations();
        let webhooks = self
            .client
            .get(&api, "", POLICY_WEBHOOKS)
            .await
            .unwrap_or_else(|error| {
                tracing::warn!(%error, "cannot read the exclusions that were last in force");
                None
            });
        if stored.is_some() || webhooks.is_some() {
            let annotations = webhooks.as_ref().map_or(Value::NULL, Value::annotations);
            self.config
                .send_replace(Arc::new(Config::before_start(namespace, annotations, engine)));
        }
    }

    fn configure(&self, config_map: &Mirror) {
        // A deleted ConfigMap leaves the settings as they were, and with them the exclusions that prevent a lock-out.
        let Some(stored) = config_map.get(&self.options.namespace, &self.options.config_map) else {
            return;
        };
        let before = Arc::clone(&self.config.borrow());
        if before.data != stored["data"] {
            let (config, faults) = Config::parse(&stored["data"], &self.options.engine, &before);
            for fault in faults {
                tracing::error!(config_map = %self.options.config_map, "a setting cannot be read, and any earlier value stays: {fault}");
            }
            self.options.events.configure(&config.data);
            self.config.send_replace(Arc::new(config));
        }
    }
}

/// Keeps the configuration and the policies current. Never returns.
async fn follow(shared: Arc<Shared>) {
    let Options {
        namespace, config_map, ..
    } = &shared.options;
    let config_map = Mirror::start(
        &shared.client,
        &types::config_maps(),
        namespace,
        Query::named(config_map),
    );
    let mut config_changes = config_map.subscribe();
    let namespaces = shared.namespaces();
    let _ = shared.discovery.subscribe().wait_for(|served| !served.is_empty()).await;
    let mut loader = Loader::start(&shared.client, &shared.discovery, &shared.options, &shared.policies);
    tokio::join!(loader.synced(), config_map.synced(), namespaces.synced());
    shared.restore_exclusions(&config_map).await;
    loop {
        shared.configure(&config_map);
        let mut load = || loader.load(&shared.policies.current());
        let update = match shared.runtime.runtime_flavor() {
            RuntimeFlavor::CurrentThread => load(),
            _ => tokio::task::block_in_place(load),
        };
        if let Some(set) = &update.set {
            shared.load_bindings_for(set).await;
            record_policy_changes(&shared.options.metrics, &shared.policies.current(), set);
        }
        shared.policies.publish(update);
        shared.ready.send_replace(true);
        let pause = loader.pause();
        if !pause.is_zero() {
            tokio::time::sleep(pause).await;
        }
        tokio::select! {
            biased;
            () = loader.changed() => {}
            _ = config_changes.changed() => {}
        }
    }
}
