//! The files that `apply` and `test` read.

use std::collections::BTreeMap;

use anyhow::{Error, bail};
use pintle_value::{Value, json};

use super::filled;
use crate::commands::flags::pair;

const API_VERSION: &str = "cli.kyverno.io/v1alpha1";
const RESULT: &str = "POLICY,RULE,RESOURCE,NAMESPACE,KIND[,PATCHED[,GENERATED[,SOURCE]]]";

/// Write a Test
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  pintle create test -p policy.yaml -r pod.yaml --pass pin-image,no-latest,web,shop,Pod"
)]
pub(super) struct Test {
    /// The test's name
    #[arg(short, long, default_value = "test-name")]
    name: String,
    /// The files of policies
    #[arg(short, long, value_delimiter = ',', value_name = "FILE")]
    policy: Vec<String>,
    /// The files of resources
    #[arg(short, long, value_delimiter = ',', value_name = "FILE")]
    resource: Vec<String>,
    /// The Values file
    #[arg(short = 'f', long, value_name = "FILE")]
    values: Option<String>,
    /// A result that is expected to be `pass`
    #[arg(long, value_name = RESULT)]
    pass: Vec<String>,
    /// A result that is expected to be `fail`
    #[arg(long, value_name = "RESULT")]
    fail: Vec<String>,
    /// A result that is expected to be `skip`
    #[arg(long, value_name = "RESULT")]
    skip: Vec<String>,
}

impl Test {
    pub(super) fn document(self) -> anyhow::Result<Value> {
        let expected = [("pass", &self.pass), ("fail", &self.fail), ("skip", &self.skip)];
        let results = expected
            .iter()
            .flat_map(|(status, texts)| texts.iter().map(|text| result(status, text)));
        Ok(filled(json!({
            "apiVersion": API_VERSION,
            "kind": "Test",
            "metadata": { "name": self.name },
            "policies": self.policy,
            "resources": self.resource,
            "variables": self.values,
            "results": results.collect::<anyhow::Result<Vec<_>>>()?,
        })))
    }
}

fn result(status: &str, text: &str) -> anyhow::Result<Value> {
    let parts: Vec<_> = text.split(',').collect();
    let [policy, rule, name, namespace, kind, files @ ..] = parts.as_slice() else {
        bail!("--{status} {text:?} is not {RESULT}");
    };
    let resource = if namespace.is_empty() {
        name.to_string()
    } else {
        format!("{namespace}/{name}")
    };
    let rule = Some(rule).filter(|rule| !rule.is_empty());
    let mut result =
        filled(json!({ "policy": policy, "rule": rule, "kind": kind, "resources": [resource], "result": status }));
    let fields = ["patchedResources", "generatedResource", "cloneSourceResource"]
        .into_iter()
        .zip(files);
    fields
        .filter(|(_, file)| !file.is_empty())
        .for_each(|(field, file)| result.set(&[field], *file));
    Ok(result)
}

/// Write a UserInfo
#[derive(clap::Args)]
pub(super) struct UserInfo {
    /// The user's name
    #[arg(short, long)]
    username: Option<String>,
    /// The user's groups
    #[arg(short, long, value_delimiter = ',')]
    group: Vec<String>,
    /// The user's Roles
    #[arg(short, long, value_delimiter = ',', value_name = "NAMESPACE:NAME")]
    role: Vec<String>,
    /// The user's ClusterRoles
    #[arg(short, long, value_delimiter = ',', value_name = "NAME")]
    cluster_role: Vec<String>,
}

impl UserInfo {
    pub(super) fn document(self) -> Value {
        let user = filled(json!({ "username": self.username, "groups": self.group }));
        filled(
            json!({ "apiVersion": API_VERSION, "kind": "UserInfo", "roles": self.role, "clusterRoles": self.cluster_role, "userInfo": user }),
        )
    }
}

/// Write a Values file
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  pintle create values -g request.operation=UPDATE -n shop,env=prod --rule quota,cpu,limit=2"
)]
pub(super) struct Values {
    /// Variables for every policy
    #[arg(short, long, value_delimiter = ',', value_name = "NAME=VALUE", value_parser = pair)]
    global: Vec<(String, String)>,
    /// A namespace and its labels
    #[arg(short, long, value_name = "NAMESPACE,NAME=VALUE,...")]
    ns_selector: Vec<String>,
    /// Variables for one rule
    #[arg(long, value_name = "POLICY,RULE,NAME=VALUE,...")]
    rule: Vec<String>,
    /// Variables for one resource
    #[arg(long, value_name = "POLICY,RESOURCE,NAME=VALUE,...")]
    resource: Vec<String>,
}

impl Values {
    pub(super) fn document(self) -> anyhow::Result<Value> {
        let mut by_policy: BTreeMap<&str, [Vec<Value>; 2]> = BTreeMap::new();
        for (is_rule, text) in self
            .rule
            .iter()
            .map(|text| (true, text))
            .chain(self.resource.iter().map(|text| (false, text)))
        {
            let (policy, rest) = text.split_once(',').unwrap_or((text, ""));
            let [rules, resources] = by_policy.entry(policy).or_default();
            if is_rule { rules } else { resources }.push(named(rest, "values")?);
        }
        let policies = by_policy
            .iter()
            .map(|(name, [rules, resources])| filled(json!({ "name": name, "rules": rules, "resources": resources })));
        let namespaces = self
            .ns_selector
            .iter()
            .map(|text| named(text, "labels"))
            .collect::<anyhow::Result<Vec<_>>>()?;
        Ok(filled(json!({
            "apiVersion": API_VERSION,
            "kind": "Values",
            "globalValues": Value::object(self.global),
            "namespaceSelector": namespaces,
            "policies": Value::array(policies),
        })))
    }
}

/// Reads `NAME,KEY=VALUE,...`.
fn named(text: &str, field: &str) -> anyhow::Result<Value> {
    let Some((name, pairs)) = text.split_once(',') else {
        bail!("expected NAME=VALUE after {text:?}")
    };
    let pairs = pairs
        .split(',')
        .map(pair)
        .collect::<Result<Vec<_>, _>>()
        .map_err(Error::msg)?;
    Ok(Value::object([("name", name.into()), (field, Value::object(pairs))]))
}
