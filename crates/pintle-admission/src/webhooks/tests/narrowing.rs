//! Whatever a rule could match is sent to a webhook that runs it. A model of the API server judges the stored form.

use pintle_engine::world::{self, Names};
use pintle_engine::{Request, World, matches};
use pintle_policy::matcher::{Operation, Selector};
use pintle_policy::{Action, Entry, Rule};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::*;
use crate::route::PolicyRoute;

const NAMESPACES: [&str; 4] = ["a", "b", "prod-1", "prod-2"];

struct Draw(StdRng);

impl Draw {
    fn one_in(&mut self, chances: u32) -> bool {
        self.0.random_ratio(1, chances)
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices.choose(&mut self.0).unwrap().clone()
    }

    fn one_or_two<T>(&mut self, mut draw: impl FnMut(&mut Self) -> T) -> Vec<T> {
        (0..self.pick(&[1, 1, 2])).map(|_| draw(self)).collect()
    }

    fn labels(&mut self) -> Value {
        let mut labels = json!({});
        for key in ["team", "example.com/tier"] {
            if !self.one_in(3) {
                labels.set(&[key], self.pick(&["x", "y", "xy", ""]));
            }
        }
        labels
    }

    /// With `is_classic`, it may have wildcards and text that no label can have.
    fn selector(&mut self, is_classic: bool) -> Value {
        let keys: &[_] = if is_classic {
            &["team", "team", "team", "example.com/tier", "*tier", "no key"]
        } else {
            &["team", "example.com/tier"]
        };
        let values: &[_] = if is_classic {
            &["x", "x", "y", "", "x*", "no value"]
        } else {
            &["x", "y"]
        };
        let mut selector = json!({});
        if self.one_in(2) {
            selector.set(&["matchLabels", self.pick(keys)], self.pick(values));
        }
        if !self.one_in(3) {
            let expressions = self.one_or_two(|draw| {
                let operator = draw.pick(&["In", "NotIn", "Exists", "DoesNotExist"]);
                let mut expression = json!({"key": draw.pick(keys), "operator": operator});
                if operator.ends_with("In") {
                    expression.set(&["values"], json!(draw.one_or_two(|draw| draw.pick(values))));
                }
                expression
            });
            selector.set(&["matchExpressions"], expressions);
        }
        selector
    }

    fn filter(&mut self, has_kinds: bool) -> Value {
        let mut resources = json!({});
        if has_kinds {
            let kinds = [
                "Pod",
                "Pod",
                "Secret",
                "Secret",
                "Deployment",
                "Pod/exec",
                "Node",
                "Namespace",
                "Node*",
                "*",
            ];
            resources.set(&["kinds"], json!(self.one_or_two(|draw| draw.pick(&kinds))));
        }
        if self.one_in(2) {
            let names = ["a", "a", "b", "prod-1", "prod-*", "no name"];
            resources.set(&["namespaces"], json!(self.one_or_two(|draw| draw.pick(&names))));
        }
        for field in ["selector", "namespaceSelector"] {
            if self.one_in(3) {
                resources.set(&[field], self.selector(true));
            }
        }
        if self.one_in(5) {
            let operations = Operation::ALL.map(Operation::as_str);
            resources.set(&["operations"], json!(self.one_or_two(|draw| draw.pick(&operations))));
        }
        let mut filter = json!({"resources": resources});
        if self.one_in(8) {
            filter.set(&["clusterRoles"], json!(["unreadable"]));
        }
        filter
    }

    fn rule(&mut self) -> Value {
        let copy = json!({"apiVersion": "v1", "kind": "Secret", "name": "a", "namespace": "a", "synchronize": true, "data": {}});
        let mut rule = match self.0.random_range(0..12) {
            0 => json!({"generate": copy}),
            1..5 => json!({"mutate": {"patchStrategicMerge": {"metadata": {"labels": {"team": "x"}}}}}),
            _ => json!({"validate": {"pattern": {"spec": {"hostPID": false}}}}),
        };
        rule.set(&["name"], format!("r{}", self.0.random::<u32>()));
        let joiner = self.pick(&["any", "any", "all"]);
        rule.set(&["match", joiner], self.one_or_two(|draw| draw.filter(true)));
        if self.one_in(2) {
            let joiner = self.pick(&["any", "any", "all"]);
            let has_kinds = self.one_in(2);
            rule.set(&["exclude", joiner], self.one_or_two(|draw| draw.filter(has_kinds)));
        }
        rule
    }

