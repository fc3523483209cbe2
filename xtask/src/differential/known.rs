//! The rows of `docs/compatibility.md` that the generator runs into. Each test is as narrow as the input allows, since
//! it would also hide another difference in the same input.

use pintle_value::{Value, json};

use super::batch::Difference;
use super::cli::PolicyResult;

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
        "text that is not a number is outside every range",
        is_text_against_range,
    ),
    ("sum and avg of an empty list, and sum of one odd item", is_odd_sum),
    ("items gives an array like any other", |it| {
        it.case.policy.to_string().contains("(items(")
    }),
    ("a function that fails before [] is an error", is_error_before_flatten),
    ("sort_by leaves the resource as it is", follows_sort_in_place),
    ("a default is used if a jmesPath gives null", is_default_for_null),
    (
        "an exception exempts only its operations",
        is_exempt_for_other_operation,
    ),
    ("an exception judges a Namespace by its own labels", is_exempt_namespace),
    ("whole numbers are int in CEL", reads_whole_number),
    ("autogen keeps an empty any", has_empty_any_under_autogen),
    (
        "an error in an audit annotation does not replace a fail",
        is_error_in_annotation,
    ),
    (
        "under Ignore, a later validation still fails",
        is_failure_after_ignored_error,
    ),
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
    ("an anchor within a container is decided for that container", |it| {
        has_list_entry_with(it, "(", &["env"])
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

fn says(answer: &PolicyResult, words: &str) -> bool {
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
    let is_fraction_or_large = |side: &Value| number(side).is_some_and(|it| it.fract() != 0.0 || it >= 1e6);
    if let Some((key, operator, value)) = comparison(difference) {
        let has_number = |side: &Value| {
            side.items()
                .iter()
                .chain(side.entries().map(|(_, it)| it))
                .any(|it| it.as_f64().is_some())
        };
        let is_nested = operator.ends_with("Equals")
            && key == value
            && (has_number(key) || has_member(key, &|_, it| has_number(it)));
        return is_fraction_or_large(key) || is_fraction_or_large(value) || is_nested;
    }
    let field = &resource["spec"]["a"];
    let has_pattern = !case.policy["spec"]["rules"][0]["validate"]["pattern"].is_null();
    let is_reformatted = |value: &Value| value.as_f64().is_some() || ["1.0", "1e3"].contains(&value.text());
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
    (has_pattern && field.items().iter().chain([field]).any(is_reformatted))
        || (ours.statuses() == peer.statuses() && (says(peer, "1e+06") || says(peer, "=-0")))
        || (says(ours, "found int64") && says(peer, "found float64"))
        || has_member(&case.policy, &is_text_for_number)
}

fn is_quantity_and_text(difference: &Difference) -> bool {
    let is_wildcard_for_quantity = |condition: &Value| {
        let fields = [".memory }}", ".cpu }}", ".tier }}", ".value }}", "/size\" }}"];
        condition["value"].text().contains('*') && fields.iter().any(|field| condition["key"].text().ends_with(field))
    };
    has_member(&difference.case.policy, &|_, list| {
        list.items().iter().any(is_wildcard_for_quantity)
    }) || comparison(difference).is_some_and(|(key, operator, value)| {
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

fn is_text_against_range(difference: &Difference) -> bool {
    comparison(difference).is_some_and(|(key, operator, value)| {
        let is_text = |item: &Value| item.as_f64().is_none() && item.text().parse::<f64>().is_err();
        operator == "AnyNotIn" && *value == "1-5" && key.items().iter().any(is_text)
    })
}

fn is_odd_sum(
    Difference {
        case,
        resource,
        ours,
        peer,
    }: &Difference,
) -> bool {
    let policy = case.policy.to_string();
    (policy.contains("sum(") && (says(peer, "at least one element") || says(ours, "function 'sum': invalid type")))
        || (policy.contains("avg(") && says(peer, "NaN"))
        || (policy.contains("sum(") && resource["spec"]["a"] == json!([]))
}

fn has_empty_any_under_autogen(Difference { case, resource, .. }: &Difference) -> bool {
    resource.kind() != "Pod" && has_member(&case.policy, &|key, list| key == "any" && list.items().is_empty())
}

fn is_error_before_flatten(Difference { case, ours, .. }: &Difference) -> bool {
    case.policy.to_string().contains("][]") && ours.statuses() == ["error"] && says(ours, "JMESPath function")
}

/// One of the odd values is a list that `sort_by` reverses. Kyverno's other policies then see it reversed.
fn follows_sort_in_place(
    Difference {
        resource, ours, peer, ..
    }: &Difference,
) -> bool {
    let is_unsorted = |(_, list): (_, &Value)| list[0]["v"] == Value::Int(2);
    ours.statuses() == peer.statuses() && resource["spec"].entries().any(is_unsorted)
}

fn is_default_for_null(Difference { case, peer, .. }: &Difference) -> bool {
    let variable = &case.policy["spec"]["rules"][0]["context"][0]["variable"];
    variable.get("value").is_some() && variable.get("default").is_some() && says(peer, "since it evaluated to nil")
}

fn is_exempt_for_other_operation(Difference { case, peer, .. }: &Difference) -> bool {
    says(peer, "due to policy exceptions")
        && has_member(&case.exception, &|key, list| {
            key == "operations" && *list == json!(["UPDATE"])
        })
}

fn is_exempt_namespace(
    Difference {
        case, resource, peer, ..
    }: &Difference,
) -> bool {
    resource.kind() == "Namespace"
        && says(peer, "due to policy exceptions")
        && has_member(&case.exception, &|key, _| key == "namespaceSelector")
}

/// Kyverno's CLI reads every number of a resource as a double.
fn reads_whole_number(Difference { case, resource, .. }: &Difference) -> bool {
    let expression = case.policy["spec"]["variables"][0]["expression"].text();
    let is_whole = |value: &Value| {
        value
            .items()
            .iter()
            .chain([value])
            .any(|it| matches!(it, Value::Int(_)))
    };
    let is_read = |field: &str| expression.contains(&format!("object.spec.{field}"));
    resource.kind() == "Widget"
        && resource["spec"]
            .entries()
            .any(|(field, value)| is_read(field) && (is_whole(value) || has_member(value, &|_, it| is_whole(it))))
}

fn is_error_in_annotation(Difference { ours, peer, .. }: &Difference) -> bool {
    ours.statuses() == ["fail"] && says(peer, "failed to evaluate auditAnnotation")
}

fn is_failure_after_ignored_error(Difference { case, ours, peer, .. }: &Difference) -> bool {
    let is_at = |answer: &PolicyResult, index: &str| {
        answer
            .results
            .iter()
            .any(|it| it["properties"]["cel.validationIndex"] == index)
    };
    case.policy["spec"]["failurePolicy"] == "Ignore"
        && (peer.statuses() == ["error"] && is_at(peer, "0"))
        && (ours.statuses() == ["fail"] && is_at(ours, "1"))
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
    let until_error = |answer: &PolicyResult| answer.statuses().iter().position(|status| *status == "error");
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
    let spec = |answer: &PolicyResult| {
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
