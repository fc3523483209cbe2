use super::transcripts;

transcripts! {
    lint_finds_rules_that_will_not_work: "
        pintle lint policies replicas.yaml -r resources.yaml --strict
        cp policies/pin-image.yaml copy.yaml; pintle lint lint.yaml copy.yaml policies policies/defaults.yaml -r resources.yaml
        pintle lint lint.yaml bad/policies.yaml -o github
        pintle lint old --strict >said 2>&1; tail -1 said; pintle lint old --strict -o sarif 2>/dev/null >said
    ";
    lint_follows_paths_in_every_notation: "
        pintle lint lint/paths.yaml -o github
        pintle lint lint/sound.yaml --strict
    ";
    lint_checks_the_cel_kinds_too: "
        pintle lint lint/cel.yaml -r resources.yaml -o github
    ";
    lint_finds_patterns_that_a_digest_gets_past: "
        pintle lint lint/images.yaml -o github
    ";
    lint_gives_code_scanning_the_line: "
        pintle lint bad/policies.yaml -o sarif 2>/dev/null | pintle jp query -c 'runs[0].results[].[ruleId, level, locations]'
    ";
    lint_finds_what_yaml_drops_and_reads_without_a_guard: "
        pintle lint lint/slips.yaml -o github
    ";
    findings_in_helms_output_point_at_the_template: r#"
        mkdir -p charts/shop/templates; touch charts/shop/templates/pod.yaml
        (printf -- '---\n# Source: shop/templates/pod.yaml\n'; cat explain/pod.yaml) >rendered.yaml
        cat rendered.yaml | pintle apply explain/cel.yaml -r - --output-format sarif | pintle jp query -c 'runs[0].results[].locations'
        pintle apply explain/cel.yaml -r rendered.yaml --output-format sarif | pintle jp query -c 'runs[0].results[].locations'
        (printf -- '---\n# Source: other/templates/policy.yaml\n'; head -16 lint/slips.yaml) | pintle lint - -o github
    "#;
    lint_reports_bad_input: "
        pintle lint absent
        pintle lint resources.yaml
        pintle lint - --watch
        pintle lint - --fix -o github < old/policy.yaml | grep -v ^::warning
    ";
}
