//! How an object differs from its signed manifest, apart from what Kubernetes adds on the way.

use pintle_value::{Value, Wildcard};

use crate::images;

/// The most differences that a message lists.
const MAX_DIFFERENCES: usize = 20;

/// Fields that the API server, kubectl and deployment tools set, whatever the manifest says.
const NEVER_COMPARED: [&str; 15] = [
    "status",
    "metadata.namespace",
    "metadata.uid",
    "metadata.resourceVersion",
    "metadata.generation",
    "metadata.creationTimestamp",
    "metadata.selfLink",
    "metadata.managedFields",
    "metadata.finalizers",
    "metadata.labels.app.kubernetes.io/instance",
    "metadata.annotations.namespace",
    "metadata.annotations.kubectl.kubernetes.io/last-applied-configuration",
    "metadata.annotations.deployment.kubernetes.io/revision",
    "metadata.annotations.deprecated.daemonset.template.generation",
    "metadata.annotations.control-plane.alpha.kubernetes.io/leader",
];

/// What may stand where the manifest says nothing: patterns for the kind, the field and its value.
const DEFAULTS: &[(&str, &str, &str)] = &[
    ("*", "*metadata.annotations", "{}"),
    ("*", "*spec.*ontainers.*.imagePullPolicy", "*"),
    ("*", "*spec.*ontainers.*.terminationMessagePath", "/dev/termination-log"),
    ("*", "*spec.*ontainers.*.terminationMessagePolicy", "File"),
    ("*", "*spec.*ontainers.*.resources", "{}"),
    ("*", "spec.*ports.*.protocol", "TCP"),
    ("*", "*spec.dnsPolicy", "ClusterFirst"),
    ("*", "*spec.restartPolicy", "Always"),
    ("*", "*spec.schedulerName", "default-scheduler"),
    ("*", "*spec.securityContext", "{}"),
    ("*", "*spec.terminationGracePeriodSeconds", "*"),
    ("*", "*spec.volumes.*.defaultMode", "420"),
    ("*", "spec.revisionHistoryLimit", "10"),
    ("*", "spec.replicas", "1"),
    ("Pod", "spec.volumes.*.name", "kube-api-access-*"),
    (
        "Pod",
        "spec.volumes.*.projected.sources.*.serviceAccountToken.expirationSeconds",
        "*",
    ),
    (
        "Pod",
        "spec.volumes.*.projected.sources.*.serviceAccountToken.path",
        "token",
    ),
    (
        "Pod",
        "spec.volumes.*.projected.sources.*.configMap.name",
        "kube-root-ca.crt",
    ),
    (
        "Pod",
        "spec.volumes.*.projected.sources.*.configMap.name",
        "openshift-service-ca.crt",
    ),
    ("Pod", "spec.volumes.*.projected.sources.*.configMap.items.*", "*ca.crt"),
    (
        "Pod",
        "spec.volumes.*.projected.sources.*.downwardAPI.items.*.fieldRef.apiVersion",
        "v1",
    ),
    (
        "Pod",
        "spec.volumes.*.projected.sources.*.downwardAPI.items.*",
        "*namespace",
    ),
    ("Pod", "spec.*ontainers.*.volumeMounts.*.name", "kube-api-access-*"),
    (
        "Pod",
        "spec.*ontainers.*.volumeMounts.*.mountPath",
        "/var/run/secrets/kubernetes.io/serviceaccount",
    ),
    ("Pod", "spec.*ontainers.*.volumeMounts.*.readOnly", "true"),
    ("Pod", "spec.enableServiceLinks", "true"),
    ("Pod", "spec.preemptionPolicy", "*"),
    ("Pod", "spec.priority", "*"),
    ("Pod", "spec.serviceAccountName", "default"),
    ("Deployment", "spec.progressDeadlineSeconds", "600"),
    ("Deployment", "spec.strategy.*", "*"),
    ("Service", "spec.ports.*.nodePort", "*"),
    ("Service", "spec.clusterIP*", "*"),
    ("Service", "spec.ipFamil*", "*"),
    ("Service", "spec.sessionAffinity", "None"),
    ("Service", "spec.type", "ClusterIP"),
    ("Service", "spec.*TrafficPolicy", "Cluster"),
    ("ServiceAccount", "secrets.*.name", "*"),
    ("ServiceAccount", "imagePullSecrets.*.name", "*"),
    ("CustomResourceDefinition", "spec.conversion.strategy", "None"),
    ("CustomResourceDefinition", "spec.names.listKind", "*"),
    ("Route", "spec.host", "*"),
    ("*Policy", "spec.background", "true"),
    ("*Policy", "spec.failurePolicy", "Fail"),
];

pub(super) struct Comparison<'a> {
    pub(super) object: &'a Value,
    /// Patterns for dotted paths. What lies under such a path is ignored too.
    pub(super) ignored: Vec<Wildcard>,
}

/// One path, and what each version has there.
#[derive(Clone, Copy)]
struct ComparedField<'a> {
    path: &'a str,
    /// False under a key with a dot in it, which is a user's own and could spell the path of a default.
    is_field: bool,
    before: &'a Value,
    defaulted: Option<&'a Value>,
    after: &'a Value,
}

