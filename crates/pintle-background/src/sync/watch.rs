//! Notices generated objects that change, go missing or turn up, and remembers the state in which each was last right.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::StreamExt;
use parking_lot::Mutex;
use pintle_cluster::watch::{Event, Polling};
use pintle_value::{Gvk, Str, Value};
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::Reconciler;
use super::barrier::Hold;
use crate::Id;
use crate::api::Selection;
use crate::generated::labels;
use crate::retry::{log, persist};

const POLL: Duration = Duration::from_secs(5);
/// Polling reads at most about fifty objects a second.
const POLL_FOR_EACH_OBJECT: Duration = Duration::from_millis(20);
/// After this many repairs in quick succession something else is writing the object too, and the next are spaced out.
const QUICK_REPAIRS: u32 = 5;
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Watches {
    kinds: Mutex<BTreeMap<Gvk, Watch>>,
    objects: Mutex<BTreeMap<Arc<Id>, Seen>>,
    /// Whether the last unknown object turned out not to exist, so that the next is created without a look first.
    pub(super) expects_absent: AtomicBool,
}

/// The metadata of a policy's objects of one kind.
struct Watch {
    state: watch::Receiver<State>,
    _task: AbortOnDropHandle<()>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    /// The first list has neither ended nor failed.
    Starting,
    Watching,
    Lagging,
}

#[derive(Default)]
struct Seen {
    settled: Option<Settled>,
    /// The latest resourceVersion that the watch has shown.
    revision: u64,
    /// How often there was reason to think that it has changed, without a resourceVersion.
    doubts: u32,
    is_listed: bool,
    /// Whether it is being read or written, so that the watch may show a write of ours before its answer does.
    is_busy: bool,
    /// The last repair, and how many came in quick succession before it.
    repairs: Option<(Instant, u32)>,
}

/// The last state in which an object was found to be as it should.
#[derive(Clone, Debug)]
pub(super) struct Settled {
    pub(super) uid: Str,
    pub(super) revision: u64,
    /// Digests of what was asked for and of what the server made of it, after defaults and other policies.
    pub(super) desired: u64,
    pub(super) stored: u64,
    /// Whether it can be replaced without being read first.
    pub(super) is_pristine: bool,
    /// Whether it is still so, as far as is known. Only [`Watches::begin`] sets this.
    pub(super) is_current: bool,
    pub(super) doubts: u32,
}

impl Seen {
    fn is_current(&self) -> bool {
        self.settled
            .as_ref()
            .is_some_and(|it| it.doubts == self.doubts && it.revision >= self.revision)
    }

    /// How long the next repair has to wait.
    fn pause(&self) -> Duration {
        self.repairs.map_or(Duration::ZERO, |(last, streak)| {
            pause_after(streak).saturating_sub(last.elapsed())
        })
    }
}

fn pause_after(streak: u32) -> Duration {
    let excess = streak.checked_sub(QUICK_REPAIRS);
    excess.map_or(Duration::ZERO, |excess| {
        Duration::from_secs(1 << excess.min(6)).min(LONGEST_PAUSE)
    })
}

impl Watches {
    pub(super) fn clear(&self) {
        self.kinds.lock().clear();
        self.objects.lock().clear();
    }

    /// Waits until every kind has been listed, or could not be.
    pub(super) async fn listed(&self) {
        let states: Vec<_> = self.kinds.lock().values().map(|watch| watch.state.clone()).collect();
        for mut state in states {
            let _ = state.wait_for(|state| *state != State::Starting).await;
        }
    }

    /// Has the object read again at its next turn.
    pub(super) fn doubt(&self, id: &Id) {
        if let Some(seen) = self.objects.lock().get_mut(id) {
            seen.doubts += 1;
        }
    }

    /// To be called before the object is read or written. Gives its settled state, and the doubts so far.
    pub(super) fn begin(&self, id: &Arc<Id>) -> (Option<Settled>, u32) {
        let mut objects = self.objects.lock();
        let seen = objects.entry(Arc::clone(id)).or_default();
        seen.is_busy = true;
        let is_current = seen.is_listed && seen.is_current();
        (
            seen.settled.clone().map(|settled| Settled { is_current, ..settled }),
            seen.doubts,
        )
    }

    /// Gives the time after which to look again, if the object has changed since it was `settled`.
    pub(super) fn end(&self, id: &Id, settled: Option<Settled>, was_repaired: bool) -> Option<Duration> {
        let mut objects = self.objects.lock();
        let seen = objects.get_mut(id)?;
        if was_repaired {
            let is_quick =
                |(last, streak): &(Instant, u32)| last.elapsed() < pause_after(*streak) + Duration::from_secs(1);
            seen.repairs = Some((
                Instant::now(),
                seen.repairs.filter(is_quick).map_or(0, |(_, streak)| streak + 1),
            ));
        }
        (seen.settled, seen.is_busy) = (settled, false);
        (seen.settled.is_some() && !seen.is_current()).then(|| seen.pause())
    }

    /// For an object that nothing claims any more.
    pub(super) fn forget(&self, id: &Id) {
        let mut objects = self.objects.lock();
        match objects.get_mut(id) {
            Some(seen) if seen.is_listed => seen.settled = None,
            _ => drop(objects.remove(id)),
        }
    }
}

