//! Brings one generated object to its desired state, with as few calls as are safe.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use pintle_engine::Generated;
use pintle_value::{Gvk, Str, Value};

use super::labels::{self, Labels};
use super::table::{Known, Settled};
use super::{Cause, Claim, Copies, Origin, contended, shape};
use crate::id::Id;
use crate::plan::Rule;
use crate::store::{Call, Error, Reason};

/// An object that a rule asks for.
pub(crate) struct Desired {
    pub(crate) id: Id,
    pub(crate) origin: Arc<Origin>,
    /// Without the signs of ownership.
    content: Value,
    source: Option<Value>,
    digest: u64,
}

/// How far to go in writing a copy.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Manner {
    /// Whether to take an object from another trigger or policy. Only new work does, so that two never fight.
    pub(crate) seize: bool,
    /// Whether to read the object even if it is not known to have changed.
    pub(crate) verify: bool,
}

/// One attempt to write a copy.
struct Writer<'a> {
    copies: &'a Copies,
    rule: &'a Rule,
    desired: &'a Desired,
    /// With the signs of ownership.
    object: Value,
    /// What was known before the first call.
    known: Known,
}

impl Copies {
    /// `None` for a copy that would be its own source.
    pub(crate) fn desire(&self, rule: &Rule, trigger: (&Id, &Str), cause: &Cause, item: &Generated) -> Option<Desired> {
        let (content, id) = (shape::clean(item.object.clone()), Id::of(&item.object));
        let origin = Origin {
            copy: id.to_string().into(),
            policy: self.policy.to_string().into(),
            rule: rule.name().clone(),
            definition: rule.definition.clone(),
            trigger: trigger.0.clone(),
            trigger_uid: trigger.1.clone(),
            cause: cause.clone(),
            source: item.source.as_ref().map(Id::of),
            labels: shape::keys(content.labels()),
            annotations: shape::keys(content.annotations()),
        };
        let digest = shape::digest(&content, origin.keys());
        (origin.source.as_ref() != Some(&id)).then(|| Desired {
            id,
            origin: Arc::new(origin),
            content,
            source: item.source.clone(),
            digest,
        })
    }

    /// Gives the stored object if it had to be written.
    pub(crate) async fn put(self: &Arc<Self>, rule: &Rule, desired: &Desired, manner: Manner) -> Written {
        let Desired { id, origin, .. } = desired;
        let mut known = Known::default();
        if rule.is_synchronized() {
            self.ledger.note(rule, &id.gvk()).await?;
        }
        if desired.is_kept(rule) {
            // It enters the table before it exists, so that the feed can never miss its deletion.
            known = self.enter(desired);
            self.watch(&id.gvk());
        }
        let agrees = known.origin.as_ref().is_some_and(|known| known.agrees(origin));
        let settled = known.undisturbed().is_some_and(|settled| settled.desired == desired.digest);
        if agrees && settled && known.fed && !manner.verify {
            return Ok(None);
        }
        let mut object = desired.content.clone();
        let labels = Labels {
            policy: &self.policy,
            rule: rule.name(),
            synchronize: rule.is_synchronized(),
            trigger: &origin.trigger,
            body: origin.cause.body.as_ref().map(|[api_version, kind]| Gvk::new(api_version, kind)),
            trigger_uid: &origin.trigger_uid,
            source: desired.source.as_ref(),
        };
        labels.stamp(&mut object);
        origin.stamp(&mut object, &self.keys);
        match (Writer { copies: self, rule, desired, object, known }).write(manner).await {
            Err(error) if error.reason == Reason::Terminating => {
                self.forget(id, &origin.trigger_uid);
                Ok(None)
            }
            written => written,
        }
    }

    /// What is known of the copy as this trigger's. Of another trigger's, only how often it was in doubt.
    fn enter(&self, Desired { id, origin, .. }: &Desired) -> Known {
        let mut table = self.table.lock();
        match table.get(id) {
            Some(known) if known.trigger_uid == origin.trigger_uid && known.rule == origin.rule => {
                Known { drifted: known.drifted.take(), ..known.clone() }
            }
            Some(known) => Known { doubts: known.doubts, ..Known::default() },
            None => {
                table.assign(id, &origin.trigger_uid, &origin.rule).origin = Some(Arc::clone(origin));
                Known::default()
            }
        }
    }
}

type Written = Result<Option<Value>, Error>;

impl Desired {
    fn is_kept(&self, rule: &Rule) -> bool {
        rule.is_synchronized() && !self.origin.cause.is_event()
    }
}

