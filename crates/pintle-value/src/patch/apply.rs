//! Applies a JSON Patch.

use super::{Operation, unescape};
use crate::{Array, Object, Value};

/// How deep a pointer may reach, and how deep a patch may make the document by moving or copying.
const MAX_DEPTH: usize = 128;
/// How many values one patch may move or copy, and how many a document may have after a copy. A few `copy` steps could
/// otherwise double a document without end.
const MAX_COPIED: usize = 1 << 20;
/// So much text counts as one more value.
const BYTES_PER_VALUE: usize = 32;

/// How to treat a path that is not there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// As RFC 6902 says: it is an error.
    Strict,
    /// As the API server does: `replace` of a key that its object lacks adds the key.
    Kubernetes,
    /// As `patchesJson6902` does: `add` creates missing parents, and `remove` of something absent does nothing.
    Lenient,
}

/// Why a patch does not apply.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("path {0:?} does not start with a slash")]
    Pointer(String),
    #[error("path {0:?} does not exist")]
    Missing(String),
    #[error("the value at {0:?} is not the one tested for")]
    Test(String),
    #[error("path {0:?} would pass the limit of {MAX_DEPTH} levels or {MAX_COPIED} copied values")]
    Limit(String),
}

/// Applies the whole patch or none of it. Negative indexes count from the end of an array.
pub fn apply(document: &Value, patch: &[Operation], mode: Mode) -> Result<Value, Error> {
    let mut document = document.clone();
    let mut allowance = MAX_COPIED;
    for operation in patch {
        match operation {
            Operation::Add { path, value } => Pointer::parse(path)?.add(&mut document, value.clone(), mode)?,
            Operation::Remove { path } => match Pointer::parse(path)?.remove(&mut document) {
                Err(_) if mode == Mode::Lenient => {}
                removed => drop(removed?),
            },
            Operation::Replace { path, value } => Pointer::parse(path)?.replace(&mut document, value.clone(), mode)?,
            Operation::Move { from, path } | Operation::Copy { from, path } => {
                let source = Pointer::parse(from)?;
                let target = Pointer::parse(path)?;
                let value = match operation {
                    Operation::Move { .. } => source.remove(&mut document)?,
                    _ => source.find(&mut document)?.clone(),
                };
                if !fits(&value, MAX_DEPTH - target.tokens.len(), &mut allowance) {
                    return Err(Error::Limit(path.clone()));
                }
                target.add(&mut document, value, Mode::Strict)?;
            }
            Operation::Test { path, value } => {
                if Pointer::parse(path)?
                    .find(&mut document)
                    .map_or(Value::NULL, |found| found)
                    != value
                {
                    return Err(Error::Test(path.clone()));
                }
            }
        }
    }
    let last_copy = patch.iter().rfind(|step| matches!(step, Operation::Copy { .. }));
    let mut allowance = MAX_COPIED;
    match last_copy {
        Some(Operation::Copy { path, .. }) if !fits(&document, usize::MAX, &mut allowance) => {
            Err(Error::Limit(path.clone()))
        }
        _ => Ok(document),
    }
}

fn fits(value: &Value, depth: usize, allowance: &mut usize) -> bool {
    let bytes = value.text().len() + value.entries().map(|(key, _)| key.len()).sum::<usize>();
    let Some(left) = allowance.checked_sub(1 + bytes / BYTES_PER_VALUE) else {
        return false;
    };
    *allowance = left;
    let mut members = value.items().iter().chain(value.entries().map(|(_, member)| member));
    members.all(|member| depth > 0 && fits(member, depth - 1, allowance))
}

struct Pointer<'a> {
    text: &'a str,
    tokens: Vec<String>,
}

impl<'a> Pointer<'a> {
    fn parse(text: &'a str) -> Result<Self, Error> {
        if !text.is_empty() && !text.starts_with('/') {
            return Err(Error::Pointer(text.into()));
        }
        let tokens: Vec<_> = text.split('/').skip(1).map(unescape).collect();
        if tokens.len() > MAX_DEPTH {
            Err(Error::Limit(text.into()))
        } else {
            Ok(Self { text, tokens })
        }
    }

    fn missing(&self) -> Error {
        Error::Missing(self.text.into())
    }

    fn find<'v>(&self, document: &'v mut Value) -> Result<&'v mut Value, Error> {
        descend(document, &self.tokens).ok_or_else(|| self.missing())
    }

    fn add(&self, document: &mut Value, value: Value, mode: Mode) -> Result<(), Error> {
        let Some((last, parents)) = self.tokens.split_last() else {
            *document = value;
            return Ok(());
        };
        let parent = match mode {
            Mode::Strict | Mode::Kubernetes => descend(document, parents),
            Mode::Lenient => create_parents(document, &self.tokens),
        };
        parent
            .and_then(|parent| insert(parent, last, value))
            .ok_or_else(|| self.missing())
    }

    fn replace(&self, document: &mut Value, value: Value, mode: Mode) -> Result<(), Error> {
        if mode == Mode::Kubernetes
            && let Some((last, parents)) = self.tokens.split_last()
            && let Some(Value::Object(parent)) = descend(document, parents)
        {
            parent.insert(last.as_str(), value);
        } else {
            *self.find(document)? = value;
        }
        Ok(())
    }

    fn remove(&self, document: &mut Value) -> Result<Value, Error> {
        let removed = self
            .tokens
            .split_last()
            .and_then(|(last, parents)| match descend(document, parents)? {
                Value::Object(object) => object.remove(last),
                Value::Array(items) => position(last, items.len()).map(|index| items.make_mut().remove(index)),
                _ => None,
            });
        removed.ok_or_else(|| self.missing())
    }
}

fn descend<'v>(document: &'v mut Value, tokens: &[String]) -> Option<&'v mut Value> {
    tokens.iter().try_fold(document, |value, token| child(value, token))
}

fn child<'v>(value: &'v mut Value, token: &str) -> Option<&'v mut Value> {
    match value {
        Value::Array(items) => position(token, items.len()).and_then(|index| items.make_mut().get_mut(index)),
        _ => value.get_mut(token),
    }
}

/// Descends to the container of the last token. A missing one becomes an array if the token after it is an index.
fn create_parents<'v>(document: &'v mut Value, tokens: &[String]) -> Option<&'v mut Value> {
    tokens
        .iter()
        .zip(tokens.iter().skip(1))
        .try_fold(document, |value, (token, next)| {
            if child(value, token).is_none() {
                insert(value, token, Value::Null)?;
            }
            let appended = token == "-" && value.as_array().is_some();
            let container = child(value, if appended { "-1" } else { token })?;
            if container.is_null() {
                let is_index = next == "-" || next.parse::<isize>().is_ok();
                *container = if is_index {
                    Array::new().into()
                } else {
                    Object::new().into()
                };
            }
            Some(container)
        })
}

fn insert(parent: &mut Value, token: &str, value: Value) -> Option<()> {
    match parent {
        Value::Object(object) => drop(object.insert(token, value)),
        Value::Array(items) => {
            let index = if token == "-" {
                items.len()
            } else {
                position(token, items.len() + 1)?
            };
            items.make_mut().insert(index, value);
        }
        _ => return None,
    }
    Some(())
}

fn position(token: &str, len: usize) -> Option<usize> {
    let index: isize = token.parse().ok()?;
    let index = if index < 0 {
        len.checked_add_signed(index)?
    } else {
        index.unsigned_abs()
    };
    (index < len).then_some(index)
}
