//! Patching a stored object: by a JSON merge patch, or by a manifest as `kubectl apply` and server-side apply do.

use std::collections::BTreeSet;

use pintle_value::{Object, Value};

/// A JSON merge patch.
pub fn patch(mut stored: Value, changes: &Value) -> Value {
    if changes.as_object().is_none() {
        return changes.clone();
    }
    if stored.as_object().is_none() {
        stored = Value::Object(Object::new());
    }
    for (key, value) in changes.entries() {
        match value {
            Value::Null => _ = stored.unset(&[key]),
            value => stored.set(&[key], patch(stored[key.as_str()].clone(), value)),
        }
    }
    stored
}

/// What `given` says wins. What `last`, the manifest before it, said and `given` does not is removed. The rest of
/// `stored` stays, such as defaults and what others added. Items of a list are told apart by their `name`.
pub fn apply(stored: &Value, last: &Value, given: &Value) -> Value {
    match (stored, given) {
        (Value::Object(_), Value::Object(_)) => {
            let mut merged = stored.clone();
            last.entries()
                .filter(|(key, _)| given.get(key).is_none())
                .for_each(|(key, _)| _ = merged.unset(&[key]));
            for (key, value) in given.entries().map(|(key, value)| (key.as_str(), value)) {
                match value {
                    Value::Null => _ = merged.unset(&[key]),
                    value => merged.set(&[key], apply(&stored[key], &last[key], value)),
                }
            }
            merged
        }
        (Value::Array(_), Value::Array(items)) if are_named(items) => by_name(stored, last, given),
        (Value::Array(old), Value::Array(new)) => {
            let holds = |(index, item)| apply(&stored[index], &last[index], item) == stored[index];
            if old.len() == new.len() && new.iter().enumerate().all(holds) {
                stored
            } else {
                given
            }
            .clone()
        }
        _ => given.clone(),
    }
}

/// Whether each item has a name of its own, which volume mounts need not.
fn are_named(items: &[Value]) -> bool {
    let names: BTreeSet<_> = items.iter().filter_map(|item| item["name"].as_str()).collect();
    !items.is_empty() && names.len() == items.len()
}

fn by_name(stored: &Value, last: &Value, given: &Value) -> Value {
    fn like<'a>(list: &'a Value, item: &Value) -> &'a Value {
        list.items()
            .iter()
            .find(|other| other["name"] == item["name"])
            .unwrap_or(Value::NULL)
    }
    let is_foreign = |item: &&Value| like(given, item).is_null() && like(last, item).is_null();
    let ours: Vec<_> = given
        .items()
        .iter()
        .map(|item| apply(like(stored, item), like(last, item), item))
        .collect();
    if stored.items().iter().filter(|item| !is_foreign(item)).eq(&ours) {
        return stored.clone();
    }
    Value::array(ours.iter().chain(stored.items().iter().filter(is_foreign)))
}

#[cfg(test)]
mod tests {
    use pintle_value::json;

    use super::*;

    #[test]
    fn defaults_and_what_others_added_stay() {
        let last = json!({"gone": 1, "ports": [{"port": 80}], "containers": [{"name": "web", "image": "a"}]});
        let stored = json!({
            "gone": 1, "replicas": 1, "ports": [{"port": 80, "protocol": "TCP"}],
            "containers": [{"name": "proxy"}, {"name": "web", "image": "a", "tty": false}],
        });
        assert_eq!(apply(&stored, &last, &last), stored);
        let given = json!({"ports": [{"port": 81}], "containers": [{"name": "web", "image": "b"}]});
        let expected = json!({
            "replicas": 1, "ports": [{"port": 81}],
            "containers": [{"name": "web", "image": "b", "tty": false}, {"name": "proxy"}],
        });
        assert_eq!(apply(&stored, &last, &given), expected);
    }

    #[test]
    fn items_that_share_a_name_stay_apart() {
        let mounts =
            json!([{"name": "files", "mountPath": "/a", "subPath": "a"}, {"name": "files", "mountPath": "/b"}]);
        assert_eq!(apply(&mounts, Value::NULL, &mounts), mounts);
    }
}
