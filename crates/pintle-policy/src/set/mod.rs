//! A snapshot of policies and exceptions, and how one is derived from another.
//!
//! A derived snapshot shares all that did not change. A change copies one pointer for each policy and a few for each
//! rule, and takes time logarithmic in the number of exceptions.

use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use pintle_value::{Str, format_str};

use crate::exceptions::{Groups, List, Ordered};
use crate::matcher::{ApiType, Coverage};
use crate::rule_index::RuleIndex;
use crate::{Address, Exception, Exceptions, Family, Id, Phase, Policy, Reads, Rule};

/// A rule, with all that is needed to run it. Cloning takes constant time.
#[derive(Clone, Debug)]
pub struct Entry {
    pub policy: Arc<Policy>,
    pub rule: Arc<Rule>,
    /// The exceptions that name the rule.
    pub exceptions: Exceptions,
    /// The types and operations that the rule can match.
    pub coverage: Arc<[Coverage]>,
    /// What the rule, its matcher and its exceptions read.
    pub reads: Reads,
}

impl Entry {
    fn new(policy: &Arc<Policy>, rule: &Arc<Rule>) -> Self {
        let mut entry = Self {
            policy: Arc::clone(policy),
            rule: Arc::clone(rule),
            exceptions: Exceptions::default(),
            coverage: rule.matcher.coverage().into(),
            reads: Reads::empty(),
        };
        entry.update_reads();
        entry
    }

    /// Makes `change` to the rule's exceptions, if this exception names the rule.
    fn change_exceptions(&mut self, member: &Arc<Ordered>, change: fn(&mut Exceptions, &Arc<Ordered>)) {
        let exception = &member.exception;
        if exception.guard.is_some() && exception.names_rule(&self.policy.id, &self.rule.name) {
            change(&mut self.exceptions, member);
            self.update_reads();
        }
    }

    fn update_reads(&mut self) {
        let enforcement = self.rule.action.enforcement();
        let overrides = enforcement.into_iter().flat_map(|enforcement| &enforcement.overrides);
        let of_overrides: Reads = overrides.map(|(matcher, _)| matcher.reads()).collect();
        self.reads = self.rule.reads | self.rule.matcher.reads() | of_overrides | self.exceptions.reads();
    }
}

/// An immutable snapshot of policies and exceptions, indexed so that rules for other kinds and namespaces cost a
/// request nothing.
#[derive(Clone, Debug, Default)]
pub struct PolicySet {
    policies: Arc<[Arc<Policy>]>,
    entries: Vec<Entry>,
    /// Built by the first request, since many snapshots are replaced before one arrives.
    index: Arc<OnceLock<RuleIndex>>,
    /// The phases that have rules.
    phases: Vec<Phase>,
    exceptions: List,
    /// The exceptions by the policies that they name, as [`Exempted`](crate::Exempted) spells those.
    exceptions_by_policy: Groups<(Family, Str)>,
    classic_exception_count: usize,
}

impl PolicySet {
    /// Indexes what is already compiled. Rules run in the order of their policies here, and exceptions are tried in theirs.
    pub fn new(policies: Vec<Arc<Policy>>, exceptions: Vec<Arc<Exception>>) -> Self {
        let mut set = Self::default();
        for (position, exception) in exceptions.into_iter().enumerate() {
            set.insert(&Ordered::new(position, exception));
        }
        set.with_policies(policies)
    }

    /// A set with these policies in place of ours, and our exceptions. Rules that are in both are not indexed again.
    #[must_use]
    pub fn with_policies(&self, policies: Vec<Arc<Policy>>) -> Self {
        let by_policy = self
            .entries
            .chunk_by(|left, right| Arc::ptr_eq(&left.policy, &right.policy));
        let known: HashMap<_, _> = by_policy
            .filter_map(|entries| Some((Arc::as_ptr(&entries.first()?.policy), entries)))
            .collect();
        let mut entries = Vec::new();
        for policy in &policies {
            match known
                .get(&Arc::as_ptr(policy))
                .and_then(|known| known.get(..policy.rules.len()))
            {
                Some(known) => entries.extend_from_slice(known),
                None => entries.extend(self.entries_of(policy)),
            }
        }
        let mut phases = Vec::new();
        for phase in entries.iter().map(|entry| entry.rule.action.phase()) {
            if !phases.contains(&phase) {
                phases.push(phase);
            }
        }
        Self {
            policies: policies.into(),
            entries,
            index: Arc::default(),
            phases,
            exceptions: self.exceptions.clone(),
            exceptions_by_policy: self.exceptions_by_policy.clone(),
            classic_exception_count: self.classic_exception_count,
        }
    }

