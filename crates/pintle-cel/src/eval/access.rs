//! Selection, indexing and optionals. An optional is put in the arena only if it is used as a value.

use pintle_value::format_str;

use super::{Activation, NO_SUCH_OVERLOAD, Outcome, Scope};
use crate::program::{Access, Key, Node};
use crate::val::{List, Val};
use crate::{Error, eval};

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

#[inline]
pub(super) fn find<'a>(activation: &Activation<'a>, node: &'a Node, scope: &Scope<'_, 'a>) -> Outcome<'a, Found<'a>> {
    match node {
        Node::Access(access) => walk(activation, access, scope),
        _ => find_other(activation, node, scope),
    }
}

fn find_other<'a>(activation: &Activation<'a>, node: &'a Node, scope: &Scope<'_, 'a>) -> Outcome<'a, Found<'a>> {
    match node {
        Node::Present(value) => eval::branch(activation, value, scope).map(Found::Present),
        Node::Or(parts) => match find(activation, &parts.0, scope)? {
            Found::Absent => find(activation, &parts.1, scope),
            found => Ok(found),
        },
        Node::AndThen(parts) => match find(activation, &parts.0, scope)?.optional()? {
            Some(value) => find(activation, &parts.1, &scope.with(Ok(value))),
            None => Ok(Found::Absent),
        },
        _ => eval::branch(activation, node, scope).map(Found::of),
    }
}

pub(super) fn wrapped<'a>(activation: &Activation<'a>, node: &'a Node, scope: &Scope<'_, 'a>) -> Outcome<'a> {
    Ok(match find(activation, node, scope)? {
        Found::Plain(value) => value,
        Found::Present(value) => activation.optional(Some(value)),
        Found::Absent => Val::Optional(None),
    })
}

/// A value that is not optional is its own answer. Many published policies rely on that.
#[inline]
pub(super) fn or_value<'a>(
    activation: &Activation<'a>,
    (value, fallback): &'a (Node, Node),
    scope: &Scope<'_, 'a>,
) -> Outcome<'a> {
    match find(activation, value, scope)? {
        Found::Plain(value) | Found::Present(value) => Ok(value),
        Found::Absent => eval::value(activation, fallback, scope),
    }
}

#[inline]
pub(super) fn has_value<'a>(
    activation: &Activation<'a>,
    operand: &'a Node,
    scope: &Scope<'_, 'a>,
) -> Outcome<'a, bool> {
    Ok(find(activation, operand, scope)?.optional()?.is_some())
}

/// After one optional step, or an optional value, every later step is optional too.
fn walk<'a>(activation: &Activation<'a>, access: &'a Access, scope: &Scope<'_, 'a>) -> Outcome<'a, Found<'a>> {
    let mut current = eval::value(activation, &access.root, scope)?;
    let mut optional = false;
    for step in &access.steps {
        optional |= step.optional;
        let next = match (current, &step.key) {
            (Val::Object(object), Key::Field(name)) => match object.get(name) {
                None if !optional => return Err(missing(activation, Val::Str(name))),
                found => found.map(Val::from),
            },
            (Val::Optional(None), _) => None,
            (Val::Optional(Some(inner)), key) => {
                optional = true;
                take_step(activation, *inner, key, true, access.strict, scope)?
            }
            (_, key) => take_step(activation, current, key, optional, access.strict, scope)?,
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
fn take_step<'a>(
    activation: &Activation<'a>,
    operand: Val<'a>,
    key: &'a Key,
    optional: bool,
    strict: bool,
    scope: &Scope<'_, 'a>,
) -> Outcome<'a, Option<Val<'a>>> {
    let (key, other_spelling) = match key {
        Key::Field(name) => (Val::Str(name), None),
        Key::Escaped(names) => (Val::Str(&names.0), Some(Val::Str(&names.1))),
        Key::Computed(node) => (eval::value(activation, node, scope)?, None),
    };
    if let Some(list) = operand.as_list() {
        return activation.checked(item(list, key, optional));
    }
    if key.as_list().is_some() || key.as_map().is_some() {
        return Err(activation.fail(Error::Invalid(format!("invalid qualifier type: {}", key.type_name()))));
    }
    let Some(map) = operand.as_map() else {
        return if optional && !strict {
            Ok(None)
        } else {
            Err(missing(activation, key))
        };
    };
    match activation
        .checked(activation.look_up(map, key))?
        .or_else(|| map.get(other_spelling?))
    {
        None if !optional => Err(missing(activation, key)),
        found => Ok(found),
    }
}

#[cold]
fn missing<'a>(activation: &Activation<'a>, key: Val<'a>) -> &'a Error {
    activation.fail(Error::NoSuchKey(format_str!("{key}")))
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
