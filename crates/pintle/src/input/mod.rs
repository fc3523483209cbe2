//! Reads what the user gives: files, folders, pipes and URLs, down to values that remember where they were written.
//!
//! Loaders report to [`Diagnostics`] and carry on, so that one bad document does not hide the others.

mod diagnostic;
mod finder;
mod git;
mod manifest;
mod policies;
mod source;
mod typography;
mod watch;

pub(crate) use diagnostic::{Diagnostic, Diagnostics, Excerpt};
pub(crate) use finder::Finder;
pub(crate) use git::GitOptions;
pub(crate) use manifest::{Manifest, Origin, Unparsed};
pub(crate) use pintle_api::cli as files;
pub(crate) use policies::Policies;
pub(crate) use source::Source;
pub(crate) use watch::Watched;
