//! The cluster that a rehearsal reads from: a real one, or a set of files.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use pintle_admission::preview::{self, ResourceAttributes};
use pintle_background::rehearsal::blank_key;
use pintle_cluster::{Client, Cluster, Query, types};
use pintle_engine::{World, world};
use pintle_memory_server::{Scope, Source};
use pintle_offline::{Api, OfflineCluster};
use pintle_policy::matcher::{ApiType, TypePattern};
use pintle_policy::{Kind, Policy};
use pintle_value::{Gvk, Str, Value};
use tokio::runtime::{Handle, Runtime};

use crate::policies::named_types;

/// The options of an installation's roles.
pub struct Settings {
    /// The user that the admission role acts as.
    pub account: String,
    pub cluster: pintle_cluster::Options,
    pub admission: pintle_admission::Options,
    pub background: pintle_background::Options,
}

pub struct BaseCluster {
    pub settings: Settings,
    /// Holds the objects of the files, and answers what is not about objects.
    pub offline: OfflineCluster,
    pub(crate) live: Option<(Cluster, Handle)>,
    types: Mutex<BTreeMap<TypePattern, Vec<ApiType>>>,
    schemas: Mutex<BTreeMap<Gvk, Result<Option<Value>, world::Error>>>,
}

impl BaseCluster {
    /// A real cluster. The runtime must outlive it.
    pub fn cluster(
        runtime: &Runtime,
        client: Client,
        settings: Settings,
        mut offline: OfflineCluster,
    ) -> anyhow::Result<Self> {
        let cluster = offline.connect(runtime, client, settings.cluster.clone())?;
        offline.read_only = true;
        Ok(Self::new(settings, offline, Some((cluster, runtime.handle().clone()))))
    }

    /// A cluster that holds these objects and no others, and in which every exception counts.
    pub fn files(mut settings: Settings, objects: Vec<Value>, mut offline: OfflineCluster) -> Self {
        settings.cluster.exceptions = Some(Str::default());
        offline.api = Api::Complete;
        offline.types.add(own_types());
        offline.store([blank_key(&settings.background.namespace)].into_iter().chain(objects));
        Self::new(settings, offline, None)
    }

    fn new(settings: Settings, offline: OfflineCluster, live: Option<(Cluster, Handle)>) -> Self {
        Self {
            settings,
            offline,
            live,
            types: Mutex::default(),
            schemas: Mutex::default(),
        }
    }

    pub fn is_live(&self) -> bool {
        self.live.is_some()
    }

    /// The namespace of an object that names none.
    pub fn default_namespace(&self) -> &str {
        self.live
            .as_ref()
            .map_or("default", |(cluster, _)| cluster.client().default_namespace())
    }

    /// The types that match, without those that a wildcard takes in and that cannot be listed. A cluster is taken to
    /// serve Pintle's own kinds even before it is installed.
    pub fn types(&self, pattern: &TypePattern) -> Vec<ApiType> {
        cached(&self.types, pattern, || {
            let Some((cluster, _)) = &self.live else {
                return self.offline.world().types(pattern).unwrap_or_default();
            };
            let mut served = cluster.discovery().matching(pattern);
            served.retain(|served| pattern.name.pattern().literal().is_some() || served.supports("list"));
            if served.is_empty() {
                return own_types().filter(|api| pattern.matches(api)).collect();
            }
            served.into_iter().map(|served| served.api).collect()
        })
    }

    pub fn type_of(&self, kind: &Gvk) -> Result<ApiType, world::Error> {
        let pattern = TypePattern::kind(&kind.api_version(), &kind.kind);
        self.types(&pattern)
            .into_iter()
            .next()
            .ok_or_else(|| world::Error::UnknownType(pattern.to_string()))
    }

    /// Every type and subresource. Files are taken to know whatever the policy names.
    pub fn served(&self, policy: &Policy) -> Vec<ApiType> {
        let known = self.known_types().into_iter().map(|(api, _)| api);
        if self.is_live() {
            return known.collect();
        }
        known
            .chain(named_types(policy).iter().flat_map(|pattern| self.types(pattern)))
            .collect()
    }

