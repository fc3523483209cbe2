//! Gathers equal actions on many objects into one.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::time::Duration;

use pintle_value::Str;
use tokio::time::Instant;

use super::{Action, MAX_KEYS, SEVERAL, Verb};
use crate::{Actor, Id};

/// A fan-out has ended when it has written nothing for this long.
const IDLE_TIMEOUT: Duration = Duration::from_secs(3);
/// A fan-out that takes longer than this is recorded in parts.
const MAX_DURATION: Duration = Duration::from_secs(600);

#[derive(Default)]
pub(super) struct FanOuts(BTreeMap<GroupKey, FanOut>);

/// What the actions of one fan-out have in common.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct GroupKey {
    actor: Actor,
    rule: Str,
    verb: Verb,
    kind: Str,
    source: Option<Id>,
    reason: Str,
}

struct FanOut {
    action: Action,
    began: Instant,
    last: Instant,
}

impl FanOuts {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn add(&mut self, action: Action) {
        let attribution = &action.attribution;
        let key = GroupKey {
            actor: attribution.actor.clone(),
            rule: attribution.rule.clone(),
            verb: action.verb,
            kind: action.object.kind.clone(),
            source: attribution.source.clone(),
            reason: attribution.reason.clone(),
        };
        match self.0.entry(key) {
            Entry::Vacant(slot) => {
                _ = slot.insert(FanOut {
                    action,
                    began: Instant::now(),
                    last: Instant::now(),
                })
            }
            Entry::Occupied(mut slot) => slot.get_mut().merge(action),
        }
    }

    pub(super) fn take_ended(&mut self, all: bool) -> Vec<Action> {
        let has_ended = |it: &FanOut| all || it.last.elapsed() >= IDLE_TIMEOUT || it.began.elapsed() >= MAX_DURATION;
        self.0
            .extract_if(.., |_, fan_out| has_ended(fan_out))
            .map(|(_, fan_out)| fan_out.action)
            .collect()
    }
}

impl FanOut {
    /// Keeps only what is true of every action so far, and all of their keys.
    fn merge(&mut self, next: Action) {
        let Action {
            object,
            uid,
            count,
            attribution,
            ..
        } = &mut self.action;
        self.last = Instant::now();
        *count += 1;
        *uid = Str::default();
        for (ours, theirs) in [
            (&mut object.namespace, &next.object.namespace),
            (&mut object.name, &next.object.name),
        ] {
            if ours != theirs {
                *ours = SEVERAL.into();
            }
        }
        if attribution.trigger != next.attribution.trigger {
            attribution.trigger = None;
        }
        if attribution.user != next.attribution.user {
            attribution.user = Str::default();
        }
        for key in next.attribution.keys {
            if attribution.keys.len() < MAX_KEYS && !attribution.keys.contains(&key) {
                attribution.keys.push(key);
            }
        }
    }
}
