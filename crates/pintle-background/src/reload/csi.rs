//! SecretProviderClasses as sources.
//!
//! A class holds no data. The CSI driver writes the versions that each Pod has mounted to a status object of that Pod,
//! and only an update of one counts: a provider may give every new Pod another version, which would never end.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use pintle_value::{Str, Value};

use super::options::CSI;
use crate::Id;
use crate::annotated::{Change, Summary, in_namespace, sha1};
use crate::queue::Key;

#[derive(Default)]
pub(super) struct Classes {
    classes: BTreeMap<Key, Arc<Summary>>,
    /// The hash of each Pod's status.
    mounted: BTreeMap<Key, Str>,
}

impl Classes {
    pub(super) fn get(&self, id: &Id) -> Option<Arc<Summary>> {
        self.classes.get(id).cloned()
    }

    pub(super) fn names(&self, namespace: &str) -> Vec<Key> {
        in_namespace(&self.classes, namespace)
            .map(|(id, _)| Arc::clone(id))
            .collect()
    }

    /// Takes in a class or a status, and gives the class that has changed.
    pub(super) fn apply(&mut self, id: Key, object: &Value, now: Timestamp) -> Option<Key> {
        if id.kind == "SecretProviderClass" {
            let Summary { hash, change, .. } = self.get(&id).as_deref().cloned().unwrap_or_default();
            self.classes.insert(
                Arc::clone(&id),
                Arc::new(Summary {
                    hash,
                    change,
                    ..Summary::of(object)
                }),
            );
            return Some(id);
        }
        let (status, namespace) = (&object["status"], id.namespace.clone());
        let class = status["secretProviderClassName"].as_str()?;
        let versions = status["objects"]
            .items()
            .iter()
            .map(|it| (it["id"].text(), it["version"].text()));
        let pairs = versions.chain([("SecretProviderClassName", class)]);
        let hash = sha1(
            pairs
                .map(|(key, value)| format!("{key}={value}").into_bytes())
                .collect(),
        );
        if self.mounted.insert(id, hash.clone())? == hash {
            return None;
        }
        let class = Arc::new(Id::new(CSI, "SecretProviderClass", &namespace, class));
        let summary = Arc::make_mut(self.classes.get_mut(&class)?);
        if summary.hash == hash {
            return None;
        }
        (summary.hash, summary.change) = (hash, Some(Change::new(object, Vec::new(), now)));
        Some(class)
    }

    pub(super) fn remove(&mut self, id: &Id) {
        self.classes.remove(id);
        self.mounted.remove(id);
    }
}
