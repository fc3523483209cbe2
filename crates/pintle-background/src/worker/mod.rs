//! One policy's worker: queues its work by trigger, and runs a bounded number of triggers at once.

mod pass;
mod queue;
mod status;

use std::collections::BTreeSet;
use std::future::pending;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
pub(crate) use pass::Ticket;
use pintle_policy::Phase;
use pintle_value::{Str, Value};
use queue::{Queue, Spread};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::{OwnedSemaphorePermit, RwLock};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};
use tokio_util::task::AbortOnDropHandle;

use crate::Notice;
use crate::api::{Api, log, persist};
use crate::copies::Copies;
use crate::follow::{Follows, Wake};
use crate::keys::Keys;
use crate::leader::{Leader, Role};
use crate::plan::{self, Plan};
use crate::record::Occasion;
use crate::store::{Error, Reason};
use crate::work::{self, Admitted, Batch, Namesakes, Resync, Visit, Work};

const TICK: Duration = Duration::from_secs(5);

pub(crate) enum Message {
    Plan(Plan),
    Admitted(Box<Admitted>),
    Visit(Str, Box<Visit>),
    Resync(Str, Resync),
    /// Asks for a resync of every trigger that has copies or waits for a source, other than these.
    ResyncRest(BTreeSet<Str>),
}

pub(crate) struct Inbox {
    sender: UnboundedSender<Message>,
    pub(crate) follows: Arc<Follows>,
    places: Place,
}

/// Counts a request as its worker's, until it is dropped.
pub(crate) type Place = Arc<()>;

impl Inbox {
    pub(crate) fn place(&self) -> Place {
        Arc::clone(&self.places)
    }

    /// The requests that the worker has in memory.
    pub(crate) fn held(&self) -> usize {
        Arc::strong_count(&self.places) - 1
    }

    pub(crate) fn send(&self, message: Message) {
        let _ = self.sender.send(message);
    }
}

/// What a worker shares with its jobs and passes.
pub(crate) struct Context {
    pub(crate) role: Arc<Role>,
    pub(crate) policy: pintle_policy::Id,
    pub(crate) keys: Arc<Keys>,
    pub(crate) copies: Arc<Copies>,
    pub(crate) follows: Arc<Follows>,
    pub(crate) namesakes: Namesakes,
    /// Held for reading by each job, so that taking it waits for the jobs of an earlier plan.
    pub(crate) jobs: RwLock<()>,
    /// Held by an existing trigger's job while it writes many targets, which the next trigger may well share.
    pub(crate) bulk_writer: tokio::sync::Mutex<()>,
    /// Whether the policy's copies have been listed since the worker began.
    pub(crate) acquainted: AtomicBool,
    spread: Mutex<Spread>,
    plan: Mutex<Arc<Plan>>,
    sender: UnboundedSender<Message>,
}

impl Context {
    pub(crate) fn api(&self) -> &Api {
        &self.role.api
    }

    pub(crate) fn plan(&self) -> Arc<Plan> {
        Arc::clone(&self.plan.lock())
    }

    /// Succeeds if the server has no later version of the policy than this plan's.
    pub(crate) async fn ensure_current(&self, plan: &Plan) -> Result<(), Error> {
        let live = self.api().get(&plan::locate(&self.policy)).await?;
        let behind = || Error::new(Reason::Conflict, format!("{} has just changed", self.policy));
        (live.as_ref().map(plan::edition) == plan.edition()).then_some(()).ok_or_else(behind)
    }

    /// Tells the user, unless it is only a race that the next attempt settles.
    pub(crate) fn report(&self, phase: Phase, trigger: Option<&Value>, error: &Error) {
        if error.reason == Reason::Conflict {
            return tracing::debug!(policy = %self.policy, %error, "trying again");
        }
        tracing::warn!(policy = %self.policy, %error, "background work failed");
        if let Some(policy) = &self.plan().policy {
            self.api().tell(Notice::Failed { policy, phase, trigger, error });
        }
    }

    fn send(&self, message: Message) {
        let _ = self.sender.send(message);
    }
}

