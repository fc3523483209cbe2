//! Reads from CEL's syntax trees the kinds that they name.

use std::cell::Cell;
use std::collections::HashMap;

use pintle_cel::syntax::{self, Expr, Kind, Literal, Operator};
use pintle_value::{Path, Str, Value};

use crate::matcher::TypePattern;

/// Variables can refer to one another many times over. What takes more steps than this to follow is unknown.
const MAX_STEPS: usize = 256;

pub(super) fn nodes(trees: &[(Path, Expr)]) -> impl Iterator<Item = (&Path, &Expr)> {
    let mut pending: Vec<_> = trees.iter().rev().map(|(at, tree)| (at, tree)).collect();
    std::iter::from_fn(move || {
        let (at, node) = pending.pop()?;
        pending.extend(node.children().into_iter().rev().map(|child| (at, child)));
        Some((at, node))
    })
}

pub(super) fn is_name(node: &Expr, name: &str) -> bool {
    matches!(&node.kind, Kind::Ident(written) if written.trim_start_matches('.') == name)
}

/// Whether a macro may have a variable of this name.
pub(super) fn is_bound(trees: &[(Path, Expr)], name: &str) -> bool {
    nodes(trees)
        .any(|(_, node)| matches!(&node.kind, Kind::Call { args, .. } if args.iter().any(|it| is_name(it, name))))
}

/// Works out types from literals, through the policy's variables.
pub(super) struct Reader {
    /// `None` for a name that is defined twice.
    variables: HashMap<Str, Option<Expr>>,
    steps: Cell<usize>,
}

impl Reader {
    pub(super) fn new(document: &Value, trees: &[(Path, Expr)]) -> Self {
        let mut variables = HashMap::new();
        // A macro's own variable of this name would hide the policy's.
        if !is_bound(trees, "variables") {
            for variable in document["spec"]["variables"].items() {
                let tree = syntax::parse(variable["expression"].text()).ok();
                variables
                    .entry(variable["name"].text().into())
                    .and_modify(|first| *first = None)
                    .or_insert(tree);
            }
        }
        Self {
            variables,
            steps: Cell::new(0),
        }
    }

    /// The type that the arguments of `resource.Get` or `resource.List` name.
    pub(super) fn looked_up(&self, args: &[Expr]) -> TypePattern {
        self.steps.set(0);
        self.resource(args).unwrap_or_else(TypePattern::any)
    }

    /// The types of the objects that an expression gives.
    pub(super) fn types(&self, node: &Expr) -> Vec<TypePattern> {
        self.steps.set(0);
        self.objects(node).unwrap_or_else(|| vec![TypePattern::any()])
    }

    /// What a node stands for, past `dyn()` and variables.
    fn definition<'a>(&'a self, node: &'a Expr) -> Option<&'a Expr> {
        if self.steps.replace(self.steps.get() + 1) > MAX_STEPS {
            return None;
        }
        match &node.kind {
            Kind::Call {
                target: None,
                name,
                args,
            } if name == "dyn" => self.definition(args.first()?),
            Kind::Select { operand, field, .. } if is_name(operand, "variables") => {
                self.definition(self.variables.get(field)?.as_ref()?)
            }
            _ => Some(node),
        }
    }

    fn text<'a>(&'a self, node: &'a Expr) -> Option<&'a str> {
        if let Kind::Literal(Literal::String(text)) = &self.definition(node)?.kind {
            Some(text)
        } else {
            None
        }
    }

    fn resource(&self, args: &[Expr]) -> Option<TypePattern> {
        match (self.definition(args.first()?)?.library_call(), args) {
            (Some(("resource", "ToGVR" | "toGVR", [api_version, kind])), _) => {
                Some(TypePattern::kind(self.text(api_version)?, self.text(kind)?))
            }
            (None, [api_version, resource, ..]) => {
                Some(TypePattern::plural(self.text(api_version)?, self.text(resource)?))
            }
            _ => None,
        }
    }

    fn objects(&self, node: &Expr) -> Option<Vec<TypePattern>> {
        let node = self.definition(node)?;
        let all = |nodes: &[&Expr]| {
            Some(
                nodes
                    .iter()
                    .map(|it| self.objects(it))
                    .collect::<Option<Vec<_>>>()?
                    .concat(),
            )
        };
        if let Some(("resource", "Get" | "get" | "List" | "list", args)) = node.library_call() {
            // A subresource answers with another kind, or with anything at all.
            return self
                .resource(args)
                .filter(|types| types.subresource.as_str().is_empty())
                .map(|types| vec![types]);
        }
        match &node.kind {
            Kind::List(_) | Kind::Binary(Operator::Add, ..) => all(&node.children()),
            Kind::Conditional(_, then, otherwise) => all(&[then, otherwise]),
            Kind::Select { operand, field, .. } if field == "items" => {
                match self.definition(operand)?.library_call()? {
                    ("resource", "List" | "list", _) => self.objects(operand),
                    _ => None,
                }
            }
            Kind::Call {
                target: Some(list),
                name,
                ..
            } if name == "filter" => self.objects(list),
            Kind::Call {
                target: Some(_),
                name,
                args,
            } if name == "map" => self.objects(args.last()?),
            Kind::Map(entries) => {
                let keys: Vec<_> = entries.iter().map(|(key, _)| self.text(key)).collect::<Option<_>>()?;
                let field = |name: &str| {
                    let mut values = keys.iter().zip(entries).filter(|(key, _)| **key == name);
                    let (_, (_, only)) = values.next()?;
                    if values.next().is_some() {
                        None
                    } else {
                        self.text(&only.value)
                    }
                };
                (!keys.contains(&"items")).then_some(vec![TypePattern::kind(field("apiVersion")?, field("kind")?)])
            }
            _ => None,
        }
    }
}
