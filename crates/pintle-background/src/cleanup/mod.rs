//! The cleanup role: deletes what cleanup and deleting policies select, and objects whose TTL has run out.
//!
//! An object is deleted only in the state in which it was selected, and never if the evaluation or one of its reads
//! failed. It is assumed that one process at a time runs this role.

mod schedule;
pub mod ttl;

use std::collections::BTreeMap;

use pintle_policy::{Phase, PolicySet};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use crate::Context;
use crate::plan::Plan;

pub(crate) const ROLE: &str = "cleanup";

/// Runs until it is dropped. At most one of these may run in a cluster.
pub async fn run_cleanup(cx: Context) {
    let cx = cx.for_role(ROLE);
    let mut policies = cx.api.cluster.policies().subscribe();
    let schedules = async {
        let mut running: BTreeMap<_, (watch::Sender<Plan>, AbortOnDropHandle<()>)> = BTreeMap::new();
        loop {
            let plans = plans(&policies.borrow_and_update());
            // An edit ends a run that is under way, while a new exception joins it.
            running.retain(|id, (sent, _)| {
                plans
                    .get(id)
                    .is_some_and(|plan| plan.version() == sent.borrow().version())
            });
            for (id, plan) in plans {
                let start = || {
                    let (sender, receiver) = watch::channel(plan.clone());
                    let task = tokio::spawn(schedule::follow(cx.clone(), receiver));
                    (sender, AbortOnDropHandle::new(task))
                };
                let (sender, _) = running.entry(id).or_insert_with(start);
                sender.send_replace(plan);
            }
            if policies.changed().await.is_err() {
                return;
            }
        }
    };
    futures::join!(schedules, ttl::run(&cx), cx.keep_status(), cx.keep_history());
}

/// Runs each cleanup and deleting policy once, whatever its schedule.
pub async fn clean_up_now(cx: Context, policies: &PolicySet) {
    let cx = cx.for_role(ROLE);
    for plan in plans(policies).into_values() {
        schedule::run(&cx, &watch::channel(plan).1).await;
    }
}

fn plans(policies: &PolicySet) -> BTreeMap<pintle_policy::Id, Plan> {
    let mut plans = Plan::all(policies, &[Phase::Delete]);
    let is_for_documents = |plan: &Plan| {
        plan.policy
            .as_ref()
            .is_some_and(|policy| policy.settings.payload.is_some())
    };
    plans.retain(|_, plan| !plan.rules.is_empty() && !plan.is_broken() && !is_for_documents(plan));
    plans
}
