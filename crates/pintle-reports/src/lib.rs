//! Scans and policy reports.
//!
//! Each resource has one report, named by its UID, and there are no intermediate objects. A result belongs to the
//! scan ([`run`]) if a scan can reproduce it, and otherwise to the replica that produced it ([`Reporter`]).
//!
//! It guarantees that a writer replaces only the results of the rules that it evaluated, that a report is written only
//! if a result changed, and that a result from admission is written only once its object is seen to be stored. An
//! object that has no name yet, as with `generateName`, cannot be looked for, and so gets no result from that request.
//!
//! It assumes that one replica scans at a time. Any number may write, since each write is conditional on the report's
//! resourceVersion.
//!
//! Internal to Pintle: this crate is not a stable API.

mod confirmation;
mod options;
mod queue;
mod report;
mod reporter;
pub mod result;
mod scan;
mod writer;

pub use options::{Format, Options};
pub use reporter::Reporter;
pub use scan::run;
