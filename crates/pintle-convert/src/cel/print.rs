//! Writes a tree as formatted CEL that Kubernetes' and Kyverno's type checkers accept.

use pintle_value::{Str, Value, format_str};

use super::layout::{enclose, fit, hanging_indent, quote};
use super::{Access, Expr, Loop, LoopKind, Op, Var};

const KEYWORDS: &str = "as break const continue else false for function if import in let loop namespace null package \
    return true var void while";

/// The variables, libraries and types that a loop's variable must not hide.
const RESERVED: &str = "object request variables resource image images http json yaml time list map string type \
    params generator exceptions math sets lists regex format user random hash base optional ip int bool bytes double";

/// Prints the expressions of one policy, and collects the `variables` that they read.
#[derive(Default)]
pub(crate) struct Printer {
    /// Each after those that it reads, with its expression.
    pub(crate) variables: Vec<(Str, String)>,
    /// Names that the policy's author has taken.
    pub(crate) reserved: Vec<Str>,
    bound: Vec<(Var, Str)>,
}

/// How tightly an operator binds.
fn level(expr: &Expr) -> u8 {
    match expr.parts() {
        (Op::If | Op::Source(_), _) => 0,
        (Op::Or, _) => 1,
        (Op::And, _) => 2,
        (Op::Binary("*" | "/" | "%"), _) => 5,
        (Op::Binary("+" | "-") | Op::Concat, _) => 4,
        (Op::Has, [_, key]) if field_name(key).is_some() => 7,
        (Op::Binary(_) | Op::Has, _) => 3,
        (Op::Not, _) => 6,
        _ => 7,
    }
}

impl Printer {
    pub(crate) fn print(&mut self, expr: &Expr) -> String {
        let join = |this: &mut Self, args: &[Expr], operator: &str, least: u8| {
            let operands: Vec<_> = args.iter().map(|arg| this.operand(arg, least)).collect();
            fit(operands.join(&format!(" {operator} ")), || {
                operands.join(&format!(" {operator}\n"))
            })
        };
        match expr.parts() {
            (Op::Literal(value), _) => self.literal(value),
            (Op::Ident(name), _) => (*name).to_owned(),
            (Op::Mutated(_), _) => "object".to_owned(),
            (Op::Source(text), args) => {
                let args = args.iter().map(|arg| self.operand(arg, 7)).chain([String::new()]);
                text.split(super::source::ARGUMENT)
                    .zip(args)
                    .map(|(run, arg)| format!("{run}{arg}"))
                    .collect()
            }
            (Op::Var(var), _) => self
                .bound
                .iter()
                .rfind(|(it, _)| it == var)
                .map_or(&var.hint, |it| &it.1)
                .to_string(),
            (Op::Named(name), [value]) => format!("variables.{}", self.declare(name, value)),
            (Op::Select(access), [operand, key]) => {
                let operand = self.operand(operand, 7);
                let mark = if *access == Access::Optional { "?" } else { "" };
                match field_name(key) {
                    Some(name) => format!("{operand}.{mark}{name}"),
                    None => format!("{operand}[{mark}{}]", self.print(key)),
                }
            }
            (Op::Has, [operand, key]) => match field_name(key) {
                Some(name) => format!("has({}.{name})", self.operand(operand, 7)),
                None => format!("{} in {}", self.operand(key, 4), self.operand(operand, 4)),
            },
            (Op::Keys, [map]) => format!("{}.map(key, key)", self.operand(map, 7)),
            (Op::Call(call), [receiver, args @ ..]) if call.is_method => enclose(
                &format!("{}.{}(", self.operand(receiver, 7), call.name),
                &self.each(args),
                ")",
            ),
            (Op::Call(call), args) => enclose(&format!("{}(", call.name), &self.each(args), ")"),
            (Op::Not, [operand]) => format!("!{}", self.operand(operand, 7)),
            (Op::And, args) => join(self, args, "&&", 3),
            (Op::Or, args) => join(self, args, "||", 3),
            (Op::Concat, args) => join(self, args, "+", 5),
            (Op::Binary(operator), [left, right]) => {
                let [left, right] = [left, right].map(|side| self.operand(side, level(expr) + 1));
                format!("{left} {operator} {right}")
            }
            (Op::If, [condition, then, otherwise])
                if matches!(condition.parts().0, Op::Not) && otherwise.is_empty_list() =>
            {
                self.print(&condition.not().choose(otherwise, then))
            }
            (Op::If, [condition, then, otherwise]) => {
                let condition = self.operand(condition, 1);
                let then = self.operand(then, 1);
                let otherwise = self.print(otherwise);
                let lines = || match then.as_str() {
                    "[]" | "true" => format!("{condition} ? {then} :\n  {}", hanging_indent(&otherwise, 2)),
                    _ => format!(
                        "{condition}\n  ? {}\n  : {}",
                        hanging_indent(&then, 4),
                        hanging_indent(&otherwise, 4)
                    ),
                };
                fit(format!("{condition} ? {then} : {otherwise}"), lines)
            }
            (Op::List, items) => enclose("[", &self.alike(items), "]"),
            (Op::Map, entries) => self.map(entries.as_chunks().0),
            (Op::Patch(fields), values) => {
                let fields = fields
                    .iter()
                    .zip(self.each(values))
                    .map(|(field, value)| format!("{field}: {value}"));
                enclose("JSONPatch{", &fields.collect::<Vec<_>>(), "}")
            }
            (Op::Loop(each), [list, filter, body]) => self.iteration(each, list, filter, body),
            _ => String::new(),
        }
    }

