//! The requests that the ConfigMap and the flags keep from every resource webhook, whatever a policy says.

use std::collections::BTreeSet;

use pintle_api::meta::{LabelRequirement, LabelSelector};
use pintle_cluster::Config;
use pintle_policy::FailurePolicy;
use pintle_policy::matcher::ApiType;
use pintle_value::{Value, json};

use super::webhook::{Rule, Webhook, WebhookSettings};

const RBAC: &str = "rbac.authorization.k8s.io";
const NOT_BOOTSTRAP: &str = "!([request.resource.group, request.resource.resource] in \
    [['', 'nodes'], ['certificates.k8s.io', 'certificatesigningrequests']])";

/// The ConfigMap's selectors and conditions.
#[derive(Clone, Debug, Default)]
pub(super) struct Exclusions {
    pub(super) namespace_selector: LabelSelector,
    pub(super) object_selector: LabelSelector,
    pub(super) conditions: Vec<Value>,
    /// Leaves out the ClusterRoles and bindings that `resourceFilters` names, among them the chart's own. No selector
    /// does, and Helm must be able to write them while no replica answers.
    cluster_rbac: Option<Value>,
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

    pub(super) fn apply(&self, mut settings: WebhookSettings, excludes_bootstrap_resources: bool) -> WebhookSettings {
        narrow(&mut settings.namespace_selector, &self.namespace_selector);
        narrow(&mut settings.object_selector, &self.object_selector);
        for condition in &self.conditions {
            add_condition(&mut settings, condition.clone());
        }
        if excludes_bootstrap_resources && settings.failure_policy == FailurePolicy::Fail {
            let condition = json!({ "name": "kyverno-exclude-bootstrap-resources", "expression": NOT_BOOTSTRAP });
            add_condition(&mut settings, condition);
        }
        settings
    }

    pub(super) fn without_filtered_rbac(&self, mut hook: Webhook) -> Webhook {
        if let Some(condition) = &self.cluster_rbac
            && hook.settings.failure_policy == FailurePolicy::Fail
            && hook.rules.iter().any(covers_cluster_rbac)
        {
            add_condition(&mut hook.settings, condition.clone());
        }
        hook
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

/// Names must be unique. If a policy's own condition has this one's name, this one gets another and still holds.
fn add_condition(settings: &mut WebhookSettings, mut condition: Value) {
    if settings.conditions.contains(&condition) {
        return;
    }
    let mut number = 0;
    while settings.conditions.iter().any(|own| own["name"] == condition["name"]) {
        number += 1;
        condition.set(&["name"], format!("kyverno-exclusion-{number}"));
    }
    settings.conditions.push(condition);
}

/// Makes `selector` ask for all that `also` does.
fn narrow(selector: &mut LabelSelector, also: &LabelSelector) {
    selector
        .match_expressions
        .extend(also.match_expressions.iter().cloned());
    for (key, value) in &also.match_labels {
        let required = selector
            .match_labels
            .entry(key.clone())
            .or_insert_with(|| value.clone());
        if required != value {
            let requirement = LabelRequirement {
                key: key.clone(),
                operator: "In".into(),
                values: vec![value.clone()],
            };
            selector.match_expressions.push(requirement);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_policy_cannot_switch_an_exclusion_off_by_taking_its_name() {
        let condition = |name, expression| json!({ "name": name, "expression": expression });
        let excluded = "request.userInfo.username != 'emergency'";
        let exclusions = Exclusions {
            conditions: vec![condition("spare", excluded)],
            ..Exclusions::default()
        };
        let applied = |own: &[Value]| {
            let settings = WebhookSettings {
                conditions: own.to_vec(),
                ..WebhookSettings::new(FailurePolicy::Fail, Duration::ZERO)
            };
            exclusions.apply(settings, false).conditions
        };
        let own = [condition("spare", "true"), condition("kyverno-exclusion-1", "true")];
        assert_eq!(
            applied(&own),
            [&own[..], &[condition("kyverno-exclusion-2", excluded)]].concat()
        );
        assert_eq!(applied(&exclusions.conditions), exclusions.conditions);
    }
}
