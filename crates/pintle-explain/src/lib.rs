//! Turns the trace of an evaluation into an [`Explanation`]: steps and violations, with their places in users' files.
//!
//! The steps are those that the engine's own evaluators reported, so an explanation cannot differ from a decision.
//! Everything in one is masked.
//!
//! Internal to Pintle: this crate is not a stable API.

mod exceptions;
mod lines;
mod places;
mod report;
mod subjects;
mod wording;
mod written;

pub use lines::{Line, Sort, Violation};
pub use places::{Documents, Place, Written};
pub use report::{Change, Decision, Explanation, Outcome, Rule};
pub use subjects::{Run, Subject};
pub use wording::WIDTH;
