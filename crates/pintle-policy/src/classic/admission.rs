//! What is checked when a policy is written to a cluster, but not when one is loaded.

use pintle_api::Problems;
use pintle_value::{Object, Path, Value};

use super::{anchor, autogen};
use crate::{Family, Kind};

/// The parts of `generate` that say how an object is filled and kept, and not which object it is.
const MUTABLE_FIELDS: [&str; 5] = [
    "data",
    "foreach",
    "synchronize",
    "generateExisting",
    "orphanDownstreamOnPolicyDelete",
];

/// Checks the creation or an edit of a policy, beyond what compiling it does. `old` is null for a creation.
pub fn check_write(old: &Value, new: &Value) -> Problems {
    if Kind::of(new).is_none_or(|kind| kind.family != Family::Classic) {
        return Problems::default();
    }
    let mut problems = if old.is_null() {
        check_creation(new)
    } else {
        check_edit(old, new)
    };
    for (index, rule) in new["spec"]["rules"].items().iter().enumerate() {
        check_subresources(rule, &Path::root().key("spec").key("rules").index(index), &mut problems);
    }
    problems
}

/// Refuses the older spellings that Kyverno refuses. A policy that is already stored with them keeps working.
fn check_creation(policy: &Value) -> Problems {
    let mut problems = Problems::default();
    let spec = &policy["spec"];
    let path = Path::root().key("spec");
    let rules = spec["rules"].items();
    let retired = "generateExistingOnPolicyUpdate";
    if spec.get(retired).is_some() && rules.iter().any(generates) {
        problems
            .error(&path.key(retired), "a new policy may not use this deprecated field")
            .hint("use `generate.generateExisting` in each rule");
    }
    for (index, rule) in rules.iter().enumerate() {
        let mutate = &rule["mutate"];
        if mutate.entries().len() == 0 {
            continue;
        }
        let switch = [mutate, spec]
            .into_iter()
            .find_map(|holder| holder["mutateExistingOnPolicyUpdate"].as_bool());
        if switch == Some(true) && mutate["targets"].items().is_empty() {
            let path = path.key("rules").index(index).key("mutate").key("targets");
            problems.error(
                &path,
                "targets has to be specified when mutateExistingOnPolicyUpdate is set",
            );
        }
    }
    problems
}

/// Warns of a rule about a field that can also be written through a subresource which the rule does not match.
fn check_subresources(rule: &Value, path: &Path, problems: &mut Problems) {
    let targets = rule["mutate"]["targets"].items().iter().map(|target| &target["kind"]);
    let kinds: Vec<_> = autogen::kinds(&rule["match"])
        .chain(autogen::kinds(&rule["exclude"]))
        .chain(targets)
        .collect();
    let shapes = [&rule["validate"]["pattern"], &rule["mutate"]["patchStrategicMerge"]];
    let shapes = shapes.into_iter().chain(rule["validate"]["anyPattern"].items());
    for (field, subresource) in [(&["spec", "replicas"][..], "scale"), (&["status"], "status")] {
        let has_field = |shape| {
            field
                .iter()
                .try_fold(shape, |shape, name| anchor::member(shape, name))
                .is_some()
        };
        let matches_subresource = kinds
            .iter()
            .any(|kind| kind.text().to_lowercase().contains(subresource));
        if shapes.clone().any(has_field) && !matches_subresource {
            let field = field.last().unwrap_or(&subresource);
            problems.warning(
                path,
                format_args!(
                    "You are matching on {field} but not including the {subresource} subresource in the policy."
                ),
            );
        }
    }
}

pub(super) fn generates(rule: &Value) -> bool {
    !without_empty_maps(&rule["generate"]).is_null()
}

/// Generated resources are tied to their rule's name and triggers, so these may not change while the rule generates the
/// same resources. If it now generates others, or has been removed, that is only a warning.
fn check_edit(old: &Value, new: &Value) -> Problems {
    let mut problems = Problems::default();
    let path = Path::root().key("spec").key("rules");
    let (old, new) = (old["spec"]["rules"].items(), new["spec"]["rules"].items());
    let generating = old.iter().filter(|rule| generates(rule));
    let is_still_generated = |before: &Value| {
        new.iter()
            .any(|after| generates(after) && target_fields(after) == target_fields(before))
    };
    if !generating.clone().all(is_still_generated) {
        let message = "no synchronization will be performed to the old target resource upon policy updates: \
                       changes in the generate rule pattern could result in stale targets";
        problems.warning(&Path::root(), message);
        return problems;
    }
    let synchronizes = generating
        .clone()
        .any(|rule| rule["generate"]["synchronize"].as_bool() == Some(true));
    for before in generating {
        let message = "changes of immutable fields of a rule spec in a generate rule is disallowed";
        let hint = "add a new rule, or delete and recreate the policy";
        let Some((index, after)) = new
            .iter()
            .enumerate()
            .find(|(_, after)| after["name"] == before["name"])
        else {
            problems
                .error(&path, format_args!("{message}: rule {} was renamed", before["name"]))
                .hint(hint);
            continue;
        };
        let is_immutable = |key: &str| key != "generate" && (key != "match" || synchronizes);
        let keys = before
            .entries()
            .chain(after.entries().filter(|(key, _)| before.get(key).is_none()))
            .map(|(key, _)| key);
        for key in keys.filter(|key| {
            is_immutable(key) && without_empty_maps(&before[key.as_str()]) != without_empty_maps(&after[key.as_str()])
        }) {
            problems.error(&path.index(index).key(key.clone()), message).hint(hint);
        }
    }
    problems
}

/// The fields of `generate` that say which objects it makes.
fn target_fields(rule: &Value) -> Value {
    without_empty_maps(&Value::object(
        rule["generate"]
            .entries()
            .filter(|(key, _)| !MUTABLE_FIELDS.contains(&key.as_str()))
            .map(|(key, value)| (key.clone(), value)),
    ))
}

/// The value without empty maps, which some clients add and others drop.
fn without_empty_maps(value: &Value) -> Value {
    match value {
        Value::Array(items) => Value::array(items.iter().map(without_empty_maps)),
        Value::Object(members) => {
            let kept: Object = members
                .iter()
                .map(|(key, member)| (key.clone(), without_empty_maps(member)))
                .filter(|(_, member)| !member.is_null())
                .collect();
            if kept.is_empty() { Value::Null } else { kept.into() }
        }
        scalar => scalar.clone(),
    }
}
