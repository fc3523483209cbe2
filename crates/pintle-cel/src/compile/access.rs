//! Selection and indexing. A chain of them becomes one node.

use super::names::{self, undefined_field};
use super::{Checked, Compiler, Typed, error, no_overload};
use crate::program::{Access, Key, Node, Step};
use crate::syntax::Expr;
use crate::{Libraries, Type, watch};

pub(super) fn select(compiler: &mut Compiler<'_>, expr: &Expr, operand: &Expr, field: &str, optional: bool) -> Checked {
    if let Some(members) = names::group(compiler, operand) {
        return names::member_of(compiler, expr, members, field, optional);
    }
    if !optional && let Some(named) = names::dotted(compiler, expr)? {
        return Ok(named);
    }
    let operand = compiler.expr(operand)?;
    select_field(compiler, expr, operand, field, optional)
}

fn select_field(compiler: &mut Compiler<'_>, expr: &Expr, operand: Typed, field: &str, optional: bool) -> Checked {
    let unescaped = unescape(field);
    let name = unescaped.as_deref().unwrap_or(field);
    let ty = match without_optional(&operand.ty) {
        Type::Dyn | Type::Unknown | Type::Object(_, None) => Type::Dyn,
        Type::Map(entry) => entry.1.clone(),
        Type::Object(_, Some(fields)) => match fields.iter().find(|(known, _)| known == name) {
            Some((_, ty)) => ty.clone(),
            None => {
                return Err(undefined_field(
                    expr,
                    field,
                    fields.iter().map(|(known, _)| known.as_str()),
                ));
            }
        },
        other => return Err(error(expr, format!("type '{other}' does not support field selection"))),
    };
    let key = unescaped.map_or_else(
        || Key::Field(field.into()),
        |name| Key::Escaped((field.to_owned(), name).into()),
    );
    Ok(extend(compiler, operand, Step { key, optional }, ty))
}

pub(super) fn index(compiler: &mut Compiler<'_>, expr: &Expr, operand: &Expr, index: &Expr, optional: bool) -> Checked {
    if let (Some(members), Some(name)) = (names::group(compiler, operand), index.as_string()) {
        return names::member_of(compiler, expr, members, name, optional);
    }
    let operand = compiler.expr(operand)?;
    let key = compiler.expr(index)?;
    let ty = match without_optional(&operand.ty) {
        Type::Dyn | Type::Unknown => Type::Dyn,
        Type::List(element) if key.ty.join(&Type::Int).is_some() => Type::clone(element),
        Type::Map(entry) if key.ty.join(&entry.0).is_some() => entry.1.clone(),
        _ => {
            return Err(no_overload(
                expr,
                if optional { "_[?_]" } else { "_[_]" },
                false,
                [&operand.ty, &key.ty],
            ));
        }
    };
    let key = index
        .as_string()
        .map_or_else(|| Key::Computed(key.node.into()), |name| Key::Field(name.into()));
    Ok(extend(compiler, operand, Step { key, optional }, ty))
}

/// Adds a step that gives a `ty` to the chain that `operand` is, or starts one.
fn extend(compiler: &mut Compiler<'_>, operand: Typed, step: Step, ty: Type) -> Typed {
    let operand = Typed {
        node: watch::unwatched_if(operand.node, watch::is_selection),
        ..operand
    };
    // The variable was the last one compiled, since a constant key reads none.
    if let (Node::Input(..), Key::Field(name), Some((_, field))) =
        (&operand.node, &step.key, compiler.needs.inputs.last_mut())
    {
        *field = Some(name.as_ref().into());
    }
    let ty = if step.optional || matches!(operand.ty, Type::Optional(_)) {
        Type::optional(ty)
    } else {
        ty
    };
    let mut access = match operand.node {
        Node::Access(access) => access,
        root => Box::new(Access {
            root,
            steps: Vec::new(),
            strict: compiler.has(Libraries::SPECIFICATION),
        }),
    };
    access.steps.push(step);
    Typed {
        node: Node::Access(access),
        ty,
    }
}

fn without_optional(ty: &Type) -> &Type {
    match ty {
        Type::Optional(inner) => inner,
        plain => plain,
    }
}

/// The property that a name in Kubernetes' escaped spelling stands for: `a__dash__b` for `a-b`, `__if__` for `if`.
pub(super) fn unescape(name: &str) -> Option<String> {
    const ESCAPES: [(&str, &str); 4] = [
        ("__dot__", "."),
        ("__dash__", "-"),
        ("__slash__", "/"),
        ("__underscores__", "__"),
    ];
    if !name.contains("__") {
        return None;
    }
    let unescaped = ESCAPES
        .iter()
        .fold(name.to_owned(), |name, (escape, meaning)| name.replace(escape, meaning));
    let keyword = name
        .strip_prefix("__")
        .and_then(|name| name.strip_suffix("__"))
        .filter(|word| crate::syntax::is_keyword(word));
    keyword.map(str::to_owned).or((unescaped != name).then_some(unescaped))
}
