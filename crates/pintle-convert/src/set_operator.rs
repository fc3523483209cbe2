//! `AnyIn`, `AllIn`, `AnyNotIn` and `AllNotIn`.
//!
//! The key is a list or a single value. The set is a list, text that holds a JSON list, a range such as `1-10`, or a
//! single value. Which side may have wildcards depends on both.

use pintle_policy::classic::scalar::Range;
use pintle_schema::Type;
use pintle_value::{Value, json};

use crate::cel::{Expr, LoopKind, Op};
use crate::operator::same;
use crate::scalar;
use crate::term::Term;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Membership {
    In,
    NotIn,
}

/// The side on which `*` and `?` are wildcards.
#[derive(Clone, Copy, PartialEq)]
enum Wildcards {
    Neither,
    Item,
    Either,
}

/// Whether all keys, or any of them, are in the set, or are not.
pub(crate) fn holds(key: &Term, quantifier: LoopKind, membership: Membership, set: &Term) -> Expr {
    if key.ty.is_object() || set.ty.is_object() {
        return Expr::literal(false);
    }
    let test = |key: &Term, is_from_list: bool| {
        let is_member = contains(set, key, is_from_list);
        if membership == Membership::In {
            is_member
        } else {
            is_member.not()
        }
    };
    let test_each = |keys: &Term| {
        let is_all = quantifier == LoopKind::All;
        let test_item = |item| test(&Term::new(item, keys.ty.item()), true);
        match keys.value.constant() {
            Some(constants) => {
                let tests = constants.items().iter().map(|key| test(&Term::constant(key), true));
                if is_all { Expr::and(tests) } else { Expr::or(tests) }
            }
            None if is_all => keys.value.every(test_item),
            None => keys.value.some(test_item),
        }
    };
    match is_list(key).as_bool() {
        Some(true) => test_each(key),
        Some(false) => test(key, false),
        // Against a list, a single key counts as a list of one.
        None if is_list(set).is(true) => test_each(&as_list(key)),
        None => is_list(key).choose(&test_each(key), &test(key, false)),
    }
}

fn is_list(term: &Term) -> Expr {
    match term.value.constant() {
        Some(constant) => Expr::literal(constant.as_array().is_some()),
        None if term.ty == Type::Unknown => term.value.has_type("list"),
        None => Expr::literal(term.ty.is_list()),
    }
}

/// A list as it is, and any other value as a list of one.
fn as_list(term: &Term) -> Term {
    let list = is_list(term).choose(&term.value, &Expr::list([term.value.clone()]));
    let item_type = if term.ty.is_list() {
        term.ty.item()
    } else {
        term.ty.clone()
    };
    Term::new(list, Type::list(item_type))
}

/// Whether the set has the key. Wildcards count on both sides if either side is a list.
fn contains(set: &Term, key: &Term, is_from_list: bool) -> Expr {
    let (in_json, in_single) = if is_from_list {
        (Wildcards::Either, Wildcards::Either)
    } else {
        (Wildcards::Neither, Wildcards::Item)
    };
    if let Some(constant) = set.value.constant() {
        return match (constant, json::parse(constant.text()), Range::parse(constant.text())) {
            (Value::Array(items), ..) => is_among_constants(key, items, Wildcards::Either),
            (_, Ok(Value::Array(items)), _) if is_from_list => is_among_constants(key, &items, in_json),
            (_, Ok(Value::Array(items)), _) => {
                Expr::or([is_among_constants(key, &items, in_json), is_same_json(key, set)])
            }
            (.., Some(range)) if !range.outside => scalar::is_in(&range, key),
            _ => is_among_constants(key, std::slice::from_ref(constant), in_single),
        };
    }
    let is_among = |list: &Term, wildcards| {
        list.value
            .some(|item| matches(key, &Term::new(item, list.ty.item()), wildcards))
    };
    if !may_hold_json(set) {
        if is_from_list || !has_wildcards(key) {
            return is_among(&as_list(set), Wildcards::Either);
        }
        return is_list(set).choose(&is_among(set, Wildcards::Either), &matches(key, set, in_single));
    }
    let has_bracket = |test, bracket| set.value.method("trim", []).method(test, [Expr::literal(bracket)]);
    let is_json = Expr::and([has_bracket("startsWith", "["), has_bracket("endsWith", "]")]);
    let decoded = Expr::call("json.unmarshal", [set.value.clone()]);
    let of_unknowns = |list| Term::new(list, Type::list(Type::Unknown));
    if is_from_list {
        let members = is_json.choose(&decoded, &as_list(set).value).named("members");
        return is_among(&of_unknowns(members), Wildcards::Either);
    }
    let is_decoded = Expr::and([is_json, is_same_json(key, set).not()]);
    is_decoded.choose(&is_among(&of_unknowns(decoded), in_json), &matches(key, set, in_single))
}

