//! Resources, and the shape of a Pod that patterns and overlays follow too.

use std::sync::LazyLock;

use pintle_value::{Value, json};

use super::dice::{Dice, table};

static POD: LazyLock<Value> = LazyLock::new(|| {
    table(
        r#"
metadata:
  labels: {app: [web, db, ""], tier: ["1", "2", "10"], example.com/team: [a, "true"]}
  annotations: {note: [a b, "a<b&c", "1h", "[1]"], example.com/size: [1Gi, 500m]}
spec:
  hostNetwork: [true, false]
  priority: [0, 1, 1000]
  nodeSelector: {disk: [ssd, hdd], zone: [a, b]}
  securityContext: {runAsUser: [0, 1000], runAsNonRoot: [true, false], supplementalGroups: [[0], [1000, 2000]]}
  containers: &containers
    - name: [app, proxy, logs]
      image: ["nginx", "nginx:latest", "ghcr.io/shop/web:1.2", "localhost:5000/db:2"]
      imagePullPolicy: [Always, IfNotPresent]
      args: [[-v], [-v, --port=80]]
      env: [{name: [HOME, MODE], value: [a, "1"]}]
      ports: [{containerPort: [80, 443, 8080], protocol: [TCP]}]
      resources: {limits: {memory: [128Mi, 1Gi, 1024Mi], cpu: [500m, "1"]}}
      securityContext: {privileged: [true, false], capabilities: {drop: [[ALL], [NET_RAW, CHOWN]]}}
  initContainers: *containers
  tolerations: [{key: [spot, gpu], operator: [Exists], effect: [NoSchedule, NoExecute]}]
  volumes: [{name: [data, tmp], hostPath: {path: [/var/lib, /tmp]}}]
"#,
    )
});

/// Values of every type, and text that can be read as another type.
pub(super) static ODD: LazyLock<Value> = LazyLock::new(|| {
    table(
        r#"[0, 1, 2, -1, 10, 60, 1024, 1000000, 0.5, 1.5, true, false, "", a, A, b, ab, a b, "a*", "*", "?", "a,b", é,
"0", "1", "2", "01", "1.0", "1.5", "-1", "1e3", "true", "null", 1s, 60s, 1m, 1h, 90m, 500m, 1Ki, 1Gi, 1024Mi, 1G,
1.2.3, 1.10.0, v1.2.3, 1-5, "a<b", '["a","b"]', '{"a":1}', "2024-01-02T03:04:05Z", YQ==,
[], [a], [a, b], [b, a, a], [1, 2], ["1", "2"], [1s, 1h], [1Gi], [true], [[a], [b]], [{k: a, v: 2}, {k: b, v: 1}],
{}, {a: 1}, {b: x, a: z}, {k: {a: [1]}}]"#,
    )
});

/// The fields without which the API server would refuse an object.
const REQUIRED: [&str; 8] = [
    "metadata",
    "spec",
    "containers",
    "name",
    "image",
    "containerPort",
    "key",
    "path",
];

/// A list of one map stands for a list of such maps. Any other list holds the values that a field may have.
pub(super) fn pod_shape() -> &'static Value {
    &POD
}

pub(super) fn container_shape() -> &'static Value {
    &pod_shape()["spec"]["containers"][0]
}

/// The shape of the entries, if this is the shape of a list of maps.
pub(super) fn entry_shape(shape: &Value) -> Option<&Value> {
    shape[0].as_object().map(|_| &shape[0])
}

pub(super) fn sample(dice: &Dice, shape: &Value) -> Value {
    if let Some(entry) = entry_shape(shape) {
        // The first field is the merge key, which no two entries share.
        let key = |it: &Value| it.entries().next().map(|(_, key)| key.clone());
        let mut entries: Vec<Value> = Vec::new();
        for drawn in dice.list(1..=3, || sample(dice, entry)).items() {
            if entries.iter().all(|other| key(other) != key(drawn)) {
                entries.push(drawn.clone());
            }
        }
        return entries.into();
    }
    if shape.as_object().is_none() {
        return dice.pick(shape.items());
    }
    let fields = shape
        .entries()
        .filter(|(key, _)| REQUIRED.contains(&key.as_str()) || dice.percent(60));
    Value::object(fields.map(|(key, field)| (key.clone(), sample(dice, field))))
}

fn object(dice: &Dice, api_version: &str, kind: &str, body: (&str, Value)) -> Value {
    let mut object =
        json!({"apiVersion": api_version, "kind": kind, "metadata": sample(dice, &pod_shape()["metadata"])});
    object.set(&["metadata", "namespace"], dice.word("shop shop-test lab"));
    object.set(&[body.0], body.1);
    object
}

pub(super) fn pod(dice: &Dice) -> Value {
    object(dice, "v1", "Pod", ("spec", sample(dice, &pod_shape()["spec"])))
}

/// A Pod, or a controller that autogen covers.
pub(super) fn workload(dice: &Dice) -> Value {
    let spec = || json!({"template": sample(dice, pod_shape())});
    match dice.roll(0..=5) {
        0 => object(dice, "apps/v1", dice.word("Deployment StatefulSet"), ("spec", spec())),
        1 => object(
            dice,
            "batch/v1",
            "CronJob",
            ("spec", json!({"jobTemplate": {"spec": spec()}})),
        ),
        _ => pod(dice),
    }
}

/// A custom resource whose fields `a` and `b` may hold anything.
pub(super) fn widget(dice: &Dice) -> Value {
    let mut fields = Vec::new();
    for key in ["a", "b"] {
        if dice.percent(95) {
            fields.push((key, dice.pick(ODD.items())));
        }
    }
    object(dice, "example.com/v1", "Widget", ("spec", Value::object(fields)))
}

pub(super) fn any(dice: &Dice) -> Value {
    match dice.roll(0..=5) {
        0 => object(dice, "v1", "ConfigMap", ("data", json!({"a": "b"}))),
        1 => {
            let mut namespace = object(dice, "v1", "Namespace", ("spec", json!({})));
            namespace.unset(&["metadata", "namespace"]);
            namespace
        }
        _ => workload(dice),
    }
}
