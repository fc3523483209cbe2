//! The functions of JMESPath's specification, but for `sum`, which also adds quantities and durations.

use std::cmp::Ordering;

use pintle_value::Value;

use super::types::*;
use super::{Arguments, Function, number};
use crate::Error;

const SORTABLE: Type = NUMBERS.or(STRINGS);

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("abs", &[NUMBER], NUMBER, |args| Ok(number(args.number(0).abs())))
        .doc("The absolute value.")
        .example("abs(`-2`)", "2"),
    Function::new("avg", &[NUMBERS], NUMBER, avg)
        .doc("The mean, or null for an empty array.")
        .example("avg(`[1, 2]`)", "1.5"),
    Function::new("ceil", &[NUMBER], NUMBER, |args| Ok(number(args.number(0).ceil())))
        .doc("The number rounded up.")
        .example("ceil(`1.2`)", "2"),
    Function::new("contains", &[ARRAY.or(STRING), ANY], BOOLEAN, contains)
        .doc("Whether an array has the item, or a string the substring.")
        .example("contains('*.example.com', '*')", "true"),
    Function::new("ends_with", &[STRING, STRING], BOOLEAN, |args| {
        Ok(args.text(0).ends_with(args.text(1)).into())
    })
    .doc("Whether the first string ends with the second.")
    .example("ends_with('app:latest', ':latest')", "true"),
    Function::new("floor", &[NUMBER], NUMBER, |args| Ok(number(args.number(0).floor())))
        .doc("The number rounded down.")
        .example("floor(`1.8`)", "1"),
    Function::new("join", &[STRING, STRINGS], STRING, join)
        .doc("The strings joined by the separator.")
        .example("join('/', ['a', 'b'])", r#""a/b""#),
    Function::new("keys", &[OBJECT], STRINGS, |args| {
        Ok(Value::array(args.value(0).entries().map(|(key, _)| key)))
    })
    .doc("An object's keys, in its own order.")
    .example("keys({a: 'x'})", r#"["a"]"#),
    Function::new("length", &[STRING.or(ARRAY).or(OBJECT)], NUMBER, length)
        .doc("The number of characters, items or keys.")
        .example("length('naïve')", "5"),
    Function::new("map", &[EXPRESSION, ARRAY], ARRAY, |args| {
        args.apply(0, args.items(1)).map(Value::from)
    })
    .doc("The expression's result for each item. Unlike a projection, it keeps nulls.")
    .example("map(&a, [{a: 'x'}, {b: 'y'}])", r#"["x", null]"#),
    Function::new("max", &[SORTABLE], SCALAR, |args| {
        best(args, args.items(0), Ordering::Greater)
    })
    .doc("The greatest item, or null for an empty array.")
    .example("max(`[1, 3]`)", "3"),
    Function::new("max_by", &[ARRAY, EXPRESSION], ANY, |args| {
        best(args, &sort_keys(args)?, Ordering::Greater)
    })
    .doc("The item for which the expression gives the greatest number or string.")
    .example("max_by(['a', 'bb'], &length(@))", r#""bb""#),
    Function::new("merge", &[OBJECT.or(REPEATED)], OBJECT, merge)
        .doc("The entries of all the objects. The last value of a key wins.")
        .example("merge({a: 'x'}, {a: 'y'})", r#"{"a": "y"}"#),
    Function::new("min", &[SORTABLE], SCALAR, |args| {
        best(args, args.items(0), Ordering::Less)
    })
    .doc("The least item, or null for an empty array.")
    .example("min(['b', 'a'])", r#""a""#),
    Function::new("min_by", &[ARRAY, EXPRESSION], ANY, |args| {
        best(args, &sort_keys(args)?, Ordering::Less)
    })
    .doc("The item for which the expression gives the least number or string.")
    .example("min_by(['a', 'bb'], &length(@))", r#""a""#),
    Function::new("not_null", &[ANY.or(REPEATED)], ANY, |args| {
        Ok(args.all().find(|value| !value.is_null()).into())
    })
    .doc("The first argument that is not null. Unlike `||`, it keeps `false` and empty values.")
    .example("not_null(missing, `false`, `true`)", "false"),
    Function::new("reverse", &[ARRAY.or(STRING)], ARRAY.or(STRING), reverse)
        .doc("The items or characters in reverse order.")
        .example("reverse('abc')", r#""cba""#),
    Function::new("sort", &[SORTABLE], ARRAY, |args| sorted(args, args.items(0)))
        .doc("The items in ascending order.")
        .example("sort(`[2, 1]`)", "[1, 2]"),
    Function::new("sort_by", &[ARRAY, EXPRESSION], ARRAY, |args| {
        sorted(args, &sort_keys(args)?)
    })
    .doc("The items in ascending order of the expression's number or string. Ties keep their order.")
    .example("sort_by(['bb', 'a'], &length(@))", r#"["a", "bb"]"#),
    Function::new("starts_with", &[STRING, STRING], BOOLEAN, |args| {
        Ok(args.text(0).starts_with(args.text(1)).into())
    })
    .doc("Whether the first string starts with the second.")
    .example("starts_with('kube-system', 'kube-')", "true"),
    Function::new("to_array", &[ANY], ARRAY, to_array)
        .doc("An array as it is, and any other value in an array of one.")
        .example("to_array('a')", r#"["a"]"#),
    Function::new("to_number", &[ANY], NUMBER, to_number)
        .doc("A number, or the number that a string spells. Null for anything else.")
        .example("to_number('08')", "8"),
    Function::new("to_string", &[ANY], STRING, to_string)
        .doc("A string as it is, and any other value as JSON with sorted keys.")
        .example("to_string({b: `1`, a: `true`})", r#""{\"a\":true,\"b\":1}""#),
    Function::new("type", &[ANY], STRING, |args| Ok(args.value(0).type_name().into()))
        .doc("`string`, `number`, `boolean`, `array`, `object` or `null`.")
        .example("type(`1`)", r#""number""#),
    Function::new("values", &[OBJECT], ARRAY, |args| {
        Ok(Value::array(args.value(0).entries().map(|(_, value)| value)))
    })
    .doc("An object's values, in its own order.")
    .example("values({a: 'x'})", r#"["x"]"#),
];

fn avg(args: &Arguments) -> Result<Value, Error> {
    let items = args.items(0);
    if items.is_empty() {
        return Ok(Value::Null);
    }
    let sum: f64 = items.iter().filter_map(Value::as_f64).sum();
    Ok(number(sum / items.len() as f64))
}

fn contains(args: &Arguments) -> Result<Value, Error> {
    if let Value::String(text) = args.value(0) {
        return Ok(args.value(1).as_str().is_some_and(|part| text.contains(part)).into());
    }
    for item in args.items(0) {
        if args.interpreter.equal(item, args.value(1))? {
            return Ok(true.into());
        }
    }
    Ok(false.into())
}

fn join(args: &Arguments) -> Result<Value, Error> {
    let parts: Vec<_> = args.items(1).iter().map(Value::text).collect();
    args.budget()
        .allocate(parts.iter().map(|part| part.len() + args.text(0).len()).sum())?;
    Ok(parts.join(args.text(0)).into())
}

fn length(args: &Arguments) -> Result<Value, Error> {
    Ok(match args.value(0) {
        Value::String(text) => text.chars().count().into(),
        Value::Array(items) => items.len().into(),
        object => object.entries().len().into(),
    })
}

fn merge(args: &Arguments) -> Result<Value, Error> {
    Ok(Value::object(
        args.all()
            .flat_map(Value::entries)
            .map(|(key, value)| (key.clone(), value)),
    ))
}

fn reverse(args: &Arguments) -> Result<Value, Error> {
    Ok(match args.value(0) {
        Value::String(text) => text.chars().rev().collect::<String>().into(),
        array => Value::array(array.items().iter().rev()),
    })
}

/// The second argument applied to each item of the first: all numbers, or all strings. A single item needs no key.
fn sort_keys(args: &Arguments) -> Result<Vec<Value>, Error> {
    if args.items(0).len() == 1 {
        return Ok(vec![Value::Null]);
    }
    let keys = Value::from(args.apply(1, args.items(0))?);
    match keys {
        Value::Array(list) if SORTABLE.admits(&keys) => Ok(list.into_vec()),
        _ => Err(args.wrong_type(1, "one that gives neither all numbers nor all strings")),
    }
}

fn order(left: &Value, right: &Value) -> Ordering {
    match (left.as_f64(), right.as_f64()) {
        (Some(left), Some(right)) => left.total_cmp(&right),
        _ => left.text().cmp(right.text()),
    }
}

/// The first item whose key no other beats in `direction`.
fn best(args: &Arguments, keys: &[Value], direction: Ordering) -> Result<Value, Error> {
    let pairs = keys.iter().zip(args.items(0));
    Ok(pairs
        .reduce(|best, next| if order(next.0, best.0) == direction { next } else { best })
        .map(|(_, item)| item)
        .into())
}

fn sorted(args: &Arguments, keys: &[Value]) -> Result<Value, Error> {
    args.budget().step(keys.len() * keys.len().max(1).ilog2() as usize)?;
    let mut pairs: Vec<_> = keys.iter().zip(args.items(0)).collect();
    pairs.sort_by(|left, right| order(left.0, right.0));
    Ok(Value::array(pairs.into_iter().map(|(_, item)| item)))
}

fn to_array(args: &Arguments) -> Result<Value, Error> {
    if let array @ Value::Array(_) = args.value(0) {
        Ok(array.clone())
    } else {
        Ok(Value::array([args.deep(0)?]))
    }
}

fn to_number(args: &Arguments) -> Result<Value, Error> {
    Ok(match args.value(0) {
        value @ (Value::Int(_) | Value::Float(_)) => value.clone(),
        value => value
            .text()
            .parse()
            .ok()
            .filter(|parsed: &f64| parsed.is_finite())
            .map(number)
            .into(),
    })
}

/// Writes JSON as Go does, since policies compare, split and hash the result.
fn to_string(args: &Arguments) -> Result<Value, Error> {
    if let text @ Value::String(_) = args.value(0) {
        return Ok(text.clone());
    }
    args.budget().allocate(written_size(args.deep(0)?))?;
    Ok(pintle_value::json::marshal(args.value(0)).into())
}

/// About what a sorted copy of the value and its JSON take, with every shared part written out.
fn written_size(value: &Value) -> usize {
    let escaped = |text: &str| text.len() + 5 * text.bytes().filter(|c| *c < b' ' || b"<>&".contains(c)).count();
    let members = value
        .entries()
        .map(|(key, member)| size_of::<Value>() + escaped(key) + written_size(member));
    size_of::<Value>() + escaped(value.text()) + value.items().iter().map(written_size).chain(members).sum::<usize>()
}
