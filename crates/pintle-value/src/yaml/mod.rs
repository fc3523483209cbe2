//! YAML 1.1, read as `kubectl` reads it and written so that it reads back the same.
//!
//! Reading has two steps. [`documents`] cuts a stream into [`Document`]s without parsing them, so a bad document does
//! not hide the next one and documents can go to other threads. [`Document::parse`] then builds a [`Value`]. Values
//! carry no positions: [`Document::locate`] parses again when a message needs one.

mod emit;
mod error;
mod load;
mod locate;
mod scalar;
mod split;
#[cfg(test)]
mod tests;

use std::ops::Range;

pub use emit::to_string;
pub use error::{Error, ErrorKind};
pub use locate::Location;
pub use split::{Documents, documents};

use crate::{Value, json};

/// The most bytes in one document. A stream may hold any number of documents.
pub const MAX_DOCUMENT_BYTES: usize = 256 << 20;
/// How deep lists and maps may nest, counting what aliases bring in.
pub const MAX_DEPTH: usize = 128;
/// The most that aliases may add to one document, counting each value as 16 bytes plus its text.
pub const MAX_ALIAS_BYTES: usize = 16 << 20;

/// The text of one document of a stream. Every span is a range of bytes in [`Document::text`].
#[derive(Clone, Debug)]
pub struct Document {
    text: String,
    first_line: usize,
    outline: locate::Outline,
}

/// A place in a stream. Both numbers start at 1, and columns count characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub line: usize,
    pub column: usize,
}

impl Document {
    fn new(text: String, first_line: usize) -> Self {
        Self { text, first_line, outline: locate::Outline::default() }
    }

    /// The document's source, with its comments and its leading `---`, if any.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The line of the stream on which [`Document::text`] starts.
    pub fn first_line(&self) -> usize {
        self.first_line
    }

    /// Where a byte of [`Document::text`] is in the stream. Costs a scan of the text before it.
    pub fn position(&self, offset: usize) -> Position {
        let before = self.text.get(..offset).unwrap_or(&self.text);
        let last_line = before.rsplit('\n').next().unwrap_or(before);
        Position { line: self.first_line + before.matches('\n').count(), column: last_line.chars().count() + 1 }
    }

    /// Builds the document's value.
    pub fn parse(&self) -> Result<Value, Error> {
        // Like kubectl, try JSON first: it is faster, and YAML refuses a few things that JSON allows.
        if self.text.trim_start().starts_with(['{', '['])
            && let Ok(value) = json::parse(&self.text)
        {
            return Ok(value);
        }
        load::load(&self.text).map_err(|(kind, span)| {
            let (kind, span) = error::blame_template(&self.text, kind, span);
            self.error(kind, span)
        })
    }

    /// The first Go template action that only Helm would write, such as `{{ .Values.name }}`. Such a document may
    /// still parse, when the action is inside a string.
    pub fn helm_action(&self) -> Option<Range<usize>> {
        error::helm_action(&self.text)
    }

    fn error(&self, kind: ErrorKind, span: Range<usize>) -> Error {
        Error { kind, position: self.position(span.start), span }
    }
}

/// The first document of a text, or null when it has none.
pub fn parse(text: &str) -> Result<Value, Error> {
    documents(text.as_bytes()).next().map_or(Ok(Value::Null), |document| document?.parse())
}

/// Every document of a text but the empty and null ones. Stops at the first error.
pub fn parse_all(text: &str) -> Result<Vec<Value>, Error> {
    let values = documents(text.as_bytes()).map(|document| document?.parse());
    values.filter(|value| !matches!(value, Ok(Value::Null))).collect()
}
