//! Input: a pattern, and after a `---` line the object to check.
#![no_main]

use pintle_engine::Status;
use pintle_fuzz::{any_text, is_computed, text_and_document, validate};
use pintle_value::{Value, yaml};

libfuzzer_sys::fuzz_target!(|input: &str| {
    let Some((pattern, object)) = text_and_document(input) else {
        return;
    };
    let Ok(pattern) = yaml::parse(pattern) else { return };
    let check = |object: &Value| validate(Value::object([("pattern", &pattern)]), object);
    let Some(status) = check(&object) else { return };
    if any_text(&pattern, &is_computed) {
        return;
    }
    assert_eq!(
        check(&with_keys_reversed(&object)),
        Some(status),
        "the order of keys does not matter"
    );
    if let Some(any) = validate(
        Value::object([("anyPattern", Value::array([&pattern, &pattern]))]),
        &object,
    ) {
        assert_eq!(
            any == Status::Pass,
            status == Status::Pass,
            "{any} as anyPattern, {status} as pattern"
        );
    }
});

fn with_keys_reversed(value: &Value) -> Value {
    match value {
        Value::Array(items) => Value::array(items.iter().map(with_keys_reversed)),
        Value::Object(_) => Value::object(
            value
                .entries()
                .rev()
                .map(|(key, member)| (key.clone(), with_keys_reversed(member))),
        ),
        scalar => scalar.clone(),
    }
}
