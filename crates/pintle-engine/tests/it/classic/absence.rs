//! What is absent from the request is an empty list. What has gone from a look-up is an error.

use std::sync::Arc;

use pintle_engine::{Status, evaluate};
use pintle_policy::{Policy, PolicySet};
use pintle_value::{Value, json};

use crate::story::{Cluster, request};

fn statuses(validate: Value) -> Vec<Status> {
    let context = json!([
        {"name": "settings", "configMap": {"namespace": "ops", "name": "settings"}},
        {"name": "picked", "apiCall": {"urlPath": "/settings", "jmesPath": "parse_json(data.denied)[]"}},
        {"name": "data", "variable": {"jmesPath": "settings.data"}},
        {"name": "metadata", "variable": {"jmesPath": "request.object.metadata"}},
    ]);
    let pods = json!({"any": [{"resources": {"kinds": ["Pod"]}}]});
    let spec = json!({"rules": [{"name": "r", "match": pods, "context": context, "validate": validate}]});
    let policy = Policy::compile(&json!({"apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy", "spec": spec}));
    let set = PolicySet::new(vec![Arc::new(policy.unwrap())], Vec::new());
    let metadata = json!({"namespace": "ops", "name": "settings"});
    let settings = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"comma": ","}});
    let cluster = Cluster::with(json!({"stored": [settings], "answers": {"/settings": settings}}));
    let pod = request(&json!({"object": {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}}}));
    evaluate(set.entries(), &pod, &cluster)
        .outcomes
        .iter()
        .map(|outcome| outcome.status())
        .collect()
}

fn each(list: &str) -> Vec<Status> {
    statuses(json!({"foreach": [{"list": list, "deny": {}}]}))
}

#[test]
fn a_list_that_has_gone_from_a_look_up_is_an_error() {
    for list in [
        "parse_json(settings.data.denied)[]",
        "parse_json(settings.data.denied)[?name]",
        "parse_json(data.denied).*",
        "settings.data.denied | parse_json(@)[]",
        "split(settings.data.denied, request.object.kind)[]",
        "settings.data.denied",
        "data.denied",
        "picked",
        "misspelt",
    ] {
        assert_eq!(each(list), [Status::Error], "{list}");
    }
    let condition = json!({"key": "p", "operator": "AnyIn", "value": "{{ parse_json(settings.data.denied)[] }}"});
    assert_eq!(
        statuses(json!({"deny": {"conditions": {"any": [condition]}}})),
        [Status::Error]
    );
}

#[test]
fn a_list_that_the_request_lacks_is_empty() {
    for list in [
        "request.object.spec.containers",
        "keys(request.object.metadata.labels)[]",
        "split(request.object.metadata.labels.a, settings.data.comma)[]",
        "keys(metadata.labels)[]",
        "metadata.finalizers",
        "images.containers",
        "parse_json(settings.data.denied || '[]')",
    ] {
        assert_eq!(each(list), [], "{list}");
    }
}
