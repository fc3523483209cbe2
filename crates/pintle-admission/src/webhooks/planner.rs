//! Decides which resource webhooks there are, and which policies each one runs. It does no I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use pintle_api::meta::LabelSelector;
use pintle_cluster::Cluster;
use pintle_policy::matcher::{ApiType, Operation};
use pintle_policy::{Action, FailurePolicy, Policy, WebhookStem};
use pintle_value::json;

use super::exclusions::Exclusions;
use super::refusals::{Fallback, Refusals};
use super::rules::{self, NeededOperations};
use super::webhook::{Rule, Webhook, WebhookSettings};
use super::{own_writes, selectors, tenants};
use crate::options::Options;
use crate::route::{WebhookType, in_lower_case, refused_stem};

pub(super) const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";
const MAX_NAME_BYTES: usize = 253;

/// Every type that the cluster serves, subresources included.
pub(crate) fn served(cluster: &Cluster) -> Vec<ApiType> {
    cluster
        .discovery()
        .served()
        .iter()
        .map(|served| served.api.clone())
        .collect()
}

pub(super) struct Planner<'a> {
    pub(super) options: &'a Options,
    pub(super) exclusions: &'a Exclusions,
    pub(super) served: &'a [ApiType],
}

/// The policies of one webhook.
struct Group<'a> {
    settings: WebhookSettings,
    policies: Vec<&'a Policy>,
}

impl Planner<'_> {
    /// The webhooks of one type, by name. The same policies always give the same result.
    pub(super) fn hooks(
        &self,
        policies: &[Arc<Policy>],
        refusals: &Refusals,
        webhook_type: WebhookType,
    ) -> Vec<Webhook> {
        let mut refused = Vec::new();
        let mut by_name_and_path: BTreeMap<(String, String), Vec<Group>> = BTreeMap::new();
        for policy in policies.iter().filter(|policy| has_webhook(policy, webhook_type)) {
            let Some(WebhookStem { path, name }) = webhook_type.stem(policy.id.kind) else {
                continue;
            };
            let mut settings = self.settings(policy, webhook_type);
            match refusals.fallback(policy) {
                None => {}
                Some(Fallback::DropConditions) => settings.conditions.clear(),
                Some(Fallback::FailClosed | Fallback::FailClosedInPart) => {
                    refused.push(policy.failing(""));
                    continue;
                }
            }
            let key = name_and_path(policy, &settings, path, &name);
            join(by_name_and_path.entry(key).or_default(), policy, settings);
        }
        let mut hooks: BTreeMap<String, Webhook> = BTreeMap::new();
        for ((name, path), mut groups) in by_name_and_path {
            groups.sort_by_key(|group| has_selectors(&group.settings));
            for group in groups {
                let is_free = name.len() <= MAX_NAME_BYTES && !hooks.contains_key(&name);
                let name = if is_free {
                    name.clone()
                } else {
                    distinct_name(&name, &path, &group.settings)
                };
                let hook = self.hook(name, &path, group, webhook_type);
                if !hook.rules.is_empty() {
                    hooks.insert(hook.name.clone(), hook);
                }
            }
        }
        hooks
            .into_values()
            .chain(self.fallbacks(&refused, refusals, webhook_type))
            .map(|hook| self.exclusions.without_filtered_rbac(hook))
            .collect()
    }

    fn hook(&self, name: String, path: &str, group: Group<'_>, webhook_type: WebhookType) -> Webhook {
        let Group { mut settings, policies } = group;
        let mut path = path.to_owned();
        if policies.iter().all(|policy| policy.id.kind.shares_webhook_path()) {
            if settings.conditions.is_empty() {
                settings.conditions = tenants::conditions(&policies, webhook_type, self.served);
                let own_writes = own_writes::condition(&policies, webhook_type, self.options);
                settings.conditions.extend(own_writes);
            }
            // Managed objects are protected wherever they are, and not only where a rule applies.
            if !self.options.protect_managed_resources {
                selectors::narrow(&mut settings, &policies, webhook_type, self.served, self.exclusions);
            }
        } else {
            let names: BTreeSet<_> = policies.iter().map(|policy| policy.id.name.as_str()).collect();
            path.extend(names.into_iter().flat_map(|name| ["/", name]));
        }
        Webhook {
            name,
            path,
            rules: rules::covering(&policies, webhook_type, self.served),
            settings: self.excluding(settings),
        }
    }

    /// The webhooks that stand in for refused ones: one for each kind of policy, namespace and failure policy.
    fn fallbacks(&self, policies: &[Policy], refusals: &Refusals, webhook_type: WebhookType) -> Vec<Webhook> {
        let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for policy in policies
            .iter()
            .filter(|policy| refusals.parts(policy, webhook_type).is_none_or(|it| !it.is_empty()))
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
            let mut settings = WebhookSettings::new(failure_policy, self.options.timeout);
            policies.iter().for_each(|policy| confine(&mut settings, policy));
            let name = format!(
                "refused.kyverno.svc-{}.{}.{namespace}",
                in_lower_case(failure_policy),
                kind.plural
            );
            let path = policies.iter().fold(refused_stem(kind, webhook_type), |path, policy| {
                path + "/" + &policy.id.name
            });
            let whole: Vec<_> = policies
                .iter()
                .copied()
                .filter(|it| refusals.parts(it, webhook_type).is_none())
                .collect();
            let mut rules = NeededOperations::of(&whole, webhook_type)
                .resolved(self.served)
                .rules(self.served);
            rules.extend(
                policies
                    .iter()
                    .filter_map(|policy| refusals.parts(policy, webhook_type))
                    .flatten(),
            );
            if !rules.is_empty() {
                hooks.push(Webhook {
                    name: name.trim_end_matches('.').into(),
                    path,
                    rules,
                    settings: self.excluding(settings),
                });
            }
        }
        hooks
    }

    /// A webhook that only the ConfigMap's settings can make unacceptable.
    pub(super) fn control(&self) -> Webhook {
        Webhook {
            name: "control.kyverno.svc".into(),
            path: "/validate".into(),
            rules: vec![Rule::new(&[""], &["v1"], &["podtemplates"], &["CREATE"], "Namespaced")],
            settings: self.excluding(WebhookSettings::new(FailurePolicy::Ignore, self.options.timeout)),
        }
    }

    /// The webhooks that match everything, for a user who keeps them by hand.
    pub(super) fn catch_all(&self, webhook_type: WebhookType) -> Vec<Webhook> {
        let operations = Operation::ALL.map(Operation::as_str);
        let hook = |failure_policy| Webhook {
            name: format!("{}.kyverno.svc-{}", webhook_type.verb(), in_lower_case(failure_policy)),
            path: format!("/{}/{}", webhook_type.verb(), in_lower_case(failure_policy)),
            rules: vec![Rule::new(&["*"], &["*"], &["*/*"], &operations, "*")],
            settings: self.excluding(WebhookSettings::new(failure_policy, self.options.timeout)),
        };
        if self.options.force_failure_policy_ignore {
            vec![hook(FailurePolicy::Ignore)]
        } else {
            vec![hook(FailurePolicy::Fail), hook(FailurePolicy::Ignore)]
        }
    }

    fn settings(&self, policy: &Policy, webhook_type: WebhookType) -> WebhookSettings {
        let mut settings = WebhookSettings::new(self.options.failure_policy(policy), self.options.timeout);
        settings.conditions.clone_from(&policy.settings.webhook_conditions);
        let Some(constraints) = &policy.settings.constraints else {
            settings.timeout = settings.timeout.max(policy.settings.timeout.unwrap_or_default());
            if !settings.conditions.is_empty() {
                confine(&mut settings, policy);
            }
            return settings;
        };
        settings.namespace_selector.clone_from(&constraints.namespace_selector);
        settings.object_selector.clone_from(&constraints.object_selector);
        settings.timeout = policy.settings.timeout.unwrap_or(settings.timeout);
        settings.exact =
            constraints.exact && !(webhook_type == WebhookType::Mutate && policy.settings.decides_on_final_object);
        settings.reinvoke = policy
            .rules
            .iter()
            .any(|rule| matches!(rule.action, Action::Mutate { reinvoke: true }));
        confine(&mut settings, policy);
        // Sync must also see the trigger that has ceased to meet the conditions.
        let syncs = policy
            .rules
            .iter()
            .any(|rule| matches!(&rule.action, Action::Generate(it) if it.synchronize));
        if syncs {
            settings.conditions.clear();
        }
        if webhook_type == WebhookType::Validate && policy.id.kind.only_records_when_validating() {
            settings.failure_policy = FailurePolicy::Ignore;
        }
        settings
    }

    fn excluding(&self, settings: WebhookSettings) -> WebhookSettings {
        self.exclusions
            .apply(settings, self.options.exclude_bootstrap_resources)
    }
}

