use std::collections::BTreeMap;
use std::sync::Arc;

use futures::StreamExt;
use futures::stream::BoxStream;
use parking_lot::{Mutex, RwLock};
use pintle_policy::matcher::ApiType;
use pintle_value::{Str, Value, json};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use crate::budget::{Pool, Reservation};
use crate::watch::Event;
use crate::{Client, Query};

type Key = (Str, Str);

/// A copy of a collection in memory, kept current until the last clone is dropped.
///
/// A type that the cluster does not serve is an empty collection. One that we may not read never becomes synced.
pub struct Mirror<T = Value> {
    objects: Arc<RwLock<BTreeMap<Key, T>>>,
    /// Whether the first list is done; marked as changed whenever the content changes.
    state: watch::Receiver<bool>,
    _task: Arc<AbortOnDropHandle<()>>,
}

impl<T> Clone for Mirror<T> {
    fn clone(&self) -> Self {
        Self {
            objects: Arc::clone(&self.objects),
            state: self.state.clone(),
            _task: Arc::clone(&self._task),
        }
    }
}

/// An object as JSON text, which takes a quarter of the memory.
#[derive(Clone, PartialEq, Eq)]
pub struct Packed(Arc<str>);

impl Packed {
    pub fn new(object: &Value) -> Self {
        Self(object.to_string().into())
    }

    /// Costs a parse.
    pub fn unpack(&self) -> Value {
        json::parse(&*self.0).unwrap_or_default()
    }
}

impl Mirror {
    /// Keeps whole objects, less their `managedFields`.
    pub fn start(client: &Client, api: &ApiType, namespace: &str, query: Query) -> Self {
        Self::converting(client, api, namespace, query, |object, _| object)
    }
}

/// An object with its share of a pool.
#[derive(Clone)]
pub(crate) struct Charged {
    pub(crate) object: Value,
    memory: Arc<Mutex<Reservation>>,
}

impl Mirror<Option<Charged>> {
    /// Keeps whole objects while the pool has room, and `None` for the others.
    pub(crate) fn within(pool: &Pool, client: &Client, api: &ApiType, namespace: &str, query: Query) -> Self {
        let pool = pool.clone();
        Self::converting(
            client,
            api,
            namespace,
            query,
            move |object, before: Option<Option<Charged>>| {
                let memory = before
                    .flatten()
                    .map_or_else(|| Arc::new(Mutex::new(pool.empty())), |before| before.memory);
                let fits = memory.lock().resize(object.footprint());
                fits.then_some(Charged { object, memory })
            },
        )
    }
}

impl<T: Clone + Send + Sync + 'static> Mirror<T> {
    /// Keeps what `convert` makes of each object as it arrives. It is also given what it made of the version before.
    pub fn converting(
        client: &Client,
        api: &ApiType,
        namespace: &str,
        query: Query,
        convert: impl Fn(Value, Option<T>) -> T + Send + 'static,
    ) -> Self {
        Self::of_events(api, crate::watch::watch(client, api, namespace, query), convert)
    }

    pub(crate) fn of_events(
        api: &ApiType,
        events: BoxStream<'static, Event>,
        convert: impl Fn(Value, Option<T>) -> T + Send + 'static,
    ) -> Self {
        let (objects, (sender, state)) = (Arc::default(), watch::channel(false));
        let task = tokio::spawn(keep(api.clone(), events, Arc::clone(&objects), sender, convert));
        Self {
            objects,
            state,
            _task: Arc::new(AbortOnDropHandle::new(task)),
        }
    }

    pub fn get(&self, namespace: &str, name: &str) -> Option<T> {
        self.objects.read().get(&(namespace.into(), name.into())).cloned()
    }

    /// Each object with its name.
    pub fn named(&self) -> Vec<(Str, T)> {
        self.objects
            .read()
            .iter()
            .map(|((_, name), object)| (name.clone(), object.clone()))
            .collect()
    }

    /// By namespace and name.
    pub fn all(&self) -> Vec<T> {
        self.objects.read().values().cloned().collect()
    }

    /// Looks at each object without copying the collection. Changes wait meanwhile.
    pub fn for_each(&self, visit: impl FnMut(&T)) {
        self.objects.read().values().for_each(visit);
    }

    pub fn is_synced(&self) -> bool {
        *self.state.borrow()
    }

    /// Waits for the first list.
    pub async fn synced(&self) {
        // The sender lives as long as the task, which `self` keeps running.
        let _ = self.state.clone().wait_for(|synced| *synced).await;
    }

    /// Tells of every later change. The value is [`Mirror::is_synced`].
    pub fn subscribe(&self) -> watch::Receiver<bool> {
        let mut state = self.state.clone();
        state.mark_unchanged();
        state
    }
}

async fn keep<T: Clone>(
    api: ApiType,
    mut events: BoxStream<'static, Event>,
    objects: Arc<RwLock<BTreeMap<Key, T>>>,
    state: watch::Sender<bool>,
    convert: impl Fn(Value, Option<T>) -> T,
) {
    let key = |object: &Value| -> Key { (object.namespace().into(), object.name().into()) };
    let shared = Arc::clone(&objects);
    let store = move |mut object: Value| {
        object.unset(&["metadata", "managedFields"]);
        let key = key(&object);
        let before = shared.read().get(&key).cloned();
        let converted = convert(object, before);
        shared.write().insert(key, converted);
    };
    let mut synced = false;
    while let Some(event) = events.next().await {
        match event {
            Event::Applied(object) => store(object),
            Event::Deleted(object) => drop(objects.write().remove(&key(&object))),
            Event::Synced => synced = true,
            Event::Current(_) | Event::Lagging => continue,
            // What we already hold stays: a server that is starting up may not serve a type for a moment.
            Event::Failed(error) if error.is_not_found() && !synced => synced = true,
            Event::Failed(error) => {
                if !error.is_not_found() {
                    tracing::warn!(%api, %error, "cannot watch; trying again");
                }
                continue;
            }
        }
        if synced {
            state.send_replace(true);
        }
    }
}
