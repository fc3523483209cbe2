//! Runs single rules of a judgement again, to time them.

use std::hint::black_box;
use std::sync::Arc;
use std::time::{Duration, Instant};

use pintle_engine::{Effect, Request, Status, evaluate};
use pintle_policy::matcher::Payload;
use pintle_policy::{Entry, Phase, PolicySet};
use pintle_value::Value;

use crate::{Scene, View, network, variables};

/// A rule that matched, and the object as the rules before it had left it.
pub struct Replay<'a> {
    pub entry: &'a Entry,
    pub statuses: Vec<Status>,
    object: Value,
    policies: &'a PolicySet,
}

impl Scene {
    /// Judges an object that has been through [`Types::place`](super::Types::place), and gives each rule that had an
    /// outcome, in order.
    pub fn replays<'a>(&self, policies: &'a PolicySet, object: &Value) -> Vec<Replay<'a>> {
        let judgement = self.judge(policies, object, None);
        let (outcomes, mut object) = (judgement.outcomes().collect::<Vec<_>>(), object.clone());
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

    /// The mean time of so many evaluations of a replay, after one that is not timed. `None` if that one called the
    /// network, whose servers are not to be asked over and over.
    pub fn time(
        &self,
        Replay {
            entry,
            object,
            policies,
            ..
        }: &Replay,
        runs: u32,
    ) -> Option<Duration> {
        let policy = &*entry.policy;
        let create = match policy.settings.payload {
            Some(Payload::Json) => Request::payload(Payload::Json, object.clone()),
            _ => self.creation(object),
        };
        let values = self.variables.for_object(policy, create.name());
        let request = variables::shape(&create, &values, None);
        let has_targets = entry.rule.action.phase() == Phase::MutateExisting;
        let view = View {
            scene: self,
            policies,
            policy: policy.into(),
            values: &values,
            has_targets,
        };
        let run = || drop(black_box(evaluate([*entry], black_box(&request), &view)));
        let calls = network::calls();
        run();
        (network::calls() == calls).then(|| {
            let started = Instant::now();
            (0..runs).for_each(|_| run());
            started.elapsed() / runs
        })
    }
}
