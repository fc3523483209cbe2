//! What is reported, and in which API.

use std::time::Duration;

use pintle_engine::Status;
use pintle_policy::matcher::{ApiType, Operation};
use pintle_policy::{Entry, Phase, Policy, Rule};

/// Ends a message about a type that the role may not list.
pub(crate) const PERMISSION_HINT: &str =
    "; grant get, list and watch in a ClusterRole labelled rbac.kyverno.io/aggregate-to-reports-controller=true";

/// What is reported, and how.
#[derive(Clone, Debug)]
pub struct Options {
    pub format: Format,
    /// The kinds of rule whose results are reported.
    pub phases: Vec<Phase>,
    pub statuses: Vec<Status>,
    /// Whether results from admission are reported.
    pub admission: bool,
    /// The most results from admission and background work that may wait to be written.
    pub capacity: usize,
    pub scan: bool,
    pub scan_interval: Duration,
    /// How many objects are evaluated at once by rules that read from outside.
    pub scan_workers: usize,
    /// Whether scans leave out what the ConfigMap's `resourceFilters` names.
    pub scan_filters: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            format: Format::WorkingGroup,
            phases: vec![
                Phase::Mutate,
                Phase::VerifyImages,
                Phase::Validate,
                Phase::MutateExisting,
                Phase::Generate,
            ],
            statuses: Status::ALL.into(),
            admission: true,
            capacity: 10_000,
            scan: true,
            scan_interval: Duration::from_secs(3600),
            scan_workers: 2,
            scan_filters: false,
        }
    }
}

impl Options {
    /// Pintle's own kinds opt out by label, and Kubernetes' opt in.
    pub(crate) fn reports(&self, policy: &Policy, rule: &Rule) -> bool {
        let labelled = |label| policy.source.labels().get(label).is_some();
        self.phases.contains(&rule.action.phase())
            && !labelled("reports.kyverno.io/disabled")
            && (!policy.id.kind.is_native() || labelled("reports.kyverno.io/enabled"))
    }

    /// Whether the rule is of a sort that scans run.
    pub(crate) fn scans(&self, policy: &Policy, rule: &Rule) -> bool {
        let repeatable = match rule.action.phase() {
            Phase::Validate | Phase::VerifyImages => true,
            Phase::Mutate => !policy.id.kind.has_named_rules(),
            Phase::MutateExisting | Phase::Generate | Phase::Delete => false,
        };
        self.scan && repeatable && policy.settings.background && self.reports(policy, rule)
    }
}

/// Whether a rule can match this operation on this type.
pub(crate) fn covers(entry: &Entry, api: &ApiType, operation: Operation) -> bool {
    let mut coverage = entry.coverage.iter();
    coverage.any(|it| it.operations.is_none_or(|operations| operations.has(operation)) && it.types.matches(api))
}

/// Reports about reports would never end, and Events and UpdateRequests are too short-lived to have any.
pub(crate) fn is_reportable(api: &ApiType) -> bool {
    api.subresource.is_empty()
        && !matches!(
            (api.group.as_str(), api.kind.as_str()),
            ("" | "events.k8s.io", "Event")
                | ("kyverno.io", "UpdateRequest")
                | ("wgpolicyk8s.io" | "openreports.io" | "reports.kyverno.io", _)
        )
}

/// The API in which reports are kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// `wgpolicyk8s.io`
    WorkingGroup,
    /// `openreports.io`
    OpenReports,
}

impl Format {
    /// The type of a report about a namespaced object, or about a cluster-scoped one.
    pub fn api(self, namespaced: bool) -> ApiType {
        let (api_version, kind, plural) = match (self, namespaced) {
            (Self::WorkingGroup, true) => ("wgpolicyk8s.io/v1alpha2", "PolicyReport", "policyreports"),
            (Self::WorkingGroup, false) => ("wgpolicyk8s.io/v1alpha2", "ClusterPolicyReport", "clusterpolicyreports"),
            (Self::OpenReports, true) => ("openreports.io/v1alpha1", "Report", "reports"),
            (Self::OpenReports, false) => ("openreports.io/v1alpha1", "ClusterReport", "clusterreports"),
        };
        ApiType::new(api_version, kind, plural, namespaced)
    }
}
