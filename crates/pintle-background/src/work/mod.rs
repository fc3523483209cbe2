//! The work that is done for one trigger, and what happens when it fails.

mod admitted;
mod findings;
mod generate;
mod job;
mod mutate;
mod namesakes;
mod sync;
mod version;
mod visit;

use std::time::Duration;

pub(crate) use admitted::{Admitted, Stored};
use job::Job;
pub(crate) use job::Trigger;
pub(crate) use namesakes::Namesakes;
use pintle_policy::Phase;
use pintle_value::Str;
use tokio::time::Instant;
pub(crate) use visit::{Purpose, Visit};

use crate::backoff::Backoff;
use crate::notice::{Notice, Turn};
use crate::store::{Error, Reason};
use crate::worker::Context;

/// How long work is retried while its failure may pass, and how often when it is not expected to.
const PERSEVERANCE: Duration = Duration::from_secs(6 * 3600);
const INVALID_ATTEMPTS: u32 = 5;

pub(crate) enum Work {
    Admitted(Box<Admitted>),
    Visit(Box<Visit>),
    Resync(Resync),
}

/// Why a trigger's copies are looked at again. Each takes in those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Resync {
    Copy,
    Source,
    Trigger,
}

pub(crate) struct Item {
    pub(crate) work: Work,
    pub(crate) since: Instant,
    /// `None` while it waits for a source, and is tried whenever its trigger has other work.
    pub(crate) due: Option<Instant>,
    failing: Option<Box<Failing>>,
}

struct Failing {
    backoff: Backoff,
    invalid_attempts: u32,
    error: Error,
}

/// All that belongs to one trigger, while a job has it.
pub(crate) struct Batch {
    pub(crate) uid: Str,
    pub(crate) trigger: Box<Trigger>,
    pub(crate) items: Vec<Item>,
    /// Whether it began with a request among its items.
    pub(crate) requested: bool,
}

/// What is left after a turn that did not fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Next {
    Done,
    After(Duration),
    AwaitSource,
}

impl Work {
    pub(crate) fn is_urgent(&self) -> bool {
        matches!(self, Self::Admitted(_) | Self::Resync(Resync::Copy))
    }
}

/// Gives each item that is due one turn, in order, and keeps those that need another.
pub(crate) async fn run(cx: &Context, Batch { uid, mut trigger, items, requested }: Batch) -> Batch {
    let mut kept: Vec<Item> = Vec::new();
    let (parked, others): (Vec<_>, Vec<_>) = items.into_iter().partition(|item| item.due.is_none());
    for mut item in others.into_iter().chain(parked) {
        if (item.due.is_some() && !item.is_due()) || item.turn(cx, &uid, &mut trigger, &mut kept).await {
            kept.push(item);
        }
    }
    // A later item may have ended the wait, so that no source will wake the trigger.
    for item in kept.iter_mut().filter(|_| !trigger.is_enrolled()) {
        item.due.get_or_insert_with(Instant::now);
    }
    Batch { uid, trigger, items: kept, requested }
}

impl Item {
    pub(crate) fn new(work: Work) -> Self {
        Self { work, since: Instant::now(), due: Some(Instant::now()), failing: None }
    }

    pub(crate) fn is_due(&self) -> bool {
        self.due.is_some_and(|due| due <= Instant::now())
    }

    /// Says whether the item needs another turn.
    async fn turn(&mut self, cx: &Context, uid: &Str, trigger: &mut Trigger, earlier: &mut [Self]) -> bool {
        let _running = cx.jobs.read().await;
        let plan = cx.plan();
        let mut job = Job::new(cx, &plan, uid, trigger);
        let next = match &mut self.work {
            Work::Admitted(admitted) => admitted.advance(&mut job).await,
            Work::Visit(visit) => visit.advance(&mut job).await,
            Work::Resync(resync) => job.resync(*resync).await,
        };
        let next = match next {
            Ok(next) => {
                self.failing = None;
                next
            }
            Err(error) => self.fail(&job, error).await,
        };
        if next == Next::Done && self.failing.is_none() {
            cx.api().tell(Notice::Turn(Turn::Done));
        }
        self.due = match next {
            Next::Done => return false,
            Next::After(delay) => Some(Instant::now() + delay),
            Next::AwaitSource => None,
        };
        self.join(earlier);
        true
    }

    /// Leaves a request that is stuck to an earlier one that is stuck on the same work, so that they do not pile up.
    fn join(&mut self, earlier: &mut [Self]) {
        let stuck = |item: &Self| item.due.is_none() || item.failing.is_some();
        let (true, Work::Admitted(later)) = (stuck(self), &mut self.work) else { return };
        let mut candidates = earlier.iter_mut().filter(|item| stuck(item));
        if candidates
            .any(|item| if let Work::Admitted(earlier) = &mut item.work { earlier.absorb(later) } else { false })
        {
            self.due = Some(Instant::now());
        }
    }

    async fn fail(&mut self, job: &Job<'_>, error: Error) -> Next {
        let news = self.failing.as_ref().is_none_or(|failing| failing.error != error);
        let fresh = || Box::new(Failing { backoff: Backoff::RETRY, invalid_attempts: 0, error: error.clone() });
        let failing = self.failing.get_or_insert_with(fresh);
        failing.invalid_attempts += u32::from(error.reason == Reason::Invalid);
        let given_up = failing.invalid_attempts >= INVALID_ATTEMPTS || self.since.elapsed() > PERSEVERANCE;
        if news {
            job.cx.report(job.phase.unwrap_or(Phase::Generate), job.subject().as_ref(), &error);
        }
        job.cx.api().tell(Notice::Turn(if given_up { Turn::Dropped } else { Turn::Requeued }));
        let retry = if given_up { Next::Done } else { Next::After(error.patience(failing.backoff.delay())) };
        let next = match &mut self.work {
            Work::Admitted(admitted) if given_up => admitted.give_up(job.cx.api(), &error.message).await,
            Work::Admitted(admitted) if news => {
                admitted.show(job.cx.api(), "Pending", &error.message).await;
                retry
            }
            Work::Visit(visit) => {
                visit.ticket.failed(&error, given_up);
                retry
            }
            _ => retry,
        };
        failing.error = error;
        next
    }
}
