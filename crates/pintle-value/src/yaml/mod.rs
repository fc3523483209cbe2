//! YAML 1.1, read as `kubectl` reads it and written so that it reads back the same.
//!
//! Reading has two steps. [`documents`] cuts a stream into [`Document`]s without parsing them, so a bad document does
//! not hide the next one and documents can go to other threads. [`Document::parse`] then builds a [`Value`]. Values
//! carry no positions: [`Document::locate`] parses again when a message needs one.

mod block;
mod emit;
mod error;
mod load;
mod locate;
mod scalar;
mod split;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::OnceLock;

pub use emit::to_string;
pub use error::{Error, ErrorKind};
pub use locate::Location;
pub use split::{Documents, documents};

use crate::{Path, Value, json};

/// The most bytes in one document. A stream may hold any number of documents.
pub const MAX_DOCUMENT_BYTES: usize = 256 << 20;
/// How deep lists and maps may nest, counting what aliases bring in.
pub const MAX_DEPTH: usize = 128;
/// The most that aliases may add to one document, counting each value as 16 bytes plus its text.
pub const MAX_ALIAS_BYTES: usize = 16 << 20;
/// Finding a position scans at most this much text.
const BLOCK_BYTES: usize = 1024;

/// The text of one document of a stream. Every span is a range of bytes in [`Document::text`].
#[derive(Clone, Debug)]
pub struct Document {
    text: String,
    first_line: usize,
    outline: locate::Outline,
    /// The position at which each block of the text starts, once a position has been asked for.
    blocks: OnceLock<Vec<Position>>,
}

/// A place in a stream. Both numbers start at 1, and columns count characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub line: usize,
    pub column: usize,
}

impl Position {
    /// Where this text ends if it starts here. It may start or end within a character.
    fn after(self, text: &[u8]) -> Self {
        text.iter().fold(self, |Self { line, column }, byte| match byte {
            b'\n' => Self {
                line: line + 1,
                column: 1,
            },
            // In UTF-8 these continue a character.
            0x80..0xC0 => Self { line, column },
            _ => Self {
                line,
                column: column + 1,
            },
        })
    }
}

impl Document {
    fn new(text: String, first_line: usize) -> Self {
        Self {
            text,
            first_line,
            outline: locate::Outline::default(),
            blocks: OnceLock::new(),
        }
    }

    /// The document's source, with its comments and its leading `---`, if any.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The line of the stream on which [`Document::text`] starts.
    pub fn first_line(&self) -> usize {
        self.first_line
    }

    /// Where a byte of [`Document::text`] is in the stream. The first call costs a scan of the text.
    pub fn position(&self, offset: usize) -> Position {
        let text = self.text.as_bytes();
        let first = Position {
            line: self.first_line,
            column: 1,
        };
        let blocks = self.blocks.get_or_init(|| {
            let ends = text.chunks(BLOCK_BYTES).scan(first, |position, block| {
                *position = position.after(block);
                Some(*position)
            });
            std::iter::once(first).chain(ends).collect()
        });
        let offset = offset.min(text.len());
        let block = offset / BLOCK_BYTES;
        blocks
            .get(block)
            .unwrap_or(&first)
            .after(text.get(block * BLOCK_BYTES..offset).unwrap_or_default())
    }

    /// Builds the document's value.
    pub fn parse(&self) -> Result<Value, Error> {
        // Like kubectl, try JSON first: it is faster, and YAML refuses a few things that JSON allows.
        if self.text.trim_start().starts_with(['{', '['])
            && let Ok(value) = json::parse(&self.text)
        {
            return Ok(value);
        }
        if let Some(value) = block::read(&self.text) {
            return Ok(value);
        }
        load::load(&self.text, 0).map_err(|(kind, span)| {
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
        Error {
            kind,
            position: self.position(span.start),
            span,
        }
    }

    /// Where the value at a path is written. A value that came through an alias is found at its anchor.
    /// The first call costs two parses of the document, and keeps its outline.
    pub fn locate(&self, path: &Path) -> Location {
        locate::value(self, path)
    }

    /// Where these bytes of the string at a path are written, allowing for quotes, escapes, folding and indentation.
    /// Falls back to [`Location::span`] when there is no such string.
    pub fn locate_within(&self, path: &Path, within: Range<usize>) -> Range<usize> {
        locate::within_string(self, path, within)
    }
}

/// The first document of a text, or null when it has none.
pub fn parse(text: &str) -> Result<Value, Error> {
    documents(text.as_bytes())
        .next()
        .map_or(Ok(Value::Null), |document| document?.parse())
}

/// Every document of a text but the empty and null ones. Stops at the first error.
pub fn parse_all(text: &str) -> Result<Vec<Value>, Error> {
    let values = documents(text.as_bytes()).map(|document| document?.parse());
    values.filter(|value| !matches!(value, Ok(Value::Null))).collect()
}
