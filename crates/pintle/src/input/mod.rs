//! Reads what the user gives: files, folders, pipes and URLs, down to values that remember where they were written.
//!
//! Loaders report to [`Diagnostics`] and carry on, so that one bad document does not hide the others.

mod diagnostic;
pub(crate) mod files;
mod git;
mod manifest;
mod policies;
mod source;

pub(crate) use diagnostic::{Diagnostic, Diagnostics, Excerpt};
pub(crate) use git::GitOptions;
pub(crate) use manifest::{Manifest, Origin, Unparsed};
pub(crate) use policies::Policies;
pub(crate) use source::{Finder, Source};
