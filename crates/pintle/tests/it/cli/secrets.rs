//! No command prints any part of what rules derive from a Secret.

use pintle_value::{Value, json};

use super::Workspace;
use crate::marker::{Marker, config_map};

const INPUTS: &str = "policies.yaml -r requests.yaml --context-file context.yaml --target-resource target.yaml";

#[test]
fn no_output_has_a_part_of_the_marker() {
    let workspace = Workspace::new();
    let write = |name: &str, documents: &[Value]| {
        let text: String = documents.iter().map(|document| format!("---\n{document}\n")).collect();
        std::fs::write(workspace.0.path().join(name), text).unwrap();
    };
    let apply = [
        "",
        "-t --detailed-results",
        "-p",
        "-p --output-format json",
        "--output-format sarif",
        "--output-format github",
    ];
    let mut lines = Vec::from(apply.map(|flags| format!("apply {INPUTS} {flags}")));
    lines.extend(["-v", "-o json"].map(|flags| format!("explain {INPUTS} {flags}")));
    lines.extend(
        ["", "-o json", "-o junit", "-o markdown"]
            .map(|flags| format!("test . -f marker.yaml --detailed-results {flags}")),
    );
    lines.extend(
        ["text", "json"].map(|format| format!("plan policies.yaml --change requests.yaml -r stored.yaml -o {format}")),
    );
    let expect = |policy| json!({"policy": policy, "rule": policy, "resources": ["denied"], "kind": "ConfigMap", "result": "pass"});
    let test = json!({
        "apiVersion": "cli.kyverno.io/v1alpha1", "kind": "Test", "metadata": {"name": "marker"},
        "policies": ["policies.yaml"], "resources": ["requests.yaml"], "clusterResources": ["cluster.yaml"],
        "results": [expect("audit"), expect("deny")],
    });
    write("marker.yaml", &[test]);
    write("requests.yaml", &["trigger", "denied"].map(config_map));
    write("target.yaml", &[config_map("target")]);
    for marker in (0..4).map(Marker::new) {
        write("policies.yaml", &marker.policies());
        write("stored.yaml", &marker.stored());
        for (file, kind) in [("context.yaml", "Context"), ("cluster.yaml", "ClusterResource")] {
            let spec = json!({"resources": marker.stored()});
            write(
                file,
                &[json!({"apiVersion": "cli.kyverno.io/v1alpha1", "kind": kind, "spec": spec})],
            );
        }
        for line in &lines {
            let output = workspace.run(&format!("pintle {line}"));
            marker.assert_absent(&output, line);
            assert!(
                output.replace('\\', "").contains("it has **REDACTED**"),
                "{line} shows no message: {output}"
            );
        }
    }
}
