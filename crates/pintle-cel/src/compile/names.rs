//! What a name means: a macro's variable, a declared variable, a group's member or a type.

use pintle_value::{Str, Value};

use super::{Checked, Compiler, Typed, error};
use crate::env::Declaration;
use crate::library::{self, Check};
use crate::program::{Element, Invocation, Node};
use crate::syntax::{Expr, Kind};
use crate::val::{Constant, Opaque, TYPE_NAMES, Val};
use crate::{CompileError, Libraries, Program, Type, limits};

const REQUEST_RESOURCE: &str = "authorizer.requestResource";

pub(super) fn identifier(compiler: &mut Compiler<'_>, expr: &Expr, name: &str) -> Checked {
    if let Some(depth) = find_local(compiler, name)
        && let Some((_, ty)) = compiler.locals.iter().nth_back(depth)
    {
        compiler.unknowns += 1;
        return Ok(Typed {
            node: Node::Local(depth),
            ty: ty.clone(),
        });
    }
    compile_global(compiler, expr, name)?.ok_or_else(|| {
        let declared = compiler.env.declarations.iter().map(|(name, _)| name);
        let known = compiler.locals.iter().map(|(name, _)| name).chain(declared);
        undeclared(compiler, expr, name)
            .suggesting(name, known.map(Str::as_str))
            .into()
    })
}

pub(super) fn undeclared(compiler: &Compiler<'_>, expr: &Expr, name: &str) -> CompileError {
    *error(
        expr,
        format!(
            "undeclared reference to '{name}' (in container '{}')",
            compiler.env.container
        ),
    )
}

fn find_local(compiler: &Compiler<'_>, name: &str) -> Option<usize> {
    compiler.locals.iter().rev().position(|(local, _)| local == name)
}

/// What a selection means if it is really a name with dots in it, such as `net.IP`.
pub(super) fn dotted(compiler: &mut Compiler<'_>, expr: &Expr) -> Checked<Option<Typed>> {
    let mut root = expr;
    while let Kind::Select { operand, .. } = &root.kind {
        root = operand;
    }
    let Kind::Ident(root) = &root.kind else { return Ok(None) };
    // Nearly every selection is ruled out here, without building its name.
    let declared = compiler.env.declarations.iter().map(|(name, _)| name.as_str());
    let mut names = declared.chain(TYPE_NAMES).chain([REQUEST_RESOURCE]);
    let plausible = !compiler.env.container.is_empty()
        || names.any(|name| {
            name.strip_prefix(root.trim_start_matches('.'))
                .is_some_and(|rest| rest.starts_with('.'))
        });
    match (plausible && find_local(compiler, root).is_none())
        .then(|| expr.qualified_name())
        .flatten()
    {
        Some(name) => compile_global(compiler, expr, &name),
        None => Ok(None),
    }
}

fn compile_global(compiler: &mut Compiler<'_>, expr: &Expr, name: &str) -> Checked<Option<Typed>> {
    let (name, mut container) = match name.strip_prefix('.') {
        Some(rooted) => (rooted, ""),
        None => (name, compiler.env.container.as_str()),
    };
    while !container.is_empty() {
        if let Some(found) = compile_declared(compiler, expr, &format!("{container}.{name}"))? {
            return Ok(Some(found));
        }
        container = container.rsplit_once('.').map_or("", |(outer, _)| outer);
    }
    compile_declared(compiler, expr, name)
}

fn compile_declared(compiler: &mut Compiler<'_>, expr: &Expr, name: &str) -> Checked<Option<Typed>> {
    match compiler.env.find(name) {
        Some(Declaration::Input(slot, ty)) => {
            compiler.unknowns += 1;
            compiler.needs.inputs.push((*slot, None));
            Ok(Some(Typed {
                node: Node::Input(*slot, name.into()),
                ty: ty.clone(),
            }))
        }
        Some(Declaration::Group(members)) => whole_group(compiler, expr, members).map(Some),
        None => built_in(compiler, expr, name),
    }
}

