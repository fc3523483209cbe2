//! One pass from the syntax tree to a program: it resolves names, checks types, expands macros and folds constants.

mod access;
mod calls;
mod literals;
mod macros;
mod names;

use std::sync::Arc;

use pintle_value::Str;

use crate::eval::{self, Scope};
use crate::program::{Compiled, Needs, Node};
use crate::syntax::{self, Expr, Kind};
use crate::val::{Constant, convert};
use crate::watch::{self, Role, Site};
use crate::{Activation, Arena, CompileError, Env, Error, Libraries, Offline, Program, Type};

/// What folding may cost in one expression. Whatever is left unfolded is computed at run time.
const FOLDING_BUDGET: isize = 200_000;

/// Boxed, to keep the frames of the recursion small.
type Checked<T = Typed> = Result<T, Box<CompileError>>;

struct Typed {
    node: Node,
    ty: Type,
}

impl Typed {
    fn constant(constant: Constant, ty: Type) -> Self {
        Self {
            node: Node::Constant(constant),
            ty,
        }
    }
}

pub(crate) fn program(env: &Env, source: &str) -> Result<Program, CompileError> {
    let expr = syntax::parse(source)?;
    let mut compiler = Compiler {
        env,
        locals: Vec::new(),
        needs: Needs::default(),
        depth: 0,
        nodes: 0,
        unknowns: 0,
        folding: FOLDING_BUDGET,
        site: env.watched.clone().map(|place| {
            Arc::new(Site {
                place,
                source: source.into(),
            })
        }),
    };
    let Typed { node, ty } = compiler.expr(&expr).map_err(|error| *error)?;
    let node = watch::watched(node, compiler.site.as_ref(), expr.span, Role::Whole);
    let mut needs = compiler.needs;
    needs.inputs.sort_unstable_by(|a, b| (a.0.0, &a.1).cmp(&(b.0.0, &b.1)));
    needs.inputs.dedup();
    let ty = ty.map_leaves(&|leaf| if leaf.is_dynamic() { Type::Dyn } else { leaf.clone() });
    Ok(Program(Arc::new(Compiled {
        source: source.into(),
        root: node,
        ty,
        needs,
    })))
}

struct Compiler<'e> {
    env: &'e Env,
    /// The macros' variables in scope, innermost last.
    locals: Vec<(Str, Type)>,
    needs: Needs,
    depth: usize,
    /// How many nodes have been compiled.
    nodes: usize,
    /// How many nodes have been compiled whose value is known only at run time.
    unknowns: usize,
    folding: isize,
    /// Set if the program is to be watched.
    site: Option<Arc<Site>>,
}

impl Compiler<'_> {
    fn has(&self, libraries: Libraries) -> bool {
        self.env.libraries.contains(libraries)
    }

    fn expr(&mut self, expr: &Expr) -> Checked {
        let unknowns = self.unknowns;
        self.nodes += 1;
        self.depth += 1;
        self.needs.depth = self.needs.depth.max(self.depth);
        let checked = self.unfolded(expr);
        self.depth -= 1;
        self.finish(expr, checked, self.unknowns == unknowns)
    }

    fn unfolded(&mut self, expr: &Expr) -> Checked {
        match &expr.kind {
            Kind::Literal(literal) => Ok(literals::scalar(literal)),
            Kind::Ident(name) => names::identifier(self, expr, name),
            Kind::Select {
                operand,
                field,
                optional,
            } => access::select(self, expr, operand, field, *optional),
            Kind::Index {
                operand,
                index,
                optional,
            } => access::index(self, expr, operand, index, *optional),
            Kind::Call { target, name, args } => calls::compile(self, expr, target.as_deref(), name, args),
            Kind::Unary(operator, operand) => calls::operation(self, expr, *operator, &[operand]),
            Kind::Binary(operator, left, right) => calls::operation(self, expr, *operator, &[left, right]),
            Kind::Conditional(condition, then, otherwise) => {
                calls::conditional(self, expr, [condition, then, otherwise])
            }
            Kind::List(items) => literals::list(self, items, self.has(Libraries::MIXED_LITERALS)),
            Kind::Map(entries) => literals::map(self, entries),
            Kind::Struct { name, fields } => literals::message(self, expr, name, fields),
        }
    }

    fn finish(&mut self, expr: &Expr, checked: Checked, constant: bool) -> Checked {
        let unchecked = self.has(Libraries::UNCHECKED);
        let Typed { node, ty } = match checked {
            Err(error) if unchecked => Typed {
                node: Node::Fail(Error::Invalid(error.message).into()),
                ty: Type::Dyn,
            },
            checked => checked?,
        };
        let node = if constant { self.fold(node) } else { node };
        let node = watch::watched(node, self.site.as_ref(), expr.span, Role::Other);
        Ok(Typed {
            node,
            ty: if unchecked { Type::Dyn } else { ty.bounded() },
        })
    }

    /// A node that fails stays as it is: its error may never be reached, or may be absorbed.
    fn fold(&mut self, node: Node) -> Node {
        if matches!(node, Node::Constant(_)) || self.folding < 0 {
            return node;
        }
        let arena = Arena::new();
        let activation = Activation::with_budget(&arena, &Offline, self.folding);
        let folded = eval::value(&activation, &node, &Scope::OUTERMOST)
            .ok()
            .and_then(|value| convert::to_constant(value, &activation));
        self.folding = activation.budget();
        match folded {
            Some(constant) if self.folding >= 0 => Node::Constant(constant),
            _ => node,
        }
    }
}

fn error(expr: &Expr, message: String) -> Box<CompileError> {
    CompileError::new(expr.span, message).with_caret(expr.pivot).into()
}

fn mismatch(expr: &Expr, expected: &Type, found: &Type) -> Box<CompileError> {
    error(expr, format!("expected type '{expected}' but found '{found}'"))
}

fn no_overload<'t>(
    expr: &Expr,
    name: &str,
    member: bool,
    types: impl IntoIterator<Item = &'t Type>,
) -> Box<CompileError> {
    let mut types = types.into_iter().map(Type::to_string);
    let receiver = if member {
        types.next().unwrap_or_default() + "."
    } else {
        String::new()
    };
    let types = types.collect::<Vec<_>>().join(", ");
    error(
        expr,
        format!("found no matching overload for '{name}' applied to '{receiver}({types})'"),
    )
}
