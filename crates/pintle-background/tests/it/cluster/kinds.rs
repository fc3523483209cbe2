//! The kinds that the cluster serves, and short ways to name and write their objects.

use std::sync::LazyLock;

use pintle_background::Id;
use pintle_cluster::types;
use pintle_memory_server::{Server, merge};
use pintle_policy::Kind;
use pintle_policy::matcher::ApiType;
use pintle_value::{Value, json};

const CSI: &str = "secrets-store.csi.x-k8s.io/v1";

pub(crate) static POLICIES: LazyLock<[Kind; 5]> = LazyLock::new(|| {
    [
        "ClusterPolicy",
        "Policy",
        "GeneratingPolicy",
        "MutatingPolicy",
        "ClusterCleanupPolicy",
    ]
    .map(|name| Kind::named(name).unwrap())
});

static TYPES: LazyLock<Vec<ApiType>> = LazyLock::new(|| {
    let others = [
        types::namespaces(),
        types::config_maps(),
        types::secrets(),
        types::deployments(),
        types::definitions(),
        ApiType::new("apps/v1", "StatefulSet", "statefulsets", true),
        ApiType::new("apps/v1", "DaemonSet", "daemonsets", true),
        ApiType::new("batch/v1", "Job", "jobs", true),
        ApiType::new("batch/v1", "CronJob", "cronjobs", true),
        ApiType::new("argoproj.io/v1alpha1", "Rollout", "rollouts", true),
        ApiType::new(CSI, "SecretProviderClass", "secretproviderclasses", true),
        ApiType::new(
            CSI,
            "SecretProviderClassPodStatus",
            "secretproviderclasspodstatuses",
            true,
        ),
        ApiType::new("example.com/v1", "Board", "boards", true),
        ApiType::new("kyverno.io/v2", "PolicyException", "policyexceptions", true),
        ApiType::new("kyverno.io/v2", "UpdateRequest", "updaterequests", true),
    ];
    others.into_iter().chain(POLICIES.map(ApiType::from)).collect()
});

pub(super) fn serve(server: &Server) {
    for api in TYPES.iter() {
        server.serve(api.clone(), true);
        if !matches!(
            api.kind.as_str(),
            "ConfigMap" | "Secret" | "Board" | "SecretProviderClassPodStatus"
        ) {
            server.serve(api.with_subresource("status"), false);
        }
    }
    server.serve(types::deployments().with_subresource("scale"), false);
    server.serve(types::own_access_reviews(), false);
}

pub(crate) fn api(kind: &str) -> &'static ApiType {
    TYPES.iter().find(|api| api.kind == kind).unwrap()
}

/// `path` is `namespace/name`, or the name of a cluster-scoped object.
pub(crate) fn id(kind: &str, path: &str) -> Id {
    let (namespace, name) = path.split_once('/').unwrap_or(("", path));
    Id::new(&api(kind).api_version(), kind, namespace, name)
}

pub(crate) fn object(kind: &str, path: &str, content: Value) -> Value {
    let Id {
        api_version,
        kind,
        namespace,
        name,
    } = id(kind, path);
    let mut object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}});
    if !namespace.is_empty() {
        object.set(&["metadata", "namespace"], namespace);
    }
    merge::patch(object, &content)
}