/// Adds a policy to the group whose settings it can share, or to a new one. Classic policies can share any timeout.
fn join<'a>(groups: &mut Vec<Group<'a>>, policy: &'a Policy, settings: WebhookSettings) {
    let agrees = |group: &&mut Group| policy.id.kind.shares_webhook_path() || group.settings == settings;
    match groups.iter_mut().find(agrees) {
        Some(group) => {
            group.settings.timeout = group.settings.timeout.max(settings.timeout);
            group.policies.push(policy);
        }
        None => groups.push(Group {
            settings,
            policies: vec![policy],
        }),
    }
}

/// Keeps a namespaced policy's webhook to its namespace, or a condition that fails could block every other.
fn confine(settings: &mut WebhookSettings, policy: &Policy) {
    if policy.id.kind.namespaced {
        settings
            .namespace_selector
            .match_labels
            .insert(NAMESPACE_NAME.into(), policy.id.namespace.clone());
    }
}

pub(crate) fn has_webhook(policy: &Policy, webhook_type: WebhookType) -> bool {
    let listed = webhook_type == WebhookType::Mutate && policy.id.kind.always_has_mutating_webhook();
    policy.settings.admission && (listed || policy.rules.iter().any(|rule| webhook_type.runs(rule.action.phase())))
}

/// The name and the path of a policy's webhook; a CEL policy's path goes on with the names of all that share it.
fn name_and_path(policy: &Policy, settings: &WebhookSettings, path: String, name: &str) -> (String, String) {
    let failure = in_lower_case(settings.failure_policy);
    let key = policy.id.key();
    let shared = format!("{name}.kyverno.svc-{failure}");
    let own = format!("-finegrained-{}", key.replace('/', "-"));
    match (policy.id.kind.shares_webhook_path(), settings.conditions.is_empty()) {
        (true, true) => (shared, format!("{path}/{failure}")),
        (true, false) => (shared + &own, format!("{path}/{failure}/finegrained/{key}")),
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

fn has_selectors(settings: &WebhookSettings) -> bool {
    settings.namespace_selector != LabelSelector::default() || settings.object_selector != LabelSelector::default()
}

/// The name with a suffix that depends on the webhook's settings, and not on which policies share it.
fn distinct_name(name: &str, path: &str, settings: &WebhookSettings) -> String {
    let WebhookSettings {
        namespace_selector,
        object_selector,
        reinvoke,
        ..
    } = settings;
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
