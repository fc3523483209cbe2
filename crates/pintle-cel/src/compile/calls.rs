//! Calls and operators: finds the overloads that the arguments' types allow.

use pintle_value::regex::Regex;

use super::{Checked, Compiler, Typed, literals, macros, mismatch, names, no_overload};
use crate::library::{self, Overload};
use crate::program::{Invocation, Node};
use crate::syntax::{Expr, Kind, Operator};
use crate::val::{Constant, Val};
use crate::{Reads, Type, watch};

pub(super) fn compile(
    compiler: &mut Compiler<'_>,
    expr: &Expr,
    target: Option<&Expr>,
    name: &str,
    args: &[Expr],
) -> Checked {
    let name = name.trim_start_matches('.');
    let qualified = match target.map(|target| &target.kind) {
        Some(Kind::Ident(prefix)) => Some([prefix.trim_start_matches('.'), name].join(".")),
        _ => None,
    };
    let (target, name) = match &qualified {
        Some(qualified) if qualified == "cel.bind" || overloads(compiler, qualified).next().is_some() => {
            (None, qualified.as_str())
        }
        _ => (target, name),
    };
    match macros::expand(compiler, expr, target, name, args) {
        Some(expanded) => expanded,
        None => function(compiler, expr, target, name, args),
    }
}

fn overloads(compiler: &Compiler<'_>, name: &str) -> impl Iterator<Item = &'static Overload> + use<> {
    library::overloads(name, compiler.env.libraries)
}

fn function(compiler: &mut Compiler<'_>, expr: &Expr, target: Option<&Expr>, name: &str, args: &[Expr]) -> Checked {
    let mut typed = Vec::with_capacity(args.len() + 1);
    for arg in target.into_iter().chain(args) {
        typed.push(match &arg.kind {
            // These take values of several types in one list.
            Kind::List(items) if matches!(name, "format" | "math.greatest" | "math.least") => {
                literals::list(compiler, items, true)
            }
            _ => compiler.expr(arg),
        }?);
    }
    apply(compiler, expr, name, target.is_some(), typed)
}

/// Calls the function `name`; the first argument is its receiver if it is a `member`.
pub(super) fn apply(
    compiler: &mut Compiler<'_>,
    expr: &Expr,
    name: &str,
    member: bool,
    mut args: Vec<Typed>,
) -> Checked {
    let Some(first) = overloads(compiler, name).next() else {
        let known = library::names(compiler.env.libraries).chain(super::macros::NAMES);
        return Err(names::undeclared(compiler, expr, name).suggesting(name, known).into());
    };
    let types: Vec<_> = args.iter().map(|arg| arg.ty.clone()).collect();
    let mut chosen: Vec<&Overload> = Vec::new();
    let mut result = None;
    for overload in overloads(compiler, name).filter(|overload| overload.signature.member == member) {
        let Some(ty) = overload.signature.result_for(&types) else {
            continue;
        };
        result = Some(if result.is_none_or(|earlier| earlier == ty) {
            ty
        } else {
            Type::Dyn
        });
        if !chosen
            .iter()
            .any(|earlier| std::ptr::eq(earlier.function, overload.function))
        {
            chosen.push(overload);
        }
    }
    let ty = result.ok_or_else(|| no_overload(expr, name, member, &types))?;
    let reads = chosen
        .iter()
        .fold(Reads::empty(), |reads, overload| reads | overload.function.reads);
    compiler.needs.reads |= reads;
    compiler.unknowns += usize::from(!reads.is_empty());
    if let [only] = chosen.as_slice()
        && let Some(pattern) = only.signature.pattern.and_then(|position| args.get_mut(position))
    {
        precompile(&mut pattern.node);
    }
    let candidates = chosen.iter().map(|overload| overload.function.run).collect();
    let args = args.into_iter().map(|arg| arg.node).collect();
    Ok(Typed {
        node: Node::Call(
            Invocation {
                name: first.name(),
                candidates,
                args,
            }
            .into(),
        ),
        ty,
    })
}

pub(super) fn operation(compiler: &mut Compiler<'_>, expr: &Expr, operator: Operator, operands: &[&Expr]) -> Checked {
    let mut typed = Vec::with_capacity(operands.len());
    for operand in operands {
        typed.push(compiler.expr(operand)?);
    }
    operate(compiler, expr, operator, operands, typed)
}

fn operate(
    compiler: &mut Compiler<'_>,
    expr: &Expr,
    operator: Operator,
    operands: &[&Expr],
    typed: Vec<Typed>,
) -> Checked {
    let name = operator.function();
    let node = match operator {
        Operator::And | Operator::Or => logic(operator == Operator::Or, operands, typed)?,
        Operator::Not => match <[Typed; 1]>::try_from(typed) {
            Ok([operand]) if operand.ty.join(&Type::Bool).is_some() => Node::Not(operand.node.into()),
            other => return Err(refused(expr, name, other)),
        },
        Operator::Equal | Operator::NotEqual => match <[Typed; 2]>::try_from(typed) {
            Ok([left, right]) if left.ty.join(&right.ty).is_some() => {
                let equals = Node::Equals([left.node, right.node].into());
                if operator == Operator::Equal {
                    equals
                } else {
                    Node::Not(equals.into())
                }
            }
            other => return Err(refused(expr, name, other)),
        },
        _ => return apply(compiler, expr, name, false, typed),
    };
    Ok(Typed { node, ty: Type::Bool })
}

pub(super) fn conditional(
    compiler: &mut Compiler<'_>,
    expr: &Expr,
    [condition, then, otherwise]: [&Expr; 3],
) -> Checked {
    let condition = compiler.expr(condition)?;
    let then = compiler.expr(then)?;
    let otherwise = compiler.expr(otherwise)?;
    match condition.ty.join(&Type::Bool).and(then.ty.join(&otherwise.ty)) {
        Some(ty) => Ok(Typed {
            node: Node::Conditional([condition.node, then.node, otherwise.node].into()),
            ty,
        }),
        None => Err(no_overload(
            expr,
            "_?_:_",
            false,
            [&condition.ty, &then.ty, &otherwise.ty],
        )),
    }
}

fn refused<const N: usize>(
    expr: &Expr,
    name: &str,
    operands: Result<[Typed; N], Vec<Typed>>,
) -> Box<crate::CompileError> {
    no_overload(
        expr,
        name,
        false,
        operands
            .map_or_else(|operands| operands, Vec::from)
            .iter()
            .map(|operand| &operand.ty),
    )
}

/// Flattens a run of one operator.
fn logic(decisive: bool, operands: &[&Expr], typed: Vec<Typed>) -> Checked<Node> {
    let mut terms = Vec::new();
    for (expr, Typed { node, ty }) in operands.iter().zip(typed) {
        ty.join(&Type::Bool).ok_or_else(|| mismatch(expr, &Type::Bool, &ty))?;
        match watch::unwatched_if(
            node,
            |term| matches!(term, Node::Logic { decisive: inner, .. } if *inner == decisive),
        ) {
            Node::Logic {
                decisive: inner,
                terms: run,
            } if inner == decisive => terms.extend(run),
            other => terms.push(other),
        }
    }
    Ok(Node::Logic { decisive, terms })
}

/// An invalid pattern stays a string. It is an error only if it is reached, though a ValidatingPolicy of Kyverno
/// refuses it at once.
fn precompile(node: &mut Node) {
    if let Node::Constant(constant) = node
        && let Val::Str(pattern) = constant.get()
        && let Ok(regex) = Regex::new(pattern)
    {
        *constant = Constant::Regex(regex.into());
    }
}
