//! Input: a `patchStrategicMerge` or a JSON patch, and after a `---` line the object to change.
#![no_main]

use pintle_fuzz::{any_text, is_computed, run_rule, text_and_document};
use pintle_value::{Value, yaml};

libfuzzer_sys::fuzz_target!(|input: &str| {
    let Some((text, object)) = text_and_document(input) else {
        return;
    };
    let Ok(overlay) = yaml::parse(text) else { return };
    let mutate = |field: &str, patch: &Value, object: &Value| {
        Some(run_rule(Value::object([("mutate", Value::object([(field, patch)]))]), object)?.object)
    };
    if overlay.as_array().is_some() {
        mutate("patchesJson6902", &text.into(), &object);
        return;
    }
    let Some(once) = mutate("patchStrategicMerge", &overlay, &object) else {
        return;
    };
    // Anchors and variables can read what the overlay writes, and then a second merge rightly differs.
    if !any_text(&overlay, &|text| is_computed(text) || text.contains('(')) && entries_are_named_once(&overlay) {
        assert_eq!(
            mutate("patchStrategicMerge", &overlay, &once),
            Some(once),
            "a merge converges"
        );
    }
});

/// An entry without a merge key has no counterpart, and is added each time.
fn entries_are_named_once(value: &Value) -> bool {
    let mut names = std::collections::HashSet::new();
    let is_new = |item: &Value| item["name"].as_str().is_some_and(|name| names.insert(name.to_owned()));
    value.items().iter().all(is_new)
        && value.items().iter().all(entries_are_named_once)
        && value.entries().all(|(key, member)| {
            let keyed_otherwise = [
                "ports",
                "volumeMounts",
                "volumeDevices",
                "hostAliases",
                "conditions",
                "ownerReferences",
            ];
            !keyed_otherwise.contains(&key.as_str()) && entries_are_named_once(member)
        })
}
