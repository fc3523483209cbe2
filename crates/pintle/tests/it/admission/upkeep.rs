//! What a replica does while all is well.

use pintle_sandbox::{Replica, Result, Sandbox};
use pintle_value::{Value, json};

use super::{
    CONFIG_MAPS, PINTLE, POLICIES, WEBHOOKS, allows, config_map, enforce, forbidding, metric, refusal,
    wait_for_refusal, with_rule,
};

const SETTINGS: &str = "/api/v1/namespaces/kyverno/configmaps/kyverno";

pub(super) fn a_denial_is_told_counted_and_recorded(sandbox: &Sandbox, replica: &Replica) -> Result<()> {
    let failures = || {
        metric(
            sandbox,
            replica,
            "kyverno_policy_results_total",
            &["\"banned\"", "dry_run=\"false\"", "\"fail\""],
        )
    };
    let message = sandbox
        .call("POST", CONFIG_MAPS, Some(&config_map("banned-1")))
        .unwrap_err()
        .to_string();
    let expected = "admission webhook \"validate.kyverno.svc-fail\" denied the request: \n\n\
        resource ConfigMap/default/banned-1 was blocked due to the following policies \n\nbanned:\n  forbid: not this one\n";
    assert!(message.ends_with(expected), "{message}");
    assert_eq!(failures()?, 1.0);
    let about_policy = "/api/v1/namespaces/default/events?fieldSelector=involvedObject.name=banned";
    let events = sandbox.wait_for(about_policy, |events| !events["items"].items().is_empty())?;
    let messages: Vec<_> = events["items"]
        .items()
        .iter()
        .map(|event| event["message"].text())
        .collect();
    assert_eq!(
        messages,
        ["ConfigMap default/banned-1: [forbid] fail (blocked); not this one"],
        "dry runs give none"
    );
    Ok(())
}

pub(super) fn bad_policies_are_refused_with_their_cause(sandbox: &Sandbox) -> Result<()> {
    let misspelt = with_rule(
        forbidding("a"),
        &["match", "any"],
        json!([{ "resources": { "kinds": ["Deploymnet"] } }]),
    );
    let output = json!({ "apiVersion": "v1", "kind": "Secret", "namespace": "default", "name": "a", "data": {} });
    let generating = with_rule(
        with_rule(forbidding("a"), &["validate"], Value::Null),
        &["generate"],
        output,
    );
    let message = refusal(sandbox, POLICIES, &generating)?.unwrap();
    let cause = "-background-controller: \"true\" and the rule {apiGroups: [\"\"], resources: [secrets], verbs: [create, get]})";
    assert!(message.ends_with(cause), "{message}");
    assert_eq!(
        refusal(sandbox, POLICIES, &misspelt)?,
        None,
        "its CRD may be still to come"
    );
    Ok(())
}

pub(super) fn webhooks_are_repaired_and_otherwise_left_alone(sandbox: &Sandbox, replica: &Replica) -> Result<()> {
    let path = format!("{WEBHOOKS}/kyverno-resource-validating-webhook-cfg");
    let wanted = sandbox.call("GET", &path, None)?["webhooks"].clone();
    sandbox.call(
        "PATCH",
        &path,
        Some(&json!({ "webhooks": [], "metadata": { "annotations": { "theirs": "kept" } } })),
    )?;
    let repaired = sandbox.wait_for(&path, |stored| stored["webhooks"] == wanted)?;
    assert_eq!(repaired.annotations()["theirs"], "kept");
    let writes = || {
        metric(
            sandbox,
            replica,
            "kyverno_client_queries_total",
            &["\"update\"", "WebhookConfiguration\""],
        )
    };
    let before = writes()?;
    enforce(sandbox, &forbidding("same-kind"))?;
    assert_eq!(writes()?, before);
    Ok(())
}

