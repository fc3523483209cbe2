//! Policies whose webhooks the API server refuses. All policies share a configuration, so those at fault are found by
//! dry runs and given a webhook that it does take.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use pintle_cluster::{Client, Error};
use pintle_engine::world::ApiPath;
use pintle_policy::{Id, Policy};
use pintle_value::Str;

use super::hook::{Endpoint, Hook, Rule};
use super::resources::Planner;
use super::{api, resource_configuration};
use crate::route::Stage;

/// A dry run does not meet etcd's limit of 1.5 MiB. Policies' own webhooks get this much of it, and the rest is room
/// for those that stand in for them.
const MAX_BYTES: usize = 1 << 20;
const MAX_BYTES_WITH_REMEDIES: usize = 1400 << 10;
/// Each of a policy's resources costs a dry run, while other policies wait.
const MAX_PARTS: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Remedy {
    /// The webhook goes without the policy's conditions, which a CEL policy evaluates for itself too.
    DropConditions,
    /// A webhook with nothing of the policy's own but its kinds gives `error` for whatever the policy matches.
    FailClosed,
    /// Not even that is taken whole. It covers those of the policy's resources that are taken one by one.
    FailClosedInPart,
}

struct Refusal {
    policy: Arc<Policy>,
    remedy: Remedy,
    objection: String,
    /// What [`Remedy::FailClosedInPart`] covers.
    parts: Vec<(Stage, Rule)>,
}

#[derive(Default)]
pub(super) struct Refusals(BTreeMap<Id, Refusal>);

impl Refusals {
    pub(super) fn remedy(&self, policy: &Policy) -> Option<Remedy> {
        self.0.get(&policy.id).map(|refusal| refusal.remedy)
    }

    pub(super) fn insert(&mut self, policy: &Arc<Policy>, remedy: Remedy, objection: &str) {
        let refusal = Refusal {
            policy: policy.clone(),
            remedy,
            objection: objection.into(),
            parts: Vec::new(),
        };
        self.0.insert(policy.id.clone(), refusal);
    }

    /// The rules to use in place of the policy's own, if those are refused.
    pub(super) fn parts(&self, policy: &Policy, stage: Stage) -> Option<Vec<Rule>> {
        let refusal = self
            .0
            .get(&policy.id)
            .filter(|refusal| refusal.remedy == Remedy::FailClosedInPart)?;
        Some(
            refusal
                .parts
                .iter()
                .filter(|(of, _)| *of == stage)
                .map(|(_, rule)| rule.clone())
                .collect(),
        )
    }

    fn parts_mut(&mut self, policy: &Policy) -> Option<&mut Vec<(Stage, Rule)>> {
        self.0.get_mut(&policy.id).map(|refusal| &mut refusal.parts)
    }

    /// What each policy's status is to say.
    pub(super) fn faults(&self) -> BTreeMap<Id, String> {
        let fault = |(
            id,
            Refusal {
                remedy,
                objection,
                parts,
                ..
            },
        ): (&Id, &Refusal)| {
            let effect = match remedy {
                Remedy::DropConditions => return None,
                Remedy::FailClosed => "what it matches gets an error, under its failure policy".into(),
                Remedy::FailClosedInPart if parts.is_empty() => "it is not enforced".into(),
                Remedy::FailClosedInPart => {
                    let resources: BTreeSet<_> = parts
                        .iter()
                        .flat_map(|(_, rule)| &rule.resources)
                        .map(Str::as_str)
                        .collect();
                    let resources = Vec::from_iter(resources).join(", ");
                    format!("it is enforced only for {resources}, which get an error under its failure policy")
                }
            };
            Some((
                id.clone(),
                format!("the API server refuses the policy's webhook, so {effect}: {objection}"),
            ))
        };
        self.0.iter().filter_map(fault).collect()
    }

    /// Forgets the policies that have changed or gone.
    pub(super) fn retain(&mut self, policies: &[Arc<Policy>]) {
        self.0
            .retain(|_, refusal| policies.iter().any(|policy| Arc::ptr_eq(policy, &refusal.policy)));
    }

    /// Forgets the policies that the API server would now take, as when an admission policy of its own has gone.
    pub(super) async fn review(&mut self, trial: &Trial<'_>) {
        for policy in self
            .0
            .values()
            .map(|refusal| refusal.policy.clone())
            .collect::<Vec<_>>()
        {
            if trial
                .policies(std::slice::from_ref(&policy), &Self::default(), MAX_BYTES)
                .await
                == Ok(None)
            {
                self.0.remove(&policy.id);
            }
        }
    }

