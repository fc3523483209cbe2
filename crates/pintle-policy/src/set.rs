use std::sync::Arc;

use foldhash::{HashMap, HashMapExt};
use pintle_value::{Str, format_str};

use crate::addresses::{Address, Addresses, pick};
use crate::matcher::{ApiType, Coverage};
use crate::{Exception, Exceptions, Family, Id, Phase, Policy, Reads, Rule};

/// A rule, with all that is needed to run it.
#[derive(Clone, Debug)]
pub struct Entry {
    pub policy: Arc<Policy>,
    pub rule: Arc<Rule>,
    /// The exceptions that name the rule.
    pub exceptions: Exceptions,
    /// The types and operations that the rule can match.
    pub coverage: Vec<Coverage>,
    /// What the rule, its matcher and its exceptions read.
    pub reads: Reads,
}

/// An immutable snapshot of policies and exceptions, indexed so that rules for other kinds and namespaces cost a
/// request nothing.
#[derive(Debug, Default)]
pub struct PolicySet {
    policies: Vec<Arc<Policy>>,
    exceptions: Vec<Arc<Exception>>,
    entries: Vec<Entry>,
    /// Positions in `entries`, by the kind or the plural that they name.
    by_type: HashMap<Str, Addresses>,
    /// Positions of the entries that name types by wildcard.
    any_type: Addresses,
    /// The phases that have rules.
    phases: Vec<Phase>,
}

impl PolicySet {
    /// Indexes what is already compiled. Rules run in the order of their policies here.
    pub fn new(policies: Vec<Arc<Policy>>, exceptions: Vec<Arc<Exception>>) -> Self {
        let entries = entries(&policies, &exceptions);
        let mut set = Self {
            policies,
            exceptions,
            entries,
            ..Self::default()
        };
        for (position, entry) in set.entries.iter().enumerate() {
            if !set.phases.contains(&entry.rule.action.phase()) {
                set.phases.push(entry.rule.action.phase());
            }
            let home = Some(&entry.policy.id.namespace).filter(|home| !home.is_empty());
            let namespaces = home
                .map(|home| vec![home.clone()])
                .or_else(|| entry.rule.matcher.namespaces());
            for coverage in &entry.coverage {
                let addresses = match coverage.types.name.pattern().literal() {
                    Some(name) => set.by_type.entry(name.clone()).or_default(),
                    None => &mut set.any_type,
                };
                addresses.insert(position, namespaces.clone(), None);
            }
        }
        set
    }

    pub fn policies(&self) -> &[Arc<Policy>] {
        &self.policies
    }

    pub fn exceptions(&self) -> &[Arc<Exception>] {
        &self.exceptions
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
        let named = [&api.kind, &api.plural]
            .into_iter()
            .filter_map(|name| self.by_type.get(name));
        let mut positions = Vec::new();
        named
            .chain([&self.any_type])
            .for_each(|addresses| positions.extend(addresses.at(address)));
        pick(&self.entries, positions).filter(move |entry| entry.rule.action.phase() == phase)
    }
}

fn entries(policies: &[Arc<Policy>], exceptions: &[Arc<Exception>]) -> Vec<Entry> {
    let mut by_policy: HashMap<(Family, Str), Vec<_>> = HashMap::new();
    for exception in exceptions.iter().filter(|exception| exception.guard.is_some()) {
        for exempted in &exception.exempted {
            by_policy
                .entry((exempted.family, exempted.policy.clone()))
                .or_default()
                .push((exception, &exempted.rules));
        }
    }
    let mut entries = Vec::new();
    for policy in policies {
        let in_any_namespace = policy.id.kind.namespaced.then(|| format_str!("*/{}", policy.id.name));
        let keys = in_any_namespace.into_iter().chain([policy.id.key()]);
        let named: Vec<_> = keys
            .filter_map(|key| by_policy.get(&(policy.id.kind.family, key)))
            .flatten()
            .collect();
        for rule in &policy.rules {
            let for_rule = named
                .iter()
                .filter(|(_, rules)| rules.iter().any(|name| name.matches(&rule.name)));
            let mut exceptions: Vec<_> = for_rule.map(|(exception, _)| Arc::clone(exception)).collect();
            exceptions.dedup_by(|left, right| Arc::ptr_eq(left, right));
            let overrides = rule
                .action
                .enforcement()
                .into_iter()
                .flat_map(|enforcement| &enforcement.overrides);
            let reads = (exceptions
                .iter()
                .map(|exception| exception.reads | exception.matcher.reads()))
            .chain(overrides.map(|(matcher, _)| matcher.reads()))
            .chain([rule.reads, rule.matcher.reads()])
            .collect();
            let (coverage, exceptions) = (rule.matcher.coverage(), Exceptions::new(exceptions));
            entries.push(Entry {
                policy: Arc::clone(policy),
                rule: Arc::clone(rule),
                exceptions,
                coverage,
                reads,
            });
        }
    }
    entries
}
