//! Runs single rules of an evaluation again, to time them.

use std::hint::black_box;
use std::sync::Arc;
use std::time::{Duration, Instant};

use pintle_engine::{Effect, Request, Status, evaluate};
use pintle_policy::matcher::Payload;
use pintle_policy::{Entry, PolicySet};
use pintle_value::Value;

use crate::{OfflineCluster, PolicyWorld, network, variables};

/// A rule that matched, and the object as the rules before it had left it.
pub struct Replay<'a> {
    pub entry: &'a Entry,
    pub statuses: Vec<Status>,
    object: Value,
    policies: &'a PolicySet,
}

/// Evaluates an object that has been through [`crate::Types::with_default_namespace`], and gives each rule that had
/// an outcome, in order.
pub fn replays<'a>(offline: &OfflineCluster, policies: &'a PolicySet, object: &Value) -> Vec<Replay<'a>> {
    let object_results = offline.evaluate_object(policies, object, None);
    let outcomes: Vec<_> = object_results.outcomes().collect();
    let mut object = object.clone();
    let mut replays = Vec::new();
    for outcomes in outcomes.chunk_by(|left, right| Arc::ptr_eq(&left.rule, &right.rule)) {
        let is_theirs = |entry: &&Entry| outcomes.first().is_some_and(|it| Arc::ptr_eq(&it.rule, &entry.rule));
        let Some(entry) = policies.entries().iter().find(is_theirs) else {
            continue;
        };
        let statuses = outcomes.iter().map(|outcome| outcome.status()).collect();
        replays.push(Replay {
            entry,
            statuses,
            object: object.clone(),
            policies,
        });
        for outcome in outcomes {
            if let Effect::Patched(patched) = &outcome.verdict.effect {
                object = patched.clone();
            }
        }
    }
    replays
}

/// Evaluates the rule once to warm up, and then gives the mean time of `runs` more evaluations. Gives `None` if the
/// first one used the network, so that no server is called over and over.
pub fn time(offline: &OfflineCluster, replay: &Replay, runs: u32) -> Option<Duration> {
    let Replay {
        entry,
        object,
        policies,
        ..
    } = replay;
    let policy = &*entry.policy;
    let create = match policy.settings.payload {
        Some(Payload::Json) => Request::payload(Payload::Json, object.clone()),
        _ => offline.creation(object),
    };
    let values = offline.variables.for_object(policy, create.name());
    let request = variables::apply_to_request(&create, &values, None);
    let world = PolicyWorld::new(offline, policies, &[*entry], &values, &request);
    let run = || drop(black_box(evaluate([*entry], black_box(&request), &world)));
    let calls = network::calls();
    run();
    if network::calls() != calls {
        return None;
    }
    let started = Instant::now();
    for _ in 0..runs {
        run();
    }
    Some(started.elapsed() / runs)
}