    /// Gives whether it found a policy at fault. Halves of the list are added in turn to those that were taken, so
    /// policies that are refused only together are found too. Tenants' policies and large ones come last, and so are
    /// the ones that give way.
    pub(super) async fn search(&mut self, policies: &[Arc<Policy>], trial: &Trial<'_>) -> Result<bool, Error> {
        if trial.control().await?.is_some() {
            return Ok(false);
        }
        let (mut taken, mut untried): (Vec<_>, Vec<_>) = policies
            .iter()
            .cloned()
            .partition(|policy| self.remedy(policy).is_some());
        untried.sort_by_cached_key(|policy| (policy.id.kind.namespaced, policy.size()));
        let (mut groups, mut found) = (vec![untried.as_slice()], false);
        while let Some(group) = groups.pop() {
            let together = [taken.as_slice(), group].concat();
            match (trial.policies(&together, self, MAX_BYTES).await?, group) {
                (None, _) | (_, []) => taken = together,
                (Some(_), [policy]) => {
                    found |= self.find_remedy(policy, &together, trial).await?;
                    taken = together;
                }
                (Some(_), _) => {
                    let (first, second) = group.split_at(group.len() / 2);
                    groups.extend([second, first]);
                }
            }
        }
        Ok(found)
    }

    async fn find_remedy(
        &mut self,
        policy: &Arc<Policy>,
        all: &[Arc<Policy>],
        trial: &Trial<'_>,
    ) -> Result<bool, Error> {
        // A server that is in trouble refuses everything for a while, and that is no policy's fault.
        if trial.control().await?.is_some() {
            return Ok(false);
        }
        let adds_webhook = Stage::ALL.iter().any(|stage| {
            trial
                .planner
                .hooks(std::slice::from_ref(policy), self, *stage)
                .iter()
                .any(|hook| !hook.is_shared())
        });
        let limit = if adds_webhook {
            MAX_BYTES
        } else {
            MAX_BYTES_WITH_REMEDIES
        };
        let Some(objection) = trial.policies(all, self, limit).await? else {
            return Ok(false);
        };
        if trial.control().await?.is_some() {
            return Ok(false);
        }
        tracing::warn!(policy = %policy.id, objection, "the API server refuses a policy's webhook");
        let evaluates_conditions = !policy.id.kind.is_classic();
        for remedy in evaluates_conditions
            .then_some(Remedy::DropConditions)
            .into_iter()
            .chain([Remedy::FailClosed])
        {
            self.insert(policy, remedy, &objection);
            if trial.policies(all, self, MAX_BYTES_WITH_REMEDIES).await?.is_none() {
                return Ok(true);
            }
        }
        let stand_ins = Stage::ALL.map(|stage| (stage, trial.planner.hooks(std::slice::from_ref(policy), self, stage)));
        self.insert(policy, Remedy::FailClosedInPart, &objection);
        for (stage, hooks) in stand_ins {
            let parts: Vec<_> = hooks
                .iter()
                .flat_map(|hook| &hook.rules)
                .flat_map(Rule::split)
                .collect();
            for part in parts.into_iter().take(MAX_PARTS) {
                self.parts_mut(policy)
                    .into_iter()
                    .for_each(|parts| parts.push((stage, part.clone())));
                if trial.policies(all, self, MAX_BYTES_WITH_REMEDIES).await?.is_some() {
                    self.parts_mut(policy).and_then(Vec::pop);
                }
            }
        }
        Ok(true)
    }
}

/// Asks the API server what it finds wrong with webhooks. Writes nothing.
pub(super) struct Trial<'a> {
    pub(super) client: Client,
    pub(super) planner: &'a Planner<'a>,
    pub(super) endpoint: &'a Endpoint<'a>,
}

impl Trial<'_> {
    /// With the ConfigMap's settings, and nothing of any policy's.
    pub(super) async fn control(&self) -> Result<Option<String>, Error> {
        self.hooks(Stage::Validate, &[self.planner.control()], MAX_BYTES).await
    }

    pub(super) async fn policy(&self, policy: &Arc<Policy>) -> Result<Option<String>, Error> {
        self.policies(std::slice::from_ref(policy), &Refusals::default(), MAX_BYTES)
            .await
    }

    async fn policies(&self, all: &[Arc<Policy>], refusals: &Refusals, limit: usize) -> Result<Option<String>, Error> {
        for stage in Stage::ALL {
            if let Some(objection) = self
                .hooks(stage, &self.planner.hooks(all, refusals, stage), limit)
                .await?
            {
                return Ok(Some(objection));
            }
        }
        Ok(None)
    }

    async fn hooks(&self, stage: Stage, hooks: &[Hook], limit: usize) -> Result<Option<String>, Error> {
        if hooks.is_empty() {
            return Ok(None);
        }
        // Under its real name, as an admission policy on configurations would see it.
        let configuration = self
            .endpoint
            .configuration(&resource_configuration(stage), stage, hooks);
        if configuration.to_string().len() > limit {
            return Ok(Some(format!(
                "with it the {} is too large to be stored",
                stage.configuration_kind()
            )));
        }
        let path = ApiPath::of(&api(stage), "", "")?.with("dryRun", "All");
        match self.client.call(&path, Some(&configuration), usize::MAX).await {
            // The server says so only once it has validated and admitted the configuration.
            Err(error) if error.is_already_exists() => Ok(None),
            // An admission webhook can refuse with any code. A server in trouble fails the control too.
            Err(error) if error.code().is_some() => Ok(Some(error.to_string())),
            other => other.map(|_| None),
        }
    }
}
