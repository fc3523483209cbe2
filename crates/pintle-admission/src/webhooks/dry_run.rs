//! Finds by dry runs the policies whose webhooks the API server refuses, and a fallback for each that it accepts.
//!
//! All policies share a configuration, so one refused webhook would otherwise hold up every other.

use std::sync::Arc;

use pintle_cluster::{Client, Cluster, Error};
use pintle_engine::world::ApiPath;
use pintle_policy::Policy;

use super::exclusions::Exclusions;
use super::planner::{Planner, served};
use super::refusals::{Fallback, Refusals};
use super::webhook::{Endpoint, Rule, Webhook};
use crate::configurations::{api, resource_configuration};
use crate::options::Options;
use crate::route::WebhookType;

/// A dry run does not meet etcd's limit of 1.5 MiB. Policies' own webhooks get this much of it, and the rest is room
/// for those that stand in for them.
const MAX_BYTES: usize = 1 << 20;
const MAX_BYTES_WITH_FALLBACKS: usize = 1400 << 10;
/// Each of a policy's resources costs a dry run, while other policies wait.
const MAX_PARTS: usize = 64;

/// Why the API server would refuse the webhooks of a policy. Writes nothing.
pub(crate) async fn rejection(
    cluster: &Cluster,
    options: &Options,
    policy: &Arc<Policy>,
) -> Result<Option<String>, Error> {
    let served = served(cluster);
    let endpoint = Endpoint::new(options, "trial");
    // A ConfigMap that the API server refuses by itself is no policy's fault.
    for exclusions in [Exclusions::of(&cluster.config()), Exclusions::default()] {
        let planner = Planner {
            options,
            exclusions: &exclusions,
            served: &served,
        };
        let dry_run = DryRun {
            client: cluster.client().unthrottled(),
            planner: &planner,
            endpoint: &endpoint,
        };
        if dry_run.control().await?.is_none() {
            return dry_run.policy(policy).await;
        }
    }
    Ok(None)
}

/// Asks the API server what it finds wrong with webhooks. Writes nothing.
pub(super) struct DryRun<'a> {
    pub(super) client: Client,
    pub(super) planner: &'a Planner<'a>,
    pub(super) endpoint: &'a Endpoint<'a>,
}

