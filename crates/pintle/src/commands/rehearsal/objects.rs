//! The objects of a rehearsal: those read from the ground, overlaid with those written since. Null stands for none.

use std::collections::{BTreeMap, BTreeSet};

use parking_lot::Mutex;
use pintle_cluster::client::Change;
use pintle_engine::world::Error;
use pintle_offline::api::label_selector;
use pintle_policy::matcher::{ApiType, Selector};
use pintle_value::{Str, Value};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::Ground;

/// Later than any resource version that a cluster has given out.
const FIRST_REVISION: u64 = 1 << 60;
/// After this many reads of parts of a kind, all of it is listed.
const NARROW_READS: usize = 32;

/// Some objects of a kind. An empty field does not narrow it.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Scope {
    pub(super) namespace: Str,
    pub(super) name: Str,
    pub(super) labels: Str,
}

#[derive(Default)]
pub(super) struct Objects(Mutex<State>);

#[derive(Default)]
struct State {
    /// By group and kind: an object is shown in the version in which it was first read.
    shelves: BTreeMap<(Str, Str), Shelf>,
    writes: u64,
    unread: BTreeSet<String>,
}

#[derive(Default)]
struct Shelf {
    /// By namespace and name.
    objects: BTreeMap<(Str, Str), Value>,
    fetched: BTreeMap<Scope, Result<(), Error>>,
    /// The revision, the old and the new object of each write.
    log: Vec<(u64, Value, Value)>,
    watchers: Vec<(Filter, UnboundedSender<Change>)>,
}

struct Filter(Scope, Selector);

impl Objects {
    pub(super) fn revision(&self) -> u64 {
        FIRST_REVISION + self.0.lock().writes
    }

    /// What the ground refused to show.
    pub(super) fn unread(&self) -> Vec<String> {
        self.0.lock().unread.iter().cloned().collect()
    }

    /// Takes time linear in the objects of the scope's namespace, or of the kind if it has none.
    pub(super) fn select(&self, ground: &Ground, api: &ApiType, scope: &Scope) -> Result<Vec<Value>, Error> {
        let (filter, mut state) = (Filter::new(scope)?, self.0.lock());
        if ground.is_live()
            && let Err(error) = state.shelf(api).fill(ground, api, scope)
        {
            state.unread.insert(format!("cannot read {}: {error}", api.plural));
            return Err(error);
        }
        let is_placed = !api.namespaced || !scope.namespace.is_empty();
        let first = (scope.namespace.clone(), if is_placed { scope.name.clone() } else { Str::default() });
        let within = state.shelf(api).objects.range(first..).take_while(|((namespace, name), _)| {
            !is_placed || (*namespace == scope.namespace && (scope.name.is_empty() || *name == scope.name))
        });
        Ok(within.map(|(_, object)| object).filter(|object| filter.takes(object)).cloned().collect())
    }

    /// Stores `new` in place of `old`, gives it a resource version, and shows it to the watches.
    pub(super) fn commit(&self, api: &ApiType, old: &Value, mut new: Value) -> Value {
        let mut state = self.0.lock();
        state.writes += 1;
        let (revision, mut old) = (FIRST_REVISION + state.writes, old.clone());
        let subject = if new.is_null() { &mut old } else { &mut new };
        subject.set(&["metadata", "resourceVersion"], revision.to_string());
        let (key, shelf) = (place(subject), state.shelf(api));
        shelf.objects.insert(key, new.clone());
        shelf.watchers.retain(|(filter, sender)| filter.change(&old, &new).is_none_or(|it| sender.send(it).is_ok()));
        shelf.log.push((revision, old, new.clone()));
        new
    }

    /// The changes that follow a revision.
    pub(super) fn watch(&self, api: &ApiType, scope: &Scope, since: u64) -> Result<UnboundedReceiver<Change>, Error> {
        let (filter, (sender, receiver), mut state) = (Filter::new(scope)?, unbounded_channel(), self.0.lock());
        let Shelf { log, watchers, .. } = state.shelf(api);
        let missed = log.split_at(log.partition_point(|(revision, ..)| *revision <= since)).1;
        missed.iter().filter_map(|(_, old, new)| filter.change(old, new)).for_each(|change| _ = sender.send(change));
        watchers.retain(|(_, sender)| !sender.is_closed());
        watchers.push((filter, sender));
        Ok(receiver)
    }
}

impl State {
    fn shelf(&mut self, api: &ApiType) -> &mut Shelf {
        self.shelves.entry((api.group.clone(), api.kind.clone())).or_default()
    }
}

impl Shelf {
    /// Reads a scope from the ground, unless that has been tried.
    fn fill(&mut self, ground: &Ground, api: &ApiType, scope: &Scope) -> Result<(), Error> {
        let (all, namespace) = (Scope::default(), Scope { namespace: scope.namespace.clone(), ..Scope::default() });
        let has = |wider: &Scope| self.fetched.get(wider).is_some_and(Result::is_ok);
        if has(&all) || has(&namespace) {
            return Ok(());
        }
        let is_one_too_many = self.fetched.len() >= NARROW_READS && !self.fetched.contains_key(scope);
        if is_one_too_many && self.fetch(ground, api, &all).is_ok() {
            return Ok(());
        }
        self.fetch(ground, api, scope)
    }

    fn fetch(&mut self, ground: &Ground, api: &ApiType, scope: &Scope) -> Result<(), Error> {
        let read = || {
            for object in ground.fetch(api, scope)? {
                self.objects.entry(place(&object)).or_insert(object);
            }
            Ok(())
        };
        self.fetched.entry(scope.clone()).or_insert_with(read).clone()
    }
}

impl Filter {
    fn new(scope: &Scope) -> Result<Self, Error> {
        let selector = if scope.labels.is_empty() { Selector::default() } else { label_selector(&scope.labels)? };
        Ok(Self(scope.clone(), selector))
    }

    fn takes(&self, object: &Value) -> bool {
        let Self(Scope { namespace, name, .. }, selector) = self;
        !object.is_null()
            && (name.is_empty() || name == object.name())
            && (namespace.is_empty() || namespace == object.namespace())
            && selector.matches(object.labels())
    }

    fn change(&self, old: &Value, new: &Value) -> Option<Change> {
        if self.takes(new) {
            return Some(Change::Applied(new.clone()));
        }
        let mut gone = self.takes(old).then(|| old.clone())?;
        if !new.is_null() {
            gone.set(&["metadata", "resourceVersion"], new.resource_version());
        }
        Some(Change::Deleted(gone))
    }
}

fn place(object: &Value) -> (Str, Str) {
    (object.namespace().into(), object.name().into())
}
