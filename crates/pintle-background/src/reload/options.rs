//! The operator's settings for restarts by annotation.

use std::collections::{BTreeMap, BTreeSet};

use pintle_policy::matcher::Selector;
use pintle_value::{Gvk, Str, Value, json};

use crate::Id;
use crate::api::Selection;
use crate::hash::short_hash;

pub(super) const AUTO: &str = "reloader.stakater.com/auto";
pub(super) const SEARCH: &str = "reloader.stakater.com/search";
pub(super) const MATCH: &str = "reloader.stakater.com/match";
pub(super) const IGNORE: &str = "reloader.stakater.com/ignore";
pub(super) const ROLLOUT_STRATEGY: &str = "reloader.stakater.com/rollout-strategy";
pub(super) const PAUSE_PERIOD: &str = "deployment.reloader.stakater.com/pause-period";
pub(super) const PAUSED_AT: &str = "deployment.reloader.stakater.com/paused-at";

pub(super) const CSI: &str = "secrets-store.csi.x-k8s.io/v1";

/// A kind of source, and the annotations about it.
pub(super) struct SourceKind {
    pub(super) api_version: &'static str,
    pub(super) kind: &'static str,
    pub(super) auto: &'static str,
    pub(super) named: &'static str,
    pub(super) excluded: &'static str,
}

static SOURCE_KINDS: [SourceKind; 3] = [
    SourceKind {
        api_version: "v1",
        kind: "Secret",
        auto: "secret.reloader.stakater.com/auto",
        named: "secret.reloader.stakater.com/reload",
        excluded: "secrets.exclude.reloader.stakater.com/reload",
    },
    SourceKind {
        api_version: "v1",
        kind: "ConfigMap",
        auto: "configmap.reloader.stakater.com/auto",
        named: "configmap.reloader.stakater.com/reload",
        excluded: "configmaps.exclude.reloader.stakater.com/reload",
    },
    SourceKind {
        api_version: CSI,
        kind: "SecretProviderClass",
        auto: "secretproviderclass.reloader.stakater.com/auto",
        named: "secretproviderclass.reloader.stakater.com/reload",
        excluded: "secretproviderclasses.exclude.reloader.stakater.com/reload",
    },
];

const WORKLOAD_KINDS: [(&str, &str); 6] = [
    ("apps/v1", "Deployment"),
    ("apps/v1", "StatefulSet"),
    ("apps/v1", "DaemonSet"),
    ("batch/v1", "CronJob"),
    ("batch/v1", "Job"),
    ("argoproj.io/v1alpha1", "Rollout"),
];

#[derive(Clone, Debug)]
pub struct ReloadOptions {
    pub strategy: Strategy,
    /// Whether a workload without an `auto` annotation follows the sources that it references.
    pub auto_all: bool,
    pub on_create: bool,
    pub on_delete: bool,
    /// The only namespaces that are watched; all if empty.
    pub namespaces: Vec<Str>,
    pub ignored_namespaces: Vec<Str>,
    pub namespace_selector: Selector,
    pub source_selector: Selector,
    /// The kinds of source and of workload that are not watched.
    pub ignored_kinds: Vec<&'static str>,
    /// For each of Reloader's annotations that the operator has renamed, the key to use instead.
    pub renamed: BTreeMap<Str, Str>,
}

/// What is written to a Pod template to restart it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strategy {
    Variables,
    Annotation,
}

impl Default for ReloadOptions {
    fn default() -> Self {
        Self {
            strategy: Strategy::Variables,
            auto_all: false,
            on_create: false,
            on_delete: false,
            namespaces: Vec::new(),
            ignored_namespaces: Vec::new(),
            namespace_selector: Selector::default(),
            source_selector: Selector::default(),
            ignored_kinds: vec!["Rollout", "SecretProviderClass"],
            renamed: BTreeMap::new(),
        }
    }
}

