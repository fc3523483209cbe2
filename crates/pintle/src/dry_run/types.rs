//! What discovery would say, when there is no cluster to ask.

use std::sync::LazyLock;

use pintle_api::near_miss;
use pintle_policy::Kind;
use pintle_policy::matcher::{ApiType, TypeName, TypePattern};
use pintle_value::{Gvk, Path, Str, Value, format_str};

use crate::input::files::Subresource;
use crate::input::{Diagnostic, Manifest};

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
    ("apps/v1", "ControllerRevision DaemonSet Deployment ReplicaSet StatefulSet", ""),
    ("authentication.k8s.io/v1", "", "SelfSubjectReview TokenReview"),
    (
        "authorization.k8s.io/v1",
        "LocalSubjectAccessReview",
        "SelfSubjectAccessReview SelfSubjectRulesReview SubjectAccessReview",
    ),
    ("autoscaling/v2", "HorizontalPodAutoscaler", ""),
    ("batch/v1", "CronJob Job", ""),
    ("certificates.k8s.io/v1", "", "CertificateSigningRequest ClusterTrustBundle"),
    ("coordination.k8s.io/v1", "Lease", ""),
    ("discovery.k8s.io/v1", "EndpointSlice", ""),
    ("flowcontrol.apiserver.k8s.io/v1", "", "FlowSchema PriorityLevelConfiguration"),
    ("networking.k8s.io/v1", "Ingress NetworkPolicy", "IPAddress IngressClass ServiceCIDR"),
    ("node.k8s.io/v1", "", "RuntimeClass"),
    ("policy/v1", "PodDisruptionBudget", ""),
    ("rbac.authorization.k8s.io/v1", "Role RoleBinding", "ClusterRole ClusterRoleBinding"),
    ("resource.k8s.io/v1", "ResourceClaim ResourceClaimTemplate", "DeviceClass ResourceSlice"),
    ("scheduling.k8s.io/v1", "", "PriorityClass"),
    (
        "storage.k8s.io/v1",
        "CSIStorageCapacity",
        "CSIDriver CSINode StorageClass VolumeAttachment VolumeAttributesClass",
    ),
];

static KNOWN: LazyLock<Vec<ApiType>> = LazyLock::new(|| {
    let built_in = BUILT_IN.into_iter().flat_map(|(api_version, namespaced, cluster_scoped)| {
        let kinds = [(namespaced, true), (cluster_scoped, false)].into_iter();
        kinds.flat_map(move |(kinds, namespaced)| {
            kinds.split_whitespace().map(move |kind| ApiType::new(api_version, kind, &plural(kind), namespaced))
        })
    });
    let policies = Kind::ALL.map(|kind| ApiType::new(kind.api_version(), kind.name, kind.plural, kind.namespaced));
    built_in.chain(policies).collect()
});

/// The built-in types, and those that the user has described. Any other kind is taken to be namespaced, with a
/// regular plural.
#[derive(Default)]
pub(crate) struct Types {
    added: Vec<ApiType>,
    schemas: Vec<(Gvk, Value)>,
    /// The kind of a subresource's body, such as `Scale`, and the subresource.
    subresources: Vec<(Gvk, ApiType)>,
}

impl Types {
    pub(crate) fn add(&mut self, types: impl IntoIterator<Item = ApiType>) {
        self.added.extend(types);
    }

