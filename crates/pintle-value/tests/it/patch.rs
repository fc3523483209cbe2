use pintle_value::patch::{self, Error, Mode, Operation};
use pintle_value::{Value, json};
use proptest::prelude::*;

use crate::arbitrary::{seeded, value};

fn apply(document: &Value, patch: &Value, mode: Mode) -> Result<Value, Error> {
    patch::apply(document, &json::from_value::<Vec<Operation>>(patch).unwrap(), mode)
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_diff_applied_gives_its_target(from in value(), to in value()) {
        prop_assert_eq!(patch::apply(&from, &patch::diff(&from, &to), Mode::Strict).unwrap(), to);
    }
}

#[test]
fn an_item_put_first_is_one_add() {
    let patch = patch::diff(&json!({"a/b": [1, 2]}), &json!({"a/b": [0, 1, 2]}));
    assert_eq!(
        patch,
        [Operation::Add {
            path: "/a~1b/0".into(),
            value: Value::Int(0)
        }]
    );
}

#[test]
fn only_a_lenient_patch_creates_parents_and_forgives_a_missing_removal() {
    let patch = json!([{"op": "remove", "path": "/x/y"}, {"op": "add", "path": "/a/b/-/c", "value": 1}]);
    assert_eq!(
        apply(&json!({}), &patch, Mode::Lenient),
        Ok(json!({"a": {"b": [{"c": 1}]}}))
    );
    assert_eq!(
        apply(&json!({}), &patch, Mode::Strict),
        Err(Error::Missing("/x/y".into()))
    );
}

#[test]
fn moves_copies_and_tests() {
    let patch = json!([
        {"op": "copy", "from": "/a/-1", "path": "/b"},
        {"op": "move", "from": "/a/0", "path": "/a/-"},
        {"op": "test", "path": "/b", "value": 2},
    ]);
    assert_eq!(
        apply(&json!({"a": [1, 2]}), &patch, Mode::Strict),
        Ok(json!({"a": [2, 1], "b": 2}))
    );
    assert_eq!(
        apply(&json!({"a": [1, 3]}), &patch, Mode::Strict),
        Err(Error::Test("/b".into()))
    );
}

#[test]
fn copies_cannot_blow_a_document_up() {
    let patch = Value::array((0..64).map(|_| json!({"op": "copy", "from": "", "path": "/-"})));
    assert_eq!(apply(&json!([]), &patch, Mode::Strict), Err(Error::Limit("/-".into())));
    let few = Value::array(patch.items().iter().take(6));
    assert_eq!(
        apply(&json!(["a".repeat(1 << 20)]), &few, Mode::Strict),
        Err(Error::Limit("/-".into()))
    );
}