impl DryRun<'_> {
    /// Tries a webhook that has the ConfigMap's settings and nothing from any policy. Gives the rejection, if any.
    pub(super) async fn control(&self) -> Result<Option<String>, Error> {
        self.hooks(WebhookType::Validate, &[self.planner.control()], MAX_BYTES)
            .await
    }

    pub(super) async fn policy(&self, policy: &Arc<Policy>) -> Result<Option<String>, Error> {
        self.policies(std::slice::from_ref(policy), &Refusals::default(), MAX_BYTES)
            .await
    }

    /// Forgets the policies that the API server would now accept, as when an admission policy of its own has gone.
    pub(super) async fn retry(&self, refusals: &mut Refusals) {
        for policy in refusals.policies() {
            if self.policy(&policy).await == Ok(None) {
                refusals.remove(&policy);
            }
        }
    }

    /// Gives whether it found a policy at fault. Halves of the list are added in turn to those that were accepted, so
    /// policies that are refused only together are found too. Namespaced and large policies are added last, so those
    /// are the ones that get a fallback.
    pub(super) async fn find_refused(&self, policies: &[Arc<Policy>], refusals: &mut Refusals) -> Result<bool, Error> {
        if self.control().await?.is_some() {
            return Ok(false);
        }
        let (mut accepted, mut untried): (Vec<_>, Vec<_>) = policies
            .iter()
            .cloned()
            .partition(|policy| refusals.fallback(policy).is_some());
        untried.sort_by_cached_key(|policy| (policy.id.kind.namespaced, policy.size()));
        let mut groups = vec![untried.as_slice()];
        let mut found = false;
        while let Some(group) = groups.pop() {
            let together = [accepted.as_slice(), group].concat();
            match (self.policies(&together, refusals, MAX_BYTES).await?, group) {
                (None, _) | (_, []) => accepted = together,
                (Some(_), [policy]) => {
                    found |= self.find_fallback(policy, &together, refusals).await?;
                    accepted = together;
                }
                (Some(_), _) => {
                    let (first, second) = group.split_at(group.len() / 2);
                    groups.extend([second, first]);
                }
            }
        }
        Ok(found)
    }

    /// Gives whether `policy`, which is among `all`, needs one.
    async fn find_fallback(
        &self,
        policy: &Arc<Policy>,
        all: &[Arc<Policy>],
        refusals: &mut Refusals,
    ) -> Result<bool, Error> {
        // A server that is in trouble refuses everything for a while, and that is no policy's fault.
        if self.control().await?.is_some() {
            return Ok(false);
        }
        let own_hooks = |refusals: &Refusals, webhook_type| {
            self.planner.hooks(std::slice::from_ref(policy), refusals, webhook_type)
        };
        let adds_webhook = WebhookType::ALL
            .iter()
            .any(|webhook_type| own_hooks(refusals, *webhook_type).iter().any(|hook| !hook.is_shared()));
        let limit = if adds_webhook {
            MAX_BYTES
        } else {
            MAX_BYTES_WITH_FALLBACKS
        };
        let Some(rejection) = self.policies(all, refusals, limit).await? else {
            return Ok(false);
        };
        if self.control().await?.is_some() {
            return Ok(false);
        }
        tracing::warn!(policy = %policy.id, objection = rejection, "the API server refuses a policy's webhook");
        let fallbacks: &[Fallback] = if policy.id.kind.evaluates_webhook_conditions() {
            &[Fallback::DropConditions, Fallback::FailClosed]
        } else {
            &[Fallback::FailClosed]
        };
        for fallback in fallbacks {
            refusals.insert(policy, *fallback, &rejection);
            if self.policies(all, refusals, MAX_BYTES_WITH_FALLBACKS).await?.is_none() {
                return Ok(true);
            }
        }
        let plain_hooks = WebhookType::ALL.map(|webhook_type| (webhook_type, own_hooks(refusals, webhook_type)));
        refusals.insert(policy, Fallback::FailClosedInPart, &rejection);
        let mut accepted = Vec::new();
        for (webhook_type, hooks) in plain_hooks {
            let parts: Vec<_> = hooks
                .iter()
                .flat_map(|hook| &hook.rules)
                .flat_map(Rule::split)
                .collect();
            for part in parts.into_iter().take(MAX_PARTS) {
                accepted.push((webhook_type, part));
                refusals.set_parts(policy, &accepted);
                if self.policies(all, refusals, MAX_BYTES_WITH_FALLBACKS).await?.is_some() {
                    accepted.pop();
                    refusals.set_parts(policy, &accepted);
                }
            }
        }
        Ok(true)
    }

    async fn policies(&self, all: &[Arc<Policy>], refusals: &Refusals, limit: usize) -> Result<Option<String>, Error> {
        for webhook_type in WebhookType::ALL {
            if let Some(rejection) = self
                .hooks(webhook_type, &self.planner.hooks(all, refusals, webhook_type), limit)
                .await?
            {
                return Ok(Some(rejection));
            }
        }
        Ok(None)
    }

    async fn hooks(&self, webhook_type: WebhookType, hooks: &[Webhook], limit: usize) -> Result<Option<String>, Error> {
        if hooks.is_empty() {
            return Ok(None);
        }
        // Under its real name, as an admission policy on configurations would see it.
        let configuration = self
            .endpoint
            .configuration(&resource_configuration(webhook_type), webhook_type, hooks);
        if configuration.to_string().len() > limit {
            return Ok(Some(format!(
                "with it the {} is too large to be stored",
                webhook_type.configuration_kind()
            )));
        }
        let path = ApiPath::of(&api(webhook_type), "", "")?.with("dryRun", "All");
        match self.client.call(&path, Some(&configuration), usize::MAX).await {
            // The server says so only once it has validated and admitted the configuration.
            Err(error) if error.is_already_exists() => Ok(None),
            // An admission webhook can refuse with any code. A server in trouble fails the control too.
            Err(error) if error.code().is_some() => Ok(Some(error.to_string())),
            other => other.map(|_| None),
        }
    }
}
