//! Applies manifests in order, and waits for each to take effect before the ones that may depend on it.

use pintle_value::{Value, json, yaml};

use crate::{ControlPlane, Result};

impl ControlPlane {
    /// Applies documents in order, waiting for each ClusterRole to be aggregated, each CRD to be served, and each
    /// admission policy to be enforced. Gives what kubectl printed.
    pub fn load(&self, manifests: &str) -> Result<String> {
        let mut printed = String::new();
        let documents = yaml::parse_all(manifests)?
            .into_iter()
            .filter(|document| !document.is_null());
        for batch in documents.collect::<Vec<_>>().split_inclusive(takes_effect_later) {
            printed += &self.apply(&batch.iter().map(|document| format!("{document}\n")).collect::<String>())?;
            match batch.last().filter(|last| takes_effect_later(last)) {
                Some(last) if last.kind() == "ClusterRole" => self.wait_for_roles()?,
                Some(last) => self.wait_for_effect(last)?,
                None => {}
            }
        }
        Ok(printed)
    }

    /// Waits until every aggregated ClusterRole holds the rules of the roles that it selects.
    pub fn wait_for_roles(&self) -> Result<()> {
        let settled = |list: &Value| {
            let roles = items(list, &["items"]);
            roles.iter().all(|aggregated| {
                let mut rules = roles
                    .iter()
                    .filter(|part| selects(aggregated, part))
                    .flat_map(|part| items(part, &["rules"]));
                rules.all(|rule| items(aggregated, &["rules"]).contains(rule))
            })
        };
        self.wait_for("/apis/rbac.authorization.k8s.io/v1/clusterroles", settled)
            .map(drop)
    }

    fn wait_for_effect(&self, document: &Value) -> Result<()> {
        let what = format!("{} {} to take effect", document.kind(), document.name());
        let get = ["get", "--filename=-", "--output=json"];
        self.wait(&what, || {
            let live = self.run(&self.kubectl, &get, &document.to_string())?;
            // kubectl answers with a List for objects that are named on standard input.
            Ok(items(&json::parse(live)?, &["items"]).iter().any(is_in_effect))
        })
    }
}

/// The list at a path, or an empty one.
pub(crate) fn items<'a>(object: &'a Value, path: &[&str]) -> &'a [Value] {
    object.at(path).map_or(&[], Value::items)
}

/// The string at a path, or an empty one.
pub(crate) fn text<'a>(object: &'a Value, path: &[&str]) -> &'a str {
    object.at(path).map_or("", Value::text)
}

fn takes_effect_later(document: &Value) -> bool {
    let kind = document.kind();
    match document.gvk().group.as_str() {
        "kyverno.io" => matches!(kind, "ClusterPolicy" | "Policy"),
        "policies.kyverno.io" => kind.ends_with("atingPolicy") && is_for_admission(document),
        _ => matches!(kind, "ClusterRole" | "CustomResourceDefinition"),
    }
}

fn is_for_admission(policy: &Value) -> bool {
    text(policy, &["spec", "evaluation", "mode"]) != "JSON"
        && policy
            .at(&["spec", "evaluation", "admission", "enabled"])
            .and_then(Value::as_bool)
            != Some(false)
}

pub(crate) fn is_in_effect(object: &Value) -> bool {
    let mut conditions = items(object, &["status", "conditions"])
        .iter()
        .chain(items(object, &["status", "conditionStatus", "conditions"]));
    conditions.any(|condition| {
        let is_readiness = matches!(condition["type"].text(), "Established" | "Ready" | "WebhookConfigured");
        let observed = condition["observedGeneration"].as_i64();
        let is_current = observed.is_none_or(|observed| observed == object.generation());
        is_readiness && is_current && condition["status"] == "True"
    })
}

fn selects(aggregated: &Value, part: &Value) -> bool {
    let selectors = items(aggregated, &["aggregationRule", "clusterRoleSelectors"]).iter();
    selectors
        .filter(|selector| selector.get("matchExpressions").is_none())
        .filter_map(|selector| selector.get("matchLabels"))
        .any(|labels| {
            labels
                .entries()
                .all(|(key, value)| part.labels().get(key) == Some(value))
        })
}
