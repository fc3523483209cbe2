//! The triggers that a policy's rules match, the objects that the rules want for them, and which of those it owns.
//!
//! The inventory is split into pages of triggers, so that the ledger rewrites only those that have changed.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use pintle_value::{Str, Value};
use serde::{Deserialize, Serialize};

use crate::generated::Cause;
use crate::id::{Id, creation_time, last_write_time};
use crate::queue::Key;

/// The triggers on one page. More would make each write larger, and fewer would make more writes.
const PAGE_SIZE: usize = 250;

/// Records that a rule matches a trigger, and what it asked for. If the rule reads the user, a trigger may have one for
/// each user who has written it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct RuleMatch {
    pub(super) rule: Str,
    #[serde(rename = "policyUID")]
    pub(super) policy_uid: Str,
    #[serde(rename = "triggerUID")]
    pub(super) trigger_uid: Str,
    pub(super) cause: Cause,
    /// The trigger's resourceVersion in the request that matched; 0 if it matched as an existing object.
    pub(super) rank: u64,
    /// Since when the rule has been waiting for a source.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) awaiting: Option<ServerTime>,
    /// The versions of the policy and of the trigger for which that time holds.
    #[serde(rename = "awaitingVersions", skip_serializing_if = "Str::is_empty")]
    pub(super) awaiting_versions: Str,
    pub(super) claims: Vec<Claim>,
}

impl RuleMatch {
    pub(super) fn claims(&self, object: &Id) -> bool {
        self.claims.iter().any(|claim| *claim.object == *object)
    }

    pub(super) fn with_claims(&self, claims: Vec<Claim>) -> Self {
        Self { claims, ..self.clone() }
    }
}

/// Records that a rule wants an object, or wanted it and has not yet deleted or released it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Claim {
    pub(super) object: Arc<Id>,
    /// The second in which the rule came to want it. Zero if the claim was discovered, and has not been wanted since.
    pub(super) since: ServerTime,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) source: Option<Arc<Id>>,
    /// The rule's [`definition`](crate::policy_version::Rule::definition) when it last wanted the object.
    pub(super) definition: Str,
    /// Whether the object's name may be derived from a Secret's data, and so must not be stored in clear.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) has_secret_name: bool,
}

/// A second on the API server's clock, and a resourceVersion to order what happened within it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct ServerTime(i64, u64);

impl ServerTime {
    /// The time at which this state of an object was written.
    pub(super) fn of(time: Timestamp, object: &Value) -> Self {
        Self(time.as_second(), object.revision())
    }

    /// A time after all that happened in this second.
    pub(super) fn after(time: Timestamp) -> Self {
        Self(time.as_second(), u64::MAX)
    }

    /// The end of this time's second.
    pub(super) fn rounded_up(self) -> Self {
        Self(self.0, u64::MAX)
    }

    /// Whether the object existed by this time. In doubt it did.
    pub(super) fn follows_creation_of(self, object: &Value) -> bool {
        let Some(created) = creation_time(object) else {
            return true;
        };
        // The object's resourceVersion dates its creation only until it is next written.
        let is_as_created = last_write_time(object).is_none_or(|written| written <= created);
        let revision = if is_as_created { object.revision() } else { 0 };
        Self(created.as_second(), revision) <= self
    }
}

/// Records that the policy made or adopted the object of this UID.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Ownership {
    pub(super) uid: Str,
    /// The ownership proves nothing once no rule has this epoch.
    pub(super) epoch: Str,
    #[serde(flatten)]
    pub(super) randomness: Randomness,
}

/// Where an object's random name and values came from. It is empty if the rule draws none.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Randomness {
    /// A hash of the seed under which the rule last wanted the object.
    #[serde(skip_serializing_if = "Str::is_empty")]
    pub(super) seed: Str,
    /// The name of the variant that holds the object's values, if they can be drawn again.
    #[serde(rename = "drawing", skip_serializing_if = "Str::is_empty")]
    pub(super) variant: Str,
}

