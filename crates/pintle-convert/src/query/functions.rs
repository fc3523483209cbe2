//! JMESPath's functions. One that is not here has no exact form in CEL.

use pintle_jmespath::ast::{Call, Kind, Node};
use pintle_schema::Type;
use pintle_value::Value;

use super::{Compiler, projection};
use crate::cel::{Access, Expr, Loop, LoopKind, Op, Var};
use crate::findings::{Caveat, Result, unsupported};
use crate::operator::same;
use crate::term::Term;
use crate::val::Val;

impl Compiler<'_> {
    pub(super) fn call(&self, call: &Call, current: Option<&Val>) -> Result<Val> {
        let name = call.function.name;
        if let (
            "map",
            [
                Node {
                    kind: Kind::Reference(each),
                    ..
                },
                list,
            ],
        ) = (name, call.arguments.as_slice())
        {
            let list = self.term(list, current)?;
            let var = list.value.item_var();
            let each = self.term(each, Some(&Term::new(var.expr(), list.ty.item()).into()))?;
            let value = list
                .value
                .project(&var, Expr::literal(true), each.or_value(&Expr::null()));
            return Term::call(value, Type::list(each.ty), &[&list]).map(Val::from);
        }
        let values = call
            .arguments
            .iter()
            .map(|node| Ok(self.node(node, current)?.forgiven()));
        let values = values.collect::<Result<Vec<_>>>()?;
        // These are often given a list or else a string.
        match (name, values.as_slice()) {
            ("length", [value @ Val::Or(..)]) if value.term()?.present().is(true) => {
                let size = value.decide(&|term| Ok(term.value.len()))?;
                return Ok(Term::new(size, Type::Int).into());
            }
            ("contains", [value @ Val::Or(..), item]) if value.term()?.present().is(true) => {
                let item = item.term()?;
                return Ok(Term::boolean(value.decide(&|term| contains(term, &item))?).into());
            }
            ("not_null", _) => return first_present(&values),
            _ => {}
        }
        let terms = values.iter().map(Val::term).collect::<Result<Vec<_>>>()?;
        Ok(self.apply(name, &terms)?.into())
    }

    fn apply(&self, name: &str, terms: &[Term]) -> Result<Term> {
        // These take null.
        match (name, terms) {
            ("to_string", [term]) => {
                let text = term.present().choose(&term.sure().to_text(), &Expr::literal("null"));
                let is_name =
                    !matches!(term.ty, Type::String | Type::Unknown) && !term.ty.is_object() && !term.ty.is_list();
                return Ok(Term::new(text, if is_name { Type::Name } else { Type::String }));
            }
            ("to_array", [term]) => {
                let list = term
                    .present()
                    .choose(&projection::spread(&term.sure()), &Expr::list([Expr::null()]).as_dyn());
                return Ok(Term::new(
                    list,
                    if term.ty.is_list() {
                        term.ty.clone()
                    } else {
                        Type::list(term.ty.clone())
                    },
                ));
            }
            ("to_number", [term]) if term.ty.is_number() => return Ok(term.clone()),
            ("to_number", [term]) => {
                let (ty, number) = (Type::Number, term.sure().as_number());
                let ty = number.value.constant().map_or(ty, Type::of_value);
                return Ok(Term::nullable(
                    number.value,
                    ty,
                    Expr::and([term.present(), number.applies]),
                ));
            }
            ("contains", [whole, item]) => return Term::call(contains(whole, item)?, Type::Bool, &[whole]),
            ("lookup", [whole, key]) if key.present().is(true) && key.ty.is_text() => {
                return Ok(Term::new(whole.required()?.value, whole.ty.clone())
                    .member(key.value.clone())
                    .forgiven());
            }
            _ => {}
        }
        let compiled = of_text(name, terms)
            .or_else(|| of_collections(name, terms))
            .or_else(|| of_amounts(name, terms));
        let Some((value, ty)) = compiled else {
            return unsupported(format_args!("CEL has no exact form for this call of `{name}`"));
        };
        if name == "image_normalize" {
            self.holes.scope.note(Caveat::DefaultRegistry);
        }
        Term::call(value, ty, &terms.iter().collect::<Vec<_>>())
    }
}

fn first_present(values: &[Val]) -> Result<Val> {
    let Some((first, rest)) = values.split_first() else {
        return Ok(Term::missing().into());
    };
    let (first, rest) = (first.term()?, first_present(rest)?);
    Ok(match &rest {
        Val::Term(default) if default.is_true()?.is(false) && default.present().is(true) && first.ty.is_object() => {
            Term::new(first.or_value(&default.value), first.ty).into()
        }
        _ => Val::If(first.present(), Val::from(first.sure()).into(), rest.into()),
    })
}

fn contains(whole: &Term, item: &Term) -> Result<Expr> {
    item.test(&Expr::literal(false), &|item| {
        let in_list = whole.value.some(|other| same(&Term::new(other, whole.ty.item()), item));
        let in_text = if item.is_textual() {
            whole.value.method("contains", [item.value.clone()])
        } else {
            Expr::literal(false)
        };
        match whole.ty {
            Type::List(_) => Ok(in_list),
            Type::Unknown => Ok(whole.value.has_type("string").choose(&in_text, &in_list)),
            _ if whole.ty.is_text() => Ok(in_text),
            _ => unsupported("`contains` is given something that is neither a list nor a string"),
        }
    })
}

