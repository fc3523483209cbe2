//! Applies manifests as a careful person would: nothing is sent before what it may depend on has taken effect.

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
        for batch in documents.collect::<Vec<_>>().split_inclusive(takes_time) {
            printed += &self.apply(&batch.iter().map(|document| format!("{document}\n")).collect::<String>())?;
            match batch.last().filter(|last| takes_time(last)) {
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
            roles.iter().all(|whole| {
                let mut rules = roles
                    .iter()
                    .filter(|part| selects(whole, part))
                    .flat_map(|part| items(part, &["rules"]));
                rules.all(|rule| items(whole, &["rules"]).contains(rule))
            })
        };
        self.wait_for("/apis/rbac.authorization.k8s.io/v1/clusterroles", settled)
            .map(drop)
    }

    fn wait_for_effect(&self, document: &Value) -> Result<()> {
        self.wait(
            &format!("{} {} to take effect", document.kind(), document.name()),
            || {
                let live = self.run(
                    &self.kubectl,
                    &["get", "--filename=-", "--output=json"],
                    &document.to_string(),
                )?;
                // What is named on standard input comes back in a list.
                Ok(items(&json::parse(live)?, &["items"]).iter().any(is_in_effect))
            },
        )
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

fn takes_time(document: &Value) -> bool {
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
    let conditions = items(object, &["status", "conditions"]).iter();
    conditions
        .chain(items(object, &["status", "conditionStatus", "conditions"]))
        .any(|condition| {
            matches!(
                text(condition, &["type"]),
                "Established" | "Ready" | "WebhookConfigured"
            ) && text(condition, &["status"]) == "True"
                && condition
                    .get("observedGeneration")
                    .and_then(Value::as_i64)
                    .is_none_or(|seen| seen == object.generation())
        })
}

fn selects(whole: &Value, part: &Value) -> bool {
    let selectors = items(whole, &["aggregationRule", "clusterRoleSelectors"]).iter();
    selectors
        .filter(|selector| selector.get("matchExpressions").is_none())
        .filter_map(|selector| selector.get("matchLabels"))
        .any(|labels| {
            labels
                .entries()
                .all(|(key, value)| part.labels().get(key) == Some(value))
        })
}
