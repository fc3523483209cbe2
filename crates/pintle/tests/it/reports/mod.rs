//! Reports on a real API server.

mod faults;

use pintle_sandbox::{Program, Replica, Sandbox};
use pintle_value::{Value, json, yaml};

use crate::{CHART, PINTLE};

const REPORTS: &str = "/apis/wgpolicyk8s.io/v1alpha2/namespaces/shop/policyreports";

const OBJECTS: &str = "
{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {audited: 'yes'}}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {namespace: shop, name: settings, labels: {app: web}}}
";

const SCANNED: &str = "
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: scanned}
spec:
  rules:
    - name: team
      match:
        any:
          - resources:
              kinds: [ConfigMap, Secret]
              selector: {matchLabels: {app: web}}
              namespaceSelector: {matchLabels: {audited: 'yes'}}
      validate: {failureAction: Audit, pattern: {metadata: {labels: {team: '?*'}}}}
";

const ADMITTED: &str = "
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: admitted}
spec:
  background: false
  rules:
    - name: quote
      match: {any: [{resources: {kinds: [ConfigMap], names: [settings]}}]}
      context: [{name: db, apiCall: {urlPath: /api/v1/namespaces/kyverno/secrets/db}}]
      validate: {failureAction: Audit, message: 'got {{ base64_decode(db.data.password) }}', deny: {}}
---
{apiVersion: v1, kind: Secret, metadata: {namespace: kyverno, name: db}, stringData: {password: hunter22}}
";

const MUTATING: &str = "
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: mutating}
spec:
  rules:
    - name: team
      match: {any: [{resources: {kinds: [ConfigMap], names: ['job-*']}}]}
      mutate: {patchStrategicMerge: {metadata: {labels: {team: a}}}}
";

