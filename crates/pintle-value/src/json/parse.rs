//! Builds values from JSON text.

use std::fmt::Display;
use std::sync::OnceLock;

use serde::de::Error as _;

use super::Error;
use super::scanner::{Fault, Scanner};
use crate::{Array, Object, Str, Value};

const MAX_DEPTH: usize = 127;
/// How deeply a member that is seldom read may be nested, wherever it stands.
const MAX_UNREAD_DEPTH: usize = 201;

/// Members that make up most of a review or a stored object, and that few policies read. Their syntax is checked at
/// once, and their values are built when they are first read. Within one of them, only those after it in this list are
/// left for later again, so no text is scanned more than three times.
const SELDOM_READ: &[&str] = &["oldObject", "fieldsV1"];

/// Parses one document, nested at most 127 levels deep, and 201 more within a member that is seldom read.
pub fn parse(text: impl AsRef<[u8]>) -> Result<Value, Error> {
    let bytes = text.as_ref();
    let text = str::from_utf8(bytes).map_err(|error| error_at(bytes, error.valid_up_to(), &"invalid UTF-8"))?;
    Parser::run(text, MAX_DEPTH, SELDOM_READ)
}

fn error_at(text: &[u8], position: usize, cause: &dyn Display) -> Error {
    let mut lines = text.get(..position).unwrap_or(text).split(|byte| *byte == b'\n');
    let column = lines.next_back().unwrap_or_default().len() + 1;
    let line = lines.count() + 1;
    Error::custom(format_args!("{cause} at line {line} column {column}"))
}

/// The text of an object, and its members once they have been asked for.
#[derive(Clone)]
pub(crate) struct Unread {
    text: Box<str>,
    seldom_read: &'static [&'static str],
    read: OnceLock<Object>,
}

impl Unread {
    pub(crate) fn len(&self) -> usize {
        self.text.len()
    }

    #[cold]
    pub(crate) fn read(&self) -> &Object {
        // The syntax and the depth were checked when this text was skipped, so reading it cannot fail.
        let parse = || match Parser::run(&self.text, MAX_UNREAD_DEPTH, self.seldom_read) {
            Ok(Value::Object(object)) => object,
            _ => Object::new(),
        };
        self.read.get_or_init(parse)
    }
}

struct Parser<'a> {
    scanner: Scanner<'a>,
    seldom_read: &'static [&'static str],
    /// The members of the containers that are still open, so that each is allocated once, at its final size.
    items: Vec<Value>,
    entries: Vec<(Str, Value)>,
}

