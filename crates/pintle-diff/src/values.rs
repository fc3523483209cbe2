//! The values to try in a field: those that a policy's constants stand for, their neighbours, and a few of each type.

use pintle_schema::Type;
use pintle_value::duration::Duration;
use pintle_value::image::Reference;
use pintle_value::{Value, json};

use crate::case::DEFAULT_TEXT;
use crate::world::DIGEST;

/// Some strings that a regular expression matches.
pub(crate) fn matching(regex: &str) -> Vec<Value> {
    // An open repetition would give text too long to read, or to be a number.
    let plain = regex
        .replace(r"\b", "")
        .replace("(?s)", "")
        .replace("]+", "]{1,2}")
        .replace("]*", "]{0,2}")
        .replace(")+", "){1,2}");
    let mut examples: Vec<_> = (0..8)
        .filter_map(|seed| pintle_builtins::random::matching(&plain, seed).ok())
        .collect();
    examples.sort_by_key(String::len);
    examples.into_iter().take(2).map(Value::from).collect()
}

/// What the alternatives of a pattern name, with something in the place of each wildcard.
pub(crate) fn instances(pattern: &str) -> Vec<String> {
    let terms = pattern
        .split(['|', '&'])
        .map(|term| term.trim().trim_start_matches(['!', '<', '>', '=']).trim());
    let is_number = |text: &str| text.starts_with(|first: char| first.is_ascii_digit());
    let ends = terms.flat_map(|term| match term.split_once('-') {
        Some((low, high)) if is_number(low) && is_number(high) => vec![low.trim_end_matches('!'), high],
        _ => vec![term],
    });
    let decoded = pintle_value::json::parse(pattern).unwrap_or_default();
    let items = decoded.items().iter().filter_map(Value::as_str);
    ends.chain(items).map(|text| text.replace(['*', '?'], "x")).collect()
}

/// Values just beside one: the next numbers, in the same unit, or text with a letter more or less.
fn neighbours(text: &str) -> Vec<String> {
    let (digits, unit) = text.split_at(text.find(|next: char| !next.is_ascii_digit()).unwrap_or(text.len()));
    match digits.parse::<i32>().map(i64::from) {
        Ok(number) => {
            let mut next: Vec<_> = [number + 1, number - 1].map(|next| format!("{next}{unit}")).into();
            // Beside a duration, a bare number is so many seconds.
            if !unit.is_empty()
                && let Ok(duration) = text.parse::<Duration>()
            {
                next.push((duration.as_secs_f64() + 1.0).to_string());
            }
            next
        }
        Err(_) if text.is_empty() => Vec::new(),
        Err(_) => vec![format!("{text}x"), format!("x{text}"), text.chars().skip(1).collect()],
    }
}

/// The values for a scalar field of this type and name, those that the constants name first.
pub(crate) fn candidates(ty: &Type, name: &str, constants: &[Value]) -> Vec<Value> {
    let scalars = constants
        .iter()
        .filter(|it| !matches!(it, Value::Null | Value::Array(_) | Value::Object(_)));
    let texts = scalars
        .clone()
        .map(|it| it.as_str().map_or_else(|| it.to_string(), str::to_owned));
    let named: Vec<_> = texts.flat_map(|text| instances(&text)).collect();
    let beside = named.iter().take(3).flat_map(|text| neighbours(text));
    // Where there is no schema, a field has the type of what it is compared with.
    let ty = match (ty, scalars.map(Type::of_value).reduce(Type::union)) {
        (Type::Unknown, Some(own @ (Type::Bool | Type::Int | Type::Number))) => own,
        (Type::Unknown, _) => Type::String,
        (own, _) => own.clone(),
    };
    let usual = match ty {
        Type::Bool => json!([true, false]),
        Type::Int | Type::Number => json!([1, 0, 2]),
        Type::IntOrString => json!([1, 0, "50%"]),
        Type::Quantity => json!(["1", "0", "500m", "1Gi"]),
        _ if name == "image" => {
            json!([
                DEFAULT_TEXT,
                "nginx:1.25",
                "ghcr.io/org/app:1.0",
                format!("localhost:5000/app@{DIGEST}")
            ])
        }
        Type::Name => json!([DEFAULT_TEXT, "beta", ""]),
        // A set operator reads text in brackets as a list.
        _ => json!([DEFAULT_TEXT, "beta", "", "*", r#"["alpha", "b*"]"#]),
    };
    let typed = |text: String| match ty {
        Type::Bool | Type::Int | Type::Number => pintle_value::json::parse(&text).ok(),
        Type::IntOrString if let Ok(number) = text.parse::<i64>() => Some(number.into()),
        _ => Some(text.into()),
    };
    let all = named
        .iter()
        .cloned()
        .filter_map(typed)
        .chain(usual.items().iter().cloned())
        .chain(beside.filter_map(typed));
    let is_valid = |value: &Value| match name {
        "image" if ty == Type::Name => Reference::parse_exact(value.text()).is_ok(),
        "name" | "namespace" | "username" if ty == Type::Name => *value != "",
        _ => true,
    };
    let mut distinct = Vec::new();
    for value in all.filter_map(|value| ty.conform(&value)).filter(is_valid) {
        if !distinct.contains(&value) {
            distinct.push(value);
        }
    }
    distinct
}
