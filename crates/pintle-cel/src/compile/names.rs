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

impl<'e> Compiler<'e> {
    pub(super) fn identifier(&mut self, expr: &Expr, name: &str) -> Checked {
        if let Some(depth) = self.local(name)
            && let Some((_, ty)) = self.locals.iter().nth_back(depth)
        {
            self.unknowns += 1;
            return Ok(Typed {
                node: Node::Local(depth),
                ty: ty.clone(),
            });
        }
        self.global(expr, name)?.ok_or_else(|| {
            let declared = self.env.declarations.iter().map(|(name, _)| name);
            let known = self.locals.iter().map(|(name, _)| name).chain(declared);
            self.undeclared(expr, name)
                .suggesting(name, known.map(Str::as_str))
                .into()
        })
    }

    pub(super) fn undeclared(&self, expr: &Expr, name: &str) -> CompileError {
        *error(
            expr,
            format!(
                "undeclared reference to '{name}' (in container '{}')",
                self.env.container
            ),
        )
    }

    fn local(&self, name: &str) -> Option<usize> {
        self.locals.iter().rev().position(|(local, _)| local == name)
    }

    /// What a selection means if it is really a name with dots in it, such as `net.IP`.
    pub(super) fn dotted(&mut self, expr: &Expr) -> Checked<Option<Typed>> {
        let mut root = expr;
        while let Kind::Select { operand, .. } = &root.kind {
            root = operand;
        }
        let Kind::Ident(root) = &root.kind else { return Ok(None) };
        // Nearly every selection is ruled out here, without building its name.
        let declared = self.env.declarations.iter().map(|(name, _)| name.as_str());
        let mut names = declared.chain(TYPE_NAMES).chain([REQUEST_RESOURCE]);
        let plausible = !self.env.container.is_empty()
            || names.any(|name| {
                name.strip_prefix(root.trim_start_matches('.'))
                    .is_some_and(|rest| rest.starts_with('.'))
            });
        match (plausible && self.local(root).is_none())
            .then(|| expr.qualified_name())
            .flatten()
        {
            Some(name) => self.global(expr, &name),
            None => Ok(None),
        }
    }

    fn global(&mut self, expr: &Expr, name: &str) -> Checked<Option<Typed>> {
        let (name, mut container) = match name.strip_prefix('.') {
            Some(rooted) => (rooted, ""),
            None => (name, self.env.container.as_str()),
        };
        while !container.is_empty() {
            if let Some(found) = self.declared(expr, &format!("{container}.{name}"))? {
                return Ok(Some(found));
            }
            container = container.rsplit_once('.').map_or("", |(outer, _)| outer);
        }
        self.declared(expr, name)
    }

    fn declared(&mut self, expr: &Expr, name: &str) -> Checked<Option<Typed>> {
        match self.env.find(name) {
            Some(Declaration::Input(slot, ty)) => {
                self.unknowns += 1;
                self.needs.inputs.push((*slot, None));
                Ok(Some(Typed {
                    node: Node::Input(*slot, name.into()),
                    ty: ty.clone(),
                }))
            }
            Some(Declaration::Group(members)) => self.whole_group(expr, members).map(Some),
            None => self.built_in(expr, name),
        }
    }

    fn built_in(&mut self, expr: &Expr, name: &str) -> Checked<Option<Typed>> {
        let authorizer = self.has(Libraries::AUTHORIZER);
        Ok(match name {
            "authorizer" if authorizer => {
                let constant = Constant::Own(Opaque::Check(Check::default()).into());
                Some(Typed::constant(constant, Type::Opaque("authorization.Authorizer")))
            }
            REQUEST_RESOURCE if authorizer => self.declared(expr, "request")?.map(|request| {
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
    pub(super) fn group(&self, expr: &Expr) -> Option<&'e [(Str, Program)]> {
        let Kind::Ident(name) = &expr.kind else { return None };
        match self.env.find(name) {
            Some(Declaration::Group(members)) if self.local(name).is_none() => Some(members),
            _ => None,
        }
    }

    /// Selects from a group without evaluating its other members.
    pub(super) fn member_of(&mut self, expr: &Expr, members: &[(Str, Program)], name: &str, optional: bool) -> Checked {
        let Some((_, program)) = members.iter().find(|(known, _)| known == name) else {
            return Err(undefined_field(
                expr,
                name,
                members.iter().map(|(known, _)| known.as_str()),
            ));
        };
        let node = self.member(expr, name, program)?;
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

    fn member(&mut self, expr: &Expr, name: &str, program: &Program) -> Checked<Node> {
        let needs = &program.0.needs;
        self.needs.depth = self.needs.depth.max(self.depth + needs.depth);
        if self.needs.depth > limits::DEPTH_WITH_VARIABLES {
            let limit = limits::DEPTH_WITH_VARIABLES;
            return Err(error(
                expr,
                format!("the expression and its variables nest deeper than the limit of {limit}"),
            ));
        }
        if let Node::Constant(constant) = &program.0.root {
            return Ok(Node::Constant(constant.clone()));
        }
        self.unknowns += 1;
        self.needs.reads |= needs.reads;
        self.needs.inputs.extend(needs.inputs.iter().cloned());
        Ok(Node::Lazy(name.into(), program.clone()))
    }

    fn whole_group(&mut self, expr: &Expr, members: &[(Str, Program)]) -> Checked {
        let mut entries = Vec::new();
        for (name, program) in members {
            let key = Node::Constant(Constant::Document(Value::String(name.clone())));
            entries.push((
                key,
                Element {
                    value: self.member(expr, name, program)?,
                    optional: false,
                },
            ));
        }
        Ok(Typed {
            node: Node::Map { entries, strict: false },
            ty: Type::map(Type::String, Type::Dyn),
        })
    }
}

pub(super) fn undefined_field<'n>(expr: &Expr, name: &str, known: impl Iterator<Item = &'n str>) -> Box<CompileError> {
    error(expr, format!("undefined field '{name}'"))
        .suggesting(name, known)
        .into()
}