    fn entries_of(&self, policy: &Arc<Policy>) -> Vec<Entry> {
        let keys = [policy.id.key(), format_str!("*/{}", policy.id.name)];
        let named = self
            .exceptions_by_policy
            .members(keys.map(|key| (policy.id.kind.family, key)));
        let mut entries: Vec<_> = policy.rules.iter().map(|rule| Entry::new(policy, rule)).collect();
        for entry in &mut entries {
            for member in &named {
                entry.change_exceptions(member, Exceptions::insert);
            }
        }
        entries
    }

    /// Adds an exception of a cluster. Those are tried in the order of their namespaces and names. Any earlier version
    /// of it must have been removed.
    pub fn add_exception(&mut self, exception: Arc<Exception>) {
        self.insert(&Ordered::new(0, exception));
    }

    /// Removes what [`PolicySet::add_exception`] has added.
    pub fn remove_exception(&mut self, exception: Arc<Exception>) {
        let member = &Ordered::new(0, exception);
        self.exceptions.remove(member);
        self.classic_exception_count -= usize::from(member.exception.is_classic());
        for exempted in &member.exception.exempted {
            self.exceptions_by_policy
                .remove(&(exempted.family, exempted.policy.clone()), member);
        }
        for entry in &mut self.entries {
            entry.change_exceptions(member, Exceptions::remove);
        }
    }

    fn insert(&mut self, member: &Arc<Ordered>) {
        self.exceptions.insert(member);
        self.classic_exception_count += usize::from(member.exception.is_classic());
        for exempted in &member.exception.exempted {
            self.exceptions_by_policy
                .insert((exempted.family, exempted.policy.clone()), member);
        }
        for entry in &mut self.entries {
            entry.change_exceptions(member, Exceptions::insert);
        }
    }

    pub fn policies(&self) -> &[Arc<Policy>] {
        &self.policies
    }

    /// Whether one of the two sets was derived from the other by changing exceptions alone.
    pub fn shares_policies_with(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.policies, &other.policies)
    }

    /// The first call after a change takes time linear in the number of exceptions.
    pub fn exceptions(&self) -> &[Arc<Exception>] {
        self.exceptions.as_slice()
    }

    /// How many of the exceptions are of the `kyverno.io` group.
    pub fn classic_exception_count(&self) -> usize {
        self.classic_exception_count
    }

    /// Every rule, in the order in which they run.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// Takes time linear in the number of policies.
    pub fn policy(&self, id: &Id) -> Option<&Arc<Policy>> {
        self.policies.iter().find(|policy| policy.id == *id)
    }

    pub fn has_rules_in(&self, phase: Phase) -> bool {
        self.phases.contains(&phase)
    }

    /// The rules of a phase that may match objects of this type and address, in order.
    pub fn candidates<'a>(
        &'a self,
        phase: Phase,
        api: &ApiType,
        address: Address<'_>,
    ) -> impl Iterator<Item = &'a Entry> + Clone + use<'a> {
        let index = self.index.get_or_init(|| {
            let mut index = RuleIndex::default();
            for (position, entry) in self.entries.iter().enumerate() {
                index.insert(position, &entry.policy, &entry.rule, &entry.coverage);
            }
            index
        });
        let positions = index.find(api, address.namespace).into_iter();
        positions
            .filter_map(|position| self.entries.get(position))
            .filter(move |entry| entry.rule.action.phase() == phase)
    }
}

#[cfg(test)]
mod tests;