    fn policy(&mut self) -> Arc<Policy> {
        let is_namespaced = self.one_in(5);
        let mut policy = if self.one_in(8) {
            let resources = self.one_or_two(|draw| draw.pick(&["pods", "secrets", "namespaces", "nodes"]));
            let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["*"], "resources": resources});
            let constraints = json!({
                "resourceRules": [rule], "namespaceSelector": self.selector(false), "objectSelector": self.selector(false),
            });
            json!({
                "apiVersion": "policies.kyverno.io/v1",
                "kind": if is_namespaced { "NamespacedValidatingPolicy" } else { "ValidatingPolicy" },
                "spec": {"matchConstraints": constraints, "validations": [{"expression": "false"}]},
            })
        } else {
            let webhook = json!({"failurePolicy": self.pick(&["Fail", "Fail", "Ignore"])});
            json!({
                "apiVersion": "kyverno.io/v1",
                "kind": if is_namespaced { "Policy" } else { "ClusterPolicy" },
                "spec": {"background": false, "webhookConfiguration": webhook, "rules": self.one_or_two(Self::rule)},
            })
        };
        let metadata = json!({"name": format!("p{}", self.0.random::<u32>()), "namespace": self.pick(&NAMESPACES)});
        policy.set(&["metadata"], metadata);
        Arc::new(Policy::compile(&policy).unwrap())
    }

    fn request(&mut self, served: &[ApiType]) -> Request {
        let api = self.pick(served);
        let namespace = self.pick(&NAMESPACES);
        let mut object = || {
            let mut metadata = json!({"name": namespace, "labels": self.labels()});
            if api.namespaced {
                metadata.set(&["namespace"], namespace);
            } else if api.is_namespace() {
                metadata.set(&["labels", NAMESPACE_NAME], namespace);
            }
            json!({"apiVersion": api.api_version(), "kind": api.kind, "metadata": metadata})
        };
        let [new, old] = [object(), object()];
        let operation = match api.subresource.as_str() {
            "exec" => Operation::Connect,
            "" => self.pick(&[Operation::Create, Operation::Update, Operation::Delete]),
            _ => Operation::Update,
        };
        let request = Request::new(operation, api, new).with_user(json!({"username": "ada"}));
        match operation {
            Operation::Update => request.with_old_object(old),
            Operation::Connect => request.with_object(json!({"kind": "PodExecOptions"})),
            Operation::Create | Operation::Delete => request,
        }
    }
}

/// Has Namespaces, and cannot tell a user's roles.
struct Namespaces {
    labels: Value,
    options: world::Options,
}

impl World for Namespaces {
    fn now(&self) -> jiff::Timestamp {
        jiff::Timestamp::UNIX_EPOCH
    }

    fn random_seed(&self) -> u64 {
        0
    }

    fn options(&self) -> &world::Options {
        &self.options
    }

    fn namespace(&self, name: &str) -> Result<Value, world::Error> {
        Ok(json!({"metadata": {"name": name, "labels": self.labels[name]}}))
    }

    fn list_named(&self, _: &ApiType, _: &str, _: &Selector, _: &Names) -> Result<Vec<Value>, world::Error> {
        Err(world::Error::Unavailable("the Kubernetes API"))
    }

    fn verifiers(&self, _: &Request) -> Vec<Entry> {
        Vec::new()
    }
}

/// A stored webhook, as the API server applies it.
struct StoredWebhook {
    webhook: Value,
    conditions: RequestConditions,
}

