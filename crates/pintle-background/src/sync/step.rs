//! Carries out the decisions about one trigger's objects, and keeps the inventory in step.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::{StreamExt, stream};
use pintle_value::{Str, Value};

use super::Reconciler;
use super::decide::{
    Action, Claims, Difference, Evaluation, Facts, Live, Owner, Release, TriggerState, decide, decide_unread,
};
use super::desired::{Desired, Inputs, Item};
use super::observe::Wanted;
use crate::delete::{self, CurrentPolicy, Direct, Proof};
use crate::generated::{Manifest, labels};
use crate::history::Verb;
use crate::id::stub;
use crate::queue::Key;
use crate::status::Problem;
use crate::{Error, Id, Notice};

const CONCURRENT_WRITES: usize = 8;

/// An evaluation that rests on direct reads alone.
pub(super) type Proven = delete::Evaluation<Desired>;

/// One pass over a trigger's objects.
pub(super) struct Step<'a> {
    pub(super) reconciler: &'a Arc<Reconciler>,
    pub(super) trigger: &'a Key,
    /// The resourceVersion of the trigger that was evaluated; 0 if there is none.
    pub(super) revision: u64,
    pub(super) inputs: &'a Inputs,
    pub(super) depth: u8,
    pub(super) user: &'a Str,
    /// The evaluation, if it rests on direct reads alone.
    pub(super) direct: Option<&'a Proven>,
}

/// What came of a pass.
pub(super) struct Applied {
    pub(super) result: Result<(), Error>,
    /// Whether something was left for direct reads.
    pub(super) is_deferred: bool,
    pub(super) problems: Vec<Problem>,
}

/// What becomes of the claim on an object.
pub(super) enum Outcome {
    Kept,
    Dropped,
    /// Only direct reads can say.
    Deferred,
}

