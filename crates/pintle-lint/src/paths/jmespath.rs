//! Follows JMESPath through its projections, filters and pipes.

use std::ops::Range;

use pintle_jmespath::Expression;
use pintle_jmespath::ast::{Kind, Node};
use pintle_policy::classic::written;
use pintle_value::Str;

use super::{Shape, UnknownFields, select};

/// The variables at one place in a rule.
#[derive(Clone)]
pub(super) struct Scope {
    /// `request.object` and `request.oldObject`.
    pub(super) object: Shape,
    /// The other names in scope. A later one shadows an earlier one.
    pub(super) names: Vec<(Str, Shape)>,
}

/// What `@` is.
#[derive(Clone)]
enum Current {
    Variables,
    Request,
    Value(Shape),
}

impl Current {
    fn shape(self) -> Shape {
        if let Self::Value(shape) = self {
            shape
        } else {
            Shape::any()
        }
    }
}

impl Scope {
    /// The shape of the result, and the fields on the way that are absent.
    pub(super) fn follow(&self, expression: &Expression) -> (Shape, UnknownFields) {
        let mut found = UnknownFields::new();
        (
            self.node(expression.ast(), &Current::Variables, &mut found).shape(),
            found,
        )
    }

    /// The fields that may be missing, if the expression is a plain path. Any other makes null of what is missing.
    pub(super) fn fallible_reads(&self, node: &Node) -> Option<Vec<(Range<usize>, Str)>> {
        let Kind::Child(pair) = &node.kind else {
            return matches!(node.kind, Kind::Field(_)).then(Vec::new);
        };
        let mut reads = self.fallible_reads(pair.left())?;
        let Kind::Field(name) = &pair.right().kind else {
            return None;
        };
        let parent = self
            .node(pair.left(), &Current::Variables, &mut UnknownFields::new())
            .shape();
        if parent.often_lacks(name) && !written::is_masked(name) {
            reads.push((pair.right().span.clone(), name.clone()));
        }
        Some(reads)
    }

    fn node(&self, node: &Node, current: &Current, found: &mut UnknownFields) -> Current {
        let mut on = |node, current: &Current| self.node(node, current, found);
        Current::Value(match &node.kind {
            Kind::Current | Kind::Identity | Kind::Slice(_) => return current.clone(),
            Kind::Field(name) => return self.field(name, node, current, found),
            Kind::Child(pair) | Kind::Pipe(pair) => {
                let left = on(pair.left(), current);
                return on(pair.right(), &left);
            }
            Kind::Index(_) => current.clone().shape().items(),
            Kind::Or(pair) => pair.0.iter().map(|node| on(node, current).shape()).collect(),
            Kind::List(nodes) => nodes
                .iter()
                .map(|node| on(node, current).shape())
                .collect::<Shape>()
                .listed(),
            Kind::Flatten(list) => on(list, current).shape().items().flattened().listed(),
            Kind::Projection(pair) => {
                let item = Current::Value(on(pair.left(), current).shape().items());
                on(pair.right(), &item).shape().listed()
            }
            Kind::Filter(nodes) => {
                let [list, each, condition] = &**nodes;
                let item = Current::Value(on(list, current).shape().items());
                on(condition, &item);
                on(each, &item).shape().listed()
            }
            Kind::ValueProjection(pair) => {
                on(pair.left(), current);
                Shape::any()
            }
            // A default such as `[]` or `''` has no fields to offer.
            Kind::Literal(value) if value.items().is_empty() && value.entries().len() == 0 => Shape::default(),
            // A function applies a reference to values of its own choice.
            Kind::Reference(_) => Shape::any(),
            other => {
                other.children().iter().for_each(|child| drop(on(child, current)));
                Shape::any()
            }
        })
    }

    fn field(&self, name: &str, node: &Node, current: &Current, found: &mut UnknownFields) -> Current {
        Current::Value(match (current, name) {
            // Keys that are never there are how policies commonly write null.
            (_, "" | "null") => Shape::default(),
            (Current::Variables, "request") => return Current::Request,
            (Current::Variables, _) => {
                let defined = self.names.iter().rfind(|(known, _)| known == name);
                defined.map_or_else(Shape::any, |(_, shape)| shape.clone())
            }
            (Current::Request, "object" | "oldObject") => self.object.clone(),
            (Current::Value(shape), _) if !written::is_masked(name) => select(shape, name, node.span.clone(), found),
            _ => Shape::any(),
        })
    }
}

/// Every field that an expression names, and every string in it.
pub(super) fn names(node: &Node) -> Vec<Str> {
    match &node.kind {
        Kind::Field(name) => vec![name.clone()],
        Kind::Literal(value) => vec![value.text().into()],
        other => other.children().iter().flat_map(names).collect(),
    }
}
