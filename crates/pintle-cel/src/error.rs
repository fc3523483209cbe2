//! What goes wrong when an expression is compiled, and when it runs.

use std::fmt::Display;

use pintle_value::Str;

use crate::{Span, limits};

/// A syntax or type error.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct CompileError {
    pub message: String,
    /// The text at fault.
    pub span: Span,
    /// A declared name that is close to the one that was written.
    pub suggestion: Option<Box<str>>,
    /// The offset at which Kubernetes puts its caret.
    caret: usize,
}

impl CompileError {
    pub(crate) fn new(span: Span, message: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            span,
            suggestion: None,
            caret: span.start,
        }
    }

    pub(crate) fn syntax(span: Span, message: impl Display) -> Self {
        Self::new(span, format!("Syntax error: {message}"))
    }

    pub(crate) fn with_caret(self, caret: usize) -> Self {
        Self { caret, ..self }
    }

    pub(crate) fn suggesting<'n>(self, written: &str, known: impl Iterator<Item = &'n str>) -> Self {
        let reach = (written.len() / 3).clamp(1, 3);
        let nearest = known
            .filter(|name| name.len().abs_diff(written.len()) <= reach)
            .map(|name| (strsim::osa_distance(written, name), name))
            .filter(|(distance, _)| (1..=reach).contains(distance))
            .min();
        Self {
            suggestion: nearest.map(|(_, name)| name.into()),
            ..self
        }
    }

    /// The error as Kubernetes and Kyverno print it: position, message, the line of `source`, and a caret.
    pub fn render(&self, source: &str) -> String {
        let before = source.get(..self.caret).unwrap_or(source);
        let row = before.matches('\n').count();
        let column = before.rsplit('\n').next().unwrap_or_default().chars().count();
        let line = source.lines().nth(row).unwrap_or_default().replace('\t', " ");
        format!(
            "ERROR: <input>:{}:{}: {}\n | {line}\n | {}^",
            row + 1,
            column + 1,
            self.message,
            ".".repeat(column)
        )
    }
}

/// Why an evaluation gave no value. The wording is that of Kubernetes' implementation.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("no such key: {0}")]
    NoSuchKey(Str),
    #[error("index out of bounds: {0}")]
    IndexOutOfBounds(i64),
    /// An operator met a type that it does not take.
    #[error("no such overload")]
    NoSuchOverload,
    /// A function met types that it does not take; holds the call, as in `size(int)`.
    #[error("no such overload: {0}")]
    NoSuchOverloadFor(String),
    #[error("{0} overflow")]
    Overflow(&'static str),
    #[error("division by zero")]
    DivisionByZero,
    #[error("modulus by zero")]
    ModulusByZero,
    /// A function refused an argument of the right type.
    #[error("{0}")]
    Invalid(String),
    /// The [`Host`](crate::Host) could not answer.
    #[error("{0}")]
    Host(String),
    #[error("type conversion error from '{from}' to '{to}'")]
    Conversion { from: &'static str, to: &'static str },
    #[error("operation cancelled: actual cost limit exceeded (the limit is {})", limits::COST)]
    CostLimit,
    #[error("a value is nested deeper than the limit of {} levels", limits::VALUE_DEPTH)]
    DepthLimit,
    /// The member of a group, such as `variables.name`, gave no value.
    #[error("{cause}")]
    Member { name: Str, cause: Box<Error> },
}

impl Error {
    /// The message with the variables that the error came through, as the API server gives it.
    pub fn composited(&self) -> String {
        match self {
            Self::Member { name, cause } => {
                format!("composited variable {name:?} fails to evaluate: {}", cause.composited())
            }
            _ => self.to_string(),
        }
    }

    pub(crate) fn invalid(cause: impl Display) -> Self {
        Self::Invalid(cause.to_string())
    }
}
