use pintle_value::{Gvk, Value, json};
use proptest::prelude::*;

use crate::arbitrary::{seeded, value};

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn round_trips(value in value()) {
        prop_assert_eq!(json::parse(value.to_string()).unwrap(), value);
    }
}

#[test]
fn keeps_order_and_lets_the_last_duplicate_win() {
    assert_eq!(json::parse(r#"{"b": 1, "a": 2.0, "b": 3}"#).unwrap().to_string(), r#"{"b":3,"a":2}"#);
}

#[test]
fn refuses_deep_nesting() {
    assert!(json::parse("[".repeat(100_000)).unwrap_err().to_string().starts_with("recursion limit exceeded"));
}

#[test]
fn a_struct_is_not_read_from_an_array() {
    assert!(json::from_value::<Gvk>(&json!(["apps", "v1", "Deployment"])).is_err());
}

#[test]
fn a_write_leaves_other_holders_alone() {
    let original = json!({"metadata": {"name": "a"}, "spec": {}});
    let mut copy = original.clone();
    copy.set(&["metadata", "labels", "team"], "shop");
    assert_eq!(copy.unset(&["metadata", "name"]), Some(Value::from("a")));
    assert_eq!(copy.to_string(), r#"{"metadata":{"labels":{"team":"shop"}},"spec":{}}"#);
    assert_eq!(original, json!({"metadata": {"name": "a"}, "spec": {}}));
    assert_eq!(size_of::<Value>(), 24);
}
