//! What holds for every policy and resource.

use std::sync::Arc;

use pintle_engine::{Evaluation, evaluate};
use pintle_policy::{Policy, PolicySet};
use pintle_value::{Value, json};
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use crate::story::{Cluster, request};

pub(super) fn run(body: Value, pod: &Value) -> Evaluation {
    let mut rule = body;
    rule.set(&["name"], "rule");
    rule.set(&["match"], json!({"any": [{"resources": {"kinds": ["Pod"]}}]}));
    let policy = json!({"apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy", "spec": {"rules": [rule]}});
    let set = PolicySet::new(vec![Arc::new(Policy::compile(&policy).unwrap())], Vec::new());
    evaluate(set.entries(), &request(&json!({"object": pod})), &Cluster::default())
}

pub(super) fn pod(spec: &Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": spec})
}

/// A list with one entry for each of a few names, in either order.
fn named(entry: impl Strategy<Value = Value>) -> impl Strategy<Value = Value> {
    (btree_map("[a-d]", entry, 0..4), any::<bool>()).prop_map(|(entries, reversed)| {
        let mut entries: Vec<_> = entries.into_iter().collect();
        if reversed {
            entries.reverse();
        }
        Value::array(entries.into_iter().map(|(name, mut entry)| {
            entry.set(&["name"], name);
            entry
        }))
    })
}

fn container() -> impl Strategy<Value = Value> {
    let env = named("[xy]".prop_map(|value| json!({"value": value})));
    ("[xy]", env, vec("[xy]", 0..3)).prop_map(|(image, env, args)| json!({"image": image, "env": env, "args": args}))
}

fn spec() -> impl Strategy<Value = Value> {
    (named(container()), named(container()))
        .prop_map(|(init, main)| json!({"initContainers": init, "containers": main}))
}

/// Plain entries, or one whose anchors read only what it does not write.
fn overlay() -> impl Strategy<Value = Value> {
    let anchored =
        ("[a-d*]", select(&["workingDir", "+(workingDir)"][..]), container()).prop_map(|(name, key, mut entry)| {
            entry.set(&["(name)"], name);
            entry.set(&[key], "/");
            json!({"initContainers": [entry], "containers": [entry]})
        });
    prop_oneof![spec(), anchored]
}

fn names(list: &Value) -> Vec<&str> {
    list.items().iter().map(|entry| entry["name"].text()).collect()
}

/// Text made of the marks that the language gives a meaning to.
fn noise() -> impl Strategy<Value = String> {
    const MARKS: [&str; 30] = [
        "{{",
        "}}",
        "{",
        "}",
        "\\",
        "$(",
        ")",
        "(",
        "./",
        "../",
        "request.object.spec",
        "@",
        "-",
        "!",
        "|",
        "&",
        ">",
        "=",
        "`",
        "'",
        "\"",
        "[",
        "]",
        "é",
        "1",
        " ",
        "*",
        ": ",
        "\n",
        "\u{E000}",
    ];
    vec(select(&MARKS[..]), 0..12).prop_map(|marks| marks.concat())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_merge_converges_and_loses_nothing(before in spec(), overlay in overlay()) {
        let body = json!({"mutate": {"patchStrategicMerge": {"spec": overlay}}});
        let once = run(body.clone(), &pod(&before)).object;
        prop_assert_eq!(&run(body, &once).object, &once);
        let (old, mut new) = (names(&before["initContainers"]), names(&once["spec"]["initContainers"]));
        new.retain(|name| old.contains(name));
        prop_assert_eq!(new, old);
        let kept = names(&once["spec"]["containers"]);
        prop_assert!(names(&before["containers"]).iter().all(|name| kept.contains(name)));
    }

    #[test]
    fn any_text_gives_at_most_one_outcome_and_no_panic(key in noise(), text in noise()) {
        let shape = Value::object([(key.as_str(), text.as_str())]);
        let bodies = [
            json!({"validate": {"message": text, "pattern": {"spec": shape}}}),
            json!({"validate": {"deny": {"conditions": [{"key": key, "operator": "AnyIn", "value": text}]}}}),
            json!({"validate": {"foreach": [{"list": text, "deny": {}}]}}),
            json!({"mutate": {"patchStrategicMerge": {"spec": shape}}}),
            json!({"mutate": {"patchesJson6902": format!("- op: add\n  path: /{key}\n  value: {text}")}}),
        ];
        for body in bodies {
            let outcomes = run(body, &pod(&json!({"a": text}))).outcomes;
            prop_assert!(outcomes.len() <= 1);
        }
    }
}
