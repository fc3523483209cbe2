//! Compiles classic policies to the kinds that are written in CEL, or to Kubernetes' own admission policies.
//!
//! 1. `triggers` and `matching` turn a rule's `match` and `exclude` into resource rules and match conditions.
//! 2. `validate`, `mutate`, `generate` or `verify_images` compiles its body to CEL trees (`cel`), with `query` for
//!    JMESPath.
//!    The result is a `draft` of a policy.
//! 3. `controllers` merges the drafts for a Pod and for its controllers into one.
//! 4. `document` or `native` prints the draft, and [`check`] runs the printed policy beside the rule.
//!
//! **Guarantees.** The output is the same on every run, and compiles. It decides as the rule does, but for what a
//! [`Caveat`] or the manual states. A rule that has no such form is left out, with the reason.
//!
//! **Assumes** that objects are as the API server sends them (see `pintle_schema`), and that classic rules mean what
//! `pintle_engine` makes of them. A change in how the engine evaluates a classic rule needs the same change here.
//!
//! Internal to Pintle: this crate is not a stable API.

mod cel;
mod check;
mod controllers;
mod document;
mod draft;
mod exception;
mod findings;
mod generate;
mod invocation;
mod matching;
mod mutate;
mod names;
mod native;
mod operator;
mod pattern;
mod placeholders;
mod policy;
mod query;
mod query_value;
mod roles;
mod rule;
mod scalar;
mod scope;
mod selector;
mod set_operator;
mod term;
mod triggers;
mod validate;
mod verify_images;
mod yaml;

use pintle_policy::matcher::ApiType;
use pintle_value::{Path, Str, Value};

pub use check::{check, overlaps_safely};
pub use exception::names_policy;
pub use findings::{Caveat, Unsupported};
pub use invocation::WHEN_TO_RUN;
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
