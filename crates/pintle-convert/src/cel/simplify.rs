//! Folds constants, and turns what the compiler produces into what a person would write.

use pintle_value::duration::Duration;
use pintle_value::quantity::Quantity;
use pintle_value::regex::Regex;
use pintle_value::{Str, Value};

use super::{Access, Call, Expr, Op, logic, loops};

/// A simpler expression for the node, if there is one.
pub(super) fn simplify(op: &Op, args: &[Expr]) -> Option<Expr> {
    match (op, args) {
        (Op::Not, [operand]) => logic::not(operand),
        (Op::And, _) => Some(logic::join(true, args)),
        (Op::Or, _) => Some(logic::join(false, args)),
        (Op::If, [condition, then, otherwise]) => logic::choose(condition, then, otherwise),
        (Op::Loop(each), [list, filter, body]) => loops::simplify(each, list, filter, body),
        (Op::Binary(operator), [left, right]) => binary(operator, left, right),
        (Op::Concat, _) => Some(concat(args)),
        (Op::Call(call), _) => self::call(call.name, args),
        (Op::Select(access), [operand, key]) if *access != Access::Optional => {
            operand.constant()?.get(key.as_str()?).map(Expr::literal)
        }
        (Op::Has, [operand, key]) => Some(Expr::literal(operand.constant()?.get(key.as_str()?).is_some())),
        (Op::Keys, [map]) => Some(Expr::literal(Value::array(
            map.constant()?.entries().map(|(key, _)| key),
        ))),
        (Op::List, _) => Some(Expr::literal(Value::array(constants(args)?))),
        (Op::Map, _) => {
            let entries = constants(args)?;
            Some(Expr::literal(Value::object(
                entries.as_chunks().0.iter().map(|[key, value]| (key.text(), *value)),
            )))
        }
        _ => None,
    }
}

fn constants(args: &[Expr]) -> Option<Vec<&Value>> {
    args.iter().map(Expr::constant).collect()
}

fn binary(operator: &'static str, left: &Expr, right: &Expr) -> Option<Expr> {
    if operator == "in" {
        return membership(left, right);
    }
    let mirrored = [
        ("==", "=="),
        ("!=", "!="),
        ("<", ">"),
        ("<=", ">="),
        (">", "<"),
        (">=", "<="),
    ];
    let (_, mirrored) = mirrored.into_iter().find(|(own, _)| *own == operator)?;
    if let (Some(left), Some(right)) = (seconds(left), seconds(right)) {
        return compare(operator, &left.into(), &right.into()).map(Expr::literal);
    }
    match (left.constant(), right.constant()) {
        (Some(left), Some(right)) => compare(operator, left, right).map(Expr::literal),
        (None, None) if operator == "==" && left == right && !left.can_fail() => Some(Expr::literal(true)),
        (Some(_), None) => Some(right.binary(mirrored, left)),
        (None, Some(Value::Int(count))) => {
            let (Op::Call(call), [list]) = left.parts() else {
                return None;
            };
            if call.name != "size" || !loops::is_derived(list) {
                return None;
            }
            match (operator, count) {
                (">" | "!=", 0) | (">=", 1) => Some(list.some(|_| Expr::literal(true))),
                ("<=" | "==", 0) | ("<", 1) => Some(list.every(|_| Expr::literal(false))),
                _ => None,
            }
        }
        _ => None,
    }
}

/// The length of a constant duration.
fn seconds(duration: &Expr) -> Option<f64> {
    let (Op::Call(Call { name: "duration", .. }), [text]) = duration.parts() else {
        return None;
    };
    Some(text.as_str()?.parse::<Duration>().ok()?.as_secs_f64())
}

fn compare(operator: &str, left: &Value, right: &Value) -> Option<bool> {
    let order = || left.as_f64()?.partial_cmp(&right.as_f64()?);
    Some(match operator {
        "==" => left == right,
        "!=" => left != right,
        "<" => order()?.is_lt(),
        "<=" => order()?.is_le(),
        ">" => order()?.is_gt(),
        _ => order()?.is_ge(),
    })
}

