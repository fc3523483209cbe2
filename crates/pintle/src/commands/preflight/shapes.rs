//! What patterns and overlays contain that Pintle treats differently from Kyverno.

use pintle_policy::classic::written::field;
use pintle_value::Value;

/// The lists of a Pod whose entries always have a `name`.
const NAMED: [&str; 7] = [
    "containers",
    "initContainers",
    "ephemeralContainers",
    "env",
    "volumes",
    "volumeMounts",
    "imagePullSecrets",
];

/// Whether some member, at any depth, passes a test of its key and its value.
pub(super) fn has_member(shape: &Value, test: &impl Fn(&str, &Value) -> bool) -> bool {
    shape.items().iter().any(|item| has_member(item, test))
        || shape
            .entries()
            .any(|(key, member)| test(key, member) || has_member(member, test))
}

fn has_anchor(shape: &Value, mark: &str) -> bool {
    has_member(shape, &|key, _| key.starts_with(mark))
}

pub(super) fn picks_nameless_entries(overlay: &Value) -> bool {
    let is_nameless = |entry: &Value| has_anchor(entry, "(") && entry.entries().all(|(key, _)| field(key) != "name");
    has_member(overlay, &|key, list| {
        !NAMED.contains(&field(key)) && list.items().iter().any(is_nameless)
    })
}

/// Whether a list has an entry with `+()`, an anchored entry beside others, or one within another list.
pub(super) fn decides_for_each_entry(overlay: &Value) -> bool {
    has_member(overlay, &|_, list| {
        let is_anchored_list = |_: &str, inner: &Value| inner.items().iter().any(|entry| has_anchor(entry, "("));
        let is_affected = |entry| {
            has_anchor(entry, "+(")
                || (list.items().len() > 1 && has_anchor(entry, "("))
                || has_member(entry, &is_anchored_list)
        };
        list.items().iter().any(is_affected)
    })
}

pub(super) fn has_empty_map(overlay: &Value) -> bool {
    has_member(overlay, &|_, member| {
        member.as_object().is_some_and(|map| map.is_empty())
    })
}

pub(super) fn has_wildcard_key(pattern: &Value) -> bool {
    has_member(pattern, &|key, map| {
        matches!(field(key), "labels" | "annotations") && map.entries().any(|(key, _)| key.contains(['*', '?']))
    })
}
