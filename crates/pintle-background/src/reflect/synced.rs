//! What is remembered about each copy that has been in sync.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use pintle_cluster::backoff::Backoff;
use pintle_value::Str;
use tokio::time::Instant;

use super::copy::content_hash;
use super::decision::CopyState;
use crate::Context;
use crate::annotated::HashedObject;
use crate::queue::Key;
use crate::retry::{log, persist};
use crate::table::Table;

/// Repairs back off, in case another controller undoes each of them. The backoff ends after this long without one.
const BACKOFF_RESET: Duration = Duration::from_secs(120);

pub(super) struct SyncedCopies {
    /// The UID of each automatic copy that has been in sync. It is stored, and is the proof that the copy is ours.
    pub(super) owned: Table<Str>,
    last_syncs: Mutex<BTreeMap<Key, LastSync>>,
}

#[derive(Clone, Copy)]
struct LastSync {
    /// The [`content_hash`] of the source.
    content: u64,
    /// The resourceVersion of the copy.
    revision: u64,
    repair_backoff: Backoff,
    next_repair: Instant,
}

impl SyncedCopies {
    pub(super) async fn load(cx: &Context) -> Self {
        Self {
            owned: persist(|| Table::load(cx, "reflect"), log).await,
            last_syncs: Mutex::default(),
        }
    }

    /// Records that `live` is in sync with `source`. An automatic copy is ours from now on.
    pub(super) fn record(&self, state: &CopyState<'_>, live: &HashedObject, source: &HashedObject, was_repaired: bool) {
        self.owned
            .set(state.copy, state.is_automatic().then(|| live.uid.clone()));
        let now = Instant::now();
        let content = content_hash(source);
        let mut sync = LastSync {
            content,
            revision: live.revision,
            repair_backoff: Backoff::RETRY,
            next_repair: now,
        };
        let mut last_syncs = self.last_syncs.lock();
        if let Some(before) = last_syncs.get(state.copy)
            && now < before.next_repair + BACKOFF_RESET
        {
            sync.repair_backoff = before.repair_backoff;
            sync.next_repair = before.next_repair;
        }
        if was_repaired {
            sync.next_repair = now + sync.repair_backoff.delay();
        }
        last_syncs.insert(Arc::clone(state.copy), sync);
    }

    pub(super) fn forget(&self, copy: &Key) {
        self.owned.set(copy, None);
        self.last_syncs.lock().remove(copy);
    }

    pub(super) fn contains(&self, copy: &Key) -> bool {
        self.last_syncs.lock().contains_key(copy)
    }

    pub(super) fn is_owned(&self, copy: &Key, live: &HashedObject) -> bool {
        self.owned.get(copy).as_ref() == Some(&live.uid)
    }

    /// Whether neither the copy nor its source has changed since the last sync. If admission mutated our write, this is
    /// what keeps us from writing again and again.
    pub(super) fn is_unchanged(&self, copy: &Key, live: &HashedObject, source: &HashedObject) -> bool {
        self.last_sync_with(copy, source)
            .is_some_and(|sync| sync.revision == live.revision)
    }

    /// If the source is as it was at the last sync, a write would be a repair. This is how long it has to wait.
    pub(super) fn repair_delay(&self, copy: &Key, source: &HashedObject) -> Option<Duration> {
        let sync = self.last_sync_with(copy, source)?;
        Some(sync.next_repair.saturating_duration_since(Instant::now()))
    }

    fn last_sync_with(&self, copy: &Key, source: &HashedObject) -> Option<LastSync> {
        let sync = self.last_syncs.lock().get(copy).copied()?;
        (sync.content == content_hash(source)).then_some(sync)
    }
}