/// The worker runs until the handle is dropped, or until it has neither rules nor work left.
pub(crate) fn spawn(
    role: Arc<Role>,
    leader: Weak<Leader>,
    policy: pintle_policy::Id,
    plan: Plan,
) -> (Inbox, AbortOnDropHandle<()>) {
    let (sender, receiver) = unbounded_channel();
    let wake = |resync: Resync| -> Wake {
        let sender = sender.clone();
        Box::new(move |uid| drop(sender.send(Message::Resync(uid.clone(), resync))))
    };
    let (follows, copy_changed) = (Follows::new(role.api.clone(), wake(Resync::Source)), wake(Resync::Copy));
    let inbox = Inbox { sender: sender.clone(), follows: Arc::clone(&follows), places: Place::default() };
    let task = tokio::spawn(async move {
        let (api, home) = (&role.api, &role.options.namespace);
        let keys = role.keys.get_or_init(|| persist(|| Keys::load(api, home), log).map(Arc::new)).await;
        let cx = Arc::new(Context {
            copies: Copies::new(api.clone(), Arc::clone(keys), policy.clone(), home, copy_changed),
            keys: Arc::clone(keys),
            role: Arc::clone(&role),
            policy,
            follows,
            jobs: RwLock::default(),
            namesakes: Namesakes::default(),
            bulk_writer: tokio::sync::Mutex::default(),
            acquainted: AtomicBool::new(false),
            spread: Mutex::default(),
            plan: Mutex::new(Arc::new(plan)),
            sender,
        });
        let passes = pass::spawn(&cx);
        Worker { cx, queue: Queue::default(), jobs: JoinSet::new(), passes, backlog: 0 }.run(receiver, leader).await;
    });
    (inbox, AbortOnDropHandle::new(task))
}

struct Worker {
    cx: Arc<Context>,
    queue: Queue,
    jobs: JoinSet<Batch>,
    /// All that is done for the current version of the policy as a whole.
    passes: AbortOnDropHandle<()>,
    /// The depth last told.
    backlog: usize,
}

impl Worker {
    async fn run(mut self, mut inbox: UnboundedReceiver<Message>, leader: Weak<Leader>) {
        let mut permit: Option<BoxFuture<'static, Option<OwnedSemaphorePermit>>> = None;
        let mut tick = Instant::now() + TICK;
        loop {
            if !self.queue.has_ready(self.jobs.len() < self.cx.role.options.workers) {
                permit = None;
            } else if permit.is_none() {
                permit = Some(Arc::clone(&self.cx.role.permits).acquire_owned().map(Result::ok).boxed());
            }
            let alarm = self.queue.alarm().map_or(tick, |alarm| alarm.min(tick));
            tokio::select! {
                biased;
                Some(Ok(batch)) = self.jobs.join_next() => self.queue.finish(batch),
                granted = async { if let Some(permit) = &mut permit { permit.await } else { pending().await } } => {
                    permit = None;
                    self.start(granted);
                }
                () = sleep_until(alarm) => self.queue.wake(),
                Some(message) = inbox.recv() => self.receive(message),
            }
            *self.cx.spread.lock() = self.queue.spread;
            if Instant::now() >= tick {
                tick = Instant::now() + TICK;
                if !leader.upgrade().is_some_and(|leader| leader.is_behind()) {
                    self.queue.forget_recorded();
                }
                self.tidy();
            }
            if self.passes.is_finished() && self.backlog == 0 && self.queue.is_idle() && self.cx.plan().rules.is_empty()
            {
                leader.upgrade().inspect(|leader| leader.dismiss(&self.cx.policy, || inbox.is_empty()));
            }
        }
    }

    fn start(&mut self, permit: Option<OwnedSemaphorePermit>) {
        if let Some(batch) = self.queue.next() {
            let cx = Arc::clone(&self.cx);
            self.jobs.spawn(async move { work::run(&cx, batch).map(|batch| (batch, permit).0).await });
        }
    }

    fn receive(&mut self, message: Message) {
        match message {
            Message::Plan(plan) => {
                let before = std::mem::replace(&mut *self.cx.plan.lock(), Arc::new(plan));
                if before.edition() != self.cx.plan().edition() {
                    self.passes = pass::spawn(&self.cx);
                    self.queue.hasten();
                }
            }
            Message::Admitted(admitted) => self.admit(admitted),
            Message::Visit(uid, visit) => self.queue.push(uid, Work::Visit(visit)),
            Message::Resync(uid, resync) => self.queue.push(uid, Work::Resync(resync)),
            Message::ResyncRest(visited) => {
                let enrolled: BTreeSet<_> = self.queue.enrolled().chain(self.cx.copies.triggers()).collect();
                for uid in enrolled.difference(&visited) {
                    self.queue.push(uid.clone(), Work::Resync(Resync::Trigger));
                }
            }
        }
    }

    fn admit(&mut self, admitted: Box<Admitted>) {
        let (record, copies) = (&admitted.record, &self.cx.copies);
        let uid = match record.occasion {
            Occasion::Copy if !admitted.is_stored() && copies.is_watched(&record.subject) => return,
            Occasion::Copy => copies.trigger_of(&record.review["oldObject"]),
            _ if record.uid.is_empty() => record.subject.to_string().into(),
            _ => record.uid.clone(),
        };
        self.queue.push(uid, Work::Admitted(admitted));
    }

    fn tidy(&mut self) {
        self.cx.follows.expire();
        self.cx.namesakes.expire();
        let (depth, age) = self.queue.tidy();
        if std::mem::replace(&mut self.backlog, depth) + depth > 0 {
            self.cx.api().tell(Notice::Backlog { policy: &self.cx.policy, depth, age });
        }
    }
}
