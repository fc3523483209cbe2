//! Runs one policy's mutate-existing rules and its generate rules without sync, once for each event.
//!
//! An event is a write of a trigger that the webhook recorded, or a trigger that a run on existing triggers has listed.
//! Each time a trigger is processed:
//!
//! 1. `confirm` compares its recorded writes with the stored object, the newest first.
//! 2. The confirmed ones run, the oldest first. `mutate` and `generate` do the work, and sync is told of the write.
//! 3. What an earlier event failed to do is dropped from it if a later one does the same, so that few can pile up.
//! 4. Finished requests are deleted, the oldest first, so that none is ever repeated without those after it.
//!
//! It guarantees that a recorded write is worked on until it succeeds or is given up, and that the events of one
//! trigger never run at once. A crash may repeat an event; a `receipt` on the target keeps that from having a second
//! effect. It assumes that the API server stores an admitted write within 35 s, or never.

mod chain;
mod confirm;
mod generate;
mod listed;
mod mutate;
mod pending;
mod receipt;
mod request;
mod request_watch;
mod run;
mod status;
mod targets;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

pub(crate) use chain::Chains;
use futures::FutureExt;
pub(crate) use listed::{ListedTrigger, RunReason};
use parking_lot::Mutex;
use pending::PendingRequest;
use pintle_policy::Phase;
use pintle_policy::matcher::Operation;
pub(crate) use receipt::RECEIPTS;
pub(crate) use request_watch::{RequestWatch, StoredRequest};
use status::EventStatus;
use targets::TargetCaches;
use tokio::sync::watch;
use tokio::time::Instant;

use crate::Id;
use crate::leader::Shared;
use crate::policy_version::PolicyVersion;
use crate::queue::{Key, Priority, Queue};
use crate::record::{Record, RequestKind};
use crate::sync::Reconciler;

/// How long a finished request is remembered, to judge an earlier one that is stored late.
const REMEMBERED: Duration = Duration::from_secs(120);

pub(crate) struct EventRunner {
    shared: Arc<Shared>,
    policy_version: watch::Receiver<Arc<PolicyVersion>>,
    sync: Arc<Reconciler>,
    pub(crate) queue: Queue,
    /// While a trigger is being processed, this holds only the events that have arrived since.
    triggers: Mutex<BTreeMap<Key, TriggerEvents>>,
    targets: Arc<TargetCaches>,
    pub(crate) status: EventStatus,
    /// Whether the user has been told that the role may not read a trigger.
    has_warned: AtomicBool,
    /// The last version of the policy whose run on existing triggers no leader will repeat.
    finished_run: Mutex<Option<Arc<PolicyVersion>>>,
}

#[derive(Default)]
struct TriggerEvents {
    requests: Vec<PendingRequest>,
    listed: Vec<ListedTrigger>,
    /// The latest requests that were carried out, without their objects.
    finished: Vec<Record>,
    last_request: Option<Instant>,
}

impl EventRunner {
    pub(crate) fn new(
        shared: &Arc<Shared>,
        policy_version: watch::Receiver<Arc<PolicyVersion>>,
        sync: &Arc<Reconciler>,
    ) -> Self {
        let status = EventStatus::new(&shared.cx, &policy_version.borrow().id);
        Self {
            shared: Arc::clone(shared),
            policy_version,
            sync: Arc::clone(sync),
            queue: Queue::default(),
            triggers: Mutex::default(),
            targets: Arc::new(TargetCaches::new(&shared.cx.api)),
            status,
            has_warned: AtomicBool::new(false),
            finished_run: Mutex::default(),
        }
    }

    /// Never returns.
    pub(crate) async fn run(&self) {
        let shared = &self.shared;
        shared.request_watch.listed().await;
        let process = |trigger| self.process(trigger).boxed();
        let process_all = self
            .queue
            .run(shared.cx.options.workers, &shared.event_permits, process);
        futures::join!(process_all, shared.scheduler.on_release(|| self.queue.wake_all()));
    }

