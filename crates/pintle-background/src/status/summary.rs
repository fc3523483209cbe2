//! One actor's objects, counted and grouped by cause.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use pintle_value::{Str, format_str};
use serde::{Deserialize, Serialize};

use super::{Problem, State};
use crate::Id;

/// Work that is done sooner than this is never shown, so that a busy policy's status does not flap.
const PENDING_AFTER: Duration = Duration::from_millis(900);
/// Objects that only wait for their turn are counted at once, and named after this long.
const NAMED_AFTER: Duration = Duration::from_secs(30);
const QUEUED: &str = "it waits for its turn";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Summary {
    pub state: Health,
    pub observed_generation: i64,
    /// The sum of the next four.
    pub wanted: usize,
    pub in_sync: usize,
    pub pending: usize,
    pub failing: usize,
    pub conflicts: usize,
    /// The worst first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub causes: Vec<Cause>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Health {
    Synced,
    /// Some work is not done, or existing triggers are still being listed.
    #[default]
    Pending,
    Conflict,
    Failing,
    Paused,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cause {
    pub state: State,
    pub cause: Str,
    #[serde(default, skip_serializing_if = "Str::is_empty")]
    pub remedy: Str,
    #[serde(flatten)]
    pub objects: Objects,
}

/// Objects of one kind.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Objects {
    pub api_version: Str,
    pub kind: Str,
    pub count: usize,
    /// Each as `namespace/name` or `name`. There may be fewer than `count`.
    #[serde(rename = "objects", skip_serializing_if = "BTreeSet::is_empty")]
    pub names: BTreeSet<Str>,
}

impl Objects {
    pub(super) fn like(object: &Id) -> Self {
        Self {
            api_version: object.api_version.clone(),
            kind: object.kind.clone(),
            ..Self::default()
        }
    }

    pub fn name_of(Id { namespace, name, .. }: &Id) -> Str {
        if namespace.is_empty() {
            name.clone()
        } else {
            format_str!("{namespace}/{name}")
        }
    }

    pub fn ids(&self) -> impl Iterator<Item = Id> {
        self.names.iter().map(|name| {
            let (namespace, name) = name.split_once('/').unwrap_or(("", name));
            Id::new(&self.api_version, &self.kind, namespace, name)
        })
    }

    pub(super) fn truncate_names(&mut self, most: usize) {
        while self.names.len() > most {
            self.names.pop_last();
        }
    }
}

impl Summary {
    /// Keeps only the first causes, and the first names of each. The counts stay as they are.
    #[must_use]
    pub fn shortened(mut self, causes: usize, names: usize) -> Self {
        self.causes.truncate(causes);
        for cause in &mut self.causes {
            cause.objects.truncate_names(names);
        }
        self
    }
}

/// What an actor's trackers hold. An object that several triggers want counts once, by its worst state.
#[derive(Default)]
pub(super) struct Snapshot {
    pub(super) generation: i64,
    pub(super) is_listing: bool,
    pub(super) wanted: BTreeSet<Arc<Id>>,
    /// The objects that wait in a queue, with how long each has waited.
    queued: BTreeMap<Arc<Id>, Duration>,
    pub(super) problems: BTreeMap<Arc<Id>, Problem>,
    /// How long the oldest work has been pending or failing.
    pub(super) oldest: Duration,
    /// Whether the summary may change with time alone.
    has_queued: bool,
}

impl Snapshot {
    pub(super) fn add_wanted(&mut self, objects: &[Arc<Id>]) {
        self.wanted.extend(objects.iter().cloned());
    }

    /// `is_tentative` says that these are triggers whose rules may turn out to want no object.
    pub(super) fn add_queued(&mut self, objects: &[Arc<Id>], is_tentative: bool, age: Duration) {
        self.has_queued = true;
        self.oldest = self.oldest.max(age);
        if age >= PENDING_AFTER {
            self.queued
                .extend(objects.iter().map(|object| (Arc::clone(object), age)));
        }
        if age >= PENDING_AFTER || !is_tentative {
            self.add_wanted(objects);
        }
    }

    pub(super) fn add_problems(&mut self, problems: &[Problem], age: Duration) {
        for problem in problems {
            self.oldest = self.oldest.max(age);
            self.wanted.insert(Arc::clone(&problem.object));
            if self
                .problems
                .get(&problem.object)
                .is_none_or(|known| problem.state < known.state)
            {
                self.problems.insert(Arc::clone(&problem.object), problem.clone());
            }
        }
    }

    pub(super) fn is_in_progress(&self) -> bool {
        self.is_listing || self.has_queued
    }

    pub(super) fn summary(&self, is_paused: bool) -> Summary {
        let causes = self.causes();
        let count = |state| {
            causes
                .iter()
                .filter(|it| it.state == state)
                .map(|it| it.objects.count)
                .sum::<usize>()
        };
        let [failing, conflicts, pending] = [State::Failing, State::Conflict, State::Pending].map(count);
        let state = match causes.first().map(|worst| worst.state) {
            _ if is_paused => Health::Paused,
            Some(State::Failing) => Health::Failing,
            Some(State::Conflict) => Health::Conflict,
            None if !self.is_listing => Health::Synced,
            _ => Health::Pending,
        };
        let wanted = self.wanted.len();
        let in_sync = wanted - failing - conflicts - pending;
        Summary {
            state,
            observed_generation: self.generation,
            wanted,
            in_sync,
            pending,
            failing,
            conflicts,
            causes,
        }
    }

    fn causes(&self) -> Vec<Cause> {
        let queued = self
            .queued
            .iter()
            .filter(|(object, _)| !self.problems.contains_key(*object));
        let queued = queued.map(|(object, age)| ((State::Pending, QUEUED, ""), object, *age >= NAMED_AFTER));
        let problems = self
            .problems
            .values()
            .map(|it| ((it.state, &*it.cause, &*it.remedy), &it.shown, true));
        let mut groups = BTreeMap::new();
        for (why, object, is_named) in problems.chain(queued) {
            let group = groups
                .entry((why, &object.api_version, &object.kind))
                .or_insert_with(|| Objects::like(object));
            group.count += 1;
            if is_named {
                group.names.insert(Objects::name_of(object));
            }
        }
        let mut causes = Vec::new();
        for (((state, cause, remedy), ..), objects) in groups {
            causes.push(Cause {
                state,
                cause: cause.into(),
                remedy: remedy.into(),
                objects,
            });
        }
        causes.sort_by_key(|cause| (cause.state, Reverse(cause.objects.count)));
        causes
    }
}
