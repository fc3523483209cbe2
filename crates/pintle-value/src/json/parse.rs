//! Builds values from JSON text.

use std::sync::OnceLock;

use jiter::{Jiter, JiterError, Peek};
use serde::de::Error as _;

use super::Error;
use crate::{Array, Object, Str, Value};

const MAX_DEPTH: usize = 127;
/// `jiter` passes over no value that is nested deeper.
const MAX_UNREAD_DEPTH: usize = 201;

/// Members that make up most of a review or a stored object, and that few policies read. Their syntax is checked at
/// once, and their values are built when they are first read.
const SELDOM_READ: [&str; 2] = ["fieldsV1", "oldObject"];

/// Parses one document, nested at most 127 levels deep.
pub fn parse(text: impl AsRef<[u8]>) -> Result<Value, Error> {
    Parser::run(text.as_ref(), MAX_DEPTH, true)
}

/// The text of an object, and its members once they have been asked for.
#[derive(Clone)]
pub(crate) struct Unread {
    text: Box<str>,
    read: OnceLock<Object>,
}

impl Unread {
    pub(crate) fn len(&self) -> usize {
        self.text.len()
    }

    #[cold]
    pub(crate) fn read(&self) -> &Object {
        // The syntax was checked when `jiter` skipped this text, so reading it cannot fail.
        self.read
            .get_or_init(|| match Parser::run(self.text.as_bytes(), MAX_UNREAD_DEPTH, false) {
                Ok(Value::Object(object)) => object,
                _ => Object::new(),
            })
    }
}

enum Fault {
    Syntax(JiterError),
    Here(&'static str),
}

impl From<JiterError> for Box<Fault> {
    fn from(error: JiterError) -> Self {
        Box::new(Fault::Syntax(error))
    }
}

struct Parser<'a> {
    tokens: Jiter<'a>,
    /// Whether members that are [`SELDOM_READ`] are left for later.
    defers: bool,
    /// The members of the containers that are still open, so that each is allocated once, at its final size.
    items: Vec<Value>,
    entries: Vec<(Str, Value)>,
}

impl Parser<'_> {
    fn run(text: &[u8], depth: usize, defers: bool) -> Result<Value, Error> {
        let entries = Vec::with_capacity(64.min(text.len() / 8));
        let mut parser = Parser {
            tokens: Jiter::new(text),
            defers,
            items: Vec::new(),
            entries,
        };
        parser.document(depth).map_err(|fault| match *fault {
            Fault::Syntax(error) => Error::custom(error.description(&parser.tokens)),
            Fault::Here(cause) => Error::custom(format_args!("{cause} at {}", parser.tokens.current_position())),
        })
    }

    fn document(&mut self, depth: usize) -> Result<Value, Box<Fault>> {
        let first = self.tokens.peek()?;
        let mut value = Value::Null;
        self.value(first, depth, |_, read| value = read)?;
        self.tokens.finish()?;
        Ok(value)
    }

    /// Hands the value to `store` where it is made, since returning it through a `Result` costs as much as reading it.
    #[inline(always)]
    fn value(&mut self, first: Peek, depth: usize, store: impl FnOnce(&mut Self, Value)) -> Result<(), Box<Fault>> {
        match first {
            Peek::String => {
                let text = text(self.tokens.known_str()?);
                store(self, Value::String(text));
            }
            Peek::Object | Peek::Array if depth == 0 => return Err(Fault::Here("recursion limit exceeded").into()),
            Peek::Object => {
                let object = self.object(depth - 1)?;
                store(self, Value::Object(object));
            }
            Peek::Array => {
                let array = self.array(depth - 1)?;
                store(self, Value::Array(array));
            }
            _ => {
                let other = self.other(first)?;
                store(self, other);
            }
        }
        Ok(())
    }

    fn other(&mut self, first: Peek) -> Result<Value, Box<Fault>> {
        Ok(match first {
            Peek::True | Peek::False => Value::Bool(self.tokens.known_bool(first)?),
            Peek::Null => self.tokens.known_null().map(|()| Value::Null)?,
            _ => self.number(first)?,
        })
    }

    /// A number past the range of `i64` is a float, and one past that range is the nearest float.
    fn number(&mut self, first: Peek) -> Result<Value, Box<Fault>> {
        let digits = str::from_utf8(self.tokens.known_number_bytes(first)?).unwrap_or_default();
        let float = |_| {
            digits
                .parse()
                .map(|number: f64| Value::Float(number.clamp(f64::MIN, f64::MAX)))
        };
        digits
            .parse()
            .map(Value::Int)
            .or_else(float)
            .map_err(|_| Fault::Here("invalid number").into())
    }

    fn array(&mut self, depth: usize) -> Result<Array, Box<Fault>> {
        let start = self.items.len();
        let mut next = self.tokens.known_array()?;
        while let Some(first) = next {
            self.value(first, depth, |this, item| this.items.push(item))?;
            next = self.tokens.array_step()?;
        }
        Ok(self.items.split_off(start).into())
    }

    fn object(&mut self, depth: usize) -> Result<Object, Box<Fault>> {
        let start = self.entries.len();
        let mut next = self.tokens.known_object()?;
        while let Some(key) = next {
            let position = self.entries.len();
            let seldom_read = self.defers && SELDOM_READ.contains(&key);
            self.entries.push((text(key), Value::Null));
            let store = |this: &mut Self, value| {
                if let Some((_, slot)) = this.entries.get_mut(position) {
                    *slot = value;
                }
            };
            match self.tokens.peek()? {
                Peek::Object if seldom_read => self.unread().map(|object| store(self, Value::Object(object)))?,
                first => self.value(first, depth, store)?,
            }
            next = self.tokens.next_key()?;
        }
        Ok(Object::from_entries(self.entries.split_off(start)))
    }

    fn unread(&mut self) -> Result<Object, Box<Fault>> {
        let start = self.tokens.current_index();
        self.tokens.known_skip(Peek::Object)?;
        let text = str::from_utf8(self.tokens.slice_to_current(start)).map_err(|_| Fault::Here("invalid UTF-8"))?;
        Ok(Object::unread(Unread {
            text: text.into(),
            read: OnceLock::new(),
        }))
    }
}

/// Unlike `Str::new`, this builds a short string in its place.
#[inline(always)]
fn text(text: &str) -> Str {
    if text.len() <= Str::INLINE_CAP {
        Str::new_inline(text)
    } else {
        Str::new(text)
    }
}
