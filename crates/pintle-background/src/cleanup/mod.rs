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
use crate::policy_version::PolicyVersion;
use crate::status::run_reporter;

pub(crate) const ROLE: &str = "cleanup";

/// Runs until it is dropped. At most one of these may run in a cluster.
pub async fn run_cleanup(cx: Context) {
    let cx = cx.for_role(ROLE);
    let mut policies = cx.api.cluster.policies().subscribe();
    let schedules = async {
        let mut running: BTreeMap<_, (watch::Sender<PolicyVersion>, AbortOnDropHandle<()>)> = BTreeMap::new();
        loop {
            let policy_versions = policy_versions(&policies.borrow_and_update());
            // An edit ends a run that is under way, while a new exception joins it.
            running.retain(|id, (sent, _)| {
                policy_versions
                    .get(id)
                    .is_some_and(|policy_version| policy_version.version() == sent.borrow().version())
            });
            for (id, policy_version) in policy_versions {
                let start = || {
                    let (sender, receiver) = watch::channel(policy_version.clone());
                    let task = tokio::spawn(schedule::follow(cx.clone(), receiver));
                    (sender, AbortOnDropHandle::new(task))
                };
                let (sender, _) = running.entry(id).or_insert_with(start);
                sender.send_replace(policy_version);
            }
            if policies.changed().await.is_err() {
                return;
            }
        }
    };
    futures::join!(schedules, ttl::run(&cx), run_reporter(&cx), cx.history_writer().run());
}

/// Runs each cleanup and deleting policy once, whatever its schedule.
pub async fn clean_up_now(cx: Context, policies: &PolicySet) {
    let cx = cx.for_role(ROLE);
    for policy_version in policy_versions(policies).into_values() {
        schedule::run(&cx, &watch::channel(policy_version).1).await;
    }
}

fn policy_versions(policies: &PolicySet) -> BTreeMap<pintle_policy::Id, PolicyVersion> {
    let mut policy_versions = PolicyVersion::all(policies, &[Phase::Delete]);
    let is_for_documents = |policy_version: &PolicyVersion| {
        policy_version
            .policy
            .as_ref()
            .is_some_and(|policy| policy.settings.payload.is_some())
    };
    policy_versions.retain(|_, policy_version| {
        !policy_version.rules.is_empty() && !policy_version.is_broken() && !is_for_documents(policy_version)
    });
    policy_versions
}
