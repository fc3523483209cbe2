//! Triggers that need no kubelet here, though they do in most clusters, and the examples of docs/background.md.

use pintle_sandbox::Sandbox;
use pintle_value::{Value, json};

use super::{create, grant, patch, start, until_no_requests};

const PODS: &str = "/api/v1/namespaces/default/pods";
const CONFIG_MAPS: &str = "/api/v1/namespaces/default/configmaps";

const POLICIES: &str = r#"
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: classic}
spec:
  background: false
  rules:
    - name: note
      match: {any: [{resources: {kinds: [Pod/exec, Pod/eviction]}}]}
      generate:
        {apiVersion: v1, kind: ConfigMap, namespace: "{{ request.namespace }}", name: "classic-{{ request.subResource }}",
         data: {data: {pod: "{{ request.name }}"}}}
    - name: label
      match: {any: [{resources: {kinds: [Pod/binding]}}]}
      mutate:
        targets: [{apiVersion: v1, kind: Pod, namespace: "{{ request.namespace }}", name: "{{ request.object.metadata.name }}"}]
        patchStrategicMerge: {metadata: {labels: {node: "{{ request.object.target.name }}"}}}
---
apiVersion: policies.kyverno.io/v1
kind: GeneratingPolicy
metadata: {name: cel}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: ["*"], resources: [pods/exec, pods/eviction]}]
  generate:
    - template:
        interpolate: cel
        value: |
          apiVersion: v1
          kind: ConfigMap
          metadata:
            name: cel-(( request.subResource ))
            namespace: (( object.metadata.namespace ))
          data:
            pod: (( request.name ))
"#;

#[test]
fn subresources_and_examples_trigger_their_rules() {
    let sandbox = Sandbox::start().unwrap();
    // The default filters leave bindings out.
    patch(
        &sandbox,
        "/api/v1/namespaces/kyverno/configmaps/kyverno",
        json!({"data": {"resourceFilters": "[Event,*,*]"}}),
    );
    let _replica = start(&sandbox);
    subresources(&sandbox);
    examples(&sandbox);
}

fn subresources(sandbox: &Sandbox) {
    grant(sandbox, "label-pods", "", "pods", &["get", "update"]);
    sandbox.load(POLICIES).unwrap();
    sandbox
        .wait_for("/api/v1/namespaces/default/serviceaccounts/default", |_| true)
        .unwrap();
    create(
        sandbox,
        PODS,
        json!({"metadata": {"name": "web"}, "spec": {"containers": [{"name": "web", "image": "web"}]}}),
    );

    // It is admitted, and only then found to have no node.
    let exec = sandbox.call("POST", &format!("{PODS}/web/exec?command=ls&stdout=true"), None);
    assert!(exec.unwrap_err().to_string().contains("does not have a host assigned"));
    create(
        sandbox,
        &format!("{PODS}/web/binding"),
        json!({"metadata": {"name": "web"}, "target": {"name": "worker"}}),
    );
    sandbox
        .wait_for(&format!("{PODS}/web"), |pod| pod.labels()["node"] == "worker")
        .unwrap();
    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "web"}});
    create(sandbox, &format!("{PODS}/web/eviction"), eviction);
    for name in ["classic-exec", "cel-exec", "classic-eviction", "cel-eviction"] {
        assert_eq!(
            sandbox.wait_for(&format!("{CONFIG_MAPS}/{name}"), |_| true).unwrap()["data"]["pod"],
            "web"
        );
    }
    for (name, kind) in [("classic-exec", "PodExecOptions"), ("classic-eviction", "Eviction")] {
        let copy = sandbox.call("GET", &format!("{CONFIG_MAPS}/{name}"), None).unwrap();
        assert_eq!(copy.labels()["generate.kyverno.io/trigger-kind"], kind);
    }
    until_no_requests(sandbox);
}

fn examples(sandbox: &Sandbox) {
    let page = include_str!("../../../../../docs/background.md");
    for block in page
        .split("```yaml\n")
        .skip(1)
        .map(|rest| rest.split_once("```").unwrap().0)
    {
        sandbox.load(block).unwrap();
    }
    let secrets = "/api/v1/namespaces/default/secrets";
    create(
        sandbox,
        "/api/v1/namespaces",
        json!({"metadata": {"name": "shop", "labels": {"tenant": "true"}}}),
    );
    sandbox
        .wait_for(
            "/apis/networking.k8s.io/v1/namespaces/shop/networkpolicies/default-deny",
            |_| true,
        )
        .unwrap();
    create(
        sandbox,
        secrets,
        json!({"metadata": {"name": "registry"}, "data": {"token": "b25l"}}),
    );
    sandbox
        .wait_for("/api/v1/namespaces/shop/secrets/registry", |copy| {
            copy["data"]["token"] == "b25l"
        })
        .unwrap();

    let labels = json!({"uses-secret": "registry"});
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "web", "image": "web"}]}});
    let spec = json!({"replicas": 0, "selector": {"matchLabels": labels}, "template": template});
    let deployments = "/apis/apps/v1/namespaces/default/deployments";
    create(
        sandbox,
        deployments,
        json!({"metadata": {"name": "web", "labels": labels}, "spec": spec}),
    );
    patch(
        sandbox,
        &format!("{secrets}/registry"),
        json!({"data": {"token": "dHdv"}}),
    );
    let restarted = |web: &Value| !web["spec"]["template"].annotations()["example.com/secret-version"].is_null();
    sandbox.wait_for(&format!("{deployments}/web"), restarted).unwrap();

    create(
        sandbox,
        CONFIG_MAPS,
        json!({"metadata": {"name": "scratch", "labels": {"scratch": "true"}}}),
    );
    let policy = "/apis/policies.kyverno.io/v1/deletingpolicies/delete-scratch";
    patch(sandbox, policy, json!({"spec": {"schedule": "* * * * *"}}));
    sandbox
        .wait("the ConfigMap to go", || {
            Ok(sandbox.get(&format!("{CONFIG_MAPS}/scratch"))?.is_none())
        })
        .unwrap();
    assert!(sandbox.get(&format!("{CONFIG_MAPS}/classic-exec")).unwrap().is_some());
}