impl Writer<'_> {
    async fn write(&self, manner: Manner) -> Written {
        let (Copies { api, expect_absent, .. }, id) = (self.copies, &self.desired.id);
        let unknown = self.known.rule.is_empty() && self.known.origin.is_none();
        let guess = match self.known.undisturbed() {
            _ if self.applies() => None,
            Some(settled) if settled.pristine && settled.desired != self.desired.digest => {
                let mut object = self.object.clone();
                object.set(&["metadata", "uid"], &settled.uid);
                object.set(&["metadata", "resourceVersion"], settled.version.to_string());
                Some(self.store(&object, false).await)
            }
            None if unknown && expect_absent.load(Ordering::Relaxed) => Some(self.create().await),
            _ => None,
        };
        match guess {
            Some(Ok(stored)) => return Ok(self.wrote(stored)),
            Some(Err(error)) if matches!(error.reason, Reason::Throttled(_) | Reason::Unavailable) => {
                return Err(error);
            }
            _ => {}
        }
        let mut drifted =
            self.known.drifted.clone().filter(|live| self.known.fed && live.revision() >= self.known.seen);
        for _ in 0..3 {
            let live = if drifted.is_some() { drifted.take() } else { api.get(id).await? };
            if unknown {
                expect_absent.store(live.is_none(), Ordering::Relaxed);
            }
            let written = match live {
                Some(live) => self.update(&live, manner).await,
                None => self.create().await.map(|stored| self.wrote(stored)),
            };
            if !written.as_ref().is_err_and(|error| matches!(error.reason, Reason::Conflict | Reason::AlreadyExists)) {
                return written;
            }
        }
        Err(contended(id, "keeps changing, or is being deleted"))
    }

    async fn update(&self, live: &Value, manner: Manner) -> Written {
        let (copies, Desired { id, origin, content, .. }) = (self.copies, self.desired);
        // Without synchronize, Kyverno still applies a GeneratingPolicy's objects again, though not a classic rule's.
        if !self.rule.is_synchronized() && (self.rule.is_classic() || !self.applies()) {
            return Ok(None);
        }
        let (claim, belongs) = (copies.claim(live), copies.belongs(live, origin));
        if !belongs && !manner.seize && !matches!(claim, Claim::Nobody) {
            copies.cede(live, &origin.trigger_uid);
            return Ok(None);
        }
        if live.is_terminating() {
            return Err(contended(id, "is being deleted"));
        }
        let (marked, before) = match claim {
            Claim::Signed(found) => (found.agrees(origin) && self.is_labelled(live), Some(found)),
            _ => (belongs, self.known.origin.clone()),
        };
        let merged = shape::merge(&self.object, live, before.as_deref().map_or([&[], &[]], Origin::keys));
        let as_settled = self.known.settled.as_ref().map(|settled| {
            settled.desired == self.desired.digest && settled.stored == shape::digest(live, origin.keys())
        });
        let remembered = as_settled == Some(true) && self.known.origin.as_ref().is_some_and(|it| it.agrees(origin));
        let object = if self.applies() { &self.object } else { &merged };
        // Defaults and other policies' mutations make a correct copy differ. A dry run tells, the first time.
        let rehearse = marked && as_settled.is_none();
        let correct = remembered
            || (marked && shape::same(&merged, live))
            || (rehearse && self.store(object, true).await.is_ok_and(|result| shape::same(&result, live)));
        let stored = if correct { Ok(None) } else { self.store(object, false).await.map(Some) };
        match stored {
            Ok(Some(stored)) if stored.revision() != live.revision() => return Ok(self.wrote(stored)),
            // What was filled in after its creation may be immutable, such as the volume of a claim.
            Err(error) if error.reason != Reason::Invalid || !marked || !shape::satisfies(live, content) => {
                return Err(error);
            }
            _ => {}
        }
        self.settle(live, before.filter(|before| before.agrees(origin)).unwrap_or_else(|| Arc::clone(origin)));
        Ok(None)
    }

    fn applies(&self) -> bool {
        self.rule.generation().is_some_and(|generation| generation.server_side_apply)
    }

    fn is_labelled(&self, live: &Value) -> bool {
        live.labels()[labels::POLICY_NAME] == self.object.labels()[labels::POLICY_NAME]
    }

    async fn create(&self) -> Result<Value, Error> {
        if self.applies() {
            self.store(&self.object, false).await
        } else {
            self.copies.api.call(Call::Create(&self.object)).await
        }
    }

    async fn store(&self, object: &Value, dry_run: bool) -> Result<Value, Error> {
        let replace = Call::Replace { id: &self.desired.id, subresource: "", object, dry_run };
        self.copies.api.call(if self.applies() { Call::Apply { object, dry_run } } else { replace }).await
    }

    fn wrote(&self, stored: Value) -> Option<Value> {
        self.settle(&stored, Arc::clone(&self.desired.origin));
        Some(stored)
    }

    fn settle(&self, stored: &Value, origin: Arc<Origin>) {
        if !self.desired.is_kept(self.rule) {
            return;
        }
        let settled = Settled {
            uid: stored.uid().into(),
            version: stored.revision(),
            desired: self.desired.digest,
            stored: shape::digest(stored, origin.keys()),
            pristine: shape::pristine(stored, &self.object) && stored.revision() > 0,
            labelled: self.is_labelled(stored),
            doubts: self.known.doubts,
        };
        let mut table = self.copies.table.lock();
        let known = table.assign(&self.desired.id, &origin.trigger_uid, &origin.rule);
        // A change that the feed showed in the meantime may have woken an earlier owner in vain.
        let overtaken = known.seen > settled.version || known.doubts != settled.doubts;
        known.settled = Some(settled);
        if overtaken {
            (self.copies.wake)(&origin.trigger_uid);
        }
        known.origin = Some(origin);
    }
}
