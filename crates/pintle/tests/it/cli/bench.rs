//! `sed` and `sort` take the times out of a table, and with them its widths and its order.

use std::net::TcpListener;

use super::{Workspace, transcripts};

transcripts! {
    bench_gives_the_cost_of_each_rule: r#"
        pintle bench policies replicas.yaml -r resources.yaml -d 10ms | sed -E '/──/d; s/[^ ]+ +│ 3 skip/any │ 3 skip/; s/[0-9.]+ µs/N µs/g; s/[-+][0-9.]+%/N%/; s/ +/ /g' | sort
        pintle bench policies -r resources.yaml -d 0 -o json | pintle jp query -c "sort_by(rules, &rule)[].[kind, policy, rule, resources, results.fail, slowestResource, meanNanos > \`0\`]"
        pintle bench lookups.yaml bench/unmatched.yaml -r resources.yaml -d 0 -s settings.data.tier=gold | sed -E '/──/d; s/[0-9.]+ µs/N µs/g; s/[-+][0-9.]+%/N%/; s/ +/ /g' | sort
    "#;
    bench_compares_with_a_baseline: r#"
        pintle bench policies -r resources.yaml -d 0 --save-baseline saved.json >/dev/null
        pintle bench policies -r resources.yaml -d 0 --baseline saved.json --threshold 1000000000 | tail -1
        pintle bench policies -r resources.yaml -d 0 --baseline bench/baseline.json >said
        sed -E '/──/d; s/[0-9.]+ µs/N µs/g; s/[-+][0-9.]+%/N%/; s/ +/ /g' said | sort
        pintle bench policies -r resources.yaml -d 0 --baseline bench/baseline.json -o json >said
        pintle jp query -i said -c '[comparison.rules[?regressed].rule, comparison.gone]'
        pintle bench policies -r resources.yaml -d 0 --baseline said --threshold 1000000000 | tail -1
    "#;
    bench_reports_bad_input: "
        pintle bench policies -r absent.yaml
        pintle bench resources.yaml -r resources.yaml
        pintle bench policies -r /dev/null
        pintle bench bench/unmatched.yaml -r resources.yaml
        pintle bench - -r -
        pintle bench policies -r resources.yaml -d 5
        pintle bench policies -r resources.yaml --threshold 5
        pintle bench policies -r resources.yaml --baseline absent.json
        pintle bench policies -r resources.yaml --baseline /dev/null
        sed 's/: 1000000000,/: true,/' bench/baseline.json | pintle bench policies -r resources.yaml --baseline -
        pintle bench lookups.yaml -r resources.yaml -d 0 --baseline bench/baseline.json
        pintle bench policies -r resources.yaml -d 0 --save-baseline absent/saved.json
        yes '{\"apiVersion\": \"v1\", \"kind\": \"Pod\"}' | head -10001 | pintle bench policies -r -
    ";
}

/// The default block list refuses the call, but only once it is on its way out.
#[test]
fn a_rule_that_calls_a_service_is_not_timed() {
    let service = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = service.local_addr().unwrap();
    let printed = Workspace::new().run(&format!(
        "sed s/ADDRESS/{address}/ bench/service.yaml | pintle bench - -r resources.yaml -d 10ms"
    ));
    assert!(
        printed.contains("│ approved │ ask  │ -    │ -       │ -  │ 1 error │"),
        "{printed}"
    );
    assert!(
        printed.contains("Rules that call the network are not timed."),
        "{printed}"
    );
}
