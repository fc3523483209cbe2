//! What is known about the copies that one policy keeps in sync.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use pintle_value::{Gvk, Str, Value};

use super::Origin;
use crate::Id;

#[derive(Default)]
pub(super) struct Table {
    copies: BTreeMap<Arc<Id>, Box<Known>>,
    by_trigger: BTreeSet<(Str, Arc<Id>)>,
}

/// A copy that exists, or should.
#[derive(Clone, Debug, Default)]
pub(crate) struct Known {
    pub(super) trigger_uid: Str,
    pub(crate) rule: Str,
    /// Unknown for a copy that Kyverno made, until an evaluation asks for that copy.
    pub(crate) origin: Option<Arc<Origin>>,
    pub(super) settled: Option<Settled>,
    /// The latest resource version that the feed has shown.
    pub(super) seen: u64,
    /// How often it was found missing from the feed, or announced to change.
    pub(super) doubts: u32,
    /// What was read when it was found to have drifted, which saves its repair a call.
    pub(super) drifted: Option<Value>,
    /// Whether the feed shows it at all.
    pub(super) fed: bool,
    /// Whether the list now under way has yet to show it.
    pub(super) unlisted: bool,
}

/// The last state in which a copy was found to be as it should.
#[derive(Clone, Debug)]
pub(super) struct Settled {
    pub(super) uid: Str,
    pub(super) version: u64,
    /// Digests of what was asked for and of what the server made of it, after defaults and other policies.
    pub(super) desired: u64,
    pub(super) stored: u64,
    /// Whether it can be replaced without being read first.
    pub(super) pristine: bool,
    /// Whether it has the label that the feed selects.
    pub(super) labelled: bool,
    /// [`Known::doubts`] before it was read or written.
    pub(super) doubts: u32,
}

impl Known {
    /// The settled state, if nothing suggests that it has changed since.
    pub(super) fn undisturbed(&self) -> Option<&Settled> {
        self.settled.as_ref().filter(|settled| settled.doubts == self.doubts && settled.version >= self.seen)
    }
}

impl Table {
    pub(super) fn get(&mut self, id: &Id) -> Option<&mut Known> {
        self.copies.get_mut(id).map(Box::as_mut)
    }

    /// The entry for a copy, which from now on belongs to this trigger and rule.
    pub(super) fn assign(&mut self, id: &Id, trigger_uid: &Str, rule: &Str) -> &mut Known {
        let id = self.copies.get_key_value(id).map_or_else(|| Arc::new(id.clone()), |(id, _)| Arc::clone(id));
        let known = self.copies.entry(Arc::clone(&id)).or_default();
        self.by_trigger.remove(&(known.trigger_uid.clone(), Arc::clone(&id)));
        self.by_trigger.insert((trigger_uid.clone(), id));
        (known.trigger_uid, known.rule) = (trigger_uid.clone(), rule.clone());
        known
    }

    /// Forgets a copy, unless another trigger has taken it over.
    pub(super) fn forget(&mut self, id: &Id, trigger_uid: &Str) {
        if self.get(id).is_some_and(|known| known.trigger_uid == *trigger_uid) {
            self.remove(id);
        }
    }

    pub(super) fn remove(&mut self, id: &Id) {
        if let Some((id, known)) = self.copies.remove_entry(id) {
            self.by_trigger.remove(&(known.trigger_uid, id));
        }
    }

    pub(super) fn retain(&mut self, keep: impl Fn(&Known) -> bool) {
        self.copies.retain(|_, known| keep(known));
        self.by_trigger.retain(|(_, id)| self.copies.contains_key(id));
    }

    pub(super) fn of(&self, trigger_uid: &Str) -> Vec<(Id, Known)> {
        let from = self.by_trigger.range((trigger_uid.clone(), Arc::default())..);
        let ids = from.take_while(|(uid, _)| uid == trigger_uid);
        ids.filter_map(|(_, id)| Some((Id::clone(id), Known::clone(self.copies.get(id)?)))).collect()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&Id, &Known)> {
        self.copies.iter().map(|(id, known)| (&**id, &**known))
    }

    pub(super) fn of_kind<'a>(&'a mut self, kind: &'a Gvk) -> impl Iterator<Item = &'a mut Known> {
        let of_kind = |id: &Id| id.kind == kind.kind && id.gvk().group == kind.group;
        self.copies.iter_mut().filter(move |(id, _)| of_kind(id)).map(|(_, known)| known.as_mut())
    }
}
