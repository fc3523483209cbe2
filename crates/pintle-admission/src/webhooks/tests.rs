mod narrowing;

use std::sync::Arc;

use pintle_cel::{Activation, Arena, Env, Libraries, Offline, Program, Slot, Type};
use pintle_policy::Policy;
use pintle_policy::matcher::ApiType;
use pintle_value::{Value, json, yaml};

use super::dry_run::DryRun;
use super::exclusions::Exclusions;
use super::planner::{NAMESPACE_NAME, Planner};
use super::refusals::{Fallback, Refusals};
use super::tenants;
use super::webhook::{Endpoint, Webhook};
use crate::callers::{Token, plain_path};
use crate::configurations::api;
use crate::options::Options;
use crate::route::WebhookType;

/// A leader in a small cluster with no exclusions.
pub(crate) struct Fixture {
    options: Options,
    exclusions: Exclusions,
    served: Vec<ApiType>,
}

impl Fixture {
    pub(crate) fn new(options: Options) -> Self {
        let pods = ApiType::new("v1", "Pod", "pods", true);
        let served = vec![
            pods.with_subresource("exec"),
            pods.with_subresource("ephemeralcontainers"),
            pods,
            ApiType::new("v1", "Namespace", "namespaces", false),
            ApiType::new("v1", "Secret", "secrets", true),
            ApiType::new("apps/v1", "Deployment", "deployments", true),
        ];
        Self {
            options,
            exclusions: Exclusions::default(),
            served,
        }
    }

    fn planner(&self) -> Planner<'_> {
        Planner {
            options: &self.options,
            exclusions: &self.exclusions,
            served: &self.served,
        }
    }

    fn endpoint<'a>(&'a self, token: Option<&'a Token>) -> Endpoint<'a> {
        Endpoint {
            token,
            ..Endpoint::new(&self.options, "svc")
        }
    }

    /// The resource configuration that it writes.
    pub(crate) fn configuration(
        &self,
        webhook_type: WebhookType,
        policies: &[Arc<Policy>],
        token: Option<&Token>,
    ) -> Value {
        let hooks = self.planner().hooks(policies, &Refusals::default(), webhook_type);
        self.endpoint(token)
            .resource_configuration(webhook_type, hooks, policies)
    }
}

/// A webhook's match conditions, if they read nothing but `request`.
struct RequestConditions(Vec<(Slot, Program)>);

impl RequestConditions {
    fn new(conditions: &[Value]) -> Self {
        let compile = |condition: &Value| {
            let mut env = Env::new(Libraries::KUBERNETES);
            let slot = env.declare("request", Type::admission_request());
            (slot, env.compile(condition["expression"].text()).unwrap())
        };
        Self(conditions.iter().map(compile).collect())
    }

    fn hold(&self, request: &Value) -> bool {
        self.0.iter().all(|(slot, program)| {
            let arena = Arena::new();
            let mut activation = Activation::new(&arena, &Offline);
            activation.bind(*slot, request);
            activation.eval_bool(program).unwrap()
        })
    }
}

/// A document with a classic policy that denies what its one rule applies to.
fn classic(kind: &str, metadata: &str, applies_to: &str) -> String {
    let spec = format!("{{background: false, rules: [{{name: r, {applies_to}, validate: {{deny: {{}}}}}}]}}");
    format!("---\n{{apiVersion: kyverno.io/v1, kind: {kind}, metadata: {{{metadata}}}, spec: {spec}}}\n")
}

fn matching(kinds: &str) -> String {
    format!("match: {{any: [{{resources: {{kinds: [{kinds}]}}}}]}}")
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
    let fixture = Fixture::new(options.clone());
    let mut lines = Vec::new();
    for webhook_type in WebhookType::ALL {
        let hooks = fixture.planner().hooks(&policies, &refusals, webhook_type);
        for hook in fixture.endpoint(None).configuration("", webhook_type, &hooks)["webhooks"].items() {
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
    let policy =
        |kind, namespace: &str, kinds| classic(kind, &format!("name: p, namespace: '{namespace}'"), &matching(kinds));
    let mut documents = policy("ClusterPolicy", "", "Deployment") + &policy("Policy", "all", "'*'");
    documents += &policy("Policy", "shell", "Pod/exec");
    documents.extend((0..1500).map(|index| policy("Policy", &format!("tenant-{index:060}"), "Secret")));
    let policies = compile(&documents);
    let conditions = tenants::conditions(
        &Vec::from_iter(policies.iter().map(Arc::as_ref)),
        WebhookType::Validate,
        &Fixture::new(Options::example()).served,
    );
    assert_eq!(conditions.len(), 3);

    let conditions = RequestConditions::new(&conditions);
    let is_called = |namespace: &str, group: &str, resource: &str| {
        let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
        let mut request =
            json!({"operation": "CREATE", "namespace": namespace, "resource": {"group": group, "resource": resource}});
        if !subresource.is_empty() {
            request.set(&["subResource"], subresource);
        }
        conditions.hold(&request)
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

#[test]
fn a_shared_path_lists_the_fewer_policies_and_only_beside_a_token() {
    let fixture = Fixture::new(Options::example());
    let token = Token::generate();
    let configuration = |failing: usize, ignoring: usize, token| {
        let policy = |index| classic("ClusterPolicy", &format!("name: p{index}"), &matching("Secret"));
        let failing: String = (0..failing).map(policy).collect();
        let ignoring: String = (10_000..10_000 + ignoring).map(policy).collect();
        let documents = failing + &ignoring.replace("spec: {", "spec: {failurePolicy: Ignore, ");
        fixture.configuration(WebhookType::Validate, &compile(&documents), token)
    };
    let paths = |configuration: &Value| {
        let shorten =
            |path: String| Vec::from_iter(path.split('/').map(|it| if it.len() == 16 { "#" } else { it })).join("/");
        Vec::from_iter(configuration["webhooks"].items().iter().map(plain_path).map(shorten)).join(" ")
    };
    let plain = "/validate/fail /validate/ignore";
    for (failing, ignoring, expected) in [
        (3, 0, "/validate/fail/all"),
        (0, 3, "/validate/ignore/all"),
        (3, 1, "/validate/fail/except/# /validate/ignore/only/#"),
        (1, 1, "/validate/fail/only/# /validate/ignore/only/#"),
        (1001, 1001, plain),
    ] {
        assert_eq!(paths(&configuration(failing, ignoring, Some(&token))), expected);
    }
    assert_eq!(paths(&configuration(3, 1, None)), plain);
    let listing = configuration(3, 1, Some(&token));
    assert_eq!(fixture.endpoint(Some(&token)).with_credentials(&listing), listing);
    assert_eq!(paths(&fixture.endpoint(None).with_credentials(&listing)), plain);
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
    let policy = |name, kinds| classic("ClusterPolicy", &format!("name: {name}"), &matching(kinds));
    let policies = compile(
        &[
            policy("fine", "Deployment"),
            policy("part", "Secret, Namespace"),
            policy("none", "Secret"),
        ]
        .concat(),
    );
    let fixture = Fixture::new(Options::example());
    let planner = fixture.planner();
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
            endpoint: &fixture.endpoint(None),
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
