//! Reads the tokens of JSON text, as RFC 8259 defines them.

use std::borrow::Cow;

use wide::u8x16;

/// Why a text is not JSON.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error("expected value")]
    Value,
    #[error("key must be a string")]
    Key,
    #[error("expected `:`")]
    Colon,
    #[error("expected `,` or a closing bracket")]
    Separator,
    #[error("invalid number")]
    Number,
    #[error("invalid escape")]
    Escape,
    #[error("control character in a string")]
    ControlCharacter,
    #[error("recursion limit exceeded")]
    Depth,
    #[error("trailing characters")]
    Trailing,
}

/// A position in a text. After a [`Fault`], it is where that was found.
pub(super) struct Scanner<'a> {
    text: &'a str,
    position: usize,
}

impl<'a> Scanner<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        Self { text, position: 0 }
    }

    pub(super) fn position(&self) -> usize {
        self.position
    }

    pub(super) fn is_at_end(&self) -> bool {
        self.position >= self.text.len()
    }

    /// The text from an earlier position up to this one.
    #[inline(always)]
    pub(super) fn since(&self, start: usize) -> &'a str {
        self.text.get(start..self.position).unwrap_or("")
    }

    #[inline(always)]
    fn rest(&self) -> &'a [u8] {
        self.text.as_bytes().get(self.position..).unwrap_or_default()
    }

    /// Zero at the end of the text. No token has that byte.
    #[inline(always)]
    fn byte(&self) -> u8 {
        self.text.as_bytes().get(self.position).copied().unwrap_or(0)
    }

    /// Moves past this byte if it is the next one.
    #[inline(always)]
    fn strip(&mut self, byte: u8) -> bool {
        if self.byte() != byte {
            return false;
        }
        self.position += 1;
        true
    }

    /// Moves past white space, and gives the first byte of the next token.
    #[inline(always)]
    pub(super) fn peek(&mut self) -> u8 {
        loop {
            let byte = self.byte();
            if byte > b' ' || !matches!(byte, b' ' | b'\n' | b'\r' | b'\t') {
                return byte;
            }
            self.position += 1;
        }
    }

    /// Moves past the next token if it is this one.
    #[inline(always)]
    fn take(&mut self, token: u8) -> bool {
        self.strip(token) || (self.peek() == token && self.strip(token))
    }

    /// Moves past the opening bracket that is next, and gives whether there is a member before `closing`.
    #[inline(always)]
    pub(super) fn open(&mut self, closing: u8) -> bool {
        self.position += 1;
        !self.take(closing)
    }

    /// After a member, gives whether there is another one before `closing`.
    #[inline(always)]
    pub(super) fn has_more(&mut self, closing: u8) -> Result<bool, Fault> {
        if self.take(b',') {
            Ok(true)
        } else if self.strip(closing) {
            Ok(false)
        } else {
            Err(Fault::Separator)
        }
    }

    /// Reads a key with `read`, and moves past its colon.
    #[inline(always)]
    pub(super) fn key<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T, Fault>) -> Result<T, Fault> {
        if self.peek() != b'"' {
            return Err(Fault::Key);
        }
        let key = read(self)?;
        if self.take(b':') { Ok(key) } else { Err(Fault::Colon) }
    }

    /// Moves past `true`, `false` or `null`.
    #[inline(always)]
    pub(super) fn word(&mut self, word: &str) -> Result<(), Fault> {
        if !self.rest().starts_with(word.as_bytes()) {
            return Err(Fault::Value);
        }
        self.position += word.len();
        Ok(())
    }

    /// Gives the text of the number that is next.
    pub(super) fn number(&mut self) -> Result<&'a str, Fault> {
        let start = self.position;
        self.strip(b'-');
        if !self.strip(b'0') {
            self.digits()?;
        }
        if self.strip(b'.') {
            self.digits()?;
        }
        if self.strip(b'e') || self.strip(b'E') {
            self.position += usize::from(matches!(self.byte(), b'+' | b'-'));
            self.digits()?;
        }
        Ok(self.since(start))
    }

    /// Moves past at least one digit.
    fn digits(&mut self) -> Result<(), Fault> {
        let count = self.rest().iter().take_while(|byte| byte.is_ascii_digit()).count();
        self.position += count;
        if count == 0 { Err(Fault::Number) } else { Ok(()) }
    }

    /// Reads the string that is next.
    #[inline(always)]
    pub(super) fn string(&mut self) -> Result<Cow<'a, str>, Fault> {
        let start = self.position;
        self.position += 1;
        self.skip_plain_text();
        let text = self.since(start + 1);
        if self.strip(b'"') {
            return Ok(Cow::Borrowed(text));
        }
        self.skip_escaped_text()?;
        self.unescape(start).map(Cow::Owned)
    }

    /// Moves past the string that is next. It fails if and only if [`Scanner::string`] would.
    #[inline(always)]
    fn skip_string(&mut self) -> Result<(), Fault> {
        let start = self.position;
        self.position += 1;
        self.skip_plain_text();
        if !self.strip(b'"') && self.skip_escaped_text()? {
            self.unescape(start)?;
        }
        Ok(())
    }

    /// Moves to the next quote, backslash or control character, or to the end of the text.
    #[inline(always)]
    fn skip_plain_text(&mut self) {
        while let Some(chunk) = self.rest().first_chunk::<16>() {
            let chunk = u8x16::from_array(*chunk);
            let quotes = chunk.simd_eq(u8x16::splat(b'"'));
            let backslashes = chunk.simd_eq(u8x16::splat(b'\\'));
            let controls = chunk.min(u8x16::splat(b' ' - 1)).simd_eq(chunk);
            let found = (quotes | backslashes | controls).to_bitmask();
            if found != 0 {
                self.position += found.trailing_zeros() as usize;
                return;
            }
            self.position += 16;
        }
        while !matches!(self.byte(), b'"' | b'\\' | ..b' ') {
            self.position += 1;
        }
    }

    /// Moves from where plain text has ended to past the closing quote. Gives whether there was a `\u`, which is the
    /// only escape that is left unchecked.
    #[inline(never)]
    fn skip_escaped_text(&mut self) -> Result<bool, Fault> {
        let mut has_code_point = false;
        while self.strip(b'\\') {
            match self.byte() {
                b'u' => has_code_point = true,
                b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't' => {}
                _ => return Err(Fault::Escape),
            }
            self.position += 1;
            self.skip_plain_text();
        }
        if self.strip(b'"') {
            Ok(has_code_point)
        } else {
            Err(Fault::ControlCharacter)
        }
    }

    /// Decodes the string that began at `start` and has just ended.
    #[inline(never)]
    fn unescape(&mut self, start: usize) -> Result<String, Fault> {
        let Ok(text) = serde_json::from_str(self.since(start)) else {
            self.position = start;
            return Err(Fault::Escape);
        };
        Ok(text)
    }

    /// Checks the value that is next, and moves past it. It may be nested `depth` levels deep.
    #[inline(always)]
    pub(super) fn skip_value(&mut self, depth: usize) -> Result<(), Fault> {
        match self.peek() {
            b'{' | b'[' if depth == 0 => Err(Fault::Depth),
            b'{' => match self.open(b'}') {
                true => self.skip_entries(depth - 1),
                false => Ok(()),
            },
            b'[' => match self.open(b']') {
                true => self.skip_items(depth - 1),
                false => Ok(()),
            },
            b'"' => self.skip_string(),
            first => self.skip_scalar(first),
        }
    }

    #[inline(never)]
    fn skip_scalar(&mut self, first: u8) -> Result<(), Fault> {
        match first {
            b't' => self.word("true"),
            b'f' => self.word("false"),
            b'n' => self.word("null"),
            b'-' | b'0'..=b'9' => self.number().map(drop),
            _ => Err(Fault::Value),
        }
    }

    fn skip_entries(&mut self, depth: usize) -> Result<(), Fault> {
        loop {
            self.key(Self::skip_string)?;
            self.skip_value(depth)?;
            if !self.has_more(b'}')? {
                return Ok(());
            }
        }
    }

    fn skip_items(&mut self, depth: usize) -> Result<(), Fault> {
        loop {
            self.skip_value(depth)?;
            if !self.has_more(b']')? {
                return Ok(());
            }
        }
    }
}
