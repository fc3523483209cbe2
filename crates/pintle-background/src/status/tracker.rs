//! Trackers, in which background work records the objects that it wants and their problems.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::Problem;
use super::summary::Snapshot;
use crate::history::Action;
use crate::queue::Key;
use crate::{Actor, Id};

/// How long a failure is shown after its work has been given up.
const FINAL_FAILURE_TTL: Duration = Duration::from_secs(3600);

/// All trackers of one role.
#[derive(Default)]
pub(crate) struct Trackers {
    all: Mutex<Vec<Weak<Tracker>>>,
    /// The releases that the reporter has yet to take.
    pub(super) released: Mutex<Vec<Action>>,
    pub(super) changed: Notify,
}

/// A part of one actor's work, by trigger. It counts in the status until it is dropped.
pub(crate) struct Tracker {
    actor: Actor,
    trackers: Arc<Trackers>,
    state: Mutex<TrackerState>,
}

#[derive(Default)]
struct TrackerState {
    generation: i64,
    is_listing: Option<Box<dyn Fn() -> bool + Send + Sync>>,
    entries: BTreeMap<Key, TrackedKey>,
}

#[derive(Default)]
struct TrackedKey {
    objects: Box<[Arc<Id>]>,
    problems: Box<[Problem]>,
    is_pending: bool,
    /// Since when it has been pending or has had problems.
    since: Option<Instant>,
    expires: Option<Instant>,
}

impl Trackers {
    pub(crate) fn track(self: &Arc<Self>, actor: Actor) -> Arc<Tracker> {
        let tracker = Arc::new(Tracker {
            actor,
            trackers: Arc::clone(self),
            state: Mutex::default(),
        });
        let mut all = self.all.lock();
        all.retain(|tracker| tracker.strong_count() > 0);
        all.push(Arc::downgrade(&tracker));
        self.changed.notify_one();
        tracker
    }

    pub(crate) fn release(&self, action: &Action) {
        self.released.lock().push(action.clone());
        self.changed.notify_one();
    }

    pub(super) fn snapshot(&self) -> BTreeMap<Actor, Snapshot> {
        let trackers: Vec<_> = self.all.lock().iter().filter_map(Weak::upgrade).collect();
        let mut snapshots: BTreeMap<_, Snapshot> = BTreeMap::new();
        for tracker in trackers {
            tracker.add_to(snapshots.entry(tracker.actor.clone()).or_default());
        }
        snapshots
    }
}

impl Tracker {
    /// Records that work on a generation of the policy has begun. The status is not `Synced` while `is_listing` is true.
    pub(crate) fn begin(&self, generation: i64, is_listing: impl Fn() -> bool + Send + Sync + 'static) {
        let mut state = self.state.lock();
        state.generation = generation;
        state.is_listing = Some(Box::new(is_listing));
        state.entries.retain(|_, entry| entry.expires.is_none());
        self.trackers.changed.notify_one();
    }

    /// Counts the key's objects as pending until the next [`set`](Self::set), or the key itself if it has none.
    pub(crate) fn mark_pending(&self, key: &Key) {
        let mut state = self.state.lock();
        let entry = state.entries.entry(Arc::clone(key)).or_default();
        entry.is_pending = true;
        entry.since.get_or_insert_with(Instant::now);
        self.trackers.changed.notify_one();
    }

    /// Replaces all that is known of the key. Those of the `objects` that have no problem are in sync.
    pub(crate) fn set(&self, key: &Key, objects: Vec<Arc<Id>>, problems: Vec<Problem>) {
        let mut state = self.state.lock();
        let before = state.entries.remove(key).unwrap_or_default();
        if before.is_pending || *before.objects != *objects || *before.problems != *problems {
            self.trackers.changed.notify_one();
        }
        if !objects.is_empty() || !problems.is_empty() {
            let since = (!problems.is_empty()).then(|| before.since.unwrap_or_else(Instant::now));
            let entry = TrackedKey {
                objects: objects.into(),
                problems: problems.into(),
                since,
                ..TrackedKey::default()
            };
            state.entries.insert(Arc::clone(key), entry);
        }
    }

    /// As [`set`](Self::set), for work that has ended. Its problems are forgotten in an hour, or with the generation.
    pub(crate) fn set_final(&self, key: &Key, problems: Vec<Problem>) {
        self.set(key, Vec::new(), problems);
        if let Some(entry) = self.state.lock().entries.get_mut(key) {
            entry.expires = Some(Instant::now() + FINAL_FAILURE_TTL);
        }
    }

    fn add_to(&self, snapshot: &mut Snapshot) {
        let TrackerState {
            generation,
            is_listing,
            entries,
        } = &mut *self.state.lock();
        is_listing.take_if(|is_listing| !is_listing());
        snapshot.generation = snapshot.generation.max(*generation);
        snapshot.is_listing |= is_listing.is_some();
        entries.retain(|_, entry| entry.is_pending || entry.expires.is_none_or(|expires| expires > Instant::now()));
        for (key, entry) in entries.iter() {
            let age = entry.since.map(|since| since.elapsed()).unwrap_or_default();
            let is_unknown = entry.objects.is_empty() && entry.problems.is_empty();
            let objects = if is_unknown {
                std::slice::from_ref(key)
            } else {
                &entry.objects
            };
            if entry.is_pending {
                snapshot.add_queued(objects, is_unknown, age);
            } else {
                snapshot.add_wanted(objects);
            }
            snapshot.add_problems(&entry.problems, age);
        }
    }
}

impl Drop for Tracker {
    fn drop(&mut self) {
        self.trackers.changed.notify_one();
    }
}
