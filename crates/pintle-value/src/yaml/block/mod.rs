//! Reads block-style YAML a line at a time, which takes a fraction of the general parser's time.
//!
//! Nearly every line that kubectl and Helm write is `key: value` or `- value`, and only such lines are read here. A
//! member with any other kind of value, such as a `|` block or `[a, b]`, is passed to the general parser. If that is not
//! enough, or the document has a fault, [`read`] gives `None` and the general parser reads all of it.
//!
//! So this module reports no errors, and a value that it gives is the one that [`load`] gives. A property test and a
//! fuzz target check that.

use super::load::load;
use super::{MAX_DEPTH, scalar};
use crate::{Array, Object, Str, Value};

/// YAML allows a key of about 1,024 characters. The general parser judges any that comes near that.
const MAX_KEY_BYTES: usize = 1000;

pub(super) fn read(text: &str) -> Option<Value> {
    // Tabs, carriage returns and several characters beyond ASCII have rules of their own.
    if !text.bytes().all(|byte| matches!(byte, b'\n' | b' '..=b'~')) {
        return None;
    }
    let mut first = Line::first_of(text)?;
    if first.indent == 0 && first.text == "---" {
        first = first.next()?;
    }
    let mut reader = Reader {
        line: Some(first),
        items: Vec::new(),
        entries: Vec::new(),
    };
    let value = reader.collection(0)?;
    reader.line.is_none().then_some(value)
}

struct Reader<'a> {
    /// The next line to read, or `None` at the end of the document.
    line: Option<Line<'a>>,
    /// The members of the lists and maps that are still open, so that each is allocated once, at its final size.
    items: Vec<Value>,
    entries: Vec<(Str, Value)>,
}

impl<'a> Reader<'a> {
    fn collection(&mut self, depth: usize) -> Option<Value> {
        let first = self.line?;
        if depth >= MAX_DEPTH {
            None
        } else if first.is_item() {
            self.list(first.indent, depth)
        } else {
            self.map(first.indent, depth)
        }
    }

    fn list(&mut self, indent: usize, depth: usize) -> Option<Value> {
        let first = self.items.len();
        while let Some(line) = self.line
            && line.indent == indent
            && line.is_item()
        {
            let content = line.after_dash()?;
            let item = if content.is_item() || content.key_and_value().is_some() {
                self.line = Some(content);
                self.collection(depth + 1)?
            } else {
                self.member(line, content.text, depth)?
            };
            self.items.push(item);
        }
        Some(Value::Array(self.items.drain(first..).collect()))
    }

    fn map(&mut self, indent: usize, depth: usize) -> Option<Value> {
        let first = self.entries.len();
        while let Some(line) = self.line
            && line.indent == indent
        {
            let (key, value) = line.key_and_value()?;
            let key = scalar::key(key.value()?)?;
            let value = self.member(line, value, depth)?;
            self.entries.push((key, value));
        }
        Some(Value::Object(Object::from_entries(self.entries.split_off(first))))
    }

    /// The value of the member that starts on `line`, where `text` follows its key or its dash.
    fn member(&mut self, line: Line<'a>, text: &str, depth: usize) -> Option<Value> {
        self.line = line.next();
        let has_more_lines = self.line.is_some_and(|next| next.indent > line.indent);
        if text.is_empty() || text.starts_with('#') {
            // The list that belongs to a key need not be indented.
            let has_list = !line.is_item()
                && self
                    .line
                    .is_some_and(|next| next.indent == line.indent && next.is_item());
            return if has_more_lines || has_list {
                self.collection(depth + 1)
            } else {
                Some(Value::Null)
            };
        }
        if !has_more_lines && let Some(value) = simple_value(text) {
            return Some(value);
        }
        self.load_member(line, depth)
    }

    /// Gives one member's lines to the general parser, as a list or a map that has no other member.
    fn load_member(&mut self, line: Line<'a>, depth: usize) -> Option<Value> {
        while let Some(next) = self.line
            && next.indent > line.indent
        {
            self.line = next.next();
        }
        let bytes_after = self.line.map_or(0, |next| next.indent + next.rest.len());
        let text = line.rest.get(..line.rest.len() - bytes_after)?;
        // The limit on aliases is for a whole document, so they must not be counted a member at a time.
        if text.contains('&') && text.contains('*') {
            return None;
        }
        match load(&(" ".repeat(line.indent) + text), depth).ok()? {
            Value::Array(items) => items.first().cloned(),
            Value::Object(entries) => entries.values().next().cloned(),
            _ => None,
        }
    }
}

