use std::sync::Arc;

use pintle_api::meta::StrMap;
use pintle_cel::{Activation, Arena, Env, Libraries, Offline, Type};
use pintle_policy::Policy;
use pintle_policy::matcher::ApiType;
use pintle_value::{json, yaml};

use super::dry_run::DryRun;
use super::exclusions::Exclusions;
use super::planner::Planner;
use super::refusals::{Fallback, Refusals};
use super::tenants;
use super::webhook::{Endpoint, Webhook};
use crate::configurations::api;
use crate::options::Options;
use crate::route::WebhookType;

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

fn endpoint(options: &Options) -> Endpoint<'_> {
    static NONE: StrMap = StrMap::new();
    Endpoint {
        options,
        service: "svc",
        authority: &[],
        token: None,
        labels: &NONE,
        annotations: &NONE,
    }
}

/// One line for each webhook that the policies in `documents` get, and one for each of its rules.
fn plan(documents: &str, options: &Options) -> String {
    plan_with(documents, options, None)
}

fn compile(documents: &str) -> Vec<Arc<Policy>> {
    let policies = yaml::parse_all(documents)
        .unwrap()
        .into_iter()
        .map(|it| Policy::compile(&it).unwrap());
    policies
        .inspect(|policy| assert_eq!(policy.problems.summary(), ""))
        .map(Arc::new)
        .collect()
}