fn built_in(compiler: &mut Compiler<'_>, expr: &Expr, name: &str) -> Checked<Option<Typed>> {
    let authorizer = compiler.has(Libraries::AUTHORIZER);
    Ok(match name {
        "authorizer" if authorizer => {
            let constant = Constant::Own(Opaque::Check(Check::default()).into());
            Some(Typed::constant(constant, Type::Opaque("authorization.Authorizer")))
        }
        REQUEST_RESOURCE if authorizer => compile_declared(compiler, expr, "request")?.map(|request| {
            let call = Invocation {
                name: "authorizer",
                candidates: vec![library::request_check],
                args: vec![request.node],
            };
            Typed {
                node: Node::Call(call.into()),
                ty: Type::Opaque("authorization.ResourceCheck"),
            }
        }),
        _ => TYPE_NAMES
            .into_iter()
            .find(|known| *known == name)
            .map(|name| Typed::constant(Constant::Plain(Val::Type(name)), Type::Type)),
    })
}

/// The members of the group that `expr` names, if it names one.
pub(super) fn group<'e>(compiler: &Compiler<'e>, expr: &Expr) -> Option<&'e [(Str, Program)]> {
    let Kind::Ident(name) = &expr.kind else { return None };
    match compiler.env.find(name) {
        Some(Declaration::Group(members)) if find_local(compiler, name).is_none() => Some(members),
        _ => None,
    }
}

/// Selects from a group without evaluating its other members.
pub(super) fn member_of(
    compiler: &mut Compiler<'_>,
    expr: &Expr,
    members: &[(Str, Program)],
    name: &str,
    optional: bool,
) -> Checked {
    let Some((_, program)) = members.iter().find(|(known, _)| known == name) else {
        return Err(undefined_field(
            expr,
            name,
            members.iter().map(|(known, _)| known.as_str()),
        ));
    };
    let node = compile_member(compiler, expr, name, program)?;
    let ty = program.result_type().clone();
    Ok(if optional {
        Typed {
            node: Node::Present(node.into()),
            ty: Type::optional(ty),
        }
    } else {
        Typed { node, ty }
    })
}

fn compile_member(compiler: &mut Compiler<'_>, expr: &Expr, name: &str, program: &Program) -> Checked<Node> {
    let needs = &program.0.needs;
    compiler.needs.depth = compiler.needs.depth.max(compiler.depth + needs.depth);
    if compiler.needs.depth > limits::DEPTH_WITH_VARIABLES {
        let limit = limits::DEPTH_WITH_VARIABLES;
        return Err(error(
            expr,
            format!("the expression and its variables nest deeper than the limit of {limit}"),
        ));
    }
    if let Node::Constant(constant) = &program.0.root {
        return Ok(Node::Constant(constant.clone()));
    }
    compiler.unknowns += 1;
    compiler.needs.reads |= needs.reads;
    compiler.needs.inputs.extend(needs.inputs.iter().cloned());
    Ok(Node::Lazy(name.into(), program.clone()))
}

fn whole_group(compiler: &mut Compiler<'_>, expr: &Expr, members: &[(Str, Program)]) -> Checked {
    let mut entries = Vec::new();
    for (name, program) in members {
        let key = Node::Constant(Constant::Document(Value::String(name.clone())));
        entries.push((
            key,
            Element {
                value: compile_member(compiler, expr, name, program)?,
                optional: false,
            },
        ));
    }
    Ok(Typed {
        node: Node::Map { entries, strict: false },
        ty: Type::map(Type::String, Type::Dyn),
    })
}

pub(super) fn undefined_field<'n>(expr: &Expr, name: &str, known: impl Iterator<Item = &'n str>) -> Box<CompileError> {
    error(expr, format!("undefined field '{name}'"))
        .suggesting(name, known)
        .into()
}
