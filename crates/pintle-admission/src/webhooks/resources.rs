//! Sharing policies out among the resource webhooks.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use pintle_api::meta::{LabelRequirement, LabelSelector};
use pintle_cluster::Config;
use pintle_policy::matcher::{ApiType, Operation};
use pintle_policy::{Action, FailurePolicy, Family, Policy};
use pintle_value::{Value, json};

use super::hook::{Hook, Rule, Terms};
use super::refusals::{Refusals, Remedy};
use super::rules::{self, Demand};
use super::tenants;
use crate::Options;
use crate::route::{Stage, refused_stem, spell, stem};

const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";
const RBAC: &str = "rbac.authorization.k8s.io";
const MAX_NAME_BYTES: usize = 253;
const NOT_BOOTSTRAP: &str = "!([request.resource.group, request.resource.resource] in \
    [['', 'nodes'], ['certificates.k8s.io', 'certificatesigningrequests']])";

/// What the ConfigMap keeps from every resource webhook.
#[derive(Clone, Debug, Default)]
pub(super) struct Exclusions {
    pub(super) namespace_selector: LabelSelector,
    pub(super) object_selector: LabelSelector,
    pub(super) conditions: Vec<Value>,
    /// Leaves out the ClusterRoles and bindings that `resourceFilters` names, among them the chart's own. No selector
    /// does, and Helm must be able to write them while no replica answers.
    pub(super) cluster_rbac: Option<Value>,
}

impl Exclusions {
    pub(super) fn of(config: &Config) -> Self {
        let selector = |key: &str| json::from_value(&config.webhook_selectors[key]).unwrap_or_default();
        Self {
            namespace_selector: selector("namespaceSelector"),
            object_selector: selector("objectSelector"),
            conditions: config.match_conditions.items().to_vec(),
            cluster_rbac: cluster_rbac_condition(config),
        }
    }
}

fn cluster_rbac_condition(config: &Config) -> Option<Value> {
    let mut objects = BTreeSet::new();
    for (kind, plural) in [
        ("ClusterRole", "clusterroles"),
        ("ClusterRoleBinding", "clusterrolebindings"),
    ] {
        let names = config.filtered_names(&ApiType::new(&format!("{RBAC}/v1"), kind, plural, false));
        objects.extend(names.iter().map(|name| format!("{plural}/{name}")));
    }
    if objects.is_empty() {
        return None;
    }
    // With `generateName`, a request has no name.
    let expression = format!(
        "!(request.resource.group == '{RBAC}' && has(request.name) && request.resource.resource + '/' + request.name in {})",
        json!(objects)
    );
    Some(json!({ "name": "kyverno-exclude-filtered-rbac", "expression": expression }))
}

fn covers_cluster_rbac(rule: &Rule) -> bool {
    rule.api_groups
        .iter()
        .any(|group| [RBAC, "*"].contains(&group.as_str()))
        && rule
            .resources
            .iter()
            .any(|it| ["clusterroles", "clusterrolebindings", "*", "*/*"].contains(&it.as_str()))
}

pub(super) struct Planner<'a> {
    pub(super) options: &'a Options,
    pub(super) exclusions: &'a Exclusions,
    pub(super) served: &'a [ApiType],
}

/// The policies of one webhook.
struct Group<'a> {
    terms: Terms,
    policies: Vec<&'a Policy>,
}

