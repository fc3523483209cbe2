//! What each synchronizing rule of a policy said last, which decides about its objects when it is gone.
//!
//! A rule's last word counts only if no generation of the policy passed unseen. The same goes for its *epoch*, to which
//! every proof of ownership is tied: in an unseen generation the rule may have orphaned its objects.

use std::collections::{BTreeMap, BTreeSet};

use pintle_value::{Gvk, Str, format_str};
use serde::{Deserialize, Serialize};

use super::decide::RuleState;
use crate::plan::{Plan, Rule};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Rules {
    /// The kinds that the policy has generated.
    pub(super) kinds: BTreeSet<Gvk>,
    pub(super) rules: BTreeMap<Str, LastWord>,
    /// The last version of the policy that was seen. Empty once it has been deleted.
    #[serde(rename = "policyUID")]
    pub(super) policy_uid: Str,
    generation: i64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct LastWord {
    pub(super) definition: Str,
    orphan: Option<bool>,
    /// `UID/GENERATION/RULE`, with the generation of the policy since when the rule is known to have synchronized.
    pub(super) epoch: Str,
    pub(super) removed: bool,
}

impl Rules {
    /// Takes in a version of the policy.
    pub(super) fn observe(&mut self, plan: &Plan) {
        let Some((uid, generation)) = plan.version() else {
            return;
        };
        if (uid, generation) == (&self.policy_uid, self.generation) {
            return;
        }
        let is_next = uid == self.policy_uid && generation == self.generation + 1;
        let mut before = std::mem::take(&mut self.rules);
        before.retain(|_, word| word.removed || is_next);
        for rule in plan.synchronized() {
            let continued = before.remove(rule.name()).filter(|word| !word.removed);
            let epoch = continued.map_or_else(|| format_str!("{uid}/{generation}/{}", rule.name()), |word| word.epoch);
            let orphan = rule.generation().and_then(|generation| generation.orphan);
            let word = LastWord {
                definition: rule.definition.clone(),
                orphan,
                epoch,
                removed: false,
            };
            self.rules.insert(rule.name().clone(), word);
        }
        for (name, word) in before {
            if plan.is_broken() && !word.removed {
                // What it says now cannot be read.
                self.rules.insert(
                    name,
                    LastWord {
                        orphan: Some(true),
                        ..word
                    },
                );
            } else if plan.rules.iter().all(|rule| *rule.name() != name) {
                self.rules.insert(name, LastWord { removed: true, ..word });
            }
        }
        (self.policy_uid, self.generation) = (uid.into(), generation);
    }

    /// Takes in the deletion of the policy, with its `last` version if the deletion itself was seen.
    pub(super) fn observe_deletion(&mut self, last: Option<&Plan>) {
        match last {
            Some(last) => self.observe(last),
            None => self.rules.retain(|_, word| word.removed),
        }
        self.rules.values_mut().for_each(|word| word.removed = true);
        (self.policy_uid, self.generation) = Default::default();
    }

    pub(super) fn has_epoch(&self, epoch: &str) -> bool {
        !epoch.is_empty() && self.rules.values().any(|word| word.epoch == epoch)
    }
}

/// A version of a policy, with what is remembered of the versions before it.
pub(super) struct Version {
    pub(super) plan: std::sync::Arc<Plan>,
    pub(super) rules: Rules,
}

impl Version {
    pub(super) fn active(&self, name: &str) -> Option<&Rule> {
        self.plan.synchronized().find(|rule| rule.name() == name)
    }

    pub(super) fn epoch(&self, rule: &str) -> Str {
        self.rules
            .rules
            .get(rule)
            .map(|word| word.epoch.clone())
            .unwrap_or_default()
    }

    /// Clones outlive their rule unless it said otherwise in so many words.
    pub(super) fn state(&self, rule: &str, is_clone: bool) -> RuleState {
        match self.rules.rules.get(rule) {
            Some(word) if word.removed && !word.orphan.unwrap_or(is_clone) => RuleState::Removed,
            Some(word) if !word.removed && self.active(rule).is_some() => RuleState::Synchronizing,
            Some(word) if !word.removed => RuleState::Broken,
            _ => RuleState::Orphaning,
        }
    }
}
