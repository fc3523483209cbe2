//! Which rules run on which types.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use pintle_cluster::discovery::Served;
use pintle_policy::matcher::{ApiType, Operation};
use pintle_policy::{Entry, PolicySet};

use crate::Options;
use crate::options::{covers, is_reportable};
use crate::report::Subject;
use crate::result::Key;

#[derive(Default)]
pub(super) struct Plan {
    /// Each type in one version.
    pub(super) types: BTreeMap<ApiType, Arc<[Entry]>>,
    /// The keys whose results only scans write.
    scanned: HashSet<Key>,
    /// The keys whose results may also come from admission or background work.
    recorded: HashSet<Key>,
    scanned_by_type: Vec<(ApiType, HashSet<Key>)>,
}

impl Plan {
    /// `served` has each group's preferred version first.
    pub(super) fn new(set: &PolicySet, served: &[Served], options: &Options) -> Self {
        let mut plan = Self::default();
        for entry @ Entry { policy, rule, .. } in
            set.entries().iter().filter(|it| options.reports(&it.policy, &it.rule))
        {
            let always_on_create =
                entry.coverage.iter().all(|it| it.operations.is_none_or(|it| it.has(Operation::Create)));
            let keys =
                if options.scans(policy, rule) && always_on_create { &mut plan.scanned } else { &mut plan.recorded };
            keys.insert(Key::of(policy, rule));
        }
        let scanned: Vec<_> = set.entries().iter().filter(|entry| options.scans(&entry.policy, &entry.rule)).collect();
        let mut taken = HashSet::new();
        for Served { api, .. } in
            served.iter().filter(|it| is_reportable(&it.api) && it.supports("list") && it.supports("watch"))
        {
            // A rule that names only another version of the type gets a scan of its own, in that version.
            let first = |entry: &&&Entry| {
                covers(entry, api, Operation::Create) && taken.insert((&api.group, &api.kind, Arc::as_ptr(&entry.rule)))
            };
            let entries: Arc<[Entry]> = scanned.iter().filter(first).map(|entry| (*entry).clone()).collect();
            if !entries.is_empty() {
                plan.scanned_by_type
                    .push((api.clone(), entries.iter().map(|it| Key::of(&it.policy, &it.rule)).collect()));
                plan.types.insert(api.clone(), entries);
            }
        }
        plan
    }

    /// Whether a stored result's rule is gone, or no longer applies to the subject's type.
    pub(super) fn is_stale(&self, key: &Key, subject: &Subject) -> bool {
        let in_scan = || self.scanned_by_type.iter().any(|(api, keys)| subject.is(api) && keys.contains(key));
        !(self.recorded.contains(key) || (self.scanned.contains(key) && in_scan()))
    }
}

/// The rules of the policies that are new or changed, or whose exceptions have changed.
pub(super) fn changed(before: &[Entry], after: &[Entry]) -> Vec<Entry> {
    let identity =
        |entry: &Entry| (Arc::as_ptr(&entry.rule), entry.exceptions.iter().map(Arc::as_ptr).collect::<Vec<_>>());
    let known: HashSet<_> = before.iter().map(identity).collect();
    whole_policies(after, |entry| !known.contains(&identity(entry)))
}

/// All rules of the policies that have such a rule. They run together, since one may end the policy or share a key.
pub(super) fn whole_policies(entries: &[Entry], wanted: impl Fn(&Entry) -> bool) -> Vec<Entry> {
    let policies = entries.chunk_by(|left, right| Arc::ptr_eq(&left.policy, &right.policy));
    policies.filter(|rules| rules.iter().any(&wanted)).flatten().cloned().collect()
}
