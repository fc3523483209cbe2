//! Which results of each rule some test has checked.

use std::collections::{BTreeMap, BTreeSet};

use pintle_engine::{Outcome, Status};
use pintle_files::Policies;
use pintle_policy::Id;
use pintle_value::Str;

/// The coverage of each rule, by policy and rule name. A rule that autogen derived counts for the one it came from.
#[derive(Default)]
pub struct Coverage(BTreeMap<(Id, Str), RuleCoverage>);

#[derive(Default)]
pub struct RuleCoverage {
    can_fail: bool,
    pub checked: BTreeSet<Status>,
}

impl RuleCoverage {
    /// The results that no test has checked. Every rule needs a `pass`, and one that can fail needs a `fail` too.
    pub fn missing(&self) -> Vec<Status> {
        let mut needed = vec![Status::Pass];
        if self.can_fail {
            needed.push(Status::Fail);
        }
        needed.retain(|status| !self.checked.contains(status));
        needed
    }
}

impl Coverage {
    /// Lists the rules of these policies, with nothing checked yet.
    pub(crate) fn of(policies: &Policies) -> Self {
        let mut coverage = Self::default();
        for entry in policies.set.entries() {
            let rule = coverage.rule(&entry.policy.id, entry.rule.written_name());
            rule.can_fail |= entry.rule.action.enforcement().is_some();
        }
        coverage
    }

    pub(crate) fn record(&mut self, outcome: &Outcome) {
        let rule = self.rule(&outcome.policy.id, outcome.rule.written_name());
        rule.checked.insert(outcome.status());
    }

    pub fn merge(&mut self, other: Self) {
        for (key, theirs) in other.0 {
            let ours = self.0.entry(key).or_default();
            ours.can_fail |= theirs.can_fail;
            ours.checked.extend(theirs.checked);
        }
    }

    /// Each rule with its policy and its name, in order.
    pub fn rules(&self) -> impl ExactSizeIterator<Item = (&Id, &Str, &RuleCoverage)> {
        self.0.iter().map(|((policy, name), rule)| (policy, name, rule))
    }

    fn rule(&mut self, policy: &Id, name: &str) -> &mut RuleCoverage {
        self.0.entry((policy.clone(), name.into())).or_default()
    }
}
