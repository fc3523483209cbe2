//! The policies in force in a rehearsal, which follow what is written to it.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use pintle_background::Id;
use pintle_cluster::types;
use pintle_policy::{Exception, Kind, Policy, PolicySet};
use pintle_value::{Str, Value};
use rayon::prelude::*;
use tokio::sync::watch;

pub(crate) struct Policies {
    /// The namespace whose exceptions count, which is empty for all; `None` if none does.
    exceptions: Option<Str>,
    /// What was written since the set was last published. Null for what was deleted.
    written: Mutex<BTreeMap<Id, Value>>,
    set: watch::Sender<Arc<PolicySet>>,
}

/// Kubernetes' own admission policies are not Pintle's to enforce, and do not count.
pub(crate) fn is_policy_or_exception(object: &Value) -> bool {
    let is_exception =
        || types::exceptions().iter().any(|it| it.kind == object.kind() && it.group == object.gvk().group);
    Kind::of(object).map_or_else(is_exception, |kind| !kind.is_native())
}

impl Policies {
    pub(super) fn new(exceptions: Option<Str>) -> Self {
        Self { exceptions, written: Mutex::default(), set: watch::Sender::default() }
    }

    /// A policy or an exception that has not changed is the same `Arc` in every set.
    pub(crate) fn current(&self) -> Arc<PolicySet> {
        Arc::clone(&self.set.borrow())
    }

    pub(super) fn subscribe(&self) -> watch::Receiver<Arc<PolicySet>> {
        self.set.subscribe()
    }

    /// Takes note of a write, of whatever kind.
    pub(super) fn observe(&self, old: &Value, new: &Value) {
        let subject = if new.is_null() { old } else { new };
        if is_policy_or_exception(subject) {
            self.written.lock().insert(Id::of(subject), new.clone());
        }
    }

    pub(super) fn publish(&self) {
        let (written, current) = (std::mem::take(&mut *self.written.lock()), self.current());
        if written.is_empty() {
            return;
        }
        let is_kept = |source: &Value| !written.contains_key(&Id::of(source));
        let mut policies: Vec<_> = current.policies().iter().filter(|it| is_kept(&it.source)).cloned().collect();
        policies.par_extend(written.par_iter().filter_map(|(_, it)| Policy::compile(it).map(Arc::new)));
        policies.sort_by(|left, right| left.id.cmp(&right.id));
        let counts =
            |it: &&Value| self.exceptions.as_ref().is_some_and(|only| only.is_empty() || only == it.namespace());
        let added = written.values().filter(counts).filter_map(Exception::compile).map(Arc::new);
        let exceptions = current.exceptions().iter().filter(|it| is_kept(&it.source)).cloned().chain(added);
        self.set.send_replace(Arc::new(PolicySet::new(policies, exceptions.collect())));
    }
}