/// The trigger and the rule that have a claim on an object. The strongest sorts first.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Claimant {
    pub(super) rank: Reverse<u64>,
    pub(super) trigger: Key,
    pub(super) rule: Str,
}

#[derive(Default)]
pub(super) struct Inventory {
    triggers: BTreeMap<Key, InventoryEntry>,
    /// An index of the claims in `triggers`, by object.
    claims: BTreeSet<(Arc<Id>, Claimant)>,
    /// Holds only objects that have a claim.
    owned: BTreeMap<Arc<Id>, Ownership>,
    pages: Vec<BTreeSet<Key>>,
    /// The pages that have changed since they were last handed to the ledger.
    pub(super) dirty: BTreeSet<usize>,
}

struct InventoryEntry {
    page: usize,
    rule_matches: Box<[RuleMatch]>,
    /// The latest resourceVersion of the trigger that was evaluated.
    revision: u64,
}

impl Inventory {
    pub(super) fn is_empty(&self) -> bool {
        self.triggers.is_empty()
    }

    /// The number of triggers.
    pub(super) fn len(&self) -> usize {
        self.triggers.len()
    }

    pub(super) fn triggers(&self) -> Vec<Key> {
        self.triggers.keys().cloned().collect()
    }

    pub(super) fn rule_matches(&self, trigger: &Id) -> &[RuleMatch] {
        self.triggers.get(trigger).map_or(&[], |entry| &entry.rule_matches)
    }

    pub(super) fn has_rule(&self, rule: &str) -> bool {
        let mut all = self.triggers.values().flat_map(|entry| &entry.rule_matches);
        all.any(|rule_match| rule_match.rule == rule)
    }

    /// Whether this trigger is in the inventory, and this state of it is no older than the last that was evaluated.
    pub(super) fn is_up_to_date(&self, trigger: &Value) -> bool {
        self.triggers.get(&Id::of(trigger)).is_some_and(|entry| {
            let is_known = |it: &RuleMatch| it.trigger_uid == trigger.uid() && it.rank <= trigger.revision();
            entry.revision <= trigger.revision() && entry.rule_matches.iter().all(is_known)
        })
    }

    /// The name under which the status shows an object. A name from a Secret is public only once the object exists, and
    /// until then the trigger is shown in its place.
    pub(super) fn reported_name(&self, trigger: &Key, claim: &Claim) -> Arc<Id> {
        let is_hidden = claim.has_secret_name && !self.owned.contains_key(&claim.object);
        Arc::clone(if is_hidden { trigger } else { &claim.object })
    }

    /// The reported names of all objects that a trigger has a claim on.
    pub(super) fn reported_objects(&self, trigger: &Key) -> Vec<Arc<Id>> {
        let claims = self
            .rule_matches(trigger)
            .iter()
            .flat_map(|rule_match| &rule_match.claims);
        claims.map(|claim| self.reported_name(trigger, claim)).collect()
    }

    /// Replaces a trigger's rule matches. Gives the objects on which it has lost a claim.
    pub(super) fn put(&mut self, trigger: &Key, rule_matches: Vec<RuleMatch>, revision: u64) -> Vec<Arc<Id>> {
        let page = match self.triggers.get_mut(trigger) {
            Some(entry) if *entry.rule_matches == *rule_matches => {
                entry.revision = entry.revision.max(revision);
                return Vec::new();
            }
            Some(entry) => entry.page,
            None if rule_matches.is_empty() => return Vec::new(),
            None => self
                .pages
                .iter()
                .position(|page| page.len() < PAGE_SIZE)
                .unwrap_or(self.pages.len()),
        };
        self.put_on(page, trigger, rule_matches, revision)
    }

