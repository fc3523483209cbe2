//! The front end for everything that is written in CEL.
//!
//! Kyverno's CEL kinds, Kubernetes' admission policies and `validate.cel` all compile to one [`Program`]: conditions,
//! then a [`Body`]. A kind contributes only the reading of its own fields.

mod admission_policy;
mod attestor;
mod autogen;
mod compiler;
mod constraints;
mod deleting;
mod dialect;
mod embedded;
mod environment;
mod exception;
mod fields;
mod generating;
mod image_validating;
mod kyverno;
mod mutating;
pub mod native;
mod params;
mod program;
mod template;
mod validating;
mod webhook;

pub use attestor::Attestor;
use autogen::TemplateMetadata;
pub use autogen::Templates;
pub use dialect::Dialect;
pub(crate) use embedded::{compile as compile_embedded, relocate as relocate_embedded};
pub use environment::{SLOTS, Slots};
pub use exception::Guard;
pub(crate) use exception::compile as compile_exception;
pub use fields::undefined_fields;
pub use image_validating::{Attestation, Filter, Images};
pub use params::Params;
use pintle_api::cel::{DeletingSpec, GeneratingSpec, ImageValidatingSpec, MutatingSpec, ValidatingSpec};
use pintle_value::{Path, Value};
pub use program::{Body, Generator, Mutation, Mutations, Program, TargetRule, Targets, Validation};
pub use template::{Piece, Template};
pub use webhook::WebhookConstraints;

use crate::{Family, Policy};

/// Fills in a policy's settings, rules, autogen status and problems from its source.
pub(crate) fn compile(policy: &mut Policy, bindings: &[Value]) {
    match policy.id.kind.family {
        Family::Validating => kyverno::compile::<ValidatingSpec>(policy),
        Family::Mutating => kyverno::compile::<MutatingSpec>(policy),
        Family::Generating => kyverno::compile::<GeneratingSpec>(policy),
        Family::Deleting => kyverno::compile::<DeletingSpec>(policy),
        Family::ValidatingAdmission | Family::MutatingAdmission => admission_policy::compile(policy, bindings),
        Family::ImageValidating => kyverno::compile::<ImageValidatingSpec>(policy),
        Family::Classic | Family::Cleanup => {
            policy
                .problems
                .error(&Path::root().key("kind"), "this kind is not supported");
        }
    }
}

/// Whether a policy of one of the CEL kinds calls the `http` library.
pub fn calls_http(policy: &Policy) -> bool {
    let calls = |program: &Program| program.calls.contains(pintle_cel::Reads::HTTP);
    policy
        .rules
        .iter()
        .any(|rule| matches!(&rule.program, crate::Program::Cel(program) if calls(program)))
}

fn spec_path() -> Path {
    Path::root().key("spec")
}
