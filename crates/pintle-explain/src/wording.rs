//! Says in one line what a step found.

use pintle_value::Value;

use crate::lines::{Line, LineKind};

/// How many characters of an expression, and of a value, are shown unless all are asked for.
pub const WIDTH: usize = 72;

/// Expressions and values are cut to `width`. An error is left to the caller.
pub fn describe(line: &Line, width: usize) -> String {
    let text = abridged(&line.text.split_whitespace().collect::<Vec<_>>().join(" "), width);
    let show = |value: &Value| abridged(&value.to_string(), width);
    let or_nothing = |value: &Value| if value.is_null() { "nothing".into() } else { show(value) };
    let verb = |yes: &str, no: &str| match line.holds {
        Some(holds) => format!("{text} {}", if holds { yes } else { no }),
        None => text.clone(),
    };
    let said = match (line.kind, &line.expected, &line.value) {
        (LineKind::Match, ..) if line.text.starts_with("exclude") => verb("applies", "does not apply"),
        (LineKind::Exception, ..) => format!("exception {}", verb("applies", "does not apply")),
        (LineKind::Conditions, ..) if line.text == "deny" => verb("holds", "does not hold"),
        (LineKind::Condition, Some(value), Some(key)) => format!("{} {text} {}", show(key), show(value)),
        (LineKind::Condition, ..) => String::new(),
        (LineKind::Element, _, Some(value)) => {
            format!("{text} = {}", line.field.clone().unwrap_or_else(|| show(value)))
        }
        (LineKind::Anchor, _, Some(Value::Null)) if line.holds == Some(true) => format!("{text} is absent"),
        (LineKind::Anchor, _, Some(found)) if line.text.contains("+(") => {
            format!("{text} is already {}", show(found))
        }
        (_, Some(expected), Some(found)) if line.holds == Some(true) => {
            format!("{text}: {} matches {}", or_nothing(found), show(expected))
        }
        (_, Some(expected), Some(found)) => {
            format!("{text}: expected {}, found {}", or_nothing(expected), or_nothing(found))
        }
        (_, Some(expected), None) => format!("{text}: expected {}", or_nothing(expected)),
        (LineKind::Finding, _, Some(found)) => {
            format!(
                "{} is {}",
                line.text,
                if found.is_null() { "not set".into() } else { show(found) }
            )
        }
        (LineKind::Finding, ..) => line.text.clone(),
        (_, None, Some(value)) => format!("{text} = {}", show(value)),
        (_, None, None) => text,
    };
    let said = said.trim_start_matches(": ");
    let separator = if line.name.is_empty() || said.is_empty() || said.starts_with(' ') {
        ""
    } else {
        ": "
    };
    let note = line.note.map(|note| format!(" ({note})"));
    format!("{}{separator}{said}{}", line.name, note.unwrap_or_default())
}

/// The same, so that it can be read without the lines enclosing it. `written` is what the policy has at its place.
pub(crate) fn as_violation(line: &Line, written: &Value) -> String {
    let described = describe(line, 2 * WIDTH);
    match line.kind {
        LineKind::Expression | LineKind::Variable => format!("`{described}` is false"),
        LineKind::Condition if written["key"].text().contains("{{") => {
            let [key, value] =
                [&line.value, &line.expected].map(|it| abridged(&Value::from(it.clone()).to_string(), WIDTH));
            format!(
                "deny {}: `{}` is {key}, and so {} {value}",
                line.name,
                abridged(written["key"].text().trim(), WIDTH),
                line.text
            )
        }
        LineKind::Condition => format!("deny {described}"),
        LineKind::Conditions => "all conditions of deny hold".into(),
        _ => described,
    }
}

fn abridged(text: &str, width: usize) -> String {
    match text.char_indices().nth(width) {
        Some((end, _)) => format!("{}…", text.split_at(end).0),
        None => text.to_owned(),
    }
}
