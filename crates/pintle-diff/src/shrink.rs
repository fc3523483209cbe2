//! Makes a counter-example as small as it can be.

use pintle_value::{Path, Step, Value};

use crate::case::{Case, is_malformed};

/// What a request always has.
const ALWAYS_PRESENT: [&str; 6] = ["operation", "userInfo", "username", "apiVersion", "kind", "metadata"];

/// Takes away each member and item without which the case is still valid and still differs.
pub(crate) fn shrink(mut case: Case, differs: &dyn Fn(&Case) -> bool) -> Case {
    let mut pending = vec![Path::root()];
    while let Some(path) = pending.pop() {
        let Some(value) = path.find(&case.document).cloned() else {
            continue;
        };
        let is_identity = |key: &str| {
            ["name", "namespace"].contains(&key) && path.steps().last() == Some(&Step::Key("metadata".into()))
        };
        let members = value
            .entries()
            .filter(|(key, _)| !ALWAYS_PRESENT.contains(&key.as_str()) && !is_identity(key));
        let items = (0..value.items().len()).rev().map(|index| path.index(index));
        for part in members.map(|(key, _)| path.key(key.clone())).chain(items) {
            let smaller = Case {
                document: without(&case.document, part.steps()),
                ..case.clone()
            };
            if is_valid(&smaller) && differs(&smaller) {
                case = smaller;
            }
        }
        let left = path.find(&case.document).unwrap_or(Value::NULL);
        pending.extend(left.entries().map(|(key, _)| path.key(key.clone())));
        pending.extend((0..left.items().len()).map(|index| path.index(index)));
    }
    case
}

fn is_valid(case: &Case) -> bool {
    let objects = [Some(&case.document["object"]), case.document.get("oldObject")];
    objects
        .into_iter()
        .flatten()
        .all(|it| case.object_type().conform(it).is_some())
        && !is_malformed(&case.document)
}

fn without(value: &Value, steps: &[Step]) -> Value {
    let mut value = value.clone();
    match steps {
        [Step::Key(key)] => drop(value.unset(&[key])),
        [Step::Key(key), rest @ ..] => value.set(&[key], without(&value[key.as_str()], rest)),
        [Step::Index(index), rest @ ..] => {
            let items = value
                .items()
                .iter()
                .enumerate()
                .filter(|(own, _)| own != index || !rest.is_empty());
            value = Value::array(items.map(|(own, item)| {
                if own == *index {
                    without(item, rest)
                } else {
                    item.clone()
                }
            }));
        }
        [] => {}
    }
    value
}
