//! Runs one policy's mutate-existing rules and its generate rules without sync, once for each event.
//!
//! An event is a recorded write of a trigger, or a visit by a run on existing triggers. Each turn of a trigger:
//!
//! 1. `confirm` compares its recorded writes with the stored object, the newest first.
//! 2. The confirmed ones run, the oldest first. `mutate` and `generate` do the work; sync is only told of the write.
//! 3. What an earlier event failed to do is dropped from it if a later one does the same, so that few can pile up.
//! 4. Finished requests are deleted, the oldest first, so that none is ever repeated without those after it.

mod chain;
mod confirm;
mod generate;
mod intake;
mod mutate;
mod pending;
mod receipt;
mod request;
mod run;
mod standing;
mod targets;
mod visit;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

pub(crate) use chain::Chains;
use futures::FutureExt;
pub(crate) use intake::{Intake, StoredRequest};
use parking_lot::Mutex;
use pending::{Pending, State};
use pintle_policy::Phase;
use pintle_policy::matcher::Operation;
pub(crate) use receipt::RECEIPTS;
use targets::Targets;
use tokio::sync::watch;
use tokio::time::Instant;
pub(crate) use visit::{Occasion, Visit};

use crate::Id;
use crate::leader::Shared;
use crate::plan::Plan;
use crate::queue::{Key, Priority, Queue};
use crate::record::{self, Record};
use crate::status::Tracker;
use crate::sync::Reconciler;

/// How long a finished request is remembered, to judge an earlier one that is stored late.
const REMEMBERED: Duration = Duration::from_secs(120);

pub(crate) struct Events {
    shared: Arc<Shared>,
    plan: watch::Receiver<Arc<Plan>>,
    sync: Arc<Reconciler>,
    pub(crate) queue: Queue,
    triggers: Mutex<BTreeMap<Key, Trigger>>,
    targets: Arc<Targets>,
    /// The work that waits, and the work that has failed for good.
    tracker: Arc<Tracker>,
    pub(crate) given_up: Arc<Tracker>,
    /// Whether the user has been told that a trigger cannot be read.
    has_warned: AtomicBool,
}

#[derive(Default)]
struct Trigger {
    requests: Vec<Pending>,
    visits: Vec<Visit>,
    /// The latest requests that were carried out, without their objects.
    finished: Vec<Record>,
    /// When it last had a request.
    requested: Option<Instant>,
}

impl Events {
    pub(crate) fn new(shared: &Arc<Shared>, plan: watch::Receiver<Arc<Plan>>, sync: &Arc<Reconciler>) -> Self {
        let [tracker, given_up] = [(); 2].map(|()| shared.cx.track((&plan.borrow().id).into()));
        Self {
            shared: Arc::clone(shared),
            plan,
            sync: Arc::clone(sync),
            queue: Queue::default(),
            triggers: Mutex::default(),
            targets: Arc::new(Targets::new(&shared.cx.api)),
            tracker,
            given_up,
            has_warned: AtomicBool::new(false),
        }
    }

    /// Never returns.
    pub(crate) async fn run(&self) {
        let Shared {
            cx,
            event_permits,
            intake,
            scheduler,
            ..
        } = &*self.shared;
        intake.listed().await;
        let turns = self
            .queue
            .run(cx.options.workers, event_permits, |trigger| self.turn(trigger).boxed());
        futures::join!(turns, scheduler.on_release(|| self.queue.wake_all()));
    }

    /// Without `stored`, it is only a hint from a webhook in this process.
    pub(crate) fn add_request(&self, record: Record, stored: Option<Arc<StoredRequest>>) {
        if record.occasion == record::Occasion::Copy {
            self.sync.note_editor(&record.subject, record.username());
        }
        if record.occasion == record::Occasion::Copy && stored.is_none() && self.sync.is_watched(&record.subject) {
            return;
        }
        let may_enroll = record.phase == Phase::Generate
            && !record.rules.is_empty()
            && record.operation() != Some(Operation::Delete);
        let key = Arc::new(record.subject.clone());
        let pending = Pending::new(
            record,
            stored,
            may_enroll.then(|| self.sync.hold()),
            &self.shared.intake,
        );
        let mut triggers = self.triggers.lock();
        let trigger = triggers.entry(Arc::clone(&key)).or_default();
        trigger.requested = Some(Instant::now());
        trigger.requests.push(pending);
        self.tracker.expect(&key);
        self.queue.add(&key, Priority::Urgent);
    }

    pub(crate) fn add_visit(&self, visit: Visit) {
        let key = Arc::new(Id::of(&visit.object));
        if visit.occasion == Occasion::PolicyChange {
            self.tracker.expect(&key);
        }
        self.triggers
            .lock()
            .entry(Arc::clone(&key))
            .or_default()
            .visits
            .push(visit);
        self.queue.add(&key, Priority::Bulk);
    }

    /// Whether the webhook has lately recorded a write of the trigger.
    pub(crate) fn was_requested(&self, trigger: &Id) -> bool {
        self.triggers
            .lock()
            .get(trigger)
            .is_some_and(|trigger| trigger.requested.is_some())
    }

    /// Gives all waiting work a turn now, since the policy has changed.
    pub(crate) fn hasten(&self) {
        for (key, trigger) in self.triggers.lock().iter_mut() {
            trigger.requests.iter_mut().for_each(Pending::hasten);
            if !trigger.requests.is_empty() || !trigger.visits.is_empty() {
                self.queue.add(key, Priority::Bulk);
            }
        }
    }

    /// Forgets what is old. Says whether nothing is left to do.
    pub(crate) fn tidy(&self) -> bool {
        let is_recent = |trigger: &Trigger| trigger.requested.is_some_and(|at| at.elapsed() < REMEMBERED);
        self.triggers
            .lock()
            .retain(|key, trigger| is_recent(trigger) || self.queue.contains(key));
        self.targets.expire();
        self.queue.is_empty()
    }

    fn plan(&self) -> Arc<Plan> {
        Arc::clone(&self.plan.borrow())
    }

    async fn turn(&self, key: Key) -> Option<Duration> {
        let mut trigger = self.triggers.lock().get_mut(&key).map(|known| {
            let requested = known.requested;
            std::mem::replace(
                known,
                Trigger {
                    requested,
                    ..Trigger::default()
                },
            )
        })?;
        if !self.shared.cx.is_paused(&(&self.plan().id).into()) {
            trigger
                .requests
                .iter_mut()
                .filter(|it| it.retry.is_waiting())
                .for_each(Pending::hasten);
            trigger
                .visits
                .iter_mut()
                .filter(|it| it.retry.is_waiting())
                .for_each(|it| it.due = Instant::now());
        }
        if trigger
            .requests
            .iter()
            .any(|it| it.is_due(State::Unconfirmed) || it.is_due(State::Confirmed))
        {
            self.tracker.expect(&key);
        }
        self.run_requests(&key, &mut trigger).await;
        self.run_visits(&key, &mut trigger).await;
        self.track(&key, &trigger);
        let due = trigger
            .requests
            .iter()
            .map(|it| it.due)
            .chain(trigger.visits.iter().map(|it| it.due))
            .min();
        let mut triggers = self.triggers.lock();
        let arrived = triggers.remove(&key).unwrap_or_default();
        trigger.requests.extend(arrived.requests);
        trigger.visits.extend(arrived.visits);
        trigger.requested = arrived.requested;
        if trigger.requested.is_some() || !trigger.visits.is_empty() {
            triggers.insert(key, trigger);
        }
        due.map(|due| due.saturating_duration_since(Instant::now()))
    }
}
