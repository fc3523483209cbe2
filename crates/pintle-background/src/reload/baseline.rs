//! Decides which of a workload's sources have changed since its Pods started. Nothing here does I/O.

use std::collections::BTreeMap;

use jiff::Timestamp;
use pintle_value::{Str, format_str};
use serde::{Deserialize, Serialize};

use super::marks::Marks;
use super::options::ReloadOptions;
use super::sources::Source;
use crate::Id;

/// How many deleted sources a workload remembers, in case they are created again.
const MAX_DELETED: usize = 100;

/// The data that a workload's Pods are taken to have started with, by `Kind/name` of the source.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Baseline(BTreeMap<Str, Entry>);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Entry {
    /// It is empty if the source changed before the workload was first seen, so that the old hash is not known.
    hash: Str,
    /// The workload's resourceVersion when it began to follow the source. Its Pods have every earlier change.
    #[serde(skip)]
    since: u64,
    /// Whether the source was followed when it last existed.
    followed: bool,
    /// A mark of other data that the workload had while it was up to date, as after `kubectl rollout undo`.
    #[serde(default, skip_serializing_if = "Str::is_empty")]
    stale_mark: Str,
    /// The time in the workload's `last-reloaded-from` annotation when it had that mark.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    reloaded_at: Option<i64>,
}

/// What the comparison needs to know about the workload.
pub(super) struct Observed<'a> {
    /// The resourceVersion at which its spec or annotations last changed. The watches of sources and of workloads do
    /// not keep in step, so this is what tells whether a source changed before or after.
    pub(super) revision: u64,
    /// The resourceVersion at which its Pod template last changed. Scaling does not move it.
    pub(super) template_revision: u64,
    /// The time in its `last-reloaded-from` annotation.
    pub(super) reloaded_at: Option<i64>,
    /// When it was last written, if it appeared during an outage.
    pub(super) written_during_outage: Option<Timestamp>,
    pub(super) marks: &'a Marks,
}

fn key(source: &Id) -> Str {
    format_str!("{}/{}", source.kind, source.name)
}

impl Baseline {
    /// The kind and name of each source.
    pub(super) fn sources(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.keys().filter_map(|key| key.split_once('/'))
    }

    pub(super) fn hash(&self, source: &Source) -> Option<&Str> {
        self.0.get(&key(&source.id)).map(|entry| &entry.hash)
    }

    pub(super) fn was_followed(&self, source: &Id) -> bool {
        self.0.get(&key(source)).is_some_and(|entry| entry.followed)
    }

    /// Gives the sources that differ from the baseline, and moves the baseline for changes that call for no restart.
    pub(super) fn compare(
        &mut self,
        sources: Vec<Source>,
        workload: &Observed<'_>,
        options: &ReloadOptions,
    ) -> Vec<Source> {
        let mut before = std::mem::take(&mut self.0);
        let mut changed = Vec::new();
        let mut deleted = 0;
        for source in sources {
            let key = key(&source.id);
            let hash = source.hash();
            let is_deleted = source.cached.is_none();
            let mut entry = match before.remove(&key) {
                Some(entry) => entry,
                None if is_deleted || hash.is_empty() => continue,
                None => Entry::first(&source, workload, options),
            };
            deleted += usize::from(is_deleted);
            if is_deleted && deleted > MAX_DELETED {
                continue;
            }
            let is_comparable = if is_deleted {
                options.on_delete && source.is_followed
            } else {
                !hash.is_empty()
            };
            if is_comparable {
                let predates_workload = source.change().is_some_and(|change| change.revision < entry.since);
                if !source.is_followed || predates_workload {
                    entry.hash = hash.clone();
                }
                entry.followed = source.is_followed;
                if entry.hash == hash {
                    entry.record_stale_mark(&source, workload);
                } else {
                    changed.push(source);
                }
            }
            self.0.insert(key, entry);
        }
        changed
    }

    /// Whether the workload had the mark of the source's present data before the source went back to that data. Such a
    /// mark is no sign of a restart.
    pub(super) fn mark_predates_change(&self, source: &Source, workload: &Observed<'_>) -> bool {
        let entry = self.0.get(&key(&source.id));
        let Some(entry) = entry.filter(|entry| entry.stale_mark == source.hash()) else {
            return false;
        };
        match source.change() {
            // Reloader's mark can reach us before the change that it is for.
            Some(change) => change.revision > workload.template_revision,
            // An earlier leader may have restarted the workload, and died before it stored the baseline.
            None => workload.reloaded_at <= entry.reloaded_at,
        }
    }

    /// Records that the workload has been restarted for a source. `workload` is what the cache shows.
    pub(super) fn accept(&mut self, source: &Source, workload: &Observed<'_>) {
        let mut entry = Entry {
            hash: source.hash(),
            followed: true,
            ..Entry::default()
        };
        entry.record_stale_mark(source, workload);
        self.0.insert(key(&source.id), entry);
    }
}

impl Entry {
    /// For a source that the workload is seen to follow for the first time.
    fn first(source: &Source, workload: &Observed<'_>, options: &ReloadOptions) -> Self {
        let is_later = match source.change() {
            Some(change) => change.revision > workload.revision && (!change.is_creation || options.on_create),
            None => {
                let data_written = source.cached.as_ref().and_then(|cached| cached.data_written);
                workload
                    .written_during_outage
                    .is_some_and(|written| data_written > Some(written))
            }
        };
        let hash = if is_later { Str::default() } else { source.hash() };
        Self {
            hash,
            since: workload.revision,
            ..Self::default()
        }
    }

    fn record_stale_mark(&mut self, source: &Source, workload: &Observed<'_>) {
        self.stale_mark = stale_mark(source, workload.marks);
        self.reloaded_at = if self.stale_mark.is_empty() {
            None
        } else {
            workload.reloaded_at
        };
    }
}

/// The workload's mark for a source, unless that is the source's present hash.
fn stale_mark(source: &Source, marks: &Marks) -> Str {
    let variable = source.variable();
    let hash = source.hash();
    let stale = marks.iter().find(|(name, mark)| *name == variable && *mark != hash);
    stale.map(|(_, mark)| mark.clone()).unwrap_or_default()
}
