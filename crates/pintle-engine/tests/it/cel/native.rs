//! What is handed to the API server: webhook conditions, and whole policies in translation.

use std::fmt::Write;
use std::sync::Arc;

use pintle_policy::cel::native;
use pintle_policy::matcher::{ApiType, TypePattern};
use pintle_policy::{Exception, Policy, PolicySet};
use pintle_value::{Value, yaml};

fn served(pattern: &TypePattern) -> Vec<ApiType> {
    let pods = ApiType::new("v1", "Pod", "pods", true);
    let apps =
        ["Deployment", "DaemonSet"].map(|it| ApiType::new("apps/v1", it, &format!("{it}s").to_lowercase(), true));
    [pods.with_subresource("exec"), pods]
        .into_iter()
        .chain(apps)
        .filter(|api| pattern.matches(api))
        .collect()
}

#[test]
fn policies_are_translated_or_say_why_not() {
    let documents = yaml::parse_all(include_str!("native.yaml")).unwrap();
    let policies = documents.iter().filter_map(Policy::compile).map(Arc::new).collect();
    let set = PolicySet::new(
        policies,
        documents.iter().filter_map(Exception::compile).map(Arc::new).collect(),
    );
    let mut told = String::new();
    for entry in set.entries().iter().filter(|entry| !entry.rule.derived) {
        writeln!(told, "{}", entry.policy.id).unwrap();
        match native::translate(&entry.policy, &entry.exceptions, &served) {
            Ok(translation) => {
                for (field, value) in translation.policy["spec"]
                    .entries()
                    .chain(translation.binding["spec"].entries())
                {
                    writeln!(told, "  {field}: {value}").unwrap();
                }
            }
            Err(obstacle) => writeln!(told, "  {obstacle}").unwrap(),
        }
    }
    insta::assert_snapshot!(told);
}

#[test]
fn a_webhook_gets_the_conditions_that_the_api_server_can_evaluate() {
    let documents = yaml::parse_all(include_str!("native.yaml")).unwrap();
    let document = documents.iter().find(|it| it.name() == "pod-controllers").unwrap();
    let deletes = yaml::parse(&yaml::to_string(document).replace("CREATE", "DELETE")).unwrap();
    assert!(
        Policy::compile(&deletes)
            .unwrap()
            .settings
            .webhook_conditions
            .is_empty()
    );
    let policy = Policy::compile(document).unwrap();
    let shown = [
        ("conditions", policy.settings.webhook_conditions.into()),
        ("autogen", policy.autogen),
    ];
    insta::assert_snapshot!(yaml::to_string(&Value::object(shown)));
}
