//! Times each rule on each resource that it matches.
//!
//! The runs go in rounds over everything, on one thread, and the fastest round counts for each: other work on the
//! machine can only add time, and seldom does so to the same rule in every round.

use std::collections::BTreeMap;
use std::hint::black_box;
use std::time::{Duration, Instant};

use pintle_offline::OfflineCluster;
use pintle_offline::replay::{self, Replay};
use pintle_policy::PolicySet;
use pintle_value::Value;

use super::baseline::{Cost, Figures, Name};
use crate::output::Counts;

const MIN_ROUNDS: u32 = 3;
/// Timed together, since one run may be shorter than the clock can tell.
const RUNS_A_ROUND: u32 = 4;

struct Measurement<'a> {
    resource: &'a Value,
    replay: Replay<'a>,
    /// `None` once it is known to call the network.
    fastest: Option<Duration>,
}

/// The slowest rules come first in the result.
pub(super) fn run(offline: &OfflineCluster, policies: &PolicySet, resources: &[Value], duration: Duration) -> Figures {
    let mut by_rule: BTreeMap<Name, Vec<Measurement>> = BTreeMap::new();
    for resource in resources {
        for replay in replay::replays(offline, policies, resource) {
            let measurements = by_rule.entry(Name::of(replay.entry)).or_default();
            measurements.push(Measurement {
                resource,
                replay,
                fastest: Some(Duration::MAX),
            });
        }
    }
    let started = Instant::now();
    let mut rounds = 0;
    let mut yardstick = Duration::MAX;
    while !by_rule.is_empty() && (rounds < MIN_ROUNDS || started.elapsed() < duration) {
        for measurements in by_rule.values_mut() {
            yardstick = yardstick.min(time_fixed_work());
            for Measurement { replay, fastest, .. } in measurements {
                *fastest = fastest.and_then(|fastest| Some(replay::time(offline, replay, RUNS_A_ROUND)?.min(fastest)));
            }
        }
        rounds += 1;
    }
    let mut rules: Vec<_> = by_rule
        .iter()
        .map(|(name, measurements)| cost(name, measurements))
        .collect();
    rules.sort_by_key(|cost| std::cmp::Reverse(cost.mean_nanos));
    let unmatched = policies
        .policies()
        .iter()
        .filter(|policy| !by_rule.keys().any(|name| name.is_of(policy)));
    Figures {
        resources: resources.len(),
        yardstick_nanos: nanos(yardstick),
        rules,
        unmatched_policies: unmatched.map(|policy| policy.id.key()).collect(),
        comparison: Value::Null,
    }
}

fn cost(Name { kind, policy, rule }: &Name, measurements: &[Measurement]) -> Cost {
    let mut results = Counts::default();
    measurements
        .iter()
        .flat_map(|measurement| &measurement.replay.statuses)
        .for_each(|status| results.add(*status));
    let total: Option<Duration> = measurements.iter().map(|measurement| measurement.fastest).sum();
    let slowest = total.and(measurements.iter().max_by_key(|measurement| measurement.fastest));
    let label = |it: &Value| {
        format!("{}/{}/{}", it.namespace(), it.kind(), it.name())
            .trim_start_matches('/')
            .into()
    };
    Cost {
        kind: kind.clone(),
        policy: policy.clone(),
        rule: rule.clone(),
        resources: measurements.len(),
        results: results.summary(),
        mean_nanos: total.map(|total| nanos(total) / measurements.len() as u64),
        slowest_nanos: slowest.and_then(|measurement| measurement.fastest).map(nanos),
        slowest_resource: slowest.map(|measurement| label(measurement.resource)),
    }
}

fn nanos(time: Duration) -> u64 {
    time.as_nanos().try_into().unwrap_or(u64::MAX)
}

/// Measures the machine with work that is like a rule's: it allocates, compares strings and follows pointers. Changing
/// it spoils every saved baseline.
fn time_fixed_work() -> Duration {
    let started = Instant::now();
    let keys = (0..black_box(128_u32)).map(|number| (number.wrapping_mul(2_654_435_761).to_string(), number));
    let mut map = BTreeMap::new();
    map.extend(keys);
    black_box(map.keys().filter_map(|key| map.get(black_box(key))).sum::<u32>());
    started.elapsed()
}
