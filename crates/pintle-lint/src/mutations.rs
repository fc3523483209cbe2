//! Mutations that are not idempotent. The API server may run them twice for one request, and runs them on every update.

use std::collections::BTreeMap;

use pintle_engine::Effect;
use pintle_files::Policies;
use pintle_offline::OfflineCluster;
use pintle_policy::{Phase, PolicySet, Reads};
use pintle_value::Value;
use rayon::prelude::*;

use crate::Lint;

/// Mutates each resource three times, since a rule may wait for what a later one adds. A rule that still changes it the
/// last time is reported, once.
pub(crate) fn check(policies: &Policies, offline: &OfflineCluster, resources: &[Value]) -> Vec<Lint> {
    let mutating = policies
        .set
        .policies()
        .iter()
        .filter(|policy| policy.rules.iter().any(|rule| rule.action.phase() == Phase::Mutate));
    let set = PolicySet::new(mutating.cloned().collect(), policies.set.exceptions().to_vec());
    let third_runs = resources.par_iter().map(|resource| {
        let once = offline.evaluate_object(&set, resource, None).object;
        let twice = offline.evaluate_object(&set, &once, None).object;
        (offline.evaluate_object(&set, &twice, None), twice)
    });
    let mut lints = BTreeMap::new();
    for (again, settled) in third_runs.collect::<Vec<_>>() {
        let mut before = &settled;
        for outcome in again.outcomes() {
            let Effect::Patched(after) = &outcome.verdict.effect else {
                continue;
            };
            let is_changed = before != after;
            before = after;
            // A rule that writes the time or a random value is meant to change the object each time.
            if !is_changed || outcome.rule.reads.contains(Reads::VOLATILE) {
                continue;
            }
            let Some(origin) = policies.origin(&outcome.policy) else {
                continue;
            };
            let at = outcome.policy.path_of(&outcome.rule);
            let name = format!("{}/{}", settled.kind(), settled.name());
            let (check, message, hint) = if again.object == settled {
                (
                    "mutations-conflict",
                    format!("this rule and another undo each other's changes to {name}"),
                    "let one of them own the field",
                )
            } else {
                (
                    "mutation-repeats",
                    format!("this rule changes {name} again each time that it runs"),
                    "add a condition that holds only until the change is made",
                )
            };
            let warning = || (check, origin.error(&at, message).into_warning().hint(Some(hint)));
            lints
                .entry((outcome.policy.id.clone(), at.clone()))
                .or_insert_with(warning);
        }
    }
    lints.into_values().collect()
}
