//! Brings an object that is wanted to its desired state, with as few calls as are safe.

use std::sync::atomic::Ordering;

use pintle_value::Value;

use super::decide::{Action, Facts, Keep, Live, Owner, Write, decide};
use super::inventory::Ownership;
use super::observe::Wanted;
use super::step::{Outcome, Proven};
use super::watch::Settled;
use crate::delete::{self, CurrentPolicy, Direct};
use crate::generated::{Origin, labels, shape};
use crate::{Error, Notice};

/// How often an object is read in one turn while it keeps changing.
const ATTEMPTS: usize = 3;

/// What was done about a wanted object.
enum Done {
    /// It is as it should be, in this state.
    Settled {
        stored: Value,
        was_written: bool,
    },
    AsBefore,
    Unsettled(Outcome),
}

impl Wanted<'_> {
    pub(super) async fn converge(mut self, facts: Facts) -> Result<Outcome, Error> {
        let (reconciler, id) = (self.step.reconciler, &self.item.claim.object);
        reconciler.note_kind(id.gvk()).await?;
        let (before, doubts) = reconciler.watches.begin(id);
        self.was_in_sync = before.as_ref().is_some_and(|before| before.desired == self.digest);
        let done = self
            .attempt(facts, before.as_ref())
            .await
            .map_err(|error| error.masked(id, &self.manifest.secrecy));
        let (settled, was_written) = match &done {
            Ok(Done::Settled { stored, was_written }) => (Some(self.settle(stored, doubts)), *was_written),
            Ok(Done::AsBefore) | Err(Error::Paused) => (before, false),
            _ => (None, false),
        };
        let again = reconciler.watches.end(id, settled, was_written && self.was_in_sync);
        if let (Some(delay), Ok(_)) = (again, &done) {
            reconciler.queue.add_after(self.step.trigger, delay);
        }
        match done {
            Ok(Done::Unsettled(outcome)) => Ok(outcome),
            Err(error) if !error.is(pintle_cluster::Error::is_namespace_terminating) => Err(error),
            _ => Ok(Outcome::Kept),
        }
    }

    async fn attempt(&mut self, facts: Facts, settled: Option<&Settled>) -> Result<Done, Error> {
        let reconciler = self.step.reconciler;
        if let Some((live, stub)) = self.assume(settled).filter(|_| self.step.direct.is_none()) {
            match self.carry_out(decide(facts, live), &stub, None).await {
                Err(error) if error.is_race() || !error.is_transient() => {}
                Ok(Done::Settled { was_written: false, .. }) => return Ok(Done::AsBefore),
                done => return done,
            }
        }
        for _ in 0..ATTEMPTS {
            let read = delete::read(&reconciler.shared.cx.api, &self.manifest.id)
                .await?
                .transpose();
            if reconciler.ownership(&self.manifest.id).is_none() {
                reconciler
                    .watches
                    .expects_absent
                    .store(read.is_none(), Ordering::Relaxed);
            }
            let done = match self.observe(read.as_deref(), settled).await {
                Ok(live) => {
                    // The object may have been made after the rule ceased to want it, which a cache need not show yet.
                    if matches!(live, Live::Present(Owner::Adoptable, _)) {
                        self.step.check_current(&self.manifest).await?;
                    }
                    self.carry_out(
                        decide(facts, live),
                        read.as_deref().unwrap_or(Value::NULL),
                        read.as_ref(),
                    )
                    .await
                }
                Err(error) => Err(error),
            };
            if !done
                .as_ref()
                .is_err_and(|error| error.is_race() && !matches!(error, Error::Stale(_)))
            {
                return done;
            }
        }
        Err(Error::Stale(self.manifest.id.to_string()))
    }

    /// `live` is only a stub unless it was `read`.
    async fn carry_out(&self, action: Action, live: &Value, read: Option<&Direct<Value>>) -> Result<Done, Error> {
        let (reconciler, id) = (self.step.reconciler, &self.manifest.id);
        let cx = &reconciler.shared.cx;
        if let Action::Write(_) = action {
            cx.check_pause(&(&reconciler.policy).into())?;
        }
        reconciler.shared.chains.writing(id, self.step.depth);
        let stored = match (action, read.zip(self.step.direct)) {
            (Action::Keep(Keep::InSync), _) => {
                return Ok(Done::Settled {
                    stored: live.clone(),
                    was_written: false,
                });
            }
            (Action::Keep(Keep::Wait), _) => return Err(Error::Stale(id.to_string())),
            (Action::Keep(Keep::Conflict), _) => return Err(self.conflict()),
            (Action::Write(Write::Create), _) => {
                // Users turn sync off and delete the object in one breath.
                if reconciler.ownership(id).is_some() {
                    CurrentPolicy::read(&cx.api, &self.step.inputs.version.plan).await?;
                }
                self.create().await?
            }
            (Action::Write(Write::Update), _) => self.update(&self.stamped(live), live, false).await?,
            (Action::Write(Write::Add), _) => {
                // After this write the object's version no longer shows that it was there first, so the ledger must.
                reconciler.save().await?;
                self.update(&self.manifest.content, live, false).await?
            }
            (Action::Write(Write::Replace), Some((read, direct))) => self.replace(read, direct).await?,
            (Action::Write(Write::Replace), None) => return Ok(Done::Unsettled(Outcome::Deferred)),
            _ => return Ok(Done::Unsettled(Outcome::Kept)),
        };
        let was_written = stored.revision() != live.revision();
        if let (Action::Write(write), true) = (action, was_written) {
            self.record(write, live, read.is_some(), &stored);
            cx.tell(Notice::Wrote {
                entry: &self.rule.entry,
                object: &stored,
                secrecy: &self.manifest.secrecy,
            });
        }
        Ok(match action {
            Action::Write(Write::Add) => Done::Unsettled(Outcome::Kept),
            _ => Done::Settled { stored, was_written },
        })
    }

    fn conflict(&self) -> Error {
        let label = labels::selector(&self.step.reconciler.policy);
        Error::conflict(
            &self.manifest.id,
            "it was there before the rule came to apply, and the rule would change it".into(),
            format!("to hand it over, give it the label {label}"),
        )
    }

    /// The desired object, with an origin that is signed for `live`, or for a new object if that is null.
    pub(super) fn stamped(&self, live: &Value) -> Value {
        let origin = Origin {
            epoch: self.step.inputs.version.epoch(&self.item.rule),
            uid: live.uid().into(),
            created: live.is_null().then(|| self.step.reconciler.shared.cx.api.now()),
            content: self.content_hash(),
            ..self.manifest.origin.clone()
        };
        self.manifest.stamped(self.rule, &origin, &self.step.inputs.keys)
    }

    pub(super) fn merged(&self, object: &Value, live: &Value, origin: Option<&Origin>) -> Value {
        shape::merge(object, live, origin.map_or([&[], &[]], Origin::keys))
    }

    async fn create(&self) -> Result<Value, Error> {
        let (api, object) = (&self.step.reconciler.shared.cx.api, self.stamped(Value::NULL));
        let applies = self.rule.uses_server_side_apply();
        let mut created = if applies {
            api.apply(&object).await?
        } else {
            api.create(&object).await?
        };
        let (provenance, policy) = (&self.step.inputs.keys.provenance, &self.rule.entry.policy);
        if provenance.is_signed(&created, policy) {
            return Ok(created);
        }
        let uid = created.uid().to_owned();
        provenance.sign(&mut created, &uid, policy);
        api.replace(&created).await
    }

    /// On condition that the object is still `live`.
    pub(super) async fn update(&self, object: &Value, live: &Value, dry_run: bool) -> Result<Value, Error> {
        let api = self.step.reconciler.shared.cx.api.dry_run(dry_run);
        if self.rule.uses_server_side_apply() {
            let mut object = object.clone();
            object.set(&["metadata", "resourceVersion"], live.resource_version());
            return api.apply(&object).await;
        }
        let merged = self.merged(object, live, Origin::read(live, &self.step.inputs.keys).as_ref());
        let filled = shape::with_filled_in(&merged, live);
        match api.replace(&merged).await {
            // What was filled in after its creation may be immutable, such as the volume of a claim.
            Err(error) if error.is_permanent() && filled != merged && !shape::is_replaceable(live) => {
                api.replace(&filled).await
            }
            written => written,
        }
    }

    async fn replace(&self, live: &Direct<Value>, direct: &Proven) -> Result<Value, Error> {
        self.step
            .reconciler
            .shared
            .cx
            .api
            .check_recreation(&self.stamped(Value::NULL))
            .await?;
        self.step
            .delete(
                self.item,
                live,
                direct,
                "it cannot be updated in place, and is created again",
            )
            .await?;
        self.create().await
    }

    fn settle(&self, stored: &Value, doubts: u32) -> Settled {
        let ownership = Ownership {
            uid: stored.uid().into(),
            epoch: self.step.inputs.version.epoch(&self.item.rule),
            seed: self.item.seed.clone(),
            drawing: self.drawing.clone(),
        };
        self.step
            .reconciler
            .inventory
            .lock()
            .own(&self.item.claim.object, ownership);
        Settled {
            uid: stored.uid().into(),
            revision: stored.revision(),
            desired: self.digest,
            stored: shape::digest(stored, self.manifest.origin.keys()),
            is_pristine: shape::is_pristine(stored, &self.stamped(stored)),
            is_current: false,
            doubts,
        }
    }
}
