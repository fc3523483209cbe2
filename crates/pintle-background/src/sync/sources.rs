//! Caches the objects that a policy clones, and queues the triggers that have read a source when it changes.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use pintle_cluster::budget::Charge;
use pintle_value::{Str, Value};
use tokio::sync::Notify;

use crate::Id;
use crate::api::{Api, Selection, polling_every};
use crate::cache::{Cache, Refresh};
use crate::evaluate::Read;
use crate::history::changed_keys;
use crate::queue::Key;

/// The most watches that one policy opens. Further sources are polled, the later ones less often.
const WATCHES: usize = 128;
const POLL: Duration = Duration::from_secs(5);
const POLL_FOR_EACH_SOURCE: Duration = Duration::from_millis(100);

pub(super) struct Sources {
    api: Api,
    /// Called for each trigger that read a source in another state than the present one.
    wake: Box<dyn Fn(&Key) + Send + Sync>,
    state: Mutex<SourcesState>,
}

#[derive(Default)]
struct SourcesState {
    sources: BTreeMap<Arc<Selection>, WatchedSource>,
    by_trigger: BTreeMap<Key, Box<[Arc<Selection>]>>,
}

struct WatchedSource {
    cache: Cache,
    memory: Charge,
    /// A fingerprint of what each trigger read.
    readers: BTreeMap<Key, u64>,
    /// Whether the last direct read differed from the cache.
    may_be_stale: bool,
    /// Makes a polled source be read again at once.
    poll_now: Arc<Notify>,
    /// Each object as it was last seen, with the keys in which it last changed.
    last: BTreeMap<Id, (Value, Vec<Str>)>,
}

impl Sources {
    pub(super) fn new(api: &Api, wake: impl Fn(&Key) + Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self {
            api: api.clone(),
            wake: Box::new(wake),
            state: Mutex::default(),
        })
    }

    /// Whoever relies on the answer must [`follow`](Self::follow) it, to be woken if it was out of date.
    pub(super) fn get(&self, selection: &Selection) -> Option<Vec<Value>> {
        let state = self.state.lock();
        let source = state.sources.get(selection)?;
        if source.may_be_stale {
            None
        } else {
            source.cache.objects()
        }
    }

    /// From now on, wakes the trigger when any of these changes, and no longer for what it read before.
    pub(super) fn follow(self: &Arc<Self>, trigger: &Key, reads: &[Read]) {
        let SourcesState { sources, by_trigger } = &mut *self.state.lock();
        let mut followed = Vec::new();
        for read in reads {
            let selection = match sources.get_key_value(&read.selection) {
                Some((shared, _)) => Arc::clone(shared),
                None => Arc::new(read.selection.clone()),
            };
            let count = sources.len();
            let source = sources
                .entry(Arc::clone(&selection))
                .or_insert_with(|| self.start(&selection, count));
            let seen = fingerprint(&read.objects);
            let differs = source
                .cache
                .objects()
                .is_some_and(|cached| fingerprint(&cached) != seen);
            if !read.is_cached {
                source.may_be_stale = differs;
            }
            let seen_before = source.readers.insert(Arc::clone(trigger), seen);
            // If two direct reads agree, it is the cache that is behind, and a third would show nothing new.
            if differs && (read.is_cached || seen_before != Some(seen)) {
                (self.wake)(trigger);
            }
            followed.push(selection);
        }
        let before = by_trigger.remove(trigger).unwrap_or_default();
        for selection in before.iter().filter(|selection| !followed.contains(selection)) {
            let Some(source) = sources.get_mut(selection) else {
                continue;
            };
            source.readers.remove(trigger);
            if source.readers.is_empty() {
                sources.remove(selection);
            }
        }
        if !followed.is_empty() {
            by_trigger.insert(Arc::clone(trigger), followed.into());
        }
    }

    /// The fields in which a source last changed.
    pub(super) fn changed_keys(&self, id: &Id) -> Vec<Str> {
        let state = self.state.lock();
        let named = state.sources.get(&Selection::of(id));
        let last = named
            .into_iter()
            .chain(state.sources.values())
            .find_map(|source| source.last.get(id));
        last.map(|(_, keys)| keys.clone()).unwrap_or_default()
    }

    /// Polls sooner for an object that is about to change.
    pub(super) fn expect_write(&self, id: &Id) {
        for (selection, source) in &self.state.lock().sources {
            let is_watched = source.cache.has_reached(0);
            if selection.covers(id) && !is_watched {
                source.poll_now.notify_one();
            }
        }
    }

    /// `count` is the number of sources that are followed already.
    fn start(self: &Arc<Self>, selection: &Arc<Selection>, count: usize) -> WatchedSource {
        let interval = POLL.max(POLL_FOR_EACH_SOURCE.saturating_mul(count.try_into().unwrap_or(u32::MAX)));
        let polling = polling_every(interval);
        let poll_now = Arc::clone(&polling.poll_now);
        let this = Arc::downgrade(self);
        let key = Arc::clone(selection);
        let changed = move || {
            if let Some(this) = this.upgrade() {
                this.changed(&key);
            }
        };
        let refresh = if count < WATCHES { Refresh::Watch } else { Refresh::Poll };
        WatchedSource {
            cache: Cache::start(&self.api, selection, refresh, polling, changed),
            memory: self.api.cluster.options().budget.required.charge(),
            readers: BTreeMap::new(),
            may_be_stale: false,
            poll_now,
            last: BTreeMap::new(),
        }
    }

    fn changed(&self, selection: &Selection) {
        let mut state = self.state.lock();
        let Some(source) = state.sources.get_mut(selection) else {
            return;
        };
        source.memory.resize(source.cache.bytes());
        let objects = source.cache.objects().unwrap_or_default();
        let now = fingerprint(&objects);
        let mut before = std::mem::take(&mut source.last);
        for object in objects {
            let id = Id::of(&object);
            let keys = match before.remove(&id) {
                Some((old, keys)) if old.revision() == object.revision() => keys,
                Some((old, _)) => changed_keys(&old, &object),
                None => Vec::new(),
            };
            source.last.insert(id, (object, keys));
        }
        for (trigger, seen) in &source.readers {
            if *seen != now {
                (self.wake)(trigger);
            }
        }
    }
}

/// The same for the same states of the same objects, in any order.
fn fingerprint(objects: &[Value]) -> u64 {
    let hash = |object: &Value| {
        let mut hasher = DefaultHasher::new();
        (object.uid(), object.resource_version()).hash(&mut hasher);
        hasher.finish()
    };
    objects.iter().map(hash).fold(0, u64::wrapping_add)
}
