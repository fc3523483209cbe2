//! Quotes strings, and breaks and indents the lines of printed CEL.

/// With a policy's indentation, lines then stay within 120 columns.
const WIDTH: usize = 106;

/// A string literal, which is raw if that saves escaping backslashes.
pub(super) fn quote(text: &str) -> String {
    if text.contains('\\') && !text.contains(|letter: char| letter == '\'' || letter.is_control()) {
        return format!("r'{text}'");
    }
    let escaped = text.chars().map(|letter| match letter {
        '\'' | '\\' => format!("\\{letter}"),
        '\n' => "\\n".into(),
        _ if letter.is_control() => format!("\\u{:04x}", u32::from(letter)),
        _ => letter.into(),
    });
    format!("'{}'", escaped.collect::<String>())
}

/// The one line if it is short enough, and otherwise the several lines.
pub(super) fn fit(line: String, lines: impl FnOnce() -> String) -> String {
    if line.len() <= WIDTH && !line.contains('\n') {
        line
    } else {
        lines()
    }
}

/// Indents every line but the first. A string of several lines in an author's CEL must stay as it is.
pub(super) fn hanging_indent(text: &str, indent: usize) -> String {
    if text.contains("'''") || text.contains("\"\"\"") {
        return text.to_owned();
    }
    text.replace('\n', &format!("\n{}", " ".repeat(indent)))
}

/// Puts items between brackets, on one line if they fit.
pub(super) fn enclose(opening: &str, items: &[String], closing: &str) -> String {
    let line = format!("{opening}{}{closing}", items.join(", "));
    let last_line = opening.rsplit('\n').next().unwrap_or_default();
    let width = last_line.len() + line.len() - opening.len();
    if items.len() <= 1 || (width <= WIDTH && !items.iter().any(|item| item.contains('\n'))) {
        return line;
    }
    // Short items share a line.
    let are_short = items.iter().all(|item| item.len() <= 32 && !item.contains(": "));
    let mut lines: Vec<String> = Vec::new();
    for item in items {
        match lines
            .last_mut()
            .filter(|last| are_short && last.len() + item.len() + 4 <= WIDTH)
        {
            Some(last) => *last += &format!(", {item}"),
            None => lines.push(item.clone()),
        }
    }
    format!("{opening}\n  {}\n{closing}", hanging_indent(&lines.join(",\n"), 2))
}
