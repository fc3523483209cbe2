//! Splits source text into tokens.

use super::{Literal, Span, quoted};
use crate::CompileError;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Token<'s> {
    Word(&'s str),
    /// A field name in backquotes.
    Quoted(&'s str),
    /// Without its sign, which decides whether it is in range.
    Integer(u64),
    Literal(Literal),
    Symbol(&'static str),
    End,
}

/// Longest first, so that `<=` is not read as `<`.
const SYMBOLS: [&str; 24] = [
    "&&", "||", "==", "!=", "<=", ">=", ".", "(", ")", "[", "]", "{", "}", ",", "?", ":", "!", "<", ">", "+", "-", "*",
    "/", "%",
];

/// The tokens in order, without [`Token::End`].
pub(super) fn tokens(source: &str) -> Result<Vec<(Token<'_>, Span)>, CompileError> {
    let mut tokens = Vec::new();
    let mut rest = skip_blanks(source);
    while let Some(first) = rest.chars().next() {
        let start = source.len() - rest.len();
        let (token, after) = token(first, rest).map_err(|message| {
            CompileError::syntax(
                Span {
                    start,
                    end: start + first.len_utf8(),
                },
                message,
            )
        })?;
        tokens.push((
            token,
            Span {
                start,
                end: source.len() - after.len(),
            },
        ));
        rest = skip_blanks(after);
    }
    Ok(tokens)
}

fn skip_blanks(mut text: &str) -> &str {
    loop {
        text = text.trim_ascii_start();
        match text.strip_prefix("//") {
            Some(comment) => text = comment.trim_start_matches(|c| c != '\n'),
            None => return text,
        }
    }
}

fn take_while(text: &str, keep: impl Fn(char) -> bool) -> (&str, &str) {
    text.split_at(text.find(|c| !keep(c)).unwrap_or(text.len()))
}

fn starts_with_digit(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_digit())
}

fn token(first: char, text: &str) -> Result<(Token<'_>, &str), String> {
    if starts_with_digit(text.strip_prefix('.').unwrap_or(text)) {
        return number(text);
    }
    let (word, after) = take_while(text, |c| c.is_ascii_alphanumeric() || c == '_');
    if after.starts_with(['"', '\''])
        && ["", "r", "b", "br"]
            .iter()
            .any(|prefix| word.eq_ignore_ascii_case(prefix))
    {
        let (literal, after) = quoted::read(after, word.contains(['r', 'R']), word.contains(['b', 'B']))?;
        return Ok((Token::Literal(literal), after));
    }
    let token = match word {
        "" => return symbol(text).ok_or_else(|| format!("token recognition error at: '{}'", first.escape_debug())),
        "null" => Token::Literal(Literal::Null),
        "true" | "false" => Token::Literal(Literal::Bool(word == "true")),
        "in" => Token::Symbol("in"),
        _ => Token::Word(word),
    };
    Ok((token, after))
}

fn symbol(text: &str) -> Option<(Token<'_>, &str)> {
    if let Some(text) = text.strip_prefix('`') {
        let (name, after) = take_while(text, |c| c.is_ascii_alphanumeric() || "_.-/ ".contains(c));
        return Some((Token::Quoted(name), after.strip_prefix('`')?));
    }
    SYMBOLS
        .iter()
        .find_map(|symbol| Some((Token::Symbol(symbol), text.strip_prefix(symbol)?)))
}

fn number(text: &str) -> Result<(Token<'_>, &str), String> {
    if let Some(hex) = text.strip_prefix("0x") {
        let (digits, after) = take_while(hex, |c| c.is_ascii_hexdigit());
        return integer(digits, 16, after);
    }
    let skip_digits = |text| take_while(text, |c| c.is_ascii_digit()).1;
    let after_whole = skip_digits(text);
    let after_fraction = after_whole
        .strip_prefix('.')
        .filter(|t| starts_with_digit(t))
        .map_or(after_whole, skip_digits);
    let exponent = after_fraction
        .strip_prefix(['e', 'E'])
        .map(|t| t.strip_prefix(['+', '-']).unwrap_or(t));
    let after = exponent
        .filter(|t| starts_with_digit(t))
        .map_or(after_fraction, skip_digits);
    let (digits, _) = text.split_at(text.len() - after.len());
    if after.len() == after_whole.len() {
        return integer(digits, 10, after);
    }
    match digits.parse::<f64>() {
        Ok(number) if number.is_finite() => Ok((Token::Literal(Literal::Double(number)), after)),
        _ => Err("invalid double literal".to_owned()),
    }
}

fn integer<'s>(digits: &str, radix: u32, after: &'s str) -> Result<(Token<'s>, &'s str), String> {
    match (u64::from_str_radix(digits, radix), after.strip_prefix(['u', 'U'])) {
        (Ok(number), Some(after)) => Ok((Token::Literal(Literal::Uint(number)), after)),
        (Ok(number), None) => Ok((Token::Integer(number), after)),
        (Err(_), Some(_)) => Err("invalid uint literal".to_owned()),
        (Err(_), None) => Err("invalid int literal".to_owned()),
    }
}
