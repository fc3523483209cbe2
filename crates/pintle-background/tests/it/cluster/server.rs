//! An API server's storage: versions, preconditions, lists and the log that watches read.

use std::collections::BTreeMap;

use pintle_background::Id;
use pintle_background::store::{Change, Error, Page, Query, Reason};
use pintle_value::Value;

/// Small, so that every list has several pages.
const PAGE: usize = 3;

#[derive(Default)]
pub(crate) struct Server {
    pub(crate) objects: BTreeMap<Id, Value>,
    /// The change that made revision `n` is at `n - 1`.
    pub(crate) log: Vec<Written>,
    /// Watches cannot start before this revision.
    pub(crate) compacted: usize,
    /// The rest of each list that was begun, as it was then.
    lists: Vec<(Vec<Value>, usize)>,
}

#[derive(Clone, Debug)]
pub(crate) struct Written {
    pub(crate) user: &'static str,
    pub(crate) id: Id,
    pub(crate) old: Option<Value>,
    pub(crate) new: Option<Value>,
}

impl Server {
    /// Stores `new`, provided that the object is still `old`.
    pub(crate) fn commit(&mut self, mut write: Written) -> Result<Value, Error> {
        let stored = self.objects.get(&write.id);
        if stored != write.old.as_ref() {
            let reason = if write.old.is_none() { Reason::AlreadyExists } else { Reason::Conflict };
            return Err(Error::new(reason, format!("{} has changed", write.id)));
        }
        if write.new == write.old {
            return Ok(write.new.into());
        }
        match &mut write.new {
            Some(new) => {
                new.set(&["metadata", "resourceVersion"], (self.log.len() + 1).to_string());
                self.objects.insert(write.id.clone(), new.clone())
            }
            None => self.objects.remove(&write.id),
        };
        let answer = write.new.clone().into();
        self.log.push(write);
        Ok(answer)
    }

    pub(crate) fn select(&self, query: &Query) -> Vec<Value> {
        self.objects.values().filter_map(|object| shown(query, object)).collect()
    }

    pub(crate) fn page(&mut self, query: &Query, token: &str) -> Result<Page, Error> {
        let (mut items, revision) = match token.parse::<usize>() {
            Ok(list) => std::mem::take(&mut self.lists[list]),
            Err(_) => (self.select(query), self.log.len()),
        };
        if revision < self.compacted {
            return Err(Error::new(Reason::Expired, "the continue token is too old"));
        }
        let rest = items.split_off(PAGE.min(items.len()));
        let next = if rest.is_empty() { String::new() } else { self.lists.len().to_string() };
        self.lists.extend((!rest.is_empty()).then_some((rest, revision)));
        Ok(Page { items, resource_version: revision.to_string().into(), next: next.into() })
    }

    /// The first change after `revision` that a watch sees, moving `revision` past it.
    pub(crate) fn next_change(&self, query: &Query, revision: &mut usize) -> Option<Change> {
        while let Some(Written { old, new, .. }) = self.log.get(*revision) {
            *revision += 1;
            match [old, new].map(|object| shown(query, object.as_ref()?)) {
                [_, Some(new)] => return Some(Change::Applied(new)),
                [Some(mut old), None] => {
                    old.set(&["metadata", "resourceVersion"], revision.to_string());
                    return Some(Change::Deleted(old));
                }
                [None, None] => {}
            }
        }
        None
    }
}

fn shown(query: &Query, object: &Value) -> Option<Value> {
    let holds = |term: &str| match term.split_once('=') {
        Some((key, value)) => object.labels()[key] == value,
        None => term.is_empty() || object.labels().get(term).is_some(),
    };
    let selected = object.kind() == query.kind.kind
        && (query.namespace.is_empty() || query.namespace == object.namespace())
        && (query.name.is_empty() || query.name == object.name())
        && query.labels.split(',').all(holds);
    let metadata = || Value::object(["apiVersion", "kind", "metadata"].map(|key| (key, &object[key])));
    selected.then(|| if query.metadata_only { metadata() } else { object.clone() })
}