impl Step<'_> {
    pub(super) async fn apply(&self, desired: &Desired) -> Applied {
        let is_direct = self.direct.is_some();
        self.record(desired, &[], false);
        self.reconciler.sources.follow(self.trigger, &desired.sources);
        let mut result = desired.failure.clone().map_or(Ok(()), Err);
        let mut is_deferred = desired.withdraws && !is_direct;
        let mut dropped: Vec<&Item> = Vec::new();
        let mut unwritten: Vec<&Item> = Vec::new();
        let mut problems = self.unevaluated(desired);
        // Wanted objects come first. Kinds are written in order, since one may need another.
        let together = |left: &Item, right: &Item| {
            (&left.claim.object.kind, left.evaluation) == (&right.claim.object.kind, right.evaluation)
        };
        for items in desired.items.chunk_by(together) {
            // An object that gives way to another goes only when that one exists.
            let is_due = |item: &&Item| !unwritten.iter().any(|wanted| item.gives_way_to(wanted));
            let steps: Vec<_> = items
                .iter()
                .filter(is_due)
                .map(|item| async move { (item, self.converge(item).await) })
                .collect();
            let outcomes: Vec<_> = stream::iter(steps).buffered(CONCURRENT_WRITES).collect().await;
            for (item, outcome) in outcomes {
                match outcome {
                    Ok(Outcome::Kept) => {}
                    Ok(Outcome::Dropped) => dropped.push(item),
                    Ok(Outcome::Deferred) => is_deferred = true,
                    Err(error) => {
                        let is_absent =
                            item.manifest.is_some() && self.reconciler.ownership(&item.claim.object).is_none();
                        unwritten.extend(is_absent.then_some(item));
                        problems.push(Problem::of(Arc::clone(&item.claim.object), &error));
                        result = Error::worse(result, Err(error));
                    }
                }
            }
        }
        self.record(desired, &dropped, !is_deferred);
        Applied {
            result,
            is_deferred,
            problems,
        }
    }

    /// The objects about which a failed evaluation said nothing. The trigger stands for those that were never made.
    fn unevaluated(&self, desired: &Desired) -> Vec<Problem> {
        let Some(error) = &desired.failure else {
            return Vec::new();
        };
        let undecided = desired
            .items
            .iter()
            .filter(|item| item.evaluation == Evaluation::Undecided);
        let mut objects: Vec<_> = undecided.map(|item| &item.claim.object).collect();
        if objects.is_empty() {
            objects.push(self.trigger);
        }
        objects
            .into_iter()
            .map(|object| Problem::of(Arc::clone(object), error))
            .collect()
    }

    /// Puts the enrollments into the inventory, less the `dropped` claims. With `prunes`, also less the enrollments
    /// that have ceased to apply.
    fn record(&self, desired: &Desired, dropped: &[&Item], prunes: bool) {
        let reconciler = self.reconciler;
        let dropped: BTreeSet<_> = dropped.iter().map(|item| (&item.rule, &item.claim.object)).collect();
        let mut enrollments = Vec::new();
        for (enrollment, stays) in &desired.enrollments {
            let mut enrollment = enrollment.clone();
            enrollment
                .claims
                .retain(|claim| !dropped.contains(&(&enrollment.rule, &claim.object)));
            if *stays || !enrollment.claims.is_empty() {
                enrollments.push(enrollment);
            }
        }
        let mut inventory = reconciler.inventory.lock();
        for before in inventory
            .enrollments(self.trigger)
            .iter()
            .filter(|before| before.claims.is_empty())
        {
            if desired.withdraws && !prunes && enrollments.iter().all(|kept| kept.rule != before.rule) {
                enrollments.push(before.clone());
            }
        }
        let lost = inventory.put(self.trigger, enrollments, self.revision);
        drop(inventory);
        for object in lost {
            reconciler.watches.forget(&object);
        }
        if !reconciler.inventory.lock().dirty.is_empty() {
            reconciler.ledger_changed.notify_one();
        }
    }

    async fn converge(&self, item: &Item) -> Result<Outcome, Error> {
        let (facts, rival) = self.facts(item);
        let action = decide_unread(facts);
        let rule = self.inputs.version.active(&item.rule);
        match (action, item.manifest.as_ref().zip(rule), self.direct) {
            (Some(Action::Keep(_)), ..) => {
                match rival.filter(|rival| facts.is_wanted() && *rival != self.reconciler.policy) {
                    Some(rival) => Err(Error::conflict(
                        &item.claim.object,
                        format!("it is left to {rival}, which generates it too"),
                        "have only one of the policies generate it".into(),
                    )),
                    None => Ok(Outcome::Kept),
                }
            }
            (Some(Action::Release(Release::Orphaned)), ..) => Ok(self.release(item, Release::Orphaned, None)),
            (_, Some((manifest, rule)), _) => {
                let outcome = Wanted::new(self, rule, item, manifest).converge(facts).await;
                // A stronger claim that came meanwhile may have written first.
                if self.facts(item).0.claims == Claims::Outranked {
                    self.reconciler.pass_on(&item.claim.object, None);
                }
                outcome
            }
            (_, _, Some(direct)) => self.give_up(item, direct).await,
            (_, _, None) => Ok(Outcome::Deferred),
        }
    }

    /// Fails unless the server still has the policy, the trigger and the source from which an object was desired.
    pub(super) async fn check_current(&self, manifest: &Manifest) -> Result<(), Error> {
        let api = &self.reconciler.shared.cx.api;
        CurrentPolicy::read(api, &self.inputs.version.plan).await?;
        let source = manifest
            .source
            .as_ref()
            .map(|source| (Id::of(source), source.revision()));
        for (id, revision) in [(Id::clone(self.trigger), self.revision)].into_iter().chain(source) {
            if api.get(&id).await?.unwrap_or_default().revision() != revision {
                return Err(Error::Stale(id.to_string()));
            }
        }
        Ok(())
    }

    /// With the policy that has the strongest other claim.
    fn facts(&self, item: &Item) -> (Facts, Option<pintle_policy::Id>) {
        let object = &item.claim.object;
        let (claims, rival) = self.reconciler.standing(object, self.trigger, &item.rule);
        // Another seed gives other random names, and nothing says that the objects of the old ones are unwanted.
        let is_reseeded = self
            .reconciler
            .ownership(object)
            .is_some_and(|it| !item.seed.is_empty() && !it.seed.is_empty() && it.seed != item.seed);
        let evaluation = match (item.trigger, item.evaluation) {
            (TriggerState::Present, Evaluation::Unwanted) if is_reseeded => Evaluation::Redefined,
            (_, evaluation) => evaluation,
        };
        (
            Facts {
                rule: item.rule_state,
                trigger: item.trigger,
                evaluation,
                claims,
            },
            rival.map(|it| it.reconciler.policy.clone()),
        )
    }

    async fn give_up(&self, item: &Item, direct: &Proven) -> Result<Outcome, Error> {
        let object = match delete::read(&self.reconciler.shared.cx.api, &item.claim.object).await {
            // Forgetting an object does no harm.
            Err(Error::UnknownType(_)) => None,
            read => read?.transpose(),
        };
        let live = match &object {
            None => Live::Absent,
            Some(object) if object.is_terminating() => Live::Terminating,
            Some(object) if self.owns(object) => Live::Present(Owner::Policy, Difference::None),
            Some(object) if labels::is_generated(object) => Live::Present(Owner::Adoptable, Difference::None),
            Some(_) => Live::Present(Owner::User, Difference::None),
        };
        // The claims are looked at last, since another may have come during the read.
        let (facts, _) = self.facts(item);
        // One may also have been released meanwhile, by a later version of the policy that orphans the object.
        if self.reconciler.version().plan.version() != self.inputs.version.plan.version() {
            return Err(Error::Stale(self.reconciler.policy.to_string()));
        }
        match (decide(facts, live), &object) {
            (Action::Delete, Some(object)) => self
                .delete(item, object, direct, facts.reason())
                .await
                .map(|()| Outcome::Dropped),
            (Action::Release(reason), object) => Ok(self.release(item, reason, object.as_deref())),
            _ => Ok(Outcome::Kept),
        }
    }

    pub(super) async fn delete(
        &self,
        item: &Item,
        object: &Direct<Value>,
        direct: &Proven,
        reason: &str,
    ) -> Result<(), Error> {
        let shared = &self.reconciler.shared;
        shared.chains.writing(&item.claim.object, self.depth);
        let proof = Proof::by_policy(object, direct, self.attribution(item, reason));
        delete::delete(&shared.cx, proof, None).await.map(drop)
    }

    fn release(&self, item: &Item, release: Release, live: Option<&Value>) -> Outcome {
        let (reconciler, object) = (self.reconciler, &item.claim.object);
        let (reason, is_expected) = match release {
            Release::Orphaned => ("its rule no longer synchronizes it", true),
            Release::Redefined => ("its rule now generates other objects", true),
            Release::Excluded => ("the configuration excludes its trigger", false),
            Release::Unproven => ("the policy cannot prove that it made it", false),
            Release::Shared => ("another trigger still wants it", true),
            Release::AlreadyGone => return Outcome::Dropped,
        };
        tracing::info!(policy = %reconciler.policy, trigger = %self.trigger, %object, reason, "released");
        if release != Release::Shared {
            reconciler
                .shared
                .cx
                .record(Verb::Released, &object.object(), self.attribution(item, reason));
        }
        if let (Some(live), false) = (live.filter(|live| labels::is_generated(live)), is_expected) {
            let notice = Notice::Released {
                policy: &reconciler.policy,
                rule: &item.rule,
                object: &stub(live),
                reason,
            };
            reconciler.shared.cx.tell(notice);
        }
        // At once, so that two claims that both give way cannot each leave the object to the other.
        let ownership = reconciler.ownership(object).filter(|_| release == Release::Shared);
        reconciler
            .inventory
            .lock()
            .drop_claim(self.trigger, &item.rule, object, release != Release::Shared);
        reconciler.pass_on(object, ownership);
        Outcome::Dropped
    }
}
