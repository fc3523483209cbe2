//! Copies Secrets and ConfigMaps between namespaces, by Reflector's annotations.
//!
//! An *automatic* copy is one that its source asks for. A *direct* copy is an object that a user created, and that names
//! its source in the annotation `reflects`.
//!
//! # Guarantees
//!
//! - Data leaves only a namespace that the operator has named, and goes only where its source allows. That is checked on
//!   direct reads before each write.
//! - An object that does not name a source is never written or deleted, and a direct copy is never deleted.
//! - An automatic copy is deleted for good only if its UID is on record, and direct reads of its source and its namespace
//!   show that it is no longer wanted.
//!
//! # Assumptions
//!
//! The stored UIDs may be lost. Unwanted copies are then kept, and shown in the status.
//!
//! # Flow
//!
//! 1. A change of a source, a copy or a namespace queues the copies that it may concern, whether or not they exist.
//! 2. [`reconcile`] decides about one copy from the caches, with the same function as sync.
//! 3. If that calls for a write, [`write`] reads from the API server and decides again.

mod copy;
mod decision;
mod permissions;
mod reconcile;
mod synced;
mod write;

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::FutureExt;
use parking_lot::Mutex;
use permissions::{Answer, Permissions};
use pintle_cluster::SerializedObject;
use pintle_value::{Str, Value, Wildcard};
use synced::SyncedCopies;
use write::SharedReads;

use crate::annotated::{ControllerQueue, HashedObject, SourceCache};
use crate::queue::{Key, Priority};
use crate::{Context, Controller, Id};

const PREFIX: &str = "reflector.v1.k8s.emberstack.com/";

#[derive(Clone, Debug, Default)]
pub struct ReflectOptions {
    /// The only namespaces whose objects may be copied.
    pub source_namespaces: Vec<Wildcard>,
    /// Namespaces in which nothing is a source or a copy.
    pub excluded_namespaces: Vec<Wildcard>,
}

impl ReflectOptions {
    fn excludes(&self, namespace: &str) -> bool {
        self.excluded_namespaces
            .iter()
            .any(|pattern| pattern.matches(namespace))
    }

    fn allows_sources_in(&self, namespace: &str) -> bool {
        self.source_namespaces.iter().any(|pattern| pattern.matches(namespace)) && !self.excludes(namespace)
    }
}

pub(crate) struct Reflector<'a> {
    cx: &'a Context,
    options: &'a ReflectOptions,
    /// It holds the copies too.
    sources: &'a SourceCache,
    pub(crate) queue: ControllerQueue,
    /// The sources that ask for automatic copies and are in one of the source namespaces.
    automatic_sources: Mutex<BTreeMap<Key, Arc<Permissions>>>,
    synced: SyncedCopies,
    reads: SharedReads,
}

impl<'a> Reflector<'a> {
    pub(crate) async fn load(cx: &'a Context, options: &'a ReflectOptions, sources: &'a SourceCache) -> Self {
        Self {
            cx,
            options,
            sources,
            queue: ControllerQueue::new(cx, Controller::Reflect, sources.watches.is_listing()),
            automatic_sources: Mutex::default(),
            synced: SyncedCopies::load(cx).await,
            reads: SharedReads::default(),
        }
    }

    /// Never returns.
    pub(crate) async fn run(&self) {
        futures::join!(
            self.queue.run(|key| reconcile::reconcile(self, key).boxed()),
            self.synced.owned.write_behind(),
            self.watch_namespaces(),
        );
    }

