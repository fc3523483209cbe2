//! The Common Expression Language with Kubernetes' and Kyverno's libraries.
//!
//! An [`Env`] names the variables and libraries that expressions may use, and compiles text to a [`Program`]: parsed,
//! checked, folded, with every name resolved. An [`Activation`] runs programs against borrowed values. Selecting a
//! field copies nothing; whatever an expression builds goes into an [`Arena`] that is freed at once.
//!
//! No expression can panic, hang or exhaust the stack: compiling and running stay within the [`limits`], and passing one
//! is an error that `&&` and `||` cannot absorb. An expression reaches only its variables and its [`Host`]. The crate
//! assumes that the host decides what a policy may read, and bounds the time that its own calls take.
//!
//! Internal to Pintle: this crate is not a stable API.

mod compile;
mod env;
mod error;
mod eval;
mod host;
mod library;
pub mod limits;
mod program;
mod required;
pub mod syntax;
mod types;
mod val;
mod watch;

pub use env::{Env, Libraries, Slot};
pub use error::{CompileError, Error};
pub use eval::{Activation, Arena};
pub use host::{Call, Host, Offline, Reads};
pub use library::{examples, reference};
pub use program::Program;
pub use required::required_texts;
pub use syntax::Span;
pub use types::Type;
pub use watch::{Observation, Role, Watcher};
