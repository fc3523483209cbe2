//! The types that Pintle itself reads and writes, which need no discovery.

pub use pintle_engine::world::config_maps;
use pintle_policy::matcher::ApiType;

pub fn namespaces() -> ApiType {
    ApiType::new("v1", "Namespace", "namespaces", false)
}

pub fn secrets() -> ApiType {
    ApiType::new("v1", "Secret", "secrets", true)
}

pub fn services() -> ApiType {
    ApiType::new("v1", "Service", "services", true)
}

pub fn pods() -> ApiType {
    ApiType::new("v1", "Pod", "pods", true)
}

pub fn deployments() -> ApiType {
    ApiType::new("apps/v1", "Deployment", "deployments", true)
}

pub fn leases() -> ApiType {
    ApiType::new("coordination.k8s.io/v1", "Lease", "leases", true)
}

pub fn definitions() -> ApiType {
    ApiType::new(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        "customresourcedefinitions",
        false,
    )
}

pub fn role_bindings() -> ApiType {
    ApiType::new("rbac.authorization.k8s.io/v1", "RoleBinding", "rolebindings", true)
}

pub fn cluster_role_bindings() -> ApiType {
    ApiType::new(
        "rbac.authorization.k8s.io/v1",
        "ClusterRoleBinding",
        "clusterrolebindings",
        false,
    )
}

pub fn validating_webhook_configurations() -> ApiType {
    let kind = "ValidatingWebhookConfiguration";
    let plural = "validatingwebhookconfigurations";
    ApiType::new("admissionregistration.k8s.io/v1", kind, plural, false)
}

pub fn access_reviews() -> ApiType {
    ApiType::new(
        "authorization.k8s.io/v1",
        "SubjectAccessReview",
        "subjectaccessreviews",
        false,
    )
}

pub fn own_access_reviews() -> ApiType {
    ApiType::new(
        "authorization.k8s.io/v1",
        "SelfSubjectAccessReview",
        "selfsubjectaccessreviews",
        false,
    )
}

/// `PolicyException` in each of its two groups.
pub fn exceptions() -> [ApiType; 2] {
    ["kyverno.io/v2", "policies.kyverno.io/v1beta1"]
        .map(|api| ApiType::new(api, "PolicyException", "policyexceptions", true))
}

pub fn context_entries() -> ApiType {
    ApiType::new("kyverno.io/v2", "GlobalContextEntry", "globalcontextentries", false)
}

pub fn events() -> ApiType {
    ApiType::new("events.k8s.io/v1", "Event", "events", true)
}
