//! The cluster's policies and exceptions, each compiled once, when it arrives.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use futures::{FutureExt, StreamExt};
use parking_lot::Mutex;
use pintle_policy::matcher::{ApiType, TypePattern};
use pintle_policy::{Action, Exception, Id, Kind, Policy, PolicySet};
use pintle_value::{Str, Value};
use tokio::sync::watch;

use crate::staleness::Staleness;
use crate::watch::Event;
use crate::{Client, Discovery, Error, Mirror, Options, Query, types};

/// The most deleted policies whose last version is kept.
const REMEMBERED_DELETIONS: usize = 1_000;
const PAUSE_FOR_100_POLICIES: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

/// The current policies. Readers get an immutable snapshot, which is swapped whole.
#[derive(Clone)]
pub struct Policies {
    client: Client,
    set: watch::Sender<Arc<PolicySet>>,
    statuses: watch::Sender<HashMap<Id, Value>>,
    deleted: Arc<Mutex<VecDeque<Value>>>,
}

impl Policies {
    pub(crate) fn new(client: &Client) -> Self {
        Self {
            client: client.unthrottled(),
            set: <_>::default(),
            statuses: <_>::default(),
            deleted: <_>::default(),
        }
    }

    pub fn current(&self) -> Arc<PolicySet> {
        Arc::clone(&self.set.borrow())
    }

    /// Tells of each new snapshot. A policy that has not changed is the same `Arc` in both, and a change of status
    /// alone makes no new snapshot.
    pub fn subscribe(&self) -> watch::Receiver<Arc<PolicySet>> {
        self.set.subscribe()
    }

    /// A policy's status as last seen, which may be newer than the one in its source.
    pub fn status(&self, id: &Id) -> Value {
        self.statuses.borrow().get(id).cloned().unwrap_or_default()
    }

    /// Tells when any policy's status has changed.
    pub fn subscribe_status(&self) -> watch::Receiver<HashMap<Id, Value>> {
        self.statuses.subscribe()
    }

    /// Reads a policy that the watch has not brought yet, as a set of its own with the current exceptions. The set
    /// is empty if there is no such policy.
    pub async fn look_up(&self, id: &Id) -> Result<PolicySet, Error> {
        let document = self.client.get(&id.kind.into(), &id.namespace, &id.name).await?;
        let policy = document.as_ref().and_then(Policy::compile).map(Arc::new);
        Ok(self.current().with_policies(policy.into_iter().collect()))
    }

    /// The very last version of a deleted policy that synchronized objects, as a set of its own. `None` unless a watch
    /// of this process showed the deletion itself.
    pub fn deleted(&self, uid: &str) -> Option<PolicySet> {
        let policy = self
            .deleted
            .lock()
            .iter()
            .find(|document| document.uid() == uid)
            .and_then(Policy::compile)?;
        Some(PolicySet::new(vec![Arc::new(policy)], Vec::new()))
    }

    /// A deletion that a list found out has no `spec`.
    fn note_deletion(&self, document: &Value) {
        if Kind::of(document).is_none() {
            return;
        }
        let set = self.current();
        let mut rules = set
            .policies()
            .iter()
            .filter(|it| it.source.uid() == document.uid())
            .flat_map(|it| &it.rules);
        if !document["spec"].is_null()
            && rules.any(|rule| matches!(&rule.action, Action::Generate(it) if it.synchronize))
        {
            let mut deleted = self.deleted.lock();
            deleted.truncate(REMEMBERED_DELETIONS - 1);
            deleted.push_front(document.clone());
        }
    }

    pub(crate) fn publish(&self, Update { set, statuses }: Update) {
        self.statuses.send_if_modified(|known| {
            let mut is_modified = false;
            for (id, status) in statuses {
                let before = match &status {
                    Some(status) => known.insert(id, status.clone()),
                    None => known.remove(&id),
                };
                is_modified |= before != status;
            }
            is_modified
        });
        if let Some(set) = set {
            self.set.send_replace(Arc::new(set));
        }
    }
}

/// What the watches have brought.
pub(crate) struct Update {
    /// `None` if nothing but statuses changed.
    pub(crate) set: Option<PolicySet>,
    /// The status of each policy whose document has changed, or `None` if it is gone.
    statuses: Vec<(Id, Option<Value>)>,
}

/// An object's API group, kind, namespace and name.
type ObjectKey = [Str; 4];
/// The latest version of each document that has changed since the last load, and whether it has been deleted.
type Pending = BTreeMap<ObjectKey, (Value, bool)>;

fn key(document: &Value) -> ObjectKey {
    [
        document.gvk().group,
        document.kind().into(),
        document.namespace().into(),
        document.name().into(),
    ]
}

/// Watches the documents, and compiles those that have changed.
pub(crate) struct Loader {
    /// The watches of policies and exceptions, which put what they see in `pending`.
    documents: Vec<Mirror<()>>,
    pending: Arc<Mutex<Pending>>,
    bindings: Vec<Mirror>,
    changes: Vec<watch::Receiver<bool>>,
    compiled: Compiled,
}

