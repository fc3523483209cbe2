//! One policy's background work: its reconciler, its events, and the runs over its existing triggers.

use std::sync::Arc;

use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use crate::events::Events;
use crate::existing::Runs;
use crate::leader::Shared;
use crate::plan::Plan;
use crate::status::{Problem, State};
use crate::sync::{Hold, Reconciler, Stored};
use crate::{Actor, Notice};

/// Once started, it runs until it is dropped.
pub(crate) struct Worker {
    shared: Arc<Shared>,
    plan: watch::Sender<Arc<Plan>>,
    pub(crate) sync: Arc<Reconciler>,
    pub(crate) events: Arc<Events>,
    /// All that is done for the current version of the policy as a whole.
    runs: parking_lot::Mutex<Option<AbortOnDropHandle<()>>>,
    tasks: Vec<AbortOnDropHandle<()>>,
    /// The depth last told.
    backlog: usize,
}

impl Worker {
    pub(crate) fn new(shared: &Arc<Shared>, plan: Plan, stored: Stored) -> Self {
        let plan = Arc::new(plan);
        let sync = Reconciler::new(shared, &plan, stored);
        let plan = watch::Sender::new(plan);
        let events = Arc::new(Events::new(shared, plan.subscribe(), &sync));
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
        let (sync, events) = (Arc::clone(&self.sync), Arc::clone(&self.events));
        let tasks = [
            tokio::spawn(async move { sync.run().await }),
            tokio::spawn(async move { events.run().await }),
            tokio::spawn(self.wake_after_pauses()),
        ];
        self.tasks = tasks.map(AbortOnDropHandle::new).into();
        self
    }

    fn wake_after_pauses(&self) -> impl Future<Output = ()> + use<> {
        let (cx, actor) = (self.shared.cx.clone(), Actor::from(&self.plan.borrow().id));
        let (sync, events) = (Arc::clone(&self.sync), Arc::clone(&self.events));
        async move {
            loop {
                cx.reopened(&actor).await;
                sync.queue.wake_all();
                events.queue.wake_all();
            }
        }
    }

    /// The policy is not in sync until the first run has let go of its `hold`.
    fn track_version(&self, plan: &Plan, hold: &Arc<Hold>) {
        let (generation, hold) = (plan.version().unwrap_or_default().1, Arc::downgrade(hold));
        self.sync.expect_all();
        self.sync.tracker.begin(generation, move || hold.strong_count() > 0);
        self.events.given_up.begin(generation, || false);
        let policy = Arc::new(plan.object());
        let broken = || {
            Problem::new(
                Arc::clone(&policy),
                State::Failing,
                "it does not compile",
                "correct the policy",
            )
        };
        self.sync
            .tracker
            .set(&policy, Vec::new(), plan.is_broken().then(broken).into_iter().collect());
    }

    pub(crate) fn set_plan(&self, plan: Plan) {
        let plan = Arc::new(plan);
        // Taken first, so that nothing is deleted for the new version before it has been run on the existing triggers.
        let hold = self.sync.hold_for_first_run(&plan);
        self.sync.set_plan(&plan);
        if self.plan.send_replace(Arc::clone(&plan)).version() != plan.version() {
            self.begin_runs(plan, hold);
            self.events.hasten();
        }
    }

    fn begin_runs(&self, plan: Arc<Plan>, hold: Arc<Hold>) {
        self.track_version(&plan, &hold);
        let runs = Runs {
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
    pub(crate) fn tidy(&mut self) -> bool {
        let ((events, event_age), (sync, sync_age)) = (self.events.queue.backlog(), self.sync.queue.backlog());
        let (plan, depth) = (self.plan.borrow(), events + sync);
        if std::mem::replace(&mut self.backlog, depth) + depth > 0 {
            self.shared.cx.tell(Notice::Backlog {
                policy: &plan.id,
                depth,
                age: event_age.max(sync_age),
            });
        }
        let is_idle = [self.events.tidy(), self.sync.tidy()] == [true; 2];
        is_idle && plan.rules.is_empty()
    }
}
