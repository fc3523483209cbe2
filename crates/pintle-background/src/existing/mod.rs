//! The runs over a policy's existing triggers: one for each version of the policy, and the periodic ones.

mod exclusions;
mod pass;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use exclusions::is_excluded;
use pass::{Pass, Purpose};
use pintle_value::{Value, json};
use tokio::time::{Instant, sleep, sleep_until};

use crate::events::{EventRunner, RunReason};
use crate::leader::Shared;
use crate::policy_version::{PolicyVersion, Rule};
use crate::retry::{log, persist};
use crate::sync::{DeletionHold, Reconciler};

/// This long after a policy is created, the API server surely calls the webhook for the policy's triggers.
const CATCH_UP_AFTER: Duration = Duration::from_secs(10);
const STATUS_PERIOD: Duration = Duration::from_secs(5);
/// A changed source with fewer triggers is not shown, since that would add noticeably to the writes for the copies.
const WORTH_SHOWING: usize = 100;

pub(crate) struct ExistingTriggers {
    pub(crate) shared: Arc<Shared>,
    pub(crate) policy_version: Arc<PolicyVersion>,
    pub(crate) sync: Arc<Reconciler>,
    pub(crate) events: Arc<EventRunner>,
}

impl ExistingTriggers {
    /// `hold` keeps sync from deleting until each trigger has been reconciled once.
    pub(crate) async fn run(&self, hold: Arc<DeletionHold>) {
        let id = self.policy_version.object();
        let mut live = None;
        if !self.policy_version.rules.is_empty() {
            live = persist(|| self.shared.cx.api.get(&id), log).await;
        }
        let stored_status = &live.unwrap_or_default()["status"]["background"];
        futures::join!(
            self.first_run(stored_status, hold),
            self.resync(),
            self.rerun(),
            self.show_source_change(stored_status)
        );
    }

    /// Reconciles every trigger, since anything may have changed. Runs the other rules that ask for it, unless the
    /// policy's status says that this was done for this version.
    async fn first_run(&self, stored_status: &Value, hold: Arc<DeletionHold>) {
        let began = Instant::now();
        let (uid, generation) = self.policy_version.version().unwrap_or_default();
        let is_done =
            stored_status["policyUID"] == uid && stored_status["completedGeneration"].as_i64() == Some(generation);
        let is_due = !is_done && self.policy_version.rules.iter().any(Rule::runs_on_existing);
        let purpose = Purpose {
            syncs: true,
            discovers: true,
            events: is_due.then_some(RunReason::PolicyChange),
        };
        let mut pass = Pass::new(self, purpose);
        if !is_due {
            self.events.finish_run(&self.policy_version);
            return pass.run(hold).await;
        }
        let progress = pass.progress.clone();
        let status = |state: &str, completed: Option<i64>| {
            let counts = progress.counts();
            json!({"background": {
                "policyUID": uid, "generation": generation, "completedGeneration": completed, "state": state,
                "done": counts.done, "failed": counts.failed + counts.retrying,
                "message": counts.error.map(|error| error.to_string()),
            }})
        };
        tokio::select! {
            biased;
            () = pass.run(hold) => {}
            () = self.run_status_writer(Value::Null, || status("Running", None)) => {}
        }
        let id = self.policy_version.object();
        let complete = || {
            self.shared
                .cx
                .api
                .patch_status(&id, status("Completed", Some(generation)))
        };
        persist(complete, |error| pass.report(error)).await;
        self.events.finish_run(&self.policy_version);
        // A trigger may have been made after the list, and before the webhook covered it.
        sleep_until(began + CATCH_UP_AFTER).await;
        pass.catch_up(self.sync.hold()).await;
    }

    /// Reconciles every trigger now and then, to repair whatever was missed.
    async fn resync(&self) {
        while self.policy_version.synchronized().next().is_some() {
            sleep(self.shared.cx.options.resync_period).await;
            let purpose = Purpose {
                syncs: true,
                ..Purpose::default()
            };
            Pass::new(self, purpose).run_once(self.sync.hold()).await;
        }
    }

    /// The periodic run of mutate-existing rules.
    async fn rerun(&self) {
        while self.policy_version.rules.iter().any(Rule::runs_periodically) {
            sleep(self.shared.cx.options.rerun_interval).await;
            let events = Some(RunReason::Periodic(self.shared.cx.api.now().as_second()));
            let mut pass = Pass::new(
                self,
                Purpose {
                    events,
                    ..Purpose::default()
                },
            );
            pass.run_once(self.sync.hold()).await;
            pass.progress.until(|counts| counts.remaining() == 0).await;
        }
    }

    /// Keeps `sourceChange` for as long as a changed source is being copied, and removes one that another leader left.
    async fn show_source_change(&self, stored_status: &Value) {
        let status = |change: Value| json!({"background": {"sourceChange": change}});
        let now = || {
            let counts = self.sync.source_change.counts();
            let done = counts.done;
            let remaining = counts.remaining();
            let is_shown = remaining > 0 && done + remaining >= WORTH_SHOWING;
            status(if is_shown {
                json!({"done": done, "remaining": remaining})
            } else {
                Value::Null
            })
        };
        if !self.policy_version.rules.is_empty() {
            self.run_status_writer(status(stored_status["sourceChange"].clone()), now)
                .await;
        }
    }

    /// Merges `status` into the policy's whenever it has changed, at most once in a period. Never returns.
    async fn run_status_writer(&self, mut shown: Value, status: impl Fn() -> Value) {
        let id = self.policy_version.object();
        loop {
            sleep(STATUS_PERIOD).await;
            let now = status();
            if now == shown {
                continue;
            }
            match self.shared.cx.api.patch_status(&id, now.clone()).await {
                Ok(_) => shown = now,
                Err(error) => log(&error),
            }
        }
    }
}
