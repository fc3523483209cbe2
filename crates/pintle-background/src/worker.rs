//! One policy's background work: its reconciler, its events, and the runs over its existing triggers.

use std::sync::Arc;

use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use crate::events::EventRunner;
use crate::existing::ExistingTriggers;
use crate::leader::Shared;
use crate::plan::Plan;
use crate::status::{Problem, State};
use crate::sync::{DeletionHold, LoadedLedger, Reconciler};
use crate::{Actor, Notice};

/// Once started, it runs until it is dropped.
pub(crate) struct Worker {
    shared: Arc<Shared>,
    plan: watch::Sender<Arc<Plan>>,
    pub(crate) sync: Arc<Reconciler>,
    pub(crate) events: Arc<EventRunner>,
    /// The runs over existing triggers, for the current version of the policy.
    runs: parking_lot::Mutex<Option<AbortOnDropHandle<()>>>,
    tasks: Vec<AbortOnDropHandle<()>>,
    /// The depth of the queues that was last reported.
    backlog: usize,
}

impl Worker {
    pub(crate) fn new(shared: &Arc<Shared>, plan: Plan, ledger: LoadedLedger) -> Self {
        let plan = Arc::new(plan);
        let sync = Reconciler::new(shared, &plan, ledger);
        let plan = watch::Sender::new(plan);
        let events = Arc::new(EventRunner::new(shared, plan.subscribe(), &sync));
        Self {
            shared: Arc::clone(shared),
            plan,
            sync,
            events,
            runs: None.into(),
            tasks: Vec::new(),
            backlog: 0,
        }
    }

    pub(crate) fn start(mut self) -> Self {
        let plan = Arc::clone(&self.plan.borrow());
        let hold = self.sync.hold_for_first_run(&plan);
        self.sync.set_plan(&plan);
        self.begin_runs(plan, hold);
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
        let actor = Actor::from(&self.plan.borrow().id);
        let sync = Arc::clone(&self.sync);
        let events = Arc::clone(&self.events);
        async move {
            loop {
                cx.reopened(&actor).await;
                sync.queue.wake_all();
                events.queue.wake_all();
            }
        }
    }

    /// Starts the status afresh for a version. The policy is not in sync until the first run has dropped its `hold`.
    fn reset_status(&self, plan: &Plan, hold: &Arc<DeletionHold>) {
        let (_, generation) = plan.version().unwrap_or_default();
        let hold = Arc::downgrade(hold);
        self.sync.mark_all_pending();
        self.sync.tracker.begin(generation, move || hold.strong_count() > 0);
        self.events.status.begin_generation(generation);
        let policy = Arc::new(plan.object());
        let mut problems = Vec::new();
        if plan.is_broken() {
            problems.push(Problem::new(
                Arc::clone(&policy),
                State::Failing,
                "it does not compile",
                "correct the policy",
            ));
        }
        self.sync.tracker.set(&policy, Vec::new(), problems);
    }

    pub(crate) fn set_plan(&self, plan: Plan) {
        let plan = Arc::new(plan);
        // Taken first, so that nothing is deleted for the new version before it has been run on the existing triggers.
        let hold = self.sync.hold_for_first_run(&plan);
        self.sync.set_plan(&plan);
        if self.plan.send_replace(Arc::clone(&plan)).version() != plan.version() {
            self.begin_runs(plan, hold);
            self.events.retry_now();
        }
    }

    fn begin_runs(&self, plan: Arc<Plan>, hold: Arc<DeletionHold>) {
        self.reset_status(&plan, &hold);
        let runs = ExistingTriggers {
            shared: Arc::clone(&self.shared),
            plan,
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
        let plan = self.plan.borrow();
        if depth > 0 || last_depth > 0 {
            self.shared.cx.tell(Notice::Backlog {
                policy: &plan.id,
                depth,
                age: event_age.max(sync_age),
            });
        }
        let has_no_events = self.events.prune();
        let has_nothing_to_sync = self.sync.prune();
        has_no_events && has_nothing_to_sync && plan.rules.is_empty()
    }
}
