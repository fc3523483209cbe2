//! The operators of conditions. Sides of types that an operator cannot compare make it false, never an error.

use pintle_policy::classic::condition::Operator;
use pintle_policy::classic::scalar::Relation;
use pintle_schema::Type;

use crate::cel::{Expr, LoopKind};
use crate::findings::{Caveat, Result};
use crate::scope::Scope;
use crate::set_operator::{self, Membership};
use crate::term::Term;
use crate::term::text::{compared, ordered};

pub(crate) fn holds(key: &Term, operator: Operator, value: &Term, scope: &Scope<'_>) -> Result<Expr> {
    let no = Expr::literal(false);
    key.test(&no, &|key| {
        value.test(&Expr::literal(operator == Operator::NotEquals), &|value| {
            Ok(match operator {
                Operator::Equals => equal(key, value, scope),
                Operator::NotEquals => equal(key, value, scope).not(),
                Operator::AnyIn => set_operator::holds(key, LoopKind::Exists, Membership::In, value),
                Operator::AllIn => set_operator::holds(key, LoopKind::All, Membership::In, value),
                Operator::AnyNotIn => set_operator::holds(key, LoopKind::Exists, Membership::NotIn, value),
                Operator::AllNotIn => set_operator::holds(key, LoopKind::All, Membership::NotIn, value),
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
                Expr::literal(true)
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
    // The expression is built from the last resort to the first choice.
    let mut result = Expr::literal(false);
    if may_be_version(key) && may_be_version(value) {
        let applies = Expr::and([key, value].map(|side| Expr::call("isSemver", [side.text()])));
        let [left, right] = [key, value].map(|side| Expr::call("semver", [side.text()]));
        result = applies.choose(&compared(relation)(&left, &right), &result);
    }
    let may_be_duration = [key, value].iter().all(|side| side.ty != Type::IntOrString);
    let is_amount = value.as_quantity().applies.is(true);
    if key.is_textual() && value.is_textual() {
        // Beside a duration, a bare number is so many seconds.
        if may_be_duration && !is_amount && value.ty != Type::Quantity {
            result = key.as_seconds().or(&value.as_duration(), ordered(relation), &result);
        }
        // Text that is a number is a quantity too.
        result = key.as_quantity().or(&value.as_quantity(), compared(relation), &result);
    } else {
        result = key.as_number().or(&value.as_number(), ordered(relation), &result);
    }
    if !may_be_duration || (key.ty == Type::Quantity && is_amount) {
        return result;
    }
    key.as_duration().or(&value.as_duration(), ordered(relation), &result)
}

fn may_be_version(term: &Term) -> bool {
    match term.value.as_str() {
        Some(text) => text.split('.').count() >= 3,
        None => matches!(term.ty, Type::String | Type::Name | Type::Unknown),
    }
}
