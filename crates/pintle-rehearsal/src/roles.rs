//! Starting the roles on the stage.

use std::sync::Arc;
use std::time::Duration;

use pintle_background::{Context, Handover, Id, Notice, Options, Recorder, clean_up_now, run_background, run_cleanup};
use pintle_cluster::Cluster;
use pintle_memory_server::Connection;
use pintle_policy::PolicySet;

use crate::world::Views;
use crate::{Failure, Role, Stage, cause};

#[derive(Clone)]
pub(crate) struct Roles {
    stage: Arc<Stage>,
    cluster: Cluster,
    handover: Handover,
}

impl Roles {
    pub(crate) fn new(stage: &Arc<Stage>, cluster: Cluster) -> Self {
        Self {
            stage: Arc::clone(stage),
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
        let client = Connection::new(self.stage.clone(), role.name()).client();
        let worlds = Arc::new(Views {
            stage: Arc::clone(&self.stage),
            role,
        });
        let (cluster, stage) = (
            self.cluster.with_client(client).with_worlds(worlds),
            Arc::clone(&self.stage),
        );
        Context::new(cluster, self.options(), Arc::new(move |notice| note(&stage, notice)))
    }

    /// Nothing is periodic or paused in a rehearsal.
    fn options(&self) -> Options {
        let never = Duration::MAX;
        Options {
            resync_period: never,
            rerun_interval: never,
            is_rehearsal: true,
            ..self.stage.ground.settings.background.clone()
        }
    }
}

fn note(stage: &Stage, notice: Notice<'_>) {
    let mut journal = stage.journal.lock();
    match notice {
        Notice::Wrote { entry, object, secrecy } => {
            stage.note_secrecy(object, secrecy);
            journal.blame(&Id::of(object), cause(&entry.policy, &entry.rule.name));
        }
        Notice::Deleted {
            policy: Some(policy),
            object,
            ..
        } => journal.blame(&Id::of(object), cause(policy, "")),
        Notice::Failed {
            policy, trigger, error, ..
        } => {
            let (policy, trigger) = (policy.id.to_string(), trigger.map(Id::of));
            journal.failures.insert(Failure {
                policy,
                trigger,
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
