//! Compares a live object with the desired one: who owns it, and what writing the desired one would change.

use pintle_value::{Str, Value};

use super::apply::Applier;
use super::decide::{Difference, Live, Owner};
use super::desired::{ClaimedObject, Variant};
use super::inventory::{Ownership, Randomness};
use super::object_states::SyncedState;
use crate::generated::{Manifest, Origin, labels, shape};
use crate::policy_version::Rule;
use crate::{Error, Id};

/// Whether the policy can prove that it made or adopted this very object, by its ledger or by the object's origin.
pub(super) fn is_owned(applier: &Applier<'_>, live: &Value) -> bool {
    let reconciler = applier.reconciler;
    let ownership = reconciler.store.ownership(&Id::of(live));
    if ownership.is_some_and(|ownership| ownership.uid == live.uid()) {
        return true;
    }
    Origin::read(live, &applier.inputs.keys).is_some_and(|origin| {
        origin.policy == reconciler.policy.to_string()
            && reconciler.store.policy().history.has_epoch(&origin.epoch)
            && origin.was_signed_for(live)
    })
}

/// Says whether an object exists and is the policy's, which is all that matters if it is not wanted. For one that is
/// wanted, [`DesiredObject::observe`] goes on to tell whether it may be adopted, and how it differs.
pub(super) fn classify(applier: &Applier<'_>, live: Option<&Value>) -> Live {
    match live {
        None => Live::Absent,
        Some(live) if live.is_terminating() => Live::Terminating,
        Some(live) if is_owned(applier, live) => Live::Present(Owner::Policy, Difference::None),
        Some(_) => Live::Present(Owner::User, Difference::None),
    }
}

/// An object that a rule wants.
pub(super) struct DesiredObject<'a> {
    pub(super) applier: &'a Applier<'a>,
    pub(super) rule: &'a Rule,
    pub(super) item: &'a ClaimedObject,
    pub(super) manifest: Manifest,
    /// A hash of what the rule asks for, with its trigger and source.
    pub(super) digest: u64,
    /// Where the random values in the manifest come from.
    pub(super) randomness: Randomness,
}

impl<'a> DesiredObject<'a> {
    pub(super) fn new(applier: &'a Applier<'a>, rule: &'a Rule, item: &'a ClaimedObject, manifest: &Manifest) -> Self {
        let origin = &manifest.origin;
        let mut hashed = manifest.content.clone();
        hashed.set(
            &["origin"],
            format!("{} {} {:?}", origin.rule, origin.trigger_uid, origin.source),
        );
        hashed.set(&["definition"], &origin.definition);
        let mut desired = Self {
            applier,
            rule,
            item,
            manifest: manifest.clone(),
            digest: shape::digest(&hashed, origin.keys()),
            randomness: Randomness {
                seed: item.seed.clone(),
                variant: Str::default(),
            },
        };
        if let Some(variants) = &item.variants {
            let recorded = desired.recorded_ownership();
            desired.use_variant(variants.choose(&recorded.randomness.variant));
        }
        desired
    }

    /// Guesses the object's state without a call, and gives a stub of it. The server refuses a write that rests on a
    /// wrong guess.
    pub(super) fn guess(&self, synced: Option<&SyncedState>) -> Option<(Live, Value)> {
        let reconciler = self.applier.reconciler;
        let is_conditional = !self.rule.uses_server_side_apply();
        let Some(ownership) = reconciler.store.ownership(&self.manifest.id) else {
            let is_new = is_conditional && synced.is_none() && reconciler.objects.expects_absent();
            return is_new.then_some((Live::Absent, Value::Null));
        };
        let synced = synced.filter(|synced| synced.is_current && synced.uid == ownership.uid)?;
        let difference = if synced.desired_digest == self.digest {
            Difference::None
        } else if synced.is_pristine && is_conditional && ownership.randomness.variant == self.randomness.variant {
            Difference::Changes
        } else {
            return None;
        };
        let mut stub = self.manifest.id.object();
        stub.set(&["metadata", "uid"], &synced.uid);
        stub.set(&["metadata", "resourceVersion"], synced.revision.to_string());
        Some((Live::Present(Owner::Policy, difference), stub))
    }

    /// Compares with the object as it was just read. The desired object takes over the random values of a generated
    /// one.
    pub(super) async fn observe(&mut self, live: Option<&Value>, synced: Option<&SyncedState>) -> Result<Live, Error> {
        let state = classify(self.applier, live);
        let (Some(live), Live::Present(owner, _)) = (live, state) else {
            return Ok(state);
        };
        let reconciler = self.applier.reconciler;
        let is_ours = owner == Owner::Policy;
        let is_generated = is_ours
            || labels::is_handed_over(live, &reconciler.policy)
            || labels::is_generated_by(live, &reconciler.policy)
            || reconciler.shared.claims.is_owned(&self.manifest.id, live.uid());
        if is_generated {
            self.keep_random_values(live);
        }
        let was_there_first = !is_generated && self.item.since.follows_creation_of(live);
        let synced = synced.filter(|synced| is_ours && synced.uid == live.uid());
        let mut difference = self.difference(live, synced, is_ours, was_there_first).await?;
        // What another policy left behind can be adopted where that loses nothing.
        let is_correct_orphan = difference == Difference::None && labels::was_synchronized(live);
        if was_there_first && !is_correct_orphan {
            return Ok(Live::Present(Owner::User, difference));
        }
        if difference == Difference::None && !self.has_our_labels(live) {
            difference = Difference::Adds;
        }
        let owner = if is_ours { Owner::Policy } else { Owner::Adoptable };
        Ok(Live::Present(owner, difference))
    }

