//! Cuts a stream into documents by looking at the start of each line.

use std::io::{BufRead, Read};
use std::mem;

use super::{Document, Error, ErrorKind, MAX_DOCUMENT_BYTES, Position};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// The documents of a stream of YAML, or of JSON objects that each start a line. Documents that hold only comments
/// are left out. One document is in memory at a time. For a `&str`, pass its bytes.
pub fn documents<R: BufRead>(reader: R) -> Documents<R> {
    Documents {
        reader,
        text: Vec::new(),
        first_line: 1,
        next_line: 1,
        content: Content::None,
        ended: false,
    }
}

/// See [`documents`]. The stream goes on after a document that is not UTF-8, and ends after any other error.
#[derive(Debug)]
pub struct Documents<R> {
    reader: R,
    /// The lines of the current document so far.
    text: Vec<u8>,
    first_line: usize,
    next_line: usize,
    content: Content,
    ended: bool,
}

/// What the current document holds so far.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Content {
    None,
    /// `%YAML` or `%TAG`, which belong to the document after the next `---`.
    Directives,
    Json,
    Yaml,
}

impl<R: BufRead> Iterator for Documents<R> {
    type Item = Result<Document, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        while !self.ended {
            let start = self.text.len();
            let document = match self.read_line() {
                Ok(0) => {
                    self.ended = true;
                    self.cut(start, self.next_line)
                }
                Ok(_) => self.take_line(start),
                Err(kind) => {
                    self.ended = true;
                    Some(Err(Error {
                        kind,
                        position: Position {
                            line: self.first_line,
                            column: 1,
                        },
                        span: 0..0,
                    }))
                }
            };
            if document.is_some() {
                return document;
            }
        }
        None
    }
}

impl<R: BufRead> Documents<R> {
    fn read_line(&mut self) -> Result<usize, ErrorKind> {
        let start = self.text.len();
        let room = (MAX_DOCUMENT_BYTES + 1).saturating_sub(start) as u64;
        let read = self
            .reader
            .by_ref()
            .take(room)
            .read_until(b'\n', &mut self.text)
            .map_err(ErrorKind::Read)?;
        if self.text.len() > MAX_DOCUMENT_BYTES {
            return Err(ErrorKind::TooLarge);
        }
        // Not only on the first line: files that were joined with `cat` each bring their own mark.
        if self
            .text
            .get(start..)
            .is_some_and(|line| line.starts_with(BYTE_ORDER_MARK))
        {
            self.text.drain(start..start + BYTE_ORDER_MARK.len());
        }
        Ok(read)
    }

    /// Accounts for the line that starts at `start`, and gives the document that it ends, if any.
    fn take_line(&mut self, start: usize) -> Option<Result<Document, Error>> {
        let number = self.next_line;
        self.next_line += 1;
        let (before, line) = self.text.split_at(start);
        if after_marker(line, b"...").is_some() {
            self.text.truncate(start);
            return self.cut(start, self.next_line);
        }
        let rest = after_marker(line, b"---");
        if self.content == Content::Yaml && rest.is_none() {
            return None;
        }
        let content = Content::of(rest.unwrap_or(line));
        let starts_document = match self.content {
            Content::Directives => false,
            Content::Json if line.starts_with(b"{") => before.trim_ascii_end().ends_with(b"}"),
            _ => rest.is_some(),
        };
        let ends_directives = self.content == Content::Directives && rest.is_some();
        let document = if starts_document { self.cut(start, number) } else { None };
        if self.content == Content::None || (self.content == Content::Directives && content != Content::None) {
            self.content = content;
        } else if ends_directives {
            self.content = Content::Yaml;
        }
        document
    }

    /// Ends the current document before byte `end`. The next one starts on `next_first_line`.
    fn cut(&mut self, end: usize, next_first_line: usize) -> Option<Result<Document, Error>> {
        let mut next = Vec::with_capacity(end.min(1 << 16));
        next.extend(self.text.drain(end..));
        let text = mem::replace(&mut self.text, next);
        let first_line = mem::replace(&mut self.first_line, next_first_line);
        if mem::replace(&mut self.content, Content::None) == Content::None {
            return None;
        }
        Some(
            String::from_utf8(text)
                .map(|text| Document::new(text, first_line))
                .map_err(|error| {
                    let valid = error.as_bytes().utf8_chunks().next().map_or("", |chunk| chunk.valid());
                    let position = Document::new(valid.to_owned(), first_line).position(valid.len());
                    Error {
                        kind: ErrorKind::Encoding,
                        position,
                        span: 0..0,
                    }
                }),
        )
    }
}

impl Content {
    fn of(line: &[u8]) -> Self {
        // A lone carriage return ends a comment too.
        let mut starts = line
            .split(|byte| *byte == b'\r')
            .filter_map(|part| part.trim_ascii_start().first());
        match starts.find(|start| **start != b'#') {
            None => Self::None,
            Some(b'%') if line.starts_with(b"%") => Self::Directives,
            Some(b'{') => Self::Json,
            Some(_) => Self::Yaml,
        }
    }
}

/// The rest of a line that starts with a document marker.
fn after_marker<'a>(line: &'a [u8], marker: &[u8; 3]) -> Option<&'a [u8]> {
    line.strip_prefix(marker)
        .filter(|rest| rest.first().is_none_or(u8::is_ascii_whitespace))
}
