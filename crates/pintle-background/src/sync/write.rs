//! Brings an object that is wanted to its desired state, with as few calls as are safe.
//!
//! The first attempt guesses the object's state from memory, so that a fan-out costs one call for each object. If there
//! is no guess, or the server refuses the write, the object is read.

use pintle_value::Value;

use super::apply::{ClaimOutcome, DirectEvaluation};
use super::decide::{Action, Facts, Keep, Live, Owner, Write, decide};
use super::inventory::Ownership;
use super::object_states::SyncedState;
use super::observe::{DesiredObject, is_owned};
use crate::delete::{self, Direct};
use crate::generated::{labels, shape};
use crate::history::{Verb, changed_keys};
use crate::{Error, Notice};

/// How often an object is read in one reconciliation while it keeps changing.
const ATTEMPTS: usize = 3;

struct Writer<'a> {
    desired: DesiredObject<'a>,
    /// Whether the object was once as the rule wants it now, so that any difference is somebody else's doing.
    was_in_sync: bool,
}

enum WriteOutcome {
    /// The object is the policy's, and is as it should be.
    Synced { stored: Value, was_written: bool },
    /// The object is still in the state in which it was last synced. No call was made.
    Unchanged,
    /// The object is the user's, or cannot be written in this pass.
    NotSynced(ClaimOutcome),
}

pub(super) async fn converge(desired: DesiredObject<'_>, facts: Facts) -> Result<ClaimOutcome, Error> {
    let applier = desired.applier;
    let reconciler = applier.reconciler;
    let id = &desired.item.claim.object;
    // The next leader must know the object's kind and its rule's epoch, to find the object and to prove ownership.
    let kind = id.gvk();
    reconciler.store.add_kind(&kind);
    reconciler.watch(&kind);
    reconciler.store.save_history().await?;

    let (before, invalidations) = reconciler.objects.begin(id);
    let was_in_sync = before
        .as_ref()
        .is_some_and(|before| before.desired_digest == desired.digest);
    let mut writer = Writer { desired, was_in_sync };
    let outcome = writer.write(facts, before.as_ref()).await;
    let (synced, was_written) = match &outcome {
        Ok(WriteOutcome::Synced { stored, was_written }) => (Some(writer.own(stored, invalidations)), *was_written),
        Ok(WriteOutcome::Unchanged) | Err(Error::Paused) => (before, false),
        _ => (None, false),
    };
    if let Some(delay) = reconciler.objects.end(id, synced, was_written && was_in_sync)
        && outcome.is_ok()
    {
        reconciler.queue.add_after(applier.trigger, delay);
    }
    match outcome {
        Ok(WriteOutcome::NotSynced(outcome)) => Ok(outcome),
        Err(error) if !error.is(pintle_cluster::Error::is_namespace_terminating) => {
            Err(error.masked(id, &writer.desired.manifest.secrecy))
        }
        _ => Ok(ClaimOutcome::Kept),
    }
}

