//! What a generated object should look like, and whether one does.

use std::hash::{DefaultHasher, Hasher};

use base64::prelude::{BASE64_STANDARD, Engine};
use pintle_policy::permissions::TTL_LABEL;
use pintle_value::{Str, Value};

use super::labels;

const MAPS: [&str; 2] = ["labels", "annotations"];
const LISTS: [&str; 2] = ["ownerReferences", "finalizers"];

/// The object without what the API server assigns, and without the labels of whoever generated its source.
pub(crate) fn clean(mut object: Value) -> Value {
    object.unset_server_metadata();
    for map in MAPS {
        let kept: Vec<_> = unreserved(&object["metadata"][map])
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect();
        object.set(&["metadata", map], Value::object(kept));
    }
    // The server stores it as `data`, with which it can then be compared. What is not text is left for it to refuse.
    if is_core(&object, "Secret") && object["stringData"].entries().all(|(_, text)| text.as_str().is_some()) {
        for (key, text) in object.unset(&["stringData"]).unwrap_or_default().entries() {
            object.set(&["data", key], BASE64_STANDARD.encode(text.text()));
        }
    }
    object
}

fn is_core(object: &Value, kind: &str) -> bool {
    object.api_version() == "v1" && object.kind() == kind
}

/// Whether the object holds nothing but data, and so loses nothing by being deleted and created again.
pub(crate) fn is_replaceable(object: &Value) -> bool {
    is_core(object, "Secret") || is_core(object, "ConfigMap")
}

/// Whether the server would refuse to turn a Secret or a ConfigMap into `desired`.
pub(crate) fn needs_replacing(live: &Value, desired: &Value) -> bool {
    let kind = |secret: &Value| Str::new(secret["type"].as_str().unwrap_or("Opaque"));
    let differs = |key: &&str| !(contains(&live[*key], &desired[*key]) && contains(&desired[*key], &live[*key]));
    let is_frozen = is_immutable(live) && ["immutable", "data", "binaryData"].iter().any(differs);
    is_replaceable(live) && (is_frozen || kind(live) != kind(desired))
}

/// The field that others fill in after creation, and that cannot be removed or would be filled in again.
fn filled_by_others(live: &Value) -> Option<&'static [&'static str]> {
    match live.kind() {
        "ServiceAccount" => Some(&["secrets"]),
        "PersistentVolume" => Some(&["spec", "claimRef"]),
        "ClusterRole" if !live["aggregationRule"].is_null() => Some(&["rules"]),
        "Secret" if live["type"] == "kubernetes.io/service-account-token" => Some(&["data"]),
        _ if is_replaceable(live) && is_immutable(live) => Some(&["immutable"]),
        _ => None,
    }
}

pub(crate) fn is_immutable(object: &Value) -> bool {
    object["immutable"] == Value::Bool(true)
}

/// The keys of a map of labels or annotations.
pub(crate) fn keys(map: &Value) -> Vec<Str> {
    map.entries().map(|(key, _)| key.clone()).collect()
}

/// What to write in place of `live`. The body is `desired`'s alone. Metadata that others added stays, while the
/// labels and annotations that were `ours` last time stay only if they are still desired.
pub(crate) fn merge(desired: &Value, live: &Value, ours: [&[Str]; 2]) -> Value {
    let mut metadata = live["metadata"].clone();
    metadata.unset(&["managedFields"]);
    for (map, ours) in MAPS.into_iter().zip(ours) {
        let others = unreserved(&live["metadata"][map]).filter(|(key, _)| !ours.contains(key));
        let entries = others.chain(desired["metadata"][map].entries());
        metadata.set(&[map], Value::object(entries.map(|(key, value)| (key.clone(), value))));
    }
    for list in LISTS {
        let wanted = desired["metadata"][list].items();
        let present = live["metadata"][list].items();
        let replaced = |item: &&Value| wanted.iter().any(|new| new == *item || same_owner(new, item));
        if !wanted.iter().all(|item| present.contains(item)) {
            metadata.set(
                &[list],
                Value::array(present.iter().filter(|item| !replaced(item)).chain(wanted)),
            );
        }
    }
    let mut merged = desired.clone();
    merged.set(&["metadata"], metadata);
    for path in [["status"].as_slice()].into_iter().chain(filled_by_others(live)) {
        let [wanted, filled] = [desired, live].map(|object| path.iter().fold(object, |value, key| &value[*key]));
        if wanted.is_null() && !filled.is_null() {
            merged.set(path, filled);
        }
    }
    merged
}