/// A line that is neither blank nor a comment, or the part of one that follows a dash.
#[derive(Clone, Copy)]
struct Line<'a> {
    /// The column at which `text` starts, from 0.
    indent: usize,
    /// Without the spaces around it.
    text: &'a str,
    /// The document from the start of `text` to its end.
    rest: &'a str,
}

impl<'a> Line<'a> {
    fn first_of(mut document: &'a str) -> Option<Self> {
        loop {
            let indent = document.bytes().position(|byte| byte != b' ')?;
            let rest = document.get(indent..)?;
            let length = rest.bytes().position(|byte| byte == b'\n').unwrap_or(rest.len());
            if length > 0 && !rest.starts_with('#') {
                let text = rest.get(..length)?.trim_ascii_end();
                return Some(Self { indent, text, rest });
            }
            document = rest.get(length + 1..)?;
        }
    }

    fn next(self) -> Option<Self> {
        // What is left of this line is blank, and so is passed over.
        Self::first_of(self.rest.get(self.text.len()..)?)
    }

    fn is_item(self) -> bool {
        matches!(self.text.as_bytes(), [b'-'] | [b'-', b' ', ..])
    }

    fn after_dash(self) -> Option<Self> {
        let text = self.text.get(1..)?.trim_ascii_start();
        let skipped = self.text.len() - text.len();
        Some(Self {
            indent: self.indent + skipped,
            text,
            rest: self.rest.get(skipped..)?,
        })
    }

    fn key_and_value(self) -> Option<(Scalar<'a>, &'a str)> {
        let (key, rest) = Scalar::split_from(self.text)?;
        let value = rest.strip_prefix(':')?;
        let is_key = (value.is_empty() || value.starts_with(' ')) && self.text.len() - rest.len() <= MAX_KEY_BYTES;
        is_key.then_some((key, value.trim_ascii_start()))
    }
}

/// A scalar that is on one line and has no escapes.
enum Scalar<'a> {
    Plain(&'a str),
    Quoted(&'a str),
}

impl<'a> Scalar<'a> {
    /// The scalar that a text starts with, and what follows it.
    fn split_from(text: &'a str) -> Option<(Self, &'a str)> {
        match text.as_bytes() {
            [quote @ (b'"' | b'\''), ..] => {
                let (inner, rest) = text.get(1..)?.split_once(char::from(*quote))?;
                (!inner.contains('\\')).then_some((Self::Quoted(inner), rest))
            }
            // These may be the markers of a document or of an item.
            [b'-', b'-', b'-', ..] | [b'.', b'.', b'.', ..] | [b'-'] | [b'-', b' ', ..] => None,
            [
                b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'-' | b'.' | b'/' | b'_' | b'$',
                ..,
            ] => {
                let (plain, rest) = text.split_at_checked(plain_length(text.as_bytes()))?;
                Some((Self::Plain(plain.trim_ascii_end()), rest))
            }
            _ => None,
        }
    }

    fn value(self) -> Option<Value> {
        match self {
            Self::Plain(text) => scalar::resolve_plain(text).ok(),
            Self::Quoted(text) => Some(Value::String(Str::new(text))),
        }
    }
}

/// An unquoted scalar ends before a comment, or before the colon that makes it a key.
fn plain_length(line: &[u8]) -> usize {
    let mut rest = line;
    loop {
        match rest {
            [] | [b':'] | [b':', b' ', ..] | [b' ', b'#', ..] => return line.len() - rest.len(),
            [_, after @ ..] => rest = after,
        }
    }
}

/// The value of the rest of a line, if that is an empty list or map, or a [`Scalar`] and at most a comment.
fn simple_value(text: &str) -> Option<Value> {
    match text {
        "{}" => Some(Value::Object(Object::new())),
        "[]" => Some(Value::Array(Array::new())),
        _ => {
            let (scalar, rest) = Scalar::split_from(text)?;
            let is_comment = rest.starts_with(' ') && rest.trim_ascii_start().starts_with('#');
            if rest.is_empty() || is_comment {
                scalar.value()
            } else {
                None
            }
        }
    }
}

#[cfg(test)]
mod tests;
