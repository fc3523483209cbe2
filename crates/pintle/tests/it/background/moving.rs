//! The manual's steps for moving a live cluster from classic policies to their conversions.

use pintle_sandbox::Sandbox;
use pintle_value::{Value, json};

use super::{create, patch, start, until_no_requests};
use crate::PINTLE;

const CLASSIC: &str = r#"
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: shop}
spec:
  rules:
  - name: team
    match: {any: [{resources: {kinds: [ServiceAccount], names: ["app-*"]}}]}
    validate:
      failureAction: Enforce
      pattern: {metadata: {labels: {team: "?*"}}}
  - name: pull-secret
    match: {any: [{resources: {kinds: [ServiceAccount], names: ["app-*"], operations: [CREATE]}}]}
    mutate:
      patchesJson6902: "[{op: add, path: /imagePullSecrets/-, value: {name: regcred}}]"
  - name: settings
    match: {any: [{resources: {kinds: [Namespace], names: ["shop-*"]}}]}
    generate:
      apiVersion: v1
      kind: ConfigMap
      name: settings
      namespace: "{{ request.object.metadata.name }}"
      synchronize: true
      generateExisting: true
      data: {data: {tier: gold}}
"#;

const HOLD: &str = r#"
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: hold-writes}
spec:
  validationActions: [Deny]
  evaluation: {background: {enabled: false}}
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [serviceaccounts]}
  validations:
  - {expression: "request.dryRun", message: Policies are being replaced. Try again in a minute.}
"#;

const ACCOUNTS: &str = "/api/v1/namespaces/shop-1/serviceaccounts";
const COPY: &str = "/api/v1/namespaces/shop-1/configmaps/settings";
const OLD: &str = "/apis/kyverno.io/v1/clusterpolicies/shop";

fn account(labels: Value) -> Value {
    json!({"metadata": {"generateName": "app-", "labels": labels}})
}

/// How often a good account would be mutated.
fn mutations(sandbox: &Sandbox) -> usize {
    create(
        sandbox,
        &format!("{ACCOUNTS}?dryRun=All"),
        account(json!({"team": "a"})),
    )["imagePullSecrets"]
        .items()
        .len()
}

/// No bad account is admitted, and none that is admitted is mutated other than once.
fn assert_enforced(sandbox: &Sandbox) {
    assert!(
        sandbox
            .call("POST", &format!("{ACCOUNTS}?dryRun=All"), Some(&account(json!({}))))
            .is_err()
    );
    if let Ok(stored) = sandbox.call("POST", ACCOUNTS, Some(&account(json!({"team": "a"})))) {
        assert_eq!(stored["imagePullSecrets"].items().len(), 1);
    }
}

fn is_held(sandbox: &Sandbox) -> bool {
    sandbox
        .call("POST", ACCOUNTS, Some(&account(json!({"team": "a"}))))
        .is_err()
}

#[test]
fn policies_are_replaced_with_no_gap_no_second_mutation_and_no_new_copy() {
    let sandbox = Sandbox::start().unwrap();
    let _replica = start(&sandbox);
    sandbox.load(CLASSIC).unwrap();
    create(&sandbox, "/api/v1/namespaces", json!({"metadata": {"name": "shop-1"}}));
    let copy = sandbox.wait_for(COPY, |_| true).unwrap();
    let until = |what: &str, holds: &dyn Fn() -> bool| {
        let check = || {
            assert_enforced(&sandbox);
            Ok(holds())
        };
        sandbox.wait(what, check).unwrap();
    };

    let run = |args: &[&str]| sandbox.command(PINTLE).args(args).output().unwrap();
    let converted = run(&["convert", "--cluster", "--cases", "40"]);
    let notes = String::from_utf8(converted.stderr).unwrap();
    assert!(converted.status.success() && notes.contains("mutated twice"), "{notes}");

    let keep = json!([{"op": "add", "path": "/spec/rules/2/generate/orphanDownstreamOnPolicyDelete", "value": true}]);
    sandbox
        .kubectl(&["patch", "clusterpolicy", "shop", "--type=json", "-p", &keep.to_string()])
        .unwrap();
    sandbox
        .wait_for(OLD, |policy| policy["status"]["conditions"][0]["status"] == "True")
        .unwrap();
    sandbox.load(HOLD).unwrap();
    until("writes are held", &|| is_held(&sandbox));
    sandbox.load(&String::from_utf8(converted.stdout).unwrap()).unwrap();
    until("both policies mutate", &|| mutations(&sandbox) > 1);
    sandbox.call("DELETE", OLD, None).unwrap();
    until("only the new policy mutates", &|| mutations(&sandbox) == 1);
    sandbox.kubectl(&["delete", "validatingpolicy", "hold-writes"]).unwrap();
    until("writes go on", &|| !is_held(&sandbox));
    until_no_requests(&sandbox);

    patch(&sandbox, COPY, json!({"data": {"tier": "edited"}}));
    let restored = sandbox.wait_for(COPY, |copy| copy["data"]["tier"] == "gold").unwrap();
    assert_eq!(restored.uid(), copy.uid());
    assert_eq!(restored.labels()["generate.kyverno.io/policy-name"], "shop-settings");
}

const RENAMED_CLONE: &str = "
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: renamed}
spec:
  rules:
  - name: clone
    match: {any: [{resources: {kinds: [Namespace], names: ['shop-*']}}]}
    generate:
      apiVersion: v1
      kind: ConfigMap
      name: settings
      namespace: '{{ request.object.metadata.name }}'
      synchronize: true
      clone: {namespace: default, name: original}
";

#[test]
fn a_converted_clone_under_another_name_follows_its_source() {
    let sandbox = Sandbox::start().unwrap();
    let _replica = start(&sandbox);
    let sources = "/api/v1/namespaces/default/configmaps";
    create(
        &sandbox,
        sources,
        json!({"metadata": {"name": "original"}, "data": {"tier": "gold"}}),
    );
    let converted = sandbox.run(PINTLE, &["convert", "-", "--cases", "40"], RENAMED_CLONE);
    sandbox.load(&converted.unwrap()).unwrap();
    create(&sandbox, "/api/v1/namespaces", json!({"metadata": {"name": "shop-1"}}));
    sandbox.wait_for(COPY, |copy| copy["data"]["tier"] == "gold").unwrap();

    patch(
        &sandbox,
        &format!("{sources}/original"),
        json!({"data": {"tier": "silver"}}),
    );
    sandbox.wait_for(COPY, |copy| copy["data"]["tier"] == "silver").unwrap();
}