impl StoredWebhook {
    fn covers(&self, request: &Request) -> bool {
        let api = request.api();
        let is = |pattern: &str, text: &str| pattern == "*" || pattern == text;
        let has = |list: &Value, text: &str| list.items().iter().any(|pattern| is(pattern.text(), text));
        let is_resource = |pattern: &Value| {
            let (plural, subresource) = pattern.text().split_once('/').unwrap_or((pattern.text(), ""));
            is(plural, &api.plural) && is(subresource, &api.subresource)
        };
        let is_covered = self.webhook["rules"].items().iter().any(|rule| {
            has(&rule["operations"], request.operation().as_str())
                && has(&rule["apiGroups"], &api.group)
                && has(&rule["apiVersions"], &api.version)
                && rule["resources"].items().iter().any(is_resource)
                && is(
                    rule["scope"].text(),
                    if api.namespaced { "Namespaced" } else { "Cluster" },
                )
        });
        is_covered && self.conditions.hold(request.review())
    }

    fn selects(&self, request: &Request, namespaces: &Namespaces) -> bool {
        let [of_namespace, of_object] = ["namespaceSelector", "objectSelector"].map(|field| {
            let written = self.webhook[field].to_string();
            assert!(!written.contains(['*', ' ']), "the API server would refuse {written}");
            Selector::parse(&self.webhook[field]).unwrap()
        });
        let is_in_namespace = match request.namespace() {
            _ if request.api().plural == "namespaces" => of_namespace.matches(request.subject().labels()),
            "" => true,
            name => of_namespace.matches(&namespaces.labels[name]),
        };
        let is_labelled = |object: &Value| !object["metadata"].is_null() && of_object.matches(object.labels());
        is_in_namespace && (of_object.is_empty() || is_labelled(request.object()) || is_labelled(request.old_object()))
    }

    fn runs(&self, policy: &Policy, request: &Request, options: &Options) -> bool {
        let (_, route) = PolicyRoute::parse(&plain_path(&self.webhook), request.namespace()).unwrap();
        route.includes(policy, options)
    }
}

fn needs(policy: &Policy, rule: &Rule, request: &Request, world: &dyn World) -> bool {
    let operation = request.operation();
    if policy.id.kind.namespaced && policy.id.namespace != request.namespace() {
        return false;
    }
    match &rule.action {
        Action::Mutate { .. } if matches!(operation, Operation::Delete | Operation::Connect) => false,
        Action::Generate(it) if it.synchronize && request.api().kind == "Secret" && operation != Operation::Create => {
            true
        }
        _ => matches(&rule.matcher, request, world) != Ok(false),
    }
}

#[test]
fn a_request_that_a_rule_needs_is_sent_to_one_webhook_that_runs_it() {
    let mut fixture = Fixture::new(Options::example());
    fixture.served.push(ApiType::new("v1", "Node", "nodes", false));
    let named_alike = ApiType::new("example.com/v1", "NodeBus", "namespaces", true);
    fixture.served.push(named_alike);
    let [mut needed, mut spared] = [0, 0];
    for seed in 0..1500 {
        let mut draw = Draw(StdRng::seed_from_u64(seed));
        let policies: Vec<_> = (0..draw.pick(&[1, 1, 2, 3])).map(|_| draw.policy()).collect();
        let mut namespaces = Namespaces {
            labels: json!({}),
            options: world::Options::default(),
        };
        for name in NAMESPACES {
            namespaces.labels.set(&[name], draw.labels());
            namespaces.labels.set(&[name, NAMESPACE_NAME], name);
        }
        let requests: Vec<_> = (0..40).map(|_| draw.request(&fixture.served)).collect();
        for webhook_type in WebhookType::ALL {
            let configuration = fixture.configuration(webhook_type, &policies, Some(&Token::generate()));
            let stored = |webhook: &Value| StoredWebhook {
                webhook: webhook.clone(),
                conditions: RequestConditions::new(webhook["matchConditions"].items()),
            };
            let webhooks: Vec<_> = configuration["webhooks"].items().iter().map(stored).collect();
            for request in &requests {
                let covering = webhooks.iter().filter(|webhook| webhook.covers(request));
                let (called, others): (Vec<_>, Vec<_>) = covering.partition(|it| it.selects(request, &namespaces));
                spared += others
                    .iter()
                    .filter(|it| !plain_path(&it.webhook).contains("vpol"))
                    .count();
                for policy in &policies {
                    let mut rules = policy
                        .rules
                        .iter()
                        .filter(|rule| webhook_type.runs(rule.action.phase()));
                    if rules.any(|rule| needs(policy, rule, request, &namespaces)) {
                        needed += 1;
                        let runs = called
                            .iter()
                            .filter(|it| it.runs(policy, request, &fixture.options))
                            .count();
                        let review = request.review();
                        assert_eq!(runs, 1, "seed {seed}\n{}\n{review}\n{configuration}", policy.source);
                    }
                }
            }
        }
    }
    assert!(needed > 5000 && spared > 1000, "{needed} needed, {spared} spared");
}

