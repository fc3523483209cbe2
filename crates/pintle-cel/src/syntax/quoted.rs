//! String and bytes literals.

use std::str::Chars;

use super::Literal;

/// Reads the literal at the start of `text`, which begins with a quote, and gives the text after it.
pub(super) fn read(text: &str, raw: bool, bytes: bool) -> Result<(Literal, &str), String> {
    let quote = ["'''", "\"\"\"", "'"]
        .into_iter()
        .find(|quote| text.starts_with(quote))
        .unwrap_or("\"");
    let mut chars = text.strip_prefix(quote).unwrap_or_default().chars();
    let mut content = Vec::new();
    let after = loop {
        if let Some(after) = chars.as_str().strip_prefix(quote) {
            break after;
        }
        let character = match chars.next() {
            None => return Err(format!("the string has no closing {quote}")),
            Some('\n' | '\r') if quote.len() == 1 => {
                return Err(format!("the string has no closing {quote} on its line"));
            }
            // A line ending means the same however the file was saved.
            Some('\r') if chars.as_str().starts_with('\n') => continue,
            Some('\r') => '\n',
            Some('\\') if !raw => match escape(&mut chars, bytes) {
                Some(Escape::Byte(byte)) if bytes => {
                    content.push(byte);
                    continue;
                }
                Some(Escape::Byte(byte)) => char::from(byte),
                Some(Escape::Character(character)) => character,
                None => return Err("invalid escape sequence in the string; write \\\\ for a backslash".to_owned()),
            },
            Some(character) => character,
        };
        content.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
    };
    let literal = if bytes {
        Literal::Bytes(content)
    } else {
        Literal::String(String::from_utf8_lossy(&content).into())
    };
    Ok((literal, after))
}

enum Escape {
    /// One byte in a bytes literal, and the code point of that number in a string.
    Byte(u8),
    Character(char),
}

fn escape(chars: &mut Chars<'_>, bytes: bool) -> Option<Escape> {
    let kind = chars.next()?;
    let mut digits = |count, radix, first: u32| {
        (0..count).try_fold(first, |number, _| Some(number * radix + chars.next()?.to_digit(radix)?))
    };
    Some(match kind {
        'a' => Escape::Byte(0x07),
        'b' => Escape::Byte(0x08),
        'f' => Escape::Byte(0x0c),
        'n' => Escape::Byte(b'\n'),
        'r' => Escape::Byte(b'\r'),
        't' => Escape::Byte(b'\t'),
        'v' => Escape::Byte(0x0b),
        '\\' | '?' | '"' | '\'' | '`' => Escape::Character(kind),
        'x' | 'X' => Escape::Byte(digits(2, 16, 0)?.try_into().ok()?),
        '0'..='3' => Escape::Byte(digits(2, 8, kind.to_digit(8)?)?.try_into().ok()?),
        'u' if !bytes => Escape::Character(char::from_u32(digits(4, 16, 0)?)?),
        'U' if !bytes => Escape::Character(char::from_u32(digits(8, 16, 0)?)?),
        _ => return None,
    })
}
