//! The old spellings in a Test.

use std::collections::{HashMap, HashSet};

use pintle_files::sorted;
use pintle_value::Value;

use crate::{items_mut, relocate};

/// Updates a Test. With `compress`, results that differ only in their resources become one.
pub fn fix(test: &mut Value, compress: bool) {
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
    let single = result.unset(&["resource"]);
    let namespace = result.unset(&["namespace"]);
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
    // Each result that stays, with the resources of those that were merged into it.
    let mut merged: Vec<(Value, Vec<Value>)> = Vec::new();
    let mut positions = HashMap::new();
    for result in results {
        let mut other_fields = result.clone();
        let position = match other_fields.unset(&["resources"]) {
            Some(_) => *positions
                .entry(sorted(&other_fields).to_string())
                .or_insert(merged.len()),
            None => merged.len(),
        };
        match merged.get_mut(position) {
            Some((_, added)) => added.extend_from_slice(result["resources"].items()),
            None => merged.push((result.clone(), Vec::new())),
        }
    }
    let with_added = |(mut result, added): (Value, Vec<Value>)| {
        if !added.is_empty() {
            let names = distinct(result["resources"].items().iter().cloned().chain(added));
            result.set(&["resources"], names);
        }
        result
    };
    merged.into_iter().map(with_added).collect()
}

fn distinct(names: impl Iterator<Item = Value>) -> Vec<Value> {
    let mut seen = HashSet::new();
    names.filter(|name| seen.insert(name.to_string())).collect()
}
