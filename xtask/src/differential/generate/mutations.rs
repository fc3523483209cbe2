//! `patchStrategicMerge` and `patchesJson6902`.

use pintle_value::{Value, json, patch, yaml};

use super::conditions::conditions;
use super::dice::Dice;
use super::patterns::{near, some_fields};
use super::resources::{container_shape, entry_shape, pod_shape, sample};
use super::{Case, cluster_policy};

pub(super) fn merge(dice: &Dice) -> Case {
    let mutate = if dice.percent(75) {
        json!({"patchStrategicMerge": overlay(dice, pod_shape())})
    } else {
        let mut container = overlay(dice, container_shape());
        container.unset(&["name"]);
        container.set(&[dice.word("name (name)")], "{{ element.name }}");
        json!({"foreach": [for_containers(dice, "patchStrategicMerge", json!({"spec": {"containers": [container]}}))]})
    };
    cluster_policy("Pod", [json!({"mutate": mutate})])
}

fn for_containers(dice: &Dice, field: &str, body: Value) -> Value {
    let mut each = Value::object([("list", "request.object.spec.containers".into()), (field, body)]);
    if dice.percent(30) {
        each.set(&["preconditions"], conditions(dice, "element", container_shape()));
    }
    if dice.percent(20) {
        each.set(&["order"], dice.word("Ascending Descending"));
    }
    each
}

fn overlay(dice: &Dice, shape: &Value) -> Value {
    if let Some(entry) = entry_shape(shape) {
        return Value::array([list_entry(dice, entry)]);
    }
    if shape.as_object().is_none() {
        return dice.pick(shape.items());
    }
    let member = |(key, field): (String, Value)| {
        let is_scalar = field.as_array().is_some() && field[0].as_array().is_none() && entry_shape(&field).is_none();
        match dice.roll(0..=11) {
            _ if ["metadata", "spec", "name", "containerPort"].contains(&key.as_str()) => (key, overlay(dice, &field)),
            0..=2 => (format!("+({key})"), sample(dice, &field)),
            3 if is_scalar => (format!("({key})"), near(dice, &field)),
            4 if is_scalar && dice.percent(40) => (format!("<({key})"), near(dice, &field)),
            5 if key != "containers" && dice.percent(40) => (key, Value::Null),
            _ => (key, overlay(dice, &field)),
        }
    };
    Value::object(some_fields(dice, shape).into_iter().map(member))
}

/// An entry that is found by its merge key, which is the shape's first field, or by an anchor on that.
fn list_entry(dice: &Dice, shape: &Value) -> Value {
    let Some((key, values)) = shape.entries().next() else {
        return Value::Null;
    };
    let mut entry = overlay(
        dice,
        &Value::object(shape.entries().skip(1).map(|(key, field)| (key.clone(), field))),
    );
    match dice.roll(0..=9) {
        0 if key != "key" => {
            return Value::object([(key.as_str(), dice.pick(values.items())), ("$patch", "delete".into())]);
        }
        1..=4 => entry.set(
            &[&format!("({key})")],
            if dice.percent(50) {
                "*".into()
            } else {
                near(dice, values)
            },
        ),
        _ => entry.set(&[key], dice.pick(values.items())),
    }
    entry
}

pub(super) fn patch(dice: &Dice) -> Case {
    let rule = || {
        if dice.percent(80) {
            return json!({"mutate": {"patchesJson6902": yaml::to_string(&operations(dice, "", pod_shape()))}});
        }
        let operations = operations(dice, "/spec/containers/{{elementIndex}}", container_shape());
        json!({"mutate": {"foreach": [for_containers(dice, "patchesJson6902", yaml::to_string(&operations).into())]}})
    };
    cluster_policy("Pod", dice.list(1..=2, rule).items().to_vec())
}

/// A JSON Patch for the part of a Pod that is at `root` and has this shape.
pub(super) fn operations(dice: &Dice, root: &str, shape: &Value) -> Value {
    dice.list(1..=2, || {
        let mut path = root.to_owned();
        let mut part = shape.clone();
        let is_deep_enough = |path: &str| path.len() > root.len() && path.matches('/').count() > 1;
        while !(path.ends_with("/-") || (is_deep_enough(&path) && dice.percent(25))) {
            let (token, inner) = match entry_shape(&part) {
                Some(entry) => (dice.word("0 0 0 1 - - -1").into(), entry.clone()),
                None if part.as_object().is_some() => some_fields(dice, &part).swap_remove(0),
                None => break,
            };
            (path, part) = (format!("{path}/{}", patch::escape(&token)), inner);
        }
        match dice.word("add add add add replace replace remove remove test copy move") {
            "remove" => json!({"op": "remove", "path": path}),
            op @ ("copy" | "move") => {
                json!({"op": op, "from": "/metadata/labels/app", "path": "/metadata/annotations/app"})
            }
            op => json!({"op": op, "path": path, "value": sample(dice, &part)}),
        }
    })
}
