//! Values with their keys in order, as Kyverno writes them.

use pintle_value::{Value, yaml};

/// An object as Kyverno prints it: YAML with the keys in order.
pub fn sorted_yaml(value: &Value) -> String {
    yaml::to_string(&sorted(value))
}

pub fn sorted(value: &Value) -> Value {
    match value {
        Value::Array(items) => Value::array(items.iter().map(sorted)),
        Value::Object(object) => {
            let mut entries: Vec<_> = object.iter().map(|(key, value)| (key.clone(), sorted(value))).collect();
            entries.sort_by(|(left, _), (right, _)| left.cmp(right));
            Value::object(entries)
        }
        scalar => scalar.clone(),
    }
}