impl Loader {
    pub(crate) fn start(client: &Client, discovery: &Discovery, options: &Options, known: &Policies) -> Self {
        let staleness = Staleness::new(&options.metrics);
        let watch = |api: &ApiType, namespace: &str| {
            crate::watch::watch(client, api, namespace, Query::default()).inspect(staleness.observer())
        };
        let mirror = |api: &ApiType, namespace: &str| {
            Mirror::of_events(api, watch(api, namespace).boxed(), |document, _| document)
        };
        // Kubernetes' own kinds are in whatever version this cluster has, if it has them at all.
        let native = |kind: &str| discovery.types(&TypePattern::kind("admissionregistration.k8s.io/*", kind));
        let api = |kind: &Kind| {
            if kind.is_native() {
                native(kind.name)
            } else {
                vec![ApiType::from(*kind)]
            }
        };
        let binding_types = options
            .kinds
            .iter()
            .filter(|kind| kind.is_native())
            .flat_map(|kind| native(&format!("{kind}Binding")));
        let pending = Arc::<Mutex<Pending>>::default();
        let follow = |api: ApiType, namespace: &str| {
            let known = known.clone();
            let deletions = Arc::clone(&pending);
            let writes = Arc::clone(&pending);
            let events = watch(&api, namespace).inspect(move |event| {
                if let Event::Deleted(document) = event {
                    known.note_deletion(document);
                    deletions.lock().insert(key(document), (document.clone(), true));
                }
            });
            Mirror::of_events(&api, events.boxed(), move |document, _| {
                writes.lock().insert(key(&document), (document, false));
            })
        };
        let mut documents: Vec<_> = options.kinds.iter().flat_map(api).map(|api| follow(api, "")).collect();
        if let Some(namespace) = &options.exceptions {
            documents.extend(types::exceptions().map(|api| follow(api, namespace)));
        }
        let bindings: Vec<_> = binding_types.map(|api| mirror(&api, "")).collect();
        let changes = documents.iter().map(Mirror::subscribe);
        let changes = changes.chain(bindings.iter().map(Mirror::subscribe)).collect();
        Self {
            documents,
            pending,
            bindings,
            changes,
            compiled: Compiled {
                has_one_exception_namespace: options.exceptions.as_ref().is_some_and(|it| !it.is_empty()),
                ..Compiled::default()
            },
        }
    }

    /// Waits until every kind has been listed.
    pub(crate) async fn synced(&self) {
        futures::future::join_all(self.documents.iter().map(Mirror::synced)).await;
        futures::future::join_all(self.bindings.iter().map(Mirror::synced)).await;
    }

    /// Waits for a change since the last load.
    pub(crate) async fn changed(&mut self) {
        let changes = self.changes.iter_mut().map(|change| change.changed().map(drop).boxed());
        futures::future::select_all(changes.chain([std::future::pending().boxed()])).await;
    }

    /// `current` is the set of the last load.
    pub(crate) fn load(&mut self, current: &PolicySet) -> Update {
        self.changes.iter_mut().for_each(watch::Receiver::mark_unchanged);
        let pending = std::mem::take(&mut *self.pending.lock());
        let bindings = self.bindings.iter().flat_map(Mirror::all).collect();
        self.compiled.update(current, pending, bindings)
    }

    /// How long to let further changes gather after a load.
    pub(crate) fn pause(&self) -> Duration {
        self.compiled.pause(&self.pending.lock())
    }
}

/// The members of the current set, by their names.
#[derive(Default)]
struct Compiled {
    policies: BTreeMap<Id, Arc<Policy>>,
    exceptions: HashMap<ObjectKey, Arc<Exception>>,
    /// The bindings that Kubernetes' own policies were compiled with.
    bindings: Vec<Value>,
    has_one_exception_namespace: bool,
}

impl Compiled {
    fn update(&mut self, current: &PolicySet, pending: Pending, bindings: Vec<Value>) -> Update {
        let mut have_policies_changed = self.rebind(bindings);
        let mut statuses = Vec::new();
        let mut set = None;
        for (key, (document, is_deleted)) in pending {
            let id = Id::of(&document);
            let stored = if is_deleted { None } else { Some(&document) };
            match id {
                Some(id) => {
                    have_policies_changed |= self.update_policy(&id, stored);
                    statuses.push((id, stored.map(|stored| stored["status"].clone())));
                }
                None if is_equivalent(self.exceptions.get(&key).map(|it| &it.source), stored) => {}
                None => self.update_exception(key, stored, set.get_or_insert_with(|| current.clone())),
            }
        }
        if have_policies_changed {
            let policies = self.policies.values().cloned().collect();
            set = Some(set.as_ref().unwrap_or(current).with_policies(policies));
        }
        Update { set, statuses }
    }