fn of_text(name: &str, terms: &[Term]) -> Option<(Expr, Type)> {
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
        is_digit.then(|| format!("{done}\\{group}{rest}"))
    })
}

fn normalized(image: &Expr) -> Expr {
    let registry = image
        .matches("^(localhost|[^/]*[.:A-Z][^/]*)/")
        .choose(&Expr::literal(""), &Expr::literal("docker.io/"));
    let tag = image
        .matches("[:@][^/]*$")
        .choose(&Expr::literal(""), &Expr::literal(":latest"));
    Expr::concat([registry, image.clone(), tag])
}

fn of_collections(name: &str, terms: &[Term]) -> Option<(Expr, Type)> {
    let is_map = |term: &Term| term.ty.is_object() || term.ty == Type::Unknown;
    let is_list = |term: &Term| term.ty.is_list() || term.ty == Type::Unknown;
    Some(match (name, terms) {
        ("length", [whole]) if is_map(whole) || is_list(whole) || whole.ty.is_text() => (whole.value.len(), Type::Int),
        ("keys", [map]) if is_map(map) => (map.value.keys(), Type::list(Type::Name)),
        ("values", [map]) if is_map(map) => (projection::values(map), Type::list(map.ty.item())),
        ("join", [separator, list]) if is_list(list) => {
            let ty = if list.ty.item() == Type::Name && separator.ty == Type::Name {
                Type::Name
            } else {
                Type::String
            };
            match list.value.parts() {
                (Op::List, items) => {
                    let parts = items
                        .iter()
                        .flat_map(|item| [separator.value.clone(), item.clone()])
                        .skip(1);
                    (Expr::concat(parts), ty)
                }
                _ => (list.value.method("join", [separator.value.clone()]), ty),
            }
        }
        ("sort", [list]) if is_list(list) => (list.value.as_dyn().method("sort", []), list.ty.clone()),
        ("reverse", [list]) if list.ty.is_list() => (list.value.method("reverse", []), list.ty.clone()),
        ("label_match", [wanted, labels]) if is_map(wanted) && is_map(labels) => {
            let has_all = wanted.value.keys().every(|key| {
                let [own, other] = [wanted, labels].map(|map| map.value.select(key.clone(), Access::Sure));
                Expr::and([labels.value.has(key), other.binary("==", &own)])
            });
            let is_read = if labels.present().is(true) {
                Vec::new()
            } else {
                labels.value.faults()
            };
            (has_all.after(&is_read, &Expr::literal(false)), Type::Bool)
        }
        ("merge", [first, rest @ ..]) if terms.iter().all(is_map) => {
            let merged = rest
                .iter()
                .fold(first.value.clone(), |earlier, later| merge(&earlier, &later.value));
            let values = terms.iter().map(|map| map.ty.item()).reduce(Type::union)?;
            (merged, Type::map(values))
        }
        _ => return None,
    })
}

/// The entries of both maps. The later value of a key wins.
fn merge(earlier: &Expr, later: &Expr) -> Expr {
    let keys = Expr::concat([earlier.keys(), later.keys()]).method("distinct", []);
    let (index, key) = (Var::new("i"), Var::new("key"));
    let [old, new] = [earlier, later].map(|map| map.as_dyn().select(key.expr(), Access::Sure));
    let entry = Expr::map([(key.expr(), later.has(key.expr()).choose(&new, &old))]);
    let each = Loop {
        kind: LoopKind::Entries,
        item: key,
        index: Some(index),
    };
    keys.iterate(each, Expr::literal(true), entry)
}

fn of_amounts(name: &str, terms: &[Term]) -> Option<(Expr, Type)> {
    let are_numbers = terms.iter().all(|term| term.ty.is_number());
    let ty = terms.iter().map(|term| term.ty.clone()).reduce(Type::union)?;
    let double = |term: &Term| Expr::call("double", [term.value.clone()]);
    let symbol = [("add", "+"), ("subtract", "-"), ("multiply", "*")]
        .into_iter()
        .find(|(own, _)| *own == name);
    Some(match (name, terms, symbol) {
        (_, [left, right], Some((_, symbol))) if ty == Type::Int => (left.value.binary(symbol, &right.value), ty),
        (_, [left, right], Some((_, symbol))) if are_numbers => (double(left).binary(symbol, &double(right)), ty),
        ("abs", [number], _) if are_numbers => (Expr::call("math.abs", [number.value.clone()]), ty),
        ("sum", [list], _) if list.ty.item().is_number() || list.ty == Type::list(Type::Unknown) => {
            let var = list.value.item_var();
            let is_whole = list.ty.item() != Type::Number;
            let typed = Expr::call(if is_whole { "int" } else { "double" }, [var.expr()]);
            let sum = list.value.project(&var, Expr::literal(true), typed).method("sum", []);
            (sum, if is_whole { Type::Int } else { Type::Number })
        }
        ("max" | "min", [list], _) if list.ty.item().is_number() => {
            let items = match list.value.parts() {
                (Op::List, items) => items.len(),
                (Op::Literal(Value::Array(items)), _) => items.len(),
                _ => 0,
            };
            let function = if name == "max" { "math.greatest" } else { "math.least" };
            (items > 0).then(|| (Expr::fallible(function, [list.value.clone()]), list.ty.item()))?
        }
        _ => return None,
    })
}
