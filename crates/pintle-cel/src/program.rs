//! A compiled expression: the tree that the evaluator walks.

use std::fmt;
use std::sync::Arc;

use pintle_value::Str;

use crate::library::Run;
use crate::val::Constant;
use crate::watch::Watch;
use crate::{Error, Reads, Slot, Type};

/// A compiled expression. Cloning is O(1).
#[derive(Clone)]
pub struct Program(pub(crate) Arc<Compiled>);

pub(crate) struct Compiled {
    pub source: Box<str>,
    pub root: Node,
    pub ty: Type,
    pub needs: Needs,
}

/// What a program takes to run, including what the variables that it reads take.
#[derive(Default)]
pub(crate) struct Needs {
    /// Each variable that is read, with the field that is selected from it, if that is known.
    pub inputs: Vec<(Slot, Option<Str>)>,
    pub reads: Reads,
    /// Levels of recursion.
    pub depth: usize,
}

impl Program {
    pub fn source(&self) -> &str {
        &self.0.source
    }

    pub fn result_type(&self) -> &Type {
        &self.0.ty
    }

    /// Whether the program may read the variable, itself or through a group's member.
    pub fn uses(&self, slot: Slot) -> bool {
        self.0.needs.inputs.iter().any(|(used, _)| *used == slot)
    }

    /// Whether the program may read that field of the variable, which it does if it uses the variable whole.
    pub fn uses_field(&self, slot: Slot, field: &str) -> bool {
        self.0
            .needs
            .inputs
            .iter()
            .any(|(used, name)| *used == slot && name.as_ref().is_none_or(|name| name == field))
    }

    pub fn reads(&self) -> Reads {
        self.0.needs.reads
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Program").field(&self.source()).finish()
    }
}

pub(crate) enum Node {
    Constant(Constant),
    Input(Slot, Str),
    /// A group's member.
    Lazy(Str, Program),
    /// A macro's variable, counted from the innermost.
    Local(usize),
    Access(Box<Access>),
    /// `optional.of(x)`.
    Present(Box<Node>),
    /// `x.hasValue()`, and `has(x.y)` as `x.?y.hasValue()`.
    HasValue(Box<Node>),
    /// `x.or(y)`.
    Or(Box<(Node, Node)>),
    /// `x.orValue(y)`.
    OrValue(Box<(Node, Node)>),
    /// `x.optFlatMap(v, y)`.
    AndThen(Box<(Node, Node)>),
    /// `cel.bind(v, x, y)`.
    Bind(Box<[Node; 2]>),
    Not(Box<Node>),
    /// A run of `||`, which the first true term decides, or of `&&`, which the first false one does.
    Logic {
        decisive: bool,
        terms: Vec<Node>,
    },
    Conditional(Box<[Node; 3]>),
    Equals(Box<[Node; 2]>),
    Call(Box<Invocation>),
    List(Vec<Element>),
    Map {
        entries: Vec<(Node, Element)>,
        strict: bool,
    },
    Loop(Box<Loop>),
    Fail(Box<Error>),
    Watched(Box<Watch>),
}

/// A chain of selections and indexings, such as `a.b.?c[0]`.
pub(crate) struct Access {
    pub root: Node,
    pub steps: Vec<Step>,
    /// Whether an optional step on a scalar is an error, rather than absent.
    pub strict: bool,
}

pub(crate) struct Step {
    pub key: Key,
    pub optional: bool,
}

pub(crate) enum Key {
    Field(Box<str>),
    /// A field such as `x__dash__y`, and the name that it stands for.
    Escaped(Box<(String, String)>),
    Computed(Box<Node>),
}

pub(crate) struct Invocation {
    pub name: &'static str,
    /// The functions that the types allow, to be tried in order.
    pub candidates: Vec<Run>,
    pub args: Vec<Node>,
}

/// A member of a list or map literal. An optional one is left out when it has no value.
pub(crate) struct Element {
    pub value: Node,
    pub optional: bool,
}

/// A comprehension.
pub(crate) struct Loop {
    pub kind: LoopKind,
    pub range: Node,
    /// Whether it binds an index or key as well as a value.
    pub pairs: bool,
    pub filter: Option<Node>,
    pub body: Node,
    /// What one turn is charged.
    pub cost: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum LoopKind {
    All,
    /// `All` in a watched program, which goes on to show the turns after the one that decides it.
    Every,
    Exists,
    ExistsOne,
    /// Collects the body's values.
    List,
    /// Keeps each key, with the body's value.
    Map,
    /// Merges the maps that the body gives.
    Entries,
    /// Orders the range by the body's values.
    SortBy,
}
