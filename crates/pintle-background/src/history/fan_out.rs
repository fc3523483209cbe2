//! Gathers equal actions on many objects into one.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::time::Duration;

use pintle_value::Str;
use tokio::time::Instant;

use super::{Action, SEVERAL, Verb};
use crate::{Actor, Id};

/// A fan-out has ended when it has written nothing for this long.
const QUIET: Duration = Duration::from_secs(3);
/// One that goes on and on is recorded in parts.
const LONGEST: Duration = Duration::from_secs(600);
const MOST_KEYS: usize = 32;

#[derive(Default)]
pub(super) struct FanOuts(BTreeMap<Likeness, FanOut>);

/// What the actions of one fan-out have in common.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Likeness {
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
        let about = &action.attribution;
        let likeness = Likeness {
            actor: about.actor.clone(),
            rule: about.rule.clone(),
            verb: action.verb,
            kind: action.object.kind.clone(),
            source: about.source.clone(),
            reason: about.reason.clone(),
        };
        match self.0.entry(likeness) {
            Entry::Vacant(slot) => {
                _ = slot.insert(FanOut {
                    action,
                    began: Instant::now(),
                    last: Instant::now(),
                })
            }
            Entry::Occupied(mut slot) => slot.get_mut().absorb(action),
        }
    }

    pub(super) fn take_ended(&mut self, all: bool) -> Vec<Action> {
        let has_ended = |it: &FanOut| all || it.last.elapsed() >= QUIET || it.began.elapsed() >= LONGEST;
        self.0
            .extract_if(.., |_, fan_out| has_ended(fan_out))
            .map(|(_, fan_out)| fan_out.action)
            .collect()
    }
}

impl FanOut {
    /// Keeps only what is true of every action so far, and all of their keys.
    fn absorb(&mut self, next: Action) {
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
            if attribution.keys.len() < MOST_KEYS && !attribution.keys.contains(&key) {
                attribution.keys.push(key);
            }
        }
    }
}
