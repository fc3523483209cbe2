//! `--coverage`: which results of each rule some test has checked.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use pintle_engine::{Outcome, Status};
use pintle_files::Policies;
use pintle_policy::Id;
use pintle_value::Str;

use crate::output::style::{BAD, DOUBTFUL, GOOD, NAME, PLAIN};
use crate::output::table::Table;

/// By policy and rule. What autogen derived counts for the rule that it came from.
#[derive(Default)]
pub(super) struct Coverage(BTreeMap<(Id, Str), Seen>);

#[derive(Default)]
struct Seen {
    can_fail: bool,
    statuses: BTreeSet<Status>,
}

impl Coverage {
    /// Nothing is covered yet.
    pub(super) fn of(policies: &Policies) -> Self {
        let rules = policies.set.entries().iter().map(|entry| {
            let seen = Seen {
                can_fail: entry.rule.action.enforcement().is_some(),
                statuses: BTreeSet::new(),
            };
            ((entry.policy.id.clone(), entry.rule.written_name().into()), seen)
        });
        Self(rules.collect())
    }

    pub(super) fn record(&mut self, outcome: &Outcome) {
        let seen = self
            .0
            .entry((outcome.policy.id.clone(), outcome.rule.written_name().into()))
            .or_default();
        seen.statuses.insert(outcome.status());
    }

    pub(super) fn merge(&mut self, other: Self) {
        for (rule, Seen { can_fail, statuses }) in other.0 {
            let seen = self.0.entry(rule).or_default();
            seen.can_fail |= can_fail;
            seen.statuses.extend(statuses);
        }
    }

    /// A rule is covered once it has passed, and failed too if it is a check.
    pub(super) fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let (mut table, mut covered) = (Table::new(&["POLICY", "RULE", "CHECKED", "MISSING"]), 0);
        for ((policy, rule), Seen { can_fail, statuses }) in &self.0 {
            let needed = [Some(Status::Pass), can_fail.then_some(Status::Fail)]
                .into_iter()
                .flatten();
            let missing: Vec<_> = needed
                .filter(|status| !statuses.contains(status))
                .map(Status::as_str)
                .collect();
            let checked: Vec<_> = statuses.iter().map(|status| status.as_str()).collect();
            covered += usize::from(missing.is_empty());
            table.push([
                (NAME, policy.key().into()),
                (PLAIN, rule.to_string()),
                (GOOD, checked.join(", ")),
                (if checked.is_empty() { BAD } else { DOUBTFUL }, missing.join(", ")),
            ]);
        }
        writeln!(out)?;
        table.write(out)?;
        writeln!(out, "\nRule Coverage: {covered} out of {} rules", self.0.len())
    }
}