/// Whether a single key is the very text of a JSON list. It then counts as a member.
fn is_same_json(key: &Term, set: &Term) -> Expr {
    match key.value.constant() {
        Some(constant) if !constant.text().trim_start().starts_with('[') => Expr::literal(false),
        _ => same(key, set),
    }
}

/// Whether it is text that may hold a JSON list, as a ConfigMap's value does.
fn may_hold_json(set: &Term) -> bool {
    match set.value.parts() {
        (Op::Concat, [first, ..]) if let Some(text) = first.as_str() => text.trim_start().starts_with('['),
        _ => set.ty == Type::String,
    }
}

fn has_wildcards(term: &Term) -> bool {
    term.may_be_pattern() || term.value.as_str().is_some_and(|text| text.contains(['*', '?']))
}

fn is_among_constants(key: &Term, items: &[Value], wildcards: Wildcards) -> Expr {
    if key.ty.is_list() || key.ty.is_object() {
        return key.value.is_in(&Expr::literal(Value::array(items)));
    }
    let texts = items.iter().filter_map(|item| match item {
        Value::Null | Value::Array(_) | Value::Object(_) => None,
        Value::String(text) => Some(text.to_string()),
        scalar => Some(scalar.to_string()),
    });
    let texts: Vec<_> = texts.collect();
    if wildcards == Wildcards::Neither {
        return key.text().is_in(&Expr::literal(Value::array(&texts)));
    }
    if wildcards == Wildcards::Item || !has_wildcards(key) {
        return Expr::or(texts.iter().map(|text| key.is_like_constant(text)));
    }
    let key_covers_item = match key.value.constant() {
        Some(_) => Expr::or(texts.iter().map(|text| Term::constant(text).is_like(key))),
        None => Expr::literal(Value::array(&texts)).some(|text| Term::new(text, Type::Name).is_like(key)),
    };
    // An item without wildcards that equals the key is covered by it already.
    let patterns = texts.iter().filter(|text| text.contains(['*', '?']));
    Expr::or(patterns.map(|text| key.is_like_constant(text)).chain([key_covers_item]))
}

/// Whether a key matches an item that is known only at run time.
fn matches(key: &Term, item: &Term, wildcards: Wildcards) -> Expr {
    if [key, item].iter().any(|side| side.ty.is_list() || side.ty.is_object()) {
        return same(key, item);
    }
    let key_is_pattern = wildcards == Wildcards::Either && has_wildcards(key);
    let item_is_pattern = wildcards != Wildcards::Neither && has_wildcards(item);
    match (key_is_pattern, item_is_pattern) {
        (true, true) => Expr::or([key.is_like(item), item.is_like(key)]),
        (true, false) => item.is_like(key),
        (false, true) => key.is_like(item),
        (false, false) if key.ty == item.ty => item.value.binary("==", &key.value),
        (false, false) => item.text().binary("==", &key.text()),
    }
}
