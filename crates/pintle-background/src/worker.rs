//! One policy's background work: its reconciler, its events, and the runs over its existing triggers.

use std::sync::Arc;

use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use crate::events::EventRunner;
use crate::existing::ExistingTriggers;
use crate::leader::Shared;
use crate::policy_version::PolicyVersion;
use crate::status::{Problem, State};
use crate::sync::{DeletionHold, LoadedLedger, Reconciler};
use crate::{Actor, Notice};

/// Once started, it runs until it is dropped.
pub(crate) struct Worker {
    shared: Arc<Shared>,
    policy_version: watch::Sender<Arc<PolicyVersion>>,
    pub(crate) sync: Arc<Reconciler>,
    pub(crate) events: Arc<EventRunner>,
    /// The runs over existing triggers, for the current version of the policy.
    runs: parking_lot::Mutex<Option<AbortOnDropHandle<()>>>,
    tasks: Vec<AbortOnDropHandle<()>>,
    /// The depth of the queues that was last reported.
    backlog: usize,
}

impl Worker {
    pub(crate) fn new(shared: &Arc<Shared>, policy_version: PolicyVersion, ledger: LoadedLedger) -> Self {
        let policy_version = Arc::new(policy_version);
        let sync = Reconciler::new(shared, &policy_version, ledger);
        let policy_version = watch::Sender::new(policy_version);
        let events = Arc::new(EventRunner::new(shared, policy_version.subscribe(), &sync));
        Self {
            shared: Arc::clone(shared),
            policy_version,
            sync,
            events,
            runs: None.into(),
            tasks: Vec::new(),
            backlog: 0,
        }
    }

    pub(crate) fn start(mut self) -> Self {
        let policy_version = Arc::clone(&self.policy_version.borrow());
        let hold = self.sync.hold_for_first_run(&policy_version);
        self.sync.set_policy_version(&policy_version);
        self.begin_runs(policy_version, hold);
        let sync = Arc::clone(&self.sync);
        let events = Arc::clone(&self.events);
        let tasks = [
            tokio::spawn(async move { sync.run().await }),
            tokio::spawn(async move { events.run().await }),
            tokio::spawn(self.wake_after_pauses()),
        ];
        self.tasks = tasks.map(AbortOnDropHandle::new).into();
        self
    }

    fn wake_after_pauses(&self) -> impl Future<Output = ()> + use<> {
        let cx = self.shared.cx.clone();
        let actor = Actor::from(&self.policy_version.borrow().id);
        let sync = Arc::clone(&self.sync);
        let events = Arc::clone(&self.events);
        async move {
            loop {
                cx.pauses().next_resume(&actor).await;
                sync.queue.wake_all();
                events.queue.wake_all();
            }
        }
    }

    /// Starts the status afresh for a version. The policy is not in sync until the first run has dropped its `hold`.
    fn reset_status(&self, policy_version: &PolicyVersion, hold: &Arc<DeletionHold>) {
        let (_, generation) = policy_version.version().unwrap_or_default();
        let hold = Arc::downgrade(hold);
        self.sync.mark_all_pending();
        self.sync.tracker.begin(generation, move || hold.strong_count() > 0);
        self.events.status.begin_generation(generation);
        let policy = Arc::new(policy_version.object());
        let mut problems = Vec::new();
        if policy_version.is_broken() {
            problems.push(Problem::new(
                Arc::clone(&policy),
                State::Failing,
                "it does not compile",
                "correct the policy",
            ));
        }
        self.sync.tracker.set(&policy, Vec::new(), problems);
    }

    pub(crate) fn set_policy_version(&self, policy_version: PolicyVersion) {
        let policy_version = Arc::new(policy_version);
        // Taken first, so that nothing is deleted for the new version before it has been run on the existing triggers.
        let hold = self.sync.hold_for_first_run(&policy_version);
        self.sync.set_policy_version(&policy_version);
        if self.policy_version.send_replace(Arc::clone(&policy_version)).version() != policy_version.version() {
            self.begin_runs(policy_version, hold);
            self.events.retry_now();
        }
    }

    fn begin_runs(&self, policy_version: Arc<PolicyVersion>, hold: Arc<DeletionHold>) {
        self.reset_status(&policy_version, &hold);
        let runs = ExistingTriggers {
            shared: Arc::clone(&self.shared),
            policy_version,
            sync: Arc::clone(&self.sync),
            events: Arc::clone(&self.events),
        };
        *self.runs.lock() = Some(AbortOnDropHandle::new(tokio::spawn(
            async move { runs.run(hold).await },
        )));
    }

    /// Forgets what is old, and says whether the worker has neither rules nor work left.
    pub(crate) fn prune(&mut self) -> bool {
        let (events, event_age) = self.events.queue.backlog();
        let (sync, sync_age) = self.sync.queue.backlog();
        let depth = events + sync;
        let last_depth = std::mem::replace(&mut self.backlog, depth);
        let policy_version = self.policy_version.borrow();
        if depth > 0 || last_depth > 0 {
            self.shared.cx.notify(Notice::Backlog {
                policy: &policy_version.id,
                depth,
                age: event_age.max(sync_age),
            });
        }
        let has_no_events = self.events.prune();
        let has_nothing_to_sync = self.sync.prune();
        has_no_events && has_nothing_to_sync && policy_version.rules.is_empty()
    }
}
