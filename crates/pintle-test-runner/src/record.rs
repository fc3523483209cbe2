//! Writes down the results that policies give today, as the `results` of a test.

use std::collections::{BTreeMap, HashMap};

use anyhow::{bail, ensure};
use pintle_api::cli::Test;
use pintle_engine::Status;
use pintle_files::{Diagnostics, Finder, Policies};
use pintle_offline::OfflineCluster;
use pintle_policy::{Phase, Policy, PolicySet, Rule};
use pintle_value::{Str, Value, json};

use crate::environment;
use crate::input::{self, Input};

/// A rule as a test names it. The rule's name is empty in the kinds that have no named rules.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct RuleName {
    policy: Str,
    rule: Str,
}

impl RuleName {
    fn new(policy: &Policy, rule: &Rule) -> Self {
        let rule = if policy.id.kind.has_named_rules() {
            rule.written_name()
        } else {
            ""
        };
        Self {
            policy: policy.id.key(),
            rule: rule.into(),
        }
    }
}

/// Runs a test's policies on its resources, and gives one expectation for each rule, kind and result.
///
/// Gives nothing if a file has an error, which is then in `found`. Fails if a rule cannot be evaluated, because a test
/// that expected that error would pass without checking the rule.
pub fn record(test: &Test, finder: &Finder, found: &mut Diagnostics) -> anyhow::Result<Vec<Value>> {
    let mut offline = environment::load(test, finder, found);
    let inputs = input::read(test, finder, &mut offline, found);
    let documents = finder.objects(&test.policies, found);
    let policies = Policies::compile(&documents, &[], found);
    if found.errors() > 0 {
        return Ok(Vec::new());
    }

    let mut groups: BTreeMap<(RuleName, &str, Status), Vec<&Value>> = BTreeMap::new();
    let mut name_counts: HashMap<String, usize> = HashMap::new();
    for resource in inputs.iter().filter_map(Input::resource) {
        *name_counts.entry(full_name(resource)).or_default() += 1;
        if !resource.namespace().is_empty() {
            // A cluster-scoped object is named without a namespace, which also selects namespaced ones of its name.
            *name_counts.entry(resource.name().to_owned()).or_default() += 1;
        }
        for (rule, status) in results(resource, &policies.set, &offline)? {
            groups
                .entry((rule, resource.kind(), status))
                .or_default()
                .push(resource);
        }
    }
    ensure!(
        !groups.is_empty(),
        "no rule applies to these resources, so there is nothing to record"
    );

    let is_unique = |resource: &&Value| name_counts.get(&full_name(resource)) == Some(&1);
    let expectations = groups.iter().map(|((name, kind, status), resources)| {
        let mut expectation = json!({ "policy": name.policy });
        if !name.rule.is_empty() {
            expectation.set(&["rule"], name.rule.as_str());
        }
        expectation.set(&["kind"], *kind);
        // A name in `resources` selects every resource of that name, whatever its kind.
        if resources.iter().all(is_unique) {
            expectation.set(&["resources"], Value::array(resources.iter().copied().map(full_name)));
        } else {
            expectation.set(&["resourceSpecs"], Value::array(resources.iter().copied().map(spec)));
        }
        expectation.set(&["result"], status.as_str());
        expectation
    });
    Ok(expectations.collect())
}

/// The result of each rule for the resource's kind. One that leaves the resource out gives `skip`.
///
/// Rules that mutate existing objects are left out, since their results are about targets.
fn results(
    resource: &Value,
    policies: &PolicySet,
    offline: &OfflineCluster,
) -> anyhow::Result<BTreeMap<RuleName, Status>> {
    let is_recorded = |rule: &Rule| rule.action.phase() != Phase::MutateExisting;
    let label = format!("{} {}", resource.kind(), full_name(resource));
    let mut results = BTreeMap::new();
    let object_results = offline.evaluate_object(policies, resource, None);
    for outcome in object_results.outcomes().filter(|outcome| is_recorded(&outcome.rule)) {
        let policy = &outcome.policy.id;
        let status = outcome.reported();
        if status == Status::Error {
            bail!("{policy} cannot be evaluated for {label}: {}", outcome.verdict.message);
        }
        let earlier = results.insert(RuleName::new(&outcome.policy, &outcome.rule), status);
        ensure!(
            earlier.is_none_or(|earlier| earlier == status),
            "{label} has two results under the name of {policy}, which a test cannot tell apart"
        );
    }
    let api = offline.types.of(&resource.gvk());
    for entry in policies.entries() {
        if is_recorded(&entry.rule) && entry.coverage.iter().any(|coverage| coverage.types.matches(&api)) {
            results
                .entry(RuleName::new(&entry.policy, &entry.rule))
                .or_insert(Status::Skip);
        }
    }
    Ok(results)
}

fn full_name(resource: &Value) -> String {
    match resource.namespace() {
        "" => resource.name().to_owned(),
        namespace => format!("{namespace}/{}", resource.name()),
    }
}

fn spec(resource: &Value) -> Value {
    let gvk = resource.gvk();
    let fields = [
        ("group", gvk.group.as_str()),
        ("version", gvk.version.as_str()),
        ("kind", resource.kind()),
        ("namespace", resource.namespace()),
        ("name", resource.name()),
    ];
    Value::object(fields.into_iter().filter(|(_, text)| !text.is_empty()))
}
