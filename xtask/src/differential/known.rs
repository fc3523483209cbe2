//! The rows of `docs/compatibility.md` that the generator runs into. Each test is as narrow as the input allows, since
//! it would also hide another difference in the same input.

use pintle_value::{Value, json};

use super::batch::Difference;
use super::cli::Answer;

type Test = fn(&Difference) -> bool;

const KNOWN: &[(&str, Test)] = &[
    (
        "a pattern that fails where an anchored key is missing gives fail",
        is_missing_anchor,
    ),
    ("numbers are compared by value", is_about_numbers),
    (
        "Equals compares a quantity with other text as text",
        is_quantity_and_text,
    ),
    (
        "set operators take a lone number or boolean as a set of one",
        is_lone_value,
    ),
    ("in set operators, lists and maps match no wildcard", is_nested_in_set),
    (
        "reportProperties are filled in even if preconditions do not hold",
        has_unfilled_property,
    ),
    ("errors in a foreach are not passed over", is_error_in_loop),
    (
        "a mutation that fails leaves the object to the other rules",
        follows_failed_mutation,
    ),
    ("a JSONPatch that copies an absent key is an error", copies_absent_key),
    ("an add past the end of a list is an error", |it| {
        pads_with_null(&it.peer.object)
    }),
    (
        "a port is merged even if one side lacks the protocol",
        has_port_without_protocol,
    ),
    ("an overlay may remove a label", removes_label),
    ("existing initContainers keep their order", |it| {
        agree_after(it, sort_init_containers)
    }),
    ("an empty map in an overlay is written", |it| {
        agree_after(it, without_empty_maps)
    }),
    ("+() is decided for each list entry", |it| {
        has_list_entry_with(it, "+(", &[])
    }),
    ("anchors also pick list entries without a name", |it| {
        has_list_entry_with(it, "(", &["ports", "tolerations"])
    }),
];

/// The reason for a difference, if it is a documented one.
pub(super) fn explain(difference: &Difference) -> Option<&'static str> {
    KNOWN
        .iter()
        .find(|(_, test)| test(difference))
        .map(|(reason, _)| *reason)
}

fn says(answer: &Answer, words: &str) -> bool {
    answer
        .results
        .iter()
        .any(|result| result["message"].text().contains(words))
}

fn has_member(value: &Value, test: &impl Fn(&str, &Value) -> bool) -> bool {
    value.items().iter().any(|item| has_member(item, test))
        || value
            .entries()
            .any(|(key, member)| test(key, member) || has_member(member, test))
}

fn is_missing_anchor(Difference { ours, peer, .. }: &Difference) -> bool {
    ours.statuses() == ["fail"] && (says(peer, "execution error") || says(peer, "] failed: "))
}

/// The two sides and the operator of a rule that is one condition about a Widget.
fn comparison(Difference { case, resource, .. }: &Difference) -> Option<(&Value, &str, &Value)> {
    let condition = &case.policy["spec"]["rules"][0]["validate"]["deny"]["conditions"]["all"][0];
    let value = if condition["value"].text().starts_with("{{") {
        &resource["spec"]["b"]
    } else {
        &condition["value"]
    };
    let is_plain = condition["key"] == "{{ request.object.spec.a }}";
    is_plain.then(|| (&resource["spec"]["a"], condition["operator"].text(), value))
}

/// Kyverno's CLI reads every number as a float, and each comparison turns that into text or seconds in its own way.
fn is_about_numbers(
    difference @ Difference {
        case,
        resource,
        ours,
        peer,
    }: &Difference,
) -> bool {
    let number = |side: &Value| side.as_f64().or_else(|| side.text().parse().ok());
    let is_awkward = |side: &Value| number(side).is_some_and(|it| it.fract() != 0.0 || it >= 1e6);
    if let Some((key, _, value)) = comparison(difference) {
        return is_awkward(key) || is_awkward(value);
    }
    let field = &resource["spec"]["a"];
    let has_pattern = !case.policy["spec"]["rules"][0]["validate"]["pattern"].is_null();
    let is_respelt = |value: &Value| value.as_f64().is_some() || ["1.0", "1e3"].contains(&value.text());
    let is_text_for_number = |key: &str, leaf: &Value| {
        ["priority", "runAsUser", "supplementalGroups", "containerPort"]
            .iter()
            .any(|name| key.contains(name))
            && leaf
                .items()
                .iter()
                .chain([leaf])
                .any(|it| it.text().len() > 1 && it.text().ends_with('*') && *it != "?*")
    };
    (has_pattern && field.items().iter().chain([field]).any(is_respelt))
        || (says(ours, "found int64") && says(peer, "found float64"))
        || has_member(&case.policy, &is_text_for_number)
}

fn is_quantity_and_text(difference: &Difference) -> bool {
    comparison(difference).is_some_and(|(key, operator, value)| {
        let is_quantity = key.text().parse::<pintle_value::quantity::Quantity>().is_ok();
        operator.ends_with("Equals") && is_quantity && value.text().contains(['*', '?'])
    })
}

