//! The marks around a key of a pattern or an overlay, such as `=(name)`.

use pintle_value::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Anchor {
    /// `(key)`
    Conditional,
    /// `<(key)`
    Global,
    /// `=(key)`
    Equality,
    /// `^(key)`
    Existence,
    /// `X(key)`
    Negation,
    /// `+(key)`
    AddIfAbsent,
}

/// Splits a key into its anchor, if it has one, and the name of the field.
pub(super) fn split(key: &str) -> (Option<Anchor>, &str) {
    let parts = key
        .trim()
        .strip_suffix(')')
        .and_then(|key| key.split_once('('))
        .filter(|(_, name)| !name.is_empty());
    let Some((mark, name)) = parts else { return (None, key) };
    let anchor = match mark {
        "" => Anchor::Conditional,
        "<" => Anchor::Global,
        "=" => Anchor::Equality,
        "^" => Anchor::Existence,
        "X" => Anchor::Negation,
        "+" => Anchor::AddIfAbsent,
        _ => return (None, key),
    };
    (Some(anchor), name)
}

/// The member of a map that has this name, with or without an anchor.
pub(super) fn member<'a>(map: &'a Value, name: &str) -> Option<&'a Value> {
    map.entries()
        .find(|(key, _)| split(key).1 == name)
        .map(|(_, member)| member)
}

/// Whether any key in the value, at any depth, has an anchor of interest.
pub(super) fn occurs(value: &Value, wanted: &impl Fn(Anchor) -> bool) -> bool {
    value.items().iter().any(|item| occurs(item, wanted))
        || value
            .entries()
            .any(|(key, member)| split(key).0.is_some_and(wanted) || occurs(member, wanted))
}
