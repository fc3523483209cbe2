use pintle_value::yaml;

use super::*;

fn served() -> Vec<ApiType> {
    let pods = ApiType::new("v1", "Pod", "pods", true);
    vec![
        pods.with_subresource("exec"),
        pods.with_subresource("ephemeralcontainers"),
        pods,
        ApiType::new("v1", "Namespace", "namespaces", false),
        ApiType::new("v1", "Secret", "secrets", true),
        ApiType::new("apps/v1", "Deployment", "deployments", true),
    ]
}

/// One line for each webhook that the policies in `documents` get, and one for each of its rules.
fn plan(documents: &str, options: &Options) -> String {
    let policies: Vec<_> = yaml::parse_all(documents).unwrap().iter().map(|it| Policy::compile(it).unwrap()).collect();
    policies.iter().for_each(|policy| assert_eq!(policy.problems.summary(), ""));
    let (exclusions, served, none) = (Exclusions::default(), served(), StrMap::new());
    let planner = Planner { options, exclusions: &exclusions, served: &served, unconditional: &BTreeSet::new() };
    let endpoint = Endpoint { options, service: "svc", authority: &[], labels: &none, annotations: &none };
    let mut lines = Vec::new();
    for stage in Stage::ALL {
        let hooks = planner.hooks(&Vec::from_iter(&policies), stage);
        for hook in endpoint.configuration("", stage, &hooks)["webhooks"].items() {
            let (path, selector) = (hook["clientConfig"]["service"]["path"].text(), &hook["namespaceSelector"]);
            let conditions: Vec<_> = hook["matchConditions"].items().iter().map(|it| it["name"].text()).collect();
            lines.push(format!("{} {path} {}s {selector} {conditions:?}", hook["name"].text(), hook["timeoutSeconds"]));
            lines.extend(hook["rules"].items().iter().map(|rule| {
                let members: Vec<_> = rule.entries().map(|(_, member)| member.to_string().replace('"', "")).collect();
                format!("  {}", members.join(" "))
            }));
        }
    }
    lines.join("\n")
}

#[test]
fn classic_policies_are_covered_by_kind_and_operation() {
    insta::assert_snapshot!(plan(include_str!("fixtures/classic.yaml"), &Options::example()));
}

#[test]
fn cel_policies_share_a_webhook_only_on_the_same_terms() {
    insta::assert_snapshot!(plan(include_str!("fixtures/cel.yaml"), &Options::example()));
}

#[test]
fn flags_can_keep_webhooks_from_locking_the_cluster() {
    let hooks = |options| {
        let plan = plan(include_str!("fixtures/classic.yaml"), &options);
        plan.lines().filter(|line| line.contains(".svc-")).map(String::from).collect::<Vec<_>>()
    };
    let ignoring = hooks(Options { force_failure_policy_ignore: true, ..Options::example() });
    assert!(ignoring.len() == 3 && ignoring.iter().all(|hook| hook.contains("svc-ignore")), "{ignoring:?}");
    for hook in hooks(Options { exclude_bootstrap_resources: true, ..Options::example() }) {
        assert_eq!(hook.contains("svc-fail"), hook.contains("kyverno-exclude-bootstrap-resources"), "{hook}");
    }
}