    /// The desired object with its labels, and an origin that is signed for `live`, or for a new object if that is
    /// null.
    pub(super) fn stamped(&self, live: &Value) -> Value {
        let inputs = self.applier.inputs;
        let origin = Origin {
            epoch: inputs.policy.epoch(&self.item.rule),
            uid: live.uid().into(),
            created: live.is_null().then(|| self.applier.reconciler.shared.cx.api.now()),
            content: self.content_hash(),
            ..self.manifest.origin.clone()
        };
        self.manifest.stamped(self.rule, &origin, &inputs.keys)
    }

    /// Merges `object` into the stored one, on condition that this is still `live`.
    pub(super) async fn update(&self, object: &Value, live: &Value, dry_run: bool) -> Result<Value, Error> {
        let api = self.applier.reconciler.shared.cx.api.dry_run(dry_run);
        if self.rule.uses_server_side_apply() {
            let mut object = object.clone();
            object.set(&["metadata", "resourceVersion"], live.resource_version());
            return api.apply(&object).await;
        }
        let merged = merge(object, live, Origin::read(live, &self.applier.inputs.keys).as_ref());
        let written = api.replace(&merged).await;
        if written.as_ref().is_err_and(Error::is_permanent) && !shape::is_replaceable(live) {
            // What was filled in after its creation may be immutable, such as the volume of a PersistentVolumeClaim.
            let filled = shape::with_filled_in(&merged, live);
            if filled != merged {
                return api.replace(&filled).await;
            }
        }
        written
    }

    /// What the inventory says about the object, even if that no longer proves ownership.
    fn recorded_ownership(&self) -> Ownership {
        let inventory = self.applier.reconciler.store.inventory();
        inventory.ownership(&self.manifest.id).cloned().unwrap_or_default()
    }

    fn use_variant(&mut self, variant: Variant) {
        self.randomness.variant = variant.name;
        self.manifest.content = variant.content;
    }

    /// A password that came from another seed, as after a restore or the loss of the key, cannot be made again.
    fn keep_random_values(&mut self, live: &Value) {
        let Some(variants) = &self.item.variants else { return };
        let recorded = self.recorded_ownership();
        if recorded.randomness.variant != self.randomness.variant || recorded.uid != live.uid() {
            self.use_variant(variants.with_values_of(live));
        }
    }

    async fn difference(
        &self,
        live: &Value,
        synced: Option<&SyncedState>,
        is_ours: bool,
        is_users: bool,
    ) -> Result<Difference, Error> {
        let is_unchanged = synced.is_some_and(|synced| {
            synced.desired_digest == self.digest
                && synced.stored_digest == shape::digest(live, self.manifest.origin.keys())
        });
        if is_unchanged {
            return Ok(Difference::None);
        }
        let origin = Origin::read(live, &self.applier.inputs.keys);
        let merged = merge(&self.manifest.content, live, origin.as_ref());
        if shape::same(&merged, live) {
            return Ok(Difference::None);
        }
        if shape::needs_replacing(live, &merged) {
            // Admission may have changed an immutable object as we created it. Replacing it would give the same again.
            let is_as_created = origin.is_some_and(|it| !it.content.is_empty() && it.content == self.content_hash());
            return Ok(if is_ours && is_as_created {
                Difference::None
            } else {
                Difference::Immutable
            });
        }
        if !is_users && (synced.is_some() || !self.has_our_labels(live)) {
            return Ok(Difference::Changes);
        }
        // Defaults and other policies' mutations make a correct object differ. A dry run shows whether that is all.
        let object = if is_users {
            self.manifest.content.clone()
        } else {
            self.stamped(live)
        };
        Ok(match self.update(&object, live, true).await {
            Ok(result) if shape::same(&result, live) => Difference::None,
            Ok(result) if shape::only_adds(&result, live) => Difference::Adds,
            Err(error) if !error.is_permanent() => return Err(error),
            _ => Difference::Changes,
        })
    }

    /// Whether its labels and its origin, if it has one, name this policy and trigger, and Kyverno would agree.
    fn has_our_labels(&self, live: &Value) -> bool {
        let desired = &self.manifest.origin;
        let keys = &self.applier.inputs.keys;
        labels::is_generated_by(live, &self.applier.reconciler.policy)
            && labels::allows_rule(live, &desired.rule)
            && ["", &desired.trigger_uid].contains(&labels::trigger_uid(live))
            && Origin::read(live, keys).is_none_or(|origin| origin.agrees(desired))
            && keys.provenance.is_signed(live, &self.rule.entry.policy)
    }

    /// Empty unless the object is to be immutable.
    fn content_hash(&self) -> Str {
        let content = &self.manifest.content;
        if shape::is_immutable(content) {
            self.applier.inputs.keys.sign(&["content", &content.to_string()]).into()
        } else {
            Str::default()
        }
    }
}

/// The live object's `origin` says which of its labels and annotations the rule asked for last time.
fn merge(object: &Value, live: &Value, origin: Option<&Origin>) -> Value {
    shape::merge(object, live, origin.map_or([&[], &[]], Origin::keys))
}
