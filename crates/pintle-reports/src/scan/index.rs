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
    /// Whether the report's object was seen to be deleted after this version of the report.
    is_object_deleted: bool,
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
        let keys = self.intern(results.keys().cloned().collect());
        let digests = results.values().map(|results| digest(results)).collect();
        let watched = self.reports.get(&scope.uid).is_some_and(|entry| entry.watched);
        self.remove(&scope.uid);
        let entry = IndexEntry {
            scope,
            version,
            watched,
            is_object_deleted: false,
            keys,
            digests,
        };
        self.memory.resize(self.memory.bytes() + entry.bytes());
        self.reports.insert(entry.scope.uid.clone(), entry);
    }

    /// Gives the one shared copy of a list of keys.
    fn intern(&mut self, keys: Arc<[Key]>) -> Arc<[Key]> {
        if let Some(shared) = self.key_lists.get(&keys) {
            return Arc::clone(shared);
        }
        self.memory.resize(self.memory.bytes() + size_of_val(&*keys));
        self.key_lists.insert(Arc::clone(&keys));
        keys
    }

    /// Frees the lists of keys that no report has any more.
    pub(super) fn free_unused_keys(&mut self) {
        let unused = self.key_lists.extract_if(|keys| Arc::strong_count(keys) == 1);
        let freed: usize = unused.map(|keys| size_of_val(&*keys)).sum();
        self.memory.resize(self.memory.bytes() - freed);
    }

    pub(super) fn insert_watched(&mut self, report: &Value) {
        self.insert(report);
        if let Some(entry) = self.reports.get_mut(report.name()) {
            entry.watched = true;
        }
    }

    /// The garbage collector will delete this object's report, and we must not try to restore it. That would cost a read for
    /// each deleted object, or a pass over the whole type when many go at once.
    pub(super) fn mark_object_deleted(&mut self, uid: &str) {
        if let Some(entry) = self.reports.get_mut(uid) {
            entry.is_object_deleted = true;
        }
    }

    /// Gives the report's object, unless that is known to be deleted.
    pub(super) fn remove(&mut self, uid: &str) -> Option<Scope> {
        let entry = self.reports.remove(uid)?;
        self.memory.resize(self.memory.bytes() - entry.bytes());
        if entry.is_object_deleted {
            return None;
        }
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

    /// The objects whose reports have stale results. `is_stale` must look only at the type of the scope, because it is
    /// asked once for all reports that have the same type and keys.
    pub(super) fn stale(&self, is_stale: impl Fn(&Key, &Scope) -> bool) -> Vec<Scope> {
        let mut answers = HashMap::new();
        let mut stale = Vec::new();
        for IndexEntry { scope, keys, .. } in self.reports.values() {
            let group = (Arc::as_ptr(keys), &scope.api_version, &scope.kind);
            let has_stale_results = || keys.iter().any(|key| is_stale(key, scope));
            if *answers.entry(group).or_insert_with(has_stale_results) {
                stale.push(scope.clone());
            }
        }
        stale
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
    use std::cell::Cell;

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
        assert_eq!(index.memory.bytes(), ENTRY_BYTES + 8 + size_of::<Key>());
        index.remove("1");
        index.free_unused_keys();
        assert_eq!(index.memory.bytes(), 0);
    }

    #[test]
    fn the_report_of_a_deleted_object_is_cleaned_but_not_restored() {
        let mut index = ReportIndex::new(&Required::default());
        index.insert(&report("10", "pass"));
        assert!(index.remove("1").is_some());
        index.insert(&report("11", "pass"));
        index.mark_object_deleted("1");
        assert_eq!(index.stale(|_, _| true).len(), 1);
        assert_eq!(index.remove("1"), None);
        assert!(!index.has("1"));
    }

    #[test]
    fn staleness_is_worked_out_once_for_each_type_and_list_of_keys() {
        let mut index = ReportIndex::new(&Required::default());
        let groups = [("Pod", "kept"), ("Pod", "gone"), ("Secret", "gone")];
        for (number, (kind, policy)) in groups.iter().cycle().take(30).enumerate() {
            let uid = number.to_string();
            index.insert(&json!({
                "metadata": {"name": uid},
                "scope": {"apiVersion": "v1", "kind": kind, "name": policy, "uid": uid},
                "results": [{"policy": policy}],
            }));
        }
        let gone = result::stored(&json!({"results": [{"policy": "gone"}]}));
        let questions = Cell::new(0);
        let stale = index.stale(|key, scope| {
            questions.set(questions.get() + 1);
            scope.kind == "Pod" && gone.contains_key(key)
        });
        assert_eq!(questions.get(), groups.len());
        assert_eq!(stale.len(), 10);
        assert!(stale.iter().all(|scope| scope.kind == "Pod" && scope.name == "gone"));
    }
}