impl Planner<'_> {
    /// The webhooks of a stage, by name. The same policies always give the same result.
    pub(super) fn hooks(&self, policies: &[Arc<Policy>], refusals: &Refusals, stage: Stage) -> Vec<Hook> {
        let mut failing = Vec::new();
        let mut by_name: BTreeMap<(String, String), Vec<Group>> = BTreeMap::new();
        for policy in policies.iter().filter(|policy| takes_part(policy, stage)) {
            let Some((path, name)) = stem(policy.id.kind, stage) else {
                continue;
            };
            let mut terms = self.terms(policy, stage);
            match refusals.remedy(policy) {
                None => {}
                Some(Remedy::DropConditions) => terms.conditions.clear(),
                Some(Remedy::FailClosed | Remedy::FailClosedInPart) => {
                    failing.push(policy.failing(""));
                    continue;
                }
            }
            let groups = by_name.entry(address(policy, &terms, path, &name)).or_default();
            let agrees = |group: &&mut Group| policy.id.kind.family == Family::Classic || group.terms == terms;
            match groups.iter_mut().find(agrees) {
                Some(group) => {
                    group.terms.timeout = group.terms.timeout.max(terms.timeout);
                    group.policies.push(policy);
                }
                None => groups.push(Group {
                    terms,
                    policies: vec![policy],
                }),
            }
        }
        let mut hooks: BTreeMap<String, Hook> = BTreeMap::new();
        for ((name, path), mut groups) in by_name {
            groups.sort_by_key(|group| selects(&group.terms));
            for Group { mut terms, policies } in groups {
                let named = policies
                    .iter()
                    .filter(|policy| policy.id.kind.family != Family::Classic);
                let names: BTreeSet<_> = named.map(|policy| policy.id.name.as_str()).collect();
                let is_free = name.len() <= MAX_NAME_BYTES && !hooks.contains_key(&name);
                let name = if is_free {
                    name.clone()
                } else {
                    distinct(&name, &path, &terms)
                };
                if names.is_empty() && terms.conditions.is_empty() {
                    terms.conditions = tenants::conditions(&policies, stage, self.served);
                }
                let path = names.into_iter().fold(path.clone(), |path, name| path + "/" + name);
                let rules = rules::covering(&policies, stage, self.served);
                if !rules.is_empty() {
                    hooks.insert(
                        name.clone(),
                        Hook {
                            name,
                            path,
                            rules,
                            terms: self.excluding(terms),
                        },
                    );
                }
            }
        }
        hooks
            .into_values()
            .chain(self.failing(&failing, refusals, stage))
            .map(|hook| self.sparing_rbac(hook))
            .collect()
    }

    fn sparing_rbac(&self, mut hook: Hook) -> Hook {
        if hook.terms.failure_policy == FailurePolicy::Fail && hook.rules.iter().any(covers_cluster_rbac) {
            hook.terms.conditions.extend(self.exclusions.cluster_rbac.clone());
        }
        hook
    }

    /// The webhooks that stand in for refused ones: one for each kind of policy, namespace and failure policy.
    fn failing(&self, policies: &[Policy], refusals: &Refusals, stage: Stage) -> Vec<Hook> {
        let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for policy in policies
            .iter()
            .filter(|policy| refusals.parts(policy, stage).is_none_or(|it| !it.is_empty()))
        {
            let key = (
                policy.id.kind,
                &policy.id.namespace,
                self.options.failure_policy(policy),
            );
            groups.entry(key).or_default().push(policy);
        }
        let mut hooks = Vec::new();
        for ((kind, namespace, failure_policy), mut policies) in groups {
            policies.sort_by_key(|policy| &policy.id);
            let mut terms = Terms::new(failure_policy, self.options.timeout);
            policies.iter().for_each(|policy| confine(&mut terms, policy));
            let name = format!(
                "refused.kyverno.svc-{}.{}.{namespace}",
                spell(failure_policy),
                kind.plural
            );
            let path = policies
                .iter()
                .fold(refused_stem(kind, stage), |path, policy| path + "/" + &policy.id.name);
            let whole: Vec<_> = policies
                .iter()
                .copied()
                .filter(|it| refusals.parts(it, stage).is_none())
                .collect();
            let mut rules = Demand::of(&whole, stage).resolved(self.served).rules(self.served);
            rules.extend(
                policies
                    .iter()
                    .filter_map(|policy| refusals.parts(policy, stage))
                    .flatten(),
            );
            if !rules.is_empty() {
                hooks.push(Hook {
                    name: name.trim_end_matches('.').into(),
                    path,
                    rules,
                    terms: self.excluding(terms),
                });
            }
        }
        hooks
    }

    /// A webhook that only the ConfigMap's settings can make unacceptable.
    pub(super) fn control(&self) -> Hook {
        Hook {
            name: "control.kyverno.svc".into(),
            path: "/validate".into(),
            rules: vec![Rule::new(&[""], &["v1"], &["podtemplates"], &["CREATE"], "Namespaced")],
            terms: self.excluding(Terms::new(FailurePolicy::Ignore, self.options.timeout)),
        }
    }

    /// The webhooks that match everything, for a user who keeps them by hand.
    pub(super) fn catch_all(&self, stage: Stage) -> Vec<Hook> {
        let operations = Operation::ALL.map(Operation::as_str);
        let hook = |failure_policy| Hook {
            name: format!("{}.kyverno.svc-{}", stage.verb(), spell(failure_policy)),
            path: format!("/{}/{}", stage.verb(), spell(failure_policy)),
            rules: vec![Rule::new(&["*"], &["*"], &["*/*"], &operations, "*")],
            terms: self.excluding(Terms::new(failure_policy, self.options.timeout)),
        };
        let closed = (!self.options.force_failure_policy_ignore).then_some(FailurePolicy::Fail);
        closed.into_iter().chain([FailurePolicy::Ignore]).map(hook).collect()
    }

    fn terms(&self, policy: &Policy, stage: Stage) -> Terms {
        let mut terms = Terms::new(self.options.failure_policy(policy), self.options.timeout);
        terms.conditions.clone_from(&policy.settings.webhook_conditions);
        let Some(constraints) = &policy.settings.constraints else {
            terms.timeout = terms.timeout.max(policy.settings.timeout.unwrap_or_default());
            if !terms.conditions.is_empty() {
                confine(&mut terms, policy);
            }
            return terms;
        };
        terms.namespace_selector.clone_from(&constraints.namespace_selector);
        terms.object_selector.clone_from(&constraints.object_selector);
        terms.timeout = policy.settings.timeout.unwrap_or(terms.timeout);
        terms.exact = constraints.exact && !(stage == Stage::Mutate && policy.settings.decides_on_final_object);
        terms.reinvoke = policy
            .rules
            .iter()
            .any(|rule| matches!(rule.action, Action::Mutate { reinvoke: true }));
        confine(&mut terms, policy);
        // Sync must also see the trigger that has ceased to meet the conditions.
        let syncs = policy
            .rules
            .iter()
            .any(|rule| matches!(&rule.action, Action::Generate(it) if it.synchronize));
        if syncs {
            terms.conditions.clear();
        }
        if stage == Stage::Validate && matches!(policy.id.kind.family, Family::Generating | Family::Mutating) {
            terms.failure_policy = FailurePolicy::Ignore;
        }
        terms
    }

    fn excluding(&self, mut terms: Terms) -> Terms {
        narrow(&mut terms.namespace_selector, &self.exclusions.namespace_selector);
        narrow(&mut terms.object_selector, &self.exclusions.object_selector);
        let bootstrap = (self.options.exclude_bootstrap_resources && terms.failure_policy == FailurePolicy::Fail)
            .then(|| json!({ "name": "kyverno-exclude-bootstrap-resources", "expression": NOT_BOOTSTRAP }));
        for condition in self.exclusions.conditions.iter().chain(&bootstrap) {
            if !terms.conditions.iter().any(|own| own["name"] == condition["name"]) {
                terms.conditions.push(condition.clone());
            }
        }
        terms
    }
}

