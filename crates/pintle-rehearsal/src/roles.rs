//! Starts the roles on the overlay.

use std::sync::Arc;
use std::time::Duration;

use pintle_background::{Context, Handover, Id, Notice, Options, Recorder, clean_up_now, run_background, run_cleanup};
use pintle_cluster::Cluster;
use pintle_memory_server::Connection;
use pintle_policy::PolicySet;

use crate::world::RoleWorldFactory;
use crate::{Failure, Overlay, Role, cause};

#[derive(Clone)]
pub(crate) struct Roles {
    overlay: Arc<Overlay>,
    cluster: Cluster,
    handover: Handover,
}

impl Roles {
    pub(crate) fn new(overlay: &Arc<Overlay>, cluster: Cluster) -> Self {
        Self {
            overlay: Arc::clone(overlay),
            cluster,
            handover: Handover::default(),
        }
    }

    pub(crate) fn recorder(&self) -> Recorder {
        Recorder::new(self.context(Role::Admission), self.handover.clone())
    }

    pub(crate) async fn run_background(self) {
        run_background(self.context(Role::Background), self.handover.clone()).await;
    }

    pub(crate) async fn run_cleanup(self) {
        run_cleanup(self.context(Role::Cleanup)).await;
    }

    pub(crate) async fn clean_up_now(&self, policies: &PolicySet) {
        clean_up_now(self.context(Role::Cleanup), policies).await;
    }

    fn context(&self, role: Role) -> Context {
        let client = Connection::new(self.overlay.clone(), role.name()).client();
        let world_factory = Arc::new(RoleWorldFactory {
            overlay: Arc::clone(&self.overlay),
            role,
        });
        let cluster = self.cluster.with_client(client).with_world_factory(world_factory);
        let overlay = Arc::clone(&self.overlay);
        Context::new(
            cluster,
            self.options(),
            Arc::new(move |notice| add_to_journal(&overlay, notice)),
        )
    }

    /// Nothing is periodic or paused in a rehearsal.
    fn options(&self) -> Options {
        let never = Duration::MAX;
        Options {
            resync_period: never,
            rerun_interval: never,
            is_rehearsal: true,
            ..self.overlay.base.settings.background.clone()
        }
    }
}

fn add_to_journal(overlay: &Overlay, notice: Notice<'_>) {
    let mut journal = overlay.journal.lock();
    match notice {
        Notice::Wrote { entry, object, secrecy } => {
            overlay.add_secrecy(object, secrecy);
            journal.add_cause(&Id::of(object), cause(&entry.policy, &entry.rule.name));
        }
        Notice::Deleted {
            policy: Some(policy),
            object,
            ..
        } => journal.add_cause(&Id::of(object), cause(policy, "")),
        Notice::Failed {
            policy, trigger, error, ..
        } => {
            journal.failures.insert(Failure {
                policy: policy.id.to_string(),
                trigger: trigger.map(Id::of),
                message: error.to_string(),
            });
        }
        Notice::Scheduled {
            workload,
            hold: Some(hold),
        } => _ = journal.held.insert(Id::of(workload), hold.clone()),
        Notice::Scheduled { workload, hold: None } => _ = journal.held.remove(&Id::of(workload)),
        _ => {}
    }
}
