//! Runs the real admission, background and cleanup code on a cluster's objects, with every write kept in memory.
//!
//! A [`Stage`] plays the API server: it reads through to the [`Ground`], which is a cluster or some files, and passes
//! writes through admission. The roles run on one thread and a paused clock, which moves only when all of them wait.
//! So their work is known to be done as soon as a sleep ends, and their delays take no time.

mod defaults;
mod ground;
pub(super) mod installation;
mod journal;
mod merge;
mod objects;
mod policies;
mod stage;
mod store;
mod world;

use std::sync::Arc;
use std::time::Duration;

pub(super) use ground::Ground;
pub(super) use journal::{Failure, Journal, Role, Write, cause};
use pintle_background::rehearsal::clean_up_now;
use pintle_background::{Handover, Options, Recorder, run_background, run_cleanup};
use pintle_engine::Request;
use pintle_policy::PolicySet;
use pintle_policy::matcher::Operation;
pub(super) use policies::is_policy_or_exception;
pub(super) use stage::{Refusal, Stage};
use store::Access;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use world::View;

/// Longer than the roles wait before any step but a retry.
const QUIET: Duration = Duration::from_secs(15);
/// Work that still writes after this many such periods is taken never to end.
const PERIODS: usize = 20;
/// The role catches up after this many requests, so that it never has a backlog to leave on the server.
const RECORDS_AT_ONCE: usize = 100;

pub(super) struct Rehearsal {
    stage: Arc<Stage>,
    runtime: Runtime,
    options: Options,
    /// The writes that wait to be recorded, until the background role starts.
    admitted: Option<UnboundedReceiver<Request>>,
    restless: bool,
}

impl Rehearsal {
    /// Reads the configuration and the policies. No role runs yet. Must not be used on an async thread.
    pub(super) fn new(ground: Ground) -> anyhow::Result<Self> {
        let never = Duration::MAX;
        let options = Options { resync_period: never, rerun_interval: never, ..ground.settings.background.clone() };
        let (sender, admitted) = unbounded_channel();
        let stage = Arc::new(Stage::new(ground, sender)?);
        let runtime = Builder::new_current_thread().enable_time().start_paused(true).build()?;
        Ok(Self { stage, runtime, options, admitted: Some(admitted), restless: false })
    }

    pub(super) fn stage(&self) -> &Stage {
        &self.stage
    }

    /// Starts the background role, and lets it finish what is already due. Files have no past, so the role is told of
    /// each of their objects as if it had just been created.
    pub(super) fn start_background(&mut self) {
        let Some(mut admitted) = self.admitted.take() else { return };
        let (stage, handover) = (Arc::clone(&self.stage), Handover::default());
        let store = Access::shared(&stage, Role::Background);
        let recorder = Recorder::new(Access::shared(&stage, Role::Admission), self.options.clone(), handover.clone());
        self.runtime.spawn(run_background(store, stage.policies.subscribe(), self.options.clone(), handover));
        self.runtime.spawn(async move {
            let mut requests = Vec::new();
            while admitted.recv_many(&mut requests, RECORDS_AT_ONCE).await > 0 {
                let policies = stage.policies.current();
                for request in requests.drain(..) {
                    let work = recorder.select(&policies, &request, &View::new(&stage, &policies, None));
                    if let Some(work) = work {
                        recorder.record(work).await;
                    }
                }
                if !admitted.is_empty() {
                    tokio::time::sleep(Duration::from_millis(1)).await;
                }
            }
        });
        if !self.stage.policies.current().entries().is_empty() {
            for (api, object) in self.stage.filed() {
                self.stage.announce(self.stage.request(Operation::Create, &api, &object, None));
            }
        }
        self.settle();
    }

    /// Starts the cleanup role, which deletes only what is overdue: the time of day stands still.
    pub(super) fn start_schedules(&self) {
        let store = Access::shared(&self.stage, Role::Cleanup);
        self.runtime.spawn(run_cleanup(store, self.stage.policies.subscribe(), self.options.clone()));
    }

    /// Runs the cleanup and deleting policies among these once.
    pub(super) fn clean_up(&mut self, policies: &PolicySet) {
        self.runtime.block_on(clean_up_now(Access::shared(&self.stage, Role::Cleanup), policies, &self.options));
        self.settle();
    }

    /// Puts the policies that were written in force, and runs the roles until they write no more.
    pub(super) fn settle(&mut self) {
        let is_quiet = |_| {
            self.stage.policies.publish();
            let before = self.stage.objects.revision();
            self.runtime.block_on(async { tokio::time::sleep(QUIET).await });
            self.stage.objects.revision() == before
        };
        let settled = (0..PERIODS).any(is_quiet);
        self.restless |= !settled;
    }

    /// What the roles have done since the last call.
    pub(super) fn take_journal(&self) -> Journal {
        std::mem::take(&mut self.stage.journal.lock())
    }

    /// The reasons why the rehearsal may have missed something.
    pub(super) fn gaps(&self) -> Vec<String> {
        let restless = self.restless.then(|| "background work keeps writing, and was cut short".to_owned());
        self.stage.objects.unread().into_iter().chain(restless).collect()
    }
}
