//! The operators of conditions. Sides of types that an operator cannot compare make it false, never an error.

use std::borrow::Cow;
use std::cmp::Ordering;

use pintle_policy::classic::condition::Operator;
use pintle_policy::classic::scalar::Range;
use pintle_value::duration::Duration;
use pintle_value::quantity::Quantity;
use pintle_value::{Value, Wildcard, json};

use super::scalar;

pub(super) fn holds(key: &Value, operator: Operator, value: &Value) -> bool {
    let keys = match key {
        Value::Array(items) => Some(&**items),
        Value::Object(_) => None,
        scalar => Some(std::slice::from_ref(scalar)),
    };
    let sides = || keys.zip(Set::of(value, key));
    match operator {
        _ if key.is_null() => false,
        Operator::AnyIn | Operator::AnyNotIn if keys.is_some_and(<[_]>::is_empty) => false,
        Operator::Equals => equal(key, value),
        Operator::NotEquals => !equal(key, value),
        Operator::AnyIn => sides().is_some_and(|(keys, set)| keys.iter().any(|key| set.has(key))),
        Operator::AllIn => sides().is_some_and(|(keys, set)| keys.iter().all(|key| set.has(key))),
        Operator::AnyNotIn => sides().is_some_and(|(keys, set)| keys.iter().any(|key| !set.has(key))),
        Operator::AllNotIn => sides().is_some_and(|(keys, set)| keys.iter().all(|key| !set.has(key))),
        Operator::Order(relation) => order(key, value).is_some_and(|order| relation.holds(order)),
        Operator::Duration(relation) => duration(key)
            .zip(duration(value))
            .is_some_and(|(key, value)| relation.holds(key.cmp(&value))),
    }
}

/// The steps that [`holds`] may take. A set operator tries each key on each item, since either may have wildcards.
pub(super) fn cost(key: &Value, operator: Operator, value: &Value) -> usize {
    let one = |item: &Value| 1 + item.text().len() / 8;
    let length = |side: &Value| one(side) + side.items().iter().map(one).sum::<usize>();
    let against = |side: &Value, other: &Value| length(side).saturating_mul(other.items().len().max(1));
    match operator {
        Operator::AnyIn | Operator::AllIn | Operator::AnyNotIn | Operator::AllNotIn => {
            against(key, value).max(against(value, key))
        }
        _ => length(key).min(length(value)),
    }
}

fn equal(key: &Value, value: &Value) -> bool {
    match (key, value) {
        _ if key == value => true,
        (Value::Int(_) | Value::Float(_), Value::String(_)) => number(key) == number(value),
        (Value::String(text), _) => order_durations(key, value)
            .or_else(|| order_as::<Quantity>(key, value))
            .map_or_else(
                || value.as_str().is_some_and(|pattern| Wildcard::test(pattern, text)),
                Ordering::is_eq,
            ),
        _ => false,
    }
}

fn order(key: &Value, value: &Value) -> Option<Ordering> {
    if let (Value::Int(key), Value::Int(value)) = (key, value) {
        return Some(key.cmp(value));
    }
    order_durations(key, value)
        .or_else(|| order_as::<Quantity>(key, value))
        .or_else(|| order_durations(&Value::Float(number(key)?), value))
        .or_else(|| number(key)?.partial_cmp(&number(value)?))
        .or_else(|| {
            let version = |side: &Value| side.as_str()?.parse::<semver::Version>().ok();
            Some(version(key)?.cmp_precedence(&version(value)?))
        })
}

fn order_as<T: std::str::FromStr + Ord>(key: &Value, value: &Value) -> Option<Ordering> {
    Some(key.as_str()?.parse::<T>().ok()?.cmp(&value.as_str()?.parse().ok()?))
}

/// Compares as durations if one side is text with a unit. `"0"` has none, and is left to be a number.
fn order_durations(key: &Value, value: &Value) -> Option<Ordering> {
    let has_text = key.as_str().or(value.as_str()).is_some();
    if !has_text || *key == "0" || *value == "0" {
        return None;
    }
    Some(duration(key)?.cmp(&duration(value)?))
}

fn duration(value: &Value) -> Option<Duration> {
    value
        .as_str()
        .map_or_else(|| Duration::from_secs_f64(value.as_f64()?), |text| text.parse().ok())
}

fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.parse().ok())
}

/// The right-hand side of a set operator.
enum Set<'a> {
    Items(Cow<'a, [Value]>, Wildcards),
    Range(Box<Range>, &'a Value),
}

/// Which side may hold wildcards.
#[derive(Clone, Copy)]
enum Wildcards {
    Neither,
    Item,
    Either,
}

impl<'a> Set<'a> {
    /// Kyverno takes wildcards on either side if one of them is a list, and is stricter if a lone key meets text.
    fn of(value: &'a Value, key: &Value) -> Option<Self> {
        let key_is_list = key.as_array().is_some();
        let unless_list = |wildcards| if key_is_list { Wildcards::Either } else { wildcards };
        let text = match value {
            Value::Null | Value::Object(_) => return None,
            Value::Array(items) => return Some(Self::Items(Cow::Borrowed(items), Wildcards::Either)),
            scalar => scalar.text(),
        };
        // A string may hold a JSON list, as a ConfigMap's value does. The same text as a key is still in it.
        if text.trim_start().starts_with('[')
            && key != value
            && let Ok(Value::Array(items)) = json::parse(text)
        {
            return Some(Self::Items(items.to_vec().into(), unless_list(Wildcards::Neither)));
        }
        Some(match Range::parse(text) {
            Some(range) if !range.outside => Self::Range(Box::new(range), value),
            _ => Self::Items(std::slice::from_ref(value).into(), unless_list(Wildcards::Item)),
        })
    }

    fn has(&self, key: &Value) -> bool {
        let (items, wildcards) = match self {
            Self::Items(items, wildcards) => (items, *wildcards),
            Self::Range(range, written) => return key == *written || scalar::is_in(range, key),
        };
        let text = scalar::text(key);
        let alike = |(key, item): (&str, Cow<'_, str>)| match wildcards {
            Wildcards::Neither => key == item,
            Wildcards::Item => Wildcard::test(&item, key),
            Wildcards::Either => Wildcard::test(&item, key) || Wildcard::test(key, &item),
        };
        items
            .iter()
            .any(|item| key == item || text.as_deref().zip(scalar::text(item)).is_some_and(alike))
    }
}
