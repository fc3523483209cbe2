//! Simplifies `!`, `&&`, `||` and `?:`.

use pintle_value::Value;

use super::{Expr, Loop, LoopKind, Op};

/// Moves a negation inward.
pub(super) fn not(operand: &Expr) -> Option<Expr> {
    const OPPOSITES: [(&str, &str); 3] = [("==", "!="), ("<", ">="), (">", "<=")];
    match operand.parts() {
        (Op::Literal(Value::Bool(truth)), _) => Some(Expr::literal(!truth)),
        (Op::Not, [inner]) => Some(inner.clone()),
        (Op::And, operands) => Some(Expr::or(operands.iter().map(Expr::not))),
        (Op::Or, operands) => Some(Expr::and(operands.iter().map(Expr::not))),
        (Op::If, [condition, then, otherwise]) => Some(condition.choose(&then.not(), &otherwise.not())),
        (Op::Binary(operator), [left, right]) => {
            let mut pairs = OPPOSITES
                .into_iter()
                .flat_map(|(one, other)| [(one, other), (other, one)]);
            pairs
                .find(|(own, _)| own == operator)
                .map(|(_, opposite)| left.binary(opposite, right))
        }
        (Op::Loop(each), [list, filter, body]) => {
            let kind = if each.kind == LoopKind::All {
                LoopKind::Exists
            } else {
                LoopKind::All
            };
            Some(list.iterate(Loop { kind, ..each.clone() }, filter.clone(), body.not()))
        }
        _ => None,
    }
}

/// Joins with `&&` if `neutral` is true, and else with `||`.
pub(super) fn join(neutral: bool, args: &[Expr]) -> Expr {
    let (own, other) = if neutral { (Op::And, Op::Or) } else { (Op::Or, Op::And) };
    let mut operands: Vec<Expr> = Vec::new();
    let mut pending: Vec<Expr> = args.iter().rev().cloned().collect();
    while let Some(operand) = pending.pop() {
        match operand.parts() {
            (op, inner) if *op == own => pending.extend(inner.iter().rev().cloned()),
            _ if operand.is(neutral) || operands.contains(&operand) => {}
            _ if operand.is(!neutral) => return operand,
            _ if operands.iter().any(|earlier| are_opposite(earlier, &operand)) => return Expr::literal(!neutral),
            // In `a && (a || b)` and `a && (!a || b)`, `a` is known.
            (op, inner) if *op == other && inner.iter().any(|part| operands.contains(part)) => {}
            (op, inner)
                if *op == other
                    && inner
                        .iter()
                        .any(|it| operands.iter().any(|known| are_opposite(known, it))) =>
            {
                let open = inner
                    .iter()
                    .filter(|it| !operands.iter().any(|known| are_opposite(known, it)));
                pending.push(Expr::new(other.clone(), open.cloned().collect()));
            }
            _ => {
                let merged = operands.last().and_then(|last| merge_members(neutral, last, &operand));
                if merged.is_some() {
                    operands.pop();
                }
                operands.push(merged.unwrap_or(operand));
            }
        }
    }
    match operands.as_slice() {
        [] => Expr::literal(neutral),
        [only] => only.clone(),
        _ => Expr::raw(own, operands),
    }
}

fn are_opposite(one: &Expr, other: &Expr) -> bool {
    let is_negation = |negation: &Expr, plain: &Expr| match (negation.parts(), plain.parts()) {
        ((Op::Not, [inner]), _) => inner == plain,
        ((Op::Binary("!="), left), (Op::Binary("=="), right)) => left == right,
        _ => false,
    };
    (is_negation(one, other) || is_negation(other, one)) && !one.can_fail()
}

/// `x == 'a' || x == 'b'` is `x in ['a', 'b']`, and likewise for the negation of both.
fn merge_members(is_negated: bool, left: &Expr, right: &Expr) -> Option<Expr> {
    let members = |test: &Expr| {
        let test = match test.parts() {
            (Op::Not | Op::Binary("!="), _) if is_negated => test.not(),
            _ if is_negated => return None,
            _ => test.clone(),
        };
        match test.parts() {
            (Op::Binary("=="), [item, value]) => Some((item.clone(), vec![Value::from(value.as_str()?)])),
            (Op::Binary("in"), [item, list]) => Some((item.clone(), list.constant()?.items().to_vec())),
            _ => None,
        }
    };
    let ((item, mut values), (other, more)) = (members(left)?, members(right)?);
    if item != other {
        return None;
    }
    for value in more {
        if !values.contains(&value) {
            values.push(value);
        }
    }
    let merged = item.is_in(&Expr::literal(values));
    Some(if is_negated { merged.not() } else { merged })
}

pub(super) fn choose(condition: &Expr, then: &Expr, otherwise: &Expr) -> Option<Expr> {
    match (condition.as_bool(), then.as_bool(), otherwise.as_bool()) {
        (Some(truth), ..) => Some(if truth { then } else { otherwise }.clone()),
        (_, Some(true), Some(false)) => Some(condition.clone()),
        (_, Some(false), Some(true)) => Some(condition.not()),
        // `&&` and `||` would ignore the condition's error if the other side decides.
        _ if condition.can_fail() => None,
        _ if then == otherwise => Some(then.clone()),
        (_, Some(true), _) => Some(Expr::or([condition.clone(), otherwise.clone()])),
        (_, Some(false), _) => Some(Expr::and([condition.not(), otherwise.clone()])),
        (_, _, Some(true)) => Some(Expr::or([condition.not(), then.clone()])),
        (_, _, Some(false)) => Some(Expr::and([condition.clone(), then.clone()])),
        _ => match then.parts() {
            (Op::If, [inner, then, same]) if same == otherwise && !inner.can_fail() => {
                Some(Expr::and([condition.clone(), inner.clone()]).choose(then, otherwise))
            }
            _ => None,
        },
    }
}
