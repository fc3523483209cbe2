use std::fmt;

use pintle_value::{Gvk, Gvr, Value};

use crate::Phase;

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

/// How the paths and the names of a kind's webhooks begin. They are Kyverno's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WebhookStem {
    pub path: String,
    pub name: String,
}

/// Which members a kind's `status` has.
#[derive(Clone, Copy, Debug)]
pub struct StatusLayout {
    /// Whether it has `conditions` and `rulecount` at the top, and not `conditionStatus`.
    pub has_top_level_conditions: bool,
    pub has_autogen: bool,
    /// Whether it lists the permissions that scans lack.
    pub has_scan_permissions: bool,
    /// The paths of the flag and the message about a generated admission policy, if the kind can have one.
    pub admission_policy: Option<[&'static [&'static str]; 2]>,
}

/// The two kinds that are both called `PolicyException`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExceptionFormat {
    /// In `kyverno.io`: it names rules, and has a `match`.
    RuleNames,
    /// In `policies.kyverno.io`: it has `policyRefs` and `matchConditions`.
    PolicyRefs,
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

    /// Whether the cleanup controller checks a policy when it is written. The admission controller checks the others.
    pub fn is_checked_by_cleanup(self) -> bool {
        self.family == Family::Cleanup
    }

    /// Whether a policy can generate, mutate or delete stored objects.
    pub fn may_do_background_work(self) -> bool {
        self.deletes() || matches!(self.family, Family::Classic | Family::Mutating | Family::Generating)
    }

    /// Whether a webhook's path stands for all policies with one failure policy. Otherwise it lists their names.
    pub fn shares_webhook_path(self) -> bool {
        self.family == Family::Classic
    }

    /// Whether the engine evaluates a policy's webhook conditions too. Otherwise only the API server does.
    pub fn evaluates_webhook_conditions(self) -> bool {
        !self.is_classic()
    }

    /// Whether a policy has a mutating webhook even if it changes only other objects, as in Kyverno.
    pub fn always_has_mutating_webhook(self) -> bool {
        self.family == Family::Mutating
    }

    /// Whether its validating webhook only records background work, and so need not refuse anything while it is down.
    pub fn only_records_when_validating(self) -> bool {
        matches!(self.family, Family::Generating | Family::Mutating)
    }

    /// Whether its webhook is called for every operation, so that sync sees a trigger change or go.
    pub fn observes_all_operations(self) -> bool {
        self.family == Family::Generating
    }

    /// `None` if the kind has no mutating webhook, or no validating one.
    pub fn webhook_stem(self, is_mutating: bool) -> Option<WebhookStem> {
        let n = if self.namespaced { "n" } else { "" };
        let verb = if is_mutating { "mutate" } else { "validate" };
        let (path, name) = match (self.family, is_mutating) {
            (Family::Classic, _) => (format!("/{verb}"), verb.into()),
            (Family::Validating, false) => (format!("/{n}vpol"), format!("{n}vpol.validate")),
            (Family::Generating, false) => (format!("/{n}gpol"), format!("{n}gpol.validate")),
            (Family::Mutating, true) => (format!("/{n}mpol"), format!("{n}mpol.validate")),
            (Family::Mutating, false) => (format!("/existing/{n}mpol"), format!("{n}mpol.existing")),
            (Family::ImageValidating, _) => (format!("/{n}ivpol/{verb}"), format!("ivpol.{verb}")),
            _ => return None,
        };
        Some(WebhookStem { path, name })
    }

    pub fn status_layout(self) -> StatusLayout {
        let admission_policy: Option<[&[&str]; 2]> = match self.family {
            Family::Classic => Some([
                &["validatingadmissionpolicy", "generated"],
                &["validatingadmissionpolicy", "message"],
            ]),
            Family::Validating | Family::Mutating => Some([&["generated"], &["conditionStatus", "message"]]),
            _ => None,
        };
        StatusLayout {
            has_top_level_conditions: self.family == Family::Classic,
            has_autogen: self.family != Family::Generating,
            has_scan_permissions: !matches!(self.family, Family::Classic | Family::Generating),
            admission_policy,
        }
    }

    /// What metrics call a policy that refuses violations, or one that only reports them.
    pub fn validation_mode(self, is_enforced: bool) -> &'static str {
        match (self.family, is_enforced) {
            (Family::Classic, true) => "enforce",
            (Family::Classic, false) => "audit",
            (_, true) => "Deny",
            (_, false) => "Audit",
        }
    }

    /// Whether the images that it verifies are listed in an annotation of the object. Only policies that agree on this
    /// accept each other's verifications.
    pub fn annotates_verified_images(self) -> bool {
        self.family == Family::Classic
    }

    /// Whether a test names a mutate-existing result after the trigger too, and not after the target alone.
    pub fn tests_targets_under_trigger(self) -> bool {
        self.is_classic()
    }

    /// Whether a test's `patchedResources` is the object after this policy, and not after all policies.
    pub fn tests_own_mutation(self) -> bool {
        self.is_classic()
    }

    /// Whether a test's values file gives its policies variables. Other kinds take only the request from it.
    pub fn takes_variables_from_values(self) -> bool {
        self.is_classic()
    }

    /// Whether its tests expect that a namespace which no file describes has no label, not even that of its name.
    pub fn is_tested_without_namespace_labels(self) -> bool {
        self.is_classic()
    }

    /// Whether its look-ups in the CLI always find the resources that are under evaluation.
    pub fn looks_up_input_resources(self) -> bool {
        self.is_classic()
    }

    /// Whether the CLI makes its HTTP calls only if API calls are switched on.
    pub fn treats_http_as_api_call(self) -> bool {
        self.is_classic()
    }

    /// Whether it matches by Kubernetes' `resourceRules`, and not by filters that have a `resources` block.
    pub fn matches_by_resource_rules(self) -> bool {
        !self.is_classic()
    }

    /// Whether the targets of mutate-existing are listed in a rule, and not in `targetMatchConstraints`.
    pub fn lists_targets_in_rule(self) -> bool {
        self.family == Family::Classic
    }

    /// Whether settings such as `background` and `skipBackgroundRequests` are written under `spec.evaluation`.
    pub fn has_evaluation_settings(self) -> bool {
        matches!(
            self.family,
            Family::Validating | Family::Mutating | Family::ImageValidating | Family::Generating
        )
    }

    /// Whether it can allow an update because the old object had the same violation, or the same image.
    pub fn can_excuse_updates(self) -> bool {
        self.is_classic()
    }

    /// The kind of exception that is written for it. Kubernetes' own policies have none.
    pub fn exception_format(self) -> Option<ExceptionFormat> {
        if self.is_native() {
            None
        } else if self.is_classic() {
            Some(ExceptionFormat::RuleNames)
        } else {
            Some(ExceptionFormat::PolicyRefs)
        }
    }

    /// Whether an exception exempts from it only if the exception's own `validations` hold.
    pub fn evaluates_exception_validations(self) -> bool {
        self.family == Family::Validating
    }

    /// Whether the objects that it generates carry Kyverno's provenance signature.
    pub fn signs_provenance(self) -> bool {
        self.is_classic()
    }

    /// Whether its deletions count in the cleanup controller's metrics, and not in the deleting controller's.
    pub fn has_cleanup_metrics(self) -> bool {
        self.family == Family::Cleanup
    }

    /// The `requestType` of the UpdateRequests for its work in `phase`, if it has any.
    pub fn update_request_type(self, phase: Phase) -> Option<&'static str> {
        match (self.family, phase) {
            (Family::Classic, Phase::MutateExisting) => Some("mutate"),
            (Family::Classic, Phase::Generate) => Some("generate"),
            (Family::Mutating, Phase::MutateExisting) => Some("cel-mutate"),
            (Family::Generating, Phase::Generate) => Some("cel-generate"),
            _ => None,
        }
    }

    /// Whether a result says which of the policy's validations failed.
    pub fn reports_validation_index(self) -> bool {
        self.family == Family::Validating
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}