/// `merged` with every field of `live`'s body that it leaves out, for when the server refuses to remove those.
pub(crate) fn with_filled_in(merged: &Value, live: &Value) -> Value {
    fn fill(wanted: &Value, live: &Value) -> Value {
        match (wanted, live) {
            (Value::Null, _) => live.clone(),
            (Value::Object(_), Value::Object(present)) => {
                let mut filled = wanted.clone();
                present
                    .iter()
                    .for_each(|(key, live)| filled.set(&[key], fill(&wanted[key.as_str()], live)));
                filled
            }
            (Value::Array(wanted), Value::Array(live)) if wanted.len() == live.len() => {
                Value::array(wanted.iter().zip(live).map(|(wanted, live)| fill(wanted, live)))
            }
            _ => wanted.clone(),
        }
    }
    let mut filled = merged.clone();
    body(live).for_each(|(key, live)| filled.set(&[key], fill(&merged[key.as_str()], live)));
    filled
}

/// `desired` with `live`'s value wherever `redrawn`, which is the same object under another seed, differs from it.
pub(crate) fn with_random_values_of(live: &Value, desired: &Value, redrawn: &Value) -> Value {
    match (desired, live) {
        _ if desired == redrawn || live.is_null() => desired.clone(),
        (Value::Object(entries), _) => Value::object(entries.iter().map(|(key, desired)| {
            (
                key.clone(),
                with_random_values_of(&live[key.as_str()], desired, &redrawn[key.as_str()]),
            )
        })),
        (Value::Array(items), _) => Value::array(items.iter().enumerate().map(|(position, desired)| {
            let [live, redrawn] = [live, redrawn].map(|list| list.items().get(position).unwrap_or(Value::NULL));
            with_random_values_of(live, desired, redrawn)
        })),
        _ => live.clone(),
    }
}

fn same_owner(left: &Value, right: &Value) -> bool {
    !left["kind"].is_null() && left["kind"] == right["kind"] && left["name"] == right["name"]
}

/// Whether two objects differ at most in status, in what the server assigns and in who generated them.
pub(crate) fn same(left: &Value, right: &Value) -> bool {
    let within = |inner: &Value, outer: &Value| {
        body(inner).all(|(key, value)| outer[key.as_str()] == *value)
            && MAPS.iter().all(|map| {
                unreserved(&inner["metadata"][*map]).all(|(key, value)| outer["metadata"][*map][key.as_str()] == *value)
            })
    };
    within(left, right)
        && within(right, left)
        && LISTS
            .iter()
            .all(|list| left["metadata"][*list].items() == right["metadata"][*list].items())
}

/// Whether writing `result` in place of `live` would change or remove nothing that is there. A new owner, finalizer or
/// time to live changes when the object is deleted, and `immutable` cannot be taken back, so those count as changes.
pub(crate) fn only_adds(result: &Value, live: &Value) -> bool {
    let lifetime = |object: &Value| {
        let [owners, finalizers] = LISTS.map(|list| object["metadata"][list].items().to_vec());
        (
            owners,
            finalizers,
            object.labels()[TTL_LABEL].clone(),
            is_immutable(object),
        )
    };
    body(live).all(|(key, value)| contains(&result[key.as_str()], value))
        && MAPS
            .iter()
            .all(|map| contains(&result["metadata"][*map], &live["metadata"][*map]))
        && lifetime(result) == lifetime(live)
}

fn contains(outer: &Value, inner: &Value) -> bool {
    match (outer, inner) {
        (_, Value::Null) => true,
        (_, Value::Object(inner)) => inner.iter().all(|(key, value)| contains(&outer[key.as_str()], value)),
        (_, Value::Array(inner)) => inner
            .iter()
            .all(|inner| outer.items().iter().any(|it| contains(it, inner))),
        _ => outer == inner,
    }
}

