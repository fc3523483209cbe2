//! The sources of one workload, as the caches have them now.

use std::collections::BTreeSet;
use std::sync::Arc;

use pintle_value::Str;

use super::Reloader;
use super::annotations::{Followed, Interest};
use super::baseline::Baseline;
use super::marks::variable;
use super::options::{CSI, IGNORE, MATCH, ReloadOptions};
use crate::Id;
use crate::annotated::{Change, HashedObject, sha1};

/// A Secret, ConfigMap or SecretProviderClass that a workload names or references.
pub(super) struct Source {
    pub(super) id: Id,
    /// `None` if it does not exist.
    pub(super) cached: Option<Arc<HashedObject>>,
    /// False if it is ignored, lacks `match` or is out of scope. What changes meanwhile never causes a restart.
    pub(super) is_followed: bool,
}

impl Source {
    /// A deleted source has the hash of no data.
    pub(super) fn hash(&self) -> Str {
        self.cached
            .as_ref()
            .map_or_else(|| sha1(Vec::new()), |cached| cached.hash.clone())
    }

    pub(super) fn change(&self) -> Option<&Change> {
        self.cached.as_ref()?.change.as_ref()
    }

    pub(super) fn variable(&self) -> Str {
        variable(&self.id.kind, &self.id.name)
    }
}

pub(super) fn of_workload(
    reloader: &Reloader<'_>,
    namespace: &str,
    followed: &Followed,
    baseline: &Baseline,
) -> Vec<Source> {
    let is_in_scope = is_selected(reloader, namespace);
    let mut sources = Vec::new();
    for id in candidates(reloader, namespace, followed, baseline) {
        let Some(interest) = followed.interest(&id) else {
            continue;
        };
        let cached = match id.api_version.as_str() {
            // A class never counts as deleted, because that would not change what Pods have mounted.
            CSI => Some(reloader.classes.lock().get(&id).unwrap_or_default()),
            _ => reloader.sources.get(&id),
        };
        let is_allowed = match &cached {
            Some(cached) => allows_restarts(cached, interest, reloader.options),
            None => baseline.was_followed(&id),
        };
        sources.push(Source {
            id,
            cached,
            is_followed: is_in_scope && is_allowed,
        });
    }
    sources
}

/// The sources that a workload references, those that fit its patterns, and those in its baseline.
fn candidates(reloader: &Reloader<'_>, namespace: &str, followed: &Followed, baseline: &Baseline) -> BTreeSet<Id> {
    let mut ids: BTreeSet<_> = followed.references(namespace).collect();
    for (kind, name) in baseline.sources() {
        if let Some(watched) = reloader.options.source_kinds().find(|watched| watched.kind == kind) {
            ids.insert(Id::new(watched.api_version, kind, namespace, name));
        }
    }
    if followed.has_patterns() {
        let named = reloader
            .sources
            .find(Some(namespace), |id, _| followed.interest(id).is_some());
        let classes = reloader.classes.lock().ids(namespace);
        ids.extend(named.iter().chain(&classes).map(|id| Id::clone(id)));
    }
    ids
}

/// Whether a namespace matches the operator's `namespaceSelector`.
fn is_selected(reloader: &Reloader<'_>, namespace: &str) -> bool {
    let selector = &reloader.options.namespace_selector;
    if selector.is_empty() {
        return true;
    }
    let cached = reloader.cx.api.cluster.namespaces().get("", namespace);
    cached.is_some_and(|namespace| selector.matches(namespace.unpack().labels()))
}

/// Whether a source's own annotations and labels let it restart a workload.
fn allows_restarts(source: &HashedObject, interest: Interest, options: &ReloadOptions) -> bool {
    let is_set = |key| options.annotation(&source.annotations, key) == Some("true");
    !is_set(IGNORE)
        && (interest == Interest::Always || is_set(MATCH))
        && options.source_selector.matches(&source.labels)
}
