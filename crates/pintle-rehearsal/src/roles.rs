//! Starting the roles on the stage.

use std::sync::Arc;
use std::time::Duration;

use pintle_background::rehearsal::clean_up_now;
use pintle_background::{Handover, Id, Live, Notice, Options, Recorder, Store, run_background, run_cleanup};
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
        Self { stage: Arc::clone(stage), cluster, handover: Handover::default() }
    }

    pub(crate) fn recorder(&self) -> Recorder {
        Recorder::new(self.context(Role::Admission), self.options(), self.handover.clone())
    }

    pub(crate) async fn run_background(self) {
        let policies = self.cluster.policies().subscribe();
        run_background(self.context(Role::Background), policies, self.options(), self.handover.clone()).await;
    }

    pub(crate) async fn run_cleanup(self) {
        run_cleanup(self.context(Role::Cleanup), self.cluster.policies().subscribe(), self.options()).await;
    }

    pub(crate) async fn clean_up_now(&self, policies: &PolicySet) {
        clean_up_now(self.context(Role::Cleanup), policies, &self.options()).await;
    }

    fn context(&self, role: Role) -> Arc<dyn Store> {
        let client = Connection::new(self.stage.clone(), role.name()).client();
        let worlds = Arc::new(Views { stage: Arc::clone(&self.stage), role });
        let (cluster, stage) = (self.cluster.with_client(client).with_worlds(worlds), Arc::clone(&self.stage));
        Live::observed(cluster, role.name(), Arc::new(move |notice| note(&stage, notice)))
    }

    /// Nothing is periodic in a rehearsal.
    fn options(&self) -> Options {
        let never = Duration::MAX;
        Options { resync_period: never, rerun_interval: never, ..self.stage.ground.settings.background.clone() }
    }
}

fn note(stage: &Stage, notice: Notice<'_>) {
    let mut journal = stage.journal.lock();
    match notice {
        Notice::Wrote { entry, object } => journal.blame(&Id::of(object), cause(&entry.policy, &entry.rule.name)),
        Notice::Deleted { policy: Some(policy), object, .. } => journal.blame(&Id::of(object), cause(policy, "")),
        Notice::Failed { policy, trigger, error, .. } => {
            let (policy, trigger) = (policy.id.to_string(), trigger.map(Id::of));
            journal.failures.insert(Failure { policy, trigger, message: error.to_string() });
        }
        _ => {}
    }
}
