//! Follows CEL through its selections, variables and comprehensions.

use std::ops::Range;

use pintle_cel::syntax::{self, Expr, Field, Kind, Literal, Operator};
use pintle_offline::Types;
use pintle_policy::cel::Body;
use pintle_policy::{Entry, Program};
use pintle_value::{Path, Str, Value, format_str};

use super::guards::CEL_HINT;
use super::{Findings, Shape, UnknownFields, patch, select};

/// The fields of a policy that hold CEL.
const EXPRESSIONS: [&str; 3] = ["expression", "messageExpression", "valueExpression"];

/// The macros whose first arguments name variables.
const BINDERS: &str = "all exists exists_one existsOne filter map sortBy optMap optFlatMap bind transformList \
                       transformMap transformMapEntry";

/// In a policy with targets, `object` is the trigger to some expressions and a target to others.
pub(super) fn with_targets(object: Shape, entry: &Entry, types: &Types) -> Shape {
    let Program::Cel(program) = &entry.rule.program else {
        return object;
    };
    match &program.body {
        Body::MutateExisting(_, targets) if targets.expression.is_some() => Shape::any(),
        Body::MutateExisting(_, targets) if !targets.implicit => targets
            .rules
            .iter()
            .map(|rule| Shape::of(&rule.types, types))
            .chain([object])
            .collect(),
        _ => object,
    }
}

/// Checks every expression beneath a `spec`, or beneath a rule's `validate.cel`.
pub(super) fn check(spec: &Value, at: &Path, object: &Shape, found: &mut Findings) {
    let names = ["object", "oldObject", "request.object", "request.oldObject"];
    let mut walk = Walk {
        object,
        names: names.map(|name| (name.into(), object.clone())).into(),
        found: Vec::new(),
        reads: Vec::new(),
        tested: Vec::new(),
    };
    for (index, variable) in spec["variables"].items().iter().enumerate() {
        let shape = walk.text(
            variable["expression"].text(),
            &at.key("variables").index(index).key("expression"),
            found,
        );
        walk.names
            .push((format_str!("variables.{}", variable["name"].text()), shape));
    }
    walk.beneath(spec, at, found);
}

struct Walk<'a> {
    object: &'a Shape,
    /// The names in scope. A later one shadows an earlier one.
    names: Vec<(Str, Shape)>,
    found: UnknownFields,
    /// The names that may be missing where they are read, and those that are tested for.
    reads: Vec<(Range<usize>, Str)>,
    tested: Vec<Str>,
}

