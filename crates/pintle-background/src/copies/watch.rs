//! Notices copies that change, go missing or turn up.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use pintle_value::{Gvk, Str, Value};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::{Copies, labels, shape};
use crate::feed::{self, Consumer, Event};
use crate::id::Id;
use crate::store::{Error, Query};

const POLL: Duration = Duration::from_secs(5);

/// The metadata of a policy's copies of one kind.
pub(super) struct Feed {
    /// Cancelled once the first list has ended, well or badly.
    tried: CancellationToken,
    watching: Arc<AtomicBool>,
    _task: AbortOnDropHandle<()>,
}

impl Copies {
    pub(super) fn query(&self, kind: &Gvk) -> Query {
        let labels = labels::selector(&self.policy);
        Query { labels, metadata_only: true, ..Query::new(kind.clone(), &self.policy.namespace) }
    }

    pub(super) fn watch(self: &Arc<Self>, kind: &Gvk) {
        self.feeds.lock().entry(kind.clone()).or_insert_with(|| {
            let (tried, watching) = (CancellationToken::new(), Arc::new(AtomicBool::new(false)));
            let watcher = Watcher {
                copies: Arc::downgrade(self),
                kind: kind.clone(),
                tried: tried.clone(),
                watching: Arc::clone(&watching),
                listed: 0,
            };
            let (api, query) = (self.api.clone(), self.query(kind));
            let task = tokio::spawn(async move { feed::run(&api, &query, &Notify::new(), watcher).await });
            Feed { tried, watching, _task: AbortOnDropHandle::new(task) }
        });
    }

    /// Waits until every kind of copy has been listed, or could not be.
    pub(crate) async fn listed(&self) {
        let feeds: Vec<_> = self.feeds.lock().values().map(|feed| feed.tried.clone()).collect();
        for tried in feeds {
            tried.cancelled().await;
        }
    }

    /// Whether a change to this copy will be noticed at once.
    pub(crate) fn is_watched(&self, id: &Id) -> bool {
        let watching = self.feeds.lock().get(&id.gvk()).is_some_and(|feed| feed.watching.load(Ordering::Relaxed));
        watching && self.table.lock().get(id).is_some_and(|known| known.fed)
    }

    /// Whether a copy of the trigger's has left the feed, as it does when it is deleted.
    pub(crate) fn have_vanished(&self, trigger_uid: &Str) -> bool {
        self.of(trigger_uid).iter().any(|(_, known)| !known.fed && known.undisturbed().is_none())
    }

    /// Reads the trigger's copies that may have changed, and says whether any did in a way that matters. A change of
    /// status, or of metadata that is not ours, does not.
    pub(crate) async fn have_drifted(&self, trigger_uid: &Str) -> Result<bool, Error> {
        for (id, known) in self.of(trigger_uid).into_iter().filter(|(_, known)| known.undisturbed().is_none()) {
            let (Some(mut settled), Some(origin)) = (known.settled, known.origin) else { return Ok(true) };
            let live = self.api.get(&id).await?.filter(|live| live.uid() == settled.uid && !live.is_terminating());
            let mut table = self.table.lock();
            let entry = table.get(&id).filter(|entry| entry.trigger_uid == *trigger_uid);
            let (Some(live), Some(entry)) = (live, entry) else { return Ok(true) };
            if shape::digest(&live, origin.keys()) != settled.stored {
                entry.drifted = Some(live);
                return Ok(true);
            }
            settled.pristine &= live.revision() == settled.version;
            (settled.version, settled.doubts) = (live.revision(), known.doubts);
            entry.settled = Some(settled);
        }
        Ok(false)
    }
}

struct Watcher {
    copies: Weak<Copies>,
    kind: Gvk,
    tried: CancellationToken,
    watching: Arc<AtomicBool>,
    listed: u64,
}

impl Watcher {
    fn saw(&self, copies: &Copies, object: &Value, present: bool) {
        if present {
            copies.learn(object);
        }
        let mut table = copies.table.lock();
        let Some(known) = table.get(&Id::of(object)) else { return };
        let news = object.revision() > known.seen || object.revision() == 0;
        (known.seen, known.fed, known.unlisted) = (known.seen.max(object.revision()), present, false);
        known.doubts += u32::from(!present);
        // What the first list turns up is left to the pass over all triggers, which may know better whose it is.
        let found_at_start = !self.tried.is_cancelled() && known.settled.is_none();
        if (news || !present) && known.undisturbed().is_none() && !found_at_start {
            (copies.wake)(&known.trigger_uid);
        }
    }
}

impl Consumer for Watcher {
    fn take(&mut self, event: Event) {
        let Some(copies) = self.copies.upgrade() else { return };
        match event {
            Event::Listing => {
                self.listed = 0;
                copies.table.lock().of_kind(&self.kind).for_each(|known| known.unlisted = true);
            }
            Event::Listed(object) => {
                self.listed += 1;
                self.saw(&copies, &object, true);
            }
            Event::Synced => {
                for known in copies.table.lock().of_kind(&self.kind).filter(|known| known.unlisted) {
                    // One that only has Kyverno 1.9's labels is never listed.
                    let (fed, trusted) = (std::mem::take(&mut known.fed), known.undisturbed().map(|it| it.labelled));
                    known.doubts += u32::from(fed || trusted != Some(false));
                    if fed || trusted == Some(true) {
                        (copies.wake)(&known.trigger_uid);
                    }
                }
                self.tried.cancel();
            }
            Event::Applied(object) => self.saw(&copies, &object, true),
            Event::Deleted(object) => self.saw(&copies, &object, false),
            Event::Failed(_) => {}
        }
    }

    fn reach(&mut self, current: Option<u64>) {
        self.watching.store(current.is_some(), Ordering::Relaxed);
        self.tried.cancel();
    }

    /// Polling reads at most fifty copies a second.
    fn interval(&self) -> Duration {
        POLL.max(Duration::from_millis(20 * self.listed))
    }
}