impl Comparison<'_> {
    /// Each as `{key, values: {before, after}}`. `defaulted` is what the API server makes of `signed`: the object may agree
    /// with either, field by field, since some values are new each time.
    pub(super) fn differences(&self, signed: &Value, defaulted: Option<&Value>) -> Vec<Value> {
        let mut found = Vec::new();
        self.compare(
            ComparedField {
                path: "",
                is_field: true,
                before: signed,
                defaulted,
                after: self.object,
            },
            &mut found,
        );
        found
    }

    fn compare(
        &self,
        ComparedField {
            path,
            is_field,
            before,
            defaulted,
            after,
        }: ComparedField<'_>,
        found: &mut Vec<Value>,
    ) {
        let is_ignored = || NEVER_COMPARED.contains(&path) || self.ignored.iter().any(|pattern| pattern.matches(path));
        if before == after || defaulted == Some(after) || found.len() >= MAX_DIFFERENCES || is_ignored() {
            return;
        }
        if is_field && before.is_null() && self.is_pod_default(path, after) {
            return;
        }
        let size = |value: &Value| value.entries().len() + value.items().len();
        let alike = before.is_null() || after.is_null() || before.type_name() == after.type_name();
        if alike && size(before) + size(after) > 0 {
            let mut descend = |step: &str, child: &dyn Fn(&Value) -> &Value| {
                let path = &if path.is_empty() {
                    step.to_owned()
                } else {
                    format!("{path}.{step}")
                };
                let is_field = is_field && !step.contains('.');
                let defaulted = defaulted.map(child);
                self.compare(
                    ComparedField {
                        path,
                        is_field,
                        before: child(before),
                        defaulted,
                        after: child(after),
                    },
                    found,
                );
            };
            let added = after.entries().filter(|(key, _)| before.get(key).is_none());
            for (key, _) in before.entries().chain(added) {
                descend(key, &|map| &map[key.as_str()]);
            }
            for index in 0..before.items().len().max(after.items().len()) {
                descend(&index.to_string(), &|list| {
                    list.items().get(index).unwrap_or(Value::NULL)
                });
            }
        } else if !(is_field && before.is_null() && self.is_default(path, after)) {
            let values = Value::object([("after", after), ("before", before)]);
            found.push(Value::object([("key", path.into()), ("values", values)]));
        }
    }

    /// The Pod defaults that need more than a pattern: the two default tolerations, and `serviceAccount`, which must equal
    /// `serviceAccountName`.
    fn is_pod_default(&self, path: &str, value: &Value) -> bool {
        let Some(spec) = images::pod_spec(self.object.kind()) else {
            return false;
        };
        match path.strip_prefix(&spec.join(".")) {
            Some(".serviceAccount") => self
                .object
                .at(spec)
                .is_some_and(|it| it["serviceAccountName"] == *value),
            Some(field) if field.starts_with(".tolerations.") => {
                ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"].contains(&value["key"].text())
            }
            _ => false,
        }
    }

    fn is_default(&self, path: &str, value: &Value) -> bool {
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        DEFAULTS.iter().any(|(kind, field, default)| {
            Wildcard::test(kind, self.object.kind()) && Wildcard::test(field, path) && Wildcard::test(default, &text)
        })
    }
}

#[cfg(test)]
mod tests {
    use pintle_value::yaml;

    use super::*;

    fn keys(signed: &str, object: &str, ignored: &[&str]) -> Vec<String> {
        let [signed, object] = [signed, object].map(|it| yaml::parse(&format!("{{kind: Service, {it}}}")).unwrap());
        let comparison = Comparison {
            object: &object,
            ignored: ignored.iter().copied().map(Wildcard::new).collect(),
        };
        comparison
            .differences(&signed, None)
            .iter()
            .map(|difference| difference["key"].text().into())
            .collect()
    }

    #[test]
    fn only_defaults_and_ignored_fields_may_differ() {
        let signed = "spec: {ports: [{port: 80}]}";
        let defaulted = "metadata: {uid: a}, spec: {type: ClusterIP, ports: [{port: 80, protocol: TCP}]}";
        assert!(keys(signed, defaulted, &[]).is_empty());
        assert_eq!(
            keys(signed, "spec: {type: NodePort, ports: [{port: 80}]}", &[]),
            ["spec.type"]
        );
        assert_eq!(keys(signed, "spec: {ports: [{port: 80}, {}]}", &[]), ["spec.ports.1"]);
        assert_eq!(keys(signed, "spec: {}", &[]), ["spec.ports.0.port"]);
        assert!(keys(signed, "spec: {ports: [{port: 81}]}", &["spec.ports.*.port"]).is_empty());
    }

    #[test]
    fn nothing_passes_for_a_default_that_is_none() {
        assert_eq!(
            keys("data: {}", "data: {spec.serviceAccount: x}", &[]),
            ["data.spec.serviceAccount"]
        );
        assert_eq!(
            keys("kind: Job", "kind: Job, spec: {serviceAccount: admin}", &[]),
            ["spec.serviceAccount"]
        );
        let tolerating = |toleration| {
            keys(
                "kind: Pod",
                &format!("kind: Pod, spec: {{tolerations: [{toleration}]}}"),
                &[],
            )
        };
        assert!(tolerating("{key: node.kubernetes.io/not-ready, operator: Exists}").is_empty());
        assert_eq!(tolerating("{operator: Exists}"), ["spec.tolerations.0.operator"]);
        let mounting = |source| format!("kind: Pod, spec: {{volumes: [{{projected: {{sources: [{source}]}}}}]}}");
        assert!(keys("kind: Pod", &mounting("{configMap: {name: kube-root-ca.crt}}"), &[]).is_empty());
        assert_eq!(keys("kind: Pod", &mounting("{secret: {name: db}}"), &[]).len(), 1);
    }
}
