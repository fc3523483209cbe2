//! Input: a text with `{{ variables }}`, and after a `---` line the request's object.
#![no_main]

use pintle_fuzz::{POD, is_computed, run_rule, text_and_document, validate};
use pintle_value::{Value, json};

libfuzzer_sys::fuzz_target!(|input: &str| {
    let Some((text, object)) = text_and_document(input) else {
        return;
    };
    for operator in ["Equals", "AnyIn", "GreaterThan"] {
        let condition = json!({"key": text, "operator": operator, "value": text});
        validate(
            json!({"message": text, "deny": {"conditions": {"all": [condition]}}}),
            &object,
        );
    }
    validate(json!({"foreach": [{"list": text, "deny": {}}]}), &object);
    run_rule(
        json!({"mutate": {"patchesJson6902": format!("- op: add\n  path: /a\n  value: {text}")}}),
        &object,
    );

    if let Some(written) = write(text, &object)
        && !is_computed(text)
    {
        assert_eq!(written, text, "text without variables is left as it is");
    }
    let mut carrier = POD.clone();
    carrier.set(&["spec", "given"], text);
    if !is_computed(text) {
        assert_eq!(
            write("<{{ request.object.spec.given }}>", &carrier),
            Some(format!("<{text}>").into())
        );
    }
});

/// What a mutation with this value writes.
fn write(text: &str, object: &Value) -> Option<Value> {
    let rule = json!({"mutate": {"patchStrategicMerge": {"written": text}}});
    let mutated = run_rule(rule, object)?.object;
    if object.get("written").is_some() {
        return None;
    }
    mutated.get("written").cloned()
}
