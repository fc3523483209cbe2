//! Carries out the decisions about one trigger's objects, and keeps the inventory in step.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::{StreamExt, stream};
use pintle_engine::Secrecy;
use pintle_value::{Str, Value, json};

use super::decide::{Action, Claims, Evaluation, Facts, Release, RuleState, TriggerState, decide, decide_unread};
use super::desired::{ClaimedObject, DesiredState, Inputs};
use super::observe::{self, DesiredObject};
use super::{Reconciler, write};
use crate::delete::{self, CurrentPolicy, Direct, Proof};
use crate::generated::{Manifest, labels};
use crate::history::{Attribution, Verb};
use crate::id::stub;
use crate::queue::Key;
use crate::status::Problem;
use crate::{Error, Id, Notice};

const CONCURRENT_WRITES: usize = 8;

/// A desired state that was worked out from direct reads alone.
pub(super) type DirectEvaluation = delete::Evaluation<DesiredState>;

/// One pass over a trigger's objects.
pub(super) struct Applier<'a> {
    pub(super) reconciler: &'a Arc<Reconciler>,
    pub(super) trigger: &'a Key,
    /// The resourceVersion of the trigger that was evaluated; 0 if there is none.
    pub(super) trigger_revision: u64,
    pub(super) inputs: &'a Inputs,
    /// How many writes of ours led to the write of the trigger.
    pub(super) depth: u8,
    /// Who wrote the trigger.
    pub(super) user: &'a Str,
    /// `None` in the pass that uses caches, which cannot delete.
    pub(super) direct: Option<&'a DirectEvaluation>,
}

pub(super) struct Applied {
    pub(super) result: Result<(), Error>,
    /// Whether something was left for a pass on direct reads.
    pub(super) needs_direct_reads: bool,
    pub(super) problems: Vec<Problem>,
}

/// What becomes of the claim on an object.
pub(super) enum ClaimOutcome {
    Kept,
    Dropped,
    NeedsDirectReads,
}

