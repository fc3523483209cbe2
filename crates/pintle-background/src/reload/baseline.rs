//! Which of a workload's sources have changed under it. It is a pure function of what is stored and what is true now.

use std::collections::BTreeMap;
use std::sync::Arc;

use pintle_value::{Str, format_str};
use serde::{Deserialize, Serialize};

use super::marks::variable;
use super::options::ReloadOptions;
use crate::Id;
use crate::annotated::{Change, Summary, sha1};

/// How many deleted sources a workload remembers, in case they are made again.
const MOST_DELETED: usize = 100;

/// The data that a workload's Pods are taken to have started with, by `Kind/name`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Baseline(BTreeMap<Str, Entry>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Entry {
    /// Empty if it is only known to be another than the present one.
    hash: Str,
    /// A resourceVersion from when the workload began to follow the source. An earlier change is in its Pods already.
    #[serde(skip)]
    since: u64,
    /// Whether the source was followed when it last existed.
    followed: bool,
}

/// A source that a workload names or references.
pub(super) struct Source {
    pub(super) id: Id,
    /// `None` if it does not exist.
    pub(super) summary: Option<Arc<Summary>>,
    /// False if it is ignored, lacks `match` or is out of scope. Its changes then pass without a restart, for good.
    pub(super) is_followed: bool,
}

impl Source {
    /// A deleted source has the hash of no data.
    pub(super) fn hash(&self) -> Str {
        self.summary
            .as_ref()
            .map_or_else(|| sha1(Vec::new()), |summary| summary.hash.clone())
    }

    pub(super) fn change(&self) -> Option<&Change> {
        self.summary.as_ref()?.change.as_ref()
    }

    pub(super) fn variable(&self) -> Str {
        variable(&self.id.kind, &self.id.name)
    }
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

    /// Takes in what needs no restart, and gives the sources that do. `since` is the resourceVersion at which the
    /// workload's spec or annotations last changed: watches of two kinds do not keep in step, so it decides which came
    /// first.
    pub(super) fn compare(&mut self, sources: Vec<Source>, since: u64, options: &ReloadOptions) -> Vec<Source> {
        let mut before = std::mem::take(&mut self.0);
        let (mut changed, mut deleted) = (Vec::new(), 0);
        for source in sources {
            let (known, hash) = (before.remove(&key(&source.id)), source.hash());
            let (is_deleted, followed) = (source.summary.is_none(), source.is_followed);
            let is_news = |change: &Change| change.revision > since && (!change.is_creation || options.on_create);
            let is_older = |entry: &Entry| source.change().is_some_and(|change| change.revision < entry.since);
            deleted += usize::from(is_deleted && known.is_some());
            let entry = match known {
                None if is_deleted || hash.is_empty() => continue,
                Some(_) if is_deleted && deleted > MOST_DELETED => continue,
                Some(entry) if hash.is_empty() || is_deleted && !(options.on_delete && followed) => {
                    self.0.insert(key(&source.id), entry);
                    continue;
                }
                Some(entry) if !followed || is_older(&entry) => Entry {
                    hash: hash.clone(),
                    followed,
                    ..entry
                },
                Some(entry) => Entry { followed, ..entry },
                None if followed && source.change().is_some_and(is_news) => Entry {
                    hash: "".into(),
                    since,
                    followed,
                },
                None => Entry {
                    hash: hash.clone(),
                    since,
                    followed,
                },
            };
            let has_changed = entry.hash != hash;
            self.0.insert(key(&source.id), entry);
            changed.extend(has_changed.then_some(source));
        }
        changed
    }

    /// Notes that the workload has been restarted for a source.
    pub(super) fn accept(&mut self, source: &Source) {
        self.0.insert(
            key(&source.id),
            Entry {
                hash: source.hash(),
                since: 0,
                followed: true,
            },
        );
    }
}
