//! Compiles classic policies to the kinds that are written in CEL, or to Kubernetes' own admission policies.
//!
//! A compiled classic rule becomes a CEL tree ([`cel`]), then a draft of a policy, then a document. The result is the
//! same on every run. It decides as the rule does on every object that the API server accepts, but for what a
//! [`Caveat`] or the manual states. A rule that has no such form is left out, with the reason.
//!
//! Internal to Pintle: this crate is not a stable API.

mod cel;
mod check;
mod context;
mod controllers;
mod document;
mod draft;
mod embedded;
mod exception;
mod findings;
mod generate;
mod holes;
mod matching;
mod mutate;
mod occasions;
mod operator;
mod pattern;
mod pod_security;
mod policy;
mod query;
mod request;
mod roles;
mod rule;
mod scalar;
mod scope;
mod term;
mod text;
mod val;
mod validate;
mod verify_images;
mod yaml;

use pintle_policy::matcher::ApiType;
use pintle_value::{Path, Str, Value};

pub use check::{check, overlaps_safely};
pub use exception::names_policy;
pub use findings::{Caveat, Unsupported};
pub use policy::convert;
pub use yaml::to_yaml;

/// What to convert to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Target {
    /// The kinds of `policies.kyverno.io`.
    #[default]
    Cel,
    /// ValidatingAdmissionPolicies and their bindings.
    Native,
}

#[derive(Clone, Copy)]
pub struct Options<'a> {
    pub target: Target,
    /// The types whose group, plural and scope are known.
    pub types: &'a [ApiType],
    /// Classic exceptions, of which those that name the policy are converted with it.
    pub exceptions: &'a [Value],
}

/// What became of one rule, together with those that autogen derives from it.
pub struct Conversion {
    /// Empty for a cleanup policy.
    pub rule: Str,
    /// Its place in the policy.
    pub path: Path,
    pub result: Result<Converted, Unsupported>,
}

pub struct Converted {
    /// Policies, then their bindings or exceptions.
    pub documents: Vec<Value>,
    pub caveats: Vec<Caveat>,
}
