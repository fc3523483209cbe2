//! The objects of one kind: those read from the source, overlaid with those written since. Null stands for none.

use std::collections::BTreeMap;
use std::ops::Bound;

use pintle_cluster::Error;
use pintle_cluster::client::Change;
use pintle_policy::matcher::ApiType;
use pintle_value::{Str, Value};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::Instant;

use crate::{Filter, Scope, Source};

/// After this many reads of parts of a kind, all of it is listed.
const NARROW_READS: usize = 32;

/// A namespace and a name.
pub(crate) type ObjectKey = (Str, Str);

/// A change on its way to a watch, with its revision and the time at which it was sent.
pub(crate) type Delivery = (u64, Instant, Change);

#[derive(Default)]
pub(crate) struct Collection {
    objects: BTreeMap<ObjectKey, Value>,
    /// The manifest that each object was last given by a server-side apply.
    pub(crate) applied: BTreeMap<ObjectKey, Value>,
    fetched: BTreeMap<Scope, Result<(), Error>>,
    /// The revision, the old and the new object of each write since the last compaction.
    pub(crate) log: Vec<(u64, Value, Value)>,
    /// By the name that they ask for, which is empty for most.
    watchers: BTreeMap<Str, Vec<(Filter, UnboundedSender<Delivery>)>>,
}

impl Collection {
    pub(crate) fn get(&self, key: &ObjectKey) -> &Value {
        self.objects.get(key).unwrap_or(Value::NULL)
    }

    /// The objects that follow a key, as they were at a revision. Takes time linear in the objects of the scope's
    /// namespace, or of the kind if it has none.
    pub(crate) fn select(&self, filter: &Filter, revision: u64, after: Option<ObjectKey>, limit: usize) -> Vec<Value> {
        let later = self.since(revision).iter().rev();
        let former: BTreeMap<_, _> = later
            .map(|(_, old, new)| (key_of(if old.is_null() { new } else { old }), old))
            .collect();
        let Scope { namespace, name, .. } = &filter.scope;
        let only = if namespace.is_empty() { "" } else { name.as_str() };
        let start = after.map_or_else(|| Bound::Included((namespace.clone(), only.into())), Bound::Excluded);
        let within = self.objects.range((start, Bound::Unbounded)).take_while(|(found, _)| {
            (namespace.is_empty() || found.0 == *namespace) && (only.is_empty() || found.1 == only)
        });
        let objects = within.map(|(key, object)| former.get(key).copied().unwrap_or(object));
        objects
            .filter(|object| filter.takes(object))
            .take(limit)
            .cloned()
            .collect()
    }

    /// Stores `new` in place of `old`, and shows it to the watches.
    pub(crate) fn store(&mut self, revision: u64, old: &Value, new: &Value) {
        let key = key_of(if new.is_null() { old } else { new });
        if new.is_null() {
            self.applied.remove(&key);
        }
        for name in ["", &key.1] {
            let Some(watchers) = self.watchers.get_mut(name) else {
                continue;
            };
            watchers.retain(|(filter, sender)| match filter.change(revision, old, new) {
                Some(change) => sender.send((revision, Instant::now(), change)).is_ok(),
                None => !sender.is_closed(),
            });
        }
        self.objects.insert(key, new.clone());
        self.log.push((revision, old.clone(), new.clone()));
    }

    /// The changes that follow a revision.
    pub(crate) fn watch(&mut self, filter: Filter, revision: u64) -> UnboundedReceiver<Delivery> {
        let (sender, receiver) = unbounded_channel();
        for (revision, old, new) in self.since(revision) {
            if let Some(change) = filter.change(*revision, old, new) {
                _ = sender.send((*revision, Instant::now(), change));
            }
        }
        self.watchers
            .entry(filter.scope.name.clone())
            .or_default()
            .push((filter, sender));
        receiver
    }

    fn since(&self, revision: u64) -> &[(u64, Value, Value)] {
        self.log
            .split_at(self.log.partition_point(|(written, ..)| *written <= revision))
            .1
    }

    /// Reads a scope from the source, unless that has been tried.
    pub(crate) fn fill(&mut self, source: &dyn Source, api: &ApiType, scope: &Scope) -> Result<(), Error> {
        let all = Scope::default();
        let namespace = Scope {
            namespace: scope.namespace.clone(),
            ..Scope::default()
        };
        let has = |wider: &Scope| self.fetched.get(wider).is_some_and(Result::is_ok);
        if has(&all) || has(&namespace) {
            return Ok(());
        }
        let is_one_too_many = self.fetched.len() >= NARROW_READS && !self.fetched.contains_key(scope);
        if is_one_too_many && self.fetch(source, api, &all).is_ok() {
            return Ok(());
        }
        self.fetch(source, api, scope)
    }

    fn fetch(&mut self, source: &dyn Source, api: &ApiType, scope: &Scope) -> Result<(), Error> {
        let read = || {
            for object in source.read(api, scope)? {
                self.objects.entry(key_of(&object)).or_insert(object);
            }
            Ok(())
        };
        self.fetched.entry(scope.clone()).or_insert_with(read).clone()
    }
}

pub(crate) fn key_of(object: &Value) -> ObjectKey {
    (object.namespace().into(), object.name().into())
}