impl Writer<'_> {
    async fn write(&mut self, facts: Facts, synced: Option<&SyncedState>) -> Result<WriteOutcome, Error> {
        let applier = self.desired.applier;
        let reconciler = applier.reconciler;
        let id = &self.desired.item.claim.object;
        if applier.direct.is_none()
            && let Some((live, stub)) = self.desired.guess(synced)
        {
            match self.carry_out(decide(facts, live), &stub, None).await {
                // The guess may have been wrong.
                Err(error) if error.is_race() || !error.is_transient() => {}
                Ok(WriteOutcome::Synced { was_written: false, .. }) => return Ok(WriteOutcome::Unchanged),
                outcome => return outcome,
            }
        }
        for _ in 0..ATTEMPTS {
            let read = delete::read(&reconciler.shared.cx.api, id).await?.transpose();
            if reconciler.store.ownership(id).is_none() {
                reconciler.objects.set_expects_absent(read.is_none());
            }
            match self.write_after_read(facts, read.as_ref(), synced).await {
                // Somebody else wrote the object. Reading it again helps, which it does not if the inputs are stale.
                Err(error) if error.is_race() && !matches!(error, Error::Stale(_)) => {}
                outcome => return outcome,
            }
        }
        Err(Error::Stale(id.to_string()))
    }

    async fn write_after_read(
        &mut self,
        facts: Facts,
        read: Option<&Direct<Value>>,
        synced: Option<&SyncedState>,
    ) -> Result<WriteOutcome, Error> {
        let object = read.map(|read| &**read);
        let live = self.desired.observe(object, synced).await?;
        // The object may have been made after the rule ceased to want it, which a cache need not show yet.
        if matches!(live, Live::Present(Owner::Adoptable, _)) {
            self.desired.applier.check_inputs(&self.desired.manifest).await?;
        }
        self.carry_out(decide(facts, live), object.unwrap_or(Value::NULL), read)
            .await
    }

    /// `live` is only a stub unless it was `read`.
    async fn carry_out(
        &self,
        action: Action,
        live: &Value,
        read: Option<&Direct<Value>>,
    ) -> Result<WriteOutcome, Error> {
        let desired = &self.desired;
        let applier = desired.applier;
        let reconciler = applier.reconciler;
        let id = &desired.manifest.id;
        let write = match action {
            Action::Write(write) => write,
            Action::Keep(Keep::InSync) => {
                return Ok(WriteOutcome::Synced {
                    stored: live.clone(),
                    was_written: false,
                });
            }
            Action::Keep(Keep::Wait) => return Err(Error::Stale(id.to_string())),
            Action::Keep(Keep::Conflict) => return Err(self.conflict()),
            _ => return Ok(WriteOutcome::NotSynced(ClaimOutcome::Kept)),
        };
        reconciler.shared.cx.pauses().check(&(&reconciler.policy).into())?;
        reconciler.shared.chains.writing(id, applier.depth);
        let stored = match write {
            Write::Create => {
                // A user may have turned sync off and deleted the object straight afterwards. That edit ends
                // the policy's ownership, so what counts here is whether it ever had it.
                let was_owned = reconciler.store.inventory().ownership(id).is_some();
                if was_owned {
                    applier.check_policy().await?;
                }
                self.create().await?
            }
            Write::Update => desired.update(&desired.stamped(live), live, false).await?,
            Write::Add => {
                // After this write the object's version no longer shows that it was there first, so the ledger must.
                reconciler.store.save().await?;
                desired.update(&desired.manifest.content, live, false).await?
            }
            Write::Replace => match read.zip(applier.direct) {
                Some((read, direct)) => self.replace(read, direct).await?,
                None => return Ok(WriteOutcome::NotSynced(ClaimOutcome::NeedsDirectReads)),
            },
        };
        let was_written = stored.revision() != live.revision();
        if was_written {
            self.record(write, live, read.is_some(), &stored);
        }
        Ok(match write {
            Write::Add => WriteOutcome::NotSynced(ClaimOutcome::Kept),
            _ => WriteOutcome::Synced { stored, was_written },
        })
    }

    fn conflict(&self) -> Error {
        let label = labels::selector(&self.desired.applier.reconciler.policy);
        Error::conflict(
            &self.desired.manifest.id,
            "it was there before the rule came to apply, and the rule would change it".into(),
            format!("to hand it over, give it the label {label}"),
        )
    }

    async fn create(&self) -> Result<Value, Error> {
        let DesiredObject { applier, rule, .. } = self.desired;
        let api = &applier.reconciler.shared.cx.api;
        let object = self.desired.stamped(Value::NULL);
        let mut created = if rule.uses_server_side_apply() {
            api.apply(&object).await?
        } else {
            api.create(&object).await?
        };
        // No signature is needed unless Kyverno 1.19.2 has left its key. It covers the UID, so it takes a second write.
        let provenance = &applier.inputs.keys.provenance;
        if provenance.is_signed(&created, &rule.entry.policy) {
            return Ok(created);
        }
        let uid = created.uid().to_owned();
        provenance.sign(&mut created, &uid, &rule.entry.policy);
        api.replace(&created).await
    }

    async fn replace(&self, live: &Direct<Value>, direct: &DirectEvaluation) -> Result<Value, Error> {
        let DesiredObject { applier, item, .. } = self.desired;
        let api = &applier.reconciler.shared.cx.api;
        api.check_recreation(&self.desired.stamped(Value::NULL)).await?;
        applier.check_policy().await?;
        let reason = "it cannot be updated in place, and is created again";
        applier.delete(item, live, direct, reason).await?;
        self.create().await
    }

    /// Records in the inventory that the policy owns the stored object, and gives the state in which it is in sync.
    fn own(&self, stored: &Value, invalidations: u32) -> SyncedState {
        let desired = &self.desired;
        let ownership = Ownership {
            uid: stored.uid().into(),
            epoch: desired.applier.inputs.policy.epoch(&desired.item.rule),
            randomness: desired.randomness.clone(),
        };
        desired
            .applier
            .reconciler
            .store
            .inventory()
            .own(&desired.item.claim.object, ownership);
        SyncedState {
            uid: stored.uid().into(),
            revision: stored.revision(),
            desired_digest: desired.digest,
            stored_digest: shape::digest(stored, desired.manifest.origin.keys()),
            is_pristine: shape::is_pristine(stored, &desired.manifest.content),
            is_current: false,
            invalidations,
        }
    }

    /// Adds a write to the history. `live` is null for a creation, and only a stub unless it `was_read`.
    fn record(&self, write: Write, live: &Value, was_read: bool, stored: &Value) {
        let DesiredObject {
            applier, rule, item, ..
        } = self.desired;
        let manifest = &self.desired.manifest;
        let reconciler = applier.reconciler;
        let (verb, reason) = match write {
            Write::Add => (Verb::Mutated, ""),
            Write::Create if self.was_in_sync => (Verb::Repaired, "it had been deleted"),
            Write::Create => (Verb::Created, ""),
            _ if self.was_in_sync => (Verb::Repaired, "it had been edited"),
            _ if is_owned(applier, live) => (Verb::Updated, ""),
            _ => (Verb::TookOver, "it differed from what the rule asks for"),
        };
        let mut attribution = applier.attribution(item, reason);
        attribution.keys = match &attribution.source {
            Some(_) if was_read => changed_keys(live, stored),
            Some(source) if write != Write::Create => reconciler.sources.changed_keys(source),
            // A rule may take the name of a key from a Secret's data.
            None if was_read => {
                let keys = changed_keys(live, stored);
                keys.iter()
                    .map(|key| manifest.secrecy.mask(key).as_ref().into())
                    .collect()
            }
            _ => Vec::new(),
        };
        if verb == Verb::Repaired {
            let editor = reconciler.editors.lock().remove(&manifest.id);
            attribution.user = editor.map(|(user, _)| user).unwrap_or_default();
        }
        reconciler.shared.cx.history_writer().record(verb, stored, attribution);
        reconciler.shared.cx.notify(Notice::Wrote {
            entry: &rule.entry,
            object: stored,
            secrecy: &manifest.secrecy,
        });
    }
}
