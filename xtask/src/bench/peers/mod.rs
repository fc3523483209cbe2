//! Pintle beside its peers, each in turn on the same work.

pub(super) mod admission;
mod creates;
pub(super) mod kyverno;
pub(super) mod restarts;

use std::path::PathBuf;

pub(super) struct Programs {
    pub(super) pintle: PathBuf,
    /// The webhook that does nothing.
    pub(super) floor: PathBuf,
    pub(super) kyverno: Option<kyverno::Release>,
    pub(super) reloader: Option<PathBuf>,
}
