//! An API server that is away or refuses reports, an object that cannot be read, and an API that is down.

use pintle_sandbox::{Replica, Sandbox};
use pintle_value::{Value, json};

use super::{REPORTS, SCANNED, expect, has_metric, label, until_event};
use crate::PINTLE;

const SETTINGS: &str = "/api/v1/namespaces/shop/configmaps/settings";

const UNSCANNED: &str = "
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: unscanned}
spec:
  background: false
  rules:
    - name: burst
      match: {any: [{resources: {kinds: [ConfigMap], names: ['burst-*']}}]}
      validate: {failureAction: Audit, deny: {}}
";

const NO_REPORTS: &str = "
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: no-reports}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [wgpolicyk8s.io], apiVersions: ['*'], operations: [CREATE, UPDATE], resources: ['*']}]
  validations: [{expression: 'false'}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: no-reports}
spec: {policyName: no-reports, validationActions: [Deny]}
";

const WIDGETS: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
    - {name: v1, served: true, storage: true,
       schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: report-on-widgets, labels: {rbac.kyverno.io/aggregate-to-reports-controller: 'true'}}
rules: [{apiGroups: [example.com], resources: [widgets], verbs: [get, list, watch]}]
";

/// `shop/settings` exists and has a team, and no replica runs.
pub(super) fn are_counted_named_and_made_good(mut sandbox: Sandbox) {
    let flags = [
        "--maxAdmissionReports=3",
        "--backgroundScanInterval=2s",
        "--webhookToken=false",
    ];
    let replica = sandbox.replica(PINTLE, &flags).unwrap();
    sandbox.load(SCANNED).unwrap();
    sandbox.load(UNSCANNED).unwrap();
    expect(&sandbox, &["scanned pass"]);
    results_past_the_bound_are_counted_while_the_server_is_away(&mut sandbox, &replica);
    the_next_scan_restores_what_was_dropped(&sandbox, &replica);
    a_bad_object_or_api_fails_alone(&sandbox);
}

fn results_past_the_bound_are_counted_while_the_server_is_away(sandbox: &mut Sandbox, replica: &Replica) {
    sandbox.stop_api_server();
    for number in 0..10 {
        let name = format!("burst-{number}");
        let request = json!({
            "uid": name, "operation": "CREATE", "namespace": "shop", "name": name, "userInfo": {"username": "ada"},
            "kind": {"group": "", "version": "v1", "kind": "ConfigMap"},
            "resource": {"group": "", "version": "v1", "resource": "configmaps"},
            "object": {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": "shop", "name": name, "uid": name}},
        });
        let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request});
        assert_eq!(
            replica
                .request(sandbox, "/validate/fail", Some(&review.to_string()))
                .unwrap()
                .0,
            200
        );
    }
    let metrics = replica.metrics(sandbox).unwrap();
    let dropped = metrics
        .lines()
        .find(|row| row.contains("results_dropped_total{") && row.contains("queue_full"));
    assert!(dropped.is_some_and(|row| row.ends_with(" 7")), "{dropped:?}");
    sandbox.start_api_server().unwrap();
}

fn the_next_scan_restores_what_was_dropped(sandbox: &Sandbox, replica: &Replica) {
    sandbox.apply(NO_REPORTS).unwrap();
    let probe = json!({"apiVersion": "wgpolicyk8s.io/v1alpha2", "kind": "PolicyReport", "metadata": {"name": "probe"}});
    let refused = || {
        sandbox
            .call("POST", &format!("{REPORTS}?dryRun=All"), Some(&probe))
            .err()
    };
    sandbox
        .wait("reports to be refused", || {
            Ok(refused().is_some_and(|it| it.to_string().contains("no-reports")))
        })
        .unwrap();
    label(sandbox, SETTINGS, "team", "");
    sandbox
        .wait("a dropped result", || {
            Ok(has_metric(sandbox, replica, "reason=\"refused\""))
        })
        .unwrap();
    expect(sandbox, &["scanned pass"]);
    sandbox
        .kubectl(&["delete", "validatingadmissionpolicybinding", "no-reports"])
        .unwrap();
    expect(sandbox, &["scanned fail"]);
}

fn a_bad_object_or_api_fails_alone(sandbox: &Sandbox) {
    sandbox.load(WIDGETS).unwrap();
    let widget = |name: &str, depth: usize| {
        let spec = (0..depth).fold(json!({}), |inner, _| Value::object([("a", inner)]));
        let metadata = json!({"namespace": "shop", "name": name, "labels": {"app": "web"}});
        json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": metadata, "spec": spec}).to_string()
    };
    sandbox
        .run(
            "kubectl",
            &["create", "--filename=-"],
            &[widget("abyss", 200), widget("plain", 1)].concat(),
        )
        .unwrap();
    sandbox.load(&SCANNED.replace("Secret", "Widget")).unwrap();
    let has = |name: &'static str, status: &'static str| {
        let is = move |report: &Value| report["scope"]["name"] == name && report["results"][0]["result"] == status;
        sandbox
            .wait_for(REPORTS, |list| list["items"].items().iter().any(is))
            .unwrap()
    };
    has("plain", "fail");

    let absent = json!({
        "metadata": {"labels": {"kube-aggregator.kubernetes.io/automanaged": null}},
        "spec": {"service": {"namespace": "default", "name": "absent"}},
    });
    sandbox
        .call(
            "PATCH",
            "/apis/apiregistration.k8s.io/v1/apiservices/v1.example.com",
            Some(&absent),
        )
        .unwrap();
    until_event(sandbox, "cannot scan example.com/v1/Widget");
    label(sandbox, SETTINGS, "team", "a");
    has("settings", "pass");
}
