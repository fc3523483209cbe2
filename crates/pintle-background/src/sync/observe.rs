//! What a live object is to the policy: whose it is, and how it differs from what is desired.

use std::sync::atomic::Ordering;

use pintle_value::{Str, Value};

use super::decide::{Difference, Live, Owner};
use super::desired::Item;
use super::inventory::Ownership;
use super::step::Step;
use super::watch::Settled;
use crate::Error;
use crate::generated::{Manifest, Origin, labels, shape};
use crate::plan::Rule;

/// One object that is wanted, on its way to being written.
pub(super) struct Wanted<'a> {
    pub(super) step: &'a Step<'a>,
    pub(super) rule: &'a Rule,
    pub(super) item: &'a Item,
    pub(super) manifest: Manifest,
    /// Of what the rule asks for, with its trigger and source.
    pub(super) digest: u64,
    /// The name of the drawing from which its random values come.
    pub(super) drawing: Str,
    /// Whether the object was once as the rule wants it now, so that any difference is somebody else's doing.
    pub(super) was_in_sync: bool,
}

impl Step<'_> {
    /// Whether the policy can prove that it made or adopted this very object.
    pub(super) fn owns(&self, live: &Value) -> bool {
        let reconciler = self.reconciler;
        let is_signed = |origin: Origin| {
            origin.policy == reconciler.policy.to_string()
                && reconciler.version().rules.has_epoch(&origin.epoch)
                && origin.was_signed_for(live)
        };
        reconciler
            .ownership(&crate::Id::of(live))
            .is_some_and(|ownership| ownership.uid == live.uid())
            || Origin::read(live, &self.inputs.keys).is_some_and(is_signed)
    }
}

impl<'a> Wanted<'a> {
    pub(super) fn new(step: &'a Step<'a>, rule: &'a Rule, item: &'a Item, manifest: &Manifest) -> Self {
        let origin = &manifest.origin;
        let mut about = manifest.content.clone();
        about.set(
            &["origin"],
            format!("{} {} {:?}", origin.rule, origin.trigger_uid, origin.source),
        );
        about.set(&["definition"], &origin.definition);
        let digest = shape::digest(&about, origin.keys());
        let mut wanted = Self {
            step,
            rule,
            item,
            manifest: manifest.clone(),
            digest,
            drawing: Str::default(),
            was_in_sync: false,
        };
        if let Some(drawings) = &item.drawings {
            let drawing = drawings.choose(&wanted.recorded().drawing);
            (wanted.drawing, wanted.manifest.content) = (drawing.name, drawing.content);
        }
        wanted
    }

    /// What the ledger says of the object, even if that no longer proves ownership.
    fn recorded(&self) -> Ownership {
        self.step
            .reconciler
            .inventory
            .lock()
            .ownership(&self.manifest.id)
            .cloned()
            .unwrap_or_default()
    }

    /// What can be assumed without a call. A write that rests on a wrong assumption is refused by the server.
    pub(super) fn assume(&self, settled: Option<&Settled>) -> Option<(Live, Value)> {
        let (reconciler, id) = (self.step.reconciler, &self.manifest.id);
        let is_conditional = !self.rule.uses_server_side_apply();
        let Some(ownership) = reconciler.ownership(id) else {
            let expects_absent = reconciler.watches.expects_absent.load(Ordering::Relaxed);
            return (expects_absent && is_conditional && settled.is_none()).then_some((Live::Absent, Value::Null));
        };
        let settled = settled.filter(|settled| settled.is_current && settled.uid == ownership.uid)?;
        let difference = match settled.desired == self.digest {
            true => Difference::None,
            false if settled.is_pristine && is_conditional && ownership.drawing == self.drawing => Difference::Changes,
            false => return None,
        };
        let mut stub = id.object();
        stub.set(&["metadata", "uid"], &settled.uid);
        stub.set(&["metadata", "resourceVersion"], settled.revision.to_string());
        Some((Live::Present(Owner::Policy, difference), stub))
    }

    pub(super) async fn observe(&mut self, live: Option<&Value>, settled: Option<&Settled>) -> Result<Live, Error> {
        let Some(live) = live else { return Ok(Live::Absent) };
        if live.is_terminating() {
            return Ok(Live::Terminating);
        }
        let (reconciler, id) = (self.step.reconciler, &self.manifest.id.clone());
        let is_ours = self.step.owns(live);
        let is_generated = is_ours
            || labels::hand_over(live, &reconciler.policy)
            || labels::name_policy(live, &reconciler.policy)
            || reconciler.shared.peers.owns(id, live.uid());
        if is_generated {
            self.keep_random_values(live);
        }
        let is_users = !is_generated && self.item.since.follows_creation_of(live);
        let settled = settled.filter(|settled| is_ours && settled.uid == live.uid());
        let difference = self.difference(live, settled, is_ours, is_users).await?;
        // What another policy left behind can be adopted where that loses nothing.
        let is_users = is_users && !(difference == Difference::None && labels::was_synchronized(live));
        Ok(match (is_users, difference) {
            (true, _) => Live::Present(Owner::User, difference),
            (false, difference) => {
                let is_unmarked = difference == Difference::None && !self.is_marked(live);
                let owner = if is_ours { Owner::Policy } else { Owner::Adoptable };
                Live::Present(owner, if is_unmarked { Difference::Adds } else { difference })
            }
        })
    }

    /// A password that came from another seed, as after a restore or the loss of the key, cannot be made again.
    fn keep_random_values(&mut self, live: &Value) {
        let Some(drawings) = &self.item.drawings else { return };
        let recorded = self.recorded();
        if recorded.drawing != self.drawing || recorded.uid != live.uid() {
            let kept = drawings.keeping(live);
            (self.drawing, self.manifest.content) = (kept.name, kept.content);
        }
    }

    async fn difference(
        &self,
        live: &Value,
        settled: Option<&Settled>,
        is_ours: bool,
        is_users: bool,
    ) -> Result<Difference, Error> {
        let origin = Origin::read(live, &self.step.inputs.keys);
        let merged = self.merged(&self.manifest.content, live, origin.as_ref());
        let stored = shape::digest(live, self.manifest.origin.keys());
        let is_as_settled = settled.is_some_and(|settled| (settled.desired, settled.stored) == (self.digest, stored));
        if is_as_settled || shape::same(&merged, live) {
            return Ok(Difference::None);
        }
        if shape::needs_replacing(live, &merged) {
            let is_as_made =
                is_ours && origin.is_some_and(|it| !it.content.is_empty() && it.content == self.content_hash());
            return Ok(if is_as_made {
                Difference::None
            } else {
                Difference::Immutable
            });
        }
        if !is_users && (settled.is_some() || !self.is_marked(live)) {
            return Ok(Difference::Changes);
        }
        // Defaults and other policies' mutations make a correct object differ. A dry run tells.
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
    fn is_marked(&self, live: &Value) -> bool {
        let desired = &self.manifest.origin;
        labels::name_policy(live, &self.step.reconciler.policy)
            && labels::allow_rule(live, &desired.rule)
            && ["", &desired.trigger_uid].contains(&labels::trigger_uid(live))
            && Origin::read(live, &self.step.inputs.keys).is_none_or(|origin| origin.agrees(desired))
            && self
                .step
                .inputs
                .keys
                .provenance
                .is_signed(live, &self.rule.entry.policy)
    }

    /// Empty unless the object is to be immutable.
    pub(super) fn content_hash(&self) -> Str {
        let content = &self.manifest.content;
        match shape::is_immutable(content) {
            true => self.step.inputs.keys.sign(&["content", &content.to_string()]).into(),
            false => Str::default(),
        }
    }
}