#[test]
fn a_shared_webhook_gets_the_selectors_that_all_of_its_rules_imply() {
    let selectors = |rules: &[&str], options: Options| {
        let policy = |(index, rule)| classic("ClusterPolicy", &format!("name: p{index}"), rule);
        let policies = compile(&rules.iter().copied().enumerate().map(policy).collect::<String>());
        let configuration = Fixture::new(options).configuration(WebhookType::Validate, &policies, None);
        let selector = |field| Selector::parse(&configuration["webhooks"][0][field]).unwrap().query();
        let found = format!("{}; {}", selector("namespaceSelector"), selector("objectSelector"));
        found.replace(NAMESPACE_NAME, "name")
    };
    let in_a = "match: {any: [{resources: {kinds: [Pod], namespaces: [a]}}]}";
    let labelled =
        "match: {any: [{resources: {kinds: [Secret], namespaces: [b], selector: {matchLabels: {team: x}}}}]}";
    let gold = "match: {any: [{resources: {kinds: [Pod], namespaceSelector: {matchLabels: {tier: gold}}}}]}";
    let outside = "match: {any: [{resources: {kinds: [Pod]}}]}, \
        exclude: {any: [{resources: {kinds: [Pod], namespaces: [a, b, test-*]}}]}";
    let namespace = "match: {any: [{resources: {kinds: [Namespace], namespaces: [a]}}]}";
    for (rules, expected) in [
        (&[in_a][..], "name in (a); "),
        (&[labelled], "name in (b); team in (x)"),
        (&[in_a, labelled], "name in (a,b); "),
        (&[gold], "tier in (gold); "),
        (&[outside], "name notin (a,b); "),
        (&[outside, in_a], "name notin (b); "),
        (&[in_a, gold], "; "),
        (&[in_a, namespace], "; "),
    ] {
        assert_eq!(selectors(rules, Options::example()), expected, "{rules:?}");
    }
    let protecting = Options {
        protect_managed_resources: true,
        ..Options::example()
    };
    assert_eq!(selectors(&[in_a], protecting), "; ");
}

#[test]
fn no_object_selector_is_derived_where_it_could_lose_a_request() {
    let rule = |action: &str| {
        format!(
            "{{name: r, match: {{any: [{{resources: {{kinds: [Secret], selector: {{matchLabels: {{team: x}}}}}}}}]}}, {action}}}"
        )
    };
    let rules = [
        rule("mutate: {patchStrategicMerge: {data: {a: b}}}"),
        rule("validate: {deny: {}}").replace("name: r", "name: s"),
    ];
    let policies = compile(&format!(
        "{{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {{name: p}}, spec: {{rules: [{}]}}}}",
        rules.join(", ")
    ));
    let object_selector = |fixture: &Fixture, webhook_type| {
        let configuration = fixture.configuration(webhook_type, &policies, None);
        Selector::parse(&configuration["webhooks"][0]["objectSelector"])
            .unwrap()
            .query()
    };
    let mut fixture = Fixture::new(Options::example());
    assert_eq!(object_selector(&fixture, WebhookType::Validate), "team in (x)");
    assert_eq!(object_selector(&fixture, WebhookType::Mutate), "");

    fixture
        .exclusions
        .object_selector
        .match_labels
        .insert("checked".into(), "yes".into());
    assert_eq!(object_selector(&fixture, WebhookType::Validate), "checked=yes");
}
