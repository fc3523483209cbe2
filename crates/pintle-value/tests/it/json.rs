use pintle_value::{Gvk, Value, json};
use proptest::prelude::*;

use crate::arbitrary::{seeded, value};

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn round_trips(value in value()) {
        prop_assert_eq!(json::parse(value.to_string()).unwrap(), value);
    }

    #[test]
    fn a_member_that_is_read_late_is_like_any_other(member in value()) {
        let mut review = Value::object([("oldObject", Value::object([("fieldsV1", member)]))]);
        let mut parsed = json::parse(review.to_string()).unwrap();
        let shared = parsed.clone();
        parsed.set(&["oldObject", "added"], 1);
        prop_assert_eq!(shared.to_string(), review.to_string());
        review.set(&["oldObject", "added"], 1);
        prop_assert_eq!(parsed, review);
    }
}

#[test]
fn keeps_order_and_lets_the_last_duplicate_win() {
    assert_eq!(
        json::parse(r#"{"b": 1, "a": 2.0, "b": 3}"#).unwrap().to_string(),
        r#"{"b":3,"a":2}"#
    );
}

#[test]
fn refuses_deep_nesting() {
    assert!(
        json::parse("[".repeat(100_000))
            .unwrap_err()
            .to_string()
            .starts_with("recursion limit exceeded")
    );
}

#[test]
fn a_member_that_is_read_late_is_checked_at_once() {
    let deep = |levels: usize| format!("{}1{}", "[".repeat(levels), "]".repeat(levels)).into_bytes();
    let parse = |member: &[u8]| json::parse([br#"{"oldObject": {"a": "#, member, b"}}"].concat());
    for bad in [
        &b"tru"[..],
        b"\"\xff\"",
        br#""\ud800""#,
        br#""\x""#,
        b"01",
        b"[1,]",
        &deep(1000),
    ] {
        assert!(parse(bad).is_err(), "{}", bad.escape_ascii());
    }
    for odd in [b"1e999".to_vec(), b"9".repeat(400)]
        .into_iter()
        .chain((190..210).map(deep))
    {
        assert!(
            parse(&odd)
                .ok()
                .is_none_or(|review| !review["oldObject"]["a"].is_null()),
            "{}",
            odd.escape_ascii()
        );
    }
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
