//! Selection and indexing. A chain of them becomes one node.

use super::names::undefined_field;
use super::{Checked, Compiler, Typed, error, no_overload};
use crate::program::{Access, Key, Node, Step};
use crate::syntax::Expr;
use crate::{Libraries, Type};

impl Compiler<'_> {
    pub(super) fn select(&mut self, expr: &Expr, operand: &Expr, field: &str, optional: bool) -> Checked {
        if let Some(members) = self.group(operand) {
            return self.member_of(expr, members, field, optional);
        }
        if !optional && let Some(named) = self.dotted(expr)? {
            return Ok(named);
        }
        let operand = self.expr(operand)?;
        self.field(expr, operand, field, optional)
    }

    fn field(&mut self, expr: &Expr, operand: Typed, field: &str, optional: bool) -> Checked {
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
        Ok(self.extend(operand, Step { key, optional }, ty))
    }

    pub(super) fn index(&mut self, expr: &Expr, operand: &Expr, index: &Expr, optional: bool) -> Checked {
        if let (Some(members), Some(name)) = (self.group(operand), index.as_string()) {
            return self.member_of(expr, members, name, optional);
        }
        let operand = self.expr(operand)?;
        let key = self.expr(index)?;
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
        Ok(self.extend(operand, Step { key, optional }, ty))
    }

    /// Adds a step that gives a `ty` to the chain that `operand` is, or starts one.
    fn extend(&mut self, operand: Typed, step: Step, ty: Type) -> Typed {
        let operand = Typed {
            node: operand.node.unwatched_if(Node::is_selection),
            ..operand
        };
        // The variable was the last one compiled, since a constant key reads none.
        if let (Node::Input(..), Key::Field(name), Some((_, field))) =
            (&operand.node, &step.key, self.needs.inputs.last_mut())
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
                strict: self.has(Libraries::SPECIFICATION),
            }),
        };
        access.steps.push(step);
        Typed {
            node: Node::Access(access),
            ty,
        }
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
