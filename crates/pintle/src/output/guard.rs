//! Keeps users' text from giving commands to the CI runner that reads our output.
//!
//! GitHub Actions obeys a line that begins with `::`, after any white space. It, Azure Pipelines and TeamCity also obey
//! `##[`, `##vso[` and `##teamcity[` anywhere in a line. Everything that a command prints passes through a [`Guard`],
//! which escapes one character of each such sequence. YAML needs none of this, since its writer quotes such text.

use std::io::{self, Write};

/// What is being written, which decides how a character is escaped. A parser reads the same data either way.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Syntax {
    Text,
    Json,
    Xml,
    /// Not escaped: our own commands for the runner, or a bare value that the user has asked for.
    Raw,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    /// Nothing visible is on the line yet. Any byte beyond ASCII may belong to a space.
    LineStart,
    LeadingColon,
    Hash,
    /// After `##` and any letters.
    Command,
    Other,
}

pub(super) struct Guard<W> {
    out: W,
    syntax: Syntax,
    state: State,
}

impl<W: Write> Guard<W> {
    pub(super) fn new(out: W, syntax: Syntax) -> Self {
        Self {
            out,
            syntax,
            state: State::LineStart,
        }
    }

    /// Moves past a byte, and gives what to write in its place if it would complete the start of a command.
    fn advance(&mut self, byte: u8) -> Option<&'static [u8]> {
        let before = self.state;
        self.state = match (before, byte) {
            (_, b'\n' | b'\r') => State::LineStart,
            (State::LineStart, b':') => State::LeadingColon,
            (State::LineStart, _) if !byte.is_ascii_graphic() => State::LineStart,
            (State::Hash | State::Command, b'#') => State::Command,
            (_, b'#') => State::Hash,
            (State::Command, _) if byte.is_ascii_alphabetic() => State::Command,
            _ => State::Other,
        };
        match (before, byte, self.syntax) {
            (State::LeadingColon, b':', Syntax::Text) => Some(br"\:"),
            (State::LeadingColon, b':', Syntax::Xml) => Some(b"&#58;"),
            (State::Command, b'[', Syntax::Text) => Some(br"\["),
            (State::Command, b'[', Syntax::Json) => Some(br"\u005b"),
            (State::Command, b'[', Syntax::Xml) => Some(b"&#91;"),
            _ => None,
        }
    }
}

impl<W: Write> Write for Guard<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut written = 0;
        for (position, byte) in bytes.iter().enumerate() {
            if let Some(escape) = self.advance(*byte) {
                self.out.write_all(bytes.get(written..position).unwrap_or_default())?;
                self.out.write_all(escape)?;
                written = position + 1;
            }
        }
        self.out.write_all(bytes.get(written..).unwrap_or_default())?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Writes a byte at a time, since a sequence may be split between two writes.
    fn guarded(text: &str, syntax: Syntax) -> String {
        let mut guard = Guard::new(Vec::new(), syntax);
        text.bytes().for_each(|byte| guard.write_all(&[byte]).unwrap());
        String::from_utf8(guard.out).unwrap()
    }

    #[test]
    fn commands_are_escaped_and_nothing_else() {
        let text = "::a::b\n \u{a0}::c\r::d x::y ##[e] ###vso[f] #[g] ## [h]";
        assert_eq!(
            guarded(text, Syntax::Text),
            ":\\:a::b\n \u{a0}:\\:c\r:\\:d x::y ##\\[e] ###vso\\[f] #[g] ## [h]"
        );
        assert_eq!(guarded("<a>\n::b ##[c]</a>", Syntax::Xml), "<a>\n:&#58;b ##&#91;c]</a>");
        assert_eq!(guarded(text, Syntax::Raw), text);
    }

    #[test]
    fn json_keeps_its_value() {
        let value = pintle_value::json!({ "##": ["##vso[a]\n::b"] });
        let text = guarded(&format!("{value:#}"), Syntax::Json);
        assert!(!text.contains("vso["), "{text}");
        assert_eq!(pintle_value::json::parse(text).unwrap(), value);
    }
}