impl Parser<'_> {
    fn run(text: &str, depth: usize, seldom_read: &'static [&'static str]) -> Result<Value, Error> {
        let mut parser = Parser {
            scanner: Scanner::new(text),
            seldom_read,
            items: Vec::with_capacity(16.min(text.len())),
            entries: Vec::with_capacity(64.min(text.len() / 8)),
        };
        parser.document(depth).map_err(|fault| {
            let cause: &dyn Display = if parser.scanner.is_at_end() {
                &"unexpected end of JSON"
            } else {
                &fault
            };
            error_at(text.as_bytes(), parser.scanner.position(), cause)
        })
    }

    fn document(&mut self, depth: usize) -> Result<Value, Fault> {
        self.item(depth)?;
        self.scanner.peek();
        if !self.scanner.is_at_end() {
            return Err(Fault::Trailing);
        }
        self.items.pop().ok_or(Fault::Value)
    }

    fn item(&mut self, depth: usize) -> Result<(), Fault> {
        push(&mut self.items, || Value::Null);
        self.value("", depth, |this| this.items.last_mut())
    }

    #[inline(always)]
    fn entry(&mut self, depth: usize) -> Result<(), Fault> {
        let key = self.scanner.key(Scanner::string)?;
        push(&mut self.entries, Default::default);
        write_text(self.entries.last_mut().map(|(key, _)| key), &key, |key| key);
        self.value(&key, depth, |this| this.entries.last_mut().map(|(_, value)| value))
    }

    /// Reads the value that is next into its slot, since returning it through a `Result` costs as much as reading it.
    #[inline(always)]
    fn value(&mut self, key: &str, depth: usize, slot: impl Fn(&mut Self) -> Option<&mut Value>) -> Result<(), Fault> {
        match self.scanner.peek() {
            b'"' => {
                let text = self.scanner.string()?;
                write_text(slot(self), &text, Value::String);
            }
            b'{' | b'[' if depth == 0 => return Err(Fault::Depth),
            b'{' => {
                let object = match self.seldom_read.iter().position(|seldom_read| *seldom_read == key) {
                    Some(position) => self.unread(position)?,
                    None => self.object(depth - 1)?,
                };
                write(slot(self), || Value::Object(object));
            }
            b'[' => {
                let array = self.array(depth - 1)?;
                write(slot(self), || Value::Array(array));
            }
            first => {
                let scalar = self.scalar(first)?;
                write(slot(self), || scalar);
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn scalar(&mut self, first: u8) -> Result<Value, Fault> {
        match first {
            b't' => self.scanner.word("true").map(|()| Value::Bool(true)),
            b'f' => self.scanner.word("false").map(|()| Value::Bool(false)),
            b'n' => self.scanner.word("null").map(|()| Value::Null),
            b'-' | b'0'..=b'9' => number(self.scanner.number()?),
            _ => Err(Fault::Value),
        }
    }

    fn array(&mut self, depth: usize) -> Result<Array, Fault> {
        let start = self.items.len();
        let mut has_more = self.scanner.open(b']');
        while has_more {
            self.item(depth)?;
            has_more = self.scanner.has_more(b']')?;
        }
        Ok(self.items.split_off(start).into())
    }

    fn object(&mut self, depth: usize) -> Result<Object, Fault> {
        let start = self.entries.len();
        let mut has_more = self.scanner.open(b'}');
        while has_more {
            self.entry(depth)?;
            has_more = self.scanner.has_more(b'}')?;
        }
        Ok(Object::from_entries(self.entries.split_off(start)))
    }

    /// Skips the object that is next, whose key has this position among those that are seldom read.
    #[inline(never)]
    fn unread(&mut self, position: usize) -> Result<Object, Fault> {
        let start = self.scanner.position();
        self.scanner.skip_value(MAX_UNREAD_DEPTH)?;
        Ok(Object::unread(Unread {
            text: self.scanner.since(start).into(),
            seldom_read: self.seldom_read.get(position + 1..).unwrap_or_default(),
            read: OnceLock::new(),
        }))
    }
}

/// A number past the range of `i64` is a float, and one past that range is the nearest float.
fn number(digits: &str) -> Result<Value, Fault> {
    if let Ok(integer) = digits.parse() {
        return Ok(Value::Int(integer));
    }
    let float: f64 = digits.parse().map_err(|_| Fault::Number)?;
    Ok(Value::Float(float.clamp(f64::MIN, f64::MAX)))
}

/// Unlike `Vec::push`, this makes room first, and so can build the item in its place.
#[inline(always)]
fn push<T>(list: &mut Vec<T>, item: impl FnOnce() -> T) {
    list.extend(std::iter::once_with(item));
}

/// Fills a slot that holds only its default, which owns nothing and so need not be dropped.
#[inline(always)]
fn write<T>(slot: Option<&mut T>, content: impl FnOnce() -> T) {
    if let Some(slot) = slot {
        std::mem::forget(std::mem::replace(slot, content()));
    }
}

/// A short text whose length the compiler knows is copied straight into its slot. Otherwise it would go through a buffer
/// on the stack, and the processor would wait for that longer than it takes to find the text.
#[inline(never)]
fn write_text<T>(slot: Option<&mut T>, text: &str, wrap: impl Fn(Str) -> T) {
    macro_rules! by_length {
        ($($length:literal)*) => {
            match text.len() {
                $($length => write(slot, || wrap(Str::new_inline(text.split_at($length).0))),)*
                _ => write(slot, || wrap(Str::new(text))),
            }
        };
    }
    by_length!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23);
}
