//! Reading and writing, as a policy's author sees them.

#![expect(clippy::unwrap_used, reason = "tests")]

use pintle_api::{Problems, cel, classic, parse};
use pintle_value::{Path, json, yaml};

fn read<T: serde::de::DeserializeOwned>(text: &str) -> (Option<T>, Vec<String>) {
    let mut problems = Problems::default();
    let read = parse(&yaml::parse(text).unwrap(), &Path::root().key("spec"), &mut problems);
    (read, problems.iter().map(ToString::to_string).collect())
}

#[test]
fn a_fault_is_named_with_its_path() {
    for (text, problem) in [
        (
            "background: 'no'",
            "spec.background: expected a boolean, found a string",
        ),
        ("rules: {name: a}", "spec.rules: expected a list, found an object"),
        ("rules: [{name: a}]", "spec.rules[0].match: this field is required"),
        ("applyRules: one", r#"spec.applyRules: "one" is not one of All, One"#),
        (
            "rules: [{name: a, match: {resources: {selector: {matchLabels: {watch: true}}}}}]",
            "spec.rules[0].match.resources.selector.matchLabels.watch: expected a string, found a boolean \
             (put it in quotes)",
        ),
    ] {
        assert_eq!(read::<classic::Spec>(text), (None, vec![problem.to_owned()]));
    }
}

#[test]
fn an_unknown_field_is_a_warning_with_the_near_miss() {
    let (spec, problems) = read::<cel::ValidatingSpec>("{validation: [], colour: red}");
    assert!(spec.is_some());
    assert_eq!(
        problems,
        [
            r#"spec.validation: unknown field (did you mean "validations"?)"#,
            "spec.colour: unknown field"
        ]
    );
}

#[test]
fn null_is_absent_except_within_free_form_fields() {
    let text = "{background: ~, rules: [{name: a, match: {any: ~}, mutate: {patchStrategicMerge: {spec: ~}}}]}";
    let spec = read::<classic::Spec>(text).0.unwrap();
    assert!(spec.background());
    let written = json!({"rules": [{"name": "a", "match": {}, "mutate": {"patchStrategicMerge": {"spec": null}}}]});
    assert_eq!(json::to_value(&spec).unwrap(), written);
}

#[test]
fn older_spellings_of_an_action_are_read() {
    let spec = read::<classic::Spec>("validationFailureAction: enforce").0.unwrap();
    assert_eq!(spec.validation_failure_action(), classic::FailureAction::Enforce);
}