    /// As [`Self::put`], for a trigger whose page is known.
    pub(super) fn put_on(
        &mut self,
        page: usize,
        trigger: &Key,
        rule_matches: Vec<RuleMatch>,
        mut revision: u64,
    ) -> Vec<Arc<Id>> {
        let mut earlier_claims = Vec::new();
        if let Some(earlier) = self.triggers.remove(trigger) {
            revision = revision.max(earlier.revision);
            earlier_claims = index_entries(trigger, &earlier.rule_matches);
        }
        for claim in &earlier_claims {
            self.claims.remove(claim);
        }
        self.claims.extend(index_entries(trigger, &rule_matches));

        self.pages.resize_with(self.pages.len().max(page + 1), BTreeSet::new);
        self.dirty.insert(page);
        if let Some(members) = self.pages.get_mut(page) {
            members.remove(trigger);
            if !rule_matches.is_empty() {
                members.insert(Arc::clone(trigger));
                let rule_matches = rule_matches.into();
                self.triggers.insert(
                    Arc::clone(trigger),
                    InventoryEntry {
                        page,
                        rule_matches,
                        revision,
                    },
                );
            }
        }

        earlier_claims.retain(|claim| !self.claims.contains(claim));
        let lost: Vec<_> = earlier_claims.into_iter().map(|(object, _)| object).collect();
        for object in &lost {
            let is_still_claimed = self.mark_dirty(object);
            if !is_still_claimed {
                self.owned.remove(object);
            }
        }
        lost
    }

    /// With `releases_ownership`, the object is no longer the policy's, even if other claims on it remain.
    pub(super) fn drop_claim(&mut self, trigger: &Key, rule: &str, object: &Arc<Id>, releases_ownership: bool) {
        if releases_ownership && self.owned.remove(object).is_some() {
            self.mark_dirty(object);
        }
        let is_dropped = |claimant: &&Claimant| claimant.trigger == *trigger && claimant.rule == rule;
        let dropped: Vec<_> = self.claimants(object).filter(is_dropped).cloned().collect();
        for claimant in dropped {
            self.claims.remove(&(Arc::clone(object), claimant));
        }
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

    /// The trigger that has the strongest claim on an object.
    pub(super) fn strongest_trigger(&self, object: &Id) -> Option<Key> {
        let object = Arc::new(object.clone());
        self.claimants(&object)
            .next()
            .map(|claimant| Arc::clone(&claimant.trigger))
    }

    pub(super) fn ownership(&self, object: &Id) -> Option<&Ownership> {
        self.owned.get(object)
    }

    /// Does nothing if the object has no claim.
    pub(super) fn own(&mut self, object: &Arc<Id>, ownership: Ownership) {
        if self.owned.get(object) != Some(&ownership) && self.mark_dirty(object) {
            self.owned.insert(Arc::clone(object), ownership);
        }
    }

    /// The rule matches on a page, each with its trigger.
    pub(super) fn page(&self, page: usize) -> impl Iterator<Item = (&Key, &RuleMatch)> {
        let members = self.pages.get(page).into_iter().flatten();
        members.flat_map(|trigger| {
            self.rule_matches(trigger)
                .iter()
                .map(move |rule_match| (trigger, rule_match))
        })
    }

    /// Marks the page that stores an object's ownership as changed. False if nothing claims the object.
    fn mark_dirty(&mut self, object: &Arc<Id>) -> bool {
        let strongest = self.claimants(object).next();
        let page = strongest
            .and_then(|it| self.triggers.get(&it.trigger))
            .map(|entry| entry.page);
        self.dirty.extend(page);
        page.is_some()
    }
}

fn index_entries(trigger: &Key, rule_matches: &[RuleMatch]) -> Vec<(Arc<Id>, Claimant)> {
    let mut entries = Vec::new();
    for rule_match in rule_matches {
        let claimant = Claimant {
            rank: Reverse(rule_match.rank),
            trigger: Arc::clone(trigger),
            rule: rule_match.rule.clone(),
        };
        entries.extend(
            rule_match
                .claims
                .iter()
                .map(|claim| (Arc::clone(&claim.object), claimant.clone())),
        );
    }
    entries
}

#[cfg(test)]
mod tests {
    use pintle_value::json;

    use super::*;

    #[test]
    fn an_ownership_keeps_its_stored_names() {
        let stored = json!({"uid": "1", "epoch": "2", "seed": "3", "drawing": "o4"});
        let ownership: Ownership = json::from_value(&stored).unwrap();
        assert_eq!(json::to_value(&ownership).unwrap(), stored);
    }
}
