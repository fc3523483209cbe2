//! Triggers that have taken the name of a deleted one. Work is serial for each UID, so theirs can overtake its.

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::Mutex;
use pintle_value::{Str, Value};
use tokio::time::Instant;

use crate::Id;

/// Longer than a job goes on after it has read its trigger.
const MEMORY: Duration = Duration::from_secs(150);

/// The latest object under each name that a recent request has mutated targets for.
#[derive(Default)]
pub(crate) struct Namesakes(Mutex<BTreeMap<Id, Holder>>);

struct Holder {
    uid: Str,
    revision: u64,
    seen: Instant,
}

impl Namesakes {
    pub(super) fn note(&self, live: &Value) {
        let (mut holders, id) = (self.0.lock(), Id::of(live));
        if holders.get(&id).is_none_or(|holder| holder.revision <= live.revision()) {
            holders.insert(id, Holder { uid: live.uid().into(), revision: live.revision(), seen: Instant::now() });
        }
    }

    pub(super) fn have_replaced(&self, trigger: &Value) -> bool {
        let is_later = |holder: &Holder| holder.uid != trigger.uid() && holder.revision > trigger.revision();
        trigger.revision() > 0 && self.0.lock().get(&Id::of(trigger)).is_some_and(is_later)
    }

    pub(crate) fn expire(&self) {
        self.0.lock().retain(|_, holder| holder.seen.elapsed() < MEMORY);
    }
}
