//! The ConfigMap `pintle-status-ROLE`, which holds what is too long for a policy's status or has no policy.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use pintle_value::{Str, Value};
use serde::{Deserialize, Serialize};

use super::{Objects, Summary};
use crate::history::{Action, Attribution};
use crate::{Actor, Id};

pub const PREFIX: &str = "pintle-status-";
pub(super) const KEY: &str = "status.json";
/// A ConfigMap may hold 1 MiB.
const MAX_BYTES: usize = 900 << 10;
const MAX_CAUSES: usize = 100;
const MAX_NAMES: usize = 20_000;
const RELEASE_TTL: SignedDuration = SignedDuration::from_hours(7 * 24);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Details {
    /// The summaries of the controllers, and of the policies that have objects which are not in sync.
    pub summaries: BTreeMap<Actor, Summary>,
    /// The latest first.
    pub released: Vec<Released>,
}

/// Copies that were left as they were, and are no longer managed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Released {
    pub by: Actor,
    pub reason: Str,
    /// When the last of them was released.
    pub time: Timestamp,
    #[serde(flatten)]
    pub objects: Objects,
}

impl Details {
    pub fn read(config_map: &Value) -> Result<Self, serde_json::Error> {
        serde_json::from_str(config_map["data"][KEY].as_str().unwrap_or("{}"))
    }

    pub(super) fn add_release(&mut self, action: &Action) {
        let Action {
            time,
            object,
            attribution,
            ..
        } = action;
        let Attribution { actor: by, reason, .. } = attribution;
        let is_alike = |it: &Released| (&it.by, &it.reason, &it.objects.kind) == (by, reason, &object.kind);
        let mut group = match self.released.iter().position(is_alike) {
            Some(position) => self.released.remove(position),
            None => Released {
                by: by.clone(),
                reason: reason.clone(),
                time: *time,
                objects: Objects::like(object),
            },
        };
        group.time = *time;
        group.objects.count += usize::from(group.objects.names.insert(Objects::name_of(object)));
        group.objects.truncate_names(MAX_NAMES);
        self.released.insert(0, group);
        self.released.truncate(MAX_CAUSES);
    }

    /// Forgets the releases that are old, or whose objects are managed again.
    pub(super) fn prune_releases(&mut self, now: Timestamp, is_wanted: impl Fn(&Id) -> bool) {
        for Released { objects, .. } in &mut self.released {
            let adopted: Vec<_> = objects.ids().filter(&is_wanted).collect();
            objects.count = objects.count.saturating_sub(adopted.len());
            for object in &adopted {
                objects.names.remove(&Objects::name_of(object));
            }
        }
        self.released
            .retain(|it| !it.objects.names.is_empty() && now.duration_since(it.time) < RELEASE_TTL);
    }

    /// As JSON, with as many names as fit.
    pub(super) fn text(&self) -> String {
        let mut shown = self.clone();
        let mut names = MAX_NAMES;
        loop {
            for summary in shown.summaries.values_mut() {
                *summary = std::mem::take(summary).shortened(names.min(MAX_CAUSES), names);
            }
            for released in &mut shown.released {
                released.objects.truncate_names(names);
            }
            let text = serde_json::to_string(&shown).unwrap_or_default();
            if text.len() <= MAX_BYTES || names == 0 {
                return text;
            }
            names /= 2;
        }
    }
}

#[cfg(test)]
mod tests {
    use pintle_value::json;

    use super::*;
    use crate::Controller;
    use crate::status::{Cause, State};

    #[test]
    fn names_that_do_not_fit_are_left_out_and_still_counted() {
        let names = (0..20_000)
            .map(|number| format!("{number:063}/registry").into())
            .collect();
        let objects = Objects {
            count: 20_000,
            names,
            ..Objects::default()
        };
        let cause = Cause {
            state: State::Failing,
            cause: "refused".into(),
            remedy: Str::default(),
            objects,
        };
        let actor = Actor::Controller(Controller::Reflect);
        let summary = Summary {
            causes: vec![cause],
            ..Summary::default()
        };
        let text = Details {
            summaries: [(actor.clone(), summary)].into(),
            released: Vec::new(),
        }
        .text();
        assert!(text.len() <= MAX_BYTES);
        let read = Details::read(&json!({"data": {KEY: text}})).unwrap();
        let objects = &read.summaries[&actor].causes[0].objects;
        assert_eq!((objects.count, objects.names.len()), (20_000, 10_000));
    }
}