impl Applier<'_> {
    pub(super) async fn apply(&self, desired: &DesiredState) -> Applied {
        self.update_inventory(desired, &[], false);
        self.reconciler.sources.follow(self.trigger, &desired.sources);
        let mut applied = Applied {
            result: desired.failure.clone().map_or(Ok(()), Err),
            needs_direct_reads: desired.has_lost_match && self.direct.is_none(),
            problems: self.problems_of_evaluation(desired),
        };
        let mut dropped: Vec<&ClaimedObject> = Vec::new();
        let mut not_created: Vec<&ClaimedObject> = Vec::new();
        // Wanted objects come first. Kinds are written in order, since one may need another.
        let same_batch = |left: &ClaimedObject, right: &ClaimedObject| {
            left.claim.object.kind == right.claim.object.kind && left.evaluation == right.evaluation
        };
        for batch in desired.objects.chunk_by(same_batch) {
            // An object that is replaced by one of another name is deleted only when that one exists.
            let is_due = |item: &&ClaimedObject| !not_created.iter().any(|wanted| item.is_replaced_by(wanted));
            let steps = batch.iter().filter(is_due);
            let steps: Vec<_> = steps
                .map(|item| async move { (item, self.apply_one(item).await) })
                .collect();
            let outcomes: Vec<_> = stream::iter(steps).buffered(CONCURRENT_WRITES).collect().await;
            for (item, outcome) in outcomes {
                match outcome {
                    Ok(ClaimOutcome::Kept) => {}
                    Ok(ClaimOutcome::Dropped) => dropped.push(item),
                    Ok(ClaimOutcome::NeedsDirectReads) => applied.needs_direct_reads = true,
                    Err(error) => {
                        if item.manifest.is_some() && self.reconciler.store.ownership(&item.claim.object).is_none() {
                            not_created.push(item);
                        }
                        applied.problems.push(Problem::of(self.reported_name(item), &error));
                        applied.result = Error::worse(applied.result, Err(error));
                    }
                }
            }
        }
        self.update_inventory(desired, &dropped, !applied.needs_direct_reads);
        applied
    }

    /// Fails if the policy has changed since it was evaluated. It must be called after an object has been read and
    /// before that object is deleted, adopted or created again, since a user may have edited the policy to prevent just
    /// that.
    pub(super) async fn check_policy(&self) -> Result<(), Error> {
        let policy_version = &self.inputs.policy.policy_version;
        CurrentPolicy::read(&self.reconciler.shared.cx.api, policy_version).await?;
        // While the answer was on its way, a later version may have arrived and released other claims on the object.
        if self.reconciler.store.policy().policy_version.version() != policy_version.version() {
            return Err(Error::Stale(policy_version.id.to_string()));
        }
        Ok(())
    }

    /// Fails unless the server still has the policy, the trigger and the source from which an object was desired.
    pub(super) async fn check_inputs(&self, manifest: &Manifest) -> Result<(), Error> {
        self.check_policy().await?;
        let mut evaluated = vec![(Id::clone(self.trigger), self.trigger_revision)];
        if let Some(source) = &manifest.source {
            evaluated.push((Id::of(source), source.revision()));
        }
        for (id, revision) in evaluated {
            let live = self.reconciler.shared.cx.api.get(&id).await?;
            if live.unwrap_or_default().revision() != revision {
                return Err(Error::Stale(id.to_string()));
            }
        }
        Ok(())
    }

    pub(super) async fn delete(
        &self,
        item: &ClaimedObject,
        object: &Direct<Value>,
        direct: &DirectEvaluation,
        reason: &str,
    ) -> Result<(), Error> {
        let shared = &self.reconciler.shared;
        shared.chains.writing(&item.claim.object, self.depth);
        let proof = Proof::by_policy(object, direct, self.attribution(item, reason));
        delete::delete(&shared.cx, proof, None).await.map(drop)
    }

    /// What the history says about a write of the object.
    pub(super) fn attribution(&self, item: &ClaimedObject, reason: &str) -> Attribution {
        let is_caused_by_trigger = item.rule_state == RuleState::Synchronizing;
        Attribution {
            rule: item.rule.clone(),
            trigger: Some(Id::clone(self.trigger)),
            source: item.claim.source.as_deref().cloned(),
            user: if is_caused_by_trigger {
                self.user.clone()
            } else {
                Str::default()
            },
            reason: reason.into(),
            ..Attribution::new(&self.reconciler.policy)
        }
    }

    fn reported_name(&self, item: &ClaimedObject) -> Arc<Id> {
        self.reconciler
            .store
            .inventory()
            .reported_name(self.trigger, &item.claim)
    }

    /// Shows a failed evaluation on the objects that it left undecided, or on the trigger if there are none.
    fn problems_of_evaluation(&self, desired: &DesiredState) -> Vec<Problem> {
        let Some(error) = &desired.failure else {
            return Vec::new();
        };
        let undecided = desired
            .objects
            .iter()
            .filter(|item| item.evaluation == Evaluation::Undecided);
        let mut problems: Vec<_> = undecided
            .map(|item| Problem::of(self.reported_name(item), error))
            .collect();
        if problems.is_empty() {
            problems.push(Problem::of(Arc::clone(self.trigger), error));
        }
        problems
    }

    /// Puts the rule matches into the inventory, less the `dropped` claims. A match that has no claims and no longer
    /// applies is forgotten only when that `is_final`, since a cache may have been behind.
    fn update_inventory(&self, desired: &DesiredState, dropped: &[&ClaimedObject], is_final: bool) {
        let dropped: BTreeSet<_> = dropped.iter().map(|item| (&item.rule, &item.claim.object)).collect();
        let mut rule_matches = Vec::new();
        for (rule_match, still_applies) in &desired.rule_matches {
            let mut rule_match = rule_match.clone();
            rule_match
                .claims
                .retain(|claim| !dropped.contains(&(&rule_match.rule, &claim.object)));
            if *still_applies || !rule_match.claims.is_empty() {
                rule_matches.push(rule_match);
            }
        }
        let mut inventory = self.reconciler.store.inventory();
        if desired.has_lost_match && !is_final {
            for before in inventory.rule_matches(self.trigger) {
                if before.claims.is_empty() && rule_matches.iter().all(|kept| kept.rule != before.rule) {
                    rule_matches.push(before.clone());
                }
            }
        }
        let unclaimed = inventory.put(self.trigger, rule_matches, self.trigger_revision);
        let is_dirty = !inventory.dirty.is_empty();
        drop(inventory);
        for object in unclaimed {
            self.reconciler.objects.forget(&object);
        }
        if is_dirty {
            self.reconciler.store.save_soon();
        }
    }

    async fn apply_one(&self, item: &ClaimedObject) -> Result<ClaimOutcome, Error> {
        let (claims, other_policy) = self.compare_claims(item);
        let facts = self.facts(item, claims);
        match (decide_unread(facts), other_policy) {
            (Some(Action::Keep(_)), Some(other)) if facts.is_wanted() && other != self.reconciler.policy => {
                let cause = format!("it is left to {other}, which generates it too");
                let remedy = "have only one of the policies generate it".into();
                return Err(Error::conflict(&self.reported_name(item), cause, remedy));
            }
            (Some(Action::Keep(_)), _) => return Ok(ClaimOutcome::Kept),
            (Some(Action::Release(Release::Orphaned)), _) => return Ok(self.release(item, Release::Orphaned, None)),
            _ => {}
        }
        if let Some(manifest) = &item.manifest
            && let Some(rule) = self.inputs.policy.synchronized_rule(&item.rule)
        {
            let outcome = write::converge(DesiredObject::new(self, rule, item, manifest), facts).await;
            // A stronger claim may have come meanwhile, and we may have overwritten what it wrote.
            if self.compare_claims(item).0 == Claims::Outranked {
                self.reconciler
                    .shared
                    .claims
                    .hand_to_strongest(&item.claim.object, None);
            }
            return outcome;
        }
        let Some(direct) = self.direct else {
            return Ok(ClaimOutcome::NeedsDirectReads);
        };
        let outcome = self.delete_or_release(item, direct).await;
        if item.claim.has_secret_name {
            // The Secret that gave the name is no longer at hand, so nothing in the name counts as public.
            let secrecy = Secrecy::of_object(&json!({"kind": "Secret"}));
            return outcome.map_err(|error| error.masked(&item.claim.object, &secrecy));
        }
        outcome
    }

    fn compare_claims(&self, item: &ClaimedObject) -> (Claims, Option<pintle_policy::Id>) {
        let all = &self.reconciler.shared.claims;
        all.compare(self.reconciler, &item.claim.object, self.trigger, &item.rule)
    }

    fn facts(&self, item: &ClaimedObject, claims: Claims) -> Facts {
        let mut evaluation = item.evaluation;
        // Another seed gives other random names, which does not show that the objects of the old names are unwanted.
        if item.trigger == TriggerState::Present && evaluation == Evaluation::Unwanted && self.has_other_seed(item) {
            evaluation = Evaluation::Redefined;
        }
        Facts {
            rule: item.rule_state,
            trigger: item.trigger,
            evaluation,
            claims,
        }
    }

    fn has_other_seed(&self, item: &ClaimedObject) -> bool {
        let ownership = self.reconciler.store.ownership(&item.claim.object);
        let recorded = ownership.unwrap_or_default().randomness.seed;
        !item.seed.is_empty() && !recorded.is_empty() && recorded != item.seed
    }

    async fn delete_or_release(&self, item: &ClaimedObject, direct: &DirectEvaluation) -> Result<ClaimOutcome, Error> {
        let object = match delete::read(&self.reconciler.shared.cx.api, &item.claim.object).await {
            // Its kind is no longer served, and forgetting an object does no harm.
            Err(Error::UnknownType(_)) => None,
            read => read?.transpose(),
        };
        if object.is_some() {
            self.check_policy().await?;
        }
        // Ownership and claims are looked at after the last read, since either may have changed during it.
        let live = observe::classify(self, object.as_deref());
        let facts = self.facts(item, self.compare_claims(item).0);
        match (decide(facts, live), &object) {
            (Action::Delete, Some(object)) => {
                self.delete(item, object, direct, facts.reason()).await?;
                Ok(ClaimOutcome::Dropped)
            }
            (Action::Release(release), object) => Ok(self.release(item, release, object.as_deref())),
            _ => Ok(ClaimOutcome::Kept),
        }
    }

    /// Drops the claim, and leaves the object as it is. `live` is `None` if it is absent or was not read.
    fn release(&self, item: &ClaimedObject, release: Release, live: Option<&Value>) -> ClaimOutcome {
        let reconciler = self.reconciler;
        let cx = &reconciler.shared.cx;
        let object = &item.claim.object;
        let reason = match release {
            Release::Orphaned => "its rule no longer synchronizes it",
            Release::Redefined => "its rule now generates other objects",
            Release::Excluded => "the configuration excludes its trigger",
            Release::Unproven => "nothing proves that the policy created it",
            Release::Shared => "another trigger still wants it",
            Release::AlreadyGone => return ClaimOutcome::Dropped,
        };
        let is_shared = release == Release::Shared;
        if live.is_some() || self.reported_name(item) == *object {
            tracing::info!(policy = %reconciler.policy, trigger = %self.trigger, %object, reason, "released");
            if !is_shared {
                cx.history_writer()
                    .record(Verb::Released, &object.object(), self.attribution(item, reason));
            }
        }
        // The user did not ask for these two, and may want to delete the object by hand.
        if matches!(release, Release::Excluded | Release::Unproven)
            && let Some(live) = live
            && labels::is_generated(live)
        {
            cx.notify(Notice::Released {
                policy: &reconciler.policy,
                rule: &item.rule,
                object: &stub(live),
                reason,
            });
        }
        // The claim is dropped at once, or two triggers that both go could each leave the object to the other.
        let inherited = if is_shared {
            reconciler.store.ownership(object)
        } else {
            None
        };
        reconciler
            .store
            .inventory()
            .drop_claim(self.trigger, &item.rule, object, !is_shared);
        reconciler.shared.claims.hand_to_strongest(object, inherited);
        ClaimOutcome::Dropped
    }
}
