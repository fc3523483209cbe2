use super::transcripts;

transcripts! {
    checks_json_documents: "
        pintle test documents/test.yaml --fail-only
        sed -i s/east/west/ documents/patched.json; pintle test documents/test.yaml --fail-only --strict
        pintle apply documents/policies.yaml --json documents/bucket.json --output-dir out >said; ls out
        pintle apply documents/policies.yaml -r resources.yaml --table | grep -c expired
    ";
    passes_what_it_expects: "
        pintle test tests/passing --strict --coverage
        pintle test tests/passing -t 'policy=pin-*,resource=web' --coverage | tail -10
    ";
    says_why_an_expectation_failed: "
        pintle test tests/failing --fail-only --detailed-results
    ";
    writes_one_document_for_machines: "
        pintle test tests/failing tests/passing --fail-only -o json 2>/dev/null
        pintle test tests/failing --fail-only -o yaml -t policy=pin-image 2>/dev/null
        pintle test tests/failing -o markdown --detailed-results 2>/dev/null
        pintle test tests/failing -o junit 2>/dev/null
    ";
    doubts_what_no_rule_answered: "
        pintle test tests/doubtful
        pintle test tests/doubtful --strict --fail-only 2>/dev/null
    ";
    fails_what_is_not_there_or_was_not_checked: "
        pintle test tests/unanswered
    ";
    fails_a_run_that_checks_nothing: "
        pintle test tests/passing -t policy=pin-imag
        echo 'policies: [policies]' >empty.yaml; pintle test empty.yaml --strict 2>&1 | tail -1
        pintle test empty.yaml --require-tests 2>&1 | tail -1
    ";
    stands_in_for_a_cluster: "
        pintle test tests/context tests/stored --strict --detailed-results -o markdown 2>/dev/null
    ";
    reports_its_own_faults: "
        pintle test bad
        pintle test policies
        pintle test policies --require-tests
        pintle test tests -t name=web
        echo '# To do.' > old/kyverno-test.yaml; pintle test old
    ";
}
