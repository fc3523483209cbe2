//! The custom resources as users write them, and their schemas.
//!
//! One type serves every version of a kind. An empty string, list or map stands for an absent field.
//!
//! The CRDs are generated from these types, so reading, writing and schema cannot disagree. [`parse()`] assumes nothing
//! of a document, and reports each problem with its path. It checks only shapes: what a policy means is checked when it
//! is compiled.
//!
//! Internal to Pintle: this crate is not a stable API.

#[macro_use]
mod declare;

pub mod admission_policy;
pub mod cel;
pub mod classic;
pub mod cli;
pub mod global_context;
pub mod meta;
mod parse;
mod problem;
pub mod report;
pub mod update_request;

pub use parse::{near_miss, parse, parse_strict};
pub use problem::{Problem, Problems, Severity};

/// The version to use for a kind, if this one is deprecated. Both mean the same to Pintle.
pub fn successor_version(kind: &pintle_value::Gvk) -> Option<&'static str> {
    match (kind.group.as_str(), kind.version.as_str(), kind.kind.as_str()) {
        ("kyverno.io", "v2beta1", "ClusterPolicy" | "Policy") => Some("kyverno.io/v1"),
        ("kyverno.io", "v2beta1", "PolicyException" | "CleanupPolicy" | "ClusterCleanupPolicy")
        | ("kyverno.io", "v2alpha1", "GlobalContextEntry") => Some("kyverno.io/v2"),
        _ => None,
    }
}
