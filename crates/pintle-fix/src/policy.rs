//! The old spellings in a ClusterPolicy or a Policy.

use pintle_policy::Kind;
use pintle_policy::classic::condition::RENAMED;
use pintle_value::Value;

use crate::{items_mut, relocate};

/// Updates a ClusterPolicy or a Policy, or each one in a List. Other documents are left alone.
pub fn fix(document: &mut Value) {
    items_mut(document, "items").iter_mut().for_each(fix);
    if !Kind::of(document).is_some_and(Kind::has_named_rules) {
        return;
    }
    let Some(spec) = document.get_mut("spec") else {
        return;
    };
    spec.unset(&["schemaValidation"]);
    relocate(spec, &["failurePolicy"], &["webhookConfiguration", "failurePolicy"]);
    relocate(
        spec,
        &["webhookTimeoutSeconds"],
        &["webhookConfiguration", "timeoutSeconds"],
    );
    relocate(spec, &["generateExistingOnPolicyUpdate"], &["generateExisting"]);
    move_actions(spec);
    let [mutate_existing, generate_existing] =
        ["mutateExistingOnPolicyUpdate", "generateExisting"].map(|field| spec.unset(&[field]));
    for rule in items_mut(spec, "rules") {
        inherit(rule.get_mut("generate"), "generateExisting", &generate_existing);
        if rule["mutate"].get("targets").is_some() {
            inherit(rule.get_mut("mutate"), "mutateExistingOnPolicyUpdate", &mutate_existing);
        }
        for field in ["match", "exclude"] {
            rule.get_mut(field).into_iter().for_each(fix_selection);
        }
        fix_conditions(rule);
        for field in ["validate", "mutate", "generate"] {
            rule.get_mut(field).into_iter().for_each(fix_conditions);
        }
    }
}

/// Gives each rule the policy's action and overrides, which hold only for a rule that has no action of its own.
fn move_actions(spec: &mut Value) {
    const FIELDS: [&str; 2] = ["validationFailureAction", "validationFailureActionOverrides"];
    let rules = || spec["rules"].items().iter();
    // The fields must stay on the policy if a rule could not take the overrides. `verifyImages` has no field for them,
    // and a rule's own overrides would replace the policy's, where today both apply.
    let must_stay = |rule: &Value| {
        let validate = &rule["validate"];
        rule.get("verifyImages").is_some()
            || (validate.get("failureActionOverrides").is_some() && validate.get("failureAction").is_none())
    };
    if !spec["validationFailureActionOverrides"].items().is_empty() && rules().any(must_stay) {
        return;
    }
    let [action, overrides] = FIELDS.map(|field| spec.unset(&[field]));
    for rule in items_mut(spec, "rules") {
        let has_action = rule["validate"].get("failureAction").is_some();
        inherit(rule.get_mut("validate"), "failureAction", &action);
        if !has_action {
            inherit(rule.get_mut("validate"), "failureActionOverrides", &overrides);
        }
        for check in items_mut(rule, "verifyImages") {
            inherit(Some(check), "failureAction", &action);
        }
    }
}

/// Older versions of Kyverno stored an empty map for each kind of body that a rule does not have. It must stay empty.
fn is_placeholder(part: &Value) -> bool {
    part.entries().all(|(key, value)| match key.as_str() {
        "clone" | "cloneList" => value.entries().len() == 0,
        key => key == "allowExistingViolations",
    })
}

/// Gives a part of a rule the setting that its policy had, unless it has its own.
fn inherit(part: Option<&mut Value>, field: &str, setting: &Option<Value>) {
    let (Some(part), Some(setting)) = (part, setting) else {
        return;
    };
    if is_placeholder(part) || part.get(field).is_some() {
        return;
    }
    part.set(&[field], setting);
    capitalize(part.get_mut(field));
    for item in items_mut(part, field) {
        capitalize(item.get_mut("action"));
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
        for filter in items_mut(selection, field)
            .iter_mut()
            .filter(|it| it.at(&["resources", "names"]).is_none())
        {
            if let Some(name) = filter.unset(&["resources", "name"]) {
                filter.set(&["resources", "names"], Value::array([name]));
            }
        }
    }
}

/// The preconditions and `deny` conditions of a part of a rule, and of the loops and targets within it.
fn fix_conditions(part: &mut Value) {
    part.get_mut("preconditions").into_iter().for_each(fix_block);
    part.get_mut("deny")
        .and_then(|deny| deny.get_mut("conditions"))
        .into_iter()
        .for_each(fix_block);
    for field in ["foreach", "targets"] {
        items_mut(part, field).iter_mut().for_each(fix_conditions);
    }
}

fn fix_block(block: &mut Value) {
    if !block.items().is_empty() {
        *block = Value::object([("all", block.clone())]);
    }
    for field in ["any", "all"] {
        for condition in items_mut(block, field) {
            if let Some((_, new)) = RENAMED
                .into_iter()
                .find(|(old, _)| condition["operator"].text().eq_ignore_ascii_case(old))
            {
                condition.set(&["operator"], new);
            }
        }
    }
}
