//! Which edits of a policy its generate rules allow.

use pintle_api::Problems;
use pintle_value::{Object, Path, Value};

use crate::{Family, Kind};

/// The parts of `generate` that say how an object is filled and kept, and not which object it is.
const ADJUSTABLE: [&str; 5] = ["data", "foreach", "synchronize", "generateExisting", "orphanDownstreamOnPolicyDelete"];

/// Checks an edit of a policy, beyond what compiling the new version does.
///
/// What a generate rule made is tied to its name and triggers, so these may not change while it makes the same objects.
/// A rule that now makes other objects, or is gone, gets a warning.
pub fn check_update(old: &Value, new: &Value) -> Problems {
    let mut problems = Problems::default();
    if Kind::of(new).is_none_or(|kind| kind.family != Family::Classic) {
        return problems;
    }
    let path = Path::root().key("spec").key("rules");
    let (old, new) = (old["spec"]["rules"].items(), new["spec"]["rules"].items());
    let generating =
        old.iter().filter(|rule| product(rule).entries().len() > 0 || !rule["generate"]["foreach"].is_null());
    if generating
        .clone()
        .any(|before| new.iter().all(|after| after["generate"].is_null() || product(after) != product(before)))
    {
        let message = "no synchronization will be performed to the old target resource upon policy updates: \
                       changes in the generate rule pattern could result in stale targets";
        problems.warning(&Path::root(), message);
        return problems;
    }
    let synchronizes = generating.clone().any(|rule| rule["generate"]["synchronize"].as_bool() == Some(true));
    for before in generating {
        let message = "changes of immutable fields of a rule spec in a generate rule is disallowed";
        let hint = "add a new rule, or delete and recreate the policy";
        let Some((index, after)) = new.iter().enumerate().find(|(_, after)| after["name"] == before["name"]) else {
            problems.error(&path, format_args!("{message}: rule {} was renamed", before["name"])).hint(hint);
            continue;
        };
        let is_fixed = |key: &str| key != "generate" && (key != "match" || synchronizes);
        let keys =
            before.entries().chain(after.entries().filter(|(key, _)| before.get(key).is_none())).map(|(key, _)| key);
        for key in keys.filter(|key| is_fixed(key) && pruned(&before[key.as_str()]) != pruned(&after[key.as_str()])) {
            problems.error(&path.index(index).key(key.clone()), message).hint(hint);
        }
    }
    problems
}

/// The fields of `generate` that say which objects it makes.
fn product(rule: &Value) -> Value {
    pruned(&Value::object(
        rule["generate"]
            .entries()
            .filter(|(key, _)| !ADJUSTABLE.contains(&key.as_str()))
            .map(|(key, value)| (key.clone(), value)),
    ))
}

/// The value without empty maps, which some clients add and others drop.
fn pruned(value: &Value) -> Value {
    match value {
        Value::Array(items) => Value::array(items.iter().map(pruned)),
        Value::Object(members) => {
            let kept: Object = members
                .iter()
                .map(|(key, member)| (key.clone(), pruned(member)))
                .filter(|(_, member)| !member.is_null())
                .collect();
            if kept.is_empty() { Value::Null } else { kept.into() }
        }
        scalar => scalar.clone(),
    }
}
