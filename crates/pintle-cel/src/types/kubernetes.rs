//! The object types that Kubernetes declares for admission policies.

use super::Type;

impl Type {
    /// The type of `Object{}`.
    pub fn patch_object() -> Self {
        Self::Object("Object".into(), None)
    }

    /// The type of `JSONPatch{}`.
    pub fn json_patch() -> Self {
        Self::object(
            "JSONPatch",
            strings(&["op", "path", "from"]).chain([("value", Self::Dyn)]),
        )
    }

    /// The type of `request`.
    pub fn admission_request() -> Self {
        let kind = Self::object("kubernetes.GroupVersionKind", strings(&["group", "version", "kind"]));
        let resource = Self::object(
            "kubernetes.GroupVersionResource",
            strings(&["group", "version", "resource"]),
        );
        let names = Self::list(Self::String);
        let user = [("groups", names.clone()), ("extra", Self::map(Self::String, names))];
        let fields = [
            ("kind", kind.clone()),
            ("requestKind", kind),
            ("resource", resource.clone()),
            ("requestResource", resource),
            (
                "userInfo",
                Self::object("kubernetes.UserInfo", strings(&["username", "uid"]).chain(user)),
            ),
            ("dryRun", Self::Bool),
            ("options", Self::Dyn),
        ];
        let texts = strings(&[
            "uid",
            "subResource",
            "requestSubResource",
            "name",
            "namespace",
            "operation",
        ]);
        Self::object("kubernetes.AdmissionRequest", texts.chain(fields))
    }

    /// The type of `namespaceObject`.
    pub fn namespace() -> Self {
        let labels = Self::map(Self::String, Self::String);
        let metadata = strings(&["name", "generateName", "namespace", "uid", "UID", "resourceVersion"]).chain([
            ("labels", labels.clone()),
            ("annotations", labels),
            ("creationTimestamp", Self::Dyn),
            ("deletionTimestamp", Self::Dyn),
            ("deletionGracePeriodSeconds", Self::Int),
            ("generation", Self::Int),
            ("finalizers", Self::list(Self::String)),
        ]);
        let condition = strings(&["type", "status", "reason", "message"]).chain([("lastTransitionTime", Self::Dyn)]);
        let conditions = Self::list(Self::object("kubernetes.NamespaceCondition", condition));
        let fields = [
            ("metadata", Self::object("kubernetes.NamespaceMetadata", metadata)),
            (
                "spec",
                Self::object("kubernetes.NamespaceSpec", [("finalizers", Self::list(Self::String))]),
            ),
            (
                "status",
                Self::object(
                    "kubernetes.NamespaceStatus",
                    [("conditions", conditions), ("phase", Self::String)],
                ),
            ),
        ];
        Self::object("kubernetes.Namespace", fields)
    }
}

fn strings(names: &[&'static str]) -> impl Iterator<Item = (&'static str, Type)> {
    names.iter().map(|name| (*name, Type::String))
}
