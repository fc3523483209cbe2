//! Policies as artifacts in an OCI registry.
//!
//! There are two formats. A [`Bundle`] is Kyverno 1.20's: the author's files in one archive, with an index in the
//! config. It holds only the CEL kinds. The earlier format has a layer for each policy, and holds every kind.
//!
//! Whatever is read from a registry is bounded in size, is checked against its index, and has only relative paths.
//! The same files always give the same archive. Signatures are not checked, so a tag is trusted as far as its registry
//! is. Calls to a registry block, and must not be made from async code.
//!
//! Internal to Pintle: this crate is not a stable API.

mod archive;
mod bundle;
mod compatibility;
mod config;
mod descriptor;
mod documents;
mod files;
mod layers;
mod registry;

pub use bundle::Bundle;
pub use compatibility::{Constraint, parse_version};
pub use config::{Config, Resource};
pub use descriptor::FILE_NAME as DESCRIPTOR;
pub use files::Files;
pub use registry::{Artifact, Registry};
