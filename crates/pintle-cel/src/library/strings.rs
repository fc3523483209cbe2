//! Searching, cutting and joining strings.

use crate::val::Val::{self, Bool, Int, Str};
use crate::{Activation, Error, Libraries};

library! {
    /// Positions count characters, from 0. A position past the end is an error.
    STRINGS("Strings", needs Libraries::KUBERNETES) |cx|;

    /// Whether the string contains another.
    #[example = "'nginx:1.27'.contains(':')"]
    "<string>.contains(string) -> bool" {
        [Str(text), Str(part)] => Bool(text.contains(part)),
    }

    /// Whether the string starts with another.
    #[example = "'ghcr.io/app'.startsWith('ghcr.io/')"]
    "<string>.startsWith(string) -> bool" {
        [Str(text), Str(prefix)] => Bool(text.starts_with(prefix)),
    }

    /// Whether the string ends with another.
    #[example = "'app:latest'.endsWith(':latest')"]
    "<string>.endsWith(string) -> bool" {
        [Str(text), Str(suffix)] => Bool(text.ends_with(suffix)),
    }

    /// The character at a position; at the very end, the empty string.
    #[example = "'pod'.charAt(1) == 'o'"]
    "<string>.charAt(int) -> string" {
        [Str(text), Int(position)] => {
            let (_, rest) = cut(text, position)?;
            Str(rest.split_at(rest.chars().next().map_or(0, char::len_utf8)).0)
        },
    }

    /// The position of the first occurrence, at or after a position if one is given, or -1.
    #[example = "'a.b.c'.indexOf('.') == 1 && 'a.b.c'.indexOf('.', 2) == 3"]
    "<string>.indexOf(string, [int]) -> int" {
        [Str(text), Str(part)] => position(text, text.find(part)),
        [Str(text), Str(part), Int(from)] => {
            let (before, rest) = cut(text, from)?;
            position(text, rest.find(part).map(|offset| before.len() + offset))
        },
    }

    /// The position of the last occurrence, at or before a position if one is given, or -1.
    #[example = "'a.b.c'.lastIndexOf('.') == 3 && 'a.b.c'.lastIndexOf('.', 2) == 1"]
    "<string>.lastIndexOf(string, [int]) -> int" {
        [Str(text), Str(part)] => position(text, text.rfind(part)),
        [Str(text), Str(part), Int(from)] => {
            let (searched, _) = text.split_at(text.floor_char_boundary(cut(text, from)?.0.len() + part.len()));
            position(text, searched.rfind(part))
        },
    }

    /// The characters from one position up to another, or to the end.
    #[example = "'deployment'.substring(6) == 'ment' && 'deployment'.substring(0, 6) == 'deploy'"]
    "<string>.substring(int, [int]) -> string" {
        [Str(text), Int(start)] => Str(cut(text, start)?.1),
        [Str(_), Int(start), Int(end)] if start > end => {
            Err(Error::Invalid(format!("invalid substring range. start: {start}, end: {end}")))?
        },
        [Str(text), Int(start), Int(end)] => Str(cut(text, start).and(cut(cut(text, end)?.0, start))?.1),
    }

    /// The string with its ASCII letters in lower case.
    #[example = "'PodÉ'.lowerAscii() == 'podÉ'"]
    "<string>.lowerAscii() -> string" {
        [Str(text)] => Str(cx.text(&text.to_ascii_lowercase())?),
    }

    /// The string with its ASCII letters in upper case.
    #[example = "'all'.upperAscii() == 'ALL'"]
    "<string>.upperAscii() -> string" {
        [Str(text)] => Str(cx.text(&text.to_ascii_uppercase())?),
    }

    /// The string without white space at either end.
    #[example = "' a b\\n'.trim() == 'a b'"]
    "<string>.trim() -> string" {
        [Str(text)] => Str(text.trim()),
    }

    /// Replaces every occurrence, or the first few. A negative count means all.
    #[example = "'a.b.c'.replace('.', '-') == 'a-b-c' && 'a.b.c'.replace('.', '-', 1) == 'a-b.c'"]
    "<string>.replace(string, string, [int]) -> string" {
        [Str(text), Str(old), Str(new), ref count @ ..] => {
            let count = text.matches(old).take(at_most(count)?).count();
            cx.reserve(count.saturating_mul(8 + new.len()))?;
            Str(cx.text(&text.replacen(old, new, count))?)
        },
    }

    /// The parts between separators, or at most that many parts. An empty separator gives the characters.
    #[example = "'a,b,c'.split(',') == ['a', 'b', 'c'] && 'a,b,c'.split(',', 2) == ['a', 'b,c']"]
    "<string>.split(string, [int]) -> list(string)" {
        [Str(text), Str(""), ref count @ ..] => characters(cx, text, at_most(count)?)?,
        [Str(text), Str(separator), ref count @ ..] => cx.list(text.splitn(at_most(count)?, separator).map(Str))?,
    }

    /// The strings one after another, with a separator between them if one is given.
    #[example = "['a', 'b'].join(', ') == 'a, b'"]
    "<list(string)>.join([string]) -> string" {
        [list] => join(cx, list, "")?,
        [list, Str(separator)] => join(cx, list, separator)?,
    }

    /// The characters in reverse order.
    #[example = "'pod'.reverse() == 'dop'"]
    "<string>.reverse() -> string" {
        [Str(text)] => Str(cx.text(&text.chars().rev().collect::<String>())?),
    }

    /// The string as a literal in double quotes.
    #[example = r#"strings.quote('a\n"b"') == r'"a\n\"b\""'"#]
    "strings.quote(string) -> string" {
        [Str(text)] => Str(cx.text(&quote(text))?),
    }
}

