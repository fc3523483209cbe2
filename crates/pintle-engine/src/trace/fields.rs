//! Finds where in the object a value came from. Evaluators never copy the object's lists and maps, so each is
//! identified by its address in memory.

use std::collections::HashMap;

use pintle_value::{Path, Step, Value};

#[derive(Default)]
pub(super) struct Fields {
    /// Keeps the addresses from being used again.
    object: Value,
    by_address: HashMap<usize, Path>,
}

impl Fields {
    /// Takes time linear in the object's size, unless it is the same as before.
    pub(super) fn index(&mut self, object: &Value) {
        if address(object) == address(&self.object) {
            return;
        }
        *self = Self {
            object: object.clone(),
            by_address: HashMap::new(),
        };
        let mut pending = vec![(object, Path::root())];
        while let Some((value, path)) = pending.pop() {
            let Some(address) = address(value).filter(|address| !self.by_address.contains_key(address)) else {
                continue;
            };
            pending.extend(path.children(value).rev());
            self.by_address.insert(address, path);
        }
    }

    pub(super) fn find(&self, variable: &Value, keys: &Path) -> Option<Path> {
        let mut value = variable;
        let mut rest = keys.steps();
        loop {
            if let Some(path) = address(value).and_then(|address| self.by_address.get(&address)) {
                return Some(path.steps().iter().chain(rest).cloned().collect());
            }
            let (step, further) = rest.split_first()?;
            rest = further;
            value = match step {
                Step::Key(key) => value.get(key)?,
                Step::Index(index) => value.items().get(*index)?,
            };
        }
    }
}

/// `None` for a scalar and for what is empty.
fn address(value: &Value) -> Option<usize> {
    match value {
        Value::Array(items) => items.first().map(|first| std::ptr::from_ref(first).addr()),
        Value::Object(members) => members.as_slice().first().map(|first| std::ptr::from_ref(first).addr()),
        _ => None,
    }
}
