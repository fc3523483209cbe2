//! Remembers the state in which each generated object was last in sync, and whether it has changed since.
//!
//! This only saves reads, and spaces out repairs. Nothing is deleted or adopted because of it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use pintle_value::{Gvk, Str, Value};
use tokio::time::Instant;

use crate::Id;

/// After this many repairs in quick succession something else is writing the object too, and the next are spaced out.
const QUICK_REPAIRS: u32 = 5;
const LONGEST_REPAIR_DELAY: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct ObjectStates {
    objects: Mutex<BTreeMap<Arc<Id>, ObjectState>>,
    expects_absent: AtomicBool,
}

#[derive(Default)]
struct ObjectState {
    synced: Option<SyncedState>,
    /// The latest resourceVersion that the watch has shown.
    revision: u64,
    /// How often there was reason to think that it has changed, without a resourceVersion to show it.
    invalidations: u32,
    /// Whether the watch shows that it exists.
    is_listed: bool,
    /// Whether it is being read or written. The watch may show a write of ours before the answer arrives.
    is_busy: bool,
    /// When it was last repaired, and how many repairs came in quick succession before that.
    repairs: Option<(Instant, u32)>,
}

/// The last state in which an object was found to be as it should.
#[derive(Clone, Debug)]
pub(super) struct SyncedState {
    pub(super) uid: Str,
    pub(super) revision: u64,
    /// A hash of what the rule asked for.
    pub(super) desired_digest: u64,
    /// A hash of what the server made of that, after defaults and other policies.
    pub(super) stored_digest: u64,
    /// Whether it holds nothing from others, and so can be overwritten without being read first.
    pub(super) is_pristine: bool,
    /// Whether it is still in this state, as far as is known. Only [`ObjectStates::begin`] sets this.
    pub(super) is_current: bool,
    /// The count of invalidations before it was read or written.
    pub(super) invalidations: u32,
}

/// What a watch event calls for.
pub(super) struct Reaction {
    /// The object was not known, so its origin may name a trigger that the inventory lacks.
    pub(super) is_new: bool,
    pub(super) needs_reconcile: bool,
}

impl ObjectState {
    fn is_current(&self) -> bool {
        let synced = self.synced.as_ref();
        synced.is_some_and(|synced| synced.invalidations == self.invalidations && synced.revision >= self.revision)
    }

    fn is_in_use(&self) -> bool {
        self.is_busy || self.synced.is_some()
    }

    fn repair_delay(&self) -> Duration {
        match self.repairs {
            Some((last, streak)) => delay_after(streak).saturating_sub(last.elapsed()),
            None => Duration::ZERO,
        }
    }
}

fn delay_after(streak: u32) -> Duration {
    match streak.checked_sub(QUICK_REPAIRS) {
        Some(excess) => Duration::from_secs(1 << excess.min(6)).min(LONGEST_REPAIR_DELAY),
        None => Duration::ZERO,
    }
}

impl ObjectStates {
    pub(super) fn clear(&self) {
        self.objects.lock().clear();
    }

    /// Whether the last unknown object turned out not to exist. The next one is then created without a read first.
    pub(super) fn expects_absent(&self) -> bool {
        self.expects_absent.load(Ordering::Relaxed)
    }

    pub(super) fn set_expects_absent(&self, was_absent: bool) {
        self.expects_absent.store(was_absent, Ordering::Relaxed);
    }

    pub(super) fn is_listed(&self, id: &Id) -> bool {
        self.objects.lock().get(id).is_some_and(|state| state.is_listed)
    }

    /// How long the next repair of the object has to wait.
    pub(super) fn repair_delay(&self, id: &Id) -> Duration {
        self.objects
            .lock()
            .get(id)
            .map(ObjectState::repair_delay)
            .unwrap_or_default()
    }

    /// Has the object read again when its trigger is next reconciled.
    pub(super) fn invalidate(&self, id: &Id) {
        if let Some(state) = self.objects.lock().get_mut(id) {
            state.invalidations += 1;
        }
    }

    /// Must be called before the object is read or written. Gives its synced state, and the invalidations so far.
    pub(super) fn begin(&self, id: &Arc<Id>) -> (Option<SyncedState>, u32) {
        let mut objects = self.objects.lock();
        let state = objects.entry(Arc::clone(id)).or_default();
        state.is_busy = true;
        let is_current = state.is_listed && state.is_current();
        let synced = state.synced.clone().map(|synced| SyncedState { is_current, ..synced });
        (synced, state.invalidations)
    }

    /// Must be called afterwards. If the object has changed again meanwhile, gives the time after which to reconcile
    /// it.
    pub(super) fn end(&self, id: &Id, synced: Option<SyncedState>, was_repaired: bool) -> Option<Duration> {
        let mut objects = self.objects.lock();
        let state = objects.get_mut(id)?;
        if was_repaired {
            let streak = match state.repairs {
                Some((last, streak)) if last.elapsed() < delay_after(streak) + Duration::from_secs(1) => streak + 1,
                _ => 0,
            };
            state.repairs = Some((Instant::now(), streak));
        }
        state.synced = synced;
        state.is_busy = false;
        let has_changed = state.synced.is_some() && !state.is_current();
        has_changed.then(|| state.repair_delay())
    }

    /// Forgets an object that has lost a claim.
    pub(super) fn forget(&self, id: &Id) {
        let mut objects = self.objects.lock();
        match objects.get_mut(id) {
            Some(state) if state.is_listed => state.synced = None,
            _ => drop(objects.remove(id)),
        }
    }

    /// Records a watch event. What the first list shows is left to the run over all triggers that follows it.
    pub(super) fn observe(&self, object: &Value, is_present: bool, is_first_list: bool) -> Reaction {
        let id = Arc::new(Id::of(object));
        let mut objects = self.objects.lock();
        let state = objects.entry(Arc::clone(&id)).or_default();
        let is_new = is_present && !state.is_listed && !state.is_in_use();
        state.is_listed = is_present;
        state.revision = state.revision.max(object.revision());
        // A deletion that a list found out has no resourceVersion.
        if object.revision() == 0 {
            state.invalidations += 1;
        }
        let needs_reconcile = !state.is_busy && !state.is_current() && (!is_first_list || state.synced.is_some());
        if !is_present && !state.is_in_use() {
            objects.remove(&id);
        }
        Reaction {
            is_new,
            needs_reconcile,
        }
    }

    /// The objects of a kind that we have written or found in sync, and that the watch does not show.
    pub(super) fn unlisted(&self, kind: &Gvk) -> Vec<Arc<Id>> {
        let objects = self.objects.lock();
        let unlisted = objects
            .iter()
            .filter(|(id, it)| id.kind == kind.kind && !it.is_listed && it.is_in_use());
        unlisted.map(|(id, _)| Arc::clone(id)).collect()
    }
}
