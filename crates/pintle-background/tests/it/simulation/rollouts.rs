//! One stored change has one effect: changes may merge into one rollout, but none causes two, and the last is not lost.

use std::collections::BTreeMap;

use pintle_value::Str;

use super::model::Model;
use super::policies::{Rule, Trigger, WORKLOADS};
use crate::cluster::Written;

#[derive(Default)]
pub(super) struct Rollouts {
    /// By the namespace and name of the Deployment.
    workloads: BTreeMap<(Str, Str), Account>,
}

#[derive(Default)]
struct Account {
    /// The stored changes of its trigger in this round that have not yet had a rollout.
    changes: usize,
    /// Whether a rollout must still follow.
    is_due: bool,
}

impl Rollouts {
    /// Takes in a user's write, after the model has.
    pub(super) fn observe(&mut self, write: &Written, model: &Model) {
        let Written { id, old, new, .. } = write;
        let restarting = || {
            model
                .policies()
                .flat_map(|it| model.spec(it).rules.iter().map(move |rule| (it, *rule)))
                .find(|it| it.1.restarts())
        };
        if id.kind.ends_with("Policy")
            && [old, new]
                .iter()
                .any(|it| !it.is_null() && model.spec(it).rules[0].restarts())
        {
            self.workloads.values_mut().for_each(|account| account.is_due = false);
        }
        let Some(trigger) = [Trigger::A, Trigger::B].into_iter().find(|trigger| trigger.id() == id) else {
            return;
        };
        // Removing the last finalizer is an update, though the object goes with it.
        let is_deletion = if old.is_terminating() {
            false
        } else {
            new.is_null() || new.is_terminating()
        };
        let recorded = restarting().filter(|(policy, _)| Model::was_recorded(write, policy));
        let is_due = recorded.is_some_and(|(_, rule)| {
            !new.is_null() && old["data"] != new["data"] && (!old.is_null() || rule == Rule::RestartByRandom)
        });
        for name in WORKLOADS {
            let account = self.workloads.entry((trigger.name().into(), name.into())).or_default();
            account.changes += usize::from(!is_deletion);
            account.is_due = is_due || account.is_due && recorded.is_some() && !new.is_null();
        }
    }

    pub(super) fn judge(&mut self, Written { id, old, new, .. }: &Written) -> Result<(), String> {
        if old["spec"] == new["spec"] {
            return Ok(());
        }
        let account = self
            .workloads
            .entry((id.namespace.clone(), id.name.clone()))
            .or_default();
        account.changes = account
            .changes
            .checked_sub(1)
            .ok_or("it was rolled more often than its trigger changed")?;
        account.is_due = false;
        Ok(())
    }

    pub(super) fn check_settled(&mut self) -> Result<(), String> {
        match std::mem::take(&mut self.workloads)
            .into_iter()
            .find(|(_, account)| account.is_due)
        {
            Some(((namespace, name), _)) => Err(format!(
                "Deployment {namespace}/{name} was not rolled after the last change"
            )),
            None => Ok(()),
        }
    }
}
