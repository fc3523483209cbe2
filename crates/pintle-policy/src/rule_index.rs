//! Finds the rules that may match a request by its type and namespace.

use foldhash::HashMap;
use pintle_value::Str;

use crate::matcher::{ApiType, Coverage};
use crate::{Policy, Rule, addresses};

/// Positions in a list of rules.
#[derive(Debug, Default)]
pub(crate) struct RuleIndex {
    /// The rules that name a kind or a plural, by that name.
    by_type: HashMap<Str, ByNamespace>,
    /// The rules that name types by wildcard.
    any_type: ByNamespace,
}

#[derive(Debug, Default)]
struct ByNamespace {
    confined: HashMap<Str, Vec<usize>>,
    anywhere: Vec<usize>,
}

impl RuleIndex {
    pub(crate) fn insert(&mut self, position: usize, policy: &Policy, rule: &Rule, coverage: &[Coverage]) {
        let namespaces = if policy.id.namespace.is_empty() {
            addresses::namespaces(&rule.matcher)
        } else {
            Some(vec![policy.id.namespace.clone()])
        };
        for Coverage { types, .. } in coverage {
            let rules = match types.name.pattern().literal() {
                Some(name) => self.by_type.entry(name.clone()).or_default(),
                None => &mut self.any_type,
            };
            let Some(namespaces) = &namespaces else {
                rules.anywhere.push(position);
                continue;
            };
            for namespace in namespaces {
                rules.confined.entry(namespace.clone()).or_default().push(position);
            }
        }
    }

    /// The positions of the rules that may match, once each and in order.
    pub(crate) fn find(&self, api: &ApiType, namespace: &str) -> Vec<usize> {
        let named = [&api.kind, &api.plural]
            .into_iter()
            .filter_map(|name| self.by_type.get(name));
        let mut positions = Vec::new();
        for rules in named.chain([&self.any_type]) {
            positions.extend(rules.confined.get(namespace).into_iter().flatten());
            positions.extend(&rules.anywhere);
        }
        positions.sort_unstable();
        positions.dedup();
        positions
    }
}