fn membership(item: &Expr, list: &Expr) -> Option<Expr> {
    match (item.constant(), list.parts()) {
        (Some(item), (Op::Literal(Value::Array(items)), _)) => Some(Expr::literal(items.contains(item))),
        (_, (Op::Literal(Value::Array(items)), _)) => match &**items {
            [] => Some(Expr::literal(false)),
            [only] => Some(item.equals(only)),
            _ => None,
        },
        (_, (Op::List, [only])) => Some(only.binary("==", item)),
        (_, (Op::Keys, [map])) => Some(map.has(item.clone())),
        (_, (Op::If, [condition, then, otherwise]))
            if otherwise.without_dyn().constant().is_some() && !otherwise.is_empty_list() =>
        {
            Some(condition.choose(&item.is_in(then), &item.is_in(otherwise.without_dyn())))
        }
        _ if loops::is_derived(list) => Some(list.some(|other| other.binary("==", item))),
        _ => None,
    }
}

fn concat(args: &[Expr]) -> Expr {
    let is_empty = |part: &Expr| part.is_empty_list() || part.as_str() == Some("");
    let flat = args.iter().flat_map(|arg| match arg.parts() {
        (Op::Concat, parts) => parts,
        _ => std::slice::from_ref(arg),
    });
    let mut parts: Vec<Expr> = Vec::new();
    for part in flat.filter(|part| !is_empty(part)) {
        let joined = parts.last().and_then(|last| match (last.parts(), part.parts()) {
            ((Op::Literal(Value::String(left)), _), (Op::Literal(Value::String(right)), _)) => {
                Some(Expr::literal(format!("{left}{right}")))
            }
            ((Op::Literal(Value::Array(left)), _), (Op::Literal(Value::Array(right)), _)) => {
                Some(Expr::literal(Value::array(left.iter().chain(right.iter()))))
            }
            ((Op::List, left), (Op::List, right)) => Some(Expr::list([left, right].concat())),
            _ => None,
        });
        if joined.is_some() {
            parts.pop();
        }
        parts.push(joined.unwrap_or_else(|| part.clone()));
    }
    match parts.as_slice() {
        [] => args.first().cloned().unwrap_or_else(|| Expr::list([])),
        [only] => only.clone(),
        _ => Expr::raw(Op::Concat, parts),
    }
}

fn call(name: &str, args: &[Expr]) -> Option<Expr> {
    match (name, args) {
        ("size", [list]) if list.constant().is_none() => return loops::size(list),
        ("compareTo", [left, right]) => return Some(Expr::literal(quantity(left)?.cmp(&quantity(right)?) as i64)),
        ("flatten", [lists]) if lists.constant().is_none() => return loops::flatten(lists),
        _ => {}
    }
    let folded: Value = match (name, constants(args)?.as_slice()) {
        ("size", [Value::String(text)]) => text.chars().count().into(),
        ("size", [value @ (Value::Array(_) | Value::Object(_))]) => {
            (value.items().len() + value.entries().len()).into()
        }
        ("flatten", [Value::Array(lists)]) if lists.is_empty() => Value::array::<Value>([]),
        ("string", [text @ Value::String(_)]) => Value::clone(text),
        ("string", [scalar @ (Value::Bool(_) | Value::Int(_))]) => scalar.to_string().into(),
        ("double", [Value::String(text)]) => text.parse::<f64>().ok().filter(|number| number.is_finite())?.into(),
        ("isQuantity", [Value::String(text)]) => text.parse::<Quantity>().is_ok().into(),
        ("jsonpatch.escapeKey", [Value::String(key)]) => pintle_value::patch::escape(key).into(),
        (_, [Value::String(text), Value::String(other)]) => test(name, text, other)?.into(),
        _ => return None,
    };
    Some(Expr::literal(folded))
}

fn quantity(call: &Expr) -> Option<Quantity> {
    let (Op::Call(Call { name: "quantity", .. }), [text]) = call.parts() else {
        return None;
    };
    text.as_str()?.parse().ok()
}

fn test(name: &str, text: &Str, other: &str) -> Option<bool> {
    match name {
        "startsWith" => Some(text.starts_with(other)),
        "endsWith" => Some(text.ends_with(other)),
        "contains" => Some(text.contains(other)),
        "matches" => Some(Regex::new(other).ok()?.is_match(text)),
        _ => None,
    }
}
