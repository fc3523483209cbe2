//! The labels and annotations by which deployment tools know their own objects.
//!
//! A copy that inherited one would be taken for an object that has left Git, and be pruned.

use pintle_value::{LAST_APPLIED, Value};

const KEYS: [&str; 14] = [
    LAST_APPLIED,
    // Argo CD. The first is its default before version 3.
    "app.kubernetes.io/instance",
    "argocd.argoproj.io/instance",
    "argocd.argoproj.io/tracking-id",
    "argocd.argoproj.io/installation-id",
    // Flux
    "kustomize.toolkit.fluxcd.io/name",
    "kustomize.toolkit.fluxcd.io/namespace",
    "helm.toolkit.fluxcd.io/name",
    "helm.toolkit.fluxcd.io/namespace",
    // Helm
    "meta.helm.sh/release-name",
    "meta.helm.sh/release-namespace",
    // kubectl, kpt and Tanka
    "applyset.kubernetes.io/part-of",
    "config.k8s.io/owning-inventory",
    "tanka.dev/environment",
];

/// kapp, Fleet and Config Sync.
const PREFIXES: [&str; 4] = [
    "kapp.k14s.io/",
    "objectset.rio.cattle.io/",
    "configmanagement.gke.io/",
    "configsync.gke.io/",
];

/// Whether a label or an annotation is one of these marks.
pub fn is_tracking(key: &str) -> bool {
    KEYS.contains(&key) || PREFIXES.iter().any(|prefix| key.starts_with(prefix))
}

/// The clone without the tracking marks that it has from its source. One that the rule itself set stays.
pub(super) fn untracked(mut clone: Value, source: &Value) -> Value {
    for map in ["labels", "annotations"] {
        for (key, value) in source["metadata"][map].entries().filter(|(key, _)| is_tracking(key)) {
            if clone["metadata"][map].get(key) == Some(value) {
                clone.unset(&["metadata", map, key]);
            }
        }
    }
    clone
}