/// Keeps a namespaced policy's webhook to its namespace, or a condition that fails could block every other.
fn confine(terms: &mut Terms, policy: &Policy) {
    if policy.id.kind.namespaced {
        terms
            .namespace_selector
            .match_labels
            .insert(NAMESPACE_NAME.into(), policy.id.namespace.clone());
    }
}

fn takes_part(policy: &Policy, stage: Stage) -> bool {
    // As in Kyverno, every MutatingPolicy is among the mutating webhooks, even one that changes only other objects.
    let listed = (stage, policy.id.kind.family) == (Stage::Mutate, Family::Mutating);
    policy.settings.admission && (listed || policy.rules.iter().any(|rule| stage.runs(rule.action.phase())))
}

/// The name and the path of a policy's webhook; a CEL policy's path goes on with the names of all that share it.
fn address(policy: &Policy, terms: &Terms, path: String, name: &str) -> (String, String) {
    let (failure, key) = (spell(terms.failure_policy), policy.id.key());
    let (shared, own) = (
        format!("{name}.kyverno.svc-{failure}"),
        format!("-finegrained-{}", key.replace('/', "-")),
    );
    match (policy.id.kind.family, terms.conditions.is_empty()) {
        (Family::Classic, true) => (shared, format!("{path}/{failure}")),
        (Family::Classic, false) => (shared + &own, format!("{path}/{failure}/finegrained/{key}")),
        (_, true) if !is_exact(policy) && policy.settings.timeout.is_none() => (shared, path),
        _ => (shared + &own, path),
    }
}

fn is_exact(policy: &Policy) -> bool {
    policy
        .settings
        .constraints
        .as_ref()
        .is_some_and(|constraints| constraints.exact)
}

fn selects(terms: &Terms) -> bool {
    terms.namespace_selector != LabelSelector::default() || terms.object_selector != LabelSelector::default()
}

/// The name with a suffix that depends on the webhook's terms, and not on which policies share it.
fn distinct(name: &str, path: &str, terms: &Terms) -> String {
    let Terms {
        namespace_selector,
        object_selector,
        reinvoke,
        ..
    } = terms;
    let identity = json!([name, path, namespace_selector, object_selector, reinvoke]).to_string();
    let digest = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, identity.as_bytes());
    let suffix: String = digest
        .as_ref()
        .iter()
        .take(4)
        .map(|byte| format!("{byte:02x}"))
        .collect();
    let stem: String = name.chars().take(MAX_NAME_BYTES - suffix.len() - 1).collect();
    format!("{}-{suffix}", stem.trim_end_matches('.'))
}

/// Makes `selector` ask for all that `also` does.
fn narrow(selector: &mut LabelSelector, also: &LabelSelector) {
    selector
        .match_expressions
        .extend(also.match_expressions.iter().cloned());
    for (key, value) in &also.match_labels {
        if selector
            .match_labels
            .entry(key.clone())
            .or_insert_with(|| value.clone())
            != value
        {
            let requirement = LabelRequirement {
                key: key.clone(),
                operator: "In".into(),
                values: vec![value.clone()],
            };
            selector.match_expressions.push(requirement);
        }
    }
}
