//! Evaluates compiled policies against a request.
//!
//! The webhook, background work, scans and the CLI all call [`evaluate`]. It is synchronous and does no I/O of its
//! own: whatever a policy reads from outside comes through [`World`].
//!
//! Internal to Pintle: this crate is not a stable API.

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
mod request;
mod secrecy;
pub mod trace;
pub mod world;

pub use matching::matches;
pub use outcome::{Effect, Generated, Outcome, Status, Target, Verdict, Violation};
pub use pipeline::{Evaluation, evaluate, probe};
pub use request::{Origin, Request, ReviewError, Stage};
pub use secrecy::{MASK, gather as gather_secrets};
pub use world::World;
