//! Draws a syntax tree with the node names and layout of `kyverno jp parse`.

use std::fmt::{self, Display, Formatter};

use crate::ast::{Comparator, Kind, Node};

impl Display for Node {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        draw(f, self, 0)
    }
}

fn draw(f: &mut Formatter<'_>, node: &Node, indent: usize) -> fmt::Result {
    let (name, value) = label(&node.kind);
    let children = node.kind.children();
    open(f, name, value, !children.is_empty(), indent)?;
    if let Kind::Hash(keys, _) = &node.kind {
        for (key, child) in keys.iter().zip(children) {
            open(f, "KeyValPair", Some(format!("{key:?}")), true, indent + 4)?;
            draw(f, child, indent + 8)?;
            writeln!(f, "{:indent$}    }}", "")?;
        }
    } else {
        children.iter().try_for_each(|child| draw(f, child, indent + 4))?;
    }
    writeln!(f, "{:indent$}}}", "")
}

fn open(f: &mut Formatter<'_>, name: &str, value: Option<String>, has_children: bool, indent: usize) -> fmt::Result {
    writeln!(f, "{:indent$}AST{name} {{", "")?;
    if let Some(value) = value {
        writeln!(f, "{:indent$}  value: {value}", "")?;
    }
    if has_children {
        writeln!(f, "{:indent$}  children: {{", "")
    } else {
        Ok(())
    }
}

fn label(kind: &Kind) -> (&'static str, Option<String>) {
    match kind {
        Kind::Current => ("CurrentNode", None),
        Kind::Identity => ("Identity", None),
        Kind::Field(name) => ("Field", Some(format!("{name:?}"))),
        Kind::Index(index) => ("Index", Some(index.to_string())),
        Kind::Slice(slice) => {
            let parts =
                [slice.start, slice.stop, slice.step].map(|part| part.map(|n| n.to_string()).unwrap_or_default());
            ("Slice", Some(parts.join(":")))
        }
        Kind::Literal(value) => ("Literal", Some(value.to_string())),
        Kind::Child(pair) if matches!(pair.right().kind, Kind::Index(_) | Kind::Slice(_)) => ("IndexExpression", None),
        Kind::Child(_) => ("Subexpression", None),
        Kind::Pipe(_) => ("Pipe", None),
        Kind::Or(_) => ("OrExpression", None),
        Kind::And(_) => ("AndExpression", None),
        Kind::Not(_) => ("NotExpression", None),
        Kind::Compare(comparator, _) => ("Comparator", Some(token_name(*comparator).into())),
        Kind::Flatten(_) => ("Flatten", None),
        Kind::Projection(_) => ("Projection", None),
        Kind::ValueProjection(_) => ("ValueProjection", None),
        Kind::Filter(_) => ("FilterProjection", None),
        Kind::List(_) => ("MultiSelectList", None),
        Kind::Hash(..) => ("MultiSelectHash", None),
        Kind::Call(call) => ("FunctionExpression", Some(format!("{:?}", call.function.name))),
        Kind::Reference(_) => ("ExpRef", None),
        Kind::Root => ("RootNode", None),
        Kind::Variable(name) => ("Variable", Some(format!("{name:?}"))),
        Kind::Let(names, _) => ("LetExpression", Some(format!("{names:?}"))),
        Kind::Arithmetic(operator, _) => ("ArithmeticExpression", Some(format!("{operator:?}"))),
    }
}

fn token_name(comparator: Comparator) -> &'static str {
    match comparator {
        Comparator::Equal => "tEQ",
        Comparator::NotEqual => "tNE",
        Comparator::Less => "tLT",
        Comparator::LessOrEqual => "tLTE",
        Comparator::Greater => "tGT",
        Comparator::GreaterOrEqual => "tGTE",
    }
}
