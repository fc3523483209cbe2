//! The operators of conditions. Sides of types that an operator cannot compare make it false, never an error.

use pintle_policy::classic::condition::Operator;
use pintle_policy::classic::scalar::{Range, Relation};
use pintle_schema::Type;
use pintle_value::{Value, json};

use crate::cel::Expr;
use crate::findings::{Caveat, Result};
use crate::scalar;
use crate::scope::Scope;
use crate::term::Term;
use crate::text::{compared, ordered};

pub(crate) fn holds(key: &Term, operator: Operator, value: &Term, scope: &Scope<'_>) -> Result<Expr> {
    let no = Expr::literal(false);
    key.test(&no, &|key| {
        value.test(&Expr::literal(operator == Operator::NotEquals), &|value| {
            Ok(match operator {
                Operator::Equals => equal(key, value, scope),
                Operator::NotEquals => equal(key, value, scope).not(),
                Operator::AnyIn => quantify(key, value, false, true),
                Operator::AllIn => quantify(key, value, true, true),
                Operator::AnyNotIn => quantify(key, value, false, false),
                Operator::AllNotIn => quantify(key, value, true, false),
                Operator::Order(relation) => order(key, relation, value),
                Operator::Duration(relation) => {
                    seconds(key)
                        .as_duration()
                        .or(&seconds(value).as_duration(), ordered(relation), &no)
                }
            })
        })
    })
}

/// A bare `0` is a duration where nothing else is asked for.
fn seconds(term: &Term) -> Term {
    if term.value.as_str() == Some("0") {
        Term::constant(0)
    } else {
        term.clone()
    }
}

/// JSON's equality.
pub(crate) fn same(left: &Term, right: &Term) -> Expr {
    let class = |ty: &Type| match ty {
        Type::Unknown | Type::IntOrString => None,
        _ => Some((ty.is_text(), ty.is_number(), ty.is_list(), ty.is_object())),
    };
    match (class(&left.ty).zip(class(&right.ty)), right.value.as_bool()) {
        (Some((one, other)), _) if one != other => Expr::literal(false),
        (Some(_), Some(truth)) => left.value.choose(&Expr::literal(truth), &Expr::literal(!truth)),
        _ if left.ty.is_list() && right.value.is_empty_list() => left.value.len().equals(0),
        // The type checker compares only numbers of one type, and containers of one type.
        (Some(_), _) if left.ty != right.ty && !left.ty.is_text() && left.value.constant().is_none() => {
            left.value.as_dyn().binary("==", &right.value)
        }
        _ => left.value.binary("==", &right.value),
    }
}

pub(crate) fn equal(key: &Term, value: &Term, scope: &Scope<'_>) -> Expr {
    let no = Expr::literal(false);
    if key.ty.is_number() && value.is_textual() {
        return key.as_number().or(&value.as_number(), ordered(Relation::Equal), &no);
    }
    if key.ty.is_text() && value.ty.is_number() {
        return key
            .as_duration()
            .or(&value.as_duration(), ordered(Relation::Equal), &no);
    }
    if !key.is_textual() || !value.is_textual() {
        return same(key, value);
    }
    let are_both_read = key.value.constant().is_none() && value.value.constant().is_none();
    if are_both_read && (key.ty != Type::Quantity || value.ty != Type::Quantity) {
        scope.note(Caveat::ComparedAsText);
        let is_text = |term: &Term| {
            if term.ty.is_text() {
                no.not()
            } else {
                term.value.has_type("string")
            }
        };
        return match (value.may_be_pattern(), key.ty.is_text() && value.ty.is_text()) {
            (false, _) => same(key, value),
            (true, true) => key.is_like(value),
            (true, false) => Expr::or([
                same(key, value),
                Expr::and([is_text(key), is_text(value), key.is_like(value)]),
            ]),
        };
    }
    // A boolean is not equal to its name.
    if value.value.as_str().is_some_and(|text| text.parse::<bool>().is_ok()) {
        return same(key, value);
    }
    let is_amount = value.as_quantity().applies.is(true);
    let as_text = if is_amount { no } else { key.is_like(value) };
    let as_quantities = key
        .as_quantity()
        .or(&value.as_quantity(), compared(Relation::Equal), &as_text);
    if key.ty == Type::Quantity && is_amount {
        return as_quantities;
    }
    key.as_duration()
        .or(&value.as_duration(), ordered(Relation::Equal), &as_quantities)
}

