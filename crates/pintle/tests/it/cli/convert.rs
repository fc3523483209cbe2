use super::transcripts;

transcripts! {
    convert_prints_what_is_exact_and_says_what_is_not: "
        pintle convert convert/policy.yaml --cases 40 --show-branches
        pintle convert - --to native --cases 40 < convert/policy.yaml 2>/dev/null
    ";
    convert_writes_a_folder_whose_tests_pass: "
        pintle convert convert --output new --cases 40 2>&1 | tail -4
        find new -type f | sort; cat new/.kyverno-test/kyverno-test.yaml
        pintle test new --strict | grep Summary
        echo '# mine' >> new/policy.yaml; pintle convert convert --output new --cases 0 2>&1 | tail -1
        pintle convert convert --output convert --force --cases 0 2>&1 | tail -1
    ";
    convert_reports_bad_input: "
        pintle convert absent
        pintle convert resources.yaml
    ";
    diff_prints_the_least_counter_example: "
        pintle diff convert/policy.yaml convert/by-hand.yaml --cases 100
        pintle diff convert/by-hand.yaml convert/by-hand.yaml --cases 20 -r convert/.kyverno-test/services.yaml
        pintle diff convert/policy.yaml resources.yaml
    ";
}
