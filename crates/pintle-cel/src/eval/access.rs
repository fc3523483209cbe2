//! Selection, indexing and optionals. An optional is put in the arena only if it is used as a value.

use pintle_value::format_str;

use super::{Activation, NO_SUCH_OVERLOAD, Outcome, Scope};
use crate::Error;
use crate::program::{Access, Key, Node};
use crate::val::{List, Val};

/// A value, with one level of optional taken off.
#[derive(Clone, Copy)]
pub(super) enum Found<'a> {
    Plain(Val<'a>),
    Present(Val<'a>),
    Absent,
}

impl<'a> Found<'a> {
    #[inline]
    fn of(value: Val<'a>) -> Self {
        match value {
            Val::Optional(Some(inner)) => Self::Present(*inner),
            Val::Optional(None) => Self::Absent,
            plain => Self::Plain(plain),
        }
    }

    #[inline]
    pub(super) fn optional(self) -> Outcome<'a, Option<Val<'a>>> {
        match self {
            Self::Plain(_) => Err(&NO_SUCH_OVERLOAD),
            Self::Present(value) => Ok(Some(value)),
            Self::Absent => Ok(None),
        }
    }
}

impl<'a> Activation<'a> {
    #[inline]
    pub(super) fn find(&self, node: &'a Node, scope: &Scope<'_, 'a>) -> Outcome<'a, Found<'a>> {
        match node {
            Node::Access(access) => self.walk(access, scope),
            _ => self.find_other(node, scope),
        }
    }

    fn find_other(&self, node: &'a Node, scope: &Scope<'_, 'a>) -> Outcome<'a, Found<'a>> {
        match node {
            Node::Present(value) => self.branch(value, scope).map(Found::Present),
            Node::Or(parts) => match self.find(&parts.0, scope)? {
                Found::Absent => self.find(&parts.1, scope),
                found => Ok(found),
            },
            Node::AndThen(parts) => match self.find(&parts.0, scope)?.optional()? {
                Some(value) => self.find(&parts.1, &scope.with(Ok(value))),
                None => Ok(Found::Absent),
            },
            _ => self.branch(node, scope).map(Found::of),
        }
    }

    pub(super) fn wrapped(&self, node: &'a Node, scope: &Scope<'_, 'a>) -> Outcome<'a> {
        Ok(match self.find(node, scope)? {
            Found::Plain(value) => value,
            Found::Present(value) => self.optional(Some(value)),
            Found::Absent => Val::Optional(None),
        })
    }

    /// A value that is not optional is its own answer. Many published policies rely on that.
    #[inline]
    pub(super) fn or_value(&self, (value, fallback): &'a (Node, Node), scope: &Scope<'_, 'a>) -> Outcome<'a> {
        match self.find(value, scope)? {
            Found::Plain(value) | Found::Present(value) => Ok(value),
            Found::Absent => self.value(fallback, scope),
        }
    }

    #[inline]
    pub(super) fn has_value(&self, operand: &'a Node, scope: &Scope<'_, 'a>) -> Outcome<'a, bool> {
        Ok(self.find(operand, scope)?.optional()?.is_some())
    }

    /// After one optional step, or an optional value, every later step is optional too.
    fn walk(&self, access: &'a Access, scope: &Scope<'_, 'a>) -> Outcome<'a, Found<'a>> {
        let mut current = self.value(&access.root, scope)?;
        let mut optional = false;
        for step in &access.steps {
            optional |= step.optional;
            let next = match (current, &step.key) {
                (Val::Object(object), Key::Field(name)) => match object.get(name) {
                    None if !optional => return Err(self.missing(Val::Str(name))),
                    found => found.map(Val::from),
                },
                (Val::Optional(None), _) => None,
                (Val::Optional(Some(inner)), key) => {
                    optional = true;
                    self.step(*inner, key, true, access.strict, scope)?
                }
                (_, key) => self.step(current, key, optional, access.strict, scope)?,
            };
            let Some(next) = next else { return Ok(Found::Absent) };
            current = next;
        }
        Ok(if optional {
            Found::Present(current)
        } else {
            Found::of(current)
        })
    }

    /// Any one step. It gives nothing only if it is `optional`.
    #[inline(never)]
    fn step(
        &self,
        operand: Val<'a>,
        key: &'a Key,
        optional: bool,
        strict: bool,
        scope: &Scope<'_, 'a>,
    ) -> Outcome<'a, Option<Val<'a>>> {
        let (key, other_spelling) = match key {
            Key::Field(name) => (Val::Str(name), None),
            Key::Escaped(names) => (Val::Str(&names.0), Some(Val::Str(&names.1))),
            Key::Computed(node) => (self.value(node, scope)?, None),
        };
        if let Some(list) = operand.as_list() {
            return self.checked(item(list, key, optional));
        }
        if key.as_list().is_some() || key.as_map().is_some() {
            return Err(self.fail(Error::Invalid(format!("invalid qualifier type: {}", key.type_name()))));
        }
        let Some(map) = operand.as_map() else {
            return if optional && !strict {
                Ok(None)
            } else {
                Err(self.missing(key))
            };
        };
        match self
            .checked(self.look_up(map, key))?
            .or_else(|| map.get(other_spelling?))
        {
            None if !optional => Err(self.missing(key)),
            found => Ok(found),
        }
    }

    #[cold]
    fn missing(&self, key: Val<'a>) -> &'a Error {
        self.fail(Error::NoSuchKey(format_str!("{key}")))
    }
}

fn item<'a>(list: List<'a>, key: Val<'a>, optional: bool) -> Result<Option<Val<'a>>, Error> {
    let index = match key {
        Val::Int(index) => index,
        Val::Uint(index) => i64::try_from(index).unwrap_or(i64::MAX),
        Val::Double(index) if index.fract() == 0.0 => index as i64,
        Val::Double(_) => return Err(Error::Invalid(format!("unsupported index value {key} in list"))),
        _ => {
            return Err(Error::Invalid(format!(
                "unsupported index type '{}' in list",
                key.type_name()
            )));
        }
    };
    match usize::try_from(index).ok().and_then(|index| list.get(index)) {
        None if !optional => Err(Error::IndexOutOfBounds(index)),
        found => Ok(found),
    }
}
