//! Compares one value with a leaf of a pattern.

use std::borrow::Cow;

use pintle_policy::classic::scalar::{Operand, Range, Relation, Scalar, Term};
use pintle_value::Value;
use pintle_value::duration::Duration;
use pintle_value::quantity::Quantity;

pub(super) fn matches(pattern: &Scalar, value: &Value) -> bool {
    match (&pattern.source, value) {
        (source, value) if source == value => true,
        (Value::Null, value) => *value == "" || value.as_bool() == Some(false) || value.as_f64() == Some(0.0),
        (Value::Int(_) | Value::Float(_), Value::String(text)) => text.parse().ok() == pattern.source.as_f64(),
        _ => pattern.alternatives.iter().any(|terms| {
            terms.iter().all(|term| match term {
                Term::Compare(relation, operand) => compare(value, *relation, operand),
                Term::Range(range) => is_in(range, value),
            })
        }),
    }
}

pub(super) fn is_in(range: &Range, value: &Value) -> bool {
    if range.outside {
        compare(value, Relation::Less, &range.low) || compare(value, Relation::Greater, &range.high)
    } else {
        compare(value, Relation::GreaterOrEqual, &range.low) && compare(value, Relation::LessOrEqual, &range.high)
    }
}

/// Compares as durations if both sides are, or else as quantities, or else as text. A missing number counts as zero.
fn compare(value: &Value, relation: Relation, operand: &Operand) -> bool {
    // Of all integers, only zero is also a duration.
    if let (Value::Int(number), Some(right)) = (value, operand.quantity)
        && *number != 0
    {
        return relation.holds(Quantity::from(*number).cmp(&right));
    }
    let text = text(value);
    let number = if value.is_null() { Some("0") } else { text.as_deref() };
    let as_durations = || {
        operand
            .duration
            .and_then(|right| Some(number?.parse::<Duration>().ok()?.cmp(&right)))
    };
    let as_quantities = || {
        operand
            .quantity
            .and_then(|right| Some(number?.parse::<Quantity>().ok()?.cmp(&right)))
    };
    match (as_durations().or_else(as_quantities), relation, &text) {
        (Some(order), ..) => relation.holds(order),
        (None, Relation::Equal, Some(text)) => operand.text.matches(text),
        (None, Relation::NotEqual, Some(text)) => !operand.text.matches(text),
        _ => false,
    }
}

/// A string, number or boolean as text.
pub(super) fn text(value: &Value) -> Option<Cow<'_, str>> {
    match value {
        Value::String(text) => Some(Cow::Borrowed(text)),
        Value::Bool(flag) => Some(Cow::Borrowed(if *flag { "true" } else { "false" })),
        Value::Int(number) => Some(number.to_string().into()),
        Value::Float(number) => Some(number.to_string().into()),
        Value::Null | Value::Array(_) | Value::Object(_) => None,
    }
}

/// Any value as Go prints it: `map[a:[1 2] b:<nil>]`.
pub(super) fn printed(value: &Value) -> Cow<'_, str> {
    match value {
        Value::Array(items) => format!("[{}]", items.iter().map(printed).collect::<Vec<_>>().join(" ")).into(),
        Value::Object(members) => {
            let mut members: Vec<_> = members.iter().collect();
            members.sort_unstable_by_key(|(key, _)| *key);
            let members: Vec<_> = members
                .iter()
                .map(|(key, member)| format!("{key}:{}", printed(member)))
                .collect();
            format!("map[{}]", members.join(" ")).into()
        }
        scalar => text(scalar).unwrap_or(Cow::Borrowed("<nil>")),
    }
}
