//! Webhook configurations that cover what the policies match, written only when they differ.

mod checks;
mod hook;
mod keeper;
mod refusals;
mod resources;
mod rules;
mod store;
mod tenants;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

use hook::Endpoint;
pub(crate) use hook::MANAGED_BY;
pub use hook::Owner;
pub(crate) use keeper::Keeper;
use pintle_api::meta::StrMap;
use pintle_cluster::{Cluster, Error};
use pintle_policy::matcher::ApiType;
use pintle_policy::{Id, Policy, PolicySet};
use refusals::Trial;
use resources::{Exclusions, Planner};
pub(crate) use rules::{resource_rules, usual_plural};

use crate::Options;
use crate::route::{Check, Stage};

pub(crate) fn api(stage: Stage) -> ApiType {
    let kind = stage.configuration_kind();
    ApiType::new(
        "admissionregistration.k8s.io/v1",
        kind,
        &format!("{}s", kind.to_lowercase()),
        false,
    )
}

fn configuration_name(subject: &str, stage: Stage) -> String {
    format!(
        "kyverno-{subject}-{}-webhook-cfg",
        if stage == Stage::Mutate {
            "mutating"
        } else {
            "validating"
        }
    )
}

pub(crate) fn resource_configuration(stage: Stage) -> String {
    configuration_name("resource", stage)
}

/// Whether either role keeps a configuration of this name.
pub(crate) fn is_ours(name: &str, stage: Stage) -> bool {
    let checks = Check::ALL
        .into_iter()
        .filter(|check| check.stage() == stage)
        .map(checks::subject);
    checks
        .chain(["resource"])
        .any(|subject| configuration_name(subject, stage) == name)
}

pub(crate) fn served(cluster: &Cluster) -> Vec<ApiType> {
    cluster
        .discovery()
        .served()
        .iter()
        .map(|served| served.api.clone())
        .collect()
}

/// Why the API server would refuse the webhooks of a policy. Writes nothing.
pub(crate) async fn objection(
    cluster: &Cluster,
    options: &Options,
    policy: &Arc<Policy>,
) -> Result<Option<String>, Error> {
    let (served, none) = (served(cluster), StrMap::new());
    let endpoint = Endpoint {
        options,
        service: "trial",
        authority: &[],
        token: None,
        labels: &none,
        annotations: &none,
    };
    // A ConfigMap that the API server refuses by itself is no policy's fault.
    for exclusions in [Exclusions::of(&cluster.config()), Exclusions::default()] {
        let planner = Planner {
            options,
            exclusions: &exclusions,
            served: &served,
        };
        let trial = Trial {
            client: cluster.client().unthrottled(),
            planner: &planner,
            endpoint: &endpoint,
        };
        if trial.control().await?.is_none() {
            return trial.policy(policy).await;
        }
    }
    Ok(None)
}

/// The policies that the API server now sends us requests for.
#[derive(Clone, Default)]
pub(crate) struct Registered {
    pub(crate) set: Arc<PolicySet>,
    /// Those among them whose own webhooks it refuses, with what follows and why.
    pub(crate) refused: BTreeMap<Id, String>,
}
