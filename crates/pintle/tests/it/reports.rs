//! Reports on a real API server.

use pintle_sandbox::{Replica, Sandbox};
use pintle_value::{Value, json};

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

/// Waits until the report of `shop/settings` has these results; none stands for no report.
fn expect(sandbox: &Sandbox, wanted: &[&str]) -> Value {
    let row = |result: &Value| format!("{} {}", result["policy"].text(), result["result"].text());
    let holds = |list: &Value| {
        list["items"].items().len() == wanted.len().min(1)
            && list["items"][0]["results"].items().iter().map(row).eq(wanted.iter().copied())
    };
    sandbox.wait_for(REPORTS, holds).unwrap()["items"][0].clone()
}

fn label(sandbox: &Sandbox, path: &str, key: &str, value: &str) {
    sandbox.call("PATCH", path, Some(&json!({"metadata": {"labels": {key: value}}}))).unwrap();
}

fn has_metric(sandbox: &Sandbox, replica: &Replica, part: &str) -> bool {
    replica.metrics(sandbox).unwrap().contains(part)
}

#[test]
fn reports_follow_every_change_and_nothing_else() {
    let sandbox = Sandbox::start().unwrap();
    let start = || sandbox.replica(env!("CARGO_BIN_EXE_pintle"), &[]).unwrap();
    let (replica, settings) = (start(), "/api/v1/namespaces/shop/configmaps/settings");
    sandbox.load(OBJECTS).unwrap();
    sandbox.load(SCANNED).unwrap();
    let report = expect(&sandbox, &["scanned fail"]);
    assert_eq!(report.name(), sandbox.get(settings).unwrap().unwrap().uid());

    // The reports role may not list Secrets, which holds up nothing else.
    let names_secrets = |event: &Value| event["message"].text().starts_with("cannot scan v1/Secret");
    sandbox
        .wait_for("/api/v1/namespaces/default/events", |events| events["items"].items().iter().any(names_secrets))
        .unwrap();

    sandbox.call("DELETE", &format!("{REPORTS}/{}", report.name()), None).unwrap();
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
    sandbox.wait("a scan", || Ok(has_metric(&sandbox, &replica, "background_scan"))).unwrap();
    sandbox.kubectl(&["delete", "clusterpolicy", "admitted"]).unwrap();
    let pruned = expect(&sandbox, &["scanned pass"]);
    assert_eq!((pruned.generation(), &pruned["results"][0]), (report.generation() + 1, &report["results"][1]));

    sandbox.kubectl(&["delete", "clusterpolicy", "scanned"]).unwrap();
    expect(&sandbox, &[]);
}
