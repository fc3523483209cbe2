use super::{Workspace, transcripts};

transcripts! {
    apply_validates_mutates_and_generates: "
        pintle apply policies --resource resources.yaml
        pintle apply policies -r resources.yaml --table --detailed-results
    ";
    apply_runs_cel_policies_on_resources_and_payloads: r#"
        pintle apply replicas.yaml -r resources.yaml
        echo '{"bucket": {"encrypted": false}}' | pintle apply replicas.yaml --json -
    "#;
    apply_writes_reports: "
        pintle apply policies/pin-image.yaml -r resources.yaml -p | sed 's/seconds: .*/seconds: 0/'
        pintle apply policies/pin-image.yaml -r resources.yaml -p --output-format json | sed 's/\"seconds\":[0-9]*/\"seconds\":0/g'
    ";
    apply_points_reviewers_at_the_line: "
        pintle apply policies -r resources.yaml --output-format github
        pintle apply policies -r resources.yaml --output-format sarif | pintle jp query 'runs[0].[tool.driver.rules, results]'
    ";
    apply_writes_each_object_once: "
        pintle apply policies/defaults.yaml -r resources.yaml --stdin 2>/dev/null | grep '^kind'
        pintle apply policies/defaults.yaml -r resources.yaml -o out >/dev/null; ls out; cat out/web-mutated.yaml
        pintle apply policies/defaults.yaml -r bad/resources.yaml -o bad/resources.yaml >said 2>&1; grep -c tabbed bad/resources.yaml
        pintle apply policies/defaults.yaml -r resources.yaml -o resources.yaml >/dev/null; grep '^kind\\|team' resources.yaml
    ";
    apply_takes_the_flags_of_kyverno_1_20: "
        pintle apply replicas.yaml -r resources.yaml --explain --output-format table
        pintle apply replicas.yaml -r resources.yaml --explain -p --output-format json 2>said | pintle jp query kind
        pintle apply policies/defaults.yaml -r resources.yaml --output-dir out.yaml >said; ls out.yaml
        pintle apply policies/defaults.yaml -r resources.yaml --output-file all >said; grep -c '^kind' all
        pintle apply policies -r resources.yaml --output-dir a --output-file b 2>&1 | head -1
        pintle apply policies/defaults.yaml -r resources.yaml --warnings-as-errors >said
        pintle apply old/policy.yaml -r resources.yaml --warnings-as-errors 2>&1 | grep -i '^error'
        sed 's,kyverno.io/v1,kyverno.io/v2beta1,' policies/defaults.yaml | pintle apply - -r resources.yaml --warnings-as-errors >said
        pintle version -o json | pintle jp query 'keys(@)'
    ";
    apply_has_exit_codes_for_warnings: "
        pintle apply policies/pin-image.yaml -r resources.yaml --audit-warn
        pintle apply policies/pin-image.yaml -r resources.yaml --audit-warn --warn-exit-code 3 >/dev/null
        pintle apply policies/pin-image.yaml -r resources.yaml --audit-warn=true --cluster=false --warn-exit-code 2 --warn-exit-code 5 >/dev/null
        pintle apply policies/pin-image.yaml -r old/policy.yaml --warn-no-pass --warn-exit-code 4
    ";
    generated_exceptions_exempt_their_failures: "
        pintle apply policies/pin-image.yaml replicas.yaml -r resources.yaml --generate-exceptions | tee exceptions.yaml
        pintle apply policies/pin-image.yaml replicas.yaml -r resources.yaml -e exceptions.yaml
        pintle apply policies/pin-image.yaml -r resources.yaml,exceptions.yaml --exceptions-within-resources
        pintle apply policies/pin-image.yaml exceptions.yaml -r resources.yaml --exceptions-within-policies
    ";
    generated_exceptions_exempt_every_pod_security_control: "
        pintle apply extras/results.yaml -r extras/tunnel.yaml --generate-exceptions --output-format json | tee exceptions.yaml | grep -o '.podSecurity.*'
        pintle apply extras/results.yaml -r extras/tunnel.yaml -e exceptions.yaml | tail -1
    ";
    results_have_their_properties_and_generated_objects_their_labels: "
        pintle apply extras/results.yaml -r extras/tunnel.yaml -p -o out.yaml | grep -i 'message\\|index'
        cat out.yaml
    ";
    apply_takes_variables_and_looks_in_its_inputs: "
        pintle apply lookups.yaml -r resources.yaml --set settings.data.tier=gold,request.operation=UPDATE -u tests/context/user.yaml
        pintle apply lookups.yaml -r resources.yaml --context-file tests/context/cluster.yaml
    ";
    apply_passes_nothing_that_it_did_not_check: "
        pintle apply policies -r - </dev/null
        mkdir none; pintle apply policies -r none
        pintle apply unchecked/policies.yaml -r resources.yaml
        pintle apply unchecked/look-ups.yaml -r resources.yaml
        echo 'spec: {}' >nothing.yaml; pintle apply unchecked/look-ups.yaml -r resources.yaml --context-file nothing.yaml
    ";
    apply_places_what_names_no_namespace: "
        pintle apply unchecked/namespaced.yaml -r resources.yaml -n ops
    ";
    apply_selects_by_name_a_namespace_that_no_file_describes: "
        pintle apply unchecked/namespace-names.yaml -r unchecked/commands.yaml -n prod | grep '^1 - '
        pintle apply unchecked/namespace-names.yaml -r unchecked/commands.yaml -n dev | grep '^1 - '
        pintle apply unchecked/namespace-names.yaml -r unchecked/commands.yaml | grep '^1 - '
        echo 'namespaceSelector: [{name: default}]' >values.yaml; pintle apply unchecked/namespace-names.yaml -r unchecked/commands.yaml -f values.yaml | tail -1
    ";
    a_namespace_is_selected_by_name_in_overrides_exclusions_and_after_mutations: "
        pintle apply unchecked/namespace-names-elsewhere.yaml -r unchecked/commands.yaml -n prod --audit-warn | tail -1
        pintle apply unchecked/namespace-names-elsewhere.yaml -r unchecked/commands.yaml -n dev --audit-warn | tail -1
    ";
    an_ignored_error_undoes_the_mutations_of_its_policy_alone: "
        pintle apply extras/half-mutation.yaml -r unchecked/commands.yaml --stdin 2>&1 | grep 'written$\\|^pass'
        pintle explain extras/half-mutation.yaml -r unchecked/commands.yaml | grep 'rule before\\|written$'
        sed s/Ignore/Fail/ extras/half-mutation.yaml >fail.yaml; pintle apply fail.yaml -r unchecked/commands.yaml | tail -1
    ";
    apply_refuses_flags_that_make_no_sense: "
        pintle apply policies
        pintle apply - -r -
        pintle apply policies -r resources.yaml --set tier
        pintle apply policies -r resources.yaml --table=maybe
        pintle apply policies --resorce resources.yaml
        pintle apply policies --cluster --kubeconfig absent
    ";
}

