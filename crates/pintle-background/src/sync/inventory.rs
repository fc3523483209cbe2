//! The triggers that a policy applies to, the objects that they ask for, and which of those the policy owns.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use pintle_value::{Str, Value};
use serde::{Deserialize, Serialize};

use crate::generated::Cause;
use crate::id::{Id, creation_time, last_write_time};
use crate::queue::Key;

/// Triggers on one page of the ledger. More would make each write larger, and fewer would make more writes.
const PAGE_SIZE: usize = 250;

/// That a rule applies to a trigger, and what it asked for. A trigger that several users have written may have one
/// for each.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Enrollment {
    pub(super) rule: Str,
    #[serde(rename = "policyUID")]
    pub(super) policy_uid: Str,
    #[serde(rename = "triggerUID")]
    pub(super) trigger_uid: Str,
    pub(super) cause: Cause,
    /// The trigger's resourceVersion when it last set the rule off; 0 if it only existed.
    pub(super) rank: u64,
    /// Since when the rule has been waiting for a source.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) awaiting: Option<Moment>,
    pub(super) claims: Vec<Claim>,
}

impl Enrollment {
    pub(super) fn claims(&self, object: &Id) -> bool {
        self.claims.iter().any(|claim| *claim.object == *object)
    }
}

/// That a rule wants an object, or did.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Claim {
    pub(super) object: Arc<Id>,
    /// The second in which the rule came to want it.
    pub(super) since: Moment,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) source: Option<Arc<Id>>,
    /// The rule's [`definition`](crate::plan::Rule::definition) when it last wanted the object.
    pub(super) definition: Str,
}

/// A second on the API server's clock, and a resourceVersion to order what happened within it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Moment(i64, u64);

impl Moment {
    /// At the write of this state of an object.
    pub(super) fn of(time: Timestamp, object: &Value) -> Self {
        Self(time.as_second(), object.revision())
    }

    /// After all that happened in this second.
    pub(super) fn after(time: Timestamp) -> Self {
        Self(time.as_second(), u64::MAX)
    }

    /// The end of this moment's second.
    pub(super) fn rounded_up(self) -> Self {
        Self(self.0, u64::MAX)
    }

    /// In doubt, the object is taken to be older. Its resourceVersion dates its creation only until it is next written.
    pub(super) fn follows_creation_of(self, object: &Value) -> bool {
        let Some(created) = creation_time(object) else {
            return true;
        };
        let is_as_created = last_write_time(object).is_none_or(|written| written <= created);
        Self(created.as_second(), if is_as_created { object.revision() } else { 0 }) <= self
    }
}

/// That the policy made or adopted the object of this UID.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Ownership {
    pub(super) uid: Str,
    /// It proves nothing once no rule has this epoch.
    pub(super) epoch: Str,
    /// For a rule that draws random values or names, a hash of the seed under which it last wanted the object.
    #[serde(skip_serializing_if = "Str::is_empty")]
    pub(super) seed: Str,
    /// Where the object's random values came from, if they can be drawn again.
    #[serde(skip_serializing_if = "Str::is_empty")]
    pub(super) drawing: Str,
}

/// Who has a claim on an object. The least is the strongest.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Claimant {
    pub(super) rank: Reverse<u64>,
    pub(super) trigger: Key,
    pub(super) rule: Str,
}

#[derive(Default)]
pub(super) struct Inventory {
    triggers: BTreeMap<Key, Entry>,
    claims: BTreeSet<(Arc<Id>, Claimant)>,
    /// Only of objects that have a claim.
    owned: BTreeMap<Arc<Id>, Ownership>,
    pages: Vec<BTreeSet<Key>>,
    /// The pages that have changed since they were taken to be stored.
    pub(super) dirty: BTreeSet<usize>,
}

struct Entry {
    page: usize,
    enrollments: Box<[Enrollment]>,
    /// The latest resourceVersion of the trigger that was evaluated.
    revision: u64,
}

impl Inventory {
    pub(super) fn is_empty(&self) -> bool {
        self.triggers.is_empty()
    }

    pub(super) fn len(&self) -> usize {
        self.triggers.len()
    }

    pub(super) fn triggers(&self) -> Vec<Key> {
        self.triggers.keys().cloned().collect()
    }

    pub(super) fn enrollments(&self, trigger: &Id) -> &[Enrollment] {
        self.triggers.get(trigger).map_or(&[], |entry| &entry.enrollments)
    }

    pub(super) fn has_rule(&self, rule: &str) -> bool {
        self.triggers
            .values()
            .flat_map(|entry| &entry.enrollments)
            .any(|enrollment| enrollment.rule == rule)
    }

    /// Whether this is an enrolled trigger, in a state no older than the last that was evaluated.
    pub(super) fn is_up_to_date(&self, trigger: &Value) -> bool {
        self.triggers.get(&Id::of(trigger)).is_some_and(|entry| {
            let is_known = |it: &Enrollment| it.trigger_uid == trigger.uid() && it.rank <= trigger.revision();
            entry.revision <= trigger.revision() && entry.enrollments.iter().all(is_known)
        })
    }

