//! What the stored reports say, in a few bytes a result, so that a scan knows without asking which need a write.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use pintle_value::{Str, Value};

use crate::report::Subject;
use crate::result::{self, Key, Results};

#[derive(Default)]
pub(super) struct Ledger {
    /// By the subject's UID.
    reports: HashMap<Str, Line>,
    /// Most reports have the same keys, which are then kept once.
    key_lists: HashSet<Arc<[Key]>>,
}

struct Line {
    subject: Subject,
    version: u64,
    /// Whether the watch has shown the report, and so will tell of its deletion.
    watched: bool,
    /// Sorted.
    keys: Arc<[Key]>,
    digests: Box<[u64]>,
}

impl Ledger {
    /// Takes note of a report, unless a later version of it is known: our own writes overtake the watch.
    pub(super) fn note(&mut self, report: &Value) {
        let Some(subject) = Subject::of_report(report) else {
            return;
        };
        let version = report.revision();
        if self
            .reports
            .get(&subject.uid)
            .is_some_and(|line| line.version >= version && version > 0)
        {
            return;
        }
        let results = result::stored(report);
        let keys: Arc<[Key]> = results.keys().cloned().collect();
        let keys = self.key_lists.get(&keys).cloned().unwrap_or(keys);
        self.key_lists.insert(Arc::clone(&keys));
        let digests = results.values().map(|results| digest(results)).collect();
        let watched = self.reports.get(&subject.uid).is_some_and(|line| line.watched);
        self.reports.insert(
            subject.uid.clone(),
            Line {
                subject,
                version,
                watched,
                keys,
                digests,
            },
        );
    }

    pub(super) fn note_watched(&mut self, report: &Value) {
        self.note(report);
        if let Some(line) = self.reports.get_mut(report.name()) {
            line.watched = true;
        }
    }

    pub(super) fn forget(&mut self, uid: &str) -> Option<Subject> {
        self.reports.remove(uid).map(|line| line.subject)
    }

    /// The reports of one scope that we wrote before a list at `version`, and that came and went unseen by the watch.
    pub(super) fn never_watched(&self, namespaced: bool, version: u64) -> Vec<Str> {
        self.reports
            .iter()
            .filter(|(_, line)| !line.watched && line.version <= version)
            .filter(|(_, line)| line.subject.namespace.is_empty() != namespaced)
            .map(|(uid, _)| uid.clone())
            .collect()
    }

    pub(super) fn has(&self, uid: &str) -> bool {
        self.reports.contains_key(uid)
    }

    /// The keys for which the report says something else.
    pub(super) fn differing(&self, uid: &str, results: &Results) -> HashSet<Key> {
        let line = self.reports.get(uid);
        let stored = |key: &Key| line.and_then(|line| line.digests.get(line.keys.binary_search(key).ok()?).copied());
        let differs =
            |(key, results): &(&Key, &Vec<Value>)| stored(key) != (!results.is_empty()).then(|| digest(results));
        results.iter().filter(differs).map(|(key, _)| key.clone()).collect()
    }

    /// The removals that would rid one report of its stale results.
    pub(super) fn removals(&self, uid: &str, is_stale: impl Fn(&Key, &Subject) -> bool) -> Results {
        let stale = self
            .reports
            .get(uid)
            .into_iter()
            .flat_map(|line| line.keys.iter().filter(|key| is_stale(key, &line.subject)));
        stale.map(|key| (key.clone(), Vec::new())).collect()
    }

    /// The subjects whose reports have stale results.
    pub(super) fn stale(&mut self, is_stale: impl Fn(&Key, &Subject) -> bool) -> Vec<Subject> {
        self.key_lists.retain(|keys| Arc::strong_count(keys) > 1);
        let stale = self
            .reports
            .values()
            .filter(|line| line.keys.iter().any(|key| is_stale(key, &line.subject)));
        stale.map(|line| line.subject.clone()).collect()
    }
}

fn digest(results: &[Value]) -> u64 {
    let mut hasher = DefaultHasher::new();
    results
        .iter()
        .for_each(|result| result::content(result).hash(&mut hasher));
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
        let mut ledger = Ledger::default();
        ledger.note(&report("10", "pass"));
        ledger.note(&report("9", "fail"));
        let differing = |status| ledger.differing("1", &result::stored(&report("11", status))).len();
        assert_eq!([differing("pass"), differing("fail")], [0, 1]);
    }
}
