//! The cleanup role: deletes what cleanup and deleting policies select, and objects whose TTL has run out.

pub(crate) mod schedule;
pub mod ttl;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use pintle_policy::{Phase, PolicySet};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use crate::api::Api;
use crate::plan::Plan;
use crate::{Options, Store};

/// Runs until it is dropped. At most one of these may run in a cluster.
pub async fn run_cleanup(store: Arc<dyn Store>, mut policies: watch::Receiver<Arc<PolicySet>>, options: Options) {
    let api = Api(store);
    let schedules = async {
        let mut running: BTreeMap<_, (watch::Sender<Plan>, AbortOnDropHandle<()>)> = BTreeMap::new();
        loop {
            let mut plans = Plan::all(&policies.borrow_and_update(), &[Phase::Delete]);
            plans.retain(|_, plan| !plan.rules.is_empty() && !plan.is_broken());
            // An edit ends a run that is under way, while a new exception joins it.
            running.retain(|id, (sent, _)| plans.get(id).is_some_and(|plan| plan.edition() == sent.borrow().edition()));
            for (id, plan) in plans {
                let start = || {
                    let (sender, receiver) = watch::channel(plan.clone());
                    (
                        sender,
                        AbortOnDropHandle::new(tokio::spawn(schedule::run(
                            api.clone(),
                            receiver,
                            options.spare_managed,
                        ))),
                    )
                };
                running.entry(id).or_insert_with(start).0.send_replace(plan);
            }
            if policies.changed().await.is_err() {
                return;
            }
        }
    };
    futures::join!(schedules, ttl::run(&api, options.ttl_interval));
}

/// Looks at the clock now and then, since it may be set or the machine suspended.
async fn sleep_until(api: &Api, time: Timestamp) {
    while let Some(left) = Duration::try_from(time.duration_since(api.now())).ok().filter(|left| !left.is_zero()) {
        tokio::time::sleep(left.min(Duration::from_secs(60))).await;
    }
}
