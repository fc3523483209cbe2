//! What is kept of a Secret or a ConfigMap: its metadata, and hashes in place of its data.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use pintle_value::{Str, Value, format_str};
use tokio::time::Instant;

use crate::generated::gitops;

const FIELDS: [&str; 2] = ["data", "binaryData"];

#[derive(Clone, Debug, Default)]
pub(crate) struct Summary {
    pub(crate) uid: Str,
    pub(crate) revision: u64,
    pub(crate) labels: Value,
    /// Without the tracking marks, some of which hold the whole manifest.
    pub(crate) annotations: Value,
    /// A Secret's type.
    pub(crate) kind: Str,
    pub(crate) is_immutable: bool,
    pub(crate) is_terminating: bool,
    /// Reloader's hash of the data. Empty while it is not known.
    pub(crate) hash: Str,
    /// Each key, such as `data.password`, with a hash of its value, in order. These are good only within one process.
    pub(crate) keys: Box<[(Str, u64)]>,
    /// The last change of the data, if a watch of this process showed it.
    pub(crate) change: Option<Change>,
}

#[derive(Clone, Debug)]
pub(crate) struct Change {
    pub(crate) revision: u64,
    pub(crate) is_creation: bool,
    pub(crate) time: Timestamp,
    pub(crate) seen: Instant,
    pub(crate) keys: Vec<Str>,
    /// The field manager that wrote the data last. A watch does not show the user.
    pub(crate) manager: Str,
}

impl Summary {
    pub(crate) fn of(object: &Value) -> Self {
        let entries = || {
            FIELDS
                .into_iter()
                .flat_map(|field| object[field].entries().map(move |entry| (field, entry)))
        };
        let mut keys: Box<[_]> = entries()
            .map(|(field, (key, value))| {
                let mut hasher = DefaultHasher::new();
                value.text().hash(&mut hasher);
                (format_str!("{field}.{key}"), hasher.finish())
            })
            .collect();
        keys.sort();
        let pairs = entries().map(|(_, (key, value))| {
            let mut pair = [key.as_bytes(), b"="].concat();
            match object.kind() {
                "Secret" => _ = BASE64_STANDARD.decode_vec(value.text(), &mut pair),
                _ => pair.extend(value.text().as_bytes()),
            }
            pair
        });
        let annotations = object
            .annotations()
            .entries()
            .filter(|(key, _)| !gitops::is_tracking(key));
        Self {
            uid: object.uid().into(),
            revision: object.revision(),
            labels: object.labels().clone(),
            annotations: Value::object(annotations.map(|(key, value)| (key.clone(), value))),
            kind: object["type"].text().into(),
            is_immutable: object["immutable"] == Value::Bool(true),
            is_terminating: object.is_terminating(),
            hash: sha1(pairs.collect()),
            keys,
            change: None,
        }
    }

    /// The keys that were added, removed or changed since `before`.
    pub(crate) fn changed_keys(&self, before: &Self) -> Vec<Str> {
        let [ours, theirs] = [self, before].map(|summary| summary.keys.iter().collect::<BTreeSet<_>>());
        let mut keys: Vec<_> = ours.symmetric_difference(&theirs).map(|(key, _)| key.clone()).collect();
        keys.dedup();
        keys
    }
}

impl Change {
    /// `object` is the state after the change.
    pub(crate) fn new(object: &Value, keys: Vec<Str>, time: Timestamp) -> Self {
        let writers = object["metadata"]["managedFields"].items().iter();
        let writers = writers.filter(|entry| {
            ["f:data", "f:binaryData"]
                .iter()
                .any(|it| !entry["fieldsV1"][*it].is_null())
        });
        let last = writers.max_by_key(|entry| entry["time"].text()).unwrap_or(Value::NULL);
        let manager = last["manager"].text().into();
        Self {
            revision: object.revision(),
            is_creation: false,
            time,
            seen: Instant::now(),
            keys,
            manager,
        }
    }
}

/// Reloader's hash: of whole `key=value` pairs, sorted and joined by `;`.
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
        assert_eq!(Summary::of(&secret).hash, "5427e79d80b512913ea335e4192714b7144794b8");
        // printf 'blob=AP8=;x=1' | sha1sum
        let config_map = json!({"kind": "ConfigMap", "data": {"x": "1"}, "binaryData": {"blob": "AP8="}});
        assert_eq!(
            Summary::of(&config_map).hash,
            "35bfe72efd48f9bca94cefb38d244c36e08f5ca5"
        );
    }

    #[test]
    fn changed_keys_are_those_added_removed_or_edited() {
        let before = Summary::of(&json!({"data": {"kept": "1", "edited": "1", "removed": "1"}}));
        let after = Summary::of(&json!({"data": {"kept": "1", "edited": "2", "added": "1"}}));
        assert_eq!(
            after.changed_keys(&before),
            ["data.added", "data.edited", "data.removed"]
        );
    }
}
