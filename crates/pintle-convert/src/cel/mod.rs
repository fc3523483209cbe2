//! The CEL tree that rules are compiled to.
//!
//! Every node is made by [`Expr::new`], which simplifies it. A simplification keeps the value, and keeps an error
//! wherever CEL's own rules would, except that it may drop an operand that the result does not depend on. A caller that
//! needs such an operand's error asks for it with [`Expr::failing_with`].

mod build;
mod errors;
mod layout;
mod logic;
mod loops;
mod naming;
mod print;
mod repeats;
mod simplify;
pub(crate) mod source;

use std::rc::Rc;
use std::sync::atomic::{AtomicUsize, Ordering};

use pintle_value::{Str, Value};

pub(crate) use print::Printer;
pub(crate) use repeats::Repeats;

#[derive(Clone, Debug)]
pub(crate) struct Expr(Rc<Node>);

#[derive(Debug)]
struct Node {
    op: Op,
    args: Vec<Expr>,
    /// The number of nodes, with shared ones counted each time.
    size: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Op {
    Literal(Value),
    Ident(&'static str),
    /// `object`, once so many of the policy's mutations have run.
    Mutated(usize),
    Var(Var),
    /// One of the policy's `variables`, with its value as the argument.
    Named(Str),
    /// CEL that the policy's author wrote, with the arguments in some places.
    Source(Str),
    /// An operand and a key or index.
    Select(Access),
    /// Whether an operand has a key.
    Has,
    /// The keys of a map, as a list.
    Keys,
    Call(Call),
    Not,
    Binary(&'static str),
    And,
    Or,
    /// `+` on strings or lists.
    Concat,
    If,
    List,
    /// Keys and values, in turn.
    Map,
    /// A `JSONPatch` with these fields.
    Patch(&'static [&'static str]),
    /// A list, a filter and a body.
    Loop(Loop),
}

/// What is known of whether a selected field is there.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Access {
    /// The schema or a guard says that it is.
    Present,
    /// It need not be, and the error is meant.
    Strict,
    /// It need not be, and whoever uses the value has yet to say what that means.
    Unchecked,
    /// It need not be, and the selection gives an optional.
    Optional,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Call {
    pub(crate) name: &'static str,
    /// Whether the first argument is the receiver.
    pub(crate) is_method: bool,
    pub(crate) can_fail: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Loop {
    pub(crate) kind: LoopKind,
    pub(crate) item: Var,
    pub(crate) index: Option<Var>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum LoopKind {
    All,
    Exists,
    Map,
    /// Merges the maps that the body gives. It needs an index, or over a map its key.
    Entries,
}

/// A loop's variable. Each is distinct from all others, and gets its name when it is printed.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Var {
    id: usize,
    hint: Str,
}

impl Var {
    pub(crate) fn new(hint: impl Into<Str>) -> Self {
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        Self {
            id: NEXT.fetch_add(1, Ordering::Relaxed),
            hint: hint.into(),
        }
    }

    pub(crate) fn expr(&self) -> Expr {
        Expr::raw(Op::Var(self.clone()), Vec::new())
    }
}

impl PartialEq for Expr {
    fn eq(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.0, &other.0) || (self.size() == other.size() && self.parts() == other.parts())
    }
}

impl Expr {
    pub(crate) fn new(op: Op, args: Vec<Self>) -> Self {
        simplify::simplify(&op, &args).unwrap_or_else(|| Self::raw(op, args))
    }

    fn raw(op: Op, args: Vec<Self>) -> Self {
        let size = args.iter().map(Self::size).fold(1, usize::saturating_add);
        Self(Rc::new(Node { op, args, size }))
    }

    pub(crate) fn parts(&self) -> (&Op, &[Self]) {
        (&self.0.op, &self.0.args)
    }

    pub(crate) fn size(&self) -> usize {
        self.0.size
    }

    pub(crate) fn constant(&self) -> Option<&Value> {
        if let Op::Literal(value) = &self.0.op {
            Some(value)
        } else {
            None
        }
    }

    pub(crate) fn as_bool(&self) -> Option<bool> {
        self.constant()?.as_bool()
    }

    pub(crate) fn as_str(&self) -> Option<&str> {
        self.constant()?.as_str()
    }

    pub(crate) fn is(&self, truth: bool) -> bool {
        self.as_bool() == Some(truth)
    }

    /// The operands of `&&`, or else the expression itself.
    pub(crate) fn conjuncts(&self) -> &[Self] {
        if self.0.op == Op::And {
            &self.0.args
        } else {
            std::slice::from_ref(self)
        }
    }

    pub(crate) fn is_empty_list(&self) -> bool {
        self.constant()
            .and_then(Value::as_array)
            .is_some_and(|items| items.is_empty())
    }

    /// Whether the test holds for any node, those in the values of `variables` included.
    pub(crate) fn any(&self, test: &dyn Fn(&Self) -> bool) -> bool {
        test(self) || self.0.args.iter().any(|arg| arg.any(test))
    }

    /// Whether it reads from the API server, a registry or the global context.
    pub(crate) fn has_look_up(&self) -> bool {
        let is_look_up = |call: &Call| {
            ["resource.", "image.", "globalContext."]
                .iter()
                .any(|it| call.name.starts_with(it))
        };
        self.any(&|node| matches!(&node.0.op, Op::Call(call) if is_look_up(call)))
    }

    /// Whether it calls a function such as `resource.Get` or `json.marshal`, which only a policy engine has.
    pub(crate) fn needs_engine(&self) -> bool {
        self.any(&|node| matches!(&node.0.op, Op::Call(call) if call.name.contains('.')))
    }

    /// Whether it reads a variable such as `oldObject`.
    pub(crate) fn reads(&self, name: &str) -> bool {
        self.any(&|node| matches!(node.0.op, Op::Ident(own) if own == name))
    }

    pub(crate) fn uses(&self, var: &Var) -> bool {
        self.any(&|node| matches!(&node.0.op, Op::Var(other) if other == var))
    }

    /// Whether it reads the variable of a loop around it.
    pub(crate) fn uses_outer_variable(&self) -> bool {
        fn uses_outer_variable(node: &Expr, bound: &[&Var]) -> bool {
            match node.parts() {
                (Op::Var(var), _) => !bound.contains(&var),
                (Op::Loop(Loop { item, index, .. }), args) => {
                    let bound: Vec<_> = bound.iter().copied().chain([item]).chain(index).collect();
                    args.iter().any(|arg| uses_outer_variable(arg, &bound))
                }
                (_, args) => args.iter().any(|arg| uses_outer_variable(arg, bound)),
            }
        }
        uses_outer_variable(self, &[])
    }

    /// Replaces each outermost node for which `replacement` gives another.
    pub(crate) fn replace(&self, replacement: &dyn Fn(&Self) -> Option<Self>) -> Self {
        replacement(self).unwrap_or_else(|| self.map_args(&|arg| arg.replace(replacement)))
    }

    /// The same operation on other arguments.
    pub(crate) fn map_args(&self, change: &dyn Fn(&Self) -> Self) -> Self {
        let args: Vec<_> = self.0.args.iter().map(change).collect();
        let is_same = args
            .iter()
            .zip(&self.0.args)
            .all(|(new, old)| Rc::ptr_eq(&new.0, &old.0));
        if is_same {
            self.clone()
        } else {
            Self::new(self.0.op.clone(), args)
        }
    }

    pub(crate) fn substitute(&self, var: &Var, value: &Self) -> Self {
        self.replace(&|node| match &node.0.op {
            Op::Var(other) if other == var => Some(value.clone()),
            _ => None,
        })
    }

    /// With the values of `variables` in their places, for where a policy cannot read them.
    pub(crate) fn inlined(&self) -> Self {
        self.replace(&|node| match node.parts() {
            (Op::Named(_), [value]) => Some(value.inlined()),
            _ => None,
        })
    }
}
