//! `validate.pattern` and `validate.anyPattern`.

use pintle_value::{Value, json};

use super::dice::Dice;
use super::resources::{ODD, entry_shape, pod_shape};
use super::{Case, cluster_policy};

pub(super) fn anchored(dice: &Dice) -> Case {
    let mut validate = json!({"message": dice.pick(&["", "No.", "not in {{ request.namespace }}"])});
    if dice.percent(20) {
        validate.set(&["anyPattern"], dice.list(1..=2, || pattern(dice, pod_shape())));
    } else {
        validate.set(&["pattern"], pattern(dice, pod_shape()));
    }
    cluster_policy("Pod", [json!({"validate": validate})])
}

pub(super) fn leaf(dice: &Dice) -> Case {
    let operand = || text(&scalar(dice));
    let term = || match dice.roll(0..=5) {
        0 => dice.word("1-5 1!-5 -1-1 0.5-1.5 1s-1h 1m!-1h 1Ki-1Gi 500m-2").into(),
        1 => dice.word("* ?* a* *b a? !* !?* !a* 1* *.*").into(),
        _ => format!("{}{}", dice.pick(&["", "!", ">", ">=", "<", "<=", "> "]), operand()),
    };
    let leaf = match dice.roll(0..=9) {
        0 | 1 => scalar(dice),
        2 => Value::array([term()]),
        3 => format!("{}{}{}", term(), dice.pick(&["|", " | ", "&", " & "]), term()).into(),
        4 => dice.value(r#"["{{ request.object.spec.b }}", "!{{ request.object.spec.b }}", "$(../b)", null, {}]"#),
        _ => term().into(),
    };
    let mut spec = Value::object([(dice.word("a a a =(a) (a)"), leaf)]);
    if spec.to_string().contains("$(") {
        spec.set(&["b"], term());
    }
    cluster_policy("Widget", [json!({"validate": {"pattern": {"spec": spec}}})])
}

/// An odd value that is neither a list nor a map.
pub(super) fn scalar(dice: &Dice) -> Value {
    let scalars = ODD
        .items()
        .iter()
        .filter(|value| value.as_array().is_none() && value.as_object().is_none());
    dice.pick(&scalars.cloned().collect::<Vec<_>>())
}

pub(super) fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// A pattern about one or two fields at each level of a shape.
pub(super) fn pattern(dice: &Dice, shape: &Value) -> Value {
    if let Some(entry) = entry_shape(shape) {
        return Value::array([pattern(dice, entry)]);
    }
    if shape.as_object().is_none() {
        return near(dice, shape);
    }
    let member = |(key, field): (String, Value)| {
        let marks = match key.as_str() {
            "metadata" | "spec" => "- - - - - =",
            _ if entry_shape(&field).is_some() => "- - - = = ^ ^ ( X",
            _ => "- - - - = = = = ( ( < < X",
        };
        match dice.word(marks) {
            "-" => (key, pattern(dice, &field)),
            "(" => (format!("({key})"), pattern(dice, &field)),
            "X" => (format!("X({key})"), "null".into()),
            mark => (format!("{mark}({key})"), pattern(dice, &field)),
        }
    };
    Value::object(some_fields(dice, shape).into_iter().map(member))
}

/// One or two of the fields of a shape.
pub(super) fn some_fields(dice: &Dice, shape: &Value) -> Vec<(String, Value)> {
    let fields: Vec<_> = shape
        .entries()
        .map(|(key, field)| (key.to_string(), field.clone()))
        .collect();
    let mut chosen = vec![dice.pick(&fields)];
    if dice.percent(40) {
        chosen.push(dice.pick(&fields));
    }
    chosen.dedup();
    chosen
}

/// A leaf that some of these values match.
pub(super) fn near(dice: &Dice, values: &Value) -> Value {
    let value = dice.pick(values.items());
    if value.as_array().is_some() {
        return Value::array([near(dice, &value)]);
    }
    let written = text(&value);
    let other = text(&dice.pick(values.items()));
    match dice.roll(0..=9) {
        0 => dice.word("* ?*").into(),
        1 => format!("!{written}").into(),
        2 => format!("{written} | {other}").into(),
        3 => format!("{}*", written.chars().take(2).collect::<String>()).into(),
        4 => format!("{}{written}", dice.word("> >= < <=")).into(),
        5 => written.into(),
        _ => value,
    }
}
