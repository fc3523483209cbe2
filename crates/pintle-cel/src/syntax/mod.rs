//! The syntax tree. Macros stay as the calls that were written, and every node knows its text.

mod lexer;
mod parser;
mod quoted;

use pintle_value::Str;

pub use parser::parse;

/// A range of bytes in an expression's source.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    pub start: usize,
    pub end: usize,
}

impl Span {
    /// The text, or nothing if the span is not from `source`.
    pub fn text(self, source: &str) -> &str {
        source.get(self.start..self.end).unwrap_or_default()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Expr {
    /// Leaves out parentheses around the whole node.
    pub span: Span,
    pub kind: Kind,
    /// The offset of the operator, dot or opening bracket.
    pub(crate) pivot: usize,
    height: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    Literal(Literal),
    /// Keeps its leading dot, if it has one.
    Ident(Str),
    Select {
        operand: Box<Expr>,
        field: Str,
        optional: bool,
    },
    Index {
        operand: Box<Expr>,
        index: Box<Expr>,
        optional: bool,
    },
    Call {
        target: Option<Box<Expr>>,
        name: Str,
        args: Vec<Expr>,
    },
    Unary(Operator, Box<Expr>),
    Binary(Operator, Box<Expr>, Box<Expr>),
    Conditional(Box<Expr>, Box<Expr>, Box<Expr>),
    List(Vec<Item>),
    Map(Vec<(Expr, Item)>),
    Struct {
        name: Str,
        fields: Vec<Field>,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Literal {
    Null,
    Bool(bool),
    Int(i64),
    Uint(u64),
    Double(f64),
    String(Str),
    Bytes(Vec<u8>),
}

/// A list's element or a map's value; optional if it was written with `?`.
#[derive(Clone, Debug, PartialEq)]
pub struct Item {
    pub value: Expr,
    pub optional: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    pub name: Str,
    pub value: Expr,
    pub optional: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Or,
    And,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    In,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Not,
    Negate,
}

impl Operator {
    /// The name of the operator's function, as type errors give it.
    pub(crate) fn function(self) -> &'static str {
        match self {
            Self::Or => "_||_",
            Self::And => "_&&_",
            Self::Equal => "_==_",
            Self::NotEqual => "_!=_",
            Self::Less => "_<_",
            Self::LessOrEqual => "_<=_",
            Self::Greater => "_>_",
            Self::GreaterOrEqual => "_>=_",
            Self::In => "@in",
            Self::Add => "_+_",
            Self::Subtract => "_-_",
            Self::Multiply => "_*_",
            Self::Divide => "_/_",
            Self::Remainder => "_%_",
            Self::Not => "!_",
            Self::Negate => "-_",
        }
    }
}

impl Expr {
    /// The direct subexpressions, in source order.
    pub fn children(&self) -> Vec<&Expr> {
        match &self.kind {
            Kind::Literal(_) | Kind::Ident(_) => Vec::new(),
            Kind::Select { operand, .. } | Kind::Unary(_, operand) => vec![operand],
            Kind::Index {
                operand: left,
                index: right,
                ..
            }
            | Kind::Binary(_, left, right) => vec![left, right],
            Kind::Call { target, args, .. } => target.as_deref().into_iter().chain(args).collect(),
            Kind::Conditional(condition, then, otherwise) => vec![condition, then, otherwise],
            Kind::List(items) => items.iter().map(|item| &item.value).collect(),
            Kind::Map(entries) => entries.iter().flat_map(|(key, item)| [key, &item.value]).collect(),
            Kind::Struct { fields, .. } => fields.iter().map(|field| &field.value).collect(),
        }
    }

    /// The names along a chain of selections: `object.?spec['x']` gives `object`, `spec`, `x`.
    pub fn path(&self) -> Option<Vec<&str>> {
        let (operand, last) = match &self.kind {
            Kind::Ident(name) => return Some(vec![name]),
            Kind::Select { operand, field, .. } => (operand, field.as_str()),
            Kind::Index { operand, index, .. } => (operand, index.as_string()?),
            _ => return None,
        };
        let mut path = operand.path()?;
        path.push(last);
        Some(path)
    }

    /// The library, the function and the arguments of a call such as `resource.Get(..)` or `.resource.Get(..)`.
    pub fn library_call(&self) -> Option<(&str, &str, &[Self])> {
        let Kind::Call {
            target: Some(target),
            name,
            args,
        } = &self.kind
        else {
            return None;
        };
        let Kind::Ident(library) = &target.kind else {
            return None;
        };
        Some((library.trim_start_matches('.'), name, args))
    }

    pub(crate) fn as_string(&self) -> Option<&str> {
        match &self.kind {
            Kind::Literal(Literal::String(text)) => Some(text),
            _ => None,
        }
    }

    /// The dotted name, if the node is nothing but identifiers and plain dots.
    pub(crate) fn qualified_name(&self) -> Option<String> {
        match &self.kind {
            Kind::Ident(name) => Some(name.to_string()),
            Kind::Select {
                operand,
                field,
                optional: false,
            } => Some(operand.qualified_name()? + "." + field),
            _ => None,
        }
    }
}

/// Replaces each outermost node for which `replace` gives text, and keeps the rest of `source` byte for byte.
/// `expr` must have been parsed from `source`.
pub fn rewrite(source: &str, expr: &Expr, replace: &mut dyn FnMut(&Expr) -> Option<String>) -> String {
    let mut rewritten = String::with_capacity(source.len());
    let mut copied = 0;
    let mut pending = vec![expr];
    while let Some(node) = pending.pop() {
        match replace(node) {
            Some(text) => {
                rewritten.push_str(
                    Span {
                        start: copied,
                        end: node.span.start,
                    }
                    .text(source),
                );
                rewritten.push_str(&text);
                copied = node.span.end;
            }
            None => pending.extend(node.children().into_iter().rev()),
        }
    }
    rewritten
        + Span {
            start: copied,
            end: source.len(),
        }
        .text(source)
}

/// Whether the word cannot name a variable.
pub(crate) fn is_keyword(word: &str) -> bool {
    const KEYWORDS: [&str; 21] = [
        "true",
        "false",
        "null",
        "in",
        "as",
        "break",
        "const",
        "continue",
        "else",
        "for",
        "function",
        "if",
        "import",
        "let",
        "loop",
        "package",
        "namespace",
        "return",
        "var",
        "void",
        "while",
    ];
    KEYWORDS.contains(&word)
}