    /// Controllers look at every policy in each new snapshot, so the pause in a run of changes grows with their number.
    /// There is none unless another change is waiting, or the leader could mark a policy Ready that is not in force here.
    fn pause(&self, pending: &Pending) -> Duration {
        let is_change = |(key, (document, is_deleted)): (&ObjectKey, &(Value, bool))| {
            let known = match Id::of(document) {
                Some(id) => self.policies.get(&id).map(|it| &it.source),
                None => self.exceptions.get(key).map(|it| &it.source),
            };
            *is_deleted || !is_equivalent(known, Some(document))
        };
        if !pending.iter().any(is_change) {
            return Duration::ZERO;
        }
        let hundreds = self.policies.len() / 100;
        PAUSE_FOR_100_POLICIES
            .saturating_mul(hundreds.try_into().unwrap_or(u32::MAX))
            .min(LONGEST_PAUSE)
    }

    /// Gives whether any policy was compiled again.
    fn rebind(&mut self, bindings: Vec<Value>) -> bool {
        if bindings == self.bindings {
            return false;
        }
        self.bindings = bindings;
        let mut is_changed = false;
        for policy in self.policies.values_mut().filter(|policy| policy.id.kind.is_native()) {
            if let Some(rebound) = Policy::compile_bound(&policy.source, &self.bindings) {
                *policy = Arc::new(rebound);
                is_changed = true;
            }
        }
        is_changed
    }

    /// Gives whether the policy has changed.
    fn update_policy(&mut self, id: &Id, stored: Option<&Value>) -> bool {
        if is_equivalent(self.policies.get(id).map(|policy| &policy.source), stored) {
            return false;
        }
        match stored.and_then(|stored| Policy::compile_bound(stored, &self.bindings)) {
            Some(policy) => self.policies.insert(id.clone(), Arc::new(policy)),
            None => self.policies.remove(id),
        };
        true
    }

    fn update_exception(&mut self, key: ObjectKey, stored: Option<&Value>, set: &mut PolicySet) {
        if let Some(old) = self.exceptions.remove(&key) {
            set.remove_exception(old);
        }
        if let Some(mut new) = stored.and_then(Exception::compile) {
            new.covers_all_namespaces |= self.has_one_exception_namespace;
            let new = Arc::new(new);
            set.add_exception(Arc::clone(&new));
            self.exceptions.insert(key, new);
        }
    }
}

/// Labels and annotations bear on a policy, and do not move its generation. `None` stands for no document.
fn is_equivalent(old: Option<&Value>, new: Option<&Value>) -> bool {
    let (Some(old), Some(new)) = (old, new) else {
        return old.is_none() && new.is_none();
    };
    old.uid() == new.uid()
        && old.generation() == new.generation()
        && old.labels() == new.labels()
        && old.annotations() == new.annotations()
}

#[cfg(test)]
mod tests {
    use pintle_value::json;

    use super::*;

    #[test]
    fn only_a_changed_document_is_compiled_again() {
        let mut compiled = Compiled::default();
        let mut load = |current: &PolicySet, kind: &str, (name, uid, generation), is_deleted| {
            let metadata = json!({ "name": name, "uid": uid, "generation": generation });
            let document = json!({ "apiVersion": "kyverno.io/v2", "kind": kind, "metadata": metadata });
            compiled
                .update(current, [(key(&document), (document, is_deleted))].into(), Vec::new())
                .set
        };
        let one = load(&PolicySet::default(), "ClusterPolicy", ("a", "1", 1), false).unwrap();
        assert!(load(&one, "ClusterPolicy", ("a", "1", 1), false).is_none());
        let two = load(&one, "ClusterPolicy", ("b", "2", 1), false).unwrap();
        let recreated = load(&two, "ClusterPolicy", ("b", "3", 1), false).unwrap();
        assert_eq!(
            [0, 1].map(|at| Arc::ptr_eq(&two.policies()[at], &recreated.policies()[at])),
            [true, false]
        );

        let added = load(&recreated, "PolicyException", ("a", "4", 1), false).unwrap();
        let edited = load(&added, "PolicyException", ("a", "4", 2), false).unwrap();
        assert!(edited.shares_policies_with(&recreated));
        assert_eq!(
            Vec::from_iter(edited.exceptions().iter().map(|it| it.source.generation())),
            [2]
        );
        let without_exception = load(&edited, "PolicyException", ("a", "4", 2), true).unwrap();
        let without_policy = load(&without_exception, "ClusterPolicy", ("a", "1", 1), true).unwrap();
        assert_eq!(
            (without_policy.policies().len(), without_policy.exceptions().len()),
            (1, 0)
        );
    }

    #[test]
    fn there_is_a_pause_only_while_another_change_is_waiting() {
        let pending = |numbers: std::ops::Range<usize>| -> Pending {
            let documents = numbers.map(|number| {
                let metadata = json!({ "name": number.to_string() });
                json!({ "apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy", "metadata": metadata })
            });
            documents.map(|it| (key(&it), (it, false))).collect()
        };
        let mut compiled = Compiled::default();
        compiled.update(&PolicySet::default(), pending(0..100), Vec::new());
        assert_eq!(compiled.pause(&Pending::new()), Duration::ZERO);
        // A write of the status brings a policy that is known already.
        assert_eq!(compiled.pause(&pending(99..100)), Duration::ZERO);
        assert_eq!(compiled.pause(&pending(99..101)), PAUSE_FOR_100_POLICIES);
    }
}
