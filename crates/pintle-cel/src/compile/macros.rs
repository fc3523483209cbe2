//! The calls that bind variables or do not evaluate all of their arguments.

use super::{Checked, Compiler, Typed, access, calls, error, mismatch, no_overload};
use crate::program::{Element, Loop, LoopKind, Node};
use crate::syntax::{Expr, Kind};
use crate::{Role, Type, watch};

/// For suggestions.
pub(super) const NAMES: [&str; 16] = [
    "has",
    "all",
    "exists",
    "exists_one",
    "existsOne",
    "map",
    "filter",
    "transformList",
    "transformMap",
    "transformMapEntry",
    "sortBy",
    "or",
    "orValue",
    "hasValue",
    "optMap",
    "optFlatMap",
];

/// A comprehension as it was written.
struct Comprehension<'x> {
    kind: LoopKind,
    variables: &'x [Expr],
    filter: Option<&'x Expr>,
    body: &'x Expr,
}

impl<'x> Comprehension<'x> {
    fn recognize(name: &str, args: &'x [Expr]) -> Option<Self> {
        let (kind, variables) = match (name, args.len()) {
            ("all", count @ 2..=3) => (LoopKind::All, count - 1),
            ("exists", count @ 2..=3) => (LoopKind::Exists, count - 1),
            ("exists_one" | "existsOne", count @ 2..=3) => (LoopKind::ExistsOne, count - 1),
            ("map", 2..=3) | ("filter", 2) => (LoopKind::List, 1),
            ("transformList", 3..=4) => (LoopKind::List, 2),
            ("transformMap", 3..=4) => (LoopKind::Map, 2),
            ("transformMapEntry", 3..=4) => (LoopKind::Entries, 2),
            ("sortBy", 2) => (LoopKind::SortBy, 1),
            _ => return None,
        };
        let (variables, rest) = args.split_at(variables);
        let (filter, body) = match rest {
            [filter] if name == "filter" => (Some(filter), variables.first()?),
            [filter, body] => (Some(filter), body),
            _ => (None, rest.first()?),
        };
        Some(Self {
            kind,
            variables,
            filter,
            body,
        })
    }
}

/// Gives nothing if the call is not a macro.
pub(super) fn expand(
    compiler: &mut Compiler<'_>,
    expr: &Expr,
    target: Option<&Expr>,
    name: &str,
    args: &[Expr],
) -> Option<Checked> {
    Some(match (target, name, args) {
        (None, "has", [selection]) => presence(compiler, selection),
        (None, "cel.bind", [variable, value, body]) => bind(compiler, variable, value, body),
        (None, "math.greatest" | "math.least", [_, _, ..]) => extreme(compiler, expr, name, args),
        (Some(target), "hasValue", []) => has_value(compiler, expr, target),
        (Some(target), "or" | "orValue", [fallback]) => compile_fallback(compiler, expr, name, target, fallback),
        (Some(target), "optMap" | "optFlatMap", [variable, body]) => {
            and_then(compiler, expr, name, target, variable, body)
        }
        (Some(range), ..) => compile_comprehension(compiler, expr, range, &Comprehension::recognize(name, args)?),
        (None, ..) => return None,
    })
}

fn presence(compiler: &mut Compiler<'_>, selection: &Expr) -> Checked {
    let Kind::Select {
        operand,
        field,
        optional: false,
    } = &selection.kind
    else {
        return Err(error(selection, "invalid argument to has() macro".to_owned()));
    };
    let found = access::select(compiler, selection, operand, field, true)?;
    Ok(Typed {
        node: Node::HasValue(found.node.into()),
        ty: Type::Bool,
    })
}