/// Compares as durations, quantities, numbers or versions: the first that both sides can be read as.
fn order(key: &Term, relation: Relation, value: &Term) -> Expr {
    // A field of a custom resource that is compared with a number is taken to be one.
    let is_numeric = |term: &Term| term.ty.is_number() || term.ty == Type::Unknown;
    if is_numeric(key) && is_numeric(value) && (key.ty.is_number() || value.ty.is_number()) {
        return ordered(relation)(&key.value, &value.value);
    }
    let mut result = Expr::literal(false);
    let is_version = |term: &Term| term.value.as_str().is_some_and(|text| text.split('.').count() >= 3);
    if (is_version(key) || is_version(value)) && key.is_textual() && value.is_textual() {
        let applies = Expr::and([key, value].map(|side| Expr::call("isSemver", [side.text()])));
        let [left, right] = [key, value].map(|side| Expr::call("semver", [side.text()]));
        result = applies.choose(&compared(relation)(&left, &right), &result);
    }
    // Text that is a number is a quantity too.
    result = if key.is_textual() && value.is_textual() {
        key.as_quantity().or(&value.as_quantity(), compared(relation), &result)
    } else {
        key.as_number().or(&value.as_number(), ordered(relation), &result)
    };
    let has_no_unit = |term: &Term| term.ty == Type::IntOrString;
    if has_no_unit(key) || has_no_unit(value) || (key.ty == Type::Quantity && value.as_quantity().applies.is(true)) {
        return result;
    }
    key.as_duration().or(&value.as_duration(), ordered(relation), &result)
}

/// A side of a set operator, as a list.
fn members(term: &Term) -> Term {
    match &term.ty {
        Type::List(_) => term.clone(),
        Type::Unknown if term.value.constant().is_none() => {
            let list = term
                .value
                .has_type("list")
                .choose(&term.value, &Expr::list([term.value.clone()]));
            Term::new(list, Type::list(Type::Unknown))
        }
        _ if term
            .value
            .constant()
            .is_some_and(|constant| constant.as_array().is_some()) =>
        {
            Term::new(term.value.clone(), Type::list(Type::Unknown))
        }
        ty => Term::new(Expr::list([term.value.clone()]), Type::list(ty.clone())),
    }
}

/// Whether all, or any, of the keys are in the set, or are not.
fn quantify(keys: &Term, set: &Term, all: bool, is_in: bool) -> Expr {
    if keys.ty.is_object() || set.ty.is_object() {
        return Expr::literal(false);
    }
    let test = |key: &Term| {
        if is_in {
            contains(set, key)
        } else {
            contains(set, key).not()
        }
    };
    let keys = members(keys);
    match keys.value.constant() {
        Some(constants) => {
            let tests = constants.items().iter().map(|key| test(&Term::constant(key)));
            if all { Expr::and(tests) } else { Expr::or(tests) }
        }
        None if all => keys.value.every(|key| test(&Term::new(key, keys.ty.item()))),
        None => keys.value.some(|key| test(&Term::new(key, keys.ty.item()))),
    }
}

fn contains(set: &Term, key: &Term) -> Expr {
    let Some(constant) = set.value.constant() else {
        let items = match set.ty {
            // A string may hold a JSON list, as a ConfigMap's value does.
            Type::String => {
                let bracket = |test, sign| set.value.method("trim", []).method(test, [Expr::literal(sign)]);
                let is_list = Expr::and([bracket("startsWith", "["), bracket("endsWith", "]")]);
                let decoded = Expr::call("json.unmarshal", [set.value.clone()]);
                Term::new(
                    is_list.choose(&decoded, &members(set).value).named("members"),
                    Type::list(Type::Unknown),
                )
            }
            _ => members(set),
        };
        return items.value.some(|item| alike(key, &Term::new(item, items.ty.item())));
    };
    let decoded = json::parse(constant.text())
        .ok()
        .filter(|decoded| decoded.as_array().is_some());
    let items = match (decoded.as_ref().unwrap_or(constant), Range::parse(constant.text())) {
        (Value::Array(items), _) => items.to_vec(),
        (_, Some(range)) if !range.outside => return scalar::is_in(&range, key),
        (single, _) => vec![single.clone()],
    };
    let texts = items.iter().filter_map(|item| match item {
        Value::Null | Value::Array(_) | Value::Object(_) => None,
        scalar => Some(scalar.as_str().map_or_else(|| scalar.to_string(), str::to_owned)),
    });
    let mut texts: Vec<_> = texts.collect();
    if key.ty.is_list() || key.ty.is_object() {
        return key.value.is_in(&Expr::literal(items));
    }
    let is_pattern = key.may_be_pattern() || key.value.as_str().is_some_and(|key| key.contains(['*', '?']));
    let mut tests = Vec::new();
    if is_pattern {
        let words = Expr::literal(Value::array(&texts));
        tests.push(match key.value.constant() {
            Some(_) => Expr::or(texts.iter().map(|text| Term::constant(text).is_like(key))),
            None => words.some(|word| Term::new(word, Type::Name).is_like(key)),
        });
        texts.retain(|text| text.contains(['*', '?']));
    }
    Expr::or(texts.iter().map(|text| key.is_like_constant(text)).chain(tests))
}

/// Either side may hold the wildcards.
fn alike(key: &Term, item: &Term) -> Expr {
    if [key, item].iter().any(|side| side.ty.is_list() || side.ty.is_object()) {
        return same(key, item);
    }
    let is_wild = |term: &Term| term.may_be_pattern() || term.value.as_str().is_some_and(|it| it.contains(['*', '?']));
    match (is_wild(key), is_wild(item), key.value.constant()) {
        (true, true, _) => Expr::or([key.is_like(item), item.is_like(key)]),
        (false, true, _) => key.is_like(item),
        (false, false, Some(_)) => item.is_like(&Term::new(key.text(), Type::Name)),
        (_, false, _) => item.is_like(key),
    }
}