    fn operand(&mut self, expr: &Expr, least: u8) -> String {
        let text = self.print(expr);
        match text.contains('\n') {
            _ if level(expr) >= least => text,
            // The author's last line may end in a comment.
            false if !(matches!(expr.parts().0, Op::Source(_)) && text.contains("//")) => format!("({text})"),
            true if matches!(expr.parts().0, Op::If) && !text.contains("//") => {
                format!("({})", hanging_indent(&text, 1))
            }
            _ => format!("(\n  {}\n)", hanging_indent(&text, 2)),
        }
    }

    fn each(&mut self, args: &[Expr]) -> Vec<String> {
        args.iter().map(|arg| self.print(arg)).collect()
    }

    /// Prints the items of a list or the values of a map, with `dyn()` unless they surely have one type.
    fn alike(&mut self, items: &[Expr]) -> Vec<String> {
        let ty = |item: &Expr| match item.parts() {
            (Op::Literal(value), _) => scalar_type(value),
            (Op::Concat, parts) if parts.iter().any(|part| part.as_str().is_some()) => Some("string"),
            (Op::Patch(_), _) => Some("patch"),
            _ => None,
        };
        let are_alike = items
            .windows(2)
            .all(|pair| matches!(pair, [a, b] if ty(a).is_some() && ty(a) == ty(b)));
        if are_alike {
            return self.each(items);
        }
        items.iter().map(|item| self.print(&item.as_dyn())).collect()
    }

    fn map(&mut self, entries: &[[Expr; 2]]) -> String {
        let (keys, values): (Vec<_>, Vec<_>) = entries.iter().map(|[key, value]| (key.clone(), value.clone())).unzip();
        let keys = if keys.iter().all(|key| key.constant().is_some()) {
            self.each(&keys)
        } else {
            self.alike(&keys)
        };
        let entries = keys
            .into_iter()
            .zip(self.alike(&values))
            .map(|(key, value)| format!("{key}: {value}"));
        enclose("{", &entries.collect::<Vec<_>>(), "}")
    }

    fn literal(&mut self, value: &Value) -> String {
        match value {
            Value::String(text) => quote(text),
            Value::Float(number) => format!("{number:?}"),
            Value::Array(items) => enclose(
                "[",
                &self.alike(&items.iter().map(Expr::literal).collect::<Vec<_>>()),
                "]",
            ),
            Value::Object(entries) => {
                let entries = entries
                    .iter()
                    .map(|(key, value)| [Expr::literal(key), Expr::literal(value)]);
                self.map(&entries.collect::<Vec<_>>())
            }
            other => other.to_string(),
        }
    }