pub(super) fn the_config_map_applies_at_once(sandbox: &Sandbox, replica: &Replica) -> Result<()> {
    let path = format!("{WEBHOOKS}/kyverno-resource-validating-webhook-cfg");
    let configure = |data| sandbox.call("PATCH", SETTINGS, Some(&json!({ "data": data })));
    configure(json!({ "excludeUsernames": "ada", "webhookLabels": r#"{"team": "a"}"# }))?;
    sandbox.wait_for(&path, |stored| stored.labels()["team"] == "a")?;
    assert!(allows(sandbox, replica, "banned")?);
    configure(json!({ "excludeUsernames": null, "webhookLabels": null }))?;
    sandbox.wait_for(&path, |stored| stored.labels()["team"].is_null())?;
    assert!(!allows(sandbox, replica, "banned")?);
    Ok(())
}

pub(super) fn managed_objects_are_protected(sandbox: &Sandbox) -> Result<()> {
    let mut managed = config_map("managed");
    managed.set(&["metadata", "labels", "app.kubernetes.io/managed-by"], "kyverno");
    assert!(
        refusal(sandbox, CONFIG_MAPS, &managed)?
            .unwrap()
            .ends_with("can only be modified by kyverno")
    );
    Ok(())
}

pub(super) fn a_context_entry_follows_the_cluster(sandbox: &Sandbox, replica: &Replica) -> Result<()> {
    let entries = "/apis/kyverno.io/v2/globalcontextentries";
    let entry = json!({
        "apiVersion": "kyverno.io/v2", "kind": "GlobalContextEntry", "metadata": { "name": "maps" },
        "spec": {
            "kubernetesResource": { "version": "v1", "resource": "configmaps", "namespace": "default" },
            "projections": [{ "name": "frozen", "jmesPath": "contains([].metadata.name, 'freeze')" },
                { "name": "thawed", "expression": "object.all(it, it.metadata.name != 'freeze')" }],
        },
    });
    sandbox.call("POST", entries, Some(&entry))?;
    sandbox.wait_for(&format!("{entries}/maps"), |entry| {
        entry["status"]["conditions"][0]["status"] == "True"
    })?;
    let context = json!([{ "name": "frozen", "globalReference": { "name": "maps.frozen" } },
        { "name": "thawed", "globalReference": { "name": "maps.thawed" } }]);
    let deny =
        json!({ "conditions": { "all": [{ "key": "{{ frozen && !thawed }}", "operator": "Equals", "value": true }] } });
    enforce(
        sandbox,
        &with_rule(
            with_rule(forbidding("release"), &["context"], context),
            &["validate", "deny"],
            deny,
        ),
    )?;
    assert_eq!(refusal(sandbox, CONFIG_MAPS, &config_map("release"))?, None);
    sandbox.call("POST", CONFIG_MAPS, Some(&config_map("freeze")))?;
    for (name, label) in [
        (
            "kyverno_globalcontextentry_projection_language_total",
            "language=\"cel\"",
        ),
        (
            "kyverno_globalcontextentry_jmespath_function_usage_total",
            "function=\"contains\"",
        ),
    ] {
        assert_eq!(metric(sandbox, replica, name, &[label])?, 1.0, "{name}");
    }
    wait_for_refusal(sandbox, "release", "not this one")
}

const WORKLOADS: &str = r#"
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: fleets.ships.example}
spec:
  group: ships.example
  scope: Namespaced
  names: {kind: Fleet, plural: fleets}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: tagged}
spec:
  autogen: {podControllers: {controllers: [fleets]}}
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  matchConditions: [{name: ship, expression: "object.spec.containers[0].name == 'ship'"}]
  validations: [{expression: "object.spec.containers[0].image.contains(':')", message: no tag}]
"#;

pub(super) fn a_custom_workload_is_checked_as_its_pods(sandbox: &Sandbox) -> Result<()> {
    sandbox.load(WORKLOADS)?;
    let refused = |image: &str| {
        let spec = json!({ "lead": { "spec": { "containers": [{ "name": "ship", "image": image }] } } });
        let fleet =
            json!({ "apiVersion": "ships.example/v1", "kind": "Fleet", "metadata": { "name": "a" }, "spec": spec });
        refusal(sandbox, "/apis/ships.example/v1/namespaces/default/fleets", &fleet)
    };
    sandbox.wait("the refusal", || {
        Ok(refused("app")?.is_some_and(|it| it.contains("no tag (pod template at spec.lead)")))
    })?;
    assert_eq!(refused("app:1")?, None);
    Ok(())
}

pub(super) fn classic_and_deprecated_policies_are_counted(sandbox: &Sandbox, replica: &Replica) -> Result<()> {
    let mut old = forbidding("old");
    old.set(&["apiVersion"], "kyverno.io/v2beta1");
    old.set(&["spec", "webhookTimeoutSeconds"], 5);
    assert_eq!(refusal(sandbox, &POLICIES.replace("v1", "v2beta1"), &old)?, None);
    for field in ["field=\"\"", "field=\"spec.webhookTimeoutSeconds\""] {
        assert_eq!(
            metric(
                sandbox,
                replica,
                "kyverno_deprecated_api_requests_total",
                &["v2beta1", field]
            )?,
            1.0,
            "{field}"
        );
    }
    let stored = sandbox.call("GET", POLICIES, None)?["items"].items().len() as f64;
    let counted = || {
        metric(
            sandbox,
            replica,
            "kyverno_legacy_policies_total",
            &["kind=\"ClusterPolicy\""],
        )
    };
    sandbox.wait("every ClusterPolicy to be counted", || Ok(counted()? == stored))
}

pub(super) fn removing_the_webhooks_leaves_none(sandbox: &Sandbox) -> Result<()> {
    let kubeconfig = sandbox.kubeconfig_of("kyverno", "kyverno-admission-controller", "hook")?;
    sandbox.run(
        PINTLE,
        &["retire", &format!("--kubeconfig={}", kubeconfig.display())],
        "",
    )?;
    assert_eq!(
        sandbox.kubectl(&[
            "get",
            "validatingwebhookconfigurations,mutatingwebhookconfigurations",
            "-o=name"
        ])?,
        ""
    );
    Ok(())
}

/// The first policy's webhook is called before the ClusterPolicy's, which adds what the first one waits for.
const REINVOKED: &str = r#"
apiVersion: policies.kyverno.io/v1
kind: MutatingPolicy
metadata: {name: follow}
spec:
  reinvocationPolicy: IfNeeded
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}]
  mutations:
    - patchType: ApplyConfiguration
      applyConfiguration: {expression: "Object{data: {'seen': object.?data.?added.orValue('nothing')}}"}
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: lead}
spec:
  rules:
    - name: add
      match: {any: [{resources: {kinds: [ConfigMap], names: [twice]}}]}
      mutate: {patchStrategicMerge: {data: {added: later}}}
"#;

pub(super) fn a_mutation_that_asks_for_it_sees_what_later_ones_add(sandbox: &Sandbox) -> Result<()> {
    for (policy, seen) in [("IfNeeded", "later"), ("Never", "nothing")] {
        sandbox.load(&REINVOKED.replace("IfNeeded", policy))?;
        let create = || sandbox.call("POST", &format!("{CONFIG_MAPS}?dryRun=All"), Some(&config_map("twice")));
        let expected = json!({ "added": "later", "seen": seen });
        sandbox.wait(&format!("{expected} under {policy}"), || {
            Ok(create()?["data"] == expected)
        })?;
    }
    let background = "--as=system:serviceaccount:kyverno:kyverno-background-controller";
    let own = sandbox.kubectl(&[
        "create",
        "configmap",
        "twice",
        "--dry-run=server",
        "-o=jsonpath={.data}",
        background,
    ])?;
    assert_eq!(
        own, r#"{"added":"later"}"#,
        "a MutatingPolicy passes over the background role's writes"
    );
    sandbox.run("kubectl", &["delete", "--filename=-"], REINVOKED).map(drop)
}
