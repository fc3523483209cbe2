//! Everything that is written in CEL, from document to outcome.

mod native;

#[test]
fn fixtures_give_their_snapshots() {
    crate::story::check_fixtures("cel");
}

#[test]
fn a_fault_points_at_its_own_text() {
    let documents = pintle_value::yaml::parse_all(include_str!("fixtures/faults.yaml")).unwrap();
    let mut pointed = Vec::new();
    for policy in documents.iter().filter_map(pintle_policy::Policy::compile) {
        for problem in policy
            .problems
            .iter()
            .filter(|problem| problem.message.contains("'objct'"))
        {
            let text = problem.path.find(&policy.source).unwrap().text();
            pointed.push(text.get(problem.span.clone().unwrap()).unwrap().to_owned());
        }
    }
    // One is in an expression, and one in a template's placeholder.
    assert_eq!(pointed, ["objct", "objct"]);
}

#[test]
fn rules_that_name_too_many_types_are_refused() {
    let names = Vec::from_iter((0..1000).map(|number| format!("n{number}")));
    let constraints =
        pintle_value::json!({"resourceRules": [{"apiGroups": names, "apiVersions": names, "resources": names}]});
    let spec = pintle_value::json!({"matchConstraints": constraints});
    let document =
        pintle_value::json!({"apiVersion": "policies.kyverno.io/v1", "kind": "MutatingPolicy", "spec": spec});
    let problems = pintle_policy::Policy::compile(&document).unwrap().problems.summary();
    assert!(
        problems.contains("spec.matchConstraints.resourceRules: more than the limit of 10000"),
        "{problems}"
    );
}

#[test]
fn a_logged_trace_has_the_steps_and_none_of_the_values() {
    use pintle_engine::{World, evaluate};
    use pintle_policy::{Detail, Policy, PolicySet};
    use pintle_value::json;

    let pods = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["*"], "resources": ["pods"]});
    let spec = json!({
        "matchConstraints": {"resourceRules": [pods]},
        "variables": [{"name": "node", "expression": "object.spec.nodeName"}],
        "validations": [{"expression": "variables.node == ''", "messageExpression": "variables.node"}],
    });
    let document = json!({"apiVersion": "policies.kyverno.io/v1", "kind": "ValidatingPolicy", "spec": spec});
    let policy = Policy::compile_with(&document, &[], Detail::Traced).unwrap();
    let policies = PolicySet::new(vec![policy.into()], Vec::new());
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "spec": {"nodeName": "rack-7"}});
    let cluster = crate::story::Cluster::traced();
    evaluate(
        policies.entries(),
        &crate::story::request(&json!({"object": pod})),
        &cluster,
    );

    let rule_traces = cluster.trace().unwrap().take();
    let entry = rule_traces
        .iter()
        .find(|rule_trace| rule_trace.matched)
        .unwrap()
        .log_entry();
    let failed = json!({"step": "variables.node == ''", "at": "spec.validations[0].expression", "result": false});
    assert!(entry["steps"].items().contains(&failed), "{entry}");
    assert_eq!(entry["results"], json!([{"result": "fail"}]));
    assert!(!entry.to_string().contains("rack-7"), "{entry}");
}
