//! How an object differs from its signed manifest, apart from what Kubernetes adds on the way.

use pintle_value::{Value, Wildcard};

/// The most differences that are told.
const MAX_DIFFERENCES: usize = 20;

/// Fields that the server, kubectl and deployment tools keep, whatever the manifest says.
const KEPT: [&str; 15] = [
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
    ("*", "*spec.terminationGracePeriodSeconds", "30"),
    ("*", "*spec.volumes.*.defaultMode", "420"),
    ("*", "spec.revisionHistoryLimit", "10"),
    ("*", "spec.replicas", "1"),
    ("Pod", "spec.volumes.*.name", "kube-api-access-*"),
    ("Pod", "spec.volumes.*.projected.*", "*"),
    ("Pod", "spec.*ontainers.*.volumeMounts.*.name", "kube-api-access-*"),
    ("Pod", "spec.*ontainers.*.volumeMounts.*.mountPath", "/var/run/secrets/kubernetes.io/serviceaccount"),
    ("Pod", "spec.*ontainers.*.volumeMounts.*.readOnly", "true"),
    ("Pod", "spec.tolerations.*", "*"),
    ("Pod", "spec.enableServiceLinks", "true"),
    ("Pod", "spec.preemptionPolicy", "*"),
    ("Pod", "spec.priority", "*"),
    ("Pod", "spec.serviceAccountName", "default"),
    ("*", "*spec.serviceAccount", "*"),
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

impl Comparison<'_> {
    /// Each as `{key, values: {before, after}}`.
    pub(super) fn differences(&self, signed: &Value) -> Vec<Value> {
        let mut found = Vec::new();
        self.compare("", signed, self.object, &mut found);
        found
    }

    fn compare(&self, path: &str, before: &Value, after: &Value, found: &mut Vec<Value>) {
        let is_ignored = || KEPT.contains(&path) || self.ignored.iter().any(|pattern| pattern.matches(path));
        if before == after || found.len() >= MAX_DIFFERENCES || is_ignored() {
            return;
        }
        let child =
            |step: &dyn std::fmt::Display| if path.is_empty() { step.to_string() } else { format!("{path}.{step}") };
        let size = |value: &Value| value.entries().len() + value.items().len();
        let alike = before.is_null() || after.is_null() || before.type_name() == after.type_name();
        if alike && size(before) + size(after) > 0 {
            let added = after.entries().filter(|(key, _)| before.get(key).is_none());
            for (key, _) in before.entries().chain(added) {
                self.compare(&child(key), &before[key.as_str()], &after[key.as_str()], found);
            }
            for index in 0..before.items().len().max(after.items().len()) {
                let [before, after] = [before, after].map(|list| list.items().get(index).unwrap_or(Value::NULL));
                self.compare(&child(&index), before, after, found);
            }
        } else if !(before.is_null() && self.is_default(path, after)) {
            let values = Value::object([("after", after), ("before", before)]);
            found.push(Value::object([("key", path.into()), ("values", values)]));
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
        let comparison = Comparison { object: &object, ignored: ignored.iter().copied().map(Wildcard::new).collect() };
        comparison.differences(&signed).iter().map(|difference| difference["key"].text().into()).collect()
    }

    #[test]
    fn only_defaults_and_ignored_fields_may_differ() {
        let signed = "spec: {ports: [{port: 80}]}";
        let defaulted = "metadata: {uid: a}, spec: {type: ClusterIP, ports: [{port: 80, protocol: TCP}]}";
        assert!(keys(signed, defaulted, &[]).is_empty());
        assert_eq!(keys(signed, "spec: {type: NodePort, ports: [{port: 80}]}", &[]), ["spec.type"]);
        assert_eq!(keys(signed, "spec: {ports: [{port: 80}, {}]}", &[]), ["spec.ports.1"]);
        assert_eq!(keys(signed, "spec: {}", &[]), ["spec.ports.0.port"]);
        assert!(keys(signed, "spec: {ports: [{port: 81}]}", &["spec.ports.*.port"]).is_empty());
    }
}
