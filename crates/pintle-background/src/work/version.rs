//! Which resource version of an updated trigger a classic rule sees.
//!
//! Kyverno shows the one that admission saw, from before the update. Rules write it into workloads to restart them, so
//! the current one is shown wherever the earlier one could cost a restart or add one.

use std::sync::Arc;

use pintle_engine::{Request, World};
use pintle_policy::matcher::Operation;

use super::job::{Firing, Job, Ran};
use super::mutate::changes;
use crate::evaluate::{Evaluated, Reach, evaluate, may_apply};
use crate::plan::Rule;
use crate::store::Error;

impl Job<'_> {
    /// The request for a mutate-existing rule to evaluate.
    pub(super) async fn as_admitted(
        &self,
        rule: &Rule,
        firing: &Firing<'_>,
        reach: &Reach,
        ran: &Ran,
    ) -> Result<Request, Error> {
        let current = firing.request;
        let (mut object, replaced) = (current.object().clone(), current.old_object().resource_version());
        let differs = !replaced.is_empty() && ![replaced, ""].contains(&object.resource_version());
        let reads_it = || rule.entry.policy.source["spec"].to_string().contains("resourceVersion");
        if !(differs && rule.is_classic() && reads_it()) || self.answers_more_than_updates(rule, current).await {
            return Ok(current.clone());
        }
        object.set(&["metadata", "resourceVersion"], replaced);
        let (earlier, chance) = (current.clone().with_object(object), self.chance(rule, firing.occasion));
        let run = |request| evaluate(self.cx.api(), &rule.entry, request, reach.clone(), chance);
        let count = |evaluated: Evaluated| changes(&evaluated, rule.name(), firing.gentle, ran).len();
        let reaches_all = count(run(&earlier).await?) >= count(run(current).await?);
        Ok(if reaches_all { earlier } else { current.clone() })
    }

    /// Whether the rule may also run when the trigger is created, or is found to exist, and write its version then.
    async fn answers_more_than_updates(&self, rule: &Rule, request: &Request) -> bool {
        let (api, object, entry) = (request.api(), request.object(), Arc::clone(&rule.entry));
        let created = Request::new(Operation::Create, api.clone(), object.clone()).with_user(request.user().clone());
        let others = [created, Request::existing(api.clone(), object.clone())];
        let (sender, receiver) = tokio::sync::oneshot::channel();
        let ask = move |world: &dyn World| _ = sender.send(others.iter().any(|it| may_apply(&entry, it, world)));
        self.cx.api().evaluate(Box::new(ask)).await;
        receiver.await.unwrap_or(true)
    }
}
