//! Each conversion here is run beside its original, and its text is kept in a snapshot.

#![expect(clippy::unwrap_used, reason = "tests")]

mod faults;
mod suites;

use std::fmt::Write;

use pintle_convert::{Conversion, Options, Target, check, convert, overlaps_safely, to_yaml};
use pintle_schema::KNOWN;
use pintle_value::{Value, json, yaml};

fn fixture(name: &str) -> Vec<Value> {
    let path = format!("{}/tests/it/fixtures/{name}.yaml", env!("CARGO_MANIFEST_DIR"));
    yaml::parse_all(&std::fs::read_to_string(path).unwrap()).unwrap()
}

fn search(limit: usize) -> pintle_diff::Options<'static> {
    pintle_diff::Options {
        types: &KNOWN,
        resources: &[],
        limit,
    }
}

fn conversions(policy: &Value, exceptions: &[Value], target: Target) -> Vec<Conversion> {
    convert(
        policy,
        Options {
            target,
            types: &KNOWN,
            exceptions,
        },
    )
}

/// What becomes of each rule of a fixture. Fails if a conversion differs from its rule.
fn converted(name: &str, target: Target) -> String {
    let documents = fixture(name);
    let mut text = String::new();
    for policy in &documents {
        for conversion in conversions(policy, &documents, target) {
            writeln!(text, "# {} {}", policy.name(), conversion.rule).unwrap();
            match &conversion.result {
                Ok(converted) => {
                    let report = check(policy, &documents, &[&conversion], search(150));
                    let found = report
                        .differences
                        .first()
                        .map(|it| format!("{}: {}", it.kind, it.case.document));
                    assert_eq!(found, None, "{}", to_yaml(&converted.documents));
                    for caveat in &converted.caveats {
                        writeln!(text, "# note: {caveat}").unwrap();
                    }
                    for rule in &report.unchecked {
                        writeln!(text, "# unchecked: {:?}", rule.gap).unwrap();
                    }
                    text += &to_yaml(&converted.documents);
                }
                Err(left) => {
                    let place = left.path.as_ref().unwrap_or(&conversion.path);
                    writeln!(text, "# left out at {place}: {}", left.reason).unwrap();
                }
            }
        }
    }
    text
}

macro_rules! snapshots {
    ($($test:ident: $name:literal to $target:ident;)*) => {$(
        #[test]
        fn $test() {
            insta::with_settings!({ omit_expression => true, prepend_module_to_snapshot => false }, {
                insta::assert_snapshot!(converted($name, Target::$target));
            });
        }
    )*};
}

snapshots! {
    patterns_and_anchors: "patterns" to Cel;
    conditions_loops_and_look_ups: "conditions" to Cel;
    matching_overrides_and_exceptions: "matching" to Cel;
    native_policies_and_bindings: "matching" to Native;
    operators_and_repeated_values: "operators" to Cel;
    native_policies_use_only_what_the_api_server_has: "dialect" to Native;
    overlays_and_patches: "mutations" to Cel;
    background_work_and_images: "background" to Cel;
    rules_with_no_exact_form_are_left_out: "left-out" to Cel;
}

#[test]
fn only_a_mutation_that_adds_each_time_is_unsafe_beside_its_original() {
    let documents = fixture("mutations");
    let is_safe = |name: &str| {
        let policy = documents.iter().find(|policy| policy.name() == name).unwrap();
        overlaps_safely(
            policy,
            &[],
            &conversions(policy, &[], Target::Cel).iter().collect::<Vec<_>>(),
            search(30),
        )
    };
    assert!(is_safe("defaults"));
    assert!(!is_safe("tolerate"));
}

/// A Policy in `shop` with one enforced rule, and what becomes of that rule.
fn convert_rule(kind: &str, mut validate: Value, exceptions: &[Value]) -> (Value, Conversion) {
    validate.set(&["failureAction"], "Enforce");
    let rule = json!({"name": "r", "match": {"any": [{"resources": {"kinds": [kind]}}]}, "validate": validate});
    let metadata = json!({"name": "p", "namespace": "shop"});
    let policy =
        json!({"apiVersion": "kyverno.io/v1", "kind": "Policy", "metadata": metadata, "spec": {"rules": [rule]}});
    let conversion = conversions(&policy, exceptions, Target::Cel).remove(0);
    (policy, conversion)
}

#[test]
fn a_global_anchor_that_skips_other_anchors_is_left_out() {
    let reason = |spec: Value| {
        let (_, conversion) = convert_rule("Pod", json!({"pattern": {"spec": spec}}), &[]);
        conversion.result.err().map(|it| it.reason).unwrap_or_default()
    };
    for global in [json!({"<(runAsUser)": 0}), json!({"seLinuxOptions": {"<(user)": "a"}})] {
        let beside = reason(json!({"=(securityContext)": global, "=(shareProcessNamespace)": false}));
        assert!(beside.contains("a global anchor under `=()`"), "{beside}");
        assert_eq!(reason(json!({"=(securityContext)": global, "hostname": "?*"})), "");
    }
}

#[test]
fn the_text_of_a_json_list_is_in_that_list() {
    let list = r#"["x"]"#;
    let metadata = json!({"name": "c", "namespace": "shop"});
    let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"a": list, "b": list}});
    for set in ["{{ request.object.data.b }}", list] {
        let condition = json!({"key": "{{ request.object.data.a }}", "operator": "AnyIn", "value": set});
        let (policy, conversion) =
            convert_rule("ConfigMap", json!({"deny": {"conditions": {"all": [condition]}}}), &[]);
        let options = pintle_diff::Options {
            resources: std::slice::from_ref(&object),
            ..search(0)
        };
        let report = check(&policy, &[], &[&conversion], options);
        assert!(conversion.result.is_ok() && report.given > 0);
        assert!(report.differences.is_empty(), "{set}");
    }
}

#[test]
fn an_exception_moves_to_the_namespace_of_its_policy() {
    let exceptions = [json!({
        "apiVersion": "kyverno.io/v2", "kind": "PolicyException", "metadata": {"name": "e", "namespace": "ops"},
        "spec": {
            "exceptions": [{"policyName": "shop/p", "ruleNames": ["r"]}],
            "match": {"any": [{"resources": {"kinds": ["ConfigMap"], "names": ["c"]}}]},
        },
    })];
    let (policy, conversion) = convert_rule("ConfigMap", json!({"pattern": {"data": {"a": "?*"}}}), &exceptions);
    assert!(
        check(&policy, &exceptions, &[&conversion], search(50))
            .differences
            .is_empty()
    );
    let converted = conversion.result.ok().unwrap();
    let moved = converted.documents.last().unwrap();
    assert_eq!((moved.namespace(), moved.name()), ("shop", "ops-e-p"));
    assert!(converted.caveats.contains(&pintle_convert::Caveat::ExceptionMoved));
}