/// Whether `live` has nothing that a merge would keep and writing `desired` in its place would lose.
pub(crate) fn is_pristine(live: &Value, desired: &Value) -> bool {
    let has_own_fields = !live["status"].is_null() || filled_by_others(live).is_some();
    let live = &live["metadata"];
    let desired = &desired["metadata"];
    !has_own_fields
        && MAPS
            .iter()
            .all(|map| unreserved(&live[*map]).all(|(key, _)| desired[*map].get(key).is_some()))
        && LISTS.iter().all(|list| live[*list].items() == desired[*list].items())
}

/// A hash of the parts of an object that the rule sets. It is good only within one process.
pub(crate) fn digest(object: &Value, ours: [&[Str]; 2]) -> u64 {
    let metadata = &object["metadata"];
    let governed = MAPS.into_iter().zip(ours).flat_map(|(map, ours)| {
        metadata[map]
            .entries()
            .filter(|(key, _)| ours.contains(key) || labels::is_reserved(key))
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
    object
        .entries()
        .filter(|(key, _)| !matches!(key.as_str(), "apiVersion" | "kind" | "metadata" | "status"))
}

/// The labels or annotations that do not say who generated the object.
fn unreserved(map: &Value) -> impl Iterator<Item = (&Str, &Value)> {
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
        assert_eq!(
            merged["metadata"]["ownerReferences"],
            owned("new")["metadata"]["ownerReferences"]
        );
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
    }

    #[test]
    fn adding_changes_and_removes_nothing() {
        let live = json!({"metadata": {"labels": {"a": "b"}}, "rules": [{"verb": "get"}]});
        let adds = |labels, rules| only_adds(&json!({"metadata": {"labels": labels}, "rules": rules}), &live);
        assert!(adds(
            json!({"a": "b", "c": "d"}),
            json!([{"verb": "list"}, {"verb": "get"}])
        ));
        assert!(!adds(json!({"a": "x"}), json!([{"verb": "get"}])));
        assert!(!adds(json!({"a": "b"}), json!([{"verb": "list"}])));
    }

    #[test]
    fn what_decides_an_objects_end_is_no_addition() {
        for added in [
            json!({"metadata": {"ownerReferences": [{"kind": "Board", "name": "trigger"}]}}),
            json!({"metadata": {"finalizers": ["example.com/hold"]}}),
            json!({"metadata": {"labels": {"cleanup.kyverno.io/ttl": "1h"}}}),
            json!({"immutable": true}),
        ] {
            assert!(!only_adds(&added, &json!({})) && only_adds(&added, &added), "{added}");
        }
    }

    #[test]
    fn a_merge_keeps_a_volumes_claim_and_a_secrets_immutability() {
        let volume = |spec| json!({"kind": "PersistentVolume", "spec": spec});
        let bound = volume(json!({"capacity": 1, "claimRef": {"name": "data"}}));
        assert_eq!(
            merge(&volume(json!({"capacity": 1})), &bound, [&[], &[]])["spec"],
            bound["spec"]
        );

        let desired = json!({"apiVersion": "v1", "kind": "Secret", "data": {"key": "YQ=="}});
        let mut frozen = desired.clone();
        frozen.set(&["immutable"], true);
        assert!(same(&merge(&desired, &frozen, [&[], &[]]), &frozen));
    }

    #[test]
    fn only_random_values_are_taken_from_the_live_object() {
        let secret = |password, host| json!({"data": {"password": password, "host": host}});
        let kept = with_random_values_of(&secret("old", "edited"), &secret("new", "db"), &secret("other", "db"));
        assert_eq!(kept, secret("old", "db"));
    }

    #[test]
    fn only_secrets_and_config_maps_are_ever_replaced() {
        let object = |kind, key| json!({"apiVersion": "v1", "kind": kind, "immutable": true, "data": {"key": key}});
        let replaced =
            ["Secret", "ConfigMap", "Pod"].map(|kind| needs_replacing(&object(kind, "a"), &object(kind, "b")));
        assert_eq!(replaced, [true, true, false]);
        assert!(!needs_replacing(&object("Secret", "a"), &object("Secret", "a")));
    }
}
