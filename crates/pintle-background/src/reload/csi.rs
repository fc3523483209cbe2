//! SecretProviderClasses as sources.
//!
//! A class holds no data. The CSI driver writes the versions that each Pod has mounted to a SecretProviderClassPodStatus.
//! Only an update of such a status counts as a change. Its creation does not, because a provider may give every new Pod
//! another version, and the restarts would then never end.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use pintle_value::{Str, Value};

use super::options::CSI;
use crate::Id;
use crate::annotated::{Change, HashedObject, in_namespace, sha1};
use crate::queue::Key;

#[derive(Default)]
pub(super) struct ProviderClasses {
    classes: BTreeMap<Key, Arc<HashedObject>>,
    /// The hash of each Pod's status.
    mounted: BTreeMap<Key, Str>,
}

impl ProviderClasses {
    pub(super) fn get(&self, id: &Id) -> Option<Arc<HashedObject>> {
        self.classes.get(id).cloned()
    }

    pub(super) fn ids(&self, namespace: &str) -> Vec<Key> {
        in_namespace(&self.classes, namespace)
            .map(|(id, _)| Arc::clone(id))
            .collect()
    }

    /// Takes in a class or a status, and gives the class that has changed.
    pub(super) fn apply(&mut self, id: Key, object: &Value, now: Timestamp) -> Option<Key> {
        if id.kind == "SecretProviderClass" {
            let HashedObject { hash, change, .. } = self.get(&id).as_deref().cloned().unwrap_or_default();
            self.classes.insert(
                Arc::clone(&id),
                Arc::new(HashedObject {
                    hash,
                    change,
                    ..HashedObject::of(object)
                }),
            );
            return Some(id);
        }
        let status = &object["status"];
        let namespace = id.namespace.clone();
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
        let previous = self.mounted.insert(id, hash.clone())?;
        if previous == hash {
            return None;
        }
        let class = Arc::new(Id::new(CSI, "SecretProviderClass", &namespace, class));
        let cached = Arc::make_mut(self.classes.get_mut(&class)?);
        if cached.hash == hash {
            return None;
        }
        cached.hash = hash;
        cached.change = Some(Change::new(object, Vec::new(), now));
        Some(class)
    }

    pub(super) fn remove(&mut self, id: &Id) {
        self.classes.remove(id);
        self.mounted.remove(id);
    }
}
