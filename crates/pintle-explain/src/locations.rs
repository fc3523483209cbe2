//! Turns the paths in a trace into locations in the user's files.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use pintle_files::{Manifest, Origin, Policies};
use pintle_policy::{Entry, Exception};
use pintle_value::yaml::Position;
use pintle_value::{Path, Step, Value};
use serde::Serialize;

use crate::input::Input;

/// A path in an object, and where it is written. An object from a cluster has only the path.
#[derive(Clone, Default, Serialize)]
pub struct Location {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub path: String,
    #[serde(flatten)]
    pub written: Option<FilePosition>,
}

#[derive(Clone, Serialize)]
pub struct FilePosition {
    pub file: String,
    pub line: usize,
    column: usize,
}

impl fmt::Display for FilePosition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.file, self.line, self.column)
    }
}

/// A value in a file.
pub(crate) struct Document<'a> {
    pub(crate) value: &'a Value,
    origin: Option<&'a Origin>,
}

impl<'a> Document<'a> {
    fn new(value: &'a Value, origin: Option<&'a Origin>) -> Self {
        Self { value, origin }
    }

    pub(crate) fn of(input: &'a Input) -> Self {
        Self::new(&input.object, input.origin.as_ref())
    }

    /// What is not there is placed at its nearest parent. An offset is in bytes of the string at `path`.
    pub(crate) fn locate(&self, path: &Path, offset: Option<usize>) -> Location {
        let written = |origin: &Origin| {
            let Position { line, column } = match offset {
                Some(offset) => origin.position_within(path, offset),
                None => origin.position(path),
            };
            FilePosition {
                file: origin.source.name.to_string(),
                line,
                column,
            }
        };
        Location {
            path: path.to_string(),
            written: self.origin.map(written),
        }
    }

    /// The place of a part of the expression at `path`, by its offset in the text that was `compiled`.
    pub(crate) fn locate_in_expression(&self, path: &Path, compiled: &str, offset: usize) -> Location {
        let written = path.find(self.value).map_or("", Value::text);
        let offset = match written.find(compiled) {
            Some(start) => start + offset,
            // Autogen has inserted the path of the Pod template. Count only the bytes that are in the original too.
            None => compiled.bytes().take(offset).fold(0, |matched, byte| {
                matched + usize::from(written.as_bytes().get(matched) == Some(&byte))
            }),
        };
        self.locate(path, Some(offset))
    }

    /// The place of a field of `mutated`, in which rules may have moved the entries of lists.
    pub(crate) fn locate_field(&self, field: &Path, mutated: &Value) -> Location {
        let (mut before, mut after) = (self.value, mutated);
        let retraced = field.steps().iter().map(|step| match step {
            Step::Key(key) => {
                (before, after) = (&before[key.as_str()], &after[key.as_str()]);
                Some(step.clone())
            }
            Step::Index(index) => {
                after = &after[*index];
                let is_same =
                    |item: &Value| item == after || (!item["name"].is_null() && item["name"] == after["name"]);
                let moved = || before.items().iter().position(is_same);
                let is_unnamed = after["name"].is_null();
                let index = if is_same(&before[*index]) {
                    *index
                } else {
                    moved().or(is_unnamed.then_some(*index))?
                };
                before = &before[index];
                Some(Step::Index(index))
            }
        });
        let written: Path = retraced.map_while(|step| step).collect();
        let whole: Path = written
            .steps()
            .iter()
            .chain(field.steps().iter().skip(written.steps().len()))
            .cloned()
            .collect();
        Location {
            path: whole.to_string(),
            ..self.locate(&written, None)
        }
    }
}

/// The documents of all policies and exceptions.
pub struct Documents<'a> {
    policies: HashMap<*const pintle_policy::Policy, Document<'a>>,
    exceptions: Vec<Document<'a>>,
    pub(crate) compiled: &'a [Arc<Exception>],
}

impl<'a> Documents<'a> {
    pub fn new(policies: &'a Policies, exceptions: &'a [Manifest]) -> Self {
        let compiled = policies.set.policies().iter();
        Self {
            policies: compiled
                .map(|it| (Arc::as_ptr(it), Document::new(&it.source, policies.origin(it))))
                .collect(),
            exceptions: exceptions
                .iter()
                .map(|it| Document::new(&it.value, Some(&it.origin)))
                .collect(),
            compiled: policies.set.exceptions(),
        }
    }

    pub(crate) fn policy(&self, entry: &Entry) -> Option<&Document<'a>> {
        self.policies.get(&Arc::as_ptr(&entry.policy))
    }

    pub(crate) fn exception(&self, exception: &Exception) -> Option<&Document<'a>> {
        self.exceptions
            .iter()
            .find(|document| *document.value == exception.source)
    }
}

/// Finds the path of a loop's element that is a scalar, and so cannot be told by its identity. It is searched for under
/// the field that the `list` was made from, skipping one match for each equal element among the `earlier` ones.
pub(crate) fn element(object: &Value, list: &Path, earlier: &[&Value], element: &Value) -> Option<Path> {
    /// Each search costs the size of the list.
    const MAX_SEARCHES: usize = 100;
    let source = list.find(object)?;
    if source[earlier.len()] == *element {
        return Some(list.index(earlier.len()));
    }
    let mut pending = Vec::from_iter((earlier.len() < MAX_SEARCHES).then(|| (source, list.clone())));
    let within = std::iter::from_fn(|| {
        let (value, path) = pending.pop()?;
        pending.extend(path.children(value).rev());
        Some((value, path))
    });
    let repeats = earlier
        .iter()
        .take(MAX_SEARCHES)
        .filter(|earlier| **earlier == element)
        .count();
    within
        .filter(|(value, _)| *value == element)
        .nth(repeats)
        .map(|(_, path)| path)
}
