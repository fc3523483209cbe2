//! Simplifies loops. A test of a list that is made from another becomes a test of that other list.

use pintle_value::Value;

use super::{Call, Expr, Loop, LoopKind, Op, Var};

/// How a list is made from another.
enum Derivation<'a> {
    /// The variable, list, filter and body of a `map` that cannot fail for an item.
    Map(&'a Var, &'a Expr, &'a Expr, &'a Expr),
    Flatten(&'a Expr),
    /// A condition, and the list if it holds. Otherwise it is empty.
    Guarded(&'a Expr, &'a Expr),
}

fn derivation(list: &Expr) -> Option<Derivation<'_>> {
    match list.parts() {
        (Op::Loop(Loop { item, index: None, .. }), [list, filter, body]) if !filter.can_fail() && !body.can_fail() => {
            Some(Derivation::Map(item, list, filter, body))
        }
        (Op::Call(call), [lists]) if call.name == "flatten" => Some(Derivation::Flatten(lists)),
        (Op::If, [condition, list, empty]) if empty.is_empty_list() => Some(Derivation::Guarded(condition, list)),
        _ => None,
    }
}

pub(super) fn is_derived(list: &Expr) -> bool {
    derivation(list).is_some()
}

pub(super) fn simplify(each: &Loop, list: &Expr, filter: &Expr, body: &Expr) -> Option<Expr> {
    let Loop { kind, item, index } = each;
    if *kind == LoopKind::Entries {
        return None;
    }
    let of_nothing = if *kind == LoopKind::Map {
        Expr::list([])
    } else {
        Expr::literal(*kind == LoopKind::All)
    };
    if list.is_empty_list()
        || ((filter.is(false) || (*kind != LoopKind::Map && *body == of_nothing)) && !list.can_fail())
    {
        return Some(of_nothing);
    }
    if let Some(index) = index {
        let is_used = filter.uses(index) || body.uses(index);
        if is_used {
            return None;
        }
        let without_index = Loop {
            index: None,
            ..each.clone()
        };
        return Some(list.iterate(without_index, filter.clone(), body.clone()));
    }
    // The order of the items does not matter to `all` and `exists`.
    if let (
        Op::Call(Call {
            name: "sort" | "reverse",
            ..
        }),
        [unordered],
    ) = list.parts()
        && *kind != LoopKind::Map
    {
        return Some(
            unordered
                .without_dyn()
                .iterate(each.clone(), filter.clone(), body.clone()),
        );
    }
    if *kind == LoopKind::Map && filter.is(true) && *body == item.expr() {
        return Some(list.clone());
    }
    match (derivation(list), kind) {
        (Some(Derivation::Guarded(condition, list)), _) => {
            Some(condition.choose(&list.iterate(each.clone(), filter.clone(), body.clone()), &of_nothing))
        }
        (Some(Derivation::Map(inner, list, inner_filter, value)), _) => {
            let fresh = Var::new(inner.hint.clone());
            let [passes, value] = [inner_filter, value].map(|part| part.substitute(inner, &fresh.expr()));
            let [filter, body] = [filter, body].map(|part| part.substitute(item, &value));
            Some(match kind {
                LoopKind::All => list.all(&fresh, Expr::or([passes.not(), body])),
                LoopKind::Exists => list.exists(&fresh, Expr::and([passes, body])),
                _ => list.project(&fresh, Expr::and([passes, filter]), body),
            })
        }
        (_, LoopKind::Map) => None,
        (Some(Derivation::Flatten(lists)), _) => {
            let outer = lists.item_var();
            let inner = outer.expr().iterate(each.clone(), filter.clone(), body.clone());
            Some(lists.iterate(
                Loop {
                    item: outer,
                    ..each.clone()
                },
                filter.clone(),
                inner,
            ))
        }
        (None, _) => quantifier(*kind == LoopKind::All, item, list, body),
    }
}

fn quantifier(is_all: bool, item: &Var, list: &Expr, body: &Expr) -> Option<Expr> {
    match (list.parts(), body.parts()) {
        ((Op::List, [only]), _) => Some(body.substitute(item, only)),
        ((Op::Literal(Value::Array(items)), _), _) if items.len() == 1 => {
            Some(body.substitute(item, &Expr::literal(items.first())))
        }
        _ if body.is(!is_all) => Some(list.len().binary(if is_all { "==" } else { ">" }, &Expr::literal(0))),
        (_, (Op::Binary(operator), [left, right])) if *operator == if is_all { "!=" } else { "==" } => {
            let other = [(left, right), (right, left)]
                .into_iter()
                .find(|(own, _)| **own == item.expr())?
                .1;
            if other.uses(item) {
                return None;
            }
            Some(if is_all {
                other.is_in(list).not()
            } else {
                other.is_in(list)
            })
        }
        _ => None,
    }
}

pub(super) fn size(list: &Expr) -> Option<Expr> {
    let (Op::Keys, [map]) = list.parts() else { return None };
    Some(map.len())
}

/// `list.map(x, [y]).flatten()` is `list.map(x, y)`.
pub(super) fn flatten(lists: &Expr) -> Option<Expr> {
    match lists.parts() {
        (Op::Loop(each), [list, filter, body]) => match body.parts() {
            (Op::List, [only]) => Some(list.iterate(each.clone(), filter.clone(), only.clone())),
            (Op::If, [condition, then, empty]) if empty.is_empty_list() => Some(
                list.iterate(each.clone(), filter.and_then(condition), then.clone())
                    .flatten(),
            ),
            _ => None,
        },
        (Op::If, [condition, lists, empty]) if empty.is_empty_list() => Some(condition.choose(&lists.flatten(), empty)),
        _ => None,
    }
}
