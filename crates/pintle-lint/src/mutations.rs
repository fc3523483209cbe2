//! Mutations that do not settle. The API server may send an object through them twice, and does at every update.

use std::collections::BTreeMap;

use pintle_engine::Effect;
use pintle_files::Policies;
use pintle_offline::Scene;
use pintle_policy::{Phase, PolicySet, Reads};
use pintle_value::Value;
use rayon::prelude::*;

use crate::Lint;

/// Mutates each resource three times, since a rule may wait for what a later one adds. A rule that still changes it the
/// last time is reported, once.
pub(crate) fn check(policies: &Policies, scene: &Scene, resources: &[Value]) -> Vec<Lint> {
    let mutating = policies
        .set
        .policies()
        .iter()
        .filter(|policy| policy.rules.iter().any(|rule| rule.action.phase() == Phase::Mutate));
    let set = PolicySet::new(mutating.cloned().collect(), policies.set.exceptions().to_vec());
    let judged = resources.par_iter().map(|resource| {
        let settled = scene
            .judge(&set, &scene.judge(&set, resource, None).object, None)
            .object;
        (scene.judge(&set, &settled, None), settled)
    });
    let mut lints = BTreeMap::new();
    for (again, settled) in judged.collect::<Vec<_>>() {
        let mut before = &settled;
        for outcome in again.outcomes() {
            let Effect::Patched(after) = &outcome.verdict.effect else {
                continue;
            };
            // A rule that writes the time or a random value is meant to change the object each time.
            if std::mem::replace(&mut before, after) == after || outcome.rule.reads.contains(Reads::VOLATILE) {
                continue;
            }
            let (Some(origin), at) = (policies.origin(&outcome.policy), outcome.policy.path_of(&outcome.rule)) else {
                continue;
            };
            let name = format!("{}/{}", settled.kind(), settled.name());
            let (check, message, hint) = match again.object == settled {
                true => (
                    "mutations-conflict",
                    format!("this rule and another undo each other's changes to {name}"),
                    "let one of them own the field",
                ),
                false => (
                    "mutation-repeats",
                    format!("this rule changes {name} again each time that it runs"),
                    "add a condition that holds only until the change is made",
                ),
            };
            let warning = || (check, origin.error(&at, message).into_warning().hint(Some(hint)));
            lints
                .entry((outcome.policy.id.clone(), at.clone()))
                .or_insert_with(warning);
        }
    }
    lints.into_values().collect()
}
