//! The figures of a run, which are also its JSON and a later run's baseline, and how two of them compare.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, ensure};
use pintle_policy::{Entry, Policy};
use pintle_value::{Str, Value, json};
use serde::{Deserialize, Serialize};

/// A smaller change is within what the clock and the placing of code in memory do to a rule.
const NOISE_NANOS: f64 = 100.0;

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Figures {
    pub(super) resources: usize,
    /// The time of a fixed piece of work, by which runs on different machines are compared.
    pub(super) yardstick_nanos: u64,
    pub(super) rules: Vec<Cost>,
    #[serde(default)]
    pub(super) unmatched_policies: Vec<Str>,
    /// Only in what is printed, which can serve as a baseline too.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub(super) comparison: Value,
}

/// The times are absent for a rule that calls the network.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Cost {
    pub(super) kind: Str,
    pub(super) policy: Str,
    #[serde(default)]
    pub(super) rule: Str,
    /// How many it matched.
    pub(super) resources: usize,
    pub(super) results: Value,
    pub(super) mean_nanos: Option<u64>,
    pub(super) slowest_nanos: Option<u64>,
    pub(super) slowest_resource: Option<Str>,
}

/// What a rule is known by from run to run. A CEL policy has no named rules, and counts as one with autogen's.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) struct Name {
    pub(super) kind: Str,
    pub(super) policy: Str,
    pub(super) rule: Str,
}

impl Name {
    pub(super) fn of(Entry { policy, rule, .. }: &Entry) -> Self {
        Self {
            kind: policy.id.kind.name.into(),
            policy: policy.id.key(),
            rule: rule.name.clone(),
        }
    }

    pub(super) fn is_of(&self, policy: &Policy) -> bool {
        self.kind == policy.id.kind.name && self.policy == policy.id.key()
    }
}

impl Cost {
    fn name(&self) -> Name {
        Name {
            kind: self.kind.clone(),
            policy: self.policy.clone(),
            rule: self.rule.clone(),
        }
    }
}

impl Figures {
    pub(super) fn save(&self, path: &Path) -> io::Result<()> {
        writeln!(std::fs::File::create(path)?, "{:#}", json::to_value(self)?)
    }
}

/// The one baseline that a file must hold.
pub(super) fn only(baselines: Vec<Figures>, file: &str) -> anyhow::Result<Figures> {
    let one = <[Figures; 1]>::try_from(baselines)
        .ok()
        .filter(|[baseline]| baseline.yardstick_nanos > 0);
    let [baseline] = one.with_context(|| format!("{file} is not a baseline: write one with --save-baseline"))?;
    Ok(baseline)
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Comparison {
    pub(super) threshold_percent: u32,
    /// One for each of the run's rules, in their order.
    pub(super) rules: Vec<Change>,
    /// The rules that only the baseline has.
    pub(super) gone: Vec<Name>,
    /// The number of resources in the baseline.
    pub(super) resources: usize,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Change {
    #[serde(flatten)]
    name: Name,
    /// Absent unless both runs timed the rule.
    pub(super) percent: Option<f64>,
    pub(super) regressed: bool,
}

impl Comparison {
    /// Fails if no rule was timed in both, since nothing could then ever fail.
    pub(super) fn new(now: &Figures, baseline: &Figures, threshold_percent: u32) -> anyhow::Result<Self> {
        let slowdown = now.yardstick_nanos as f64 / baseline.yardstick_nanos as f64;
        let mut before: BTreeMap<_, _> = baseline
            .rules
            .iter()
            .map(|cost| (cost.name(), cost.mean_nanos))
            .collect();
        let change = |cost: &Cost| {
            let times = cost.mean_nanos.zip(before.remove(&cost.name()).flatten());
            let times = times.map(|(now, before)| (now as f64, before.max(1) as f64 * slowdown));
            let percent = times.map(|(now, expected)| ((now / expected - 1.0) * 1000.0).round() / 10.0);
            let is_noise = times.is_some_and(|(now, expected)| now - expected < NOISE_NANOS);
            let regressed = !is_noise && percent.is_some_and(|percent| percent > threshold_percent.into());
            Change {
                name: cost.name(),
                percent,
                regressed,
            }
        };
        let rules: Vec<_> = now.rules.iter().map(change).collect();
        ensure!(
            rules.iter().any(|change| change.percent.is_some()),
            "the baseline has a time for none of these rules"
        );
        Ok(Self {
            threshold_percent,
            rules,
            gone: before.into_keys().collect(),
            resources: baseline.resources,
        })
    }

    pub(super) fn regressions(&self) -> usize {
        self.rules.iter().filter(|change| change.regressed).count()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn figures(yardstick: u64, mean: u64) -> Figures {
        let rule = json!({ "kind": "Policy", "policy": "p", "resources": 1, "results": {}, "meanNanos": mean });
        json::from_value(&json!({ "resources": 1, "yardstickNanos": yardstick, "rules": [rule] })).unwrap()
    }

    #[test]
    fn a_regression_is_past_the_threshold_and_the_noise_on_a_machine_of_any_speed() {
        let change = |now, before| {
            let comparison = Comparison::new(&now, &before, 25).unwrap();
            (comparison.rules[0].percent.unwrap(), comparison.regressions())
        };
        assert_eq!(change(figures(500, 1250), figures(500, 1000)), (25.0, 0));
        assert_eq!(change(figures(500, 1260), figures(500, 1000)), (26.0, 1));
        assert_eq!(change(figures(1000, 2000), figures(500, 1000)), (0.0, 0));
        assert_eq!(change(figures(250, 1000), figures(500, 1000)), (100.0, 1));
        assert_eq!(change(figures(500, 190), figures(500, 100)), (90.0, 0));
    }
}
