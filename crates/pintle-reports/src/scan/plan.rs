//! Which rules run on which types.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use pintle_cluster::discovery::ApiResource;
use pintle_policy::matcher::{ApiType, Operation};
use pintle_policy::{Action, Entry, PolicySet};
use pintle_value::Str;

use crate::Options;
use crate::options::{covers, is_reportable};
use crate::report::Scope;
use crate::result::Key;

#[derive(Default)]
pub(super) struct ScanPlan {
    /// Each type in one version.
    pub(super) types: BTreeMap<ApiType, Arc<[Entry]>>,
    /// The keys whose results only scans write.
    scanned: HashSet<Key>,
    /// The keys whose results may also come from admission or background work, each with its rules.
    recorded: HashMap<Key, Vec<Entry>>,
    /// By kind, in all versions and with their subresources.
    served: HashMap<Str, Vec<ApiType>>,
    scanned_by_type: Vec<(ApiType, HashSet<Key>)>,
}

impl ScanPlan {
    /// `served` has each group's preferred version first.
    pub(super) fn new(set: &PolicySet, served: &[ApiResource], options: &Options) -> Self {
        let mut plan = Self::default();
        for entry @ Entry { policy, rule, .. } in
            set.entries().iter().filter(|it| options.reports(&it.policy, &it.rule))
        {
            let always_on_create = entry
                .coverage
                .iter()
                .all(|it| it.operations.is_none_or(|it| it.has(Operation::Create)));
            if options.scans(policy, rule) && always_on_create {
                plan.scanned.insert(Key::of(policy, rule));
            } else {
                plan.recorded
                    .entry(Key::of(policy, rule))
                    .or_default()
                    .push(entry.clone());
            }
        }
        for ApiResource { api, .. } in served {
            plan.served.entry(api.kind.clone()).or_default().push(api.clone());
        }
        let scanned: Vec<_> = set
            .entries()
            .iter()
            .filter(|entry| options.scans(&entry.policy, &entry.rule))
            .collect();
        let mut taken = HashSet::new();
        for ApiResource { api, .. } in served
            .iter()
            .filter(|it| is_reportable(&it.api) && it.supports("list") && it.supports("watch"))
        {
            // A rule that names only another version of the type gets a scan of its own, in that version.
            let first = |entry: &&&Entry| {
                covers(entry, api, Operation::Create) && taken.insert((&api.group, &api.kind, Arc::as_ptr(&entry.rule)))
            };
            let entries: Arc<[Entry]> = scanned.iter().filter(first).map(|entry| (*entry).clone()).collect();
            if !entries.is_empty() {
                plan.scanned_by_type.push((
                    api.clone(),
                    entries.iter().map(|it| Key::of(&it.policy, &it.rule)).collect(),
                ));
                plan.types.insert(api.clone(), entries);
            }
        }
        plan
    }

    /// Whether a stored result's rule is gone, or no longer applies to the object's type.
    pub(super) fn is_stale(&self, key: &Key, scope: &Scope) -> bool {
        let in_scan = || {
            self.scanned_by_type
                .iter()
                .any(|(api, keys)| scope.is(api) && keys.contains(key))
        };
        !(self.may_be_recorded(key, scope) || (self.scanned.contains(key) && in_scan()))
    }

    /// No scan would restore such a result, so it stays while discovery does not show the object's type.
    fn may_be_recorded(&self, key: &Key, scope: &Scope) -> bool {
        let Some(entries) = self.recorded.get(key) else {
            return false;
        };
        let mut types = self
            .served
            .get(&scope.kind)
            .into_iter()
            .flatten()
            .filter(|api| scope.is(api))
            .peekable();
        types.peek().is_none() || types.any(|api| entries.iter().any(|entry| reports_on(entry, api)))
    }
}

/// Whether a rule can have a result for an object of this type, as its trigger or as a MutatingPolicy's target.
fn reports_on(entry: &Entry, api: &ApiType) -> bool {
    let is_target = match &entry.rule.action {
        Action::MutateExisting(mutation) if !entry.policy.id.kind.has_named_rules() => {
            mutation.targets.is_empty() || mutation.targets.iter().any(|types| types.matches(api))
        }
        _ => false,
    };
    is_target || entry.coverage.iter().any(|coverage| coverage.types.matches(api))
}

/// The rules of the policies that are new or changed, or whose exceptions have changed.
fn changed(before: &[Entry], after: &[Entry]) -> Vec<Entry> {
    let identity = |entry: &Entry| {
        (
            Arc::as_ptr(&entry.rule),
            entry.exceptions.iter().map(Arc::as_ptr).collect::<Vec<_>>(),
        )
    };
    let known: HashSet<_> = before.iter().map(identity).collect();
    whole_policies(after, |entry| !known.contains(&identity(entry)))
}

/// The rules that still need a pass after a type's rules have gone from `before` to `after`: those of `due` that remain,
/// and those that are new or changed.
pub(super) fn updated(due: &[Entry], before: &[Entry], after: &[Entry]) -> Vec<Entry> {
    let up_to_date = changed(due, before);
    changed(&up_to_date, after)
}

/// All rules of the policies that have such a rule. They run together, since one may end the policy or share a key.
pub(super) fn whole_policies(entries: &[Entry], wanted: impl Fn(&Entry) -> bool) -> Vec<Entry> {
    let policies = entries.chunk_by(|left, right| Arc::ptr_eq(&left.policy, &right.policy));
    policies
        .filter(|rules| rules.iter().any(&wanted))
        .flatten()
        .cloned()
        .collect()
}

#[cfg(test)]
mod tests {
    use pintle_policy::Policy;
    use pintle_value::json;

    use super::*;

    fn policy(name: &str) -> Arc<Policy> {
        let rule =
            json!({"name": "r", "match": {"any": [{"resources": {"kinds": ["Secret"]}}]}, "validate": {"deny": {}}});
        let document = json!({
            "apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy", "metadata": {"name": name}, "spec": {"rules": [rule]},
        });
        Arc::new(Policy::compile(&document).unwrap())
    }

    fn rules(policies: &[&Arc<Policy>]) -> Vec<Entry> {
        PolicySet::new(policies.iter().copied().cloned().collect(), Vec::new())
            .entries()
            .to_vec()
    }

    #[test]
    fn a_running_pass_takes_up_new_rules_and_drops_deleted_ones() {
        let [added, deleted, running, untouched] = ["added", "deleted", "running", "untouched"].map(policy);
        let rest = updated(
            &rules(&[&deleted, &running]),
            &rules(&[&deleted, &running, &untouched]),
            &rules(&[&added, &running, &untouched]),
        );
        let names: Vec<_> = rest.iter().map(|entry| entry.policy.id.name.as_str()).collect();
        assert_eq!(names, ["added", "running"]);
    }
}