/// Long enough for several batches and for the output to leave memory.
const MANY_PODS: &str = r#"seq 12000 | sed 's/.*/{"apiVersion":"v1","kind":"Pod","metadata":{"name":"p&"},"spec":{"containers":[{"image":"a:latest"}]}}/'"#;

#[test]
fn results_keep_the_order_of_a_long_input() {
    let output = Workspace::new().run(&format!("{MANY_PODS} | pintle apply policies/pin-image.yaml -r -"));
    let names = output
        .lines()
        .filter_map(|line| line.strip_suffix(" failed:")?.rsplit("/p").next()?.parse::<u32>().ok());
    assert!(names.eq(1..=12_000));
}

#[test]
fn a_closed_pipe_ends_the_run_quietly() {
    let output = Workspace::new().run(&format!(
        "{MANY_PODS} | pintle apply policies/pin-image.yaml -r - | head -2"
    ));
    assert_eq!(output, "\nApplying 3 policy rule(s) to 12000 resource(s)...\n");
}

#[test]
fn colour_is_for_terminals_and_can_be_turned_off() {
    let workspace = Workspace::new();
    let coloured = |before, after| {
        workspace
            .run(&format!("{before} pintle apply policies -r resources.yaml {after}"))
            .contains('\x1b')
    };
    assert!(coloured("CLICOLOR_FORCE=1", ""));
    assert!(!coloured("", ""));
    assert!(!coloured("CLICOLOR_FORCE=1 NO_COLOR=1", ""));
    assert!(!coloured("CLICOLOR_FORCE=1", "--remove-color"));
}

#[test]
fn no_output_lets_a_resource_give_commands_to_a_ci_runner() {
    let workspace = Workspace::new();
    let apply = [
        "",
        "--stdin",
        "-t --detailed-results",
        "-p",
        "-p --output-format json",
        "--output-format sarif",
    ]
    .map(|flags| format!("apply commands.yaml -r commands.yaml {flags}"));
    let explain = ["text -v", "json"].map(|format| format!("explain commands.yaml -r commands.yaml -o {format}"));
    let test =
        ["", "-o json", "-o yaml", "-o markdown", "-o junit"].map(|it| format!("test . --detailed-results {it}"));
    for command in apply.iter().chain(&explain).chain(&test) {
        let output = workspace.run(&format!("cd unchecked; pintle {command}"));
        assert!(
            output.contains("warning::two"),
            "{command} does not print the text:\n{output}"
        );
        let is_command = |line: &str| line.trim_start().starts_with("::") || line.contains("##vso[");
        assert!(!output.lines().any(is_command), "{command}:\n{output}");
    }
    let annotations = workspace.run("cd unchecked; pintle apply commands.yaml -r commands.yaml --output-format github");
    assert!(
        annotations.contains(r"one%0A::warning::two%0Athree ##vso\[task"),
        "{annotations}"
    );
}
