//! Objects to apply to a cluster.

use anyhow::{Error, bail};
use clap::ArgAction;
use pintle_value::{Value, json};

use super::without_empty_fields;
use crate::commands::flags::pair;

const ALL_VERBS: [&str; 6] = ["create", "get", "update", "delete", "list", "watch"];

/// Write a ClusterRole that adds to the permissions of Pintle's controllers
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  pintle create cluster-role secrets --api-groups '' --resources secrets --verbs all"
)]
pub(super) struct ClusterRole {
    /// The name, which becomes `kyverno:NAME-permission`
    name: String,
    /// The API group; empty for the core group
    #[arg(short = 'g', long, required = true, value_delimiter = ',', value_name = "GROUP")]
    api_groups: Vec<String>,
    /// The resources, such as `deployments`
    #[arg(long, required = true, value_delimiter = ',')]
    resources: Vec<String>,
    /// The verbs, or `all`
    #[arg(long, required = true, value_delimiter = ',')]
    verbs: Vec<String>,
    /// The controllers that gain the permissions
    #[arg(long, default_value = "background-controller", value_delimiter = ',')]
    #[arg(value_parser = ["admission-controller", "background-controller", "cleanup-controller", "reports-controller"])]
    controllers: Vec<String>,
}

impl ClusterRole {
    pub(super) fn document(self) -> Value {
        let labels = Value::object(
            self.controllers
                .iter()
                .map(|name| (format!("rbac.kyverno.io/aggregate-to-{name}"), "true")),
        );
        let verbs = if self.verbs.iter().any(|verb| verb == "all") {
            json!(ALL_VERBS)
        } else {
            json!(self.verbs)
        };
        json!({
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "ClusterRole",
            "metadata": { "name": format!("kyverno:{}-permission", self.name), "labels": labels },
            "rules": [{ "apiGroups": self.api_groups, "resources": self.resources, "verbs": verbs }],
        })
    }
}

/// Write a PolicyException for ClusterPolicies and Policies
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  pintle create exception tools --namespace ci --policy-rules pin-image,no-latest --any 'kind=Pod,name=test-*'"
)]
pub(super) struct Exception {
    /// The exception's name
    name: String,
    /// The exception's namespace
    #[arg(long)]
    namespace: Option<String>,
    /// A policy and the rules of it to exempt
    #[arg(long, required = true, value_name = "POLICY,RULE,...")]
    policy_rules: Vec<String>,
    /// A filter, of which any may match; its keys are kind, name, namespace and operation
    #[arg(
        long,
        value_name = "KEY=VALUE,...",
        required_unless_present = "all",
        conflicts_with = "all"
    )]
    any: Vec<String>,
    /// A filter, of which all must match
    #[arg(long, value_name = "KEY=VALUE,...")]
    all: Vec<String>,
    /// Whether the exception also holds in background scans
    #[arg(short, long, default_value_t = true, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(action = ArgAction::Set, value_name = "BOOL")]
    background: bool,
}

impl Exception {
    pub(super) fn document(self) -> anyhow::Result<Value> {
        let exceptions = self.policy_rules.iter().map(|text| match text.split_once(',') {
            Some((policy, rules)) => {
                Ok(json!({ "policyName": policy, "ruleNames": rules.split(',').collect::<Vec<_>>() }))
            }
            None => bail!("--policy-rules {text:?} names no rule: write POLICY,RULE, or POLICY,* for all"),
        });
        let exceptions = exceptions.collect::<anyhow::Result<Vec<_>>>()?;
        let filters = |texts: &[String]| {
            texts
                .iter()
                .map(|text| filter(text))
                .collect::<anyhow::Result<Vec<_>>>()
        };
        let matching = without_empty_fields(json!({ "any": filters(&self.any)?, "all": filters(&self.all)? }));
        Ok(json!({
            "apiVersion": "kyverno.io/v2",
            "kind": "PolicyException",
            "metadata": without_empty_fields(json!({ "name": self.name, "namespace": self.namespace })),
            "spec": { "background": self.background, "match": matching, "exceptions": exceptions },
        }))
    }
}

fn filter(text: &str) -> anyhow::Result<Value> {
    let mut resources = json!({ "kinds": [], "names": [], "namespaces": [], "operations": [] });
    for part in text.split(',') {
        let (key, value) = pair(part).map_err(Error::msg)?;
        match resources.get_mut(&format!("{key}s")) {
            Some(Value::Array(values)) => values.make_mut().push(value.into()),
            _ => bail!("{key:?} is not one of kind, name, namespace, operation"),
        }
    }
    Ok(json!({ "resources": without_empty_fields(resources) }))
}

/// Write the ConfigMap that chooses the namespaces for which metrics are kept
#[derive(clap::Args)]
pub(super) struct MetricsConfig {
    /// The ConfigMap's name
    #[arg(short, long, default_value = "kyverno-metrics")]
    name: String,
    /// The ConfigMap's namespace
    #[arg(long, default_value = "kyverno")]
    namespace: String,
    /// The namespaces to keep metrics for; by default, all
    #[arg(short, long, value_delimiter = ',', value_name = "NAMESPACE")]
    include: Vec<String>,
    /// The namespaces to keep none for
    #[arg(short, long, value_delimiter = ',', value_name = "NAMESPACE")]
    exclude: Vec<String>,
}

impl MetricsConfig {
    pub(super) fn document(self) -> Value {
        json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": { "name": self.name, "namespace": self.namespace },
            "data": { "namespaces": json!({ "include": self.include, "exclude": self.exclude }).to_string() },
        })
    }
}