    /// Replaces a trigger's enrollments. Gives the objects on which it has lost a claim.
    pub(super) fn put(&mut self, trigger: &Key, enrollments: Vec<Enrollment>, revision: u64) -> Vec<Arc<Id>> {
        let page = match self.triggers.get_mut(trigger) {
            Some(entry) if *entry.enrollments == *enrollments => {
                entry.revision = entry.revision.max(revision);
                return Vec::new();
            }
            Some(entry) => entry.page,
            None if enrollments.is_empty() => return Vec::new(),
            None => self
                .pages
                .iter()
                .position(|page| page.len() < PAGE_SIZE)
                .unwrap_or(self.pages.len()),
        };
        self.put_on(page, trigger, enrollments, revision)
    }

    pub(super) fn put_on(
        &mut self,
        page: usize,
        trigger: &Key,
        enrollments: Vec<Enrollment>,
        revision: u64,
    ) -> Vec<Arc<Id>> {
        let before = self.triggers.remove(trigger);
        let dropped: Vec<_> = before
            .iter()
            .flat_map(|entry| claims(trigger, &entry.enrollments))
            .collect();
        dropped.iter().for_each(|claim| _ = self.claims.remove(claim));
        self.claims.extend(claims(trigger, &enrollments));
        self.pages.resize_with(self.pages.len().max(page + 1), BTreeSet::new);
        if let Some(members) = self.pages.get_mut(page) {
            if enrollments.is_empty() {
                members.remove(trigger)
            } else {
                members.insert(Arc::clone(trigger))
            };
        }
        self.dirty.insert(page);
        if !enrollments.is_empty() {
            let revision = revision.max(before.map_or(0, |entry| entry.revision));
            self.triggers.insert(
                Arc::clone(trigger),
                Entry {
                    page,
                    enrollments: enrollments.into(),
                    revision,
                },
            );
        }
        let lost = dropped.into_iter().filter(|claim| !self.claims.contains(claim));
        let lost: Vec<_> = lost.map(|(object, _)| object).collect();
        for object in &lost {
            if !self.touch(object) {
                self.owned.remove(object);
            }
        }
        lost
    }

    /// With `disowns`, the object is no longer the policy's, even if other claims on it remain.
    pub(super) fn drop_claim(&mut self, trigger: &Key, rule: &str, object: &Arc<Id>, disowns: bool) {
        if disowns && self.owned.remove(object).is_some() {
            self.touch(object);
        }
        let is_it = |claimant: &&Claimant| claimant.trigger == *trigger && claimant.rule == rule;
        let dropped: Vec<_> = self.claimants(object).filter(is_it).cloned().collect();
        dropped
            .into_iter()
            .for_each(|claimant| _ = self.claims.remove(&(Arc::clone(object), claimant)));
    }

    /// The claims on an object, strongest first.
    pub(super) fn claimants<'a>(&'a self, object: &'a Arc<Id>) -> impl Iterator<Item = &'a Claimant> {
        let strongest = Claimant {
            rank: Reverse(u64::MAX),
            ..Claimant::default()
        };
        let from = self.claims.range((Arc::clone(object), strongest)..);
        from.take_while(move |(claimed, _)| claimed == object)
            .map(|(_, claimant)| claimant)
    }

    pub(super) fn ownership(&self, object: &Id) -> Option<&Ownership> {
        self.owned.get(object)
    }

    pub(super) fn own(&mut self, object: &Arc<Id>, ownership: Ownership) {
        if self.owned.get(object) != Some(&ownership) && self.touch(object) {
            self.owned.insert(Arc::clone(object), ownership);
        }
    }

    /// Marks the page that stores an object's ownership as changed. False if nothing claims the object.
    fn touch(&mut self, object: &Arc<Id>) -> bool {
        let page = self
            .claimants(object)
            .next()
            .and_then(|first| self.triggers.get(&first.trigger))
            .map(|it| it.page);
        self.dirty.extend(page);
        page.is_some()
    }

    /// The enrollments on a page, each with its trigger.
    pub(super) fn page(&self, page: usize) -> impl Iterator<Item = (&Key, &Enrollment)> {
        let members = self.pages.get(page).into_iter().flatten();
        members.flat_map(|trigger| {
            self.enrollments(trigger)
                .iter()
                .map(move |enrollment| (trigger, enrollment))
        })
    }
}

fn claims<'a>(trigger: &'a Key, enrollments: &'a [Enrollment]) -> impl Iterator<Item = (Arc<Id>, Claimant)> + 'a {
    enrollments
        .iter()
        .flat_map(move |Enrollment { rule, rank, claims, .. }| {
            let claimant = Claimant {
                rank: Reverse(*rank),
                trigger: Arc::clone(trigger),
                rule: rule.clone(),
            };
            claims
                .iter()
                .map(move |claim| (Arc::clone(&claim.object), claimant.clone()))
        })
}
