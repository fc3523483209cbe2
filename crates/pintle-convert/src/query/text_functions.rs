//! The JMESPath functions whose arguments are all strings.

use pintle_schema::Type;

use crate::cel::{Access, Expr};
use crate::term::Term;

/// The value of a call and its type. `None` if it is no such function, or has no exact form.
pub(super) fn call(name: &str, terms: &[Term]) -> Option<(Expr, Type)> {
    let is_text = |term: &Term| term.is_textual() || (name.starts_with("regex_") && term.ty.is_number());
    if !terms.iter().all(is_text) {
        return None;
    }
    let values: Vec<_> = terms
        .iter()
        .map(|it| {
            if it.ty == Type::Unknown {
                it.value.clone()
            } else {
                it.text()
            }
        })
        .collect();
    let ty = if terms.iter().all(|term| term.ty == Type::Name) {
        Type::Name
    } else {
        Type::String
    };
    let method = |name, receiver: &Expr, args: &[&Expr]| receiver.method(name, args.iter().copied().cloned());
    Some(match (name, values.as_slice()) {
        ("starts_with", [text, start]) => (method("startsWith", text, &[start]), Type::Bool),
        ("ends_with", [text, end]) => (method("endsWith", text, &[end]), Type::Bool),
        ("regex_match", [regex, text]) if regex.constant().is_some() => (method("matches", text, &[regex]), Type::Bool),
        ("regex_match", [regex, text]) => (Expr::fallible("matches", [text.clone(), regex.clone()]), Type::Bool),
        ("pattern_match", _) => (terms.get(1)?.is_like(terms.first()?), Type::Bool),
        ("equal_fold", [left, right]) if ty == Type::Name => (
            method("lowerAscii", left, &[]).binary("==", &method("lowerAscii", right, &[])),
            Type::Bool,
        ),
        ("to_upper", [text]) if ty == Type::Name => (method("upperAscii", text, &[]), ty),
        ("to_lower", [text]) if ty == Type::Name => (method("lowerAscii", text, &[]), ty),
        ("split", [text, separator]) => (method("split", text, &[separator]), Type::list(ty)),
        ("replace_all", [text, old, new]) => (method("replace", text, &[old, new]), ty),
        ("trim_prefix", [text, start]) => (
            method("startsWith", text, &[start]).choose(&method("substring", text, &[&start.len()]), text),
            ty,
        ),
        ("regex_replace_all" | "regex_replace_all_literal", [regex, text, new]) => {
            let new = replacement(new.as_str()?, name.ends_with("literal"))?;
            regex.constant()?;
            let is_name = terms.iter().skip(1).all(|term| term.ty == Type::Name);
            let value = Expr::call("regex.replace", [text.clone(), regex.clone(), Expr::literal(new)]);
            (value, if is_name { Type::Name } else { Type::String })
        }
        ("to_boolean", [text]) => {
            let words = Expr::literal(pintle_value::json!({"true": true, "false": false}));
            (
                words.select(method("lowerAscii", text, &[]), Access::Strict),
                Type::Bool,
            )
        }
        ("base64_encode", [text]) => (
            Expr::call("base64.encode", [Expr::call("bytes", [text.clone()])]),
            Type::Name,
        ),
        ("base64_decode", [text]) => (
            Expr::call("string", [Expr::fallible("base64.decode", [text.clone()])]),
            Type::String,
        ),
        ("parse_json", [text]) => (Expr::fallible("json.unmarshal", [text.clone()]), Type::Unknown),
        ("parse_yaml", [text]) => (Expr::fallible("yaml.parse", [text.clone()]), Type::Unknown),
        ("md5", _) => (Expr::call("md5", values), Type::Name),
        ("sha1", _) => (Expr::call("sha1", values), Type::Name),
        ("sha256", _) => (Expr::call("sha256", values), Type::Name),
        ("random", _) => (Expr::call("random", values), Type::String),
        ("image_normalize", [image]) => (normalized(image), Type::Name),
        ("time_now" | "time_now_utc", []) => {
            let seconds = Expr::call("int", [Expr::call("time.now", [])]);
            (Expr::call("string", [Expr::call("timestamp", [seconds])]), Type::Name)
        }
        ("time_before" | "time_after", [left, right]) => {
            let [left, right] = [left, right].map(|text| Expr::fallible("timestamp", [text.clone()]));
            (
                left.binary(if name == "time_before" { "<" } else { ">" }, &right),
                Type::Bool,
            )
        }
        _ => return None,
    })
}

/// Go's `$1` and `${1}` are `\1` in CEL.
fn replacement(written: &str, is_literal: bool) -> Option<String> {
    let escaped = written.replace('\\', r"\\");
    if is_literal {
        return Some(escaped);
    }
    let mut runs = escaped.split('$');
    let first = runs.next()?.to_owned();
    runs.try_fold(first, |done, run| {
        let (group, rest) = match run.strip_prefix('{') {
            Some(braced) => braced.split_once('}')?,
            None => run.split_at(
                run.find(|next: char| !next.is_alphanumeric() && next != '_')
                    .unwrap_or(run.len()),
            ),
        };
        let is_digit = group.len() == 1 && group.parse::<u8>().is_ok();
        if is_digit {
            Some(format!("{done}\\{group}{rest}"))
        } else {
            None
        }
    })
}

/// The image with the default registry and tag where it names none.
fn normalized(image: &Expr) -> Expr {
    let registry = image
        .matches("^(localhost|[^/]*[.:A-Z][^/]*)/")
        .choose(&Expr::literal(""), &Expr::literal("docker.io/"));
    let tag = image
        .matches("[:@][^/]*$")
        .choose(&Expr::literal(""), &Expr::literal(":latest"));
    Expr::concat([registry, image.clone(), tag])
}
