use pintle_value::{Gvk, Value, json};
use proptest::prelude::*;
use proptest::sample::Index;

use crate::arbitrary::{seeded, value};

/// What takes the place of one byte.
const DAMAGE: &str = r#"[\[\]{}:,"\\ \t\x00\x1f0.+-]?|\\[nux/]|\\u00e9|\\ud83d|\\ud83d\\ude00|null"#;

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn round_trips(value in value()) {
        prop_assert_eq!(json::parse(value.to_string()).unwrap(), value);
    }

    #[test]
    fn agrees_with_serde_json_on_damaged_text(value in value(), place in any::<Index>(), damage in DAMAGE) {
        let mut text = format!("{value:#}").into_bytes();
        let place = place.index(text.len());
        text.splice(place..=place, damage.bytes());
        let expected = serde_json::from_slice::<serde_json::Value>(&text).ok().map(Value::from);
        prop_assert_eq!(&json::parse(&text).ok(), &expected);
        let late = json::parse([br#"{"oldObject": {"fieldsV1": {"a": "#, &*text, b"}}}"].concat());
        prop_assert_eq!(late.ok().map(|it| it["oldObject"]["fieldsV1"]["a"].clone()), expected);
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
fn reads_strings_of_every_length_wherever_their_escape_is() {
    for length in 0..50 {
        let plain: String = ('a'..='z').chain('A'..='Z').take(length).collect();
        for text in [plain.clone(), format!("{plain}é"), format!("{plain}\"\\\n\u{1}{plain}")] {
            let object = Value::object([(text.as_str(), Value::array([text.as_str()]))]);
            assert_eq!(json::parse(object.to_string()).unwrap(), object);
        }
    }
}

#[test]
fn an_error_names_its_cause_and_place() {
    let error = |text: &[u8]| json::parse(text).unwrap_err().to_string();
    assert_eq!(error(b"{\n  \"a\" 1}"), "expected `:` at line 2 column 7");
    assert_eq!(error(b"[1 2]"), "expected `,` or a closing bracket at line 1 column 4");
    assert_eq!(error(b"{\"a\": 1,}"), "key must be a string at line 1 column 9");
    assert_eq!(error(b"[1,]"), "expected value at line 1 column 4");
    assert_eq!(error(b"[1.]"), "invalid number at line 1 column 4");
    assert_eq!(error(br#"["\ud800"]"#), "invalid escape at line 1 column 2");
    assert_eq!(error(b"\"a\tb\""), "control character in a string at line 1 column 3");
    assert_eq!(error(b"\"a\xff\""), "invalid UTF-8 at line 1 column 3");
    assert_eq!(error(b"{} {}"), "trailing characters at line 1 column 4");
    assert_eq!(error(b"[\"a"), "unexpected end of JSON at line 1 column 4");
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
