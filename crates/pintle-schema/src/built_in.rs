//! The types that every cluster has, and how Kubernetes names their plurals.

use std::sync::LazyLock;

use pintle_policy::Kind;
use pintle_policy::matcher::ApiType;
use pintle_value::{Str, format_str};

/// Kubernetes' own kinds, by their preferred version: the namespaced ones, then the cluster-scoped ones.
const BUILT_IN: [(&str, &str, &str); 20] = [
    (
        "v1",
        "Binding ConfigMap Endpoints Event LimitRange PersistentVolumeClaim Pod PodTemplate ReplicationController \
         ResourceQuota Secret Service ServiceAccount",
        "ComponentStatus Namespace Node PersistentVolume",
    ),
    (
        "admissionregistration.k8s.io/v1",
        "",
        "MutatingAdmissionPolicyBinding MutatingWebhookConfiguration ValidatingAdmissionPolicyBinding \
         ValidatingWebhookConfiguration",
    ),
    ("apiextensions.k8s.io/v1", "", "CustomResourceDefinition"),
    ("apiregistration.k8s.io/v1", "", "APIService"),
    (
        "apps/v1",
        "ControllerRevision DaemonSet Deployment ReplicaSet StatefulSet",
        "",
    ),
    ("authentication.k8s.io/v1", "", "SelfSubjectReview TokenReview"),
    (
        "authorization.k8s.io/v1",
        "LocalSubjectAccessReview",
        "SelfSubjectAccessReview SelfSubjectRulesReview SubjectAccessReview",
    ),
    ("autoscaling/v2", "HorizontalPodAutoscaler", ""),
    ("batch/v1", "CronJob Job", ""),
    (
        "certificates.k8s.io/v1",
        "",
        "CertificateSigningRequest ClusterTrustBundle",
    ),
    ("coordination.k8s.io/v1", "Lease", ""),
    ("discovery.k8s.io/v1", "EndpointSlice", ""),
    (
        "flowcontrol.apiserver.k8s.io/v1",
        "",
        "FlowSchema PriorityLevelConfiguration",
    ),
    (
        "networking.k8s.io/v1",
        "Ingress NetworkPolicy",
        "IPAddress IngressClass ServiceCIDR",
    ),
    ("node.k8s.io/v1", "", "RuntimeClass"),
    ("policy/v1", "PodDisruptionBudget", ""),
    (
        "rbac.authorization.k8s.io/v1",
        "Role RoleBinding",
        "ClusterRole ClusterRoleBinding",
    ),
    (
        "resource.k8s.io/v1",
        "ResourceClaim ResourceClaimTemplate",
        "DeviceClass ResourceSlice",
    ),
    ("scheduling.k8s.io/v1", "", "PriorityClass"),
    (
        "storage.k8s.io/v1",
        "CSIStorageCapacity",
        "CSIDriver CSINode StorageClass VolumeAttachment VolumeAttributesClass",
    ),
];

/// The built-in types and the kinds of policy, each in its preferred version.
pub static KNOWN: LazyLock<Vec<ApiType>> = LazyLock::new(|| {
    let built_in = BUILT_IN
        .into_iter()
        .flat_map(|(api_version, namespaced, cluster_scoped)| {
            let kinds = [(namespaced, true), (cluster_scoped, false)].into_iter();
            kinds.flat_map(move |(kinds, namespaced)| {
                kinds
                    .split_whitespace()
                    .map(move |kind| ApiType::new(api_version, kind, &plural(kind), namespaced))
            })
        });
    let policies = Kind::ALL.map(|kind| ApiType::new(kind.api_version(), kind.name, kind.plural, kind.namespaced));
    built_in.chain(policies).collect()
});

/// The plural that a kind has unless its definition says otherwise.
pub fn plural(kind: &str) -> Str {
    let singular = kind.to_ascii_lowercase();
    match singular.strip_suffix('y') {
        _ if singular == "endpoints" => singular.into(),
        Some(stem) if !stem.ends_with(['a', 'e', 'o', 'u']) => format_str!("{stem}ies"),
        _ if ["s", "x", "ch", "sh"].iter().any(|end| singular.ends_with(end)) => format_str!("{singular}es"),
        _ => format_str!("{singular}s"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plurals_follow_english() {
        let plurals = ["Ingress", "NetworkPolicy", "Gateway", "Endpoints", "Mesh", "Pod"].map(plural);
        assert_eq!(
            plurals,
            [
                "ingresses",
                "networkpolicies",
                "gateways",
                "endpoints",
                "meshes",
                "pods"
            ]
        );
    }
}
