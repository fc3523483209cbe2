//! JMESPath as Kyverno's policies use it: the standard language, more functions, and an error for a missing key.
//!
//! An [`Expression`] is compiled once, which also checks its functions' names and numbers of arguments. No expression can
//! panic or hang: each evaluation draws on a [`Budget`] of steps and memory. The clock, randomness and DNS come only
//! from the caller's [`Environment`], so the same inputs give the same result.
//!
//! Internal to Pintle: this crate is not a stable API.

pub mod ast;
mod budget;
mod error;
mod expression;
mod functions;
mod interpreter;
mod lexer;
mod parser;
mod paths;
mod reference;
mod scope;
mod tree;

pub use budget::Budget;
pub use error::{Error, SyntaxError, SyntaxErrorKind};
pub use expression::Expression;
pub use functions::{Function, functions};
pub use paths::RootPath;
pub use reference::reference;
pub use scope::{Environment, FixedEnvironment, LoadError, Scope};

/// A range of bytes in an expression's source.
pub type Span = std::ops::Range<usize>;

/// The two variants of the language that policies are written in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Dialect {
    /// In `{{ }}` and `jmesPath` fields. A missing key is an error, except where null is expected, as before `||`.
    Variable,
    /// In assertion trees. A missing key is null, and there are `$names`, `let`, arithmetic and a few more functions.
    Assertion,
}