/// With a fallback for every policy.
fn plan_with(documents: &str, options: &Options, fallback: Option<Fallback>) -> String {
    let policies = compile(documents);
    let mut refusals = Refusals::default();
    if let Some(fallback) = fallback {
        for policy in &policies {
            refusals.insert(policy, fallback, "");
        }
    }
    let exclusions = Exclusions::default();
    let served = served();
    let planner = Planner {
        options,
        exclusions: &exclusions,
        served: &served,
    };
    let endpoint = endpoint(options);
    let mut lines = Vec::new();
    for webhook_type in WebhookType::ALL {
        let hooks = planner.hooks(&policies, &refusals, webhook_type);
        for hook in endpoint.configuration("", webhook_type, &hooks)["webhooks"].items() {
            let path = hook["clientConfig"]["service"]["path"].text();
            let selector = &hook["namespaceSelector"];
            let conditions: Vec<_> = hook["matchConditions"]
                .items()
                .iter()
                .map(|it| it["name"].text())
                .collect();
            lines.push(format!(
                "{} {path} {}s {selector} {conditions:?}",
                hook["name"].text(),
                hook["timeoutSeconds"]
            ));
            lines.extend(hook["rules"].items().iter().map(|rule| {
                let members: Vec<_> = rule
                    .entries()
                    .map(|(_, member)| member.to_string().replace('"', ""))
                    .collect();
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
        plan.lines()
            .filter(|line| line.contains(".svc-"))
            .map(String::from)
            .collect::<Vec<_>>()
    };
    let ignoring = hooks(Options {
        force_failure_policy_ignore: true,
        ..Options::example()
    });
    assert!(
        ignoring.len() == 3 && ignoring.iter().all(|hook| hook.contains("svc-ignore")),
        "{ignoring:?}"
    );
    for hook in hooks(Options {
        exclude_bootstrap_resources: true,
        ..Options::example()
    }) {
        assert_eq!(
            hook.contains("svc-fail"),
            hook.contains("kyverno-exclude-bootstrap-resources"),
            "{hook}"
        );
    }
}

#[test]
fn refused_policies_get_webhooks_with_nothing_but_served_kinds() {
    let documents = [include_str!("fixtures/classic.yaml"), include_str!("fixtures/cel.yaml")].join("\n---\n");
    insta::assert_snapshot!(plan_with(&documents, &Options::example(), Some(Fallback::FailClosed)));
}

#[test]
fn a_shared_webhook_is_called_for_a_tenants_kinds_in_its_namespace_alone() {
    let policy = |kind: &str, namespace: &str, matched: &str| {
        let rule =
            format!("{{name: r, match: {{any: [{{resources: {{kinds: [{matched}]}}}}]}}, validate: {{deny: {{}}}}}}");
        let metadata = format!("{{name: p, namespace: '{namespace}'}}");
        format!(
            "---\n{{apiVersion: kyverno.io/v1, kind: {kind}, metadata: {metadata}, spec: {{background: false, rules: [{rule}]}}}}\n"
        )
    };
    let mut documents = policy("ClusterPolicy", "", "Deployment") + &policy("Policy", "all", "'*'");
    documents += &policy("Policy", "shell", "Pod/exec");
    documents.extend((0..1500).map(|index| policy("Policy", &format!("tenant-{index:060}"), "Secret")));
    let policies = compile(&documents);
    let conditions = tenants::conditions(
        &Vec::from_iter(policies.iter().map(Arc::as_ref)),
        WebhookType::Validate,
        &served(),
    );
    assert_eq!(conditions.len(), 3);

    let mut env = Env::new(Libraries::KUBERNETES);
    let slot = env.declare("request", Type::admission_request());
    let programs: Vec<_> = conditions
        .iter()
        .map(|it| env.compile(it["expression"].text()).unwrap())
        .collect();
    let is_called = |namespace: &str, group: &str, resource: &str| {
        let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
        let mut request =
            json!({"operation": "CREATE", "namespace": namespace, "resource": {"group": group, "resource": resource}});
        if !subresource.is_empty() {
            request.set(&["subResource"], subresource);
        }
        let arena = Arena::new();
        let mut activation = Activation::new(&arena, &Offline);
        activation.bind(slot, &request);
        programs.iter().all(|program| activation.eval_bool(program).unwrap())
    };
    for (namespace, expected) in [
        ("all", [true, true, false]),
        ("shell", [true, false, true]),
        ("other", [true, false, false]),
        ("tenant-1", [true, false, false]),
        (&format!("tenant-{:060}", 0), [true, true, false]),
        (&format!("tenant-{:060}", 750), [true, true, false]),
        (&format!("tenant-{:060}", 1499), [true, true, false]),
    ] {
        let asked = [("apps", "deployments"), ("", "secrets"), ("", "pods/exec")];
        assert_eq!(
            asked.map(|(group, resource)| is_called(namespace, group, resource)),
            expected,
            "{namespace}"
        );
    }
}

/// Refuses the configurations that cover Secrets, as a cluster's own admission webhook might.
struct RefusesSecrets(pintle_memory_server::Server, u16);

impl pintle_memory_server::ControlPlane for RefusesSecrets {
    fn server(&self) -> &pintle_memory_server::Server {
        &self.0
    }

    fn admit<'a>(
        &'a self,
        write: &'a pintle_memory_server::Write,
    ) -> futures::future::BoxFuture<'a, Result<pintle_value::Value, pintle_cluster::Error>> {
        let refusal = pintle_memory_server::status::plain(self.1, "not on Secrets");
        Box::pin(std::future::ready(if write.new.to_string().contains("secrets") {
            Err(refusal)
        } else {
            Ok(write.new.clone())
        }))
    }
}

#[tokio::test(start_paused = true)]
async fn a_policy_is_isolated_whatever_the_code_and_fails_closed_where_it_can() {
    use pintle_memory_server::{Connection, Server, Setup};
    let policy = |name: &str, kinds: &str| {
        let rule =
            format!("{{name: r, match: {{any: [{{resources: {{kinds: [{kinds}]}}}}]}}, validate: {{deny: {{}}}}}}");
        format!(
            "---\n{{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {{name: {name}}}, spec: {{background: false, rules: [{rule}]}}}}\n"
        )
    };
    let policies = compile(
        &[
            policy("fine", "Deployment"),
            policy("part", "Secret, Namespace"),
            policy("none", "Secret"),
        ]
        .concat(),
    );
    let options = &Options::example();
    let exclusions = Exclusions::default();
    let served = served();
    let planner = Planner {
        options,
        exclusions: &exclusions,
        served: &served,
    };
    let endpoint = endpoint(options);
    for code in [403, 429, 500] {
        let server = Server::new(Setup {
            clock: Box::new(jiff::Timestamp::now),
            source: None,
            implies_namespaces: true,
        });
        WebhookType::ALL
            .into_iter()
            .for_each(|webhook_type| server.serve(api(webhook_type), true));
        let client = Connection::new(Arc::new(RefusesSecrets(server, code)), "").client();
        let mut refusals = Refusals::default();
        let dry_run = DryRun {
            client,
            planner: &planner,
            endpoint: &endpoint,
        };
        assert_eq!(dry_run.find_refused(&policies, &mut refusals).await, Ok(true));
        let faults: Vec<_> = refusals
            .faults()
            .into_iter()
            .map(|(id, fault)| format!("{}: {fault}", id.name))
            .collect();
        let cause = "the API server refuses the policy's webhook, so it is";
        assert_eq!(
            faults,
            [
                format!("none: {cause} not enforced: not on Secrets"),
                format!(
                    "part: {cause} enforced only for namespaces, which get an error under its failure policy: not on Secrets"
                ),
            ]
        );
        let hooks = planner.hooks(&policies, &refusals, WebhookType::Validate);
        let covered =
            |hook: &Webhook| Vec::from_iter(hook.rules.iter().flat_map(|rule| rule.resources.clone())).join(" ");
        assert_eq!(
            Vec::from_iter(hooks.iter().map(covered)),
            ["deployments", "namespaces"],
            "{code}"
        );
    }
}
