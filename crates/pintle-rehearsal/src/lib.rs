//! Runs the real admission, background and cleanup code on a cluster's objects, with every write kept in memory.
//!
//! A [`Stage`] is an API server in memory that reads through to the [`Ground`], which is a cluster or some files, and
//! passes writes through admission. Nothing is ever written to the ground. The roles run on one thread and a paused
//! clock, which moves only when all of them wait. So their work is known to be done as soon as a sleep ends, and their
//! delays take no time.
//!
//! Internal to Pintle: this crate is not a stable API.

mod dry_run;
mod ground;
mod journal;
mod plane;
mod policies;
mod requests;
mod roles;
mod stage;
mod world;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
pub use dry_run::Answer;
pub use ground::{Ground, Settings};
pub use journal::{Failure, Journal, Role, Write, cause};
use pintle_cluster::Cluster;
use pintle_engine::Request;
use pintle_memory_server::Connection;
use pintle_policy::PolicySet;
use pintle_policy::matcher::Operation;
pub use policies::is_policy_or_exception;
pub use requests::Refusal;
use roles::Roles;
pub use stage::Stage;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use world::View;

/// Longer than the roles wait before any step but a retry.
const QUIET: Duration = Duration::from_secs(15);
/// Work that still writes after this many such periods is taken never to end.
const PERIODS: usize = 20;
/// The role catches up after this many requests, so that it never has a backlog to leave on the server.
const RECORDS_AT_ONCE: usize = 100;

pub struct Rehearsal {
    stage: Arc<Stage>,
    runtime: Runtime,
    roles: Roles,
    /// The writes that wait to be recorded, until the background role starts.
    admitted: Option<UnboundedReceiver<Request>>,
    restless: bool,
}

impl Rehearsal {
    /// Reads the configuration and the policies. No role runs yet. Must not be used on an async thread.
    pub fn new(ground: Ground) -> anyhow::Result<Self> {
        let (sender, admitted) = unbounded_channel();
        let stage = Arc::new(Stage::new(ground, sender)?);
        let runtime = Builder::new_current_thread().enable_time().start_paused(true).build()?;
        let mut options = stage.ground.settings.cluster.clone();
        options.kinds.retain(|kind| !kind.is_native());
        let cluster = runtime.block_on(async {
            let cluster = Cluster::start(Connection::new(stage.clone(), "").client(), options);
            tokio::time::timeout(QUIET, cluster.ready())
                .await
                .context("cannot load the policies")
                .map(|()| cluster)
        })?;
        stage.follow(&cluster);
        Ok(Self {
            roles: Roles::new(&stage, cluster),
            stage,
            runtime,
            admitted: Some(admitted),
            restless: false,
        })
    }

    pub fn stage(&self) -> &Stage {
        &self.stage
    }

    /// Starts the background role, and lets it finish what is already due. Files have no past, so the role is told of
    /// each of their objects as if it had just been created.
    pub fn start_background(&mut self) {
        let Some(mut admitted) = self.admitted.take() else {
            return;
        };
        let (stage, recorder) = (Arc::clone(&self.stage), self.roles.recorder());
        self.runtime.spawn(self.roles.clone().run_background());
        self.runtime.spawn(async move {
            let mut requests = Vec::new();
            while admitted.recv_many(&mut requests, RECORDS_AT_ONCE).await > 0 {
                let policies = stage.policies();
                for request in requests.drain(..) {
                    let work = recorder.select(&policies, &request, &View::new(&stage, &*policies, None));
                    if let Some(work) = work {
                        recorder.record(work).await;
                    }
                }
                if !admitted.is_empty() {
                    tokio::time::sleep(Duration::from_millis(1)).await;
                }
            }
        });
        if !self.stage.policies().entries().is_empty() {
            for (api, object) in self.stage.filed() {
                self.stage
                    .announce(self.stage.request(Operation::Create, &api, &object, None));
            }
        }
        self.settle();
    }

    /// Starts the cleanup role, which deletes only what is overdue: the time of day stands still.
    pub fn start_schedules(&self) {
        self.runtime.spawn(self.roles.clone().run_cleanup());
    }

    /// Runs the cleanup and deleting policies among these once.
    pub fn clean_up(&mut self, policies: &PolicySet) {
        self.runtime.block_on(self.roles.clean_up_now(policies));
        self.settle();
    }

    /// Puts the policies that were written in force, and runs the roles until they write no more.
    pub fn settle(&mut self) {
        let is_quiet = |_| {
            let before = self.stage.server.revision();
            self.runtime.block_on(async { tokio::time::sleep(QUIET).await });
            self.stage.server.revision() == before
        };
        let settled = (0..PERIODS).any(is_quiet);
        self.restless |= !settled;
    }

    /// What the roles have done since the last call.
    pub fn take_journal(&self) -> Journal {
        std::mem::take(&mut self.stage.journal.lock())
    }

    /// The reasons why the rehearsal may have missed something.
    pub fn gaps(&self) -> Vec<String> {
        let restless = self
            .restless
            .then(|| "background work keeps writing, and was cut short".to_owned());
        self.stage.server.unread().into_iter().chain(restless).collect()
    }
}
