//! Many policies and resources in one run, since a peer may take far longer to start than to evaluate.

use std::collections::HashSet;

use anyhow::Result;
use pintle_value::{Value, json};

use super::cli::{ApplyOutput, Cli, PolicyResult};
use super::generate::items_mut;

/// A policy with its exception, which may be null.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Case {
    pub(super) policy: Value,
    pub(super) exception: Value,
}

/// Cases, each with the resources to try it on.
pub(super) type Batch = Vec<(Case, Vec<Value>)>;

#[derive(Clone, Debug)]
pub(super) struct Difference {
    pub(super) case: Case,
    pub(super) resource: Value,
    pub(super) ours: PolicyResult,
    pub(super) peer: PolicyResult,
}

#[derive(Default)]
pub(super) struct Comparison {
    /// For how many pairs of a policy and a resource either CLI gave a result.
    pub(super) answered: usize,
    /// In the order of the batch.
    pub(super) differences: Vec<Difference>,
}

pub(super) struct CliPair {
    pub(super) ours: Cli,
    pub(super) peer: Cli,
}

impl Case {
    pub(super) fn documents(&self) -> impl Iterator<Item = &Value> {
        [&self.policy, &self.exception]
            .into_iter()
            .filter(|document| !document.is_null())
    }

    pub(super) fn mutates(&self) -> bool {
        self.policy.kind() == "MutatingPolicy"
            || self.policy["spec"]["rules"]
                .items()
                .iter()
                .any(|rule| !rule["mutate"].is_null())
    }

    /// The case under a name of its own. One that mutates is also confined to a namespace of that name, so that it does
    /// not see what the others have done.
    fn named(&self, name: &str) -> Self {
        let Self {
            mut policy,
            mut exception,
        } = self.clone();
        policy.set(&["metadata", "name"], name);
        if !exception.is_null() {
            exception.set(&["metadata", "name"], name);
            items_mut(&mut exception, &["spec", "exceptions"]).for_each(|it| it.set(&["policyName"], name));
            items_mut(&mut exception, &["spec", "policyRefs"]).for_each(|it| it.set(&["name"], name));
        }
        if policy.kind() == "MutatingPolicy" {
            let own = json!({"name": "own", "expression": format!("request.namespace == '{name}'")});
            let conditions = Value::array(policy["spec"]["matchConditions"].items().iter().chain([&own]));
            policy.set(&["spec", "matchConditions"], conditions);
        } else if self.mutates() {
            for filter in items_mut(&mut policy, &["spec", "rules"]).flat_map(|it| items_mut(it, &["match", "any"])) {
                filter.set(&["resources", "namespaces"], Value::array([name]));
            }
        }
        Self { policy, exception }
    }
}

impl CliPair {
    pub(super) fn compare(&self, batch: &[(Case, Vec<Value>)]) -> Result<Comparison> {
        let mut cases = Vec::new();
        let mut resources = Vec::new();
        let mut identities = HashSet::new();
        let mut pairs = Vec::new();
        for (index, (case, case_resources)) in batch.iter().enumerate() {
            let name = format!("p{index}");
            cases.push(case.named(&name));
            for resource in case_resources {
                let mut placed = resource.clone();
                if case.mutates() {
                    placed.set(&["metadata", "namespace"], name.as_str());
                }
                let identity = super::cli::identity(&placed);
                if identities.insert(identity.clone()) {
                    resources.push(placed);
                }
                pairs.push((case, resource, name.clone(), identity));
            }
        }
        let ours = self.ours.apply(&cases, &resources)?;
        let peer = self.peer.apply(&cases, &resources)?;
        // One policy can make a CLI crash, or give up on all of them.
        if (ours.is_none() || peer.is_none()) && batch.len() > 1 {
            let (left, right) = batch.split_at(batch.len() / 2);
            let (mut left, right) = (self.compare(left)?, self.compare(right)?);
            left.answered += right.answered;
            left.differences.extend(right.differences);
            return Ok(left);
        }
        let mut comparison = Comparison::default();
        for (case, resource, policy, identity) in pairs {
            let answer =
                |all: &Option<ApplyOutput>| all.as_ref().map(|it| it.of(&policy, &identity)).unwrap_or_default();
            let ours = answer(&ours);
            let peer = answer(&peer);
            comparison.answered += usize::from(!ours.results.is_empty() || !peer.results.is_empty());
            if !ours.agrees_with(&peer) {
                comparison.differences.push(Difference {
                    case: case.clone(),
                    resource: resource.clone(),
                    ours,
                    peer,
                });
            }
        }
        Ok(comparison)
    }
}