const TARGETING: &str = "
apiVersion: policies.kyverno.io/v1
kind: MutatingPolicy
metadata: {name: targeting}
spec:
  evaluation: {mutateExisting: {enabled: true}}
  matchConstraints:
    resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [namespaces], resourceNames: [shop]}]
  targetMatchConstraints:
    resourceRules: [{apiGroups: [''], apiVersions: [v1], resources: [configmaps], resourceNames: [settings]}]
  mutations:
    - patchType: ApplyConfiguration
      applyConfiguration: {expression: \"Object{metadata: Object.metadata{labels: {'seen': 'yes'}}}\"}
";

/// Waits until the one report in `shop` has these results; none stands for no report.
fn expect(sandbox: &Sandbox, wanted: &[&str]) -> Value {
    let row = |result: &Value| format!("{} {}", result["policy"].text(), result["result"].text());
    let holds = |list: &Value| {
        list["items"].items().len() == wanted.len().min(1)
            && list["items"][0]["results"]
                .items()
                .iter()
                .map(row)
                .eq(wanted.iter().copied())
    };
    sandbox.wait_for(REPORTS, holds).unwrap()["items"][0].clone()
}

fn label(sandbox: &Sandbox, path: &str, key: &str, value: &str) {
    sandbox
        .call("PATCH", path, Some(&json!({"metadata": {"labels": {key: value}}})))
        .unwrap();
}

fn until_event(sandbox: &Sandbox, start: &str) {
    let says = |event: &Value| event["message"].text().starts_with(start);
    sandbox
        .wait_for("/api/v1/namespaces/default/events", |events| {
            events["items"].items().iter().any(says)
        })
        .unwrap();
}

fn has_metric(sandbox: &Sandbox, replica: &Replica, part: &str) -> bool {
    replica.metrics(sandbox).unwrap().contains(part)
}

#[test]
fn reports_follow_every_change_and_nothing_else() {
    let sandbox = Sandbox::start().unwrap();
    let start = || sandbox.replica(PINTLE, &[]).unwrap();
    let replica = start();
    let settings = "/api/v1/namespaces/shop/configmaps/settings";
    sandbox.load(OBJECTS).unwrap();
    sandbox.load(SCANNED).unwrap();
    let report = expect(&sandbox, &["scanned fail"]);
    assert_eq!(report.name(), sandbox.get(settings).unwrap().unwrap().uid());

    // The reports role may not list Secrets, which holds up nothing else.
    until_event(&sandbox, "cannot scan v1/Secret");

    sandbox
        .call("DELETE", &format!("{REPORTS}/{}", report.name()), None)
        .unwrap();
    assert_ne!(expect(&sandbox, &["scanned fail"]).uid(), report.uid());

    label(&sandbox, "/api/v1/namespaces/shop", "audited", "no");
    expect(&sandbox, &[]);
    label(&sandbox, "/api/v1/namespaces/shop", "audited", "yes");
    expect(&sandbox, &["scanned fail"]);

    sandbox.load(ADMITTED).unwrap();
    label(&sandbox, settings, "team", "a");
    let report = expect(&sandbox, &["admitted fail", "scanned pass"]);
    assert_eq!(report["results"][0]["message"], "got **REDACTED**");

    // After a restart the one write is the removal of a deleted policy's result; the other result is as it was.
    replica.stop(&sandbox).unwrap();
    let replica = start();
    sandbox
        .wait("a scan", || Ok(has_metric(&sandbox, &replica, "background_scan")))
        .unwrap();
    sandbox.kubectl(&["delete", "clusterpolicy", "admitted"]).unwrap();
    let pruned = expect(&sandbox, &["scanned pass"]);
    assert_eq!(
        (pruned.generation(), &pruned["results"][0]),
        (report.generation() + 1, &report["results"][1])
    );

    sandbox.kubectl(&["delete", "clusterpolicy", "scanned"]).unwrap();
    expect(&sandbox, &[]);

    only_an_object_with_a_name_gets_the_result_of_its_mutation(&sandbox);
    targets_have_results_until_the_policy_leaves_their_kind(&sandbox);
    replica.stop(&sandbox).unwrap();
    open_reports_stand_in_for_the_others(&sandbox);
    faults::are_counted_named_and_made_good(sandbox);
}

fn only_an_object_with_a_name_gets_the_result_of_its_mutation(sandbox: &Sandbox) {
    sandbox.load(MUTATING).unwrap();
    let create = |query: &str, metadata: Value| {
        let path = format!("/api/v1/namespaces/shop/configmaps{query}");
        sandbox
            .call("POST", &path, Some(&json!({"metadata": metadata})))
            .unwrap()
    };
    let is_mutated = |object: &Value| object.labels()["team"] == "a";
    let probe = || Ok(is_mutated(&create("?dryRun=All", json!({"name": "job-probe"}))));
    sandbox.wait("the mutation", probe).unwrap();
    assert!(is_mutated(&create("", json!({"generateName": "job-"}))));
    let named = create("", json!({"name": "job-named"}));
    let report = expect(sandbox, &["mutating pass"]);
    assert_eq!(report.name(), named.uid());
    sandbox.kubectl(&["delete", "clusterpolicy", "mutating"]).unwrap();
    expect(sandbox, &[]);
}

fn targets_have_results_until_the_policy_leaves_their_kind(sandbox: &Sandbox) {
    sandbox.load(TARGETING).unwrap();
    expect(sandbox, &["targeting pass"]);
    sandbox
        .load(&TARGETING.replace("[configmaps], resourceNames", "[services], resourceNames"))
        .unwrap();
    expect(sandbox, &[]);
    sandbox.kubectl(&["delete", "mutatingpolicy", "targeting"]).unwrap();
}

fn open_reports_stand_in_for_the_others(sandbox: &Sandbox) {
    let values = "--set=openreports.enabled=true,openreports.installCrds=true";
    let template = [
        "template",
        "kyverno",
        CHART,
        "--namespace=kyverno",
        "--show-only=templates/crds.yaml",
        values,
    ];
    let crds = yaml::parse_all(&sandbox.run(Program::Helm.locate().unwrap(), &template, "").unwrap()).unwrap();
    for crd in crds.iter().filter(|crd| crd["spec"]["group"] == "openreports.io") {
        sandbox.load(&crd.to_string()).unwrap();
    }
    let replica = sandbox.replica(PINTLE, &["--openreportsEnabled"]).unwrap();
    let reports = "/apis/openreports.io/v1alpha1/namespaces/shop/reports";
    sandbox.load(SCANNED).unwrap();
    let list = sandbox
        .wait_for(reports, |list| list["items"][0]["results"][0]["result"] == "pass")
        .unwrap();
    assert_eq!(list["items"][0]["scope"]["name"], "settings");
    expect(sandbox, &[]);
    sandbox.kubectl(&["delete", "clusterpolicy", "scanned"]).unwrap();
    sandbox
        .wait_for(reports, |list| list["items"].items().is_empty())
        .unwrap();
    replica.stop(sandbox).unwrap();
}
