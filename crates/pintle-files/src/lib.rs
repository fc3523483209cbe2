//! Reads what the user gives: files, folders, pipes and URLs, down to values that remember where they were written.
//!
//! Loaders report to [`Diagnostics`] and carry on, so that one bad document does not hide the others. A document
//! that cannot be read always gives a diagnostic, except in [`Source::objects_of_kind`]. Pipes and URLs are copied to
//! temporary files, so every [`Source`] can be read again. Calls block, and must not be made from async code.
//!
//! Internal to Pintle: this crate is not a stable API.

mod diagnostic;
pub mod diff;
mod download;
mod finder;
mod git;
mod invisible;
mod manifest;
mod policies;
mod sorted;
mod source;
mod watch;

pub use diagnostic::{Diagnostic, Diagnostics, Excerpt};
pub use finder::Finder;
pub use git::GitOptions;
pub use manifest::{Manifest, Origin, Unparsed};
pub use policies::{Options as CompileOptions, Policies};
pub use sorted::{sorted, sorted_yaml};
pub use source::Source;
pub use watch::Watched;