    /// Queues what a changed or deleted Secret or ConfigMap may concern: the object itself, and its copies.
    pub(crate) fn object_changed(&self, id: &Key, before: Option<&HashedObject>) {
        let after = self.sources.get(id);
        let permissions = after
            .as_ref()
            .and_then(|after| Permissions::read(&after.annotations))
            .map(Arc::new);
        let was_source = before.is_some_and(|before| Permissions::read(&before.annotations).is_some());
        let is_source = permissions.is_some();

        let automatic = permissions.filter(|it| it.is_automatic() && self.options.allows_sources_in(&id.namespace));
        let was_automatic = match &automatic {
            Some(permissions) => self
                .automatic_sources
                .lock()
                .insert(Arc::clone(id), Arc::clone(permissions)),
            None => self.automatic_sources.lock().remove(id),
        };
        if !self.sources.watches.has_listed(id) {
            // Everything is queued when the initial list ends.
            return;
        }

        let has_name_of_source = || {
            self.automatic_sources
                .lock()
                .keys()
                .any(|source| source.name == id.name)
        };
        if before.is_some_and(is_annotated) || after.as_deref().is_some_and(is_annotated) || has_name_of_source() {
            self.queue.add(id, Priority::Urgent);
        }
        if is_source || was_source {
            let mut copies = self
                .sources
                .find(None, |key, object| copy::names_source(key, object, id));
            for permissions in was_automatic.iter().chain(&automatic) {
                copies.extend(self.automatic_copies(id, permissions));
            }
            for copy in &copies {
                self.queue.add_pending(copy, Priority::Bulk);
            }
        }
    }

    /// Queues every source, and every copy that exists, is wanted or is on record.
    pub(crate) fn enqueue_all(&self) {
        let mut keys = self.sources.find(None, |_, object| is_annotated(object));
        let automatic_sources = self.automatic_sources.lock().clone();
        for (source, permissions) in &automatic_sources {
            keys.extend(self.automatic_copies(source, permissions));
        }
        keys.extend(self.synced.owned.ids().into_iter().map(Arc::new));
        for key in &keys {
            self.queue.add_pending(key, Priority::Bulk);
        }
    }

    /// The copies that a source asks for.
    fn automatic_copies(&self, source: &Id, permissions: &Permissions) -> Vec<Key> {
        let namespaces = self.cx.api.cluster.namespaces().named().into_iter();
        namespaces
            .filter(|(name, namespace)| permissions.pushes_to(name, namespace.unpack().labels()) == Answer::Yes)
            .map(|(name, _)| copy_in(&name, source))
            .collect()
    }

    /// Never returns.
    async fn watch_namespaces(&self) {
        let cache = self.cx.api.cluster.namespaces();
        let mut changes = cache.subscribe();
        let mut before: BTreeMap<Str, SerializedObject> = cache.named().into_iter().collect();
        while changes.changed().await.is_ok() {
            let after: BTreeMap<Str, SerializedObject> = cache.named().into_iter().collect();
            let changed = after.keys().filter(|name| before.get(*name) != after.get(*name));
            let deleted = before.keys().filter(|name| !after.contains_key(*name));
            for name in changed.chain(deleted) {
                self.enqueue_namespace(name);
            }
            before = after;
        }
    }

    /// Queues the copies that a namespace has, and those that it may be given.
    fn enqueue_namespace(&self, namespace: &str) {
        let mut copies = self.sources.find(Some(namespace), |_, object| is_annotated(object));
        copies.extend(
            self.automatic_sources
                .lock()
                .keys()
                .map(|source| copy_in(namespace, source)),
        );
        for copy in &copies {
            self.queue.add(copy, Priority::Urgent);
        }
    }
}

/// The source of an object, if the object is a copy that is allowed.
pub(crate) fn original(
    cx: &Context,
    sources: &SourceCache,
    copy_id: &Id,
    copy: &HashedObject,
) -> Option<(Id, Arc<HashedObject>)> {
    let options = cx.options.reflect.as_ref()?;
    let id = copy::source_of(copy_id, &copy.annotations).ok()??;
    let source = sources.get(&id)?;
    let namespace = cached_namespace(cx, &copy_id.namespace);
    let answer = Permissions::read(&source.annotations)?.allows(&copy_id.namespace, namespace.labels());
    (answer == Answer::Yes && options.allows_sources_in(&id.namespace)).then_some((id, source))
}

/// Null if the cache does not have the namespace.
fn cached_namespace(cx: &Context, name: &str) -> Value {
    cx.api
        .cluster
        .namespaces()
        .get("", name)
        .map(|namespace| namespace.unpack())
        .unwrap_or_default()
}

fn copy_in(namespace: &str, source: &Id) -> Key {
    Arc::new(Id {
        namespace: namespace.into(),
        ..source.clone()
    })
}

/// Whether an object has any of Reflector's annotations.
fn is_annotated(object: &HashedObject) -> bool {
    object.annotations.entries().any(|(key, _)| key.starts_with(PREFIX))
}
