//! `pintle explain`

use std::path::Path;

use pintle_sandbox::Sandbox;
use pintle_value::json;

use super::{Workspace, transcripts};

transcripts! {
    explain_classic_rules: "
        cd explain; pintle explain classic.yaml --resource pod.yaml
    ";
    explain_cel: "
        cd explain; pintle explain cel.yaml --resource pod.yaml
        cd explain; pintle explain cel.yaml --resource pod.yaml --verbose | grep -A4 'c = spec.containers.1.'
    ";
    explain_rules_for_pod_controllers: "
        cd explain; pintle explain classic.yaml cel.yaml --resource deployment.yaml --rule anchors,cel
    ";
    explain_exceptions: "
        cd explain; pintle explain classic.yaml cel.yaml -r pod.yaml --exception exceptions.yaml --rule anchors,cel
    ";
    explain_what_exceptions_leave_uncovered: "
        cd explain; pintle explain uncovered.yaml -r pod.yaml --exception uncovered.yaml | grep │
    ";
    explain_mutations: "
        cd explain; pintle explain mutations.yaml --resource pod.yaml
    ";
    explain_a_saved_review: "
        cd explain; pintle explain scale.yaml cel.yaml --resource review.json
        cd explain; pintle explain scale.yaml --resource - --output-format json < review.json
    ";
    explain_secrets: "
        cd explain; pintle explain secrets.yaml --resource secret.yaml --target-resource stored.yaml
    ";
    explain_bad_input: r#"
        pintle explain explain/cel.yaml
        pintle explain explain/cel.yaml --resource absent.yaml
        pintle explain explain/pod.yaml --resource explain/pod.yaml
        pintle explain explain/cel.yaml --resource /dev/null
        pintle explain - --resource -
        pintle explain explain/classic.yaml --resource explain/pod.yaml --rule anchor
        sed 's/priority </priority <</' explain/cel.yaml | pintle explain - --resource explain/pod.yaml
        sed s/UPDATE/PATCH/ explain/review.json | pintle explain explain/scale.yaml --resource -
        printf '%s' '{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a\u001b[2J\nb"}}' | pintle explain explain/scale.yaml -r -
    "#;
}

#[test]
fn nothing_made_from_a_secret_is_shown() {
    let workspace = Workspace::new();
    for form in ["--verbose", "--output-format json"] {
        let line =
            format!("cd explain; pintle explain secrets.yaml -r secret.yaml --target-resource stored.yaml {form}");
        let shown = workspace.run(&line).to_lowercase();
        assert!(shown.contains("**redacted**") && !shown.contains("[exit"), "{shown}");
        for piece in ["unter", "fish", "q7z", "sesame", "ahvudgvy", "ctd6", "b3blbnnl"] {
            assert!(!shown.contains(piece), "{piece} is in:\n{shown}");
        }
    }
}

#[test]
fn steps_past_the_limit_are_left_out_and_the_result_stays() {
    let workspace = Workspace::new();
    let numbers: Vec<_> = (0..12_000).collect();
    let pod = json!({ "apiVersion": "v1", "kind": "Pod", "metadata": { "name": "big" }, "numbers": numbers });
    std::fs::write(workspace.0.path().join("big.json"), pod.to_string()).unwrap();
    let policy = "sed '/validations:/q' explain/cel.yaml; echo '  - expression: object.numbers.all(n, n < 11999)'";
    let shown = workspace.run(&format!("({policy}) | pintle explain - --resource big.json | tail -9"));
    assert!(
        shown.contains("Only the first 20000 steps") && shown.contains("1 fail; 1 violation"),
        "{shown}"
    );
    let policy = policy.replace("n < 11999", "n < 0");
    let shown = workspace.run(&format!(
        "({policy}) | pintle explain - --resource big.json | grep -c big.json:1:"
    ));
    assert!(shown.trim().parse::<usize>().unwrap() > 1_000, "{shown}");
}

#[test]
fn the_example_in_the_docs_prints_what_they_show() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let page = std::fs::read_to_string(root.join("docs/explain.md")).unwrap();
    let example = page
        .split("```console\n$ ")
        .nth(1)
        .unwrap()
        .split("```")
        .next()
        .unwrap();
    let (line, shown) = example.split_once('\n').unwrap();
    assert_eq!(
        Workspace::new().run(&format!("cd '{}/examples/explain'; {line}", root.display())),
        shown
    );
}

#[test]
fn explain_reads_objects_and_look_ups_from_a_cluster() {
    let sandbox = Sandbox::start().unwrap();
    let workspace = Workspace::new();
    sandbox.load(include_str!("../../fixtures/cli/cluster.yaml")).unwrap();
    std::fs::create_dir(workspace.0.path().join(".kube")).unwrap();
    std::fs::copy(sandbox.kubeconfig(), workspace.0.path().join(".kube/config")).unwrap();
    let script = "
        pintle explain policies/pin-image.yaml --object pod/shell --namespace shop
        pintle explain lookups.yaml --cluster --resource explain/pod.yaml | grep -c gold
        pintle explain lookups.yaml --object pods/absent
        pintle explain lookups.yaml --object deploymnets/web
        pintle explain lookups.yaml --object web
    ";
    insta::with_settings!({ omit_expression => true, prepend_module_to_snapshot => false }, {
        insta::assert_snapshot!(workspace.transcript(script));
    });
}
