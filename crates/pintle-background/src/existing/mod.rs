//! The runs over a policy's existing triggers: one for each version of the policy, and the periodic ones.

mod exclusions;
mod pass;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use exclusions::is_excluded;
use pass::{Pass, Purpose};
use pintle_value::{Value, json};
use tokio::time::{Instant, sleep, sleep_until};

use crate::events::{Events, Occasion};
use crate::leader::Shared;
use crate::plan::{Plan, Rule};
use crate::progress::Counts;
use crate::retry::{log, persist};
use crate::sync::{Hold, Reconciler};

/// By then the API server calls the webhook for the policy's triggers.
const CATCH_UP_AFTER: Duration = Duration::from_secs(10);
const STATUS_PERIOD: Duration = Duration::from_secs(5);
/// A changed source with fewer triggers is not shown, since that would add noticeably to the writes for the copies.
const WORTH_SHOWING: usize = 100;

pub(crate) struct Runs {
    pub(crate) shared: Arc<Shared>,
    pub(crate) plan: Arc<Plan>,
    pub(crate) sync: Arc<Reconciler>,
    pub(crate) events: Arc<Events>,
}

impl Runs {
    /// `hold` keeps sync from deleting until each trigger has had a first turn.
    pub(crate) async fn run(&self, hold: Arc<Hold>) {
        let id = self.plan.object();
        let live = match self.plan.rules.is_empty() {
            true => None,
            false => persist(|| self.shared.cx.api.get(&id), log).await,
        };
        let noted = &live.unwrap_or_default()["status"]["background"];
        futures::join!(
            self.first_run(noted, hold),
            self.resync(),
            self.rerun(),
            self.show_source_change(noted)
        );
    }

    /// Reconciles every trigger, since anything may have changed. Runs the other rules that ask for it, unless the
    /// policy's status has `noted` that this was done for this version.
    async fn first_run(&self, noted: &Value, hold: Arc<Hold>) {
        let began = Instant::now();
        let (uid, generation) = self.plan.version().unwrap_or_default();
        let is_done = noted["policyUID"] == uid && noted["completedGeneration"].as_i64() == Some(generation);
        let is_due = !is_done && self.plan.rules.iter().any(Rule::runs_on_existing);
        let mut pass = Pass::new(
            self,
            Purpose {
                syncs: true,
                discovers: true,
                events: is_due.then_some(Occasion::PolicyChange),
            },
        );
        if !is_due {
            return pass.run(hold).await;
        }
        let progress = pass.progress.clone();
        let status = |state: &str, completed: Option<i64>| {
            let Counts {
                done,
                failed,
                retrying,
                error,
                ..
            } = progress.counts();
            json!({"background": {
                "policyUID": uid, "generation": generation, "completedGeneration": completed, "state": state,
                "done": done, "failed": failed + retrying, "message": error.map(|error| error.to_string()),
            }})
        };
        tokio::select! {
            biased;
            () = pass.run(hold) => {}
            () = self.show(Value::Null, || status("Running", None)) => {}
        }
        let (cx, id) = (&self.shared.cx, self.plan.object());
        persist(
            || cx.api.patch_status(&id, status("Completed", Some(generation))),
            |error| pass.report(error),
        )
        .await;
        // A trigger may have been made after the list, and before the webhook covered it.
        sleep_until(began + CATCH_UP_AFTER).await;
        pass.catch_up(self.sync.hold()).await;
    }

    /// Repairs whatever was missed.
    async fn resync(&self) {
        while self.plan.synchronized().next().is_some() {
            sleep(self.shared.cx.options.resync_period).await;
            Pass::new(
                self,
                Purpose {
                    syncs: true,
                    discovers: false,
                    events: None,
                },
            )
            .run_once(self.sync.hold())
            .await;
        }
    }

    async fn rerun(&self) {
        while self.plan.rules.iter().any(Rule::runs_periodically) {
            sleep(self.shared.cx.options.rerun_interval).await;
            let events = Some(Occasion::Period(self.shared.cx.api.now().as_second()));
            let mut pass = Pass::new(
                self,
                Purpose {
                    syncs: false,
                    discovers: false,
                    events,
                },
            );
            pass.run_once(self.sync.hold()).await;
            pass.progress.until(|counts| counts.remaining() == 0).await;
        }
    }

    /// Keeps `sourceChange` for as long as a changed source is being copied, and removes one that another leader left.
    async fn show_source_change(&self, noted: &Value) {
        let status = |change: Value| json!({"background": {"sourceChange": change}});
        let now = || {
            let counts = self.sync.source_change.counts();
            let (done, remaining) = (counts.done, counts.remaining());
            let is_shown = remaining > 0 && done + remaining >= WORTH_SHOWING;
            status(if is_shown {
                json!({"done": done, "remaining": remaining})
            } else {
                Value::Null
            })
        };
        if !self.plan.rules.is_empty() {
            self.show(status(noted["sourceChange"].clone()), now).await;
        }
    }

    /// Merges `status` into the policy's whenever it has changed, at most once in a period. Never returns.
    async fn show(&self, mut shown: Value, status: impl Fn() -> Value) {
        let id = self.plan.object();
        loop {
            sleep(STATUS_PERIOD).await;
            let now = status();
            if now != shown
                && self
                    .shared
                    .cx
                    .api
                    .patch_status(&id, now.clone())
                    .await
                    .inspect_err(log)
                    .is_ok()
            {
                shown = now;
            }
        }
    }
}