/// Splits before the character at `position`.
fn cut(text: &str, position: i64) -> Result<(&str, &str), Error> {
    let mut boundaries = text.char_indices().map(|(offset, _)| offset).chain([text.len()]);
    let offset = usize::try_from(position)
        .ok()
        .and_then(|position| boundaries.nth(position));
    offset
        .map(|offset| text.split_at(offset))
        .ok_or_else(|| Error::Invalid(format!("index out of range: {position}")))
}

fn position<'a>(text: &str, offset: Option<usize>) -> Val<'a> {
    offset.map_or(Int(-1), |offset| Val::count(text.split_at(offset).0.chars().count()))
}

/// Reads a last argument that limits a count. If it is absent or negative, there is no limit.
pub(super) fn at_most(argument: &[Val<'_>]) -> Result<usize, Error> {
    match argument {
        [] => Ok(usize::MAX),
        [Int(count)] => Ok(usize::try_from(*count).unwrap_or(usize::MAX)),
        _ => Err(Error::NoSuchOverload),
    }
}

fn characters<'a>(cx: &Activation<'a>, text: &'a str, count: usize) -> Result<Val<'a>, Error> {
    cx.list(
        text.char_indices()
            .take(count)
            .zip(1..)
            .map(|((offset, character), taken)| {
                let (_, rest) = text.split_at(offset);
                Str(if taken == count {
                    rest
                } else {
                    rest.split_at(character.len_utf8()).0
                })
            }),
    )
}

fn join<'a>(cx: &Activation<'a>, list: Val<'a>, separator: &str) -> Result<Val<'a>, Error> {
    let mut parts = Vec::new();
    for item in cx.items(list)?.iter() {
        let Str(text) = item else {
            return Err(Error::Invalid(format!("join: invalid input: {item}")));
        };
        parts.extend([separator, text]);
    }
    cx.concat(parts.get(1..).unwrap_or_default())
}

pub(super) fn quote(text: &str) -> String {
    let mut quoted = String::from('"');
    for character in text.chars() {
        let escape = "\x07\x08\x0c\n\r\t\x0b\\\""
            .chars()
            .zip("abfnrtv\\\"".chars())
            .find(|(plain, _)| *plain == character);
        match escape {
            Some((_, letter)) => quoted.extend(['\\', letter]),
            None => quoted.push(character),
        }
    }
    quoted + "\""
}
