//! How an object changes, without what the server keeps for itself and without the values of Secrets.

use pintle_background::rehearsal::{holds_hash, tells_origin};
use pintle_engine::{MASK, Secrecy};
use pintle_value::{LAST_APPLIED, Str, Value};

use crate::output::{diff, sorted_yaml};

/// How a diff spells what is masked.
const SHORT_MASK: &str = "***";

/// The hunks of a unified diff between two states of an object, either of which may be null.
pub(super) fn hunks(before: &Value, after: &Value, secrecies: &[Secrecy]) -> String {
    let before = without_bookkeeping(before);
    let after = without_bookkeeping(after);
    let [old, new] = [(&before, &after, "before"), (&after, &before, "after")].map(|(object, other, side)| {
        if object.is_null() {
            return String::new();
        }
        let mut masked = without_hashes(
            &Secrecy::mask_in_turn(secrecies, object, other, side),
            object,
            other,
            side,
        );
        masked.set(&["apiVersion"], object.api_version());
        sorted_yaml(&masked).replace(MASK, SHORT_MASK)
    });
    diff::unified(("", &old), ("", &new))
        .splitn(3, '\n')
        .nth(2)
        .unwrap_or_default()
        .to_owned()
}

/// Also masks the hashes that a restart by annotation writes, which come from no rule.
fn without_hashes(masked: &Value, value: &Value, other: &Value, side: &str) -> Value {
    match masked {
        Value::Array(items) => Value::array(
            items
                .iter()
                .enumerate()
                .map(|(at, item)| without_hashes(item, &value[at], &other[at], side)),
        ),
        Value::Object(members) => Value::object(members.iter().map(|(key, member): (&Str, &Value)| {
            let own = &value[key.as_str()];
            let others = &other[key.as_str()];
            let shown = match holds_hash(value, key) {
                false => without_hashes(member, own, others, side),
                true if others.is_null() || others == own => MASK.into(),
                true => format!("{MASK} ({side})").into(),
            };
            (key.clone(), shown)
        })),
        _ => masked.clone(),
    }
}

/// The object without the metadata that the API server, kubectl and sync maintain on it.
fn without_bookkeeping(object: &Value) -> Value {
    let mut object = object.clone();
    for key in [
        "uid",
        "resourceVersion",
        "generation",
        "creationTimestamp",
        "managedFields",
    ] {
        object.unset(&["metadata", key]);
    }
    let is_generated = pintle_background::rehearsal::generator(&object).is_some();
    // A restarted workload has a receipt, though nothing generated it.
    let is_bookkeeping =
        |key: &str| key == LAST_APPLIED || (tells_origin(key) && (is_generated || key.starts_with("mutate.")));
    for map in ["labels", "annotations"] {
        let all = object.unset(&["metadata", map]).unwrap_or_default();
        for (key, text) in all.entries().filter(|(key, _)| !is_bookkeeping(key)) {
            object.set(&["metadata", map, key], text);
        }
    }
    object
}
