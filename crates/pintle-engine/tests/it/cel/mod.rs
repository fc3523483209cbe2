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
        for problem in policy.problems.iter().filter(|problem| problem.message.contains("'objct'")) {
            let text = problem.path.find(&policy.source).unwrap().text();
            pointed.push(text.get(problem.span.clone().unwrap()).unwrap().to_owned());
        }
    }
    // One is in an expression, and one in a template's placeholder.
    assert_eq!(pointed, ["objct", "objct"]);
}
