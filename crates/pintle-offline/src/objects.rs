//! Objects from files, indexed so that a look-up does not go through all of them.

use std::collections::{BTreeMap, HashMap};

use pintle_value::{Str, Value};

/// Objects are given out in the order in which they were added.
#[derive(Default)]
pub struct Objects {
    all: Vec<Value>,
    /// Positions by kind, namespace and name. An empty namespace or name stands for any.
    positions: HashMap<[Str; 3], Vec<usize>>,
    /// The position of the first object of each `apiVersion` and `kind`.
    first_of_type: BTreeMap<[Str; 2], usize>,
}

impl Objects {
    pub fn iter(&self) -> impl Iterator<Item = &Value> {
        self.all.iter()
    }

    /// An empty namespace or name stands for any.
    pub(crate) fn select<'a>(
        &'a self,
        kind: &str,
        namespace: &str,
        name: &str,
    ) -> impl Iterator<Item = &'a Value> + use<'a> {
        let positions = self.positions.get(&[kind, namespace, name].map(Str::new));
        positions
            .into_iter()
            .flatten()
            .filter_map(|position| self.all.get(*position))
    }

    pub(crate) fn one_of_each_type(&self) -> impl Iterator<Item = &Value> {
        let mut positions: Vec<_> = self.first_of_type.values().copied().collect();
        positions.sort_unstable();
        positions.into_iter().filter_map(|position| self.all.get(position))
    }
}

impl Extend<Value> for Objects {
    fn extend<I: IntoIterator<Item = Value>>(&mut self, objects: I) {
        for object in objects {
            let position = self.all.len();
            let namespace = object.namespace();
            let name = object.name();
            for (namespace, name) in [("", ""), (namespace, ""), ("", name), (namespace, name)] {
                let positions = self
                    .positions
                    .entry([object.kind(), namespace, name].map(Str::new))
                    .or_default();
                if positions.last() != Some(&position) {
                    positions.push(position);
                }
            }
            self.first_of_type
                .entry([object.api_version(), object.kind()].map(Str::new))
                .or_insert(position);
            self.all.push(object);
        }
    }
}

impl FromIterator<Value> for Objects {
    fn from_iter<I: IntoIterator<Item = Value>>(objects: I) -> Self {
        let mut indexed = Self::default();
        indexed.extend(objects);
        indexed
    }
}