impl ReloadOptions {
    /// The keys that may be renamed.
    pub fn annotations() -> impl Iterator<Item = &'static str> {
        let typed = SOURCE_KINDS
            .iter()
            .flat_map(|kind| [kind.auto, kind.named, kind.excluded]);
        [AUTO, SEARCH, MATCH, IGNORE, ROLLOUT_STRATEGY, PAUSE_PERIOD, PAUSED_AT]
            .into_iter()
            .chain(typed)
    }

    /// Tells these options from others, and stays the same from one release to the next.
    pub(super) fn stored_hash(&self) -> Str {
        let Self {
            strategy,
            auto_all,
            on_create,
            on_delete,
            namespaces,
            ignored_namespaces,
            namespace_selector,
            source_selector,
            ignored_kinds,
            renamed,
        } = self;
        let strategy = match strategy {
            Strategy::Variables => "variables",
            Strategy::Annotation => "annotation",
        };
        let stored = json!([
            strategy,
            auto_all,
            on_create,
            on_delete,
            BTreeSet::from_iter(namespaces),
            BTreeSet::from_iter(ignored_namespaces),
            namespace_selector.to_string(),
            source_selector.to_string(),
            BTreeSet::from_iter(ignored_kinds),
            renamed,
        ]);
        short_hash::<8>(&stored.to_string())
    }

    pub(super) fn key<'a>(&'a self, usual: &'a str) -> &'a str {
        self.renamed.get(usual).map_or(usual, Str::as_str)
    }

    pub(super) fn annotation<'a>(&self, annotations: &'a Value, usual: &str) -> Option<&'a str> {
        annotations.get(self.key(usual)).map(Value::text)
    }

    pub(super) fn watches(&self, kind: &str) -> bool {
        !self.ignored_kinds.contains(&kind)
    }

    /// Whether a workload is in scope by its kind and its namespace's name. The namespace selector is applied later.
    pub(super) fn covers(&self, workload: &Id) -> bool {
        self.watches(&workload.kind)
            && (self.namespaces.is_empty() || self.namespaces.contains(&workload.namespace))
            && !self.ignored_namespaces.contains(&workload.namespace)
    }

    pub(super) fn source_kinds(&self) -> impl Iterator<Item = &'static SourceKind> {
        SOURCE_KINDS.iter().filter(|source| self.watches(source.kind))
    }

    /// The Secrets and ConfigMaps to watch.
    pub(crate) fn source_selections(&self) -> Vec<Selection> {
        let core = self.source_kinds().filter(|source| source.api_version == "v1");
        self.selections(core.map(|source| (source.api_version, source.kind)))
    }

    /// The workloads and CSI objects to watch. Jobs are also watched for CronJobs, since they hold a CronJob's marks.
    pub(super) fn workload_selections(&self) -> Vec<Selection> {
        let is_needed = |kind: &str| self.watches(kind) || (kind == "Job" && self.watches("CronJob"));
        let mut kinds: Vec<_> = WORKLOAD_KINDS.into_iter().filter(|(_, kind)| is_needed(kind)).collect();
        if self.watches("SecretProviderClass") {
            kinds.extend([(CSI, "SecretProviderClass"), (CSI, "SecretProviderClassPodStatus")]);
        }
        self.selections(kinds.into_iter())
    }

    fn selections(&self, kinds: impl Iterator<Item = (&'static str, &'static str)>) -> Vec<Selection> {
        let all = [Str::default()];
        let namespaces = if self.namespaces.is_empty() {
            &all[..]
        } else {
            &self.namespaces
        };
        let each = |(api_version, kind)| {
            namespaces
                .iter()
                .map(move |it| Selection::new(Gvk::new(api_version, kind), it))
        };
        kinds.flat_map(each).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_hash_is_fixed_whatever_the_order_of_a_list() {
        for namespaces in [["a", "b"], ["b", "a"]] {
            let options = ReloadOptions {
                namespaces: namespaces.map(Str::new).into(),
                ..ReloadOptions::default()
            };
            // Worked out with Python's `hashlib`.
            assert_eq!(options.stored_hash(), "5e51262e9d56fa8f");
        }
    }
}
