//! Writes documents as people write policies, with short lists of words on one line.

use pintle_value::{Value, yaml};

/// The fields whose lists go on one line.
const INLINE: [&str; 6] = [
    "apiGroups",
    "apiVersions",
    "operations",
    "resources",
    "validationActions",
    "values",
];

/// The documents, with `---` between them.
pub fn to_yaml(documents: &[Value]) -> String {
    documents
        .iter()
        .map(|document| block(document, ""))
        .collect::<Vec<_>>()
        .join("---\n")
}

fn block(value: &Value, indent: &str) -> String {
    let lines = |text: String| {
        text.lines()
            .map(|line| {
                if line.is_empty() {
                    "\n".into()
                } else {
                    format!("{indent}{line}\n")
                }
            })
            .collect::<String>()
    };
    let has_maps = |list: &Value| !list.items().is_empty() && list.items().iter().all(|item| item.entries().len() > 0);
    let deeper = format!("{indent}  ");
    let entries = value.entries().map(|(key, member)| {
        let is_word =
            key.chars().all(|letter| letter.is_ascii_alphabetic()) && yaml::to_string(&key.into()).trim_end() == key;
        let inline = if INLINE.contains(&key.as_str()) {
            flow(member)
        } else {
            None
        };
        match inline {
            Some(list) => format!("{indent}{key}: {list}\n"),
            None if is_word && member.entries().len() > 0 => format!("{indent}{key}:\n{}", block(member, &deeper)),
            None if is_word && has_maps(member) => {
                let items = member
                    .items()
                    .iter()
                    .map(|item| format!("{indent}- {}", block(item, &deeper).trim_start()));
                format!("{indent}{key}:\n{}", items.collect::<String>())
            }
            None => lines(yaml::to_string(&Value::object([(
                key.clone(),
                for_reading(key, member),
            )]))),
        }
    });
    entries.collect()
}

/// An expression with quotes in it is easier to read as a block than as a quoted string.
fn for_reading(key: &str, member: &Value) -> Value {
    let is_expression = key.ends_with("xpression") && !member.text().contains('\n');
    let would_be_quoted = || yaml::to_string(member).starts_with('\'');
    if is_expression && would_be_quoted() {
        format!("{}\n", member.text()).into()
    } else {
        member.clone()
    }
}

/// The list on one line, if it holds only simple words.
fn flow(list: &Value) -> Option<String> {
    let is_safe = |letter: char| letter.is_ascii_alphanumeric() || "./-_*".contains(letter);
    let mut words = Vec::new();
    for item in list.as_array()?.iter() {
        if !item.as_str()?.chars().all(is_safe) {
            return None;
        }
        words.push(yaml::to_string(item).trim_end().to_owned());
    }
    Some(format!("[{}]", words.join(", ")))
}
