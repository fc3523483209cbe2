//! The syntax tree. Its `Display` draws the tree; the source is kept by [`crate::Expression`].

use std::sync::Arc;

use pintle_value::regex::Regex;
use pintle_value::{Str, Value};

use crate::{Function, Span};

#[derive(Debug)]
pub struct Node {
    pub kind: Kind,
    pub span: Span,
    /// The height of this subtree. The parser bounds it, so walking a tree by recursion is safe.
    pub(crate) height: usize,
}

/// Two operands.
#[derive(Debug)]
pub struct Pair(pub Box<[Node; 2]>);

impl Pair {
    pub fn left(&self) -> &Node {
        let [left, _] = &*self.0;
        left
    }

    pub fn right(&self) -> &Node {
        let [_, right] = &*self.0;
        right
    }
}

impl From<[Node; 2]> for Pair {
    fn from(nodes: [Node; 2]) -> Self {
        Self(nodes.into())
    }
}

#[derive(Debug)]
pub enum Kind {
    /// `@`.
    Current,
    /// The `@` that is implied, as on both sides of a bare `[*]`.
    Identity,
    Field(Str),
    Index(i64),
    Slice(Slice),
    Literal(Value),
    /// `left.right` or `left[0]`.
    Child(Pair),
    Pipe(Pair),
    Or(Pair),
    And(Pair),
    Not(Box<Node>),
    Compare(Comparator, Pair),
    Flatten(Box<Node>),
    /// `array[*].each`.
    Projection(Pair),
    /// `object.*.each`.
    ValueProjection(Pair),
    /// `array[?condition].each`, in the order array, each, condition.
    Filter(Box<[Node; 3]>),
    List(Vec<Node>),
    Hash(Vec<Str>, Vec<Node>),
    Call(Call),
    /// `&node`.
    Reference(Box<Node>),
    /// `$`, in assertions.
    Root,
    /// `$name`, in assertions.
    Variable(Str),
    /// `let $name = value in body`, in assertions: a value for each name, then the body.
    Let(Vec<Str>, Vec<Node>),
    /// `left + right` and the like, in assertions.
    Arithmetic(Operator, Pair),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slice {
    pub start: Option<i64>,
    pub stop: Option<i64>,
    /// Never zero.
    pub step: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparator {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    FloorDivide,
    Modulo,
}

/// A call with the right number of arguments.
#[derive(Debug)]
pub struct Call {
    pub function: &'static Function,
    pub arguments: Vec<Node>,
    /// The function's regex argument, if that is a valid constant.
    pub(crate) regex: Option<Arc<Regex>>,
}

impl Kind {
    pub fn children(&self) -> &[Node] {
        match self {
            Self::Current | Self::Identity | Self::Root | Self::Variable(_) => &[],
            Self::Field(_) | Self::Index(_) | Self::Slice(_) | Self::Literal(_) => &[],
            Self::Not(node) | Self::Flatten(node) | Self::Reference(node) => std::slice::from_ref(node),
            Self::Child(pair) | Self::Pipe(pair) | Self::Or(pair) | Self::And(pair) => &*pair.0,
            Self::Compare(_, pair) | Self::Arithmetic(_, pair) => &*pair.0,
            Self::Projection(pair) | Self::ValueProjection(pair) => &*pair.0,
            Self::Filter(nodes) => &**nodes,
            Self::List(nodes) | Self::Hash(_, nodes) | Self::Let(_, nodes) => nodes,
            Self::Call(call) => &call.arguments,
        }
    }
}

impl Slice {
    /// The positions that the slice picks from `length` items.
    pub(crate) fn positions(self, length: usize) -> impl Iterator<Item = usize> {
        let length = length as i64;
        let step = self.step.unwrap_or(1);
        let (first, last) = if step > 0 { (0, length) } else { (length - 1, -1) };
        let bound = |given: Option<i64>, default: i64| {
            given.map_or(default, |at| {
                if at < 0 { at + length } else { at }.clamp(first.min(last), first.max(last))
            })
        };
        let stop = bound(self.stop, last);
        std::iter::successors(Some(bound(self.start, first)), move |at| at.checked_add(step))
            .take_while(move |at| if step > 0 { *at < stop } else { *at > stop })
            .map(|at| at as usize)
    }
}
