//! A workload's Pod template, and the sources that it references.

use pintle_value::Value;

/// Where a workload has its Pod template.
pub(super) fn path(workload: &Value) -> &'static [&'static str] {
    if workload.kind() == "CronJob" {
        &["spec", "jobTemplate", "spec", "template"]
    } else {
        &["spec", "template"]
    }
}

pub(super) fn of(workload: &Value) -> &Value {
    workload.at(path(workload)).unwrap_or(Value::NULL)
}

/// The names of the sources of one kind that any container mounts or reads.
pub(super) fn references<'a>(template: &'a Value, kind: &str) -> Vec<&'a str> {
    let pod = &template["spec"];
    let containers = pod["containers"].items().iter().chain(pod["initContainers"].items());
    containers
        .flat_map(|container| [mounted(pod, container, kind), read(container, kind)])
        .flatten()
        .collect()
}

/// The position of the container that gets a source's variable: the first that mounts it, else the first that reads
/// it. The first container stands in for an init container, and for none.
pub(super) fn container(template: &Value, kind: &str, name: &str) -> usize {
    let pod = &template["spec"];
    let first = |uses: &dyn Fn(&Value) -> bool| {
        let position = pod["containers"].items().iter().position(uses);
        position.or_else(|| pod["initContainers"].items().iter().any(uses).then_some(0))
    };
    first(&|container| mounted(pod, container, kind).contains(&name))
        .or_else(|| first(&|container| read(container, kind).contains(&name)))
        .unwrap_or_default()
}

fn mounted<'a>(pod: &'a Value, container: &Value, kind: &str) -> Vec<&'a str> {
    let is_mounted = |volume: &&Value| {
        container["volumeMounts"]
            .items()
            .iter()
            .any(|it| it["name"] == volume["name"])
    };
    let mut names = Vec::new();
    for volume in pod["volumes"].items().iter().filter(is_mounted) {
        let projected = |field: &'static str| {
            volume["projected"]["sources"]
                .items()
                .iter()
                .map(move |it| &it[field]["name"])
        };
        match kind {
            "Secret" => names.extend(projected("secret").chain([&volume["secret"]["secretName"]])),
            "ConfigMap" => names.extend(projected("configMap").chain([&volume["configMap"]["name"]])),
            _ => names.push(&volume["csi"]["volumeAttributes"]["secretProviderClass"]),
        }
    }
    names.into_iter().filter_map(Value::as_str).collect()
}

fn read<'a>(container: &'a Value, kind: &str) -> Vec<&'a str> {
    let (one_key, all_keys) = match kind {
        "Secret" => ("secretKeyRef", "secretRef"),
        "ConfigMap" => ("configMapKeyRef", "configMapRef"),
        _ => return Vec::new(),
    };
    let variables = container["env"]
        .items()
        .iter()
        .map(|variable| &variable["valueFrom"][one_key]);
    let wholes = container["envFrom"].items().iter().map(|source| &source[all_keys]);
    variables
        .chain(wholes)
        .filter_map(|reference| reference["name"].as_str())
        .collect()
}

#[cfg(test)]
mod tests {
    use pintle_value::json;

    use super::*;

    #[test]
    fn a_mount_comes_before_a_variable_and_an_init_container_stands_for_the_first() {
        let template = json!({"spec": {
            "imagePullSecrets": [{"name": "pull"}],
            "volumes": [
                {"name": "a", "projected": {"sources": [{"secret": {"name": "both"}}, {"configMap": {"name": "map"}}]}},
                {"name": "b", "secret": {"secretName": "early"}},
                {"name": "c", "secret": {"secretName": "unmounted"}},
            ],
            "initContainers": [{"volumeMounts": [{"name": "b"}]}],
            "containers": [
                {},
                {"envFrom": [{"secretRef": {"name": "both"}}, {"secretRef": {"name": "early"}}]},
                {"volumeMounts": [{"name": "a"}], "env": [{"valueFrom": {"secretKeyRef": {"name": "key"}}}]},
            ],
        }});
        assert_eq!(
            references(&template, "Secret"),
            ["both", "early", "both", "key", "early"]
        );
        assert_eq!(references(&template, "ConfigMap"), ["map"]);
        assert_eq!(
            ["both", "early", "key", "other"].map(|name| container(&template, "Secret", name)),
            [2, 0, 2, 0]
        );
    }
}
