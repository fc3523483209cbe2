use super::{Workspace, transcripts};

transcripts! {
    jp_evaluates_parses_and_describes: r#"
        pintle jp query -i policies/pin-image.yaml 'spec.rules[].name' 'to_upper(kind)' -c
        echo '{"a": "b"}' | pintle jp query -u a
        echo 'a.b[0]' | pintle jp parse
        pintle jp function trim
    "#;
    jp_reports_bad_input: "
        echo '{}' | pintle jp query 'to_uper(a)'
        echo '{}' | pintle jp query a.b
        echo '{' | pintle jp query a
        pintle jp query
        pintle jp function trym
    ";
    cel_evaluates_and_reports_bad_input: r#"
        pintle cel -i policies/pin-image.yaml 'object.spec.rules.map(r, r.name)' 'random().size()' -c
        echo 'image: ghcr.io/acme/app' | pintle cel -u 'image(object.image).registry()'
        echo '{}' | pintle cel 'objet.a'
        echo '{}' | pintle cel object.a
    "#;
    create_writes_objects: "
        pintle create cluster-role secrets -g '' --resources secrets --verbs all
        pintle create metrics-config -e kube-system
        pintle create exception tools --namespace ci --policy-rules 'pin-image,*' --any 'kind=Deployment,name=tool*' | tee e.yaml
        pintle apply policies/pin-image.yaml -r resources.yaml -e e.yaml
    ";
    create_writes_files_that_test_reads: "
        pintle create user-info -u 'no: one' -g dev -c admin
        pintle create values -g request.operation=UPDATE -n shop,env=on --rule lookups,describe,pods=1,settings.data.tier=a | tee v.yaml
        pintle create test -p lookups.yaml -r resources.yaml -f v.yaml --fail lookups,describe,web,shop,Pod -o t.yaml; cat t.yaml
        pintle test t.yaml --strict -o markdown --detailed-results 2>/dev/null
    ";
    create_records_present_results: "
        pintle create test -p policies -r resources.yaml --record -o t.yaml; cat t.yaml
        pintle test t.yaml --strict --fail-only | grep Summary
        sed 's/name: tools/name: web, namespace: shop/' resources.yaml >twins.yaml; grep -c 'name: web' twins.yaml
        pintle create test -p ../policies/pin-image.yaml -r ../twins.yaml --record -o tests/t.yaml; tail -n +9 tests/t.yaml
        pintle test tests/t.yaml --strict --fail-only | grep Summary
        sed 's/!.:latest/{{ request.object.absent }}/' policies/pin-image.yaml >broken.yaml; pintle create test -p broken.yaml -r resources.yaml --record
        pintle create test -p policies -r absent.yaml --record -o t.yaml; grep -c resources.yaml t.yaml
        pintle create test -p policies -r policies --record
    ";
    create_starts_from_a_recipe_and_never_overwrites: "
        pintle create policy
        pintle create policy clean-up-jobs --family cel -o jobs; grep ^kind jobs/policy.yaml
        rm jobs/policy.yaml; echo mine >jobs/tests/resources.yaml; pintle create policy clean-up-jobs -o jobs
        ls jobs; cat jobs/tests/resources.yaml
        pintle create policy restar
    ";
    create_reports_bad_input: "
        pintle create test --pass a,b
        pintle create exception a --policy-rules p --any kind=Pod
        pintle create exception a --policy-rules p,r --any sort=Pod
        pintle create values --rule p,r
    ";
    commands_that_need_a_cluster_say_so: "
        pintle migrate --resource policies.kyverno.io --kubeconfig absent
        pintle report --kubeconfig absent
        pintle report --result failed
        pintle retire --kubeconfig absent
        pintle preflight --kubeconfig absent
    ";
    serve_and_sandbox_refuse_bad_input_before_they_start: "
        pintle serve --roles admision
        pintle sandbox absent.yaml
        pintle sandbox --demo -- true
    ";
    version_names_both_projects: "
        pintle version | sed 's/^Version: [0-9].*/Version: N/'
        pintle version now
    ";
    docs_and_completion_describe_the_commands: "
        pintle docs -o pages --website --noDate --autogenTag=false; cat pages/pintle_migrate.md
        pintle docs -o resources.yaml
        kyverno completion bash | grep -m1 'complete -F'
        pintle completion tcsh
    ";
}

#[test]
fn the_name_of_the_binary_changes_nothing() {
    let workspace = Workspace::new();
    let outputs = ["pintle", "kyverno", "kubectl-kyverno"]
        .map(|name| workspace.run(&format!("{name} version; {name} test tests/passing")));
    assert!(
        outputs[0].starts_with(concat!("Version: ", env!("CARGO_PKG_VERSION"), "\n")),
        "{}",
        outputs[0]
    );
    assert!(outputs.iter().all(|output| *output == outputs[0]));
}
