//! The policies whose webhooks the API server refuses, and what is registered for each instead.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use pintle_policy::{Id, Policy};
use pintle_value::Str;

use super::webhook::Rule;
use crate::route::WebhookType;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fallback {
    /// The webhook goes without the policy's conditions, which a CEL policy evaluates for itself too.
    DropConditions,
    /// A plain webhook covers the policy's kinds, and gives `error` for whatever the policy matches.
    FailClosed,
    /// The plain webhook is refused too, so it covers only those resources that the API server accepts one by one.
    FailClosedInPart,
}

struct Refusal {
    policy: Arc<Policy>,
    fallback: Fallback,
    rejection: String,
    /// What [`Fallback::FailClosedInPart`] covers.
    parts: Vec<(WebhookType, Rule)>,
}

impl Refusal {
    /// `None` if the policy is enforced all the same.
    fn message(&self) -> Option<String> {
        let effect = match self.fallback {
            Fallback::DropConditions => return None,
            Fallback::FailClosed => "what it matches gets an error, under its failure policy".into(),
            Fallback::FailClosedInPart if self.parts.is_empty() => "it is not enforced".into(),
            Fallback::FailClosedInPart => {
                let resources = self.parts.iter().flat_map(|(_, rule)| &rule.resources);
                let resources: BTreeSet<_> = resources.map(Str::as_str).collect();
                let resources = Vec::from_iter(resources).join(", ");
                format!("it is enforced only for {resources}, which get an error under its failure policy")
            }
        };
        Some(format!(
            "the API server refuses the policy's webhook, so {effect}: {}",
            self.rejection
        ))
    }
}

#[derive(Default)]
pub(super) struct Refusals(BTreeMap<Id, Refusal>);

impl Refusals {
    pub(super) fn fallback(&self, policy: &Policy) -> Option<Fallback> {
        self.0.get(&policy.id).map(|refusal| refusal.fallback)
    }

    pub(super) fn insert(&mut self, policy: &Arc<Policy>, fallback: Fallback, rejection: &str) {
        let refusal = Refusal {
            policy: policy.clone(),
            fallback,
            rejection: rejection.into(),
            parts: Vec::new(),
        };
        self.0.insert(policy.id.clone(), refusal);
    }

    /// The rules to use in place of the policy's own, if those are refused.
    pub(super) fn parts(&self, policy: &Policy, webhook_type: WebhookType) -> Option<Vec<Rule>> {
        let refusal = self
            .0
            .get(&policy.id)
            .filter(|refusal| refusal.fallback == Fallback::FailClosedInPart)?;
        Some(
            refusal
                .parts
                .iter()
                .filter(|(of, _)| *of == webhook_type)
                .map(|(_, rule)| rule.clone())
                .collect(),
        )
    }

    pub(super) fn set_parts(&mut self, policy: &Policy, parts: &[(WebhookType, Rule)]) {
        if let Some(refusal) = self.0.get_mut(&policy.id) {
            refusal.parts = parts.to_vec();
        }
    }

    /// What each policy's status is to say.
    pub(super) fn faults(&self) -> BTreeMap<Id, String> {
        self.0
            .iter()
            .filter_map(|(id, refusal)| Some((id.clone(), refusal.message()?)))
            .collect()
    }

    /// Forgets the policies that have changed or gone.
    pub(super) fn retain(&mut self, policies: &[Arc<Policy>]) {
        self.0
            .retain(|_, refusal| policies.iter().any(|policy| Arc::ptr_eq(policy, &refusal.policy)));
    }

    pub(super) fn policies(&self) -> Vec<Arc<Policy>> {
        self.0.values().map(|refusal| refusal.policy.clone()).collect()
    }

    pub(super) fn remove(&mut self, policy: &Policy) {
        self.0.remove(&policy.id);
    }
}
