//! A set of objects that rules read again and again, kept in memory.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::StreamExt;
use parking_lot::Mutex;
use pintle_cluster::watch::{Event, Polling};
use pintle_engine::world::Names;
use pintle_value::Value;
use tokio_util::task::AbortOnDropHandle;

use crate::Id;
use crate::api::{Api, Selection};
use crate::id::slim;
use crate::retry::{log, persist};

/// How a cache learns of changes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Refresh {
    /// It polls only if the role may not watch.
    Watch,
    /// It spares the API server a watch.
    Poll,
}

/// Follows the server until it is dropped.
pub(crate) struct Cache {
    state: Arc<Mutex<CacheState>>,
    _task: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct CacheState {
    objects: BTreeMap<Id, Value>,
    /// The footprint of the objects.
    bytes: usize,
    is_synced: bool,
    /// While a watch runs, the resourceVersion up to which every change is in `objects`.
    current: Option<u64>,
}

impl Cache {
    /// `changed` is called after the first list, and after each change from then on.
    pub(crate) fn start(
        api: &Api,
        selection: &Selection,
        refresh: Refresh,
        polling: Polling,
        changed: impl Fn() + Send + 'static,
    ) -> Self {
        let api = api.clone();
        let selection = selection.clone();
        let state = Arc::new(Mutex::new(CacheState::default()));
        let shared = Arc::clone(&state);
        let task = tokio::spawn(async move {
            let mut events = match refresh {
                Refresh::Watch => persist(|| api.watch(&selection, polling.clone()), log).await,
                Refresh::Poll => persist(|| api.poll(&selection, polling.clone()), log).await,
            };
            while let Some(event) = events.next().await {
                if shared.lock().apply(event, &selection.names) {
                    changed();
                }
            }
        });
        Self {
            state,
            _task: AbortOnDropHandle::new(task),
        }
    }

    /// `None` until the first list has ended.
    pub(crate) fn objects(&self) -> Option<Vec<Value>> {
        let state = self.state.lock();
        state.is_synced.then(|| state.objects.values().cloned().collect())
    }

    /// Whether a watch runs, and has shown every change up to this resourceVersion.
    pub(crate) fn has_reached(&self, revision: u64) -> bool {
        self.state.lock().current.is_some_and(|current| current >= revision)
    }

    pub(crate) fn bytes(&self) -> usize {
        self.state.lock().bytes
    }
}

impl CacheState {
    /// Says whether readers may now see something new.
    fn apply(&mut self, event: Event, names: &Names) -> bool {
        if let Event::Applied(object) | Event::Deleted(object) = &event {
            self.current = self.current.map(|current| current.max(object.revision()));
        }
        let may_differ = matches!(event, Event::Applied(_) | Event::Deleted(_) | Event::Synced);
        match event {
            Event::Applied(object) | Event::Deleted(object) if !names.matches(&object) => return false,
            Event::Applied(object) => {
                let object = slim(object);
                self.remove(&object);
                self.bytes += object.footprint();
                self.objects.insert(Id::of(&object), object);
            }
            Event::Deleted(object) => self.remove(&object),
            Event::Synced => self.is_synced = true,
            Event::Current(revision) => self.current = Some(revision),
            Event::Lagging | Event::Failed(_) => self.current = None,
        }
        may_differ && self.is_synced
    }

    fn remove(&mut self, object: &Value) {
        if let Some(removed) = self.objects.remove(&Id::of(object)) {
            self.bytes -= removed.footprint();
        }
    }
}
