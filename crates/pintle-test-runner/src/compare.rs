//! Compares an object with the one that a test expects.

use std::collections::HashMap;

use pintle_files::{diff, sorted_yaml};
use pintle_value::{Str, Value};

pub(crate) enum Comparison {
    Equal,
    /// It holds a unified diff.
    Different(String),
    /// None of the expected objects has this kind and name.
    Absent,
}

/// The objects of the files that an expectation names. Of two with one identity, the first counts.
pub(crate) struct Expected(HashMap<[Str; 4], Value>);

impl Expected {
    pub(crate) fn new(objects: Vec<Value>) -> Self {
        Self(
            objects
                .into_iter()
                .rev()
                .map(|object| (identity(&object), object))
                .collect(),
        )
    }
}

fn identity(object: &Value) -> [Str; 4] {
    // Kyverno's CLI once gave `default` to cluster-scoped objects too, and files written for it may still say so.
    let namespace = if object.namespace().is_empty() {
        "default"
    } else {
        object.namespace()
    };
    [object.api_version(), object.kind(), namespace, object.name()].map(Str::new)
}

pub(crate) fn compare(actual: &Value, Expected(expected): &Expected) -> Comparison {
    let Some(expected) = expected.get(&identity(actual)) else {
        return Comparison::Absent;
    };
    let [actual, expected] = [actual, expected].map(comparable);
    if actual == expected {
        Comparison::Equal
    } else {
        difference(&actual, &expected)
    }
}

/// A JSON document has no name to be found by, so it must be one of those that are expected, nulls and all.
pub(crate) fn compare_documents(actual: &Value, expected: &[Value]) -> Comparison {
    if expected.contains(actual) {
        return Comparison::Equal;
    }
    expected
        .first()
        .map_or(Comparison::Absent, |expected| difference(actual, expected))
}

fn difference(actual: &Value, expected: &Value) -> Comparison {
    Comparison::Different(diff::unified(
        ("expected", &sorted_yaml(expected)),
        ("actual", &sorted_yaml(actual)),
    ))
}

/// Leaves out the labels that record where a generated object came from, and whatever is null or empty.
fn comparable(object: &Value) -> Value {
    let is_bookkeeping = |key: &str, value: &Value| {
        key.starts_with("generate.kyverno.io/") || (key == "app.kubernetes.io/managed-by" && *value == "kyverno")
    };
    let labels = object
        .labels()
        .entries()
        .filter(|(key, value)| !is_bookkeeping(key, value));
    let labels = labels.map(|(key, value)| (key.clone(), value));
    let mut comparable = object.clone();
    comparable.set(&["metadata", "labels"], Value::object(labels));
    comparable.unset(&["metadata", "namespace"]);
    without_empty(&comparable).unwrap_or_default()
}

fn without_empty(value: &Value) -> Option<Value> {
    match value {
        Value::Null => None,
        Value::Array(items) => {
            Some(Value::array(items.iter().filter_map(without_empty))).filter(|it| !it.items().is_empty())
        }
        Value::Object(object) => {
            let entries = object
                .iter()
                .filter_map(|(key, value)| Some((key.clone(), without_empty(value)?)));
            Some(Value::object(entries)).filter(|it| it.entries().len() > 0)
        }
        scalar => Some(scalar.clone()),
    }
}
