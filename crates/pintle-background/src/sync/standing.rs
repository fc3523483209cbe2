//! What the status says about one trigger's objects.

use std::sync::Arc;

use super::Reconciler;
use super::reconcile::Work;
use crate::queue::Key;
use crate::status::{Problem, State};
use crate::{Error, Id};

impl Reconciler {
    /// Counts every object as pending, until its trigger has had a turn.
    pub(crate) fn expect_all(&self) {
        let triggers = self.inventory.lock().triggers();
        for trigger in &triggers {
            self.tracker.set(trigger, self.claimed_by(trigger), Vec::new());
            self.tracker.expect(trigger);
        }
    }

    /// `failure` is that of the turn as a whole.
    pub(super) fn track(&self, trigger: &Key, work: &mut Work, failure: Option<&Error>) {
        let (objects, mut problems) = (self.claimed_by(trigger), std::mem::take(&mut work.problems));
        if let (Some(error), true) = (failure, problems.is_empty()) {
            let affected = if objects.is_empty() {
                std::slice::from_ref(trigger)
            } else {
                &objects
            };
            problems.extend(affected.iter().map(|object| Problem::of(Arc::clone(object), error)));
        }
        // Without its source a copy has no name, so its trigger stands for it.
        for source in std::mem::take(&mut work.awaited) {
            let cause = format!("the source {source} does not exist");
            problems.push(Problem::new(
                Arc::clone(trigger),
                State::Failing,
                &cause,
                "create it, or correct the rule",
            ));
        }
        self.tracker.set(trigger, objects, problems);
    }

    fn claimed_by(&self, trigger: &Id) -> Vec<Arc<Id>> {
        let inventory = self.inventory.lock();
        let claims = inventory
            .enrollments(trigger)
            .iter()
            .flat_map(|enrollment| &enrollment.claims);
        claims.map(|claim| Arc::clone(&claim.object)).collect()
    }
}