impl Walk<'_> {
    fn beneath(&mut self, value: &Value, at: &Path, found: &mut Findings) {
        for (index, item) in value.items().iter().enumerate() {
            self.beneath(item, &at.index(index), found);
        }
        for (key, member) in value.entries().filter(|(key, _)| *key != "variables") {
            match member.as_str() {
                Some(text) if EXPRESSIONS.contains(&key.as_str()) => drop(self.text(text, &at.key(key.clone()), found)),
                Some(_) => {}
                None => self.beneath(member, &at.key(key.clone()), found),
            }
        }
    }

    fn text(&mut self, source: &str, at: &Path, found: &mut Findings) -> Shape {
        let shape = syntax::parse(source).map_or_else(|_| Shape::any(), |tree| self.node(&tree, source));
        found.add(at, 0, std::mem::take(&mut self.found));
        found.add_reads(at, 0, std::mem::take(&mut self.reads), CEL_HINT);
        found.guards.tested.extend(self.tested.drain(..));
        shape
    }

    /// `node` selects the field.
    fn select(&mut self, node: &Expr, shape: &Shape, field: &str, span: Range<usize>) -> Shape {
        if is_optional(node) {
            self.tested.push(field.into());
        } else if shape.often_lacks(field) {
            self.reads.push((span.clone(), field.into()));
        }
        select(shape, field, span, &mut self.found)
    }

    fn node(&mut self, node: &Expr, source: &str) -> Shape {
        let name = node.path().filter(|path| path.len() <= 2).map(|path| path.join("."));
        if let Some((_, shape)) = self
            .names
            .iter()
            .rfind(|(known, _)| Some(known.as_str()) == name.as_deref())
        {
            return shape.clone();
        }
        self.tested.extend(tested_name(node).map(Str::new));
        match &node.kind {
            // A name with two underscores may be the escaped form of another.
            Kind::Select { operand, field, .. } if !field.contains("__") => {
                let span = node.span.end.saturating_sub(field.len())..node.span.end;
                let shape = self.node(operand, source);
                self.select(node, &shape, field, span)
            }
            Kind::Index { operand, index, .. } => match (self.node(operand, source), &index.kind) {
                (shape, Kind::Literal(Literal::String(key))) => {
                    self.select(node, &shape, key, index.span.start..index.span.end)
                }
                (shape, _) => {
                    self.node(index, source);
                    if shape.is_list() { shape.items() } else { Shape::any() }
                }
            },
            Kind::Call {
                target: Some(target),
                name,
                args,
            } => self.method(target, name, args, source),
            Kind::Call {
                target: None,
                name,
                args,
            } if name == "dyn" => self.union(args, source),
            Kind::Binary(Operator::Add, left, right) => self.union([&**left, &**right], source),
            Kind::Conditional(condition, then, otherwise) => {
                self.node(condition, source);
                self.union([&**then, &**otherwise], source)
            }
            Kind::List(items) => self.union(items.iter().map(|item| &item.value), source).listed(),
            Kind::Map(entries) if entries.is_empty() => Shape::default(),
            Kind::Literal(_) => Shape::default(),
            other => {
                if let Kind::Struct { name, fields } = other {
                    self.patch(name, fields, source);
                }
                self.union(node.children(), source);
                Shape::any()
            }
        }
    }

    fn union<'a>(&mut self, nodes: impl IntoIterator<Item = &'a Expr>, source: &str) -> Shape {
        nodes.into_iter().map(|node| self.node(node, source)).collect()
    }

    fn method(&mut self, target: &Expr, name: &str, args: &[Expr], source: &str) -> Shape {
        let target = self.node(target, source);
        let outer = self.names.len();
        let binds = BINDERS.split_whitespace().any(|binder| binder == name);
        let variables = args
            .split_last()
            .map_or(&[][..], |(_, leading)| leading)
            .iter()
            .map_while(|arg| match &arg.kind {
                Kind::Ident(variable) if binds => Some(variable),
                _ => None,
            });
        let variables: Vec<_> = variables.collect();
        let is_over_items = variables.len() == 1 && !["bind", "optMap", "optFlatMap"].contains(&name);
        let bound = if is_over_items { target.items() } else { Shape::any() };
        self.names
            .extend(variables.iter().map(|variable| (Str::clone(variable), bound.clone())));
        let results: Vec<_> = args
            .iter()
            .skip(variables.len())
            .map(|arg| self.node(arg, source))
            .collect();
        self.names.truncate(outer);
        match name {
            "filter" | "sortBy" | "value" => target,
            "or" | "orValue" => results.into_iter().chain([target]).collect(),
            "map" => results.into_iter().next_back().unwrap_or_default().listed(),
            _ => Shape::any(),
        }
    }

    /// Checks the fields of an `Object.spec{...}`, and the fixed pointers of a `JSONPatch{...}`.
    fn patch(&mut self, name: &str, fields: &[Field], source: &str) {
        let mut words = name.split('.');
        let shape = match words.next() {
            Some("Object") => words.fold(self.object.clone(), |shape, word| {
                shape.field(word).unwrap_or_default().flattened()
            }),
            _ => Shape::default(),
        };
        for Field { name: field, value, .. } in fields.iter().filter(|field| !field.name.contains("__")) {
            let start = source
                .get(..value.span.start)
                .and_then(|before| before.rfind(field.as_str()))
                .unwrap_or(0);
            select(&shape, field, start..start + field.len(), &mut self.found);
            if let ("JSONPatch", "path" | "from", Kind::Literal(Literal::String(text))) = (name, &**field, &value.kind)
            {
                patch::pointer(text, value.span.start + 1, self.object, &mut self.found);
            }
        }
    }
}

/// Once a chain of selections is optional, so is the rest of it.
fn is_optional(node: &Expr) -> bool {
    match &node.kind {
        Kind::Select { operand, optional, .. } | Kind::Index { operand, optional, .. } => {
            *optional || is_optional(operand)
        }
        _ => false,
    }
}

/// The name in `has(a.name)`, `'name' in a` or `key == 'name'`.
fn tested_name(node: &Expr) -> Option<&str> {
    let tested = match &node.kind {
        Kind::Call {
            target: None,
            name,
            args,
        } if name == "has" => args.first()?,
        Kind::Binary(Operator::In, key, _) | Kind::Binary(Operator::Equal, _, key)
            if matches!(key.kind, Kind::Literal(_)) =>
        {
            key
        }
        _ => return None,
    };
    match &tested.kind {
        Kind::Select { field: name, .. } | Kind::Literal(Literal::String(name)) => Some(name),
        _ => None,
    }
}
