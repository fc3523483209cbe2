//! Keeps an object from being deleted while a trigger that may want it has yet to be evaluated.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// Work that has been stuck for this long no longer holds up the deletions of other triggers.
const LONGEST_HOLD: Duration = Duration::from_secs(600);

#[derive(Clone, Default)]
pub(super) struct Barrier(Arc<Mutex<Holds>>);

#[derive(Default)]
struct Holds {
    issued: u64,
    open: BTreeMap<u64, Instant>,
}

/// Stands for work that may add claims, until it is dropped.
pub(crate) struct Hold {
    barrier: Barrier,
    number: u64,
}

/// The holds that were issued up to some time.
#[derive(Clone, Copy)]
pub(super) struct Mark(u64);

impl Barrier {
    pub(super) fn hold(&self) -> Arc<Hold> {
        let mut holds = self.0.lock();
        holds.issued += 1;
        let number = holds.issued;
        holds.open.insert(number, Instant::now());
        Arc::new(Hold { barrier: self.clone(), number })
    }

    pub(super) fn mark(&self) -> Mark {
        Mark(self.0.lock().issued)
    }

    /// Later holds do not count, or a busy policy could never delete.
    pub(super) fn has_passed(&self, mark: Mark) -> bool {
        self.0.lock().open.range(..=mark.0).next_back().is_none_or(|(_, since)| since.elapsed() > LONGEST_HOLD)
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.barrier.0.lock().open.remove(&self.number);
    }
}
