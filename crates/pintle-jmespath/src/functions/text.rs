//! Functions on strings.

use std::collections::HashSet;

use pintle_value::Value;
use pintle_value::image::Reference;

use super::types::*;
use super::{Arguments, Function};
use crate::Error;

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("compare", &[STRING, STRING], NUMBER, |args| Ok((args.text(0).cmp(args.text(1)) as i64).into()))
        .doc("-1, 0 or 1, as the first string sorts before, with or after the second.")
        .example("compare('a', 'b')", "-1"),
    Function::new("equal_fold", &[STRING, STRING], BOOLEAN, |args| Ok(fold(args.text(0)).eq(fold(args.text(1))).into()))
        .doc("Whether the strings are equal but for case.")
        .example("equal_fold('Prod', 'PROD')", "true"),
    Function::new("image_normalize", &[STRING], STRING, image_normalize)
        .doc("An image reference with the default registry and tag filled in.")
        .example("image_normalize('redis')", r#""docker.io/redis:latest""#),
    Function::new("path_canonicalize", &[STRING], STRING, |args| Ok(clean_path(args.text(0)).into()))
        .doc("A path without repeated or trailing slashes, and with `.` and `..` resolved.")
        .example("path_canonicalize('/../var//lib/../run/')", r#""/var/run""#),
    Function::new("random", &[STRING], STRING, random)
        .doc("A random string that matches the regular expression.")
        .example("length(random('[a-z0-9]{8}'))", "8"),
    Function::new("replace", &[STRING, STRING, STRING, NUMBER], STRING, replace)
        .doc("The first string with the second replaced by the third, at most so many times. A negative count means all.")
        .example("replace('a-b-c', '-', '.', `1`)", r#""a.b-c""#),
    Function::new("replace_all", &[STRING, STRING, STRING], STRING, replace)
        .doc("The first string with every occurrence of the second replaced by the third.")
        .example("replace_all('a-b-c', '-', '.')", r#""a.b.c""#),
    Function::new("split", &[STRING, STRING], STRINGS, split)
        .doc("The parts of the first string between occurrences of the second. An empty separator gives the characters.")
        .example("split('a,,b', ',')", r#"["a", "", "b"]"#),
    Function::new("to_lower", &[STRING], STRING, to_lower).doc("The string in lower case.").example("to_lower('EU-West')", r#""eu-west""#),
    Function::new("to_upper", &[STRING], STRING, to_upper).doc("The string in upper case.").example("to_upper('eu-west')", r#""EU-WEST""#),
    Function::new("trim", &[STRING, STRING], STRING, |args| Ok(args.text(0).trim_matches(one_of(args.text(1))).into()))
        .doc("The first string without any of the second's characters at either end.")
        .example("trim('-_app-1_', '_-')", r#""app-1""#),
    Function::new("trim_prefix", &[STRING, STRING], STRING, trim_prefix)
        .doc("The first string without the second at its start.")
        .example("trim_prefix('oci://app', 'oci://')", r#""app""#),
    Function::new("truncate", &[STRING, NUMBER], STRING, truncate)
        .doc("At most so many characters from the start of the string.")
        .example("truncate('frontend', `5`)", r#""front""#),
];

/// Go maps case one character to one, so that `ß` stays as it is.
fn upper(c: char) -> char {
    let mut upper = c.to_uppercase();
    if upper.len() == 1 { upper.next().unwrap_or(c) } else { c }
}

fn lower(c: char) -> char {
    c.to_lowercase().next().unwrap_or(c)
}

fn fold(text: &str) -> impl Iterator<Item = char> {
    text.chars().map(upper).map(lower)
}

pub(super) fn to_lower(args: &Arguments) -> Result<Value, Error> {
    Ok(args.text(0).chars().map(lower).collect::<String>().into())
}

pub(super) fn to_upper(args: &Arguments) -> Result<Value, Error> {
    Ok(args.text(0).chars().map(upper).collect::<String>().into())
}

pub(super) fn one_of(characters: &str) -> impl Fn(char) -> bool {
    let set: HashSet<char> = characters.chars().collect();
    move |c| set.contains(&c)
}

fn image_normalize(args: &Arguments) -> Result<Value, Error> {
    let image = Reference::parse(args.text(0), args.interpreter.environment.default_registry());
    Ok(args.check(image)?.to_string().into())
}

fn clean_path(path: &str) -> String {
    let is_absolute = path.starts_with('/');
    let mut kept = Vec::new();
    for segment in path.split('/') {
        match segment {
            "" | "." => {}
            ".." if is_absolute || kept.last().is_some_and(|last| *last != "..") => drop(kept.pop()),
            _ => kept.push(segment),
        }
    }
    match kept.join("/") {
        joined if is_absolute => format!("/{joined}"),
        joined if joined.is_empty() && !path.is_empty() => ".".into(),
        joined => joined,
    }
}

fn random(args: &Arguments) -> Result<Value, Error> {
    args.budget()
        .step(super::matching::COMPILE_STEPS + pintle_value::regex::folding_weight(args.text(0)))?;
    let seed = args.interpreter.environment.random_seed();
    Ok(args
        .check(pintle_builtins::random::matching(args.text(0), seed))?
        .into())
}

pub(super) fn replace(args: &Arguments) -> Result<Value, Error> {
    let text = args.text(0);
    let old = args.text(1);
    let new = args.text(2);
    let limit = args
        .value(3)
        .as_f64()
        .filter(|limit| *limit > -1.0)
        .map_or(usize::MAX, |limit| limit as usize);
    args.budget()
        .allocate(text.matches(old).take(limit).count().saturating_mul(new.len()))?;
    Ok(text.replacen(old, new, limit).into())
}

/// Splits at every separator, or as many times as a third argument says.
pub(super) fn split(args: &Arguments) -> Result<Value, Error> {
    let text = args.text(0);
    let separator = args.text(1);
    let limit = args.value(2).as_f64().map_or(usize::MAX, |limit| limit as usize);
    args.budget().allocate_items(text.matches(separator).count())?;
    Ok(match separator {
        "" => Value::array(text.splitn(limit.saturating_add(2), "").filter(|part| !part.is_empty())),
        _ => Value::array(text.splitn(limit.saturating_add(1), separator)),
    })
}

fn trim_prefix(args: &Arguments) -> Result<Value, Error> {
    Ok(args.text(0).strip_prefix(args.text(1)).unwrap_or(args.text(0)).into())
}

fn truncate(args: &Arguments) -> Result<Value, Error> {
    Ok(args
        .text(0)
        .chars()
        .take(args.number(1) as usize)
        .collect::<String>()
        .into())
}
