//! What the documentation promises, worked out from the users' edits alone.

use std::collections::{BTreeMap, BTreeSet};

use pintle_background::Id;
use pintle_value::{Value, json};

use crate::cluster::{Admission, BACKGROUND, Cluster, Written, id};

pub(super) const TRIGGERS: [&str; 3] = ["t0", "t1", "t2"];
pub(super) const SOURCES: [&str; 2] = ["s0", "s1"];
pub(super) const BOARDS: [&str; 2] = ["b0", "b1"];

/// The policies of policies.yaml, in its order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Policy {
    Data,
    Clone,
    List,
    Cel,
    Once,
    Mutate,
}

pub(super) const POLICIES: [Policy; 6] =
    [Policy::Data, Policy::Clone, Policy::List, Policy::Cel, Policy::Once, Policy::Mutate];

/// The content of a trigger or a source, and whether it has the label that selects it.
#[derive(Clone, Debug)]
pub(super) struct Labelled {
    pub(super) value: String,
    pub(super) selected: bool,
}

/// Whether a policy has work to show for a trigger.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Duty {
    #[default]
    None,
    /// It may or may not have heard of the trigger.
    Optional,
    /// It knows, but only in memory.
    UntilCrash,
    Certain,
}

#[derive(Debug, Default)]
pub(super) struct Model {
    pub(super) existing: bool,
    pub(super) orphan: bool,
    policies: BTreeMap<Policy, String>,
    triggers: BTreeMap<&'static str, Labelled>,
    sources: BTreeMap<&'static str, Labelled>,
    duties: BTreeMap<(Policy, &'static str), Duty>,
    /// Whose copies may have been deleted with their source, leaving no trace in the cluster.
    traceless: BTreeSet<(Policy, &'static str)>,
    /// Copies that were kept when their policy was deleted, and that nobody has taken on since.
    abandoned: BTreeSet<Id>,
    /// Those of them that were not wanted at some time, which a policy that comes back may therefore not recognize.
    lapsed: BTreeSet<Id>,
    /// Copies that there has been a reason to delete since the last check.
    excused: BTreeSet<Id>,
}

impl Policy {
    /// All that it may ever write for a trigger.
    pub(super) fn products(self, trigger: &str) -> Vec<Id> {
        let named = |kind, names: &[&str]| names.iter().map(|name| id(kind, &format!("{trigger}/{name}"))).collect();
        match self {
            Self::Data => named("Secret", &["data"]),
            Self::Clone => named("Secret", &["clone"]),
            Self::List => named("Secret", &SOURCES),
            Self::Cel => vec![id("Secret", &format!("cel-{trigger}/s1"))],
            Self::Once => named("Secret", &["once"]),
            Self::Mutate => named("Board", &BOARDS),
        }
    }

    fn synchronizes(self) -> bool {
        self < Self::Once
    }
}

fn pairs() -> impl Iterator<Item = (Policy, &'static str)> {
    POLICIES.into_iter().flat_map(|policy| TRIGGERS.map(|trigger| (policy, trigger)))
}

impl Model {
    pub(super) fn policy_written(&mut self, policy: Policy, value: Option<String>) {
        let created = value.is_some() && !self.policies.contains_key(&policy);
        let runs_on_existing = self.existing && policy != Policy::Once && value.is_some();
        match value {
            Some(value) => self.policies.insert(policy, value),
            None => self.policies.remove(&policy),
        };
        for trigger in TRIGGERS {
            if !self.policies.contains_key(&policy) && self.keeps(policy) {
                self.abandoned.extend(policy.products(trigger));
            }
            if created {
                self.duties.insert((policy, trigger), if runs_on_existing { Duty::Certain } else { Duty::Optional });
            }
        }
        self.revise();
    }

    pub(super) fn trigger_written(&mut self, trigger: &'static str, state: Option<Labelled>, admission: Admission) {
        match state {
            Some(state) => self.triggers.insert(trigger, state),
            None => self.triggers.remove(trigger),
        };
        for policy in POLICIES {
            let duty = self.duties.entry((policy, trigger)).or_default();
            let heard = match admission {
                Admission::Recorded => Duty::Certain,
                Admission::Delayed => Duty::UntilCrash,
                Admission::Unseen => Duty::Optional,
            };
            *duty = if policy == Policy::Mutate { heard } else { heard.max(*duty) };
        }
        self.revise();
    }

    pub(super) fn source_written(&mut self, source: &'static str, state: Option<Labelled>) {
        if state.as_ref().is_none_or(|state| !state.selected) && self.sources.contains_key(source) {
            self.traceless
                .extend(pairs().filter(|(policy, _)| matches!(policy, Policy::Clone | Policy::List | Policy::Cel)));
        }
        match state {
            Some(state) => self.sources.insert(source, state),
            None => self.sources.remove(source),
        };
        self.revise();
    }

    pub(super) fn copy_removed(&mut self, policy: Policy, trigger: &'static str, admission: Admission) {
        let most = match admission {
            Admission::Recorded if policy.synchronizes() => Duty::Certain,
            Admission::Delayed if policy.synchronizes() => Duty::UntilCrash,
            _ => Duty::Optional,
        };
        self.duties.entry((policy, trigger)).and_modify(|duty| *duty = most.min(*duty));
    }

    pub(super) fn crashed(&mut self) {
        for (pair, duty) in &mut self.duties {
            if *duty == Duty::UntilCrash || self.traceless.contains(pair) {
                *duty = Duty::Optional.min(*duty);
            }
        }
    }

    pub(super) fn has_lapsed(&self) -> bool {
        !self.lapsed.is_empty()
    }

    fn keeps(&self, policy: Policy) -> bool {
        policy != Policy::Data || self.orphan
    }

    fn matches(&self, trigger: &str) -> bool {
        self.triggers.get(trigger).is_some_and(|trigger| trigger.selected)
    }

    /// The data that a product should have, if its trigger and its source call for it.
    fn content(&self, policy: Policy, trigger: &str, product: &Id) -> Option<Value> {
        let value = &self.triggers.get(trigger).filter(|trigger| trigger.selected)?.value;
        let source = match policy {
            Policy::Data => return Some(json!({"policy": self.policies.get(&policy), "trigger": value})),
            Policy::Once | Policy::Mutate => return Some(json!(value)),
            Policy::Clone => self.sources.get("s0")?,
            Policy::Cel => self.sources.get("s1")?,
            Policy::List => self.sources.get(product.name.as_str()).filter(|source| source.selected)?,
        };
        Some(json!({"value": source.value}))
    }

    fn revise(&mut self) {
        for (policy, trigger) in pairs() {
            let present = self.policies.contains_key(&policy);
            if !present || !self.matches(trigger) {
                self.duties.remove(&(policy, trigger));
            }
            let unwanted =
                |product: &Id| self.content(policy, trigger, product).is_none() || !(present || self.keeps(policy));
            let unwanted: Vec<_> = policy.products(trigger).into_iter().filter(unwanted).collect();
            self.lapsed.extend(unwanted.iter().filter(|id| self.abandoned.contains(id)).cloned());
            self.excused.extend(unwanted);
        }
    }

    /// Checks a write by the background role.
    pub(super) fn audit(&self, Written { user, id, old, new }: &Written) -> Result<(), String> {
        let owner = pairs().find(|(policy, trigger)| policy.products(trigger).contains(id)).map(|(policy, _)| policy);
        let allowed = match (owner, old, new) {
            _ if *user != BACKGROUND || id.namespace == "kyverno" => true,
            (None, Some(old), Some(new)) => id.kind.ends_with("Policy") && old["spec"] == new["spec"],
            (None, ..) => false,
            (Some(Policy::Once), old, _) => old.is_none(),
            (Some(Policy::Mutate), old, new) => {
                old.as_ref().zip(new.as_ref()).is_some_and(|(old, new)| old["data"]["note"] == new["data"]["note"])
            }
            (Some(_), _, new) => new.is_some() || self.excused.contains(id),
        };
        if allowed { Ok(()) } else { Err(format!("{id} was changed from {old:?} to {new:?}")) }
    }

    /// Checks a cluster that has settled, and learns from it what was left open.
    pub(super) fn check(&mut self, cluster: &Cluster) -> Result<(), String> {
        for (policy, trigger) in pairs() {
            let duty = self.duties.get(&(policy, trigger)).copied().unwrap_or_default();
            let products: Vec<_> = policy.products(trigger).into_iter().map(|id| (cluster.get(&id), id)).collect();
            if policy.synchronizes() {
                self.check_copies(policy, trigger, duty, &products)?;
            } else if duty > Duty::Optional {
                let value = self.content(policy, trigger, &Id::default());
                let done = |found: &Value| policy == Policy::Once || Some(&found["data"]["trigger"]) == value.as_ref();
                if let Some((found, id)) = products.iter().find(|(found, _)| !found.as_ref().is_some_and(done)) {
                    return Err(format!("{id} is {found:?}, though {trigger} is {value:?}"));
                }
            }
        }
        self.excused.clear();
        self.revise();
        Ok(())
    }

    fn check_copies(
        &mut self,
        policy: Policy,
        trigger: &'static str,
        duty: Duty,
        copies: &[(Option<Value>, Id)],
    ) -> Result<(), String> {
        let present = self.policies.contains_key(&policy);
        let wanted = |id: &Id| self.content(policy, trigger, id).filter(|_| present);
        let wanted: Vec<_> = copies.iter().map(|(_, id)| wanted(id)).collect();
        let made = copies.iter().zip(&wanted).any(|((found, _), wanted)| found.is_some() && wanted.is_some());
        if !self.existing
            && duty <= Duty::Optional
            && copies.iter().any(|(found, id)| found.is_some() && self.lapsed.contains(id))
        {
            return Ok(());
        }
        let owed = made || self.existing || duty > Duty::Optional;
        for ((found, id), wanted) in copies.iter().zip(wanted) {
            let data = found.as_ref().map(|found| &found["data"]);
            if wanted.is_none() && found.is_some() && self.abandoned.contains(id) {
                continue;
            }
            if data != wanted.as_ref().filter(|_| owed) {
                return Err(format!("{id} holds {data:?} and not {wanted:?}, with duty {duty:?}"));
            }
            self.abandoned.remove(id);
            self.lapsed.remove(id);
        }
        if made {
            self.duties.insert((policy, trigger), Duty::Certain);
            self.traceless.remove(&(policy, trigger));
        }
        Ok(())
    }
}
