//! A collection kept in memory by a watch.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::StreamExt;
use futures::stream::BoxStream;
use parking_lot::{Mutex, RwLock};
use pintle_policy::matcher::ApiType;
use pintle_value::{Str, Value, json};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use crate::budget::{Charge, Pool, Required, Reservation};
use crate::watch::Event;
use crate::{Client, Query};

/// The namespace and the name.
type NamespaceAndName = (Str, Str);

/// What the mirror and its watcher spend on the name and version of one object.
const ENTRY_BYTES: usize = 200;

/// A copy of a collection in memory, kept current until the last clone is dropped.
///
/// A type that the cluster does not serve is an empty collection. One that we may not read never becomes synced.
pub struct Mirror<T = Value> {
    objects: Arc<RwLock<BTreeMap<NamespaceAndName, T>>>,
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
pub struct SerializedObject(Arc<str>);

impl SerializedObject {
    pub fn new(object: &Value) -> Self {
        Self(object.to_string().into())
    }

    /// Costs a parse.
    pub fn unpack(&self) -> Value {
        json::parse(&*self.0).unwrap_or_default()
    }

    pub(crate) fn bytes(&self) -> usize {
        self.0.len()
    }
}

impl Mirror {
    /// Keeps whole objects, without their `managedFields`.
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

    /// As [`Mirror::converting`], for a whole type that must be held however large it is.
    pub(crate) fn required(
        required: &Required,
        client: &Client,
        api: &ApiType,
        convert: fn(&Value) -> T,
        size: fn(&T) -> usize,
    ) -> Self {
        let events = crate::watch::watch(client, api, "", Query::default());
        let meter = Meter {
            charge: required.charge(),
            size,
        };
        Self::spawn(api, events, move |object, _| convert(&object), Some(meter))
    }

    pub(crate) fn of_events(
        api: &ApiType,
        events: BoxStream<'static, Event>,
        convert: impl Fn(Value, Option<T>) -> T + Send + 'static,
    ) -> Self {
        Self::spawn(api, events, convert, None)
    }

    fn spawn(
        api: &ApiType,
        events: BoxStream<'static, Event>,
        convert: impl Fn(Value, Option<T>) -> T + Send + 'static,
        meter: Option<Meter<T>>,
    ) -> Self {
        let objects = Arc::default();
        let (sender, state) = watch::channel(false);
        let updater = Updater {
            objects: Arc::clone(&objects),
            convert,
            meter,
        };
        let task = tokio::spawn(updater.run(api.clone(), events, sender));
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

/// Charges a mirror's objects to the budget.
struct Meter<T> {
    charge: Charge,
    size: fn(&T) -> usize,
}

/// Applies a watch's events to a mirror.
struct Updater<T, F> {
    objects: Arc<RwLock<BTreeMap<NamespaceAndName, T>>>,
    convert: F,
    meter: Option<Meter<T>>,
}

impl<T: Clone, F: Fn(Value, Option<T>) -> T> Updater<T, F> {
    async fn run(mut self, api: ApiType, mut events: BoxStream<'static, Event>, state: watch::Sender<bool>) {
        let mut synced = false;
        while let Some(event) = events.next().await {
            match event {
                Event::Applied(object) => self.store(object),
                Event::Deleted(object) => self.remove(&object),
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

    fn store(&mut self, mut object: Value) {
        object.unset(&["metadata", "managedFields"]);
        let key = key(&object);
        let before = self.objects.read().get(&key).cloned();
        let converted = (self.convert)(object, before.clone());
        self.charge(before.as_ref(), Some(&converted));
        self.objects.write().insert(key, converted);
    }

    fn remove(&mut self, object: &Value) {
        let before = self.objects.write().remove(&key(object));
        self.charge(before.as_ref(), None);
    }

    fn charge(&mut self, before: Option<&T>, after: Option<&T>) {
        if let Some(Meter { charge, size }) = &mut self.meter {
            let bytes = |object: Option<&T>| object.map_or(0, |object| size(object) + ENTRY_BYTES);
            charge.resize(charge.bytes() + bytes(after) - bytes(before));
        }
    }
}

fn key(object: &Value) -> NamespaceAndName {
    (object.namespace().into(), object.name().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_object_is_charged_once_for_as_long_as_it_is_held() {
        let mut updater = Updater {
            objects: Arc::default(),
            convert: |object: Value, _| object["data"].text().len(),
            meter: Some(Meter {
                charge: Required::default().charge(),
                size: |length: &usize| *length,
            }),
        };
        let object = |name: &str, data: &str| json!({"metadata": {"name": name}, "data": data});
        updater.store(object("a", "12345"));
        updater.store(object("a", "123"));
        updater.store(object("b", "1"));
        updater.remove(&object("b", ""));
        updater.remove(&object("never stored", ""));
        assert_eq!(updater.meter.unwrap().charge.bytes(), 3 + ENTRY_BYTES);
    }
}
