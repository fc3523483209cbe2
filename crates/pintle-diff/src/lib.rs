//! Finds the requests on which two sets of policies decide differently.
//!
//! 1. Both sets are read for the fields that they look at and the constants that they compare them with (`hints`).
//! 2. Requests are made from those and from the user's objects, and changed one field at a time (`edit`). A request
//!    that takes a new branch of a policy is changed further (`search`).
//! 3. Each is run through both sets, with the same clock, randomness and stored objects (`observe`).
//! 4. The smallest request for each kind of difference is made smaller still, and reported (`shrink`).
//!
//! **Guarantees.** The result is the same on every run, and each difference that it reports is real. It is a search and
//! no proof, so it can miss one. It never calls two sets equal unless each of their rules has decided some request
//! (`unchecked`). It knows nothing of how a policy was converted.
//!
//! **Assumes** that objects are as the API server sends them, and that all calls to a service, to a registry or to the
//! global context get the same answer, whatever they ask for.
//!
//! Internal to Pintle: this crate is not a stable API.

mod branches;
mod case;
mod difference;
mod edit;
mod hints;
mod observe;
mod search;
mod shrink;
mod types;
mod unchecked;
mod values;
mod world;

use std::collections::BTreeMap;
use std::sync::Arc;

use pintle_policy::matcher::ApiType;
use pintle_policy::{Detail, Exception, Policy, PolicySet, Rule};
use pintle_value::Value;

pub use branches::{Branch, Branches};
pub use case::Case;
pub use difference::{Difference, DifferenceKind, Tolerated};
pub use observe::Observation;
pub use search::compare;
pub use unchecked::{Gap, UncheckedRule};

/// One of the two sets of policies that are compared.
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
        let policies = policies.into_iter().map(|mut policy| {
            let rules = policy
                .rules
                .iter()
                .filter(|rule| is_kept(&policy, rule))
                .cloned()
                .collect();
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
    /// The rules about which the requests have shown too little.
    pub unchecked: Vec<UncheckedRule>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Conclusion {
    NoDifference,
    /// No difference was found, but one in an unchecked rule could not have been.
    Incomplete,
    Different,
}

impl Report {
    pub fn conclusion(&self) -> Conclusion {
        if !self.differences.is_empty() {
            Conclusion::Different
        } else if !self.unchecked.is_empty() {
            Conclusion::Incomplete
        } else {
            Conclusion::NoDifference
        }
    }
}
