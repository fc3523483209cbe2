//! JMESPath's functions. One that is not here has no exact form in CEL.

use pintle_jmespath::ast::{Call, Kind};
use pintle_schema::Type;
use pintle_value::Value;

use super::{Compiler, projection, text_functions};
use crate::cel::{Access, Expr, Loop, LoopKind, Op, Var};
use crate::findings::{Caveat, Result, unsupported};
use crate::operator::same;
use crate::query_value::QueryValue;
use crate::term::Term;

pub(super) fn call(compiler: &Compiler<'_>, call: &Call, current: Option<&QueryValue>) -> Result<QueryValue> {
    let name = call.function.name;
    if name == "map"
        && let [function, list] = call.arguments.as_slice()
        && let Kind::Reference(each) = &function.kind
    {
        let list = compiler.term(list, current)?;
        let var = list.value.item_var();
        let each = compiler.term(each, Some(&Term::new(var.expr(), list.ty.item()).into()))?;
        let value = list
            .value
            .project(&var, Expr::literal(true), each.or_value(&Expr::null()));
        return Term::call(value, Type::list(each.ty), &[&list]).map(QueryValue::from);
    }
    let values = call
        .arguments
        .iter()
        .map(|node| Ok(compiler.node(node, current)?.missing_as_null()));
    let values = values.collect::<Result<Vec<_>>>()?;
    // These are often given a list or else a string.
    match (name, values.as_slice()) {
        ("length", [value @ QueryValue::Or(..)]) if value.term()?.present().is(true) => {
            let size = value.decide(&|term| Ok(term.value.len()))?;
            return Ok(Term::new(size, Type::Int).into());
        }
        ("contains", [value @ QueryValue::Or(..), item]) if value.term()?.present().is(true) => {
            let item = item.term()?;
            return Ok(Term::boolean(value.decide(&|term| contains(term, &item))?).into());
        }
        ("not_null", _) => return first_present(&values),
        _ => {}
    }
    let terms = values.iter().map(QueryValue::term).collect::<Result<Vec<_>>>()?;
    Ok(apply(compiler, name, &terms)?.into())
}

fn apply(compiler: &Compiler<'_>, name: &str, terms: &[Term]) -> Result<Term> {
    // These functions accept null. All others give an error for it.
    match (name, terms) {
        ("to_string", [term]) => {
            let text = term
                .present()
                .choose(&term.assume_present().to_text(), &Expr::literal("null"));
            let is_name =
                !matches!(term.ty, Type::String | Type::Unknown) && !term.ty.is_object() && !term.ty.is_list();
            return Ok(Term::new(text, if is_name { Type::Name } else { Type::String }));
        }
        ("to_array", [term]) => {
            let list = term.present().choose(
                &projection::spread(&term.assume_present()),
                &Expr::list([Expr::null()]).as_dyn(),
            );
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
            let ty = Type::Number;
            let number = term.assume_present().as_number();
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
                .missing_as_null());
        }
        _ => {}
    }
    let compiled = text_functions::call(name, terms)
        .or_else(|| collection_call(name, terms))
        .or_else(|| number_call(name, terms));
    let Some((value, ty)) = compiled else {
        return unsupported(format_args!("CEL has no exact form for this call of `{name}`"));
    };
    if name == "image_normalize" {
        compiler.placeholders.scope.note(Caveat::DefaultRegistry);
    }
    Term::call(value, ty, &terms.iter().collect::<Vec<_>>())
}

fn first_present(values: &[QueryValue]) -> Result<QueryValue> {
    let Some((first, rest)) = values.split_first() else {
        return Ok(Term::missing().into());
    };
    let first = first.term()?;
    let rest = first_present(rest)?;
    Ok(match &rest {
        QueryValue::Term(default)
            if default.is_true()?.is(false) && default.present().is(true) && first.ty.is_object() =>
        {
            Term::new(first.or_value(&default.value), first.ty).into()
        }
        _ => QueryValue::If(
            first.present(),
            QueryValue::from(first.assume_present()).into(),
            rest.into(),
        ),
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

/// The functions on lists and maps.
fn collection_call(name: &str, terms: &[Term]) -> Option<(Expr, Type)> {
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
                let [own, other] = [wanted, labels].map(|map| map.value.select(key.clone(), Access::Present));
                Expr::and([labels.value.has(key), other.binary("==", &own)])
            });
            let is_read = if labels.present().is(true) {
                Vec::new()
            } else {
                labels.value.error_sources()
            };
            (has_all.failing_with(&is_read, &Expr::literal(false)), Type::Bool)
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
    let added = Var::new("key");
    let added = later
        .keys()
        .project(&added, earlier.has(added.expr()).not(), added.expr());
    let keys = Expr::concat([earlier.keys(), added]);
    let index = Var::new("i");
    let key = Var::new("key");
    let [old, new] = [earlier, later].map(|map| map.as_dyn().select(key.expr(), Access::Present));
    let entry = Expr::map([(key.expr(), later.has(key.expr()).choose(&new, &old))]);
    let each = Loop {
        kind: LoopKind::Entries,
        item: key,
        index: Some(index),
    };
    keys.iterate(each, Expr::literal(true), entry)
}

/// The functions on numbers.
fn number_call(name: &str, terms: &[Term]) -> Option<(Expr, Type)> {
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
            let is_whole = list.ty.item() == Type::Int;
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
            // JMESPath gives null for an empty list, and CEL an error.
            if items == 0 {
                return None;
            }
            (Expr::fallible(function, [list.value.clone()]), list.ty.item())
        }
        _ => return None,
    })
}
