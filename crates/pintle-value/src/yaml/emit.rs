//! Writes block-style YAML in `kubectl`'s layout, quoting whatever another reader could take for something else.

use std::fmt::Write;

use super::scalar;
use crate::Value;

/// YAML wants a `?` before a key of more than 1,024 characters. Escapes can make a key six times as long.
const MAX_SIMPLE_KEY_BYTES: usize = 160;

/// One document, ending in a newline and without `---`. Keys keep their order. It parses back to the same value,
/// except that a whole float becomes an integer.
pub fn to_string(value: &Value) -> String {
    let mut out = String::new();
    node(&mut out, value, 0);
    out
}

/// Writes a value and ends its line. The caller has written the first line up to column `indent`, or past it.
fn node(out: &mut String, value: &Value, indent: usize) {
    match value {
        Value::Array(items) if !items.is_empty() => {
            for (index, item) in items.iter().enumerate() {
                pad(out, if index == 0 { 0 } else { indent });
                out.push_str("- ");
                node(out, item, indent + 2);
            }
        }
        Value::Object(object) if !object.is_empty() => {
            for (index, (key, value)) in object.iter().enumerate() {
                pad(out, if index == 0 { 0 } else { indent });
                entry(out, key, value, indent);
            }
        }
        Value::String(text) if suits_block(text) => block(out, text, indent.max(2)),
        scalar => {
            match scalar {
                Value::String(text) => string(out, text),
                Value::Float(number) if number.is_finite() => float(out, *number),
                Value::Int(number) => _ = write!(out, "{number}"),
                Value::Bool(flag) => _ = write!(out, "{flag}"),
                Value::Null | Value::Float(_) => out.push_str("null"),
                Value::Array(_) => out.push_str("[]"),
                Value::Object(_) => out.push_str("{}"),
            }
            out.push('\n');
        }
    }
}

fn entry(out: &mut String, key: &str, value: &Value, indent: usize) {
    if key.len() > MAX_SIMPLE_KEY_BYTES {
        out.push_str("? ");
        string(out, key);
        out.push('\n');
        pad(out, indent);
    } else {
        string(out, key);
    }
    let (own_lines, indent) = match value {
        Value::Array(items) => (!items.is_empty(), indent),
        Value::Object(object) => (!object.is_empty(), indent + 2),
        _ => (false, indent + 2),
    };
    out.push_str(if own_lines { ":\n" } else { ": " });
    pad(out, if own_lines { indent } else { 0 });
    node(out, value, indent);
}

fn pad(out: &mut String, width: usize) {
    out.extend(std::iter::repeat_n(' ', width));
}

/// With a dot and a signed exponent, which YAML 1.1 needs to see a float.
fn float(out: &mut String, number: f64) {
    let text = format!("{number:?}");
    _ = match text.split_once('e') {
        None => write!(out, "{text}"),
        Some((digits, exponent)) => {
            let dot = if digits.contains('.') { "" } else { ".0" };
            write!(
                out,
                "{digits}{dot}e{}{exponent}",
                if exponent.starts_with('-') { "" } else { "+" }
            )
        }
    };
}

fn string(out: &mut String, text: &str) {
    if looks_typed(text) || has_log_command(text) || !text.chars().all(is_printable) {
        double_quoted(out, text);
    } else if is_plain(text) {
        out.push_str(text);
    } else {
        _ = write!(out, "'{}'", text.replace('\'', "''"));
    }
}

/// Whether we, or a reader that also knows YAML 1.1's dates and base 60, would not see a string.
fn looks_typed(text: &str) -> bool {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let numeric = |c: char| c.is_ascii_digit() || "_:.".contains(c);
    let base_60 =
        unsigned.starts_with(|c: char| c.is_ascii_digit()) && text.contains(':') && unsigned.chars().all(numeric);
    let date = matches!(
        text.as_bytes(),
        [
            b'0'..=b'9',
            b'0'..=b'9',
            b'0'..=b'9',
            b'0'..=b'9',
            b'-',
            b'0'..=b'9',
            ..
        ]
    );
    scalar::typed(text).is_some() || base_60 || date || matches!(text, "<<" | "=")
}

/// Whether the text holds what a CI runner obeys anywhere in a line of its log, such as `##[error]` or `##vso[task]`.
fn has_log_command(text: &str) -> bool {
    text.split("##").skip(1).any(|rest| {
        rest.trim_start_matches(|c: char| c == '#' || c.is_ascii_alphabetic())
            .starts_with('[')
    })
}

fn is_plain(text: &str) -> bool {
    let opens_other = text.starts_with(|c| "?:,[]{}#&*!|>'\"%@` ".contains(c));
    let marker = text == "-" || ["- ", "---", "..."].iter().any(|marker| text.starts_with(marker));
    !(opens_other || marker || text.ends_with([' ', ':']) || text.contains(": ") || text.contains(" #"))
}

/// Whether a character stands for itself on one line. YAML 1.1 also breaks lines at U+2028 and U+2029.
fn is_printable(c: char) -> bool {
    !c.is_control() && !matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

fn double_quoted(out: &mut String, text: &str) {
    let escapes_brackets = has_log_command(text);
    out.push('"');
    for c in text.chars() {
        match c {
            '"' | '\\' => out.extend(['\\', c]),
            '\n' => out.push_str("\\n"),
            '\r' => out.push_str("\\r"),
            '\t' => out.push_str("\\t"),
            c if is_printable(c) && !(escapes_brackets && c == '[') => out.push(c),
            c => _ = write!(out, "\\u{:04X}", u32::from(c)),
        }
    }
    out.push('"');
}

/// Lines that a `|` block holds without an indentation indicator or invisible endings. A CI runner would obey one
/// that begins with `::`.
fn suits_block(text: &str) -> bool {
    text.contains('\n')
        && !text.starts_with([' ', '\t', '\n'])
        && !text.ends_with("\n\n")
        && !has_log_command(text)
        && !text.lines().any(|line| {
            line.trim_start_matches(|c: char| !c.is_ascii_graphic())
                .starts_with("::")
        })
        && text
            .split('\n')
            .all(|line| !line.ends_with([' ', '\t']) && line.chars().all(|c| c == '\t' || is_printable(c)))
}

fn block(out: &mut String, text: &str, indent: usize) {
    out.push_str(if text.ends_with('\n') { "|\n" } else { "|-\n" });
    for line in text.lines() {
        pad(out, if line.is_empty() { 0 } else { indent });
        out.push_str(line);
        out.push('\n');
    }
}
