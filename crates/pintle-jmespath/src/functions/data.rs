//! Functions that reshape objects and arrays.

use pintle_value::{Str, Value};

use super::arguments::spell;
use super::types::*;
use super::{Arguments, Function};
use crate::Error;

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("items", &[OBJECT.or(ARRAY), STRING, STRING], ARRAY, items)
        .doc("An object for each entry, sorted by key, or for each item, with the key or index and the value under the given names.")
        .example("items({b: 'y', a: 'x'}, 'k', 'v')", r#"[{"k": "a", "v": "x"}, {"k": "b", "v": "y"}]"#),
    Function::new("lookup", &[OBJECT.or(ARRAY), SCALAR], ANY, lookup)
        .doc("The value at a computed key or index, or null if there is none.")
        .example("lookup({a: 'x'}, to_lower('A'))", r#""x""#),
    Function::new("object_from_lists", &[ARRAY, ARRAY], OBJECT, object_from_lists)
        .doc("An object with keys from the first array and values from the second. Missing values are null.")
        .example("object_from_lists(['a', 'b'], ['x'])", r#"{"a": "x", "b": null}"#),
    Function::new("to_boolean", &[STRING], BOOLEAN, to_boolean)
        .doc("The boolean that `true` or `false` spells, in any case. Other text is an error.")
        .example("to_boolean('True')", "true"),
];

/// The entries of an object, sorted.
pub(super) fn by_key(object: &Value) -> impl Iterator<Item = (&Str, &Value)> {
    let mut entries: Vec<_> = object.entries().collect();
    entries.sort_unstable_by_key(|(key, _)| *key);
    entries.into_iter()
}

fn items(args: &Arguments) -> Result<Value, Error> {
    let source = args.deep(0)?;
    let key_name = Str::from(args.text(1));
    let value_name = Str::from(args.text(2));
    let count = source.items().len() + source.entries().len();
    args.budget()
        .allocate(count.saturating_mul(4 * size_of::<Value>() + key_name.len() + value_name.len()))?;
    let pair =
        |key: Value, value: &Value| Value::object([(key_name.clone(), key), (value_name.clone(), value.clone())]);
    Ok(match source {
        Value::Array(items) => Value::array(items.iter().enumerate().map(|(index, item)| pair(index.into(), item))),
        object => Value::array(by_key(object).map(|(key, value)| pair(key.into(), value))),
    })
}

pub(super) fn lookup(args: &Arguments) -> Result<Value, Error> {
    match (args.value(0), args.value(1).as_str(), args.number(1)) {
        (Value::Object(entries), Some(key), _) => Ok(entries.get(key).into()),
        (Value::Object(_), None, _) => Err(args.fail("the key of an object must be a string")),
        (_, None, index) if index.fract() == 0.0 && index < 0.0 => Ok(Value::Null),
        (array, None, index) if index.fract() == 0.0 => Ok(array.items().get(index as usize).into()),
        _ => Err(args.fail("the index of an array must be a whole number")),
    }
}

fn object_from_lists(args: &Arguments) -> Result<Value, Error> {
    let keys: Option<Vec<_>> = args.deep(0)?.items().iter().map(spell).collect();
    let keys = keys.ok_or_else(|| args.fail("each key must be a string, a number or a boolean"))?;
    Ok(Value::object(
        keys.into_iter()
            .zip(args.items(1).iter().chain(std::iter::repeat(Value::NULL))),
    ))
}

fn to_boolean(args: &Arguments) -> Result<Value, Error> {
    let parsed = args.text(0).to_ascii_lowercase().parse::<bool>();
    parsed
        .map(Value::from)
        .map_err(|_| args.fail("lowercase argument must be 'true' or 'false'"))
}