    fn iteration(&mut self, each: &Loop, list: &Expr, filter: &Expr, body: &Expr) -> String {
        let list = match list.parts() {
            (Op::Keys, [map]) if each.index.is_none() => self.operand(map, 7),
            _ => self.operand(list, 7),
        };
        let depth = self.bound.len();
        let names: Vec<_> = each
            .index
            .iter()
            .chain([&each.item])
            .map(|var| self.bind(var))
            .collect();
        let is_filter = each.kind == LoopKind::Map && each.index.is_none() && *body == each.item.expr();
        let name = match each.kind {
            LoopKind::All => "all",
            LoopKind::Exists => "exists",
            LoopKind::Entries => "transformMapEntry",
            LoopKind::Map if is_filter => "filter",
            LoopKind::Map if each.index.is_some() => "transformList",
            LoopKind::Map => "map",
        };
        let mut args = Vec::new();
        if is_filter || !filter.is(true) {
            args.push(self.print(filter));
        }
        if !is_filter {
            args.push(self.print(body));
        }
        self.bound.truncate(depth);
        let opening = format!("{list}.{name}({},", names.join(", "));
        fit(format!("{opening} {})", args.join(", ")), || {
            format!("{opening}\n  {})", hanging_indent(&args.join(",\n"), 2))
        })
    }

    fn bind(&mut self, var: &Var) -> Str {
        let is_reserved = is_listed(&var.hint, KEYWORDS) || is_listed(&var.hint, RESERVED);
        let stem = if is_reserved { "item" } else { var.hint.as_str() };
        let name = unused(stem, |name| self.bound.iter().any(|(_, taken)| taken == name));
        self.bound.push((var.clone(), name.clone()));
        name
    }

    fn declare(&mut self, wanted: &str, value: &Expr) -> Str {
        let mut stem = wanted.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
        if !stem.starts_with(char::is_alphabetic) {
            stem.insert(0, '_');
        }
        if is_listed(&stem, KEYWORDS) {
            stem += "Value";
        }
        let outer = std::mem::take(&mut self.bound);
        let text = self.print(value);
        self.bound = outer;
        let is_same = |(name, known): &&(Str, String)| {
            name.strip_prefix(&stem)
                .is_some_and(|rest| rest.bytes().all(|it| it.is_ascii_digit()))
                && *known == text
        };
        if let Some((name, ..)) = self.variables.iter().find(is_same) {
            return name.clone();
        }
        let name = unused(&stem, |name| {
            self.variables
                .iter()
                .map(|(taken, _)| taken)
                .chain(&self.reserved)
                .any(|taken| taken == name)
        });
        self.variables.push((name.clone(), text));
        name
    }
}

fn is_listed(word: &str, list: &str) -> bool {
    list.split_whitespace().any(|listed| listed == word)
}

fn scalar_type(value: &Value) -> Option<&'static str> {
    match value {
        Value::Bool(_) => Some("bool"),
        Value::Int(_) => Some("int"),
        Value::String(_) => Some("string"),
        _ => None,
    }
}

fn unused(stem: &str, is_taken: impl Fn(&str) -> bool) -> Str {
    let mut names = [Str::new(stem)]
        .into_iter()
        .chain((2..).map(|number| format_str!("{stem}{number}")));
    names.find(|name| !is_taken(name)).unwrap_or_default()
}

/// The key, if it can follow a dot.
fn field_name(key: &Expr) -> Option<&str> {
    let name = key.as_str()?;
    let is_identifier = name.starts_with(|first: char| first.is_ascii_alphabetic())
        && name
            .chars()
            .all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
    let needs_quotes = !is_identifier || name.contains("__") || matches!(name, "in" | "true" | "false" | "null");
    if needs_quotes { None } else { Some(name) }
}
