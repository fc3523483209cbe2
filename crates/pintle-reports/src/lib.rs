//! Scans and policy reports.
//!
//! Each resource has one report, named by its UID, and there are no intermediate objects. A result belongs to the
//! scan ([`run`]) if a scan can reproduce it, and otherwise to the replica that produced it ([`Reporter`]).
//!
//! Internal to Pintle: this crate is not a stable API.

mod options;
mod queue;
mod report;
mod reporter;
pub mod result;
mod scan;
mod unnamed;
mod writer;

pub use options::{Format, Options};
pub use reporter::Reporter;
pub use scan::run;