fn is_lone_value(difference: &Difference) -> bool {
    comparison(difference).is_some_and(|(_, operator, value)| {
        let decoded = value
            .as_str()
            .map_or_else(|| Some(value.clone()), |text| json::parse(text).ok());
        operator.ends_with("In") && decoded.is_some_and(|value| value.as_array().is_none())
    })
}

fn is_nested_in_set(difference: &Difference) -> bool {
    let is_nested = |side: &Value| side[0].as_array().is_some() || side[0].as_object().is_some();
    comparison(difference).is_some_and(|(key, it, value)| it.ends_with("In") && (is_nested(key) || is_nested(value)))
}

fn has_unfilled_property(Difference { ours, peer, .. }: &Difference) -> bool {
    ours.statuses() == peer.statuses()
        && peer
            .results
            .iter()
            .any(|it| it["properties"].to_string().contains("{{"))
}

/// Kyverno passes over an element whose preconditions give an error, and stops at any other error.
fn is_error_in_loop(Difference { ours, peer, .. }: &Difference) -> bool {
    says(ours, "validation failure: failed to evaluate preconditions")
        || (ours.statuses() == ["fail"] && peer.statuses() == ["error"] && says(peer, "validation failure: failed to"))
}

fn follows_failed_mutation(Difference { case, ours, peer, .. }: &Difference) -> bool {
    let until_error = |answer: &Answer| answer.statuses().iter().position(|status| *status == "error");
    case.mutates() && ours.results.len() > 1 && until_error(ours).is_some() && until_error(ours) == until_error(peer)
}

fn copies_absent_key(Difference { case, ours, .. }: &Difference) -> bool {
    case.policy.to_string().contains(r#"op: \"copy\""#) && says(ours, r#""/metadata/labels/app" does not exist"#)
}

fn pads_with_null(object: &Value) -> bool {
    has_member(object, &|_, list| list.items().iter().any(Value::is_null))
}

fn has_port_without_protocol(Difference { case, resource, .. }: &Difference) -> bool {
    let lacks_protocol =
        |key: &str, ports: &Value| key == "ports" && ports.items().iter().any(|it| it["protocol"].is_null());
    let merges_ports =
        |key: &str, overlay: &Value| key == "patchStrategicMerge" && has_member(overlay, &|key, _| key == "ports");
    has_member(&case.policy, &merges_ports)
        && [&case.policy, resource]
            .iter()
            .any(|it| has_member(it, &lacks_protocol))
}

fn removes_label(Difference { case, peer, .. }: &Difference) -> bool {
    let has_null = |key: &str, map: &Value| {
        matches!(key, "labels" | "annotations") && map.entries().any(|(_, value)| value.is_null())
    };
    peer.results.is_empty() && has_member(&case.policy, &has_null)
}

/// Whether the mutated objects differ only in what `level` takes away.
fn agree_after(
    Difference {
        resource, ours, peer, ..
    }: &Difference,
    level: fn(&Value) -> Value,
) -> bool {
    let spec = |answer: &Answer| {
        let mut object = if answer.object.is_null() {
            resource.clone()
        } else {
            answer.object.clone()
        };
        object.unset(&["metadata", "namespace"]);
        level(&object)
    };
    ours.object != peer.object && spec(ours) == spec(peer)
}

fn sort_init_containers(value: &Value) -> Value {
    let member = |(key, member): (&pintle_value::Str, &Value)| {
        let mut entries = member.items().to_vec();
        entries.sort_by(|left, right| left["name"].text().cmp(right["name"].text()));
        (
            key.clone(),
            if key == "initContainers" {
                entries.into()
            } else {
                sort_init_containers(member)
            },
        )
    };
    if value.as_object().is_some() {
        Value::object(value.entries().map(member))
    } else {
        value.clone()
    }
}

fn without_empty_maps(value: &Value) -> Value {
    match value {
        Value::Array(items) => Value::array(items.iter().map(without_empty_maps)),
        Value::Object(members) => {
            let members = members
                .iter()
                .map(|(key, member)| (key.clone(), without_empty_maps(member)));
            Value::object(members.filter(|(_, member)| *member != json!({})))
        }
        scalar => scalar.clone(),
    }
}

/// Whether an overlay has an anchor in an entry of one of these lists, or of any list if none is named.
fn has_list_entry_with(Difference { case, .. }: &Difference, mark: &str, lists: &[&str]) -> bool {
    let is_anchored = |key: &str, list: &Value| {
        (lists.is_empty() || lists.contains(&key))
            && list
                .items()
                .iter()
                .any(|entry| has_member(entry, &|key, _| key.starts_with(mark)))
    };
    has_member(&case.policy, &|key, overlay| {
        key == "patchStrategicMerge" && has_member(overlay, &is_anchored)
    })
}
