//! Watches the metadata of the objects that have the policy's label, and queues the triggers of those that change.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::StreamExt;
use parking_lot::Mutex;
use pintle_cluster::watch::Event;
use pintle_value::{Gvk, Value};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::barrier::DeletionHold;
use super::{Reconciler, discover};
use crate::api::{Selection, polling_every};
use crate::generated::labels;
use crate::retry::{log, persist};
use crate::{Error, Id};

/// How often the objects are listed if the role may not watch them. With many, it is about fifty of them a second.
const POLL: Duration = Duration::from_secs(5);
const POLL_FOR_EACH_OBJECT: Duration = Duration::from_millis(20);

/// One watch for each kind that the policy generates.
#[derive(Default)]
pub(super) struct Watches(Mutex<BTreeMap<Gvk, Watch>>);

struct Watch {
    state: watch::Receiver<WatchState>,
    _task: AbortOnDropHandle<()>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum WatchState {
    /// The first list has neither ended nor failed.
    Starting,
    Watching,
    Lagging,
}

impl Watches {
    /// Starts to watch a kind, unless it is watched already.
    pub(super) fn start(&self, reconciler: &Arc<Reconciler>, kind: &Gvk) {
        self.0.lock().entry(kind.clone()).or_insert_with(|| {
            let selection = Selection {
                labels: labels::selector(&reconciler.policy),
                metadata_only: true,
                ..Selection::new(kind.clone(), &reconciler.policy.namespace)
            };
            let (sender, state) = watch::channel(WatchState::Starting);
            let task = follow(Arc::downgrade(reconciler), selection, sender, reconciler.hold());
            Watch {
                state,
                _task: AbortOnDropHandle::new(tokio::spawn(task)),
            }
        });
    }

    pub(super) fn clear(&self) {
        self.0.lock().clear();
    }

    /// Waits until every kind has been listed, or could not be.
    pub(super) async fn listed(&self) {
        let states: Vec<_> = self.0.lock().values().map(|watch| watch.state.clone()).collect();
        for mut state in states {
            let _ = state.wait_for(|state| *state != WatchState::Starting).await;
        }
    }

    /// Whether changes to objects of this kind arrive at once.
    pub(super) fn is_current(&self, kind: &Gvk) -> bool {
        self.0
            .lock()
            .get(kind)
            .is_some_and(|watch| *watch.state.borrow() == WatchState::Watching)
    }
}

/// The `hold` lasts until the first list has ended or failed, since that list may bring further claims.
async fn follow(
    reconciler: Weak<Reconciler>,
    selection: Selection,
    state: watch::Sender<WatchState>,
    hold: Arc<DeletionHold>,
) {
    let Some(starter) = reconciler.upgrade() else { return };
    let api = starter.shared.cx.api.clone();
    let triggers = starter.store.inventory().len().try_into().unwrap_or(u32::MAX);
    // The reconciler owns this task, so the task must not keep it alive.
    drop(starter);
    let polling = polling_every(POLL.max(POLL_FOR_EACH_OBJECT.saturating_mul(triggers)));
    let hold = Mutex::new(Some(hold));
    let enter = |next: WatchState| {
        hold.lock().take();
        state.send_replace(next);
    };
    let failed = |error: &Error| {
        log(error);
        enter(WatchState::Lagging);
    };
    let mut events = persist(|| api.watch(&selection, polling.clone()), failed).await;
    while let Some((event, reconciler)) = events.next().await.zip(reconciler.upgrade()) {
        let is_first_list = *state.borrow() == WatchState::Starting;
        match event {
            Event::Applied(object) => handle_change(&reconciler, &object, true, is_first_list).await,
            Event::Deleted(object) => handle_change(&reconciler, &object, false, is_first_list).await,
            Event::Synced => {
                // An object that was created and deleted between two lists is never shown.
                for id in reconciler.objects.unlisted(&selection.kind) {
                    reconciler.recheck_object(&id, Duration::ZERO);
                }
                enter(WatchState::Lagging);
            }
            Event::Current(_) => enter(WatchState::Watching),
            Event::Failed(error) if error.is_transient() && is_first_list => {}
            Event::Lagging if is_first_list => {}
            Event::Lagging | Event::Failed(_) => enter(WatchState::Lagging),
        }
    }
}

async fn handle_change(reconciler: &Reconciler, object: &Value, is_present: bool, is_first_list: bool) {
    let reaction = reconciler.objects.observe(object, is_present, is_first_list);
    if reaction.is_new {
        discover::by_origin(reconciler, object).await;
    }
    if reaction.needs_reconcile {
        reconciler.wake_claimant(&Id::of(object), Duration::ZERO);
    }
}
