//! Finds the requests on which two sets of policies decide differently.
//!
//! 1. Both sets are read for the fields that they look at and the constants that they compare them with ([`hints`]).
//! 2. Requests are made from those and from the user's objects, and changed one field at a time ([`edit`]). A request
//!    that takes a new branch of a policy is changed further ([`search`]).
//! 3. Each is run through both sets, with the same clock, randomness and stored objects ([`observe`]).
//! 4. The smallest request for each kind of difference is made smaller still, and reported.
//!
//! This is a search and no proof: it can miss a difference, and every one that it reports is real. It gives the same
//! result on every run. It knows nothing of how a policy was converted.
//!
//! Internal to Pintle: this crate is not a stable API.

mod branches;
mod case;
mod edit;
mod hints;
mod observe;
mod search;
mod shrink;
mod values;
mod world;

use std::collections::BTreeMap;
use std::sync::Arc;

use pintle_policy::matcher::ApiType;
use pintle_policy::{Detail, Exception, Policy, PolicySet, Rule};
use pintle_value::Value;

pub use branches::{Branch, Branches};
pub use case::Case;
pub use observe::{Kind, Observation, Tolerated};
pub use search::compare;

/// One of the two sets.
pub struct Side {
    set: PolicySet,
}

impl Side {
    /// Of the documents, only policies, bindings and exceptions count.
    pub fn new(documents: &[Value]) -> Self {
        Self::with_rules(documents, |_, _| true)
    }

    /// With only some of the policies' rules.
    pub fn with_rules(documents: &[Value], is_kept: impl Fn(&Policy, &Rule) -> bool) -> Self {
        let bindings: Vec<_> = documents
            .iter()
            .filter(|it| it.kind().ends_with("PolicyBinding"))
            .cloned()
            .collect();
        let mut policies: Vec<_> = documents
            .iter()
            .filter_map(|it| Policy::compile_with(it, &bindings, Detail::Traced))
            .collect();
        policies.sort_by(|left, right| left.id.cmp(&right.id));
        let policies = policies.into_iter().map(|policy| {
            let rules = policy
                .rules
                .iter()
                .filter(|rule| is_kept(&policy, rule))
                .cloned()
                .collect();
            let mut policy = policy;
            policy.rules = rules;
            Arc::new(policy)
        });
        let exceptions = documents
            .iter()
            .filter_map(|it| Exception::compile_with(it, Detail::Traced))
            .map(Arc::new);
        Self {
            set: PolicySet::new(policies.collect(), exceptions.collect()),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Options<'a> {
    /// The types whose group, plural and scope are known.
    pub types: &'a [ApiType],
    /// Objects to try, and for policies to look up.
    pub resources: &'a [Value],
    /// The most requests to make up.
    pub limit: usize,
}

impl Options<'_> {
    pub const DEFAULT_LIMIT: usize = 2000;
}

#[derive(Default)]
pub struct Report {
    /// How many requests were run, those made from the user's objects included.
    pub cases: usize,
    /// How many of the user's objects were run.
    pub given: usize,
    /// How many were not, since the API server would refuse them.
    pub invalid: usize,
    /// Of the old policies' conditions.
    pub branches: Branches,
    /// How many requests had each difference that changes no decision, or that no CEL policy can avoid.
    pub tolerated: BTreeMap<Tolerated, usize>,
    /// The smallest first.
    pub differences: Vec<Difference>,
}

pub struct Difference {
    pub kind: Kind,
    pub case: Case,
    pub old: Observation,
    pub new: Observation,
}
