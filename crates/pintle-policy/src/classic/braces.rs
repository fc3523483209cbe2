//! Finds the `{{ variables }}` in a string.

use std::ops::Range;

use pintle_jmespath::Expression;

/// How deep variables may be nested in one another. Past it, the outer braces are text.
const MAX_NESTING: usize = 16;

/// One part of a string: plain text, or a variable.
pub(super) enum Piece<'a> {
    /// Text as it was written, with its escapes.
    Text(&'a str),
    Variable(Variable<'a>),
}

pub(super) struct Variable<'a> {
    /// With its braces.
    pub(super) written: &'a str,
    /// The expression alone, which may hold other variables.
    pub(super) body: &'a str,
    /// Where `written` starts in the string.
    pub(super) start: usize,
    /// Where `body` starts in `written`.
    pub(super) body_offset: usize,
}

/// Splits a string at its outermost variables. Braces that are escaped or never closed are text.
pub(super) fn pieces(text: &str) -> Vec<Piece<'_>> {
    let slice = |range: Range<usize>| text.get(range).unwrap_or_default();
    let mut pieces = Vec::new();
    let mut taken = 0;
    let mut at = 0;
    while let Some(rest) = text.as_bytes().get(at..).filter(|rest| !rest.is_empty()) {
        if rest.starts_with(br"\{{") {
            at += 3;
        } else if let Some(length) = length(rest, MAX_NESTING) {
            let inner = slice(at + 2..at + length - 2).trim_start();
            let inner = inner.strip_prefix('-').map_or(inner, str::trim_start);
            let variable = Variable {
                written: slice(at..at + length),
                body: inner.trim_end(),
                start: at,
                body_offset: length - 2 - inner.len(),
            };
            if taken < at {
                pieces.push(Piece::Text(slice(taken..at)));
            }
            pieces.push(Piece::Variable(variable));
            at += length;
            taken = at;
        } else {
            at += 1;
        }
    }
    if taken < text.len() {
        pieces.push(Piece::Text(slice(taken..text.len())));
    }
    pieces
}

/// The length of the variable that the text starts with. Single braces inside it must pair up.
fn length(text: &[u8], nesting: usize) -> Option<usize> {
    if nesting == 0 {
        return None;
    }
    let mut rest = text.strip_prefix(b"{{")?;
    let mut open = 0_usize;
    loop {
        let step = match rest {
            [b'}', b'}', after @ ..] if open == 0 => return Some(text.len() - after.len()),
            [b'\\', b'{', b'{', ..] => {
                open += 2;
                3
            }
            [b'{', b'{', ..] => length(rest, nesting - 1)?,
            [b'{', ..] => {
                open += 1;
                1
            }
            [b'}', ..] => {
                open = open.checked_sub(1)?;
                1
            }
            _ => 1,
        };
        rest = rest.get(step..)?;
    }
}

pub(super) fn has_variables(text: &str) -> bool {
    text.contains("{{") && pieces(text).iter().any(|piece| matches!(piece, Piece::Variable(_)))
}

pub(super) fn unescape(text: &str) -> String {
    text.replace(r"\{{", "{{")
}

/// The syntax tree of an expression that may hold variables, each read as a name or a number of the same length, so
/// that spans point into the original. `None` if the variables supply part of the syntax.
pub(super) fn outline(expression: &str) -> Option<Expression> {
    let masked = |is_number: &dyn Fn(&str) -> bool| {
        pieces(expression)
            .into_iter()
            .fold(String::new(), |masked, piece| match piece {
                Piece::Text(text) => masked + text,
                Piece::Variable(variable) => {
                    let length = variable.written.len();
                    let filled = if is_number(&masked) {
                        format!("{:length$}", "1")
                    } else {
                        "_".repeat(length)
                    };
                    masked + &filled
                }
            })
    };
    let in_literal = |before: &str| before.matches('`').count() % 2 == 1;
    let in_index = |before: &str| before.trim_end().ends_with(['[', ':']);
    Expression::compile(&masked(&|before| in_literal(before) || in_index(before)))
        .or_else(|_| Expression::compile(&masked(&in_literal)))
        .ok()
}

/// Whether a name in an [`outline`] stands, in whole or in part, for a variable.
pub(super) fn is_masked(name: &str) -> bool {
    name.contains("_____")
}
