//! The last known settings of a policy's rules with sync. They decide about a rule's objects once the rule is gone.
//!
//! The settings count only if every generation of the policy was observed, since the rule may have asked to orphan its
//! objects in one that was missed. For the same reason each proof of ownership is tied to the rule's *epoch*: the
//! unbroken run of observed generations in which it has synchronized. A missed generation begins a new epoch.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use pintle_value::{Gvk, Str, format_str};
use serde::{Deserialize, Serialize};

use super::decide::RuleState;
use crate::policy_version::{PolicyVersion, Rule};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct RuleHistory {
    /// The kinds that the policy has generated.
    pub(super) kinds: BTreeSet<Gvk>,
    pub(super) rules: BTreeMap<Str, RuleRecord>,
    /// The UID and the generation of the last version that was observed. Empty once the policy has been deleted.
    #[serde(rename = "policyUID")]
    pub(super) policy_uid: Str,
    generation: i64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct RuleRecord {
    /// See [`Rule::definition`].
    pub(super) definition: Str,
    /// `orphanDownstreamOnPolicyDelete`, if it was written.
    orphan: Option<bool>,
    /// `UID/GENERATION/RULE`, with the generation of the policy in which the epoch began.
    pub(super) epoch: Str,
    pub(super) removed: bool,
}

impl RuleHistory {
    pub(super) fn observe(&mut self, policy_version: &PolicyVersion) {
        let Some((uid, generation)) = policy_version.version() else {
            return;
        };
        let is_same_policy = uid == self.policy_uid;
        if is_same_policy && generation == self.generation {
            return;
        }
        let is_next_generation = is_same_policy && generation == self.generation + 1;
        let mut earlier = std::mem::take(&mut self.rules);
        earlier.retain(|_, record| record.removed || is_next_generation);
        for rule in policy_version.synchronized() {
            let epoch = match earlier.remove(rule.name()) {
                Some(record) if !record.removed => record.epoch,
                _ => format_str!("{uid}/{generation}/{}", rule.name()),
            };
            let record = RuleRecord {
                definition: rule.definition.clone(),
                orphan: rule.generation().and_then(|generation| generation.orphan),
                epoch,
                removed: false,
            };
            self.rules.insert(rule.name().clone(), record);
        }
        for (name, mut record) in earlier {
            if policy_version.is_broken() && !record.removed {
                // The rule cannot be read, and may now ask to orphan its objects.
                record.orphan = Some(true);
            } else if policy_version.rules.iter().all(|rule| *rule.name() != name) {
                record.removed = true;
            } else {
                // The rule is still there, with sync turned off. Forgetting it orphans its objects.
                continue;
            }
            self.rules.insert(name, record);
        }
        self.policy_uid = uid.into();
        self.generation = generation;
    }

    /// Records the deletion of the policy. Its `last_version` is known only if a watch showed the deletion itself.
    pub(super) fn observe_deletion(&mut self, last_version: Option<&PolicyVersion>) {
        match last_version {
            Some(policy_version) => self.observe(policy_version),
            None => self.rules.retain(|_, record| record.removed),
        }
        for record in self.rules.values_mut() {
            record.removed = true;
        }
        self.policy_uid = Str::default();
        self.generation = 0;
    }

    pub(super) fn has_epoch(&self, epoch: &str) -> bool {
        !epoch.is_empty() && self.rules.values().any(|record| record.epoch == epoch)
    }
}

/// A version of a policy, with what is remembered of the versions before it.
pub(super) struct ObservedPolicy {
    pub(super) policy_version: Arc<PolicyVersion>,
    pub(super) history: RuleHistory,
    /// Whether the ledger holds this history.
    pub(super) is_saved: AtomicBool,
}

impl ObservedPolicy {
    pub(super) fn new(policy_version: &Arc<PolicyVersion>, history: RuleHistory) -> Arc<Self> {
        Arc::new(Self {
            policy_version: Arc::clone(policy_version),
            history,
            is_saved: AtomicBool::new(false),
        })
    }

    pub(super) fn synchronized_rule(&self, name: &str) -> Option<&Rule> {
        self.policy_version.synchronized().find(|rule| rule.name() == name)
    }

    pub(super) fn epoch(&self, rule: &str) -> Str {
        let record = self.history.rules.get(rule);
        record.map(|record| record.epoch.clone()).unwrap_or_default()
    }

    /// Clones outlive their rule, unless it set `orphanDownstreamOnPolicyDelete: false`.
    pub(super) fn rule_state(&self, rule: &str, is_clone: bool) -> RuleState {
        match self.history.rules.get(rule) {
            Some(record) if record.removed && !record.orphan.unwrap_or(is_clone) => RuleState::Removed,
            Some(record) if !record.removed && self.synchronized_rule(rule).is_some() => RuleState::Synchronizing,
            Some(record) if !record.removed => RuleState::Broken,
            _ => RuleState::Orphaning,
        }
    }
}