    /// Without `stored`, the record is only a hint from a webhook in this process.
    pub(crate) fn add_request(&self, record: Record, stored: Option<Arc<StoredRequest>>) {
        if record.request_kind == RequestKind::Copy {
            self.sync.note_editor(&record.subject, record.username());
            if stored.is_none() && self.sync.is_watched(&record.subject) {
                return;
            }
        }
        let may_add_claims = record.phase == Phase::Generate
            && !record.rules.is_empty()
            && record.operation() != Some(Operation::Delete);
        let hold = may_add_claims.then(|| self.sync.hold());
        let key = Arc::new(record.subject.clone());
        let pending = PendingRequest::new(record, stored, hold, &self.shared.request_watch);
        let mut triggers = self.triggers.lock();
        let events = triggers.entry(Arc::clone(&key)).or_default();
        events.last_request = Some(Instant::now());
        events.requests.push(pending);
        self.status.mark_pending(&key);
        self.queue.add(&key, Priority::Urgent);
    }

    pub(crate) fn add_listed(&self, listed: ListedTrigger) {
        let key = Arc::new(Id::of(&listed.object));
        if listed.reason == RunReason::PolicyChange {
            self.status.mark_pending(&key);
        }
        self.triggers
            .lock()
            .entry(Arc::clone(&key))
            .or_default()
            .listed
            .push(listed);
        self.queue.add(&key, Priority::Bulk);
    }

    /// Notes that the run for this version of the policy is stored as finished, or that none is due.
    pub(crate) fn finish_run(&self, policy_version: &Arc<PolicyVersion>) {
        *self.finished_run.lock() = Some(Arc::clone(policy_version));
    }

    fn has_finished_run(&self) -> bool {
        let current = self.policy_version();
        let finished = self.finished_run.lock();
        finished
            .as_ref()
            .is_some_and(|policy_version| policy_version.version() == current.version())
    }

    /// Whether the webhook has lately recorded a write of the trigger.
    pub(crate) fn was_requested(&self, trigger: &Id) -> bool {
        self.triggers
            .lock()
            .get(trigger)
            .is_some_and(|events| events.last_request.is_some())
    }

    /// Tries all waiting work again now, since the policy has changed.
    pub(crate) fn retry_now(&self) {
        for (key, events) in self.triggers.lock().iter_mut() {
            events.requests.iter_mut().for_each(PendingRequest::retry_now);
            if !events.requests.is_empty() || !events.listed.is_empty() {
                self.queue.add(key, Priority::Bulk);
            }
        }
    }

    /// Forgets what is old. Says whether nothing is left to do.
    pub(crate) fn prune(&self) -> bool {
        let is_recent = |events: &TriggerEvents| events.last_request.is_some_and(|at| at.elapsed() < REMEMBERED);
        self.triggers
            .lock()
            .retain(|key, events| is_recent(events) || self.queue.contains(key));
        self.targets.expire();
        self.queue.is_empty()
    }

    fn policy_version(&self) -> Arc<PolicyVersion> {
        Arc::clone(&self.policy_version.borrow())
    }

    /// Runs a trigger's events that are due. Gives the time until the next one is.
    async fn process(&self, key: Key) -> Option<Duration> {
        let mut events = self.take_events(&key)?;
        // Work that was paused, or held by the scheduler, need not wait for its next retry.
        if !self.shared.cx.pauses().is_paused(&(&self.policy_version().id).into()) {
            for request in events.requests.iter_mut().filter(|it| it.retry.is_waiting()) {
                request.retry_now();
            }
            for listed in events.listed.iter_mut().filter(|it| it.retry.is_waiting()) {
                listed.due = Instant::now();
            }
        }
        if events.requests.iter().any(PendingRequest::has_work_due) {
            self.status.mark_pending(&key);
        }
        request::process(self, &key, &mut events).await;
        listed::process(self, &key, &mut events).await;
        self.status.show_retries(&key, &events);
        let requests_due = events.requests.iter().map(|it| it.due);
        let due = requests_due.chain(events.listed.iter().map(|it| it.due)).min();
        self.put_back_events(key, events);
        due.map(|due| due.saturating_duration_since(Instant::now()))
    }

    fn take_events(&self, key: &Key) -> Option<TriggerEvents> {
        let mut triggers = self.triggers.lock();
        let entry = triggers.get_mut(key)?;
        let events = std::mem::take(entry);
        entry.last_request = events.last_request;
        Some(events)
    }

    fn put_back_events(&self, key: Key, mut events: TriggerEvents) {
        let mut triggers = self.triggers.lock();
        let arrived = triggers.remove(&key).unwrap_or_default();
        events.requests.extend(arrived.requests);
        events.listed.extend(arrived.listed);
        events.last_request = arrived.last_request;
        if events.last_request.is_some() || !events.listed.is_empty() {
            triggers.insert(key, events);
        }
    }
}
