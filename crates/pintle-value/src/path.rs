//! Paths to the fields of a document.

use std::fmt;

use crate::{Str, Value};

/// One step into a container.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Step {
    Key(Str),
    Index(usize),
}

/// A place in a document. It displays as Kubernetes writes field paths: `spec.rules[0].name`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Path(Vec<Step>);

impl Path {
    pub const fn root() -> Self {
        Self(Vec::new())
    }

    /// The path of a member of the object at this path.
    #[must_use]
    pub fn key(&self, key: impl Into<Str>) -> Self {
        self.0.iter().cloned().chain([Step::Key(key.into())]).collect()
    }

    /// The path of an item of the array at this path.
    #[must_use]
    pub fn index(&self, index: usize) -> Self {
        self.0.iter().cloned().chain([Step::Index(index)]).collect()
    }

    pub fn steps(&self) -> &[Step] {
        &self.0
    }

    pub fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    /// The items or members of `value`, which is at this path, each with its own path.
    pub fn children<'a>(&self, value: &'a Value) -> impl DoubleEndedIterator<Item = (&'a Value, Self)> {
        let items = value.items().iter().enumerate();
        let items = items.map(|(index, item)| (item, self.index(index)));
        let members = value.entries().map(|(key, member)| (member, self.key(key.clone())));
        items.chain(members)
    }

    /// The value at this path.
    pub fn find<'a>(&self, document: &'a Value) -> Option<&'a Value> {
        self.0.iter().try_fold(document, |value, step| match step {
            Step::Key(key) => value.get(key),
            Step::Index(index) => value.items().get(*index),
        })
    }
}

impl FromIterator<Step> for Path {
    fn from_iter<I: IntoIterator<Item = Step>>(steps: I) -> Self {
        Self(steps.into_iter().collect())
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(position, step)| match step {
            Step::Key(key) if position == 0 => f.write_str(key),
            Step::Key(key) => write!(f, ".{key}"),
            Step::Index(index) => write!(f, "[{index}]"),
        })
    }
}
