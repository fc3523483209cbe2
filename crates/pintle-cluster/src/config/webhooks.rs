//! The keys that shape webhooks. A webhook that lost an exclusion could lock the cluster, so whatever cannot be read
//! keeps its earlier value, and only that part does.

use pintle_api::meta::LabelSelector;
use pintle_api::{Problems, near_miss};
use pintle_policy::matcher::Selector;
use pintle_value::{Path, Value, json};

use super::Read;

const SELECTORS: [&str; 2] = ["namespaceSelector", "objectSelector"];

/// What the chart leaves out by default.
pub(super) fn default_selectors(namespace: &str) -> Value {
    let names =
        json!({"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["kube-system", namespace]});
    json!({"namespaceSelector": {"matchExpressions": [names]}})
}

/// Reads `{namespaceSelector, objectSelector}`, or the list of one such object that older releases of Kyverno had.
pub(super) fn selectors(text: &str, before: &Value) -> Read<Value> {
    let given = match json::parse(text) {
        Ok(Value::Array(list)) if list.len() == 1 => expect_type(list.first().cloned().unwrap_or_default(), "object"),
        parsed => parsed
            .map_err(|error| error.to_string())
            .and_then(|value| expect_type(value, "object")),
    };
    let given = match given {
        Ok(given) => given,
        Err(fault) => return (before.clone(), vec![fault]),
    };
    let unknown: Vec<_> = given
        .entries()
        .map(|(name, _)| name.as_str())
        .filter(|name| !SELECTORS.contains(name))
        .collect();
    let mut faults: Vec<_> = unknown
        .iter()
        .map(|name| format!("{name:?} is unknown, and has no effect"))
        .collect();
    let is_misspelt = |name| unknown.iter().any(|word| near_miss(word, SELECTORS) == Some(name));
    let mut read = Vec::new();
    for name in SELECTORS {
        let selector = match given.get(name).map(selector) {
            Some(Ok(selector)) => selector,
            Some(Err(fault)) => {
                faults.push(format!("{name}: {fault}"));
                before[name].clone()
            }
            None if is_misspelt(name) => before[name].clone(),
            None => Value::Null,
        };
        if !selector.is_null() {
            read.push((name, selector));
        }
    }
    if read.is_empty() {
        return (Value::Null, faults);
    }
    (Value::object(read), faults)
}

fn selector(given: &Value) -> Result<Value, String> {
    if given.is_null() {
        return Ok(Value::Null);
    }
    let mut problems = Problems::default();
    pintle_api::parse::<LabelSelector>(given, &Path::root(), &mut problems);
    if let Some(problem) = problems.iter().next() {
        return Err(problem.to_string());
    }
    json::from_value::<LabelSelector>(given).map_err(|error| error.to_string())?;
    Selector::parse(given).map_err(|error| error.to_string())?;
    Ok(given.clone())
}

/// Reads a list of `{name, expression}`. Each condition narrows, so with a bad entry the earlier ones stay as well.
pub(super) fn conditions(text: &str, before: &Value) -> Read<Value> {
    let given = match parse(text, "array") {
        Ok(given) => given,
        Err(fault) => return (before.clone(), vec![fault]),
    };
    let mut read = Vec::<Value>::new();
    let mut faults = Vec::new();
    for (index, entry) in given.items().iter().enumerate() {
        match (entry["name"].as_str(), entry["expression"].as_str()) {
            (Some(name), Some(expression)) => read.push(json!({"name": name, "expression": expression})),
            _ => faults.push(format!("entry {index} needs a name and an expression, both strings")),
        }
    }
    if !faults.is_empty() {
        let is_new = |earlier: &&Value| read.iter().all(|condition| condition["name"] != earlier["name"]);
        let kept: Vec<_> = before.items().iter().filter(is_new).cloned().collect();
        read.extend(kept);
    }
    (read.into(), faults)
}

/// Reads labels or annotations. A values file gives `true` where the API server needs `"true"`.
pub(super) fn strings(text: &str, before: &Value) -> Read<Value> {
    let given = match parse(text, "object") {
        Ok(given) => given,
        Err(fault) => return (before.clone(), vec![fault]),
    };
    let mut read = Vec::new();
    let mut faults = Vec::new();
    for (name, value) in given.entries() {
        match value {
            Value::String(_) => read.push((name.clone(), value.clone())),
            Value::Null | Value::Array(_) | Value::Object(_) => {
                faults.push(format!("{name}: expected a string, found a JSON {}", value.type_name()));
                read.extend(before.get(name).map(|earlier| (name.clone(), earlier.clone())));
            }
            scalar => read.push((name.clone(), scalar.to_string().into())),
        }
    }
    (Value::object(read), faults)
}

fn parse(text: &str, json_type: &str) -> Result<Value, String> {
    expect_type(json::parse(text).map_err(|error| error.to_string())?, json_type)
}

fn expect_type(value: Value, json_type: &str) -> Result<Value, String> {
    if value.is_null() || value.type_name() == json_type {
        return Ok(value);
    }
    Err(format!(
        "expected a JSON {json_type}, found a JSON {}",
        value.type_name()
    ))
}
