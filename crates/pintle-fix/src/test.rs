//! The old spellings in a Test.

use std::collections::HashSet;

use pintle_value::Value;

use super::{items_mut, relocate};

pub(super) fn fix(test: &mut Value, compress: bool) {
    if test.as_object().is_none() {
        return;
    }
    relocate(test, &["name"], &["metadata", "name"]);
    let head = [
        ("apiVersion", "cli.kyverno.io/v1alpha1".into()),
        ("kind", "Test".into()),
        ("metadata", test["metadata"].clone()),
    ];
    let head = head.into_iter().filter(|(_, value): &(&str, Value)| !value.is_null());
    *test = Value::object(head.chain(test.entries().map(|(key, value)| (key.as_str(), value.clone()))));
    items_mut(test, "results").iter_mut().for_each(fix_result);
    if compress && let Some(Value::Array(results)) = test.get_mut("results") {
        *results = merge(results).into();
    }
}

fn fix_result(result: &mut Value) {
    relocate(result, &["status"], &["result"]);
    relocate(result, &["patchedResource"], &["patchedResources"]);
    let (single, namespace) = (result.unset(&["resource"]), result.unset(&["namespace"]));
    let names = result["resources"]
        .items()
        .iter()
        .chain(&single)
        .map(|name| match &namespace {
            Some(namespace) if !name.text().contains('/') => format!("{}/{}", namespace.text(), name.text()).into(),
            _ => name.clone(),
        });
    let names = distinct(names);
    if !names.is_empty() {
        result.set(&["resources"], names);
    }
}

/// A result that names no resources is about all of them, so it stays apart.
fn merge(results: &[Value]) -> Vec<Value> {
    let rest = |result: &Value| {
        let mut rest = result.clone();
        rest.unset(&["resources"]).map(|_| rest)
    };
    let mut merged: Vec<Value> = Vec::new();
    for result in results {
        match merged
            .iter_mut()
            .find(|other| rest(result).is_some() && rest(other) == rest(result))
        {
            Some(other) => {
                let names = distinct(
                    other["resources"]
                        .items()
                        .iter()
                        .chain(result["resources"].items())
                        .cloned(),
                );
                other.set(&["resources"], names);
            }
            None => merged.push(result.clone()),
        }
    }
    merged
}

fn distinct(names: impl Iterator<Item = Value>) -> Vec<Value> {
    let mut seen = HashSet::new();
    names.filter(|name| seen.insert(name.to_string())).collect()
}
