//! What a rule or an exception applies to: one tree of clauses for `match`, `exclude` and `matchConstraints`.

mod operation;
mod selector;
mod types;

pub use operation::{Operation, Operations};
use pintle_value::{Path, Str, Wildcard};
pub use selector::{Selector, SelectorError};
pub use types::{ApiType, Scope, TypeName, TypePattern};

use crate::Reads;

/// A condition on a request. Clauses are tried in order, so put the cheap ones first. A list in a clause holds if
/// any of its members does, unless the clause says otherwise.
#[derive(Clone, Debug)]
pub enum Matcher {
    All(Vec<Matcher>),
    Any(Vec<Matcher>),
    Not(Box<Matcher>),
    Types(Vec<TypePattern>),
    Operations(Operations),
    /// The object's name, or its `generateName` while it has none.
    Names(Vec<Wildcard>),
    /// The object's namespace, or its name if it is a Namespace.
    Namespaces(Vec<Wildcard>),
    /// Every one of these keys and values is among the object's annotations.
    Annotations(Vec<(Wildcard, Wildcard)>),
    /// The labels of the object, or of the old one if it is being deleted.
    Labels(Selector),
    /// The labels of the object or of the old one, as Kubernetes' `objectSelector` has it.
    EitherLabels(Selector),
    /// The labels of the object's Namespace.
    NamespaceLabels {
        selector: Selector,
        /// Whether other cluster-scoped objects match whatever the selector, as in Kubernetes. If not, they are
        /// taken to have no labels.
        cluster_scoped: bool,
        /// Whether a Namespace is judged by its own labels. If not, it never matches.
        namespace_itself: bool,
    },
    /// Who makes the request.
    User {
        identity: Identity,
        /// The answer when nobody does, as in a scan.
        otherwise: bool,
    },
    /// The request is a bare document in this form, and not about a Kubernetes object.
    Payload(Payload),
    /// A matcher and where it is written. Only [`Detail::Traced`](crate::Detail::Traced) gives these.
    At(Box<(Path, Matcher)>),
}

#[derive(Clone, Debug)]
pub enum Identity {
    /// A ServiceAccount is the user `system:serviceaccount:NAMESPACE:NAME`.
    Subjects {
        users: Vec<Wildcard>,
        groups: Vec<Wildcard>,
    },
    /// As `namespace:name`.
    Roles(Vec<Str>),
    ClusterRoles(Vec<Str>),
}

/// The forms of input other than Kubernetes objects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Payload {
    Json,
    Http,
    Envoy,
}

impl Matcher {
    pub const EVERYTHING: Self = Self::All(Vec::new());
    pub const NOTHING: Self = Self::Any(Vec::new());

    /// What matching depends on besides the object.
    pub fn reads(&self) -> Reads {
        match self {
            Self::All(clauses) | Self::Any(clauses) => clauses.iter().map(Self::reads).collect(),
            Self::Not(clause) => clause.reads(),
            Self::At(placed) => placed.1.reads(),
            Self::Operations(_) => Reads::OPERATION,
            Self::NamespaceLabels { .. } => Reads::NAMESPACE,
            Self::User {
                identity: Identity::Subjects { .. },
                ..
            } => Reads::USER,
            Self::User { .. } => Reads::USER | Reads::ROLES,
            _ => Reads::empty(),
        }
    }

    /// Everything that the matcher can accept, and possibly more: exclusions are not taken away.
    pub fn coverage(&self) -> Vec<Coverage> {
        let alternatives = self.alternatives().into_iter();
        let mut coverage: Vec<_> = alternatives
            .map(|(types, operations)| Coverage {
                types: types.cloned().unwrap_or_else(TypePattern::any),
                operations,
            })
            .collect();
        coverage.sort();
        coverage.dedup();
        coverage
    }

    fn alternatives(&self) -> Vec<Alternative<'_>> {
        match self {
            Self::Types(types) => types.iter().map(|types| (Some(types), None)).collect(),
            Self::Operations(operations) => vec![(None, Some(*operations))],
            Self::Any(clauses) => clauses.iter().flat_map(Self::alternatives).collect(),
            Self::All(clauses) => clauses.iter().fold(vec![(None, None)], |so_far, clause| {
                let next = clause.alternatives();
                let mut both: Vec<_> = so_far
                    .iter()
                    .flat_map(|left| next.iter().filter_map(|right| intersect(*left, *right)))
                    .collect();
                both.sort();
                both.dedup();
                both
            }),
            Self::At(placed) => placed.1.alternatives(),
            _ => vec![(None, None)],
        }
    }
}

/// Types, and operations on them, that a matcher may accept. Webhooks, scans and the index are built from these.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Coverage {
    pub types: TypePattern,
    /// `None` if the policy does not say, so that the kind of rule decides.
    pub operations: Option<Operations>,
}

/// One way of satisfying a matcher. `None` is a part that it leaves open.
type Alternative<'a> = (Option<&'a TypePattern>, Option<Operations>);

/// Of two sets of types the narrower name is kept: either one is a safe bound on what they share.
fn intersect<'a>(left: Alternative<'a>, right: Alternative<'a>) -> Option<Alternative<'a>> {
    let types = [left.0, right.0]
        .into_iter()
        .flatten()
        .min_by_key(|types| types.name.pattern().literal().is_none());
    let operations = [left.1, right.1].into_iter().flatten().reduce(Operations::intersection);
    (operations != Some(Operations::empty())).then_some((types, operations))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn types(text: &str) -> Matcher {
        Matcher::Types(vec![TypePattern::parse(text).unwrap()])
    }

    #[test]
    fn operations_stay_with_their_own_kinds() {
        let deletes = Matcher::All(vec![
            types("*"),
            types("Secret"),
            Matcher::Operations(Operations::DELETE),
        ]);
        let matcher = Matcher::All(vec![
            Matcher::Any(vec![types("Pod"), deletes]),
            Matcher::Not(Box::new(types("Job"))),
        ]);
        let coverage: Vec<_> = matcher
            .coverage()
            .into_iter()
            .map(|it| (it.types.to_string(), it.operations))
            .collect();
        assert_eq!(
            coverage,
            [("Pod".into(), None), ("Secret".into(), Some(Operations::DELETE))]
        );
    }
}
