//! The commands that read or write a cluster, against a real control plane.

use pintle_sandbox::Sandbox;
use pintle_value::json;

use super::Workspace;

const EXCEPTIONS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/policyexceptions.kyverno.io";

const SCRIPT: &str = "
    pintle apply policies/pin-image.yaml --cluster --namespace shop --batch-size 1
    pintle apply policies/pin-image.yaml lookups.yaml --cluster --resource web
    pintle apply policies --cluster --cluster-wide-resources -r shop | grep '^policy\\|^pass'
    pintle report --exit-code
    pintle report --by namespace --severity 'h*' -o json
    pintle report --by result --namespace shop --result fail,error
    pintle report --kind Pod -o junit
    pintle report -o sarif | pintle jp query -c 'runs[0].results'
    pintle migrate --resource policyexceptions.kyverno.io
    pintle migrate --resource policyexceptions.kyverno.io,absent.kyverno.io
    pintle retire absent
";

#[test]
fn apply_report_and_migrate_work_on_a_cluster() {
    let sandbox = Sandbox::start().unwrap();
    let workspace = Workspace::new();
    sandbox.load(include_str!("../../fixtures/cli/cluster.yaml")).unwrap();
    let two_versions = json!({ "status": { "storedVersions": ["v2beta1", "v2"] } });
    sandbox
        .call("PATCH", &format!("{EXCEPTIONS}/status"), Some(&two_versions))
        .unwrap();
    std::fs::create_dir(workspace.0.path().join(".kube")).unwrap();
    std::fs::copy(sandbox.kubeconfig(), workspace.0.path().join(".kube/config")).unwrap();
    insta::with_settings!({ omit_expression => true, prepend_module_to_snapshot => false }, {
        insta::assert_snapshot!(workspace.transcript(SCRIPT));
    });
}
