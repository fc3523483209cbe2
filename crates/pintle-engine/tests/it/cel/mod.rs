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
