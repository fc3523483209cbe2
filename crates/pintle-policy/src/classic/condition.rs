//! Preconditions and `deny` conditions.

use pintle_api::near_miss;
use pintle_value::{Path, Step, Value};

use super::compiler::Compiler;
use super::scalar::Relation;
use super::template::{self, Document, Template};
use crate::SourcePath;

/// Holds if every condition of `all` holds and, with `needs_any`, at least one of `any`.
#[derive(Clone, Debug, Default)]
pub struct Conditions {
    pub any: Box<[Condition]>,
    /// Whether one of `any` must hold. As in Kyverno, an empty `any` never holds in a rule, and is ignored elsewhere.
    pub needs_any: bool,
    pub all: Box<[Condition]>,
    pub at: SourcePath,
}

#[derive(Clone, Debug)]
pub struct Condition {
    pub key: Document,
    pub operator: Operator,
    pub value: Document,
    pub message: Template,
    pub at: SourcePath,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Equals,
    NotEquals,
    AnyIn,
    AllIn,
    AnyNotIn,
    AllNotIn,
    /// Compares numbers, durations, quantities or versions.
    Order(Relation),
    /// Compares durations, reading a number as seconds.
    Duration(Relation),
}

impl Operator {
    pub fn name(self) -> &'static str {
        OPERATORS
            .iter()
            .find(|(_, operator)| *operator == self)
            .map_or("", |(name, _)| name)
    }
}

const OPERATORS: [(&str, Operator); 14] = [
    ("Equals", Operator::Equals),
    ("NotEquals", Operator::NotEquals),
    ("AnyIn", Operator::AnyIn),
    ("AllIn", Operator::AllIn),
    ("AnyNotIn", Operator::AnyNotIn),
    ("AllNotIn", Operator::AllNotIn),
    ("GreaterThan", Operator::Order(Relation::Greater)),
    ("GreaterThanOrEquals", Operator::Order(Relation::GreaterOrEqual)),
    ("LessThan", Operator::Order(Relation::Less)),
    ("LessThanOrEquals", Operator::Order(Relation::LessOrEqual)),
    ("DurationGreaterThan", Operator::Duration(Relation::Greater)),
    (
        "DurationGreaterThanOrEquals",
        Operator::Duration(Relation::GreaterOrEqual),
    ),
    ("DurationLessThan", Operator::Duration(Relation::Less)),
    ("DurationLessThanOrEquals", Operator::Duration(Relation::LessOrEqual)),
];

/// Older names, with the ones that mean the same today.
pub const RENAMED: [(&str, &str); 4] = [
    ("Equal", "Equals"),
    ("NotEqual", "NotEquals"),
    ("In", "AllIn"),
    ("NotIn", "AnyNotIn"),
];

const OPERATIONS: [&str; 4] = ["CREATE", "UPDATE", "DELETE", "CONNECT"];

/// Compiles a map of `any` and `all`, or the older bare list that means `all`.
pub(super) fn compile(compiler: &mut Compiler<'_>, source: Option<&Value>, path: &Path) -> Conditions {
    let conditions = match source.unwrap_or(Value::NULL) {
        Value::Null => Conditions::default(),
        list @ Value::Array(items) => {
            if !items.is_empty() {
                compiler
                    .problems
                    .deprecation(path, "a bare list of conditions is deprecated")
                    .hint("put it under `all`");
            }
            Conditions {
                all: compile_list(compiler, list, path),
                ..Conditions::default()
            }
        }
        map @ Value::Object(_) => {
            check_keys(compiler, map, &["any", "all"], path);
            let [any, all] = ["any", "all"].map(|key| compile_list(compiler, &map[key], &path.key(key)));
            let needs_any = !any.is_empty() || (!map["any"].is_null() && is_within(path, "rules"));
            if needs_any && any.is_empty() {
                compiler
                    .problems
                    .warning(&path.key("any"), "an empty `any` never holds")
                    .hint("remove it");
            }
            Conditions {
                any,
                needs_any,
                all,
                ..Conditions::default()
            }
        }
        other => {
            compiler.problems.error(
                path,
                format_args!("expected `any` or `all`, found a {}", other.type_name()),
            );
            Conditions::default()
        }
    };
    Conditions {
        at: compiler.detail.source_path(path),
        ..conditions
    }
}

