//! The files that `apply` and `test` read.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Error, bail};
use pintle_files::{Diagnostics, Finder};
use pintle_value::{Value, json};

use super::without_empty_fields;
use crate::commands::flags::pair;
use crate::output::diagnostics;

const API_VERSION: &str = "cli.kyverno.io/v1alpha1";
const RESULT: &str = "POLICY,RULE,RESOURCE,NAMESPACE,KIND[,PATCHED[,GENERATED[,SOURCE]]]";

const TEST_EXAMPLES: &str = "Examples:
  pintle create test -p policy.yaml -r resources.yaml --record -o kyverno-test.yaml
  pintle create test -p policy.yaml -r pod.yaml --pass pin-image,no-latest,web,shop,Pod";

/// Write a Test
///
/// Paths are written as they are given, so they must be relative to the test's own folder.
#[derive(clap::Args)]
#[command(after_help = TEST_EXAMPLES)]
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
    /// Run the policies on the resources, and expect the results that they give now
    #[arg(long, requires_all = ["policy", "resource"], conflicts_with_all = ["pass", "fail", "skip"])]
    record: bool,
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
    /// `file` is where the test will be saved, unless it goes to standard output.
    pub(super) fn document(self, file: Option<&Path>) -> anyhow::Result<Value> {
        let mut test = without_empty_fields(json!({
            "apiVersion": API_VERSION,
            "kind": "Test",
            "metadata": { "name": self.name },
            "policies": self.policy,
            "resources": self.resource,
            "variables": self.values,
        }));
        let results = if self.record {
            recorded_results(&test, file)?
        } else {
            self.given_results()?
        };
        test.set(&["results"], results);
        Ok(without_empty_fields(test))
    }

    fn given_results(&self) -> anyhow::Result<Vec<Value>> {
        let mut results = Vec::new();
        for (status, texts) in [("pass", &self.pass), ("fail", &self.fail), ("skip", &self.skip)] {
            for text in texts {
                results.push(result(status, text)?);
            }
        }
        Ok(results)
    }
}

fn recorded_results(test: &Value, file: Option<&Path>) -> anyhow::Result<Vec<Value>> {
    let finder = file.and_then(Path::parent).map(Finder::within).unwrap_or_default();
    let mut found = Diagnostics::default();
    let results = pintle_test_runner::record(&json::from_value(test)?, &finder, &mut found);
    diagnostics::check(&found)?;
    results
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
    let mut result = without_empty_fields(
        json!({ "policy": policy, "rule": rule, "kind": kind, "resources": [resource], "result": status }),
    );
    let fields = ["patchedResources", "generatedResource", "cloneSourceResource"]
        .into_iter()
        .zip(files);
    for (field, file) in fields.filter(|(_, file)| !file.is_empty()) {
        result.set(&[field], *file);
    }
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
        let user = without_empty_fields(json!({ "username": self.username, "groups": self.group }));
        without_empty_fields(json!({
            "apiVersion": API_VERSION,
            "kind": "UserInfo",
            "roles": self.role,
            "clusterRoles": self.cluster_role,
            "userInfo": user,
        }))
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

#[derive(Default)]
struct PolicyValues {
    rules: Vec<Value>,
    resources: Vec<Value>,
}

impl Values {
    pub(super) fn document(self) -> anyhow::Result<Value> {
        let mut by_policy: BTreeMap<&str, PolicyValues> = BTreeMap::new();
        for text in &self.rule {
            let (policy, rest) = text.split_once(',').unwrap_or((text, ""));
            by_policy.entry(policy).or_default().rules.push(named(rest, "values")?);
        }
        for text in &self.resource {
            let (policy, rest) = text.split_once(',').unwrap_or((text, ""));
            by_policy
                .entry(policy)
                .or_default()
                .resources
                .push(named(rest, "values")?);
        }
        let policies = by_policy.iter().map(|(name, PolicyValues { rules, resources })| {
            without_empty_fields(json!({ "name": name, "rules": rules, "resources": resources }))
        });
        let namespaces = self
            .ns_selector
            .iter()
            .map(|text| named(text, "labels"))
            .collect::<anyhow::Result<Vec<_>>>()?;
        Ok(without_empty_fields(json!({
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
