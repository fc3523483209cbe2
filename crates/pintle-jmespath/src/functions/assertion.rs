//! The functions that only assertion trees have, or have in another form.

use pintle_value::{Object, Value, json};

use super::types::*;
use super::{Arguments, Function, data, encoding, matching, text};
use crate::Error;

const MAYBE_NUMBER: Type = NUMBER.or(OPTIONAL);
const TRIM: &[Type] = &[STRING, STRING.or(OPTIONAL)];
const FIND: &[Type] = &[STRING, STRING, MAYBE_NUMBER, MAYBE_NUMBER];
const PAD: &[Type] = &[STRING, NUMBER, STRING.or(OPTIONAL)];

pub(crate) const FUNCTIONS: &[Function] = &[
    Function::new("at", &[OBJECT.or(ARRAY), SCALAR], ANY, data::lookup)
        .doc("The same as `lookup`.")
        .example("at(['a', 'b'], `1`)", r#""b""#),
    Function::new("concat", &[STRING, STRING], STRING, |args| {
        Ok([args.text(0), args.text(1)].concat().into())
    })
    .doc("The two strings joined.")
    .example("concat('a', 'b')", r#""ab""#),
    Function::new("find_first", FIND, NUMBER, |args| {
        Ok(find(args, |text, part| text.find(part)))
    })
    .doc("Where the second string first occurs in the first, between an optional start and end, or null.")
    .example("find_first('a.b.c', '.', `2`)", "3"),
    Function::new("find_last", FIND, NUMBER, |args| {
        Ok(find(args, |text, part| text.rfind(part)))
    })
    .doc("Where the second string last occurs in the first, between an optional start and end, or null.")
    .example("find_last('a.b.c', '.')", "3"),
    Function::new("from_items", &[ARRAY], OBJECT, from_items)
        .doc("An object from pairs of a key and a value.")
        .example("from_items([['a', 'x']])", r#"{"a": "x"}"#),
    Function::new("group_by", &[ARRAY, EXPRESSION], OBJECT, group_by)
        .doc("The items, grouped under the string that the expression gives for each.")
        .example("group_by(['a', 'A'], &lower(@))", r#"{"a": ["a", "A"]}"#),
    Function::new("json_parse", &[STRING], ANY, |args| {
        encoding::parse(args, |text| json::parse(text))
    })
    .doc("The same as `parse_json`.")
    .example("json_parse('1')", "1"),
    Function::new("lower", &[STRING], STRING, text::to_lower)
        .doc("The same as `to_lower`.")
        .example("lower('A')", r#""a""#),
    Function::new("pad_left", PAD, STRING, |args| {
        Ok((padding(args)? + args.text(0)).into())
    })
    .doc("The string, filled at its start to the width with spaces or the given character.")
    .example("pad_left('7', `3`, '0')", r#""007""#),
    Function::new("pad_right", PAD, STRING, |args| {
        Ok([args.text(0), &padding(args)?].concat().into())
    })
    .doc("The string, filled at its end to the width with spaces or the given character.")
    .example("pad_right('7', `2`)", r#""7 ""#),
    Function::new(
        "replace",
        &[STRING, STRING, STRING, MAYBE_NUMBER],
        STRING,
        text::replace,
    )
    .doc("As in variables, with the count optional.")
    .example("replace('a-b-c', '-', '')", r#""abc""#),
    Function::new("split", &[STRING, STRING, MAYBE_NUMBER], STRINGS, text::split)
        .doc("As in variables, with an optional limit on the number of cuts.")
        .example("split('a=b=c', '=', `1`)", r#"["a", "b=c"]"#),
    Function::new("trim", TRIM, STRING, |args| {
        Ok(args.text(0).trim_matches(trimmed(args)).into())
    })
    .doc("As in variables, trimming white space by default.")
    .example("trim(' a ')", r#""a""#),
    Function::new("trim_left", TRIM, STRING, |args| {
        Ok(args.text(0).trim_start_matches(trimmed(args)).into())
    })
    .doc("Like `trim`, at the start only.")
    .example("trim_left('-a-', '-')", r#""a-""#),
    Function::new("trim_right", TRIM, STRING, |args| {
        Ok(args.text(0).trim_end_matches(trimmed(args)).into())
    })
    .doc("Like `trim`, at the end only.")
    .example("trim_right('-a-', '-')", r#""-a""#),
    Function::new("upper", &[STRING], STRING, text::to_upper)
        .doc("The same as `to_upper`.")
        .example("upper('a')", r#""A""#),
    Function::new("wildcard", &[STRING, STRING], BOOLEAN, matching::pattern_match)
        .doc("The same as `pattern_match`.")
        .example("wildcard('a*', 'ab')", "true"),
    Function::new("zip", &[ARRAY.or(REPEATED)], ARRAY, zip)
        .doc(
            "An array of the first items of the arrays, one of the second items, and so on to the end of the shortest.",
        )
        .example("zip(['a', 'b'], ['x'])", r#"[["a", "x"]]"#),
];

fn find(args: &Arguments, find: fn(&str, &str) -> Option<usize>) -> Value {
    let text = args.text(0);
    let part = args.text(1);
    let start = args.number(2) as usize;
    let end = args
        .value(3)
        .as_f64()
        .map_or(text.len(), |end| text.len().min(end as usize));
    if part.is_empty() {
        return Value::Null;
    }
    text.get(start..end)
        .and_then(|text| find(text, part))
        .map(|at| start + at)
        .into()
}

fn from_items(args: &Arguments) -> Result<Value, Error> {
    let entries = args.items(0).iter().map(|pair| match pair.items() {
        [Value::String(key), value] => Ok((key.clone(), value.clone())),
        _ => Err(args.fail("each item must be an array of a string and a value")),
    });
    entries.collect::<Result<Object, _>>().map(Value::from)
}

fn group_by(args: &Arguments) -> Result<Value, Error> {
    let items = args.deep(0)?.items();
    let mut groups = Object::new();
    for (key, item) in args.apply(1, items)?.iter().zip(items) {
        let key = key
            .as_str()
            .ok_or_else(|| args.fail("the expression must give strings"))?;
        match groups.get_mut(key) {
            Some(Value::Array(group)) => group.make_mut().push(item.clone()),
            _ => drop(groups.insert(key, Value::array([item]))),
        }
    }
    Ok(groups.into())
}

fn padding(args: &Arguments) -> Result<String, Error> {
    let fill: char = args.check(args.value(2).as_str().unwrap_or(" ").parse())?;
    let count = (args.number(1) as usize).saturating_sub(args.text(0).chars().count());
    args.budget().allocate(count.saturating_mul(fill.len_utf8()))?;
    Ok(std::iter::repeat_n(fill, count).collect())
}

fn trimmed(args: &Arguments) -> impl Fn(char) -> bool {
    let is_default = args.text(1).is_empty();
    let is_given = text::one_of(args.text(1));
    move |c| if is_default { c.is_whitespace() } else { is_given(c) }
}

fn zip(args: &Arguments) -> Result<Value, Error> {
    args.all().try_for_each(|array| args.budget().walk(array))?;
    let length = args.all().map(|array| array.items().len()).min().unwrap_or(0);
    args.budget()
        .allocate_items(length.saturating_mul(args.all().count()))?;
    Ok(Value::array(
        (0..length).map(|index| Value::array(args.all().map(|array| &array[index]))),
    ))
}
