//! What a generated object should look like, and whether one does.

use std::hash::{DefaultHasher, Hasher};

use pintle_value::{Str, Value};

use super::labels;

const MAPS: [&str; 2] = ["labels", "annotations"];

/// The object without what the API server assigns, and without the signs of whoever generated its source.
pub(super) fn clean(mut object: Value) -> Value {
    object.unset_server_metadata();
    for map in MAPS {
        let kept: Vec<_> = foreign(&object["metadata"][map]).map(|(key, value)| (key.clone(), value.clone())).collect();
        object.set(&["metadata", map], Value::object(kept));
    }
    object
}

/// The keys of a map of labels or annotations.
pub(super) fn keys(map: &Value) -> Vec<Str> {
    map.entries().map(|(key, _)| key.clone()).collect()
}

/// What to write in place of `live`. The body is `desired`'s alone. Metadata that others added stays, while the
/// labels and annotations that were `ours` last time stay only if they are still desired.
pub(super) fn merge(desired: &Value, live: &Value, ours: [&[Str]; 2]) -> Value {
    let mut metadata = live["metadata"].clone();
    metadata.unset(&["managedFields"]);
    for (map, ours) in MAPS.into_iter().zip(ours) {
        let others = foreign(&live["metadata"][map]).filter(|(key, _)| !ours.contains(key));
        let entries = others.chain(desired["metadata"][map].entries());
        metadata.set(&[map], Value::object(entries.map(|(key, value)| (key.clone(), value))));
    }
    for list in ["ownerReferences", "finalizers"] {
        let (wanted, present) = (desired["metadata"][list].items(), live["metadata"][list].items());
        let replaced = |item: &&Value| wanted.iter().any(|new| new == *item || same_owner(new, item));
        if !wanted.iter().all(|item| present.contains(item)) {
            metadata.set(&[list], Value::array(present.iter().filter(|item| !replaced(item)).chain(wanted)));
        }
    }
    let mut merged = desired.clone();
    merged.set(&["metadata"], metadata);
    if let (None, Some(status)) = (desired.get("status"), live.get("status")) {
        merged.set(&["status"], status);
    }
    merged
}

fn same_owner(left: &Value, right: &Value) -> bool {
    !left["kind"].is_null() && left["kind"] == right["kind"] && left["name"] == right["name"]
}

/// Whether two objects differ at most in status, in what the server assigns and in the signs of ownership.
pub(super) fn same(left: &Value, right: &Value) -> bool {
    let within = |inner: &Value, outer: &Value| {
        body(inner).all(|(key, value)| outer[key.as_str()] == *value)
            && MAPS.iter().all(|map| {
                foreign(&inner["metadata"][*map]).all(|(key, value)| outer["metadata"][*map][key.as_str()] == *value)
            })
    };
    let lists = ["ownerReferences", "finalizers"];
    within(left, right)
        && within(right, left)
        && lists.iter().all(|list| left["metadata"][*list].items() == right["metadata"][*list].items())
}

/// Whether all that `desired` spells out holds in `live`, which may have more.
pub(super) fn satisfies(live: &Value, desired: &Value) -> bool {
    fn contains(outer: &Value, inner: &Value) -> bool {
        match (outer, inner) {
            (_, Value::Object(inner)) => inner.iter().all(|(key, value)| contains(&outer[key.as_str()], value)),
            (Value::Array(outer), Value::Array(inner)) => {
                outer.len() == inner.len() && outer.iter().zip(inner).all(|(outer, inner)| contains(outer, inner))
            }
            _ => outer == inner,
        }
    }
    body(desired).all(|(key, value)| contains(&live[key.as_str()], value))
}

/// Whether `live` has nothing that a merge would keep and writing `desired` in its place would lose.
pub(super) fn pristine(live: &Value, desired: &Value) -> bool {
    let (status, live, desired) = (&live["status"], &live["metadata"], &desired["metadata"]);
    status.is_null()
        && MAPS.iter().all(|map| live[*map].entries().all(|(key, _)| desired[*map].get(key).is_some()))
        && ["ownerReferences", "finalizers"].iter().all(|list| live[*list].items() == desired[*list].items())
}

/// A hash of the parts of an object that we govern. It is good only within one process.
pub(super) fn digest(object: &Value, ours: [&[Str]; 2]) -> u64 {
    let metadata = &object["metadata"];
    let governed = MAPS.into_iter().zip(ours).flat_map(|(map, ours)| {
        metadata[map].entries().filter(|(key, _)| ours.contains(key) || labels::is_reserved(key))
    });
    let mut parts: Vec<_> = body(object).chain(governed).collect();
    parts.sort_by_key(|(key, _)| *key);
    let mut hasher = DefaultHasher::new();
    for (key, value) in parts {
        hasher.write(format!("{key}={value}\n").as_bytes());
    }
    hasher.write(metadata["ownerReferences"].to_string().as_bytes());
    hasher.finish()
}

fn body(object: &Value) -> impl Iterator<Item = (&Str, &Value)> {
    object.entries().filter(|(key, _)| !matches!(key.as_str(), "apiVersion" | "kind" | "metadata" | "status"))
}

fn foreign(map: &Value) -> impl Iterator<Item = (&Str, &Value)> {
    map.entries().filter(|(key, _)| !labels::is_reserved(key))
}

#[cfg(test)]
mod tests {
    use pintle_value::json;

    use super::*;

    #[test]
    fn a_merge_drops_what_we_no_longer_want_and_keeps_what_others_added() {
        let live = json!({
            "metadata": {"uid": "1", "labels": {"old": "x", "theirs": "y"}, "finalizers": ["theirs"]},
            "data": {"dropped": "x"}, "binaryData": {"added": "eA=="},
        });
        let desired = json!({"metadata": {"labels": {"new": "z"}}, "data": {"kept": "y"}});
        let expected = json!({
            "metadata": {"uid": "1", "labels": {"theirs": "y", "new": "z"}, "annotations": {}, "finalizers": ["theirs"]},
            "data": {"kept": "y"},
        });
        assert_eq!(merge(&desired, &live, [&["old".into()], &[]]), expected);
    }

    #[test]
    fn a_recreated_owner_replaces_the_old_one() {
        let owned = |uid| json!({"metadata": {"ownerReferences": [{"kind": "Service", "name": "web", "uid": uid}]}});
        let merged = merge(&owned("new"), &owned("old"), [&[], &[]]);
        assert_eq!(merged["metadata"]["ownerReferences"], owned("new")["metadata"]["ownerReferences"]);
    }

    #[test]
    fn ownership_labels_and_status_make_no_difference() {
        let plain = json!({"metadata": {"labels": {"a": "b"}}, "spec": {"n": 1}});
        let mut other = plain.clone();
        other.set(&["metadata", "labels", "policy.kyverno.io/synchronize"], "enable");
        other.set(&["status", "used"], 1);
        assert!(same(&plain, &other));
        other.set(&["spec", "extra"], true);
        assert!(!same(&plain, &other));
        assert!(satisfies(&other, &plain));
        assert!(!satisfies(&plain, &other));
    }
}
