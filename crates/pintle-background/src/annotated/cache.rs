//! The cache of all watched Secrets and ConfigMaps, with hashes in place of their data.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;
use pintle_value::Value;

use super::{Change, ControllerQueue, HashedObject, WatchEvent, Watches, in_namespace};
use crate::api::Selection;
use crate::queue::Key;
use crate::rehearsal::is_bookkeeping;
use crate::{Context, Id};

pub(crate) struct SourceCache {
    pub(crate) watches: Watches,
    objects: Mutex<BTreeMap<Key, Arc<HashedObject>>>,
}

impl SourceCache {
    pub(super) fn new(selections: Vec<Selection>) -> Self {
        Self {
            watches: Watches::new(selections),
            objects: Mutex::default(),
        }
    }

    pub(crate) fn get(&self, id: &Id) -> Option<Arc<HashedObject>> {
        self.objects.lock().get(id).cloned()
    }

    /// The ids of the objects that pass `test`, in one namespace or in all.
    pub(crate) fn find(&self, namespace: Option<&str>, test: impl Fn(&Id, &HashedObject) -> bool) -> Vec<Key> {
        let objects = self.objects.lock();
        let found = |(id, object): (&Key, &Arc<HashedObject>)| test(id, object).then(|| Arc::clone(id));
        match namespace {
            Some(namespace) => in_namespace(&objects, namespace).filter_map(found).collect(),
            None => objects.iter().filter_map(found).collect(),
        }
    }

    /// Keeps the cache current. `on_change` is called after each update, with the entry that was replaced. Never returns.
    pub(super) async fn run(
        &self,
        cx: &Context,
        queues: &[&ControllerQueue],
        on_change: impl Fn(&Key, Option<&HashedObject>),
        on_listed: impl Fn(),
    ) {
        let apply = |event: WatchEvent| match event {
            WatchEvent::Applied { id, .. } | WatchEvent::Deleted(id) if is_bookkeeping(&id, &cx.options.namespace) => {}
            WatchEvent::Applied { id, object, is_initial } => {
                let before = self.get(&id);
                let after = cache_entry(&object, before.as_deref(), is_initial, cx.api.now());
                self.objects.lock().insert(Arc::clone(&id), Arc::new(after));
                on_change(&id, before.as_deref());
            }
            WatchEvent::Deleted(id) => {
                let before = self.objects.lock().remove(&id);
                on_change(&id, before.as_deref());
            }
            WatchEvent::Listed => on_listed(),
        };
        self.watches.run(cx, queues, apply).await;
    }
}

fn cache_entry(object: &Value, before: Option<&HashedObject>, is_initial: bool, now: Timestamp) -> HashedObject {
    let after = HashedObject::of(object);
    let change = match before {
        Some(before) if before.keys == after.keys => before.change.clone(),
        Some(before) => Some(Change::new(object, after.changed_keys(before), now)),
        None if is_initial => None,
        None => Some(Change {
            is_creation: true,
            ..Change::new(object, Vec::new(), now)
        }),
    };
    HashedObject { change, ..after }
}
