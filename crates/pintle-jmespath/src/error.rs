use pintle_value::Str;

use crate::{Function, LoadError, Span};

/// Why an expression does not compile, and where.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{kind}")]
pub struct SyntaxError {
    pub kind: SyntaxErrorKind,
    pub span: Span,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum SyntaxErrorKind {
    #[error("SyntaxError: unexpected character {0:?}")]
    Character(char),
    #[error("SyntaxError: unclosed delimiter: {0}")]
    Unclosed(char),
    #[error("SyntaxError: invalid JSON: {0}")]
    Json(String),
    #[error("SyntaxError: expected {expected}, found `{found}`")]
    Unexpected { expected: &'static str, found: Str },
    #[error("SyntaxError: incomplete expression, expected {0}")]
    Incomplete(&'static str),
    #[error("SyntaxError: the step of a slice cannot be 0")]
    ZeroStep,
    #[error("SyntaxError: the expression is nested more than {0} levels deep")]
    TooDeep(usize),
    #[error("unknown function: {name}")]
    UnknownFunction { name: Str, nearest: Option<&'static str> },
    #[error("incorrect number of arguments for {}: found {found}", function.name)]
    Arity { function: &'static Function, found: usize },
}

impl SyntaxError {
    /// Advice on fixing the expression.
    pub fn hint(&self) -> Option<String> {
        match &self.kind {
            SyntaxErrorKind::UnknownFunction { nearest, .. } => nearest.map(|name| format!("did you mean `{name}`?")),
            SyntaxErrorKind::Arity { function, .. } => Some(format!("its signature is `{function}`")),
            SyntaxErrorKind::Character('-' | '/') => Some("put a key with `-` or `/` in double quotes".into()),
            SyntaxErrorKind::Character('=') => Some("compare with `==`".into()),
            SyntaxErrorKind::Unexpected { found, .. } if found.parse::<i64>().is_ok() => {
                Some(format!("a number is written in backticks: `{found}`"))
            }
            _ => None,
        }
    }
}

/// Why an evaluation failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// An object lacks a key on a plain path. An operator, function call, projection or multi-select around the path
    /// reads this as null instead.
    #[error("Unknown key \"{0}\" in path")]
    UnknownKey(Str),
    #[error("variable not defined: ${0}")]
    UnknownVariable(Str),
    /// The scope could not give a name's value. Nothing in an expression forgives this.
    #[error("{0}")]
    Load(LoadError),
    /// An argument, counted from 1, is of the wrong type.
    #[error("JMESPath function '{}': invalid type for argument #{position}: expected {}, found {found}",
        function.name, function.parameter(position - 1))]
    Type {
        function: &'static Function,
        position: usize,
        found: &'static str,
    },
    #[error("JMESPath function '{name}': {cause}")]
    Function { name: &'static str, cause: LoadError },
    #[error("the expression exceeds its limit of {0}")]
    Budget(&'static str),
}
