//! The leaves of a pattern: `"?*"`, `">=2 & <10"`, `"1Gi-4Gi"`, `"a | b"`.

use pintle_policy::classic::scalar::{self, Operand, Range, Relation, Scalar};
use pintle_schema::Type;
use pintle_value::Value;
use pintle_value::duration::Duration;
use pintle_value::quantity::Quantity;

use crate::cel::Expr;
use crate::term::Term;
use crate::term::text::{compared, number, ordered};

/// Whether a missing value matches. It counts as zero, and as no text at all.
pub(crate) fn matches_null(pattern: &Scalar) -> bool {
    let compare = |relation: Relation, operand: &Operand| {
        let as_duration = || Some("0".parse::<Duration>().ok()?.cmp(&operand.duration?));
        let as_quantity = || Some("0".parse::<Quantity>().ok()?.cmp(&operand.quantity?));
        Expr::literal(
            as_duration()
                .or_else(as_quantity)
                .is_some_and(|order| relation.holds(order)),
        )
    };
    pattern.source.is_null() || alternatives(pattern, &compare).is(true)
}

/// Whether a value that is there, and is no list, matches.
pub(crate) fn matches(pattern: &Scalar, term: &Term) -> Expr {
    let value = &term.value;
    match (&pattern.source, &term.ty) {
        (_, ty) if ty.is_object() || ty.is_list() => Expr::literal(false),
        (Value::Null, Type::Bool) => value.not(),
        (Value::Null, Type::Int | Type::Number) => value.equals(0),
        (Value::Null, ty) if ty.is_text() => value.equals(""),
        (Value::Null, _) => value.is_in(&Expr::literal(pintle_value::json!(["", false, 0]))),
        (Value::Bool(wanted), Type::Bool) => value.choose(&Expr::literal(*wanted), &Expr::literal(!wanted)),
        (Value::Bool(wanted), Type::Unknown) => value.equals(*wanted),
        (Value::Bool(_), _) => Expr::literal(false),
        (Value::String(_), _) => alternatives(pattern, &|relation, operand| compare(term, relation, operand)),
        (wanted, _) => {
            let wanted = Term::constant(wanted).as_number();
            term.as_number()
                .or(&wanted, ordered(Relation::Equal), &Expr::literal(false))
        }
    }
}

fn alternatives(pattern: &Scalar, compare: &dyn Fn(Relation, &Operand) -> Expr) -> Expr {
    let holds = |term: &scalar::Term| match term {
        scalar::Term::Compare(relation, operand) => compare(*relation, operand),
        scalar::Term::Range(range) => within(range, compare),
    };
    Expr::or(
        pattern
            .alternatives
            .iter()
            .map(|terms| Expr::and(terms.iter().map(holds))),
    )
}

fn within(range: &Range, compare: &dyn Fn(Relation, &Operand) -> Expr) -> Expr {
    if range.outside {
        Expr::or([
            compare(Relation::Less, &range.low),
            compare(Relation::Greater, &range.high),
        ])
    } else {
        Expr::and([
            compare(Relation::GreaterOrEqual, &range.low),
            compare(Relation::LessOrEqual, &range.high),
        ])
    }
}

pub(crate) fn is_in(range: &Range, term: &Term) -> Expr {
    within(range, &|relation, operand| compare(term, relation, operand))
}

/// Compares as durations if both sides are, or else as quantities, or else as text.
fn compare(term: &Term, relation: Relation, operand: &Operand) -> Expr {
    let written = operand.text.as_str();
    if let (true, Some(quantity)) = (term.ty.is_number(), operand.quantity) {
        return ordered(relation)(&term.value, &number(quantity.to_f64()));
    }
    let is_amount = operand.quantity.is_some() && term.ty != Type::Bool;
    let as_text = match relation {
        // Text that equals a quantity is one itself.
        Relation::Equal | Relation::NotEqual if is_amount => Expr::literal(relation == Relation::NotEqual),
        Relation::Equal => term.is_like_constant(written),
        Relation::NotEqual => term.is_like_constant(written).not(),
        _ => Expr::literal(false),
    };
    let other = Term::constant(written);
    let as_quantities = term
        .as_quantity()
        .or(&other.as_quantity(), compared(relation), &as_text);
    // A quantity that reads as a duration ends in `m`, and has the same order either way.
    if operand.duration.is_none() || term.ty.is_number() || (term.ty == Type::Quantity && is_amount) {
        return as_quantities;
    }
    let other = if written == "0" { Term::constant(0) } else { other };
    let as_durations = term
        .as_duration()
        .or(&other.as_duration(), ordered(relation), &as_quantities);
    if is_amount {
        return as_durations;
    }
    // A bare `0` is a duration too.
    let zero = "0"
        .parse::<Duration>()
        .ok()
        .zip(operand.duration)
        .map(|(zero, operand)| zero.cmp(&operand));
    let zero_holds = Expr::literal(zero.is_some_and(|order| relation.holds(order)));
    term.is_like_constant("0").choose(&zero_holds, &as_durations)
}
