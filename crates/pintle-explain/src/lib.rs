//! Turns the trace of an evaluation into an [`Explanation`]: steps and violations, with their locations in users' files.
//!
//! The steps are those that the engine's own evaluators reported, so an explanation cannot differ from a decision.
//! Secrets' data is masked in all of it. The crate assumes that the policies were compiled with `Detail::Traced`, since
//! their steps otherwise have no locations.
//!
//! Internal to Pintle: this crate is not a stable API.

mod as_written;
mod exceptions;
mod input;
mod lines;
mod locations;
mod report;
mod wording;

pub use input::{Input, Run};
pub use lines::{Line, LineKind, Violation};
pub use locations::{Documents, FilePosition, Location};
pub use report::{Change, Decision, Explanation, Outcome, Rule};
pub use wording::{WIDTH, describe};
