//! The claims of all policies on one object.
//!
//! Only the strongest claim writes, so that two never fight. A cluster-wide policy's is stronger than a namespaced
//! one's. Among equals, the claim of the trigger that was written last wins, and then the first by name.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::Reconciler;
use super::decide::Claims;
use super::inventory::{Claimant, Ownership};
use crate::Id;
use crate::queue::Priority;

#[derive(Default)]
pub(crate) struct Peers(Mutex<BTreeMap<pintle_policy::Id, Weak<Reconciler>>>);

/// A policy's strongest claim on an object.
pub(super) struct Rival {
    pub(super) reconciler: Arc<Reconciler>,
    claimant: Claimant,
}

impl Peers {
    pub(super) fn add(&self, reconciler: &Arc<Reconciler>) {
        let mut peers = self.0.lock();
        peers.retain(|_, peer| peer.strong_count() > 0);
        peers.insert(reconciler.policy.clone(), Arc::downgrade(reconciler));
    }

    fn all(&self) -> Vec<Arc<Reconciler>> {
        self.0.lock().values().filter_map(Weak::upgrade).collect()
    }

    /// The strongest claim that `counts`.
    fn strongest(&self, object: &Arc<Id>, counts: impl Fn(&Reconciler, &Claimant) -> bool) -> Option<Rival> {
        let rivals = self.all().into_iter().filter_map(|reconciler| {
            let claimant = reconciler
                .inventory
                .lock()
                .claimants(object)
                .find(|it| counts(&reconciler, it))
                .cloned()?;
            Some(Rival { reconciler, claimant })
        });
        rivals.min_by(|left, right| {
            left.reconciler
                .strength(&left.claimant)
                .cmp(&right.reconciler.strength(&right.claimant))
        })
    }

    /// Whether any policy owns the object of this UID.
    pub(super) fn owns(&self, object: &Id, uid: &str) -> bool {
        self.all()
            .iter()
            .any(|peer| peer.ownership(object).is_some_and(|ownership| ownership.uid == uid))
    }
}

impl Reconciler {
    /// The least is the strongest.
    fn strength<'a>(&'a self, claimant: &'a Claimant) -> impl Ord + 'a {
        (self.policy.kind.namespaced, claimant, &self.policy)
    }

    /// How the claim of this trigger and rule stands, and the strongest of the others.
    pub(super) fn standing(&self, object: &Arc<Id>, trigger: &Id, rule: &str) -> (Claims, Option<Rival>) {
        let is_own = |claimant: &Claimant| *claimant.trigger == *trigger && claimant.rule == rule;
        let rival = self
            .shared
            .peers
            .strongest(object, |peer, claimant| peer.policy != self.policy || !is_own(claimant));
        let inventory = self.inventory.lock();
        let own = inventory.claimants(object).next().filter(|first| is_own(first));
        let claims = match (&rival, own) {
            (None, _) => Claims::Sole,
            (Some(rival), Some(own)) if self.strength(own) < rival.reconciler.strength(&rival.claimant) => {
                Claims::First
            }
            _ => Claims::Outranked,
        };
        (claims, rival)
    }

    /// Gives a turn to the claim that is now the strongest, which inherits what this policy owned.
    pub(super) fn pass_on(&self, object: &Arc<Id>, ownership: Option<Ownership>) {
        let Some(Rival {
            reconciler: heir,
            claimant,
        }) = self.shared.peers.strongest(object, |_, _| true)
        else {
            return;
        };
        if let Some(ownership) = ownership {
            let epoch = heir.version().epoch(&claimant.rule);
            heir.inventory.lock().own(object, Ownership { epoch, ..ownership });
            heir.ledger_changed.notify_one();
        }
        heir.watches.doubt(object);
        heir.queue.add(&claimant.trigger, Priority::Bulk);
    }

    /// What the ledger can still prove about an object.
    pub(super) fn ownership(&self, object: &Id) -> Option<Ownership> {
        let ownership = self.inventory.lock().ownership(object).cloned();
        ownership.filter(|ownership| self.version().rules.has_epoch(&ownership.epoch))
    }
}
