//! Chooses names for loop variables and for `variables`, from the fields that their values come from.

use super::{Expr, LoopKind, Op};

/// What to call an item of a list: `port` for `container.ports`.
pub(super) fn item_name(list: &Expr) -> String {
    let plural = match list.parts() {
        (Op::Select(_), [_, key]) => key.as_str().unwrap_or_default(),
        // `bindingsOfUser` holds bindings, and `containersAfterMutation1` containers.
        (Op::Named(name), _) => before(before(name, "Of"), "After"),
        (Op::Keys, _) => return "key".into(),
        (Op::Var(var), _) => &var.hint,
        (Op::Loop(each), [_, _, body]) if *body == each.item.expr() => return each.item.hint.to_string(),
        (Op::Call(call), [inner, ..]) if call.is_method => return item_name(inner),
        (Op::Loop(_) | Op::Concat, [.., inner]) | (Op::If, [_, inner, _]) => return item_name(inner),
        _ => "",
    };
    let start = plural.rfind(|letter: char| letter.is_ascii_uppercase()).unwrap_or(0);
    let name = singular(&plural.get(start..).unwrap_or_default().to_ascii_lowercase());
    let is_word = name.len() > 1 && name.chars().all(|letter| letter.is_ascii_lowercase());
    if is_word { name } else { "item".into() }
}

/// What to call a variable that holds the value: `oldCostCenter` for `oldObject.metadata.labels['a.io/cost-center']`.
pub(super) fn variable_name(value: &Expr) -> String {
    let name = describe(value).unwrap_or_else(|| "value".into());
    if value.reads("oldObject") && !value.reads("object") && !name.starts_with("old") {
        camel_case(&format!("old {name}"))
    } else {
        name
    }
}

fn describe(value: &Expr) -> Option<String> {
    match value.parts() {
        (Op::Named(name), _) => Some(name.trim_end_matches("Source").into()),
        (Op::Var(var), _) => Some(var.hint.to_string()),
        (Op::Keys, _) => Some("keys".into()),
        (Op::Select(_), [operand, key]) => match key.as_str() {
            Some(key) => Some(camel_case(key.rsplit('/').next()?)),
            None => describe(operand).map(|name| singular(&name)),
        },
        (Op::Call(call), [text, ..]) if call.name == "split" => describe(text).map(|name| format!("{name}Parts")),
        (Op::Loop(each), [list, _, body]) if *body == each.item.expr() => {
            describe(list).map(|name| camel_case(&format!("matching {name}")))
        }
        (Op::Loop(each), [_, _, body]) if each.kind == LoopKind::Map => {
            describe(body).map(|name| if name.ends_with('s') { name } else { format!("{name}s") })
        }
        (Op::Concat, [start, text, ..]) if start.as_str().is_some_and(|start| start.ends_with(r"\Q")) => {
            describe(text).map(|name| format!("{name}Pattern"))
        }
        (Op::If, [_, branches @ ..]) => branches.iter().find_map(describe),
        (Op::Literal(constant), _) if constant.as_array().is_some() => Some("values".into()),
        (_, args) => args.iter().find_map(describe),
    }
}

fn before<'a>(text: &'a str, word: &str) -> &'a str {
    text.split_once(word).map_or(text, |(start, _)| start)
}

fn singular(word: &str) -> String {
    match (word.strip_suffix("ies"), word.strip_suffix("sses")) {
        _ if word == "add" || word == "drop" => "capability".into(),
        _ if word == "tls" || word.ends_with("ss") => word.into(),
        (Some(stem), _) => format!("{stem}y"),
        (_, Some(stem)) => format!("{stem}ss"),
        _ => word.strip_suffix('s').unwrap_or(word).to_owned(),
    }
}

fn camel_case(text: &str) -> String {
    let mut name = String::new();
    for word in text.split(|letter: char| !letter.is_ascii_alphanumeric()) {
        let mut letters = word.chars();
        if !name.is_empty() {
            name.extend(letters.next().map(|first| first.to_ascii_uppercase()));
        }
        name.extend(letters);
    }
    name
}