fn compile_list(compiler: &mut Compiler<'_>, list: &Value, path: &Path) -> Box<[Condition]> {
    if !list.is_null() && list.as_array().is_none() {
        compiler.problems.error(
            path,
            format_args!("expected a list of conditions, found a {}", list.type_name()),
        );
    }
    list.items()
        .iter()
        .enumerate()
        .map(|(index, source)| compile_one(compiler, source, &path.index(index)))
        .collect()
}

fn compile_one(compiler: &mut Compiler<'_>, source: &Value, path: &Path) -> Condition {
    check_keys(compiler, source, &["key", "operator", "value", "message"], path);
    for key in ["key", "value"].into_iter().filter(|key| source.get(key).is_none()) {
        if needs_both_sides(path) {
            compiler
                .problems
                .error(path, format_args!("the condition has no `{key}`"));
        } else {
            compiler
                .problems
                .warning(path, format_args!("the condition has no `{key}`, which counts as null"));
        }
    }
    let value = template::compile_document(compiler, &source["value"], &path.key("value"));
    if source["key"].text().replace(' ', "") == "{{request.operation}}" {
        check_operations_named(compiler, value.fixed().unwrap_or(Value::NULL), &path.key("value"));
    }
    Condition {
        key: template::compile_document(compiler, &source["key"], &path.key("key")),
        operator: compile_operator(compiler, source["operator"].text(), &path.key("operator")),
        value,
        message: template::compile(compiler, source["message"].text(), &path.key("message")),
        at: compiler.detail.source_path(path),
    }
}

fn compile_operator(compiler: &mut Compiler<'_>, written: &str, path: &Path) -> Operator {
    let name = RENAMED
        .iter()
        .find(|(old, _)| old.eq_ignore_ascii_case(written))
        .map_or(written, |(_, new)| new);
    let Some((name, operator)) = OPERATORS.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)) else {
        let problem = compiler.problems.error(
            path,
            format_args!("entered value of `operator` is invalid: {written:?}"),
        );
        problem.hint(suggest(written, OPERATORS.iter().map(|(name, _)| *name)));
        return Operator::Equals;
    };
    if *name != written {
        let successors = match written {
            "In" => r#""AllIn" "AnyIn""#.to_owned(),
            "NotIn" => r#""AllNotIn" "AnyNotIn""#.to_owned(),
            _ => format!("{name:?}"),
        };
        let message = format!(
            "Operator {written} has been deprecated and will be removed soon. Use these instead: [{successors}]"
        );
        compiler
            .problems
            .deprecation(path, message)
            .hint(format!("{name} means the same"));
    }
    *operator
}

/// Kyverno ignores unknown keys here, so they are no error, though one that is misspelt switches a check off.
fn check_keys(compiler: &mut Compiler<'_>, map: &Value, known: &[&str], path: &Path) {
    for (key, _) in map.entries().filter(|(key, _)| !known.contains(&key.as_str())) {
        let problem = compiler.problems.warning(&path.key(key.clone()), "unknown field");
        problem.hint(suggest(key, known.iter().copied()));
    }
}

fn check_operations_named(compiler: &mut Compiler<'_>, value: &Value, path: &Path) {
    let names = value.items().iter().chain([value]).filter_map(Value::as_str);
    for name in names.filter(|name| !OPERATIONS.contains(name)) {
        let problem = compiler
            .problems
            .error(path, format_args!("unknown value '{name}' for request.operation"));
        problem.hint(suggest(name, OPERATIONS.into_iter()));
    }
}

/// Kyverno insists on a key and a value only in a rule's own preconditions and `deny`. Elsewhere a side that is missing
/// may have been written as `null`, which the API server drops.
fn needs_both_sides(condition: &Path) -> bool {
    let is_nested = ["foreach", "targets", "attestations"]
        .into_iter()
        .any(|field| is_within(condition, field));
    is_within(condition, "rules") && !is_nested
}

fn is_within(path: &Path, field: &str) -> bool {
    path.steps()
        .iter()
        .any(|step| matches!(step, Step::Key(key) if key == field))
}

/// Names the known word that is nearest to the written one, or all of them if none is near.
fn suggest<'a>(written: &str, known: impl Iterator<Item = &'a str> + Clone) -> String {
    match near_miss(written, known.clone()) {
        Some(word) => format!("did you mean {word:?}?"),
        None => format!("expected one of {}", known.collect::<Vec<_>>().join(", ")),
    }
}
