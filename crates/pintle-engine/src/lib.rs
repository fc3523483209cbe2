//! Evaluates compiled policies against a request.
//!
//! The webhook and the CLI call [`admit`], which decides a request. It, background work and scans call [`evaluate`].
//! Both are synchronous and do no I/O of their own: whatever a policy reads from outside comes through [`World`].
//!
//! Internal to Pintle: this crate is not a stable API.

mod admit;
pub mod assert;
mod cel;
mod classic;
mod context;
mod exemption;
mod images;
mod matching;
mod outcome;
mod pipeline;
mod pod_security;
mod reason;
mod request;
mod secrecy;
pub mod trace;
pub mod world;
mod writes;

pub use admit::{Decision, Evaluator, Rules, Terms, admit};
pub use matching::matches;
pub use outcome::{Effect, Generated, Outcome, PartlyGenerated, Status, Target, Verdict, Violation};
pub use pipeline::{Evaluation, evaluate, probe};
pub use reason::Reason;
pub use request::{Origin, Request, ReviewError, Stage};
pub use secrecy::{MASK, Secrecy};
pub use world::World;
