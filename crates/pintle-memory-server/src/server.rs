//! The stored objects, and reading them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;
use pintle_cluster::Error;
use pintle_policy::matcher::ApiType;
use pintle_value::{Str, Value};
use tokio::sync::mpsc::UnboundedReceiver;

use crate::collection::{Collection, Delivery, key_of};
use crate::types::Types;
use crate::{Filter, Scope, defaults, status, write};

/// Later than any resourceVersion that a source has given out.
const FIRST_REVISION_OVER_SOURCE: u64 = 1 << 60;

/// Where the objects come from that the server has not been given, such as a real cluster. It is never written to.
pub trait Source: Send + Sync {
    /// May give more than the scope holds. The server is locked meanwhile, and asks about each scope once.
    fn read(&self, api: &ApiType, scope: &Scope) -> Result<Vec<Value>, Error>;
}

pub struct Setup {
    pub clock: Box<dyn Fn() -> Timestamp + Send + Sync>,
    pub source: Option<Arc<dyn Source>>,
    /// Whether objects may be created in a namespace that has no Namespace object.
    pub implies_namespaces: bool,
}

pub struct Server {
    pub(crate) setup: Setup,
    pub(crate) types: Mutex<Types>,
    pub(crate) state: Mutex<State>,
}

#[derive(Default)]
pub(crate) struct State {
    /// By group and kind: an object is shown in the version in which it was stored.
    collections: BTreeMap<(Str, Str), Collection>,
    pub(crate) revision: u64,
    /// Lists and watches cannot go back before this revision.
    pub(crate) compacted: u64,
    /// How many UIDs have been handed out.
    pub(crate) uids: u64,
    page_size: Option<usize>,
    unread: BTreeSet<String>,
}

impl State {
    pub(crate) fn collection(&mut self, api: &ApiType) -> &mut Collection {
        self.collections
            .entry((api.group.clone(), api.kind.clone()))
            .or_default()
    }

    /// Gives the object with its new resourceVersion.
    pub(crate) fn store(&mut self, api: &ApiType, old: &Value, mut new: Value) -> Value {
        self.revision += 1;
        let revision = self.revision;
        if !new.is_null() {
            new.set(&["metadata", "resourceVersion"], revision.to_string());
        }
        self.collection(api).store(revision, old, &new);
        new
    }
}

impl Server {
    /// Serves no type yet.
    pub fn new(setup: Setup) -> Self {
        let revision = if setup.source.is_some() {
            FIRST_REVISION_OVER_SOURCE
        } else {
            1
        };
        Self {
            setup,
            types: Mutex::default(),
            state: Mutex::new(State {
                revision,
                ..State::default()
            }),
        }
    }

    /// Serves a resource or a subresource from now on. Of two versions, the one that came first is preferred.
    pub fn serve(&self, api: ApiType, listable: bool) {
        self.types.lock().add(api, listable);
    }

    /// Gives shorter pages than clients ask for, as a server may.
    pub fn limit_pages(&self, size: usize) {
        self.state.lock().page_size = Some(size);
    }

    pub fn now(&self) -> Timestamp {
        (self.setup.clock)()
    }

    /// The resourceVersion of the last write.
    pub fn revision(&self) -> u64 {
        self.state.lock().revision
    }

    /// What the source refused to show.
    pub fn unread(&self) -> Vec<String> {
        self.state.lock().unread.iter().cloned().collect()
    }

    /// Forgets the past: lists that are under way expire, and so do watches that have not caught up.
    pub fn compact(&self) {
        let mut state = self.state.lock();
        state.compacted = state.revision;
        state
            .collections
            .values_mut()
            .for_each(|collection| collection.log.clear());
    }

    /// Null if there is no such object.
    pub fn get(&self, api: &ApiType, namespace: &str, name: &str) -> Result<Value, Error> {
        if name.is_empty() || api.namespaced == namespace.is_empty() {
            return Ok(Value::Null);
        }
        let scope = Scope {
            namespace: namespace.into(),
            name: name.into(),
            ..Scope::default()
        };
        let mut state = self.state.lock();
        self.read_through(&mut state, api, &scope)?;
        Ok(state.collection(api).get(&(scope.namespace, scope.name)).clone())
    }

    /// By namespace and name.
    pub fn list(&self, api: &ApiType, scope: Scope) -> Result<Vec<Value>, Error> {
        let filter = Filter::new(scope)?;
        let mut state = self.state.lock();
        self.read_through(&mut state, api, &filter.scope)?;
        Ok(state.collection(api).select(&filter, u64::MAX, None, usize::MAX))
    }

    /// One page of a list, as its `metadata` and its items. A token is `revision/namespace/name`.
    pub(crate) fn page(
        &self,
        api: &ApiType,
        scope: Scope,
        token: &str,
        limit: Option<usize>,
    ) -> Result<(Value, Vec<Value>), Error> {
        let filter = Filter::new(scope)?;
        let mut state = self.state.lock();
        self.read_through(&mut state, api, &filter.scope)?;
        let (revision, after) = match *token.splitn(3, '/').collect::<Vec<_>>() {
            [""] => (state.revision, None),
            [revision, namespace, name] => (
                revision.parse().unwrap_or_default(),
                Some((namespace.into(), name.into())),
            ),
            _ => return Err(status::plain(400, "the continue token is not valid")),
        };
        if revision < state.compacted {
            let resumed = after.map(|(namespace, name): (Str, Str)| format!("{}/{namespace}/{name}", state.revision));
            return Err(status::expired(resumed));
        }
        let limit = limit.map_or(usize::MAX, |limit| limit.min(state.page_size.unwrap_or(limit)));
        let mut items = state
            .collection(api)
            .select(&filter, revision, after, limit.saturating_add(1));
        let mut metadata = Value::object([("resourceVersion", revision.to_string())]);
        if items.len() > limit {
            items.pop();
            let last = items.last().unwrap_or(Value::NULL);
            metadata.set(
                &["continue"],
                format!("{revision}/{}/{}", last.namespace(), last.name()),
            );
        }
        Ok((metadata, items))
    }

    pub(crate) fn watch(
        &self,
        api: &ApiType,
        scope: Scope,
        revision: u64,
    ) -> Result<UnboundedReceiver<Delivery>, Error> {
        let filter = Filter::new(scope)?;
        let mut state = self.state.lock();
        if revision < state.compacted {
            return Err(status::expired(None));
        }
        Ok(state.collection(api).watch(filter, revision))
    }

    fn read_through(&self, state: &mut State, api: &ApiType, scope: &Scope) -> Result<(), Error> {
        let Some(source) = &self.setup.source else {
            return Ok(());
        };
        let filled = state.collection(api).fill(&**source, api, scope);
        filled.inspect_err(|error| _ = state.unread.insert(format!("cannot read {}: {error}", api.plural)))
    }

    /// Stores an object without any check, keeping whatever UID and times it has.
    pub fn insert(&self, api: &ApiType, mut object: Value) -> Value {
        if !api.namespaced {
            object.unset(&["metadata", "namespace"]);
        }
        let object = write::stamp(self, api, defaults::complete(object, Value::NULL));
        let mut state = self.state.lock();
        let old = state.collection(api).get(&key_of(&object)).clone();
        state.store(api, &old, object)
    }

    /// Removes an object whatever its finalizers, as when their controllers are done.
    pub fn finalize(&self, api: &ApiType, object: &Value) {
        let mut state = self.state.lock();
        let stored = state.collection(api).get(&key_of(object)).clone();
        if stored.uid() == object.uid() {
            state.store(api, &stored, Value::Null);
        }
    }
}
