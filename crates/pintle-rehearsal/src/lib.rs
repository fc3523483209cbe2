//! Runs the real admission, background and cleanup code on a cluster's objects, with every write kept in memory.
//!
//! The [`Overlay`] is an API server in memory. It reads through to the [`BaseCluster`], which is a cluster or a set of
//! files, and it passes every write through admission.
//!
//! # Guarantees
//!
//! - Nothing is stored in the real cluster. It gets only reads, access reviews and dry runs.
//! - What could not be read, and work that never ended, is listed by [`Rehearsal::gaps`].
//!
//! # Assumptions
//!
//! - The controllers run on one thread with a paused clock, which advances only when all of them wait. So their delays take
//!   no real time, and their work is done once a long sleep has passed without a write.
//! - No other controller runs. A deletion ends at once, and no restarted workload becomes available.
//!
//! Internal to Pintle: this crate is not a stable API.

mod admission;
mod base_cluster;
mod control_plane;
mod dry_run;
mod journal;
mod overlay;
mod policies;
mod roles;
mod world;

use std::sync::Arc;
use std::time::Duration;

pub use admission::{Admission, Refusal};
use anyhow::Context;
pub use base_cluster::{BaseCluster, Settings};
pub use dry_run::{DryRunResult, dry_run};
pub use journal::{Failure, Journal, Role, Write, cause};
pub use overlay::Overlay;
use pintle_cluster::Cluster;
use pintle_engine::Request;
use pintle_memory_server::Connection;
use pintle_policy::PolicySet;
use pintle_policy::matcher::Operation;
pub use policies::is_policy_or_exception;
use roles::Roles;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use world::OverlayWorld;

/// The roles wait less than this before any step but a retry.
const QUIET: Duration = Duration::from_secs(15);
/// Work that still writes after this many such periods is taken never to end.
const MAX_PERIODS: usize = 20;
/// After this many requests the background role gets time to catch up, so that it never has a backlog.
const RECORDS_AT_ONCE: usize = 100;

pub struct Rehearsal {
    overlay: Arc<Overlay>,
    runtime: Runtime,
    roles: Roles,
    /// The writes that wait to be recorded, until the background role starts.
    admitted: Option<UnboundedReceiver<Request>>,
    never_settled: bool,
}

impl Rehearsal {
    /// Reads the configuration and the policies. No role runs yet. Must not be used on an async thread.
    pub fn new(base: BaseCluster) -> anyhow::Result<Self> {
        let (sender, admitted) = unbounded_channel();
        let overlay = Arc::new(Overlay::new(base, sender)?);
        let runtime = Builder::new_current_thread().enable_time().start_paused(true).build()?;
        let mut options = overlay.base.settings.cluster.clone();
        options.kinds.retain(|kind| !kind.is_native());
        let cluster = runtime.block_on(async {
            let cluster = Cluster::start(Connection::new(overlay.clone(), "").client(), options);
            tokio::time::timeout(QUIET, cluster.ready())
                .await
                .context("cannot load the policies")
                .map(|()| cluster)
        })?;
        overlay.follow(&cluster);
        Ok(Self {
            roles: Roles::new(&overlay, cluster),
            overlay,
            runtime,
            admitted: Some(admitted),
            never_settled: false,
        })
    }

    pub fn overlay(&self) -> &Overlay {
        &self.overlay
    }

    /// Starts the background role, and lets it finish what is already due. Objects from files never passed admission, so
    /// the role is told of each as if it had just been created.
    pub fn start_background(&mut self) {
        let Some(mut admitted) = self.admitted.take() else {
            return;
        };
        let overlay = Arc::clone(&self.overlay);
        let recorder = self.roles.recorder();
        self.runtime.spawn(self.roles.clone().run_background());
        self.runtime.spawn(async move {
            let mut requests = Vec::new();
            while admitted.recv_many(&mut requests, RECORDS_AT_ONCE).await > 0 {
                let policies = overlay.policies();
                for request in requests.drain(..) {
                    let work = recorder.select(&policies, &request, &OverlayWorld::new(&overlay, &*policies, None));
                    if let Some(work) = work {
                        recorder.record(work).await;
                    }
                }
                if !admitted.is_empty() {
                    tokio::time::sleep(Duration::from_millis(1)).await;
                }
            }
        });
        if !self.overlay.policies().entries().is_empty() {
            for (api, object) in self.overlay.objects_of_files() {
                let request = self.overlay.admission().request(Operation::Create, &api, &object, None);
                self.overlay.send_to_recorder(request);
            }
        }
        self.settle();
    }

    /// Starts the cleanup role, which deletes only what is overdue, because the time of day does not advance.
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
            let before = self.overlay.server.revision();
            self.runtime.block_on(async { tokio::time::sleep(QUIET).await });
            self.overlay.server.revision() == before
        };
        let settled = (0..MAX_PERIODS).any(is_quiet);
        self.never_settled |= !settled;
    }

    /// What the roles have done since the last call.
    pub fn take_journal(&self) -> Journal {
        std::mem::take(&mut self.overlay.journal.lock())
    }

    /// The reasons why the rehearsal may have missed something.
    pub fn gaps(&self) -> Vec<String> {
        let mut gaps: Vec<_> = self.overlay.server.unread().into_iter().collect();
        if self.never_settled {
            gaps.push("background work keeps writing, and was cut short".into());
        }
        gaps
    }
}
