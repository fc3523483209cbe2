//! Evaluates compiled policies against a request.
//!
//! The webhook and the CLI call [`admit`], which decides a request. It, background work and scans call [`evaluate`],
//! which runs rules in order. `classic` runs ClusterPolicy and Policy, and `cel` runs the kinds that are written in CEL.
//!
//! # Guarantees
//!
//! - Evaluation is synchronous and does no I/O of its own. Whatever a policy reads from outside comes through [`World`].
//! - Nothing is written. A mutation or a generated resource is described as an [`Effect`], for the caller to carry out.
//! - A rule that could not be evaluated gives `error`, and never `pass` or "does not match".
//! - Messages are masked if the rule may have read a Secret. Effects and traces are not: see [`Secrecy`].
//!
//! # Assumptions
//!
//! - The caller has left out the requests that the installation excludes, such as those in `resourceFilters`.
//! - The [`World`] gives an error for what it cannot look up, and never an empty answer.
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

pub use admit::{AdmissionOptions, Decision, Evaluator, Rules, admit};
pub use matching::matches;
pub use outcome::{Effect, Generated, Outcome, PartlyGenerated, Status, Target, Verdict, Violation};
pub use pipeline::{Evaluation, evaluate, probe};
pub use reason::Reason;
pub use request::{Origin, Request, ReviewError, Stage};
pub use secrecy::{MASK, Secrecy};
pub use world::World;
