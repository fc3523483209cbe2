//! Values with their keys in order, as Kyverno writes them.

pub use pintle_value::json::sorted;
use pintle_value::{Value, yaml};

/// An object as Kyverno prints it: YAML with the keys in order.
pub fn sorted_yaml(value: &Value) -> String {
    yaml::to_string(&sorted(value))
}
