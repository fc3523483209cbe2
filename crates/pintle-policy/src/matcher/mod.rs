//! What a rule or an exception applies to: one tree of clauses for `match`, `exclude` and `matchConstraints`.

mod coverage;
mod operation;
mod selector;
mod types;

pub use coverage::Coverage;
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
}