impl Reconciler {
    pub(super) fn watch(self: &Arc<Self>, kind: &Gvk) {
        if self.version().rules.rules.is_empty() {
            return self.watches.clear();
        }
        self.watches.kinds.lock().entry(kind.clone()).or_insert_with(|| {
            let labels = labels::selector(&self.policy);
            let selection = Selection {
                labels,
                metadata_only: true,
                ..Selection::new(kind.clone(), &self.policy.namespace)
            };
            let (sender, state) = watch::channel(State::Starting);
            let task = follow(Arc::downgrade(self), selection, sender, self.hold());
            Watch {
                state,
                _task: AbortOnDropHandle::new(tokio::spawn(task)),
            }
        });
    }

    /// Whether a change to this object will be noticed at once.
    pub(crate) fn is_watched(&self, id: &Id) -> bool {
        self.watches
            .kinds
            .lock()
            .get(&id.gvk())
            .is_some_and(|watch| *watch.state.borrow() == State::Watching)
            && self.watches.objects.lock().get(id).is_some_and(|seen| seen.is_listed)
    }

    /// Has a claimed object read again, no sooner than `delay`.
    pub(crate) fn look_again(&self, id: &Id, delay: Duration) {
        self.watches.doubt(id);
        self.wake_claimant(id, delay);
    }

    fn wake_claimant(&self, id: &Id, delay: Duration) {
        let object = Arc::new(id.clone());
        let trigger = self
            .inventory
            .lock()
            .claimants(&object)
            .next()
            .map(|first| Arc::clone(&first.trigger));
        let pause = self.watches.objects.lock().get(id).map(Seen::pause).unwrap_or_default();
        let Some(trigger) = trigger else { return };
        if !pause.is_zero() {
            self.tracker.expect(&trigger);
        }
        self.queue.add_after(&trigger, delay.max(pause));
    }

    /// What the first list shows is left to the run over all triggers that follows it.
    async fn saw(&self, object: &Value, is_present: bool, is_first_list: bool) {
        let id = Id::of(object);
        let (is_new, needs_turn) = {
            let mut objects = self.watches.objects.lock();
            let seen = objects.entry(Arc::new(id.clone())).or_default();
            let is_new = is_present && !seen.is_listed && !seen.is_busy && seen.settled.is_none();
            seen.is_listed = is_present;
            seen.revision = seen.revision.max(object.revision());
            seen.doubts += u32::from(object.revision() == 0);
            let needs_turn = !seen.is_busy && !seen.is_current() && (!is_first_list || seen.settled.is_some());
            if !is_present && !seen.is_busy && seen.settled.is_none() {
                objects.remove(&id);
            }
            (is_new, needs_turn)
        };
        if is_new {
            self.found(object).await;
        }
        if needs_turn {
            self.wake_claimant(&id, Duration::ZERO);
        }
    }

    /// An object that came and went between two lists is never shown.
    fn doubt_unlisted(&self, kind: &Gvk) {
        let is_unlisted = |(id, seen): &(&Arc<Id>, &Seen)| id.kind == kind.kind && !seen.is_listed;
        let unlisted: Vec<_> = self
            .watches
            .objects
            .lock()
            .iter()
            .filter(is_unlisted)
            .map(|(id, it)| (Arc::clone(id), it.is_busy || it.settled.is_some()))
            .collect();
        unlisted
            .iter()
            .filter(|(_, is_ours)| *is_ours)
            .for_each(|(id, _)| self.look_again(id, Duration::ZERO));
    }
}

async fn follow(reconciler: Weak<Reconciler>, selection: Selection, state: watch::Sender<State>, hold: Arc<Hold>) {
    let Some((api, count)) = reconciler
        .upgrade()
        .map(|it| (it.shared.cx.api.clone(), it.inventory.lock().len()))
    else {
        return;
    };
    let interval = POLL.max(POLL_FOR_EACH_OBJECT.saturating_mul(count.try_into().unwrap_or(u32::MAX)));
    let polling = Polling {
        interval,
        hurry: Arc::default(),
    };
    let hold = Mutex::new(Some(hold));
    let enter = |next: State| {
        hold.lock().take();
        state.send_replace(next);
    };
    let failed = |error: &crate::Error| {
        log(error);
        enter(State::Lagging);
    };
    let mut events = persist(|| api.watch(&selection, polling.clone()), failed).await;
    while let Some((event, reconciler)) = events.next().await.zip(reconciler.upgrade()) {
        let is_first_list = *state.borrow() == State::Starting;
        match event {
            Event::Applied(object) => reconciler.saw(&object, true, is_first_list).await,
            Event::Deleted(object) => reconciler.saw(&object, false, is_first_list).await,
            Event::Synced => {
                reconciler.doubt_unlisted(&selection.kind);
                enter(State::Lagging);
            }
            Event::Current(_) => enter(State::Watching),
            Event::Failed(error) if error.is_transient() && is_first_list => {}
            Event::Lagging if is_first_list => {}
            Event::Lagging | Event::Failed(_) => enter(State::Lagging),
        }
    }
}
