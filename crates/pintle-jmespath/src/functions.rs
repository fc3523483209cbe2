//! The table of functions. Each entry holds its signature, its code and its user documentation.

mod arguments;
mod arithmetic;
mod assertion;
mod data;
mod encoding;
mod matching;
mod standard;
mod text;
mod time;
mod types;

use std::fmt;

use pintle_value::{Str, Value};

use self::arguments::Arguments;
pub(crate) use self::arguments::invoke;
pub(crate) use self::arithmetic::calculate;
use self::types::Type;
use crate::ast::{Call, Kind, Node};
use crate::{Dialect, Error, SyntaxErrorKind};

/// The functions of both dialects, under the headings of the reference page.
pub(crate) static GROUPS: [(&str, &[Function]); 7] = [
    ("Standard functions", standard::FUNCTIONS),
    ("Text", text::FUNCTIONS),
    ("Matching", matching::FUNCTIONS),
    ("Arithmetic", arithmetic::FUNCTIONS),
    ("Data", data::FUNCTIONS),
    ("Encoding", encoding::FUNCTIONS),
    ("Time", time::FUNCTIONS),
];
pub(crate) use self::assertion::FUNCTIONS as ASSERTION_FUNCTIONS;

type Body = fn(&Arguments) -> Result<Value, Error>;

/// A function that expressions can call. `Display` gives its signature.
pub struct Function {
    pub name: &'static str,
    /// What it does, as Markdown on one line.
    pub doc: &'static str,
    /// An expression that calls it, and the result as JSON.
    pub example: (&'static str, &'static str),
    parameters: &'static [Type],
    returns: Type,
    body: Body,
}

/// Every function that variables can call.
pub fn functions() -> impl Iterator<Item = &'static Function> {
    GROUPS.iter().flat_map(|(_, group)| *group)
}

impl Function {
    /// `body` may rely on the number and the types of its arguments.
    const fn new(name: &'static str, parameters: &'static [Type], returns: Type, body: Body) -> Self {
        Self {
            name,
            doc: "",
            example: ("", ""),
            parameters,
            returns,
            body,
        }
    }

    const fn doc(self, doc: &'static str) -> Self {
        Self { doc, ..self }
    }

    const fn example(self, expression: &'static str, result: &'static str) -> Self {
        Self {
            example: (expression, result),
            ..self
        }
    }

    /// Whether JMESPath's specification defines it, and Kyverno leaves it as it is.
    pub fn is_standard(&self) -> bool {
        standard::FUNCTIONS.iter().any(|function| function.name == self.name)
    }

    /// The type of the argument at `position`, from 0.
    pub(crate) fn parameter(&self, position: usize) -> Type {
        self.parameters
            .get(position)
            .or(self.parameters.last())
            .copied()
            .unwrap_or(types::ANY)
    }

    fn accepts(&self, count: usize) -> bool {
        let required = self
            .parameters
            .iter()
            .filter(|parameter| !parameter.has(types::OPTIONAL))
            .count();
        count >= required && (count <= self.parameters.len() || self.parameter(count).has(types::REPEATED))
    }
}

impl fmt::Display for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parameters: Vec<_> = self
            .parameters
            .iter()
            .map(|parameter| format!("{parameter:#}"))
            .collect();
        write!(f, "{}({}) {}", self.name, parameters.join(", "), self.returns)
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

/// Resolves a call at compile time.
pub(crate) fn bind(name: &Str, arguments: Vec<Node>, dialect: Dialect) -> Result<Call, SyntaxErrorKind> {
    let extra = if dialect == Dialect::Assertion {
        ASSERTION_FUNCTIONS
    } else {
        &[]
    };
    let known = || extra.iter().chain(functions());
    let Some(function) = known().find(|function| function.name == name) else {
        let scored = known().map(|function| {
            (
                strsim::normalized_damerau_levenshtein(name, function.name),
                function.name,
            )
        });
        let nearest = scored
            .filter(|(score, _)| *score >= 0.6)
            .max_by(|a, b| a.0.total_cmp(&b.0));
        return Err(SyntaxErrorKind::UnknownFunction {
            name: name.clone(),
            nearest: nearest.map(|(_, name)| name),
        });
    };
    if !function.accepts(arguments.len()) {
        return Err(SyntaxErrorKind::Arity {
            function,
            found: arguments.len(),
        });
    }
    let regex = match arguments.first().map(|argument| &argument.kind) {
        Some(Kind::Literal(Value::String(pattern))) if function.parameter(0).has(types::IS_REGEX) => {
            matching::compile(pattern).ok()
        }
        _ => None,
    };
    Ok(Call {
        function,
        arguments,
        regex,
    })
}

/// A computed number, as an integer if it is one.
fn number(number: f64) -> Value {
    if number.fract() == 0.0 && number.abs() < 9e18 {
        Value::Int(number as i64)
    } else {
        Value::Float(number)
    }
}