    /// Learns the types of the CustomResourceDefinitions among these objects.
    pub(crate) fn define<'a>(&mut self, objects: impl IntoIterator<Item = &'a Value>) {
        for definition in objects.into_iter().filter(|object| object.kind() == "CustomResourceDefinition") {
            let (spec, names) = (&definition["spec"], &definition["spec"]["names"]);
            for version in spec["versions"].items() {
                let api_version = format!("{}/{}", spec["group"].text(), version["name"].text());
                let api = ApiType::new(
                    &api_version,
                    names["kind"].text(),
                    names["plural"].text(),
                    spec["scope"] != "Cluster",
                );
                self.schemas
                    .extend(version.at(&["schema", "openAPIV3Schema"]).map(|schema| (api.gvk(), schema.clone())));
                self.added.push(api);
            }
        }
    }

    pub(crate) fn define_subresources(&mut self, subresources: &[Subresource]) {
        let gvk = |resource: &Value| {
            let [group, version, kind] = ["group", "version", "kind"].map(|field| resource[field].text().into());
            Gvk { group, version, kind }
        };
        for Subresource { subresource, parent_resource } in subresources {
            let name = subresource["name"].text().rsplit('/').next().unwrap_or_default();
            let api = self.of(&gvk(parent_resource)).with_subresource(name);
            self.subresources.push((gvk(subresource), api));
        }
    }

    /// The type under which objects of a kind are written.
    pub(crate) fn of(&self, gvk: &Gvk) -> ApiType {
        if let Some((_, subresource)) = self.subresources.iter().find(|(body, _)| body == gvk) {
            return subresource.clone();
        }
        match self.all().find(|api| api.kind == gvk.kind && api.group == gvk.group) {
            Some(api) => ApiType { version: gvk.version.clone(), ..api.clone() },
            None => ApiType::new(&gvk.api_version(), &gvk.kind, &plural(&gvk.kind), true),
        }
    }

    /// Puts an object that needs a namespace and names none in `default`, as kubectl would.
    pub(crate) fn place(&self, mut object: Value) -> Value {
        if object.namespace().is_empty() && self.of(&object.gvk()).namespaced {
            object.set(&["metadata", "namespace"], "default");
        }
        object
    }

    /// A warning if the object's kind looks like a slip of a known one, since no policy for that one will match it.
    pub(crate) fn check_spelling(&self, Manifest { value, origin }: &Manifest) -> Option<Diagnostic> {
        let Gvk { group, kind, .. } = value.gvk();
        let known = || self.all().filter(|api| api.group == group).map(|api| api.kind.as_str());
        if known().any(|known| known == kind) {
            return None;
        }
        let meant = near_miss(&kind, known());
        (meant.is_some() || !kind.is_ascii()).then(|| {
            let warning =
                origin.error(&Path::root().key("kind"), format!("{} has no kind {kind}", value.api_version()));
            warning.into_warning().hint(meant.map(|kind| format!("did you mean {kind:?}?")))
        })
    }

    pub(crate) fn schema(&self, kind: &Gvk) -> Option<Value> {
        self.schemas.iter().find(|(gvk, _)| gvk == kind).map(|(_, schema)| schema.clone())
    }

    /// The types that match. Failing a known one, that of a `stored` object; failing that, the one that the pattern
    /// spells out, since a cluster that has the policy will have its types too.
    pub(crate) fn matching<'a>(&self, pattern: &TypePattern, stored: impl Iterator<Item = &'a Value>) -> Vec<ApiType> {
        let version = pattern.version.literal();
        let subresource = pattern.subresource.literal().map_or("", Str::as_str);
        let as_asked = |api: ApiType| ApiType {
            version: version.cloned().unwrap_or(api.version.clone()),
            ..api.with_subresource(subresource)
        };
        let mut found: Vec<ApiType> = Vec::new();
        for api in self.all().cloned().chain(stored.map(|object| self.of(&object.gvk()))).map(as_asked) {
            if pattern.matches(&api) && !found.iter().any(|other| other.group == api.group && other.kind == api.kind) {
                found.push(api);
            }
        }
        if found.is_empty()
            && let Some(name) = pattern.name.pattern().literal()
        {
            let (kind, plural) = match pattern.name {
                TypeName::Kind(_) => (name.clone(), plural(name)),
                TypeName::Plural(_) => (Str::default(), name.clone()),
            };
            let group = pattern.group.literal().cloned().unwrap_or_default();
            found.push(as_asked(ApiType {
                group,
                version: "v1".into(),
                kind,
                plural,
                namespaced: true,
                ..ApiType::default()
            }));
        }
        found
    }

    /// Every type that is known, and not guessed.
    pub(crate) fn all(&self) -> impl Iterator<Item = &ApiType> {
        self.added.iter().chain(KNOWN.iter())
    }
}

fn plural(kind: &str) -> Str {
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
        assert_eq!(plurals, ["ingresses", "networkpolicies", "gateways", "endpoints", "meshes", "pods"]);
    }
}
