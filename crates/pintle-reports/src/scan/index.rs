//! What the stored reports say, in a few bytes a result, so that a scan knows without asking which need a write.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use pintle_cluster::budget::{Charge, Required};
use pintle_value::{Str, Value};

use crate::report::Scope;
use crate::result::{self, Content, Key, Results};

/// What the index and its watcher spend on one report, apart from the digests.
const ENTRY_BYTES: usize = 500;

pub(super) struct ReportIndex {
    /// By the UID of the report's object.
    reports: HashMap<Str, IndexEntry>,
    /// Most reports have the same keys, which are then kept once.
    key_lists: HashSet<Arc<[Key]>>,
    memory: Charge,
}

struct IndexEntry {
    scope: Scope,
    version: u64,
    /// Whether the watch has shown the report, and so will tell of its deletion.
    watched: bool,
    /// Sorted.
    keys: Arc<[Key]>,
    digests: Box<[u64]>,
}

impl IndexEntry {
    fn bytes(&self) -> usize {
        ENTRY_BYTES + size_of_val(&*self.digests)
    }
}

impl ReportIndex {
    pub(super) fn new(required: &Required) -> Self {
        Self {
            reports: HashMap::new(),
            key_lists: HashSet::new(),
            memory: required.charge(),
        }
    }

    /// Stores what a report says, unless a later version is known. The answers to our own writes arrive before the watch
    /// shows earlier versions.
    pub(super) fn insert(&mut self, report: &Value) {
        let Some(scope) = Scope::of_report(report) else {
            return;
        };
        let version = report.revision();
        if self
            .reports
            .get(&scope.uid)
            .is_some_and(|entry| entry.version >= version && version > 0)
        {
            return;
        }
        let results = result::stored(report);
        let keys: Arc<[Key]> = results.keys().cloned().collect();
        let keys = self.key_lists.get(&keys).cloned().unwrap_or(keys);
        self.key_lists.insert(Arc::clone(&keys));
        let digests = results.values().map(|results| digest(results)).collect();
        let watched = self.reports.get(&scope.uid).is_some_and(|entry| entry.watched);
        self.remove(&scope.uid);
        let entry = IndexEntry {
            scope,
            version,
            watched,
            keys,
            digests,
        };
        self.memory.resize(self.memory.bytes() + entry.bytes());
        self.reports.insert(entry.scope.uid.clone(), entry);
    }

    pub(super) fn insert_watched(&mut self, report: &Value) {
        self.insert(report);
        if let Some(entry) = self.reports.get_mut(report.name()) {
            entry.watched = true;
        }
    }

    pub(super) fn remove(&mut self, uid: &str) -> Option<Scope> {
        let entry = self.reports.remove(uid)?;
        self.memory.resize(self.memory.bytes() - entry.bytes());
        Some(entry.scope)
    }

    /// The namespaced or cluster-scoped reports that we wrote before a list at `version`, and that the watch has never shown.
    /// They were deleted before that list.
    pub(super) fn never_watched(&self, namespaced: bool, version: u64) -> Vec<Str> {
        self.reports
            .iter()
            .filter(|(_, entry)| !entry.watched && entry.version <= version)
            .filter(|(_, entry)| entry.scope.namespace.is_empty() != namespaced)
            .map(|(uid, _)| uid.clone())
            .collect()
    }

    pub(super) fn has(&self, uid: &str) -> bool {
        self.reports.contains_key(uid)
    }

    /// The keys for which the report says something else.
    pub(super) fn differing(&self, uid: &str, results: &Results) -> HashSet<Key> {
        let entry = self.reports.get(uid);
        let stored =
            |key: &Key| entry.and_then(|entry| entry.digests.get(entry.keys.binary_search(key).ok()?).copied());
        let differs = |(key, results): &(&Key, &Vec<Value>)| match stored(key) {
            Some(stored) => results.is_empty() || stored != digest(results),
            None => !results.is_empty(),
        };
        results.iter().filter(differs).map(|(key, _)| key.clone()).collect()
    }

    /// The removals that would rid one report of its stale results.
    pub(super) fn removals(&self, uid: &str, is_stale: impl Fn(&Key, &Scope) -> bool) -> Results {
        let stale = self
            .reports
            .get(uid)
            .into_iter()
            .flat_map(|entry| entry.keys.iter().filter(|key| is_stale(key, &entry.scope)));
        stale.map(|key| (key.clone(), Vec::new())).collect()
    }

    /// The objects whose reports have stale results.
    pub(super) fn stale(&mut self, is_stale: impl Fn(&Key, &Scope) -> bool) -> Vec<Scope> {
        self.key_lists.retain(|keys| Arc::strong_count(keys) > 1);
        let stale = self
            .reports
            .values()
            .filter(|entry| entry.keys.iter().any(|key| is_stale(key, &entry.scope)));
        stale.map(|entry| entry.scope.clone()).collect()
    }
}

fn digest(results: &[Value]) -> u64 {
    let mut hasher = DefaultHasher::new();
    for result in results {
        Content::of(result).hash(&mut hasher);
    }
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use pintle_value::json;

    use super::*;

    fn report(version: &str, status: &str) -> Value {
        json!({
            "metadata": {"name": "1", "resourceVersion": version},
            "scope": {"uid": "1"},
            "results": [{"source": "kyverno", "policy": "p", "rule": "r", "result": status, "timestamp": {"seconds": version}}],
        })
    }

    #[test]
    fn a_late_watch_event_does_not_undo_what_we_wrote() {
        let mut index = ReportIndex::new(&Required::default());
        index.insert(&report("10", "pass"));
        index.insert(&report("9", "fail"));
        let differing = |status| index.differing("1", &result::stored(&report("11", status))).len();
        assert_eq!([differing("pass"), differing("fail")], [0, 1]);
        assert_eq!(index.memory.bytes(), ENTRY_BYTES + 8);
        index.remove("1");
        assert_eq!(index.memory.bytes(), 0);
    }
}