    /// The types that are not guessed, each with whether it can be listed.
    pub(crate) fn known_types(&self) -> Vec<(ApiType, bool)> {
        match &self.live {
            Some((cluster, _)) => cluster
                .discovery()
                .served()
                .iter()
                .map(|it| (it.api.clone(), it.supports("list")))
                .collect(),
            None => self.offline.types.all().map(|api| (api.clone(), true)).collect(),
        }
    }

    /// Which of these permissions the cluster denies a user. Files deny none.
    pub fn denied(
        &self,
        user: &str,
        permissions: Vec<ResourceAttributes>,
    ) -> Result<Vec<ResourceAttributes>, pintle_cluster::Error> {
        let Some((cluster, runtime)) = &self.live else {
            return Ok(Vec::new());
        };
        on_another_thread(|| runtime.block_on(preview::missing(cluster.client(), user, permissions)))
    }

    /// For look-ups other than of objects, such as HTTP calls and registries. They may wait for the network.
    pub(crate) fn with_world<T: Send>(&self, question: impl FnOnce(&dyn World) -> T + Send) -> T {
        on_another_thread(|| question(&self.offline.world()))
    }

    pub(crate) fn roles(&self, user: &Value) -> Result<world::Roles, world::Error> {
        match &self.offline.cluster {
            _ if user.entries().len() == 0 || *user == self.offline.user.user_info => self.offline.world().roles(user),
            Some(cluster) => on_another_thread(|| cluster.roles(user)),
            None => Ok(world::Roles::default()),
        }
    }

    pub(crate) fn schema(&self, kind: &Gvk) -> Result<Option<Value>, world::Error> {
        cached(&self.schemas, kind, || self.with_world(|world| world.schema(kind)))
    }
}

impl Source for BaseCluster {
    /// Reads from the cluster, without the objects' `managedFields`.
    fn read(&self, api: &ApiType, scope: &Scope) -> Result<Vec<Value>, pintle_cluster::Error> {
        let Some((cluster, runtime)) = &self.live else {
            return Ok(Vec::new());
        };
        let served = |version: &str| {
            let pattern = TypePattern::kind(&format!("{}/{version}", api.group), &api.kind);
            cluster.discovery().types(&pattern).into_iter().next()
        };
        let Some(api) = served(&api.version).or_else(|| served("*")) else {
            return Ok(Vec::new());
        };
        let client = cluster.client();
        let Scope {
            namespace,
            name,
            labels,
            ..
        } = scope;
        let read = async {
            if !name.is_empty() && api.namespaced != namespace.is_empty() {
                return Ok(client.get(&api, namespace, name).await?.into_iter().collect());
            }
            client.list(&api, namespace, &Query::labelled(labels.as_str())).await
        };
        let mut objects: Vec<Value> = on_another_thread(|| runtime.block_on(read))?;
        for object in &mut objects {
            object.unset(&["metadata", "managedFields"]);
        }
        Ok(objects)
    }
}

/// The kinds that Pintle's CRDs define and that a rehearsal reads.
pub(crate) fn own_types() -> impl Iterator<Item = ApiType> {
    let policies = Kind::ALL
        .into_iter()
        .filter(|kind| !kind.is_native())
        .map(ApiType::from);
    let requests = ApiType::new("kyverno.io/v2", "UpdateRequest", "updaterequests", true);
    policies
        .chain(types::exceptions())
        .chain([requests, types::context_entries()])
}

fn cached<K: Ord + Clone, T: Clone>(known: &Mutex<BTreeMap<K, T>>, key: &K, find: impl FnOnce() -> T) -> T {
    let mut known = known.lock();
    match known.get(key) {
        Some(found) => found.clone(),
        None => known.entry(key.clone()).or_insert(find()).clone(),
    }
}

/// Waits on another thread, where a runtime may be entered and the clock is the real one.
pub(crate) fn on_another_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| scope.spawn(work).join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
