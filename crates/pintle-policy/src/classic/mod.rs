//! The front end for the kinds of the `kyverno.io` group: ClusterPolicy and Policy, cleanup policies, and their
//! exceptions. The public modules are the compiled forms that the engine runs.

mod admission;
mod anchor;
pub mod attestors;
mod autogen;
mod braces;
mod cleanup;
mod compiler;
pub mod condition;
pub mod context;
mod exception;
pub mod generate;
pub mod images;
mod json_patch;
pub mod manifests;
mod matching;
pub mod mutate;
pub mod overlay;
pub mod pattern;
mod policy;
mod reference;
mod rule;
pub mod scalar;
mod served_kinds;
pub mod template;

mod triggers;
pub mod validate;
pub mod verify_images;
pub mod written;

pub use admission::check_write;
pub use exception::Guard;
pub(crate) use exception::compile as compile_exception;
pub use rule::{Body, Program};
pub use served_kinds::{ControllerCall, KindFindings, check_kinds};

use crate::{Family, Policy};

/// Fills in a policy's settings, rules, autogen status and problems from its source.
pub(crate) fn compile(policy: &mut Policy) {
    match policy.id.kind.family {
        Family::Cleanup => cleanup::compile(policy),
        _ => policy::compile(policy),
    }
}
