//! Computes a JSON Patch.

use super::{Operation, escape};
use crate::{Object, Value};

/// The patch that turns `from` into `to`. Subtrees that the two still share cost nothing.
pub fn diff(from: &Value, to: &Value) -> Vec<Operation> {
    let mut patch = Vec::new();
    values("", from, to, &mut patch);
    patch
}

fn values(path: &str, from: &Value, to: &Value, patch: &mut Vec<Operation>) {
    match (from, to) {
        _ if from == to => {}
        (Value::Object(from), Value::Object(to)) => objects(path, from, to, patch),
        (Value::Array(from), Value::Array(to)) => arrays(path, from, to, patch),
        _ => patch.push(Operation::Replace {
            path: path.into(),
            value: to.clone(),
        }),
    }
}

fn objects(path: &str, from: &Object, to: &Object, patch: &mut Vec<Operation>) {
    let member = |key: &str| format!("{path}/{}", escape(key));
    patch.extend(
        from.keys()
            .filter(|key| !to.contains_key(key))
            .map(|key| Operation::Remove { path: member(key) }),
    );
    for (key, new) in to {
        match from.get(key) {
            Some(old) if old == new => {}
            Some(old) => values(&member(key), old, new, patch),
            None => patch.push(Operation::Add {
                path: member(key),
                value: new.clone(),
            }),
        }
    }
}

/// Leaves a common tail alone, so that an item put first is one `add` and not a rewrite of all the others.
fn arrays(path: &str, mut from: &[Value], mut to: &[Value], patch: &mut Vec<Operation>) {
    while let ([from_head @ .., old], [to_head @ .., new]) = (from, to)
        && old == new
    {
        (from, to) = (from_head, to_head);
    }
    let item = |index: usize| format!("{path}/{index}");
    patch.extend(
        (to.len()..from.len())
            .rev()
            .map(|index| Operation::Remove { path: item(index) }),
    );
    for (index, new) in to.iter().enumerate() {
        match from.get(index) {
            Some(old) => values(&item(index), old, new, patch),
            None => patch.push(Operation::Add {
                path: item(index),
                value: new.clone(),
            }),
        }
    }
}
