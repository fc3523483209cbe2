//! Compares the claims that all policies have on one object.
//!
//! Only the strongest claim writes, so that two never fight. A cluster-wide policy's claim is stronger than a
//! namespaced one's. Among equals, the claim of the trigger that was written last wins, and then the first by name.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::Reconciler;
use super::decide::Claims;
use super::inventory::{Claimant, Ownership};
use crate::Id;
use crate::queue::Priority;

/// Reaches the claims of every policy through its reconciler.
#[derive(Default)]
pub(crate) struct AllClaims(Mutex<BTreeMap<pintle_policy::Id, Weak<Reconciler>>>);

/// A claim, with the reconciler of its policy.
struct PolicyClaim {
    reconciler: Arc<Reconciler>,
    claimant: Claimant,
}

impl AllClaims {
    pub(super) fn register(&self, reconciler: &Arc<Reconciler>) {
        let mut reconcilers = self.0.lock();
        reconcilers.retain(|_, other| other.strong_count() > 0);
        reconcilers.insert(reconciler.policy.clone(), Arc::downgrade(reconciler));
    }

    /// Whether any policy owns the object of this UID.
    pub(super) fn is_owned(&self, object: &Id, uid: &str) -> bool {
        let reconcilers = self.reconcilers();
        let mut ownerships = reconcilers.iter().filter_map(|it| it.store.ownership(object));
        ownerships.any(|ownership| ownership.uid == uid)
    }

    /// Compares the claim of one trigger and rule with all others. Also gives the policy of the strongest other one.
    pub(super) fn compare(
        &self,
        reconciler: &Reconciler,
        object: &Arc<Id>,
        trigger: &Id,
        rule: &str,
    ) -> (Claims, Option<pintle_policy::Id>) {
        let is_own = |claimant: &Claimant| *claimant.trigger == *trigger && claimant.rule == rule;
        let is_other = |policy: &pintle_policy::Id, it: &Claimant| *policy != reconciler.policy || !is_own(it);
        let Some(other) = self.strongest(object, is_other) else {
            return (Claims::Sole, None);
        };
        let inventory = reconciler.store.inventory();
        let is_first = inventory
            .claimants(object)
            .next()
            .is_some_and(|first| is_own(first) && order(reconciler, first) < order(&other.reconciler, &other.claimant));
        let claims = if is_first { Claims::First } else { Claims::Outranked };
        (claims, Some(other.reconciler.policy.clone()))
    }

    /// The other policies that could come to have a claim on any of these objects.
    pub(super) fn rivals(&self, policy: &pintle_policy::Id, objects: &[&Id]) -> Vec<pintle_policy::Id> {
        let mut rivals = Vec::new();
        for other in self.reconcilers().iter().filter(|it| it.policy != *policy) {
            let observed = other.store.policy();
            let mut rules = observed.policy_version.synchronized();
            if rules.any(|rule| objects.iter().any(|object| rule.may_generate(object))) {
                rivals.push(other.policy.clone());
            }
        }
        rivals
    }

    /// Queues the trigger that now has the strongest claim on an object. Its policy inherits the `ownership`.
    pub(super) fn hand_to_strongest(&self, object: &Arc<Id>, ownership: Option<Ownership>) {
        let Some(PolicyClaim { reconciler, claimant }) = self.strongest(object, |_, _| true) else {
            return;
        };
        if let Some(ownership) = ownership {
            let epoch = reconciler.store.policy().epoch(&claimant.rule);
            reconciler
                .store
                .inventory()
                .own(object, Ownership { epoch, ..ownership });
            reconciler.store.save_soon();
        }
        reconciler.objects.invalidate(object);
        reconciler.queue.add(&claimant.trigger, Priority::Bulk);
    }

    fn reconcilers(&self) -> Vec<Arc<Reconciler>> {
        self.0.lock().values().filter_map(Weak::upgrade).collect()
    }

    /// The strongest of the claims that `counts` accepts.
    fn strongest(
        &self,
        object: &Arc<Id>,
        counts: impl Fn(&pintle_policy::Id, &Claimant) -> bool,
    ) -> Option<PolicyClaim> {
        let of_each_policy = self.reconcilers().into_iter().filter_map(|reconciler| {
            let inventory = reconciler.store.inventory();
            let claimant = inventory
                .claimants(object)
                .find(|it| counts(&reconciler.policy, it))?
                .clone();
            drop(inventory);
            Some(PolicyClaim { reconciler, claimant })
        });
        of_each_policy.min_by(|left, right| {
            order(&left.reconciler, &left.claimant).cmp(&order(&right.reconciler, &right.claimant))
        })
    }
}

/// Sorts the strongest claim first.
fn order<'a>(reconciler: &'a Reconciler, claimant: &'a Claimant) -> (bool, &'a Claimant, &'a pintle_policy::Id) {
    (reconciler.policy.kind.namespaced, claimant, &reconciler.policy)
}
