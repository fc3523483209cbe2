//! Finds the way to every mismatch with a pattern. Whether a part matches is for [`pattern`] alone to say.

use pintle_policy::classic::pattern::{Check, Key, Member, Pattern};
use pintle_value::{Object, Value};

use super::violations::{Violations, entry_name};
use crate::classic::pattern::{self, Checked};

fn fails(checked: Checked<'_>) -> bool {
    checked.is_err_and(|mismatch| !mismatch.is_skip())
}

pub(super) fn list(pattern: &Pattern, value: &Value, location: &str, found: &mut Violations) {
    if !fails(pattern::check(pattern, value)) {
        return;
    }
    match (pattern, value) {
        (Pattern::Map(members), Value::Object(object)) => {
            members
                .iter()
                .for_each(|member| list_member(member, object, location, found));
        }
        // A map that is absent lacks each of its fields, so that adding some of them is no new violation.
        (Pattern::Map(members), Value::Null) => {
            found.add(format!("{location} absent"));
            members
                .iter()
                .for_each(|member| list_member(member, &Object::new(), location, found));
        }
        (Pattern::Each(entry), Value::Array(items)) => {
            items
                .iter()
                .for_each(|item| list(entry, item, &format!("{location}[{}]", entry_name(item)), found));
        }
        (Pattern::Scalar(_), Value::Array(items)) => {
            items
                .iter()
                .for_each(|item| list(pattern, item, &format!("{location}[{item}]"), found));
        }
        (Pattern::Positional(_), Value::Array(_)) => found.add(format!("{location} = {value}")),
        (_, Value::Null) => found.add(format!("{location} absent")),
        _ => found.add(location.to_owned()),
    }
}

fn list_member(member: &Member, object: &Object, location: &str, found: &mut Violations) {
    if !fails(pattern::check_member(member, object)) {
        return;
    }
    let (written, mut fields): (&str, Vec<(&str, _)>) = match &member.key {
        Key::Exact(key) => (
            key,
            Vec::from_iter(object.get(key).map(|value| (key.as_str(), Some(value)))),
        ),
        Key::Like(wildcard) => {
            let covered = object.iter().filter(|(key, _)| wildcard.matches(key));
            (
                wildcard.as_str(),
                covered.map(|(key, value)| (key.as_str(), Some(value))).collect(),
            )
        }
    };
    if fields.is_empty() {
        fields.push((written, None));
    }
    for (key, value) in fields {
        let location = format!("{location}/{key:?}");
        match (&member.check, value.unwrap_or(Value::NULL)) {
            _ if !fails(pattern::check_field(&member.check, key, value)) => {}
            (Check::Matches(inner) | Check::Equality(inner), value) => list(inner, value, &location, found),
            // What a forbidden field holds says how much it gives, as with the path of a `hostPath`.
            (Check::Negation, value) => found.add(format!("{location} = {value}")),
            _ => found.add(location),
        }
    }
}
