use std::fmt;

use pintle_value::{Gvk, Gvr, Value};

/// A kind of policy, with its cluster-wide and namespaced forms taken together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Family {
    /// `ClusterPolicy` and `Policy`.
    Classic,
    /// `ClusterCleanupPolicy` and `CleanupPolicy`.
    Cleanup,
    Mutating,
    Validating,
    ImageValidating,
    Generating,
    Deleting,
    /// Kubernetes' own `MutatingAdmissionPolicy`.
    MutatingAdmission,
    /// Kubernetes' own `ValidatingAdmissionPolicy`.
    ValidatingAdmission,
}

/// A kind of policy document.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Kind {
    pub family: Family,
    pub namespaced: bool,
    pub name: &'static str,
    pub plural: &'static str,
}

impl Kind {
    pub const ALL: [Self; 16] = [
        Self::cluster(Family::Classic, "ClusterPolicy", "clusterpolicies"),
        Self::namespaced(Family::Classic, "Policy", "policies"),
        Self::cluster(Family::Cleanup, "ClusterCleanupPolicy", "clustercleanuppolicies"),
        Self::namespaced(Family::Cleanup, "CleanupPolicy", "cleanuppolicies"),
        Self::cluster(Family::Mutating, "MutatingPolicy", "mutatingpolicies"),
        Self::namespaced(
            Family::Mutating,
            "NamespacedMutatingPolicy",
            "namespacedmutatingpolicies",
        ),
        Self::cluster(Family::Validating, "ValidatingPolicy", "validatingpolicies"),
        Self::namespaced(
            Family::Validating,
            "NamespacedValidatingPolicy",
            "namespacedvalidatingpolicies",
        ),
        Self::cluster(
            Family::ImageValidating,
            "ImageValidatingPolicy",
            "imagevalidatingpolicies",
        ),
        Self::namespaced(
            Family::ImageValidating,
            "NamespacedImageValidatingPolicy",
            "namespacedimagevalidatingpolicies",
        ),
        Self::cluster(Family::Generating, "GeneratingPolicy", "generatingpolicies"),
        Self::namespaced(
            Family::Generating,
            "NamespacedGeneratingPolicy",
            "namespacedgeneratingpolicies",
        ),
        Self::cluster(Family::Deleting, "DeletingPolicy", "deletingpolicies"),
        Self::namespaced(
            Family::Deleting,
            "NamespacedDeletingPolicy",
            "namespaceddeletingpolicies",
        ),
        Self::cluster(
            Family::MutatingAdmission,
            "MutatingAdmissionPolicy",
            "mutatingadmissionpolicies",
        ),
        Self::cluster(
            Family::ValidatingAdmission,
            "ValidatingAdmissionPolicy",
            "validatingadmissionpolicies",
        ),
    ];

    const fn cluster(family: Family, name: &'static str, plural: &'static str) -> Self {
        Self {
            family,
            namespaced: false,
            name,
            plural,
        }
    }

    const fn namespaced(family: Family, name: &'static str, plural: &'static str) -> Self {
        Self {
            family,
            namespaced: true,
            name,
            plural,
        }
    }

    /// The kind of a document, if it is a policy.
    pub fn of(document: &Value) -> Option<Self> {
        Self::named(document.kind()).filter(|kind| kind.gvk().group == document.gvk().group)
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.name == name)
    }

    /// The version in which Pintle reads and writes the kind.
    pub fn api_version(self) -> &'static str {
        match self.family {
            Family::Classic => "kyverno.io/v1",
            Family::Cleanup => "kyverno.io/v2",
            Family::MutatingAdmission | Family::ValidatingAdmission => "admissionregistration.k8s.io/v1",
            _ => "policies.kyverno.io/v1beta1",
        }
    }

    pub fn gvk(self) -> Gvk {
        Gvk::new(self.api_version(), self.name)
    }

    pub fn gvr(self) -> Gvr {
        Gvr::new(self.api_version(), self.plural)
    }

    /// Whether it is of the `kyverno.io` group, whose policies have `{{ }}` variables and JMESPath.
    pub fn is_classic(self) -> bool {
        matches!(self.family, Family::Classic | Family::Cleanup)
    }

    /// Whether a policy is a list of rules that users know by their names. Otherwise it has one result.
    pub fn has_named_rules(self) -> bool {
        self.family == Family::Classic
    }

    /// Whether `Ready` is its only condition in Kyverno, so that users' tests may assert the whole list.
    pub fn has_only_ready_condition(self) -> bool {
        self.family == Family::Classic
    }

    /// Whether it deletes objects on a schedule, which is the cleanup role's work.
    pub fn deletes(self) -> bool {
        matches!(self.family, Family::Cleanup | Family::Deleting)
    }

    /// The `source` of its results in reports.
    pub fn report_source(self) -> &'static str {
        match self.family {
            Family::Classic | Family::Cleanup => "kyverno",
            Family::Validating => "KyvernoValidatingPolicy",
            Family::Mutating => "KyvernoMutatingPolicy",
            Family::Generating => "KyvernoGeneratingPolicy",
            Family::Deleting => "KyvernoDeletingPolicy",
            Family::ImageValidating => "KyvernoImageValidatingPolicy",
            Family::ValidatingAdmission => "ValidatingAdmissionPolicy",
            Family::MutatingAdmission => "MutatingAdmissionPolicy",
        }
    }

    /// Whether results give the policy's name where other kinds give a rule's, or none.
    pub fn names_result_after_policy(self) -> bool {
        matches!(self.family, Family::Generating | Family::ImageValidating) || self.is_native()
    }

    /// Whether the API server enforces the kind itself, so that Pintle only reports on it.
    pub fn is_native(self) -> bool {
        matches!(self.family, Family::MutatingAdmission | Family::ValidatingAdmission)
    }

    /// Whether the engine evaluates a policy's webhook conditions too. Otherwise only the API server does.
    pub fn evaluates_webhook_conditions(self) -> bool {
        !self.is_classic()
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}