/// Runs `compile` with the variables in scope.
fn scoped<T>(
    compiler: &mut Compiler<'_>,
    variables: &[Expr],
    types: &[Type],
    compile: impl FnOnce(&mut Compiler<'_>) -> Checked<T>,
) -> Checked<T> {
    let mut locals = Vec::new();
    for (variable, ty) in variables.iter().zip(types) {
        match &variable.kind {
            Kind::Ident(name) if locals.iter().any(|(known, _)| known == name) => {
                return Err(error(variable, format!("duplicate variable name: {name}")));
            }
            Kind::Ident(name) => locals.push((name.clone(), ty.clone())),
            _ => return Err(error(variable, "argument must be a simple name".to_owned())),
        }
    }
    let outer = compiler.locals.len();
    compiler.locals.extend(locals);
    let compiled = compile(compiler);
    compiler.locals.truncate(outer);
    compiled
}

fn bind(compiler: &mut Compiler<'_>, variable: &Expr, value: &Expr, body: &Expr) -> Checked {
    let value = compiler.expr(value)?;
    let body = scoped(compiler, std::slice::from_ref(variable), &[value.ty], |compiler| {
        compiler.expr(body)
    })?;
    Ok(Typed {
        node: Node::Bind([value.node, body.node].into()),
        ty: body.ty,
    })
}

/// Gathers any number of arguments into one list.
fn extreme(compiler: &mut Compiler<'_>, expr: &Expr, name: &str, args: &[Expr]) -> Checked {
    let mut common = Type::Unknown;
    let mut elements = Vec::new();
    for arg in args {
        let Typed { node, ty } = compiler.expr(arg)?;
        if !matches!(ty, Type::Int | Type::Uint | Type::Double) && !ty.is_dynamic() {
            return Err(error(
                arg,
                format!("{name}() takes numbers, but this argument is of type '{ty}'"),
            ));
        }
        common = common.join(&ty).unwrap_or(Type::Dyn);
        elements.push(Element {
            value: node,
            optional: false,
        });
    }
    calls::apply(
        compiler,
        expr,
        name,
        false,
        vec![Typed {
            node: Node::List(elements),
            ty: Type::list(common),
        }],
    )
}

fn has_value(compiler: &mut Compiler<'_>, expr: &Expr, target: &Expr) -> Checked {
    let target = compiler.expr(target)?;
    content(&target.ty).ok_or_else(|| no_overload(expr, "hasValue", true, [&target.ty]))?;
    Ok(Typed {
        node: Node::HasValue(target.node.into()),
        ty: Type::Bool,
    })
}

fn compile_fallback(compiler: &mut Compiler<'_>, expr: &Expr, name: &str, target: &Expr, fallback: &Expr) -> Checked {
    let target = compiler.expr(target)?;
    let fallback = compiler.expr(fallback)?;
    let first = content(&target.ty).map(|ty| if name == "or" { Type::optional(ty) } else { ty });
    let ty = first.and_then(|ty| ty.join(&fallback.ty));
    let ty = ty.ok_or_else(|| no_overload(expr, name, true, [&target.ty, &fallback.ty]))?;
    let parts = (target.node, fallback.node).into();
    Ok(Typed {
        node: if name == "or" {
            Node::Or(parts)
        } else {
            Node::OrValue(parts)
        },
        ty,
    })
}

fn and_then(
    compiler: &mut Compiler<'_>,
    expr: &Expr,
    name: &str,
    target: &Expr,
    variable: &Expr,
    body: &Expr,
) -> Checked {
    let target = compiler.expr(target)?;
    let inner = content(&target.ty).ok_or_else(|| no_overload(expr, name, true, [&target.ty]))?;
    let Typed { mut node, mut ty } = scoped(compiler, std::slice::from_ref(variable), &[inner], |compiler| {
        compiler.expr(body)
    })?;
    if name == "optMap" {
        (node, ty) = (Node::Present(node.into()), Type::optional(ty));
    }
    content(&ty).ok_or_else(|| mismatch(body, &Type::optional(ty.clone()), &ty))?;
    Ok(Typed {
        node: Node::AndThen((target.node, node).into()),
        ty,
    })
}

fn compile_comprehension(
    compiler: &mut Compiler<'_>,
    expr: &Expr,
    range_expr: &Expr,
    written: &Comprehension<'_>,
) -> Checked {
    let range = compiler.expr(range_expr)?;
    let pairs = written.variables.len() == 2;
    let types = variable_types(range_expr, &range.ty, pairs)?;
    let nodes = compiler.nodes;
    let (filter, body) = scoped(compiler, written.variables, &types, |compiler| {
        let filter = written
            .filter
            .map(|filter| compile_condition(compiler, filter))
            .transpose()?;
        Ok((filter, compiler.expr(written.body)?))
    })?;
    let [first, _] = types;
    let ty = result_type(expr, written, &range.ty, first, body.ty)?;
    let variable = written.variables.last().map_or(expr.span, |variable| variable.span);
    let iteration = |node: Node| watch::watched(node, compiler.site.as_ref(), variable, Role::Iteration);
    let (filter, body) = match filter {
        Some(filter) => (
            Some(iteration(filter)),
            watch::unwatched_if(body.node, |body| matches!(body, Node::Local(_))),
        ),
        None => (None, iteration(body.node)),
    };
    let plan = Loop {
        kind: written.kind,
        range: range.node,
        pairs,
        filter,
        body,
        cost: compiler.nodes - nodes,
    };
    Ok(Typed {
        node: Node::Loop(plan.into()),
        ty,
    })
}

fn compile_condition(compiler: &mut Compiler<'_>, expr: &Expr) -> Checked<Node> {
    let Typed { node, ty } = compiler.expr(expr)?;
    ty.join(&Type::Bool)
        .map(|_| node)
        .ok_or_else(|| mismatch(expr, &Type::Bool, &ty))
}

/// What an optional of this type holds.
fn content(ty: &Type) -> Option<Type> {
    match ty {
        Type::Optional(inner) => Some(Type::clone(inner)),
        _ => ty.is_dynamic().then_some(Type::Dyn),
    }
}

/// The types of a comprehension's first and second variable.
fn variable_types(expr: &Expr, range: &Type, pairs: bool) -> Checked<[Type; 2]> {
    Ok(match range {
        Type::List(element) => [
            if pairs { Type::Int } else { Type::clone(element) },
            Type::clone(element),
        ],
        Type::Map(entry) => [entry.0.clone(), entry.1.clone()],
        Type::Dyn | Type::Unknown => [Type::Dyn, Type::Dyn],
        other => {
            let rule = "cannot be range of a comprehension (must be list, map, or dynamic)";
            return Err(error(expr, format!("expression of type '{other}' {rule}")));
        }
    })
}

fn result_type(expr: &Expr, written: &Comprehension<'_>, range: &Type, first: Type, body: Type) -> Checked<Type> {
    let expect = |expected: Type| {
        expected
            .join(&body)
            .ok_or_else(|| mismatch(written.body, &expected, &body))
    };
    Ok(match written.kind {
        LoopKind::All | LoopKind::Every | LoopKind::Exists | LoopKind::ExistsOne => {
            expect(Type::Bool).map(|_| Type::Bool)?
        }
        LoopKind::Entries => expect(Type::map(Type::Unknown, Type::Unknown))?,
        LoopKind::List => Type::list(body),
        LoopKind::Map => Type::map(first, body),
        LoopKind::SortBy if matches!(range, Type::Map(_)) => {
            return Err(no_overload(expr, "sortBy", true, [range, &body]));
        }
        LoopKind::SortBy => Type::list(first),
    })
}
