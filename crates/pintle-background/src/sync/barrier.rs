//! Keeps an object from being deleted while a trigger that may want it has yet to be evaluated.
//!
//! Work that may add claims takes a [`DeletionHold`]. A reconciliation that wants to delete takes a [`Mark`], and waits
//! until the holds that were taken before it have been dropped.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use pintle_value::Str;
use tokio::time::Instant;

/// Work that has been stuck for this long no longer holds up the deletions of other triggers.
const LONGEST_HOLD: Duration = Duration::from_secs(600);

#[derive(Clone, Default)]
pub(crate) struct DeletionBarrier(Arc<Mutex<Holds>>);

#[derive(Default)]
struct Holds {
    issued: u64,
    open: BTreeMap<(Scope, u64), Instant>,
}

/// Whose deletions a hold keeps waiting.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Scope {
    Policy(pintle_policy::Id),
    /// All policies of a namespace, or all policies if it is empty.
    Namespace(Str),
}

/// Keeps deletions waiting until it is dropped.
pub(crate) struct DeletionHold {
    barrier: DeletionBarrier,
    key: (Scope, u64),
}

/// Identifies the holds that were taken up to some time.
#[derive(Clone, Copy)]
pub(super) struct Mark(u64);

impl DeletionBarrier {
    pub(super) fn hold(&self, scope: Scope) -> Arc<DeletionHold> {
        let mut holds = self.0.lock();
        holds.issued += 1;
        let key = (scope, holds.issued);
        holds.open.insert(key.clone(), Instant::now());
        Arc::new(DeletionHold {
            barrier: self.clone(),
            key,
        })
    }

    pub(super) fn mark(&self) -> Mark {
        Mark(self.0.lock().issued)
    }

    /// Whether the policy need no longer wait, for its own work or for that of the `rivals` which may want the same
    /// objects. Later holds do not count, or a busy policy could never delete.
    pub(super) fn has_passed(&self, mark: Mark, policy: &pintle_policy::Id, rivals: &[pintle_policy::Id]) -> bool {
        let holds = self.0.lock();
        let scopes = [
            Scope::Policy(policy.clone()),
            Scope::Namespace(policy.namespace.clone()),
            Scope::Namespace("".into()),
        ];
        let of_rivals = rivals.iter().cloned().map(Scope::Policy);
        scopes.into_iter().chain(of_rivals).all(|scope| {
            let latest = holds.open.range((scope.clone(), 0)..=(scope, mark.0)).next_back();
            latest.is_none_or(|(_, since)| since.elapsed() > LONGEST_HOLD)
        })
    }
}

impl Drop for DeletionHold {
    fn drop(&mut self) {
        self.barrier.0.lock().open.remove(&self.key);
    }
}
