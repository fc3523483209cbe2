//! The cluster's policies and exceptions, each compiled once, when it arrives.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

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
        Ok(PolicySet::new(
            policy.into_iter().collect(),
            self.current().exceptions().to_vec(),
        ))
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
    fn note(&self, event: &Event) {
        let Event::Deleted(document) = event else { return };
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
        if *self.statuses.borrow() != statuses {
            self.statuses.send_replace(statuses);
        }
        if let Some(set) = set {
            self.set.send_replace(Arc::new(set));
        }
    }
}

/// What the watches have brought.
pub(crate) struct Update {
    /// `None` if nothing but statuses changed.
    pub(crate) set: Option<PolicySet>,
    statuses: HashMap<Id, Value>,
}

/// Watches the documents, and compiles those that have changed.
pub(crate) struct Loader {
    policies: Vec<Mirror>,
    bindings: Vec<Mirror>,
    exceptions: Vec<Mirror>,
    changes: Vec<watch::Receiver<bool>>,
    /// The bindings that the current set was compiled with.
    bound: Vec<Value>,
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
        let follow = |api: ApiType| {
            let known = known.clone();
            let events = watch(&api, "").inspect(move |event| known.note(event));
            Mirror::of_events(&api, events.boxed(), |document, _| document)
        };
        let policies: Vec<_> = options.kinds.iter().flat_map(api).map(follow).collect();
        let bindings: Vec<_> = binding_types.map(|api| mirror(&api, "")).collect();
        let exceptions: Vec<_> = options
            .exceptions
            .iter()
            .flat_map(|namespace| types::exceptions().map(|api| mirror(&api, namespace)))
            .collect();
        let changes = policies
            .iter()
            .chain(&bindings)
            .chain(&exceptions)
            .map(Mirror::subscribe)
            .collect();
        Self {
            policies,
            bindings,
            exceptions,
            changes,
            bound: Vec::new(),
        }
    }

    /// Waits until every kind has been listed.
    pub(crate) async fn synced(&self) {
        futures::future::join_all(
            self.policies
                .iter()
                .chain(&self.bindings)
                .chain(&self.exceptions)
                .map(Mirror::synced),
        )
        .await;
    }

    /// Waits for a change since the last load.
    pub(crate) async fn changed(&mut self) {
        let changes = self.changes.iter_mut().map(|change| change.changed().map(drop).boxed());
        futures::future::select_all(changes.chain([std::future::pending().boxed()])).await;
    }

    pub(crate) fn load(&mut self, current: &PolicySet) -> Update {
        self.changes.iter_mut().for_each(watch::Receiver::mark_unchanged);
        let all = |mirrors: &[Mirror]| mirrors.iter().flat_map(Mirror::all).collect::<Vec<_>>();
        let (documents, bindings) = (all(&self.policies), all(&self.bindings));
        let rebound = bindings != self.bound;
        let kept = current
            .policies()
            .iter()
            .filter(|policy| !(rebound && policy.id.kind.is_native()));
        let mut policies = refresh(
            &documents,
            kept,
            |policy| &policy.source,
            |it| Policy::compile_bound(it, &bindings),
        );
        policies.sort_by(|left, right| left.id.cmp(&right.id));
        let exceptions = refresh(
            &all(&self.exceptions),
            current.exceptions(),
            |exception| &exception.source,
            Exception::compile,
        );
        self.bound = bindings;
        let unchanged = same(&policies, current.policies()) && same(&exceptions, current.exceptions());
        Update {
            set: (!unchanged).then(|| PolicySet::new(policies, exceptions)),
            statuses: documents
                .iter()
                .filter_map(|it| Some((Id::of(it)?, it["status"].clone())))
                .collect(),
        }
    }
}

/// Compiles the documents, reusing what was compiled from an equivalent one.
fn refresh<'a, T: 'a>(
    documents: &[Value],
    compiled: impl IntoIterator<Item = &'a Arc<T>>,
    source: impl Fn(&T) -> &Value,
    compile: impl Fn(&Value) -> Option<T>,
) -> Vec<Arc<T>> {
    let by_uid: HashMap<Str, _> = compiled.into_iter().map(|it| (source(it).uid().into(), it)).collect();
    let refreshed = documents
        .iter()
        .filter_map(|document| match by_uid.get(document.uid()) {
            Some(old) if equivalent(source(old), document) => Some(Arc::clone(old)),
            _ => compile(document).map(Arc::new),
        });
    refreshed.collect()
}

/// Labels and annotations bear on a policy, and do not move its generation.
fn equivalent(old: &Value, new: &Value) -> bool {
    old.generation() == new.generation() && old.labels() == new.labels() && old.annotations() == new.annotations()
}

fn same<T>(left: &[Arc<T>], right: &[Arc<T>]) -> bool {
    left.iter().map(Arc::as_ptr).eq(right.iter().map(Arc::as_ptr))
}

#[cfg(test)]
mod tests {
    use pintle_value::json;

    use super::*;

    #[test]
    fn only_a_changed_document_is_compiled_again() {
        let document =
            |uid, generation, status| json!({"metadata": {"uid": uid, "generation": generation}, "status": status});
        let compile = |document: &Value| Some(document.clone());
        let before = refresh(
            &[document("a", 1, "new"), document("b", 1, "new")],
            [],
            |it| it,
            compile,
        );
        let after = refresh(
            &[document("a", 1, "ready"), document("b", 2, "new")],
            &before,
            |it| it,
            compile,
        );
        assert_eq!([0, 1].map(|at| Arc::ptr_eq(&before[at], &after[at])), [true, false]);
    }
}
