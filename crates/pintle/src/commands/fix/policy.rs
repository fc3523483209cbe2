//! The old spellings in a ClusterPolicy or a Policy.

use pintle_policy::{Family, Kind};
use pintle_value::Value;

use super::{items_mut, relocate};

pub(super) fn fix(document: &mut Value) {
    let is_classic = Kind::of(document).is_some_and(|kind| kind.family == Family::Classic);
    let Some(spec) = document.get_mut("spec").filter(|_| is_classic) else { return };
    spec.unset(&["schemaValidation"]);
    relocate(spec, &["failurePolicy"], &["webhookConfiguration", "failurePolicy"]);
    relocate(spec, &["webhookTimeoutSeconds"], &["webhookConfiguration", "timeoutSeconds"]);
    relocate(spec, &["generateExistingOnPolicyUpdate"], &["generateExisting"]);
    let [action, overrides, mutate_existing, generate_existing] = [
        "validationFailureAction",
        "validationFailureActionOverrides",
        "mutateExistingOnPolicyUpdate",
        "generateExisting",
    ]
    .map(|field| spec.unset(&[field]));
    for rule in items_mut(spec, "rules") {
        inherit(rule.get_mut("validate"), "failureAction", &action);
        inherit(rule.get_mut("validate"), "failureActionOverrides", &overrides);
        inherit(rule.get_mut("generate"), "generateExisting", &generate_existing);
        inherit(
            rule.get_mut("mutate").filter(|it| it.get("targets").is_some()),
            "mutateExistingOnPolicyUpdate",
            &mutate_existing,
        );
        items_mut(rule, "verifyImages").iter_mut().for_each(|check| inherit(Some(check), "failureAction", &action));
        for field in ["match", "exclude"] {
            rule.get_mut(field).into_iter().for_each(fix_selection);
        }
        fix_conditions(rule);
        for field in ["validate", "mutate", "generate"] {
            rule.get_mut(field).into_iter().for_each(fix_conditions);
        }
    }
    // Only `validate` can hold overrides, so a policy that verifies images keeps its own.
    let verifies_images = spec["rules"].items().iter().any(|rule| rule.get("verifyImages").is_some());
    if let Some(overrides) = overrides.filter(|_| verifies_images) {
        spec.set(&["validationFailureActionOverrides"], overrides);
    }
}

/// Gives a part of a rule the setting that its policy had, unless it has its own.
fn inherit(part: Option<&mut Value>, field: &str, setting: &Option<Value>) {
    if let (Some(part), Some(setting)) =
        (part.filter(|part| part.as_object().is_some() && part.get(field).is_none()), setting)
    {
        part.set(&[field], setting);
        capitalize(part.get_mut(field));
        items_mut(part, field).iter_mut().for_each(|it| capitalize(it.get_mut("action")));
    }
}

fn capitalize(action: Option<&mut Value>) {
    match action {
        Some(action) if *action == "audit" => *action = "Audit".into(),
        Some(action) if *action == "enforce" => *action = "Enforce".into(),
        _ => {}
    }
}

/// A filter that stands directly under `match` or `exclude` goes into `any`.
fn fix_selection(selection: &mut Value) {
    let is_filled = |(_, value): (_, &Value)| value.entries().len() + value.items().len() > 0;
    if selection.get("any").is_none() && selection.get("all").is_none() && selection.entries().any(is_filled) {
        *selection = Value::object([("any", Value::array([selection.clone()]))]);
    }
    for field in ["any", "all"] {
        for filter in items_mut(selection, field).iter_mut().filter(|it| it.at(&["resources", "names"]).is_none()) {
            if let Some(name) = filter.unset(&["resources", "name"]) {
                filter.set(&["resources", "names"], Value::array([name]));
            }
        }
    }
}

/// The preconditions and `deny` conditions of a part of a rule, and of the loops and targets within it.
fn fix_conditions(part: &mut Value) {
    part.get_mut("preconditions").into_iter().for_each(fix_block);
    part.get_mut("deny").and_then(|deny| deny.get_mut("conditions")).into_iter().for_each(fix_block);
    for field in ["foreach", "targets"] {
        items_mut(part, field).iter_mut().for_each(fix_conditions);
    }
}

fn fix_block(block: &mut Value) {
    const OPERATORS: [(&str, &str); 4] =
        [("Equal", "Equals"), ("NotEqual", "NotEquals"), ("In", "AllIn"), ("NotIn", "AnyNotIn")];
    if !block.items().is_empty() {
        *block = Value::object([("all", block.clone())]);
    }
    for field in ["any", "all"] {
        for condition in items_mut(block, field) {
            if let Some((_, new)) = OPERATORS.into_iter().find(|(old, _)| condition["operator"] == *old) {
                condition.set(&["operator"], new);
            }
        }
    }
}
