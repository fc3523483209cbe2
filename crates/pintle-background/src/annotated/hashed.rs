//! A Secret or a ConfigMap as it is cached: its metadata, and hashes in place of its data.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use pintle_value::{Str, Value, format_str};
use tokio::time::Instant;

use crate::generated::gitops;
use crate::id::creation_time;

const DATA_FIELDS: [&str; 2] = ["data", "binaryData"];
/// The same fields, as `managedFields` spells them.
const MANAGED_DATA_FIELDS: [&str; 2] = ["f:data", "f:binaryData"];

#[derive(Clone, Debug, Default)]
pub(crate) struct HashedObject {
    pub(crate) uid: Str,
    pub(crate) revision: u64,
    pub(crate) labels: Value,
    /// The tracking annotations of GitOps tools are left out, because some of them hold the whole manifest.
    pub(crate) annotations: Value,
    pub(crate) secret_type: Str,
    pub(crate) is_immutable: bool,
    pub(crate) is_terminating: bool,
    /// Reloader's hash of the data. It is empty for a SecretProviderClass whose versions are not known yet.
    pub(crate) hash: Str,
    /// Each key, such as `data.password`, with a hash of its value, sorted. These hashes must not leave the process.
    pub(crate) keys: Box<[(Str, u64)]>,
    /// The last change of the data, if a watch of this process showed it.
    pub(crate) change: Option<Change>,
    /// A time after its creation at which the data was changed, if `managedFields` show one.
    pub(crate) data_written: Option<Timestamp>,
}

#[derive(Clone, Debug)]
pub(crate) struct Change {
    pub(crate) revision: u64,
    pub(crate) is_creation: bool,
    pub(crate) time: Timestamp,
    pub(crate) observed: Instant,
    pub(crate) keys: Vec<Str>,
    /// The field manager that wrote the data last. A watch does not show the user.
    pub(crate) manager: Str,
}

impl HashedObject {
    pub(crate) fn of(object: &Value) -> Self {
        let mut keys = Vec::new();
        let mut pairs = Vec::new();
        for field in DATA_FIELDS {
            for (key, value) in object[field].entries() {
                let mut hasher = DefaultHasher::new();
                value.text().hash(&mut hasher);
                keys.push((format_str!("{field}.{key}"), hasher.finish()));

                let mut pair = [key.as_bytes(), b"="].concat();
                match object.kind() {
                    "Secret" => _ = BASE64_STANDARD.decode_vec(value.text(), &mut pair),
                    _ => pair.extend(value.text().as_bytes()),
                }
                pairs.push(pair);
            }
        }
        keys.sort();
        let annotations = object
            .annotations()
            .entries()
            .filter(|(key, _)| !gitops::is_tracking(key));
        Self {
            uid: object.uid().into(),
            revision: object.revision(),
            labels: object.labels().clone(),
            annotations: Value::object(annotations.map(|(key, value)| (key.clone(), value))),
            secret_type: object["type"].text().into(),
            is_immutable: object["immutable"] == Value::Bool(true),
            is_terminating: object.is_terminating(),
            hash: sha1(pairs),
            keys: keys.into(),
            change: None,
            data_written: data_written(object),
        }
    }

    /// The keys that were added, removed or changed since `before`.
    pub(crate) fn changed_keys(&self, before: &Self) -> Vec<Str> {
        let new: BTreeSet<_> = self.keys.iter().collect();
        let old: BTreeSet<_> = before.keys.iter().collect();
        let mut keys: Vec<_> = new.symmetric_difference(&old).map(|(key, _)| key.clone()).collect();
        keys.dedup();
        keys
    }
}

impl Change {
    /// `object` is the state after the change.
    pub(crate) fn new(object: &Value, keys: Vec<Str>, time: Timestamp) -> Self {
        let last = data_managers(object)
            .max_by_key(|entry| entry["time"].text())
            .unwrap_or(Value::NULL);
        Self {
            revision: object.revision(),
            is_creation: false,
            time,
            observed: Instant::now(),
            keys,
            manager: last["manager"].text().into(),
        }
    }
}

/// The entries of `managedFields` that own some of the data.
fn data_managers(object: &Value) -> impl Iterator<Item = &Value> {
    let owns_data = |entry: &&Value| {
        MANAGED_DATA_FIELDS
            .iter()
            .any(|field| entry["fieldsV1"].get(field).is_some())
    };
    object["metadata"]["managedFields"].items().iter().filter(owns_data)
}

/// An entry's time moves whenever its manager sets any field, so it dates the data only if the entry owns nothing else.
/// A server-side apply never does, because its time also moves when it removes a label.
fn data_written(object: &Value) -> Option<Timestamp> {
    // A Secret's type cannot be changed.
    let is_data = |field: &str| MANAGED_DATA_FIELDS.contains(&field) || field == "f:type";
    let created = creation_time(object);
    data_managers(object)
        .filter(|entry| entry["operation"] == "Update")
        .filter(|entry| entry["fieldsV1"].entries().all(|(field, _)| is_data(field)))
        .filter_map(|entry| entry["time"].text().parse().ok())
        .filter(|time| Some(*time) > created)
        .max()
}

/// Reloader's hash: the SHA-1 of whole `key=value` pairs, sorted and joined by `;`.
pub(crate) fn sha1(mut pairs: Vec<Vec<u8>>) -> Str {
    pairs.sort();
    hex::encode(digest(&SHA1_FOR_LEGACY_USE_ONLY, &pairs.join(&b';'))).into()
}

#[cfg(test)]
mod tests {
    use pintle_value::json;

    use super::*;

    #[test]
    fn the_hash_is_of_sorted_pairs_with_secrets_decoded_and_binary_data_not() {
        // printf 'x-y=2;x=1' | sha1sum
        let secret = json!({"kind": "Secret", "data": {"x": "MQ==", "x-y": "Mg=="}});
        assert_eq!(
            HashedObject::of(&secret).hash,
            "5427e79d80b512913ea335e4192714b7144794b8"
        );
        // printf 'blob=AP8=;x=1' | sha1sum
        let config_map = json!({"kind": "ConfigMap", "data": {"x": "1"}, "binaryData": {"blob": "AP8="}});
        assert_eq!(
            HashedObject::of(&config_map).hash,
            "35bfe72efd48f9bca94cefb38d244c36e08f5ca5"
        );
    }

    #[test]
    fn changed_keys_are_those_added_removed_or_edited() {
        let before = HashedObject::of(&json!({"data": {"kept": "1", "edited": "1", "removed": "1"}}));
        let after = HashedObject::of(&json!({"data": {"kept": "1", "edited": "2", "added": "1"}}));
        assert_eq!(
            after.changed_keys(&before),
            ["data.added", "data.edited", "data.removed"]
        );
    }

    #[test]
    fn only_an_update_by_a_manager_that_owns_nothing_but_data_dates_the_data() {
        let written = |operation: &str, fields: Value| {
            let entry = json!({"operation": operation, "time": "2026-01-01T00:00:00Z", "fieldsV1": fields});
            HashedObject::of(&json!({"metadata": {"managedFields": [entry]}}))
                .data_written
                .is_some()
        };
        assert!(written("Update", json!({"f:data": {"f:key": {}}, "f:type": {}})));
        assert!(!written("Apply", json!({"f:data": {"f:key": {}}})));
        assert!(!written(
            "Update",
            json!({"f:data": {"f:key": {}}, "f:metadata": {"f:labels": {}}})
        ));
        assert!(!written("Update", json!({"f:data": {"f:key": {}}, "f:immutable": {}})));
        assert!(!written("Update", json!({"f:type": {}})));
    }
}
